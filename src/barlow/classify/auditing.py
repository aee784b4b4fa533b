"""Finds what looks wrong in a set of images: labels, near copies and outliers."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from barlow.classify.calibration import fit_temperature, probabilities
from barlow.classify.familiar import held_out_distances
from barlow.classify.labelled import NEVER, Labelled
from barlow.classify.space import Space, neighbours, pieces, sample_rows, unit
from barlow.images.imageset import UNLABELLED

_WIDTH, _FOLDS, _PENALTY, _MOST_FITTED = 512, 5, 0.1, 40_000
_NEIGHBOUR_WIDTH, _NEIGHBOURS, _BANK, _STRAY_VOTE = 128, 32, 12_000, 0.03
_VOTES_WEIGHT, _PLAUSIBLE = 0.5, 0.1
_SHORTLIST, _LEAST_SHORTLIST = 0.15, 1000
_FENCE = 3.5  # deviations above the median, on a log scale


@dataclass(frozen=True)
class Finding:
    image: int  # its position
    problem: Literal["label", "duplicate", "outlier"]
    score: float  # from 0.5 to 1; higher is worse
    likelier: str | None = None  # the class, for a label
    other: int | None = None  # the position of the image that a duplicate repeats


def worst_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.score)


def wrong_labels(
    values: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    classes: list[str],
    seed: int,
) -> list[Finding]:
    """Labels that a classifier which never saw them, and the image's neighbours, find unlikely."""
    rows = np.flatnonzero(labels != UNLABELLED)
    present, numbers = np.unique(labels[rows], return_inverse=True)
    if len(present) < 2:
        return []
    labelled = Labelled.in_folds(rows, numbers, groups[rows], _FOLDS, seed)
    if not (splits := labelled.splits()):
        return []
    points = Space.fit(values, seed, _WIDTH)(values, rows)
    held = np.flatnonzero(labelled.folds != NEVER)
    chances = calibrated(_held_out_scores(points, numbers, splits, seed)[held], numbers[held])

    # Neighbours are the dear part, so only the doubtful images get them.
    order = np.argsort(chances[np.arange(len(held)), numbers[held]], kind="stable")
    doubtful = order[: max(_LEAST_SHORTLIST, int(_SHORTLIST * len(held)))]
    asked = held[doubtful]
    votes = _votes(unit(points[:, :_NEIGHBOUR_WIDTH]), labelled, asked, seed)
    chances = chances[doubtful] * (votes + _STRAY_VOTE) ** _VOTES_WEIGHT
    chances /= chances.sum(1, keepdims=True)
    return unlikely_labels(chances, numbers[asked], rows[asked], [classes[at] for at in present])


def _held_out_scores(
    points: np.ndarray, labels: np.ndarray, splits: list[tuple[np.ndarray, np.ndarray]], seed: int
) -> np.ndarray:
    """Of logistic regression: a hinge loss says little about the unlikely classes."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    scores = np.zeros((len(labels), labels.max() + 1))
    for fitted, held in splits:
        one_each = fitted[np.unique(labels[fitted], return_index=True)[1]]
        fitted = np.union1d(fitted[sample_rows(len(fitted), _MOST_FITTED, seed)], one_each)
        model = LogisticRegression(
            alpha=_PENALTY, class_weight="balanced", tol=3e-4, warm_start=True
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            chances = model.fit(points[fitted], labels[fitted]).predict_proba(points[fitted])
            # Wrong labels blur the fit, so it is made again without the least plausible.
            own = chances[np.arange(len(fitted)), labels[fitted]]
            fitted = np.union1d(fitted[own > _PLAUSIBLE * chances.max(1)], one_each)
            model.fit(points[fitted], labels[fitted])
        # Of two classes, only the second has a score.
        scores[held, -len(model.coef_) :] = points[held] @ model.coef_.T + model.intercept_
    return scores


def calibrated(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Probabilities, from out-of-fold scores (M, K)."""
    return probabilities(scores, fit_temperature(scores, labels))


def unlikely_labels(
    chances: np.ndarray, labels: np.ndarray, rows: np.ndarray, classes: list[str]
) -> list[Finding]:
    """The rows (M,) for which another class is likelier. The score is 1 less the label's chance."""
    own, best = chances[np.arange(len(labels)), labels], chances.argmax(1)
    return worst_first(
        [
            Finding(int(rows[at]), "label", float(1 - own[at]), classes[best[at]])
            for at in np.flatnonzero(best != labels)
        ]
    )


def _votes(points: np.ndarray, labelled: Labelled, asked: np.ndarray, seed: int) -> np.ndarray:
    """Each class's share (A, K) of the nearest images outside the asked one's own group."""
    bank, sizes = sample_rows(len(points), _BANK, seed), np.bincount(labelled.labels)
    count = max(1, min(_NEIGHBOURS, len(bank) // (2 * len(sizes))))
    near = bank[neighbours(points[asked], points[bank], count + 1)[1]]
    counted = labelled.groups[near] != labelled.groups[asked, None]
    votes = np.zeros((len(asked), len(sizes)))
    np.add.at(votes, (np.arange(len(asked))[:, None], labelled.labels[near]), counted)
    votes /= np.sqrt(sizes)  # or else a large class would claim every image of a small one
    return np.asarray(votes / votes.sum(1, keepdims=True).clip(min=1e-12))


def duplicates(values: np.ndarray, groups: np.ndarray, hashes: np.ndarray) -> list[Finding]:
    """Each image that repeats an earlier one of its group. Only an exact copy scores 1."""
    twins = _firsts(hashes)
    others = np.where(twins != np.arange(len(twins)), twins, _firsts(groups))
    rows = np.flatnonzero(others != np.arange(len(others)))
    centre = values[sample_rows(len(values), _BANK, 0)].mean(0)
    cosines = np.concatenate(
        [
            (unit(values[rows[at]] - centre) * unit(values[others[rows[at]]] - centre)).sum(1)
            for at in pieces(len(rows), values.shape[1])
        ]
    )
    exact, likeness = hashes[rows] == hashes[others[rows]], 0.5 + 0.49 * cosines.clip(0, 1)
    scores = np.where(exact, 1, likeness)
    each = zip(rows.tolist(), scores.tolist(), others[rows].tolist(), strict=True)
    return worst_first(
        [Finding(row, "duplicate", score, other=other) for row, score, other in each]
    )


def _firsts(keys: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[inverse])


def outliers(values: np.ndarray, groups: np.ndarray, seed: int) -> list[Finding]:
    """Images far from the principal axes of the others."""
    if len(values) < 4 * _FOLDS:
        return []
    logs = np.log(held_out_distances(values, groups, seed).clip(min=1e-6))
    middle, upper = np.quantile(logs, [0.5, 0.84])
    beyond = (logs - middle) / max(upper - middle, 0.05) - _FENCE
    rows = np.flatnonzero(beyond > 0).tolist()
    return worst_first(
        [Finding(row, "outlier", float(1 - 0.5 / (1 + beyond[row]) ** 2)) for row in rows]
    )
