"""Seeded, stratified subsets and folds that keep related images together."""

import numpy as np

from barlow.core.errors import BarlowError
from barlow.images.imageset import UNLABELLED


def group_labels(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the rarest class in its group, or UNLABELLED if there is none."""
    rarity = np.bincount(labels + 1)[labels + 1]
    order = np.lexsort((labels, rarity, labels == UNLABELLED))
    _, first, group_of_row = np.unique(groups[order], return_index=True, return_inverse=True)
    return np.asarray(labels[order][first][group_of_row][np.argsort(order)])


def _shuffled_ranks(
    labels: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row, its group's place in a shuffle by class: overall, in its class, of how many."""
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    strata = group_labels(labels, groups)[first_rows]
    order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), strata))
    place = np.argsort(order)
    start, end = (np.searchsorted(strata[order], strata, side) for side in ("left", "right"))
    return place[group_of_row], (place - start)[group_of_row], (end - start)[group_of_row]


def stratified_share(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask (N,) of about this share of each class, and at least one image of each."""
    _, rank, count = _shuffled_ranks(labels, groups, seed)
    return np.asarray(rank < np.maximum(1, np.round(share * count)))


def stratified_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """The fold (N,) in which each row is held out."""
    return np.asarray(_shuffled_ranks(labels, groups, seed)[0] % folds)


def labelled_rows(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """The rows whose labels a classifier may use. A smaller share is a subset of a larger."""
    rows = np.flatnonzero(labels != UNLABELLED)
    return rows.compress(stratified_share(labels[rows], groups[rows], share, seed))


def distinct_counts(labels: np.ndarray, groups: np.ndarray, class_count: int) -> np.ndarray:
    """How many groups each class has a labelled image in."""
    _, group_of_row = np.unique(groups, return_inverse=True)
    pairs = np.unique(group_of_row * class_count + labels)
    return np.bincount(pairs % class_count, minlength=class_count)


def check_classes(
    labels: np.ndarray, groups: np.ndarray, classes: list[str], folds: int, remedy: str
) -> None:
    if len(classes) < 2:
        raise BarlowError(
            f"There is only one class, '{classes[0]}'. A classifier needs at least two: add one."
        )
    counts = distinct_counts(labels, groups, len(classes))
    smallest = int(counts.argmin())
    if (count := counts[smallest]) < folds:
        raise BarlowError(
            f"Class '{classes[smallest]}' has {count} distinct training "
            f"example{'' if count == 1 else 's'}, too few for {folds} folds. {remedy}"
        )
