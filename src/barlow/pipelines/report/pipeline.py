from kedro.pipeline import Node, Pipeline

from barlow.pipelines.report import nodes


def create_pipeline() -> Pipeline:
    results = ("train_pixels", "test_pixels", "labels", "model", "search", "answers", "metrics")
    inputs = {name: name for name in results} | {
        "history": "training_history",
        "train": "train_features",
    }
    inputs |= {name: f"params:{name}" for name in ("workspace", *nodes.SETTINGS)}
    tables = ("settings_used", "search_trials", "skipped_files", "test_predictions")
    outputs = {name: name for name in ("report", *tables, "search_plot", "confusion_plot")}
    return Pipeline([Node(nodes.render_report, inputs, outputs, name="render_report")])
