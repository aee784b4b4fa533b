"""The pipelines that `kedro run --pipeline` accepts."""

from kedro.pipeline import Pipeline

from barlow.project.stages import find_stages


def register_pipelines() -> dict[str, Pipeline]:
    stages = find_stages()
    return stages | {
        "__default__": sum(stages.values(), Pipeline([])),
        # Kedro runs no upstream node by itself, and this has to work in a fresh clone.
        "pretrain": stages["ingest"] + stages["pretrain"] + stages["training_plots"],
    }
