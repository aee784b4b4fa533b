"""Lets unlabelled images teach the SVM too.

A teacher, ridge regression on features averaged over each image's neighbours, guesses their
classes. The SVM is fitted to the labels and the surer guesses, on the principal components. That
is a linear map of the features, so the result is a linear SVM like any other.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from barlow import svm
from barlow.classify.space import Space, sample_rows, smoothed
from barlow.images.imageset import UNLABELLED

if TYPE_CHECKING:
    from barlow.classify.labelled import Labelled
    from barlow.config import SvmSettings
    from barlow.features import Features

_WIDTH, _NEIGHBOURS, _HOPS, _PENALTY = 256, 5, 3, 1e-3
_SURER, _LABELS_SHARE, _C, _TOLERANCE = 0.8, 0.2, 1000.0, 0.01
_LEAST_UNLABELLED, _MOST_UNLABELLED = 100, 10_000
_MOST_LABELS, _MOST_A_CLASS = 3000, 100  # beyond either, nothing is left to gain
_FEW_LABELS, _FEW_A_CLASS = 500, 25


def may_help(train: Features, labelled: Labelled) -> bool:
    labels, unlabelled = len(labelled.rows), int((train.labels == UNLABELLED).sum())
    most = min(_MOST_LABELS, _MOST_A_CLASS * len(train.classes))
    return labels <= most and unlabelled >= max(_LEAST_UNLABELLED, labels)


class SelfTraining:
    """Places are those in `labelled`. What the fits share is computed once, with no labels."""

    def __init__(
        self, train: Features, labelled: Labelled, settings: SvmSettings, seed: int, device: str
    ) -> None:
        self.labelled, self.settings, self.device = labelled, settings, device
        self.classes = len(train.classes)
        pool = np.flatnonzero(train.labels == UNLABELLED)
        rows = np.concatenate([labelled.rows, pool[sample_rows(len(pool), _MOST_UNLABELLED, seed)]])
        self.space = Space.fit(train.values, seed, _WIDTH)
        self.points, self.groups = self.space(train.values, rows), train.groups[rows]
        self.smooth = smoothed(self.points, _NEIGHBOURS, _HOPS)

    def fit(
        self, known: np.ndarray, held: np.ndarray | None = None
    ) -> tuple[svm.MulticlassSVM, int]:
        """The SVM on `points`, from the known places' labels, and how many guesses it learnt."""
        labels = self.labelled.labels[known]
        pool = np.arange(len(self.labelled.rows), len(self.points))
        if held is not None:
            pool = pool[~np.isin(self.groups[pool], self.groups[held])]
        scores = _ridge(self.smooth[known], labels, self.classes, self.smooth[pool])
        guesses, ranked = scores.argmax(1), np.sort(scores, axis=1)
        doubt = ranked[:, -2] - ranked[:, -1]
        order = np.argsort(doubt, kind="stable")
        places, taught = [], 0
        for label in range(self.classes):
            # A share of the class's own guesses, so that classes may be of any size.
            guessed, given = pool[order[guesses[order] == label]], known[labels == label]
            guessed = guessed[: int(_SURER * len(guessed))]
            repeats = 1 + int(
                _LABELS_SHARE * len(guessed) / len(given)
            )  # a label outweighs a guess
            places.append(np.concatenate([guessed, given.repeat(repeats)]))
            taught += len(guessed)
        targets = np.arange(self.classes).repeat([len(each) for each in places])
        student = svm.MulticlassSVM(
            _C, class_weight=self.settings.class_weight, tol=_TOLERANCE, device=self.device
        )
        return student.fit(self.points[np.concatenate(places)], targets), taught

    def held_out_scores(self, known: np.ndarray, held: np.ndarray) -> np.ndarray:
        student, _ = self.fit(known, held)
        return np.asarray(self.points[held] @ student.coef_.T + student.intercept_)

    def is_better(self, right: np.ndarray, plain_right: np.ndarray, labels: np.ndarray) -> bool:
        """With few labels it usually helps and the folds say little, so it has only not to lose
        by a standard error. With more, it has to win by one.
        """
        balanced = self.settings.class_weight == "balanced"
        weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))
        gains = weights * (right.astype(float) - plain_right)
        error = np.sqrt(np.square(gains).sum())
        few = len(self.labelled.rows) < min(_FEW_LABELS, _FEW_A_CLASS * self.classes)
        return bool(gains.sum() >= -error if few else gains.sum() > error)


def _ridge(points: np.ndarray, labels: np.ndarray, classes: int, asked: np.ndarray) -> np.ndarray:
    """Scores (M, K) for the asked points, with the classes weighted equally."""
    weights = 1 / (classes * np.bincount(labels)[labels])
    centre, roots = weights @ points, np.sqrt(weights)[:, None]
    rows = (points - centre) * roots
    gram = rows.T @ rows
    gram += (_PENALTY * gram.trace() + 1e-12) * np.eye(len(gram))
    return np.asarray(
        (asked - centre) @ np.linalg.solve(gram, rows.T @ (np.eye(classes)[labels] * roots))
    )
