"""Accuracies with their intervals, and a paired comparison of two classifiers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import betainc

from barlow.core.storage import Stored
from barlow.images.imageset import UNLABELLED

if TYPE_CHECKING:
    from barlow.classify.classifier import Classifier
    from barlow.classify.fitting import SearchResult
    from barlow.features import Features

_Z = 1.959964  # for 95%
_RARELY = 0.25


def wilson_interval(right: float, total: float) -> tuple[float, float]:
    """The 95% confidence interval of an accuracy."""
    centre = right + _Z**2 / 2
    reach = _Z * math.sqrt(max(0.0, right * (total - right) / total) + _Z**2 / 4)
    scale = total + _Z**2
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)


@dataclass(frozen=True)
class Answers(Stored):
    """A classifier's scores for labelled images."""

    kind: ClassVar[str] = "answers"

    scores: np.ndarray  # (M, K)
    labels: np.ndarray  # (M,)
    groups: np.ndarray
    rows: np.ndarray  # into their split
    cross_validated: bool = False  # training images, each scored by a fit that did not see it

    @classmethod
    def on(cls, classifier: Classifier, features: Features) -> Self:
        classifier.check_encoder(features.encoder)
        rows = np.flatnonzero(features.labels != UNLABELLED)
        scores = classifier.scores(features.values_at(rows))
        return cls(scores, features.labels[rows], features.groups[rows], rows)

    @classmethod
    def of_folds(cls, search: SearchResult, train: Features) -> Self:
        rows = search.rows
        return cls(search.scores, train.labels[rows], train.groups[rows], rows, True)

    @classmethod
    def held_out(
        cls, classifier: Classifier, search: SearchResult, train: Features, test: Features
    ) -> Self:
        """For the test images, or without any, for the folds."""
        return cls.on(classifier, test) if test.ids else cls.of_folds(search, train)

    def __len__(self) -> int:
        return len(self.labels)

    def among(self, mask: np.ndarray) -> Answers:
        by_row = (self.scores, self.labels, self.groups, self.rows)
        scores, labels, groups, rows = (values[mask] for values in by_row)
        return Answers(scores, labels, groups, rows, self.cross_validated)

    @property
    def predicted(self) -> np.ndarray:
        return np.asarray(self.scores.argmax(1))

    @property
    def right(self) -> np.ndarray:
        return np.asarray(self.predicted == self.labels)

    @property
    def margins(self) -> np.ndarray:
        """The true class's score less the highest score."""
        return np.asarray(self.scores[np.arange(len(self)), self.labels] - self.scores.max(1))

    @property
    def confusion(self) -> np.ndarray:
        """(K, K); rows are the truth."""
        count = self.scores.shape[1]
        cells = self.labels * count + self.predicted
        return np.bincount(cells, minlength=count**2).reshape(count, count)

    def tally(self) -> dict[str, Any]:
        right, total = int(self.right.sum()), len(self)
        accuracy, low, high = self._estimate(np.ones(total))
        balanced = self._estimate(1 / np.bincount(self.labels)[self.labels])
        result = {
            "accuracy": accuracy,
            "accuracy_low": low,
            "accuracy_high": high,
            "balanced_accuracy": balanced[0],
            "balanced_accuracy_low": balanced[1],
            "balanced_accuracy_high": balanced[2],
            "error_rate": (total - right) / total,
            "right": right,
            "wrong": total - right,
        }
        if self.scores.shape[1] > 5:
            top = np.argsort(-self.scores, axis=1, kind="stable")[:, :5]
            result["top5_accuracy"] = float((top == self.labels[:, None]).any(1).mean())
        return result

    def chance(self) -> dict[str, float]:
        """Of always answering the commonest class."""
        counts = np.unique(self.labels, return_counts=True)[1]
        return {"accuracy": float(counts.max() / len(self)), "balanced_accuracy": 1 / len(counts)}

    def rarely_found(self) -> dict[int, tuple[int, int]]:
        """Classes found less often than a quarter of the time, or than by a coin: (right, of)."""
        count = self.scores.shape[1]
        right, totals = (
            np.bincount(self.labels, self.right, count),
            np.bincount(self.labels, None, count),
        )
        rare = np.flatnonzero(right < max(_RARELY, 1 / count) * totals)
        return {int(label): (int(right[label]), int(totals[label])) for label in rare}

    def compared_with(self, other: Answers) -> dict[str, Any]:
        """McNemar's exact test, on the same images. A group of related images has one vote."""
        votes = self._by_group(self.right.astype(float) - other.right)
        better, worse = int((votes > 0).sum()), int((votes < 0).sum())
        tail = betainc(max(better, worse), min(better, worse) + 1, 0.5) if better != worse else 1
        return {"better": better, "worse": worse, "p_value": min(1.0, 2 * float(tail))}

    def _estimate(self, weights: np.ndarray) -> tuple[float, float, float]:
        """A weighted accuracy, with Wilson's interval for the number of images that it is worth.

        Related images are worth fewer, as far as they are right and wrong together.
        """
        share, total = float(np.average(self.right, weights=weights)), weights.sum()
        worth = total**2 / np.square(self._by_group(weights)).sum()  # if they always are
        errors = weights * (self.right - share)
        if together := np.square(self._by_group(errors)).sum():
            alone = total**2 / np.square(weights).sum()
            worth = max(worth, alone * min(1, np.square(errors).sum() / together))
        return share, *wilson_interval(share * float(worth), float(worth))

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(np.unique(self.groups, return_inverse=True)[1], values)
