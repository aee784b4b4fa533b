from kedro.pipeline import Node, Pipeline

from barlow.pipelines.training_plots import nodes


def create_pipeline() -> Pipeline:
    outputs = ["training_log", "training_plot", "correlation_plot", "views_plot"]
    return Pipeline([Node(nodes.plot_training, "training_history", outputs, name="plot_training")])
