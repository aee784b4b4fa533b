from kedro.pipeline import Node, Pipeline

from barlow.pipelines import params
from barlow.pipelines.evaluate import nodes


def create_pipeline() -> Pipeline:
    fitting = params("svm", "seed", "device")
    scoring = ["labels", *fitting, *params("runtime")]
    untrained = ["untrained_train_embeddings", "untrained_test_embeddings"]
    pixels, features = ["train_pixels", "test_pixels"], ["train_features", "test_features"]
    baselines = ["untrained_answers", "start_answers"]
    return Pipeline(
        [
            Node(
                nodes.extract_untrained_features,
                ["model", "untrained_encoder", *pixels, *scoring, "params:workspace"],
                untrained,
                name="extract_untrained_features",
            ),
            Node(
                nodes.score_untrained,
                ["model", "untrained_encoder", *untrained, *scoring],
                "untrained_answers",
                name="score_untrained",
            ),
            Node(
                nodes.score_start,
                ["model", "train_embeddings", "test_embeddings", *scoring],
                "start_answers",
                name="score_start",
            ),
            Node(
                nodes.evaluate,
                ["model", "training_history", "search", *baselines, *features, *fitting],
                ["metrics", "answers"],
                name="evaluate",
            ),
        ]
    )
