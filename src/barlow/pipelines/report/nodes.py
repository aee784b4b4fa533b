from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from barlow.images.imageset import Labels, Pixels
    from barlow.project.workspace import Workspace


logger = logging.getLogger(__name__)

SETTINGS = ("note", "seed", "device", "data", "pretrain", "readout", "svm")


def render_report(
    workspace: Workspace, train_pixels: Pixels, test_pixels: Pixels, labels: Labels, **inputs: Any
) -> dict[str, Any]:
    """One page that says whether training worked, and the tables and plots behind it."""
    from pydantic_core import to_jsonable_python

    from barlow.images.imageset import Images
    from barlow.reporting import page, result_figures, tables
    from barlow.reporting.results import Results
    from barlow.reporting.verdict import concerns

    settings = to_jsonable_python({name: inputs.pop(name) for name in SETTINGS})
    images = Images.join(train_pixels, test_pixels, labels)
    results = Results(workspace.recipe, settings, images, **inputs)
    for concern in concerns(results):
        logger.warning(concern)
    return {
        "report": page.render(results),
        "settings_used": settings,
        "search_trials": tables.trials(results),
        "skipped_files": tables.skipped_files(results),
        "test_predictions": tables.test_predictions(results),
        "search_plot": result_figures.search(results),
        "confusion_plot": result_figures.confusion(results),
    }
