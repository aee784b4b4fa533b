from kedro.pipeline import Node, Pipeline

from barlow.pipelines import params
from barlow.pipelines.classify import nodes


def create_pipeline() -> Pipeline:
    embedded = ["encoder", "train_embeddings", "test_embeddings", "labels"]
    fitting = ["train_features", *params("svm", "seed", "device")]
    return Pipeline(
        [
            Node(
                nodes.choose_readout,
                [*embedded, *params("readout", "svm", "seed", "workspace")],
                ["train_features", "test_features"],
                name="choose_readout",
            ),
            Node(nodes.fit_normaliser, fitting, "normaliser", name="fit_normaliser"),
            Node(nodes.search_c, [*fitting, "params:runtime"], "search", name="search_c"),
            Node(nodes.fit_svm, ["normaliser", "search", *fitting], "classifier", name="fit_svm"),
            Node(
                nodes.publish_model,
                ["encoder", "classifier", "labels", *params("readout", "workspace")],
                "model",
                name="publish_model",
            ),
        ]
    )
