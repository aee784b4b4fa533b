"""What happens around every Kedro run: the recipe's lock, early checks of labels, timing."""

import logging
import time
from contextlib import ExitStack

from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Node, Pipeline

from barlow.project.workspace import Workspace

logger = logging.getLogger(__name__)


class RecipeHooks:
    def __init__(self) -> None:
        self._held = ExitStack()
        self._started = time.perf_counter()
        self._outputs: set[str] = set()

    @hook_impl
    def before_pipeline_run(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        self._held.close()  # Ctrl-C in a notebook reaches neither of the hooks below
        self._held.enter_context(catalog.load("params:workspace").lock())
        self._started, self._outputs = time.perf_counter(), pipeline.all_outputs()

    @hook_impl
    def after_pipeline_run(self, catalog: DataCatalog) -> None:
        workspace: Workspace = catalog.load("params:workspace")
        with self._held:
            if "encoder" in self._outputs and "model" not in self._outputs:
                _offer_encoder(workspace, catalog)
        if "report" in self._outputs:
            from barlow.reporting.summary import closing_text

            places = {name: workspace.relative(name) for name in _SHOWN}
            logger.info("Finished\n\n%s", closing_text(catalog.load("metrics"), places))

    @hook_impl
    def on_pipeline_error(self) -> None:
        self._held.close()

    @hook_impl
    def before_node_run(self, node: Node, catalog: DataCatalog) -> None:
        # A hook, because as a node's inputs the labels would make DVC pretrain again.
        workspace: Workspace = catalog.load("params:workspace")
        if node.name == "pretrain_encoder" and (labels := workspace.stored("labels")):
            from barlow.classify.labelled import Labelled

            if labels.train.classes:
                Labelled.of(labels.train, catalog.load("params:svm"), catalog.load("params:seed"))
            if "model" in self._outputs:
                workspace.check_keeps_classifier(labels.train.classes)

    @hook_impl
    def after_node_run(self, node: Node) -> None:
        now = time.perf_counter()
        logger.info("%s took %.1f s", node.name, now - self._started)
        self._started = now

    @hook_impl
    def after_dataset_saved(self, dataset_name: str) -> None:
        if dataset_name == "model":
            logger.info("The model is saved and ready to use")


_SHOWN = ("train_features", "model", "metrics", "report")


def _offer_encoder(workspace: Workspace, catalog: DataCatalog) -> None:
    """An encoder alone becomes the model, but never in place of one that can predict."""
    if workspace.has_classifier():
        logger.info(
            "The encoder is in %s. %s stays as it is until a classifier is fitted.",
            workspace.relative("encoder"),
            workspace.relative("model"),
        )
    else:
        from barlow.model import Model

        catalog.save("model", Model(catalog.load("encoder"), None))
