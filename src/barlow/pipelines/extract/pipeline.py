from kedro.pipeline import Node, Pipeline

from barlow.pipelines import params
from barlow.pipelines.extract import nodes


def create_pipeline() -> Pipeline:
    settings = params("readout", "device", "runtime", "workspace")
    inputs = ["encoder", "train_pixels", "test_pixels", *settings]
    outputs = ["train_embeddings", "test_embeddings"]
    return Pipeline([Node(nodes.extract_features, inputs, outputs, name="extract_features")])
