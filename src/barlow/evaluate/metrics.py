"""The contents of `metrics.json`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from barlow.core.spread import feature_spread
from barlow.evaluate.confidence import confidence_metrics
from barlow.evaluate.scores import Answers

if TYPE_CHECKING:
    from barlow.classify.classifier import Classifier
    from barlow.classify.fitting import Fitter, SearchResult
    from barlow.features import Features

_SPREAD_ROWS = 512


def feature_metrics(features: Features, seed: int) -> dict[str, Any]:
    rows = np.random.default_rng(seed).permutation(len(features.values))[:_SPREAD_ROWS]
    measures = feature_spread(features.values[rows])
    described = {
        "count": features.values.shape[1],
        "spread": measures["feature_spread"],
        "rank": measures["feature_rank"],
    }
    chosen = {name: (features.readout or {}).get(name) for name in ("encoders", "mirror", "colour")}
    return {"features": described, "readout": chosen}


def answer_metrics(answers: Answers, classes: list[str]) -> dict[str, Any]:
    rare = {classes[label]: counts for label, counts in answers.rarely_found().items()}
    return {
        "cross_validation" if answers.cross_validated else "test": answers.tally(),
        "chance": answers.chance(),
        "rarely_found": [
            {"class": name, "right": right, "images": total}
            for name, (right, total) in rare.items()
        ],
    }


def leak_metrics(answers: Answers, leaks: np.ndarray) -> dict[str, Any]:
    if not leaks.any():
        return {}
    rest = answers.among(~leaks)
    return {"test_without_leaks": {"leaks": int(leaks.sum())} | (rest.tally() if len(rest) else {})}


def classifier_metrics(
    fitter: Fitter,
    classifier: Classifier,
    search: SearchResult,
    test: Features,
    answers: Answers,
) -> dict[str, Any]:
    """`answers` are for the held-out images, if there are any."""
    from barlow.evaluate.baselines import accuracy_by_label_share, knn_accuracy

    train = fitter.train
    metrics: dict[str, Any] = answer_metrics(answers, train.classes) if len(answers) else {}
    if len(answers) and classifier.temperature:
        metrics["confidence"] = confidence_metrics(answers, classifier.temperature)
    metrics["train"] = Answers.on(classifier, train).tally()
    metrics["svm"] = classifier.fit | {"cv_accuracy": search.accuracy, "c_at_edge": search.at_edge}
    if test.ids:
        if len(search.rows):
            metrics["cross_validation"] = Answers.of_folds(search, train).tally()
        metrics |= leak_metrics(answers, np.isin(answers.groups, train.groups))
        metrics["knn"] = {"accuracy": knn_accuracy(fitter, test)}
        plain = None if search.self_trained else answers
        metrics["labels"] = accuracy_by_label_share(fitter, plain, test)
    return metrics


def main_tally(metrics: dict[str, Any]) -> dict[str, Any] | None:
    """The test images' figures, or without any the folds'."""
    return metrics.get("test") or metrics.get("cross_validation")
