"""Chooses the images most worth labelling: the middles of the clusters that no label covers."""

import numpy as np
import torch

from barlow.classify.classifier import Classifier
from barlow.classify.space import Space, neighbours, sample_rows, smoothed, unit

_MOST_POINTS, _POINTS_A_CHOICE, _MOST_LABELLED = 8000, 4, 4000
_WIDTH, _NEIGHBOURS, _TRIALS, _ITERATIONS = 64, 10, 8, 12


def suggest(
    values: np.ndarray,
    count: int,
    seed: int,
    free: np.ndarray,
    labelled: np.ndarray,
    groups: np.ndarray,
    doubt: np.ndarray | None = None,
) -> np.ndarray:
    """Up to `count` of the `free` rows, of distinct groups, the largest cluster's first.

    `free` and `labelled` are masks (N,). `doubt` (N,), from 0 to 1, draws the clusters to the
    images that the classifier is unsure of.
    """
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(free))
    pool = shuffled[np.sort(np.unique(groups[shuffled], return_index=True)[1])]
    if len(pool) <= count:
        return pool
    pool = pool[: max(_MOST_POINTS, _POINTS_A_CHOICE * count)]
    known = np.flatnonzero(labelled)
    known = known[sample_rows(len(known), _MOST_LABELLED, seed)]
    everything = Space.fit(values, seed, _WIDTH)(values, np.concatenate([pool, known]))
    # In a small pool, a wide average would blur whole clusters together.
    reach = min(_NEIGHBOURS, max(1, len(everything) // (2 * (count + len(known)))))
    points, fixed = np.split(smoothed(everything, reach, 1), [len(pool)])
    covered = neighbours(points, fixed, 1)[0][:, 0] if len(fixed) else np.full(len(pool), -1.0)
    weights = np.ones(len(pool)) if doubt is None else doubt[pool] + 1e-3
    centres, sizes = _cluster(points, weights, covered, count, seed)
    taken = np.zeros(len(pool), bool)
    chosen = []
    for centre in centres[np.argsort(-sizes, kind="stable")]:
        chosen.append(int(np.where(taken, -np.inf, points @ centre).argmax()))
        taken[chosen[-1]] = True
    return np.asarray(pool[chosen])


def doubt_of(classifier: Classifier, values: np.ndarray) -> np.ndarray:
    """(N, F) -> (N,): 1 where the two likeliest classes tie, and 0 where one is certain."""
    ranked = np.sort(classifier.probabilities(values), axis=1)
    first, second = ranked[:, -1], ranked[:, -2]
    doubt = 1 - first + second
    return np.asarray(doubt)


def _cluster(
    points: np.ndarray, weights: np.ndarray, covered: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Spherical k-means from greedy k-means++: the centres (count, D) and their weights.

    A point stays out of it while a labelled image, at the cosine `covered`, is nearer.
    """
    random, gaps, starts = np.random.default_rng(seed), (1 - covered).clip(min=1e-9), []
    for _ in range(count):
        trials = random.choice(len(points), _TRIALS, p=(odds := weights * gaps) / odds.sum())
        after = np.minimum(gaps, 1 - points[trials] @ points.T).clip(min=1e-9)
        best = (after @ weights).argmin()
        gaps = after[best]
        starts.append(trials[best])
    centres = points[starts]
    for _ in range(_ITERATIONS):
        cosines, nearest = (each[:, 0] for each in neighbours(points, centres, 1))
        pull = (weights * (cosines > covered)).astype(np.float32)
        sums = torch.from_numpy(1e-9 * centres)  # a centre with no points stays where it is
        sums.index_add_(0, torch.from_numpy(nearest), torch.from_numpy(points * pull[:, None]))
        centres = unit(sums.numpy())
    return centres, np.bincount(nearest, pull, count)
