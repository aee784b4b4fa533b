from kedro.pipeline import Node, Pipeline

from barlow.pipelines import params
from barlow.pipelines.pretrain import nodes


def create_pipeline() -> Pipeline:
    settings = params("pretrain", "readout", "seed", "device", "runtime", "workspace")
    outputs = ["encoder", "untrained_encoder", "training_history"]
    return Pipeline(
        [
            Node(
                nodes.pretrain_encoder,
                ["train_pixels", *settings],
                outputs,
                name="pretrain_encoder",
            )
        ]
    )
