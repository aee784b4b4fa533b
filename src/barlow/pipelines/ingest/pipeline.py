from kedro.pipeline import Node, Pipeline

from barlow.pipelines import params
from barlow.pipelines.ingest import nodes


def create_pipeline() -> Pipeline:
    inputs = ["source", *params("data", "seed", "runtime", "workspace")]
    outputs = ["split", "train_pixels", "test_pixels", "labels"]
    return Pipeline([Node(nodes.read_images, inputs, outputs, name="read_images")])
