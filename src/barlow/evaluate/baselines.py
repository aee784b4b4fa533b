"""What a classifier's accuracy is measured against: other encoders, kNN and fewer labels."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from barlow.classify.fitting import Fitter
from barlow.core.hardware import choose_device
from barlow.evaluate.neighbours import knn_predict
from barlow.evaluate.sampling import BaselineSample
from barlow.evaluate.scores import Answers
from barlow.features import Features
from barlow.images.folds import distinct_counts

LABEL_SHARES = (0.01, 0.1, 1.0)
_KNN_QUERIES = 10_000  # more would make the time quadratic in the number of images
_ENOUGH_HELD_OUT = 10_000  # to choose C; the scores of further folds would go unused


def fit_and_answer(fitter: Fitter, test: Features, *, progress: bool = False) -> Answers:
    """With its own normaliser and search for C."""
    if test.ids:
        fitter = copy(fitter)
        fitter.labelled = fitter.labelled.holding_out(_ENOUGH_HELD_OUT)
    search = fitter.search(progress=progress)
    classifier = fitter.bare_classifier(fitter.normaliser(), search)
    return Answers.held_out(classifier, search, fitter.train, test)


def compare_baseline(baseline: Answers, answers: Answers) -> dict[str, Any]:
    """The baseline's metrics, and a paired test against `answers` for the same images."""
    return baseline.tally() | {"paired": answers.compared_with(baseline)}


def compare_on_sample(
    baseline: Answers, answers: Answers, fitter: Fitter, test: Features
) -> dict[str, Any]:
    """As `compare_baseline`, for a baseline that was fitted to the `BaselineSample`.

    If that is not the whole training set, the trained encoder's features are fitted to it too.
    """
    sample = BaselineSample.select(fitter.train, fitter.settings, fitter.seed)
    if sample.is_complete:
        return compare_baseline(baseline, answers)
    features = sample.select_features(fitter.train)
    trained = fit_and_answer(Fitter(features, sample.settings, fitter.seed, fitter.device), test)
    description = {"images": len(sample.indices), "trained_accuracy": float(trained.right.mean())}
    return compare_baseline(baseline, trained) | {"sample": description}


def knn_accuracy(fitter: Fitter, test: Features) -> float:
    train, rows = fitter.train, fitter.rows
    device = choose_device(fitter.device)
    asked = np.random.default_rng(fitter.seed).permutation(len(test.labels))[:_KNN_QUERIES]
    predicted = knn_predict(test.values[asked], train.values_at(rows), train.labels[rows], device)
    return float((predicted == test.labels[asked]).mean())


def accuracy_by_label_share(
    main: Fitter, main_answers: Answers | None, test: Features
) -> dict[str, dict[str, Any]]:
    """Each share is fitted as if no other labels existed, by the plain SVM.

    `main_answers` save a fit, if they are the plain SVM's.
    """
    results = {}
    train, settings = main.train, main.settings.changed(self_training="off")
    for share in sorted({*LABEL_SHARES, settings.label_fraction}):
        fitter = Fitter(train, settings.changed(label_fraction=share), main.seed, main.device)
        labelled, is_main = fitter.labelled, share == settings.label_fraction
        counts = distinct_counts(labelled.labels, labelled.groups, len(train.classes))
        if is_main or counts.min() >= settings.folds:
            answers = main_answers if is_main and main_answers else fit_and_answer(fitter, test)
            # No dots in the key: DVC reads them as nesting.
            results[f"percent_{100 * share:g}".replace(".", "_")] = {
                "share": share,
                "images": len(labelled.rows),
                "accuracy": float(answers.right.mean()),
            }
    return results
