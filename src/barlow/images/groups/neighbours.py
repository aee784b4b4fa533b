"""Approximate nearest neighbours in N log N time, by a forest of random projections."""

from collections.abc import Iterable, Iterator

import numpy as np

EXACT, _LEAF, _TREES = 4096, 1024, 6


def nearest_pairs(
    vectors: np.ndarray, families: np.ndarray, count: int, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (P, 2) of a row and one of its `count` nearest in other families, and their cosines.

    The vectors (N, D) are of unit length. Pairs are distinct, and their cosines above `floor`.
    """
    best = np.full((len(vectors), count), floor, np.float32)
    partners = np.full((len(vectors), count), -1)
    for rows in _leaves(vectors):
        leaf = vectors[rows]
        cosines = leaf @ leaf.T.copy()  # with a copy, NumPy avoids a slower symmetric product
        if len(np.unique(families[rows])) == len(rows):
            np.fill_diagonal(cosines, -1)
        else:
            cosines[families[rows, None] == families[rows]] = -1
        # Few rows have anything above the floor, so repeated maxima beat a partial sort.
        own = rows
        for _ in range(count):
            column, worst = cosines.argmax(1), best[own].argmin(1)
            place = np.arange(len(own))
            cosine, cosines[place, column] = cosines[place, column], -1
            better = cosine > best[own, worst]
            new = better & (partners[own] != rows[column, None]).all(1)
            best[own[new], worst[new]] = cosine[new]
            partners[own[new], worst[new]] = rows[column[new]]
            if 2 * better.sum() < len(own):
                own, cosines = own[better], cosines[better]
            if not len(own):
                break
    row, slot = np.nonzero(partners >= 0)
    pairs = np.sort(np.stack([row, partners[row, slot]], 1), 1)
    _, first = np.unique(pairs[:, 0] * len(vectors) + pairs[:, 1], return_index=True)
    return pairs[first], best[row, slot][first]


def best_matches(variants: Iterable[np.ndarray], vectors: np.ndarray, floor: float) -> np.ndarray:
    """Pairs (P, 2) of a row and the other that is nearest to any variant of it. Takes N² time."""
    rows = np.arange(len(vectors))
    best, partners = np.full(len(rows), floor), rows
    for variant in variants:
        cosines = variant @ vectors.T
        np.fill_diagonal(cosines, -1)
        column = cosines.argmax(1)
        partners = np.where(cosines[rows, column] > best, column, partners)
        best = np.maximum(best, cosines[rows, column])
    return np.sort(np.stack([rows, partners], 1)[partners != rows], 1)


def _leaves(vectors: np.ndarray) -> Iterator[np.ndarray]:
    everything = np.arange(len(vectors))
    if len(vectors) <= EXACT:
        yield everything
        return
    random = np.random.default_rng(0)
    depth = int(np.ceil(np.log2(len(vectors) / _LEAF)))
    for _ in range(_TREES):
        nodes = [everything]
        for positions in random.standard_normal((depth, vectors.shape[1]), np.float32) @ vectors.T:
            halved = (rows[positions[rows].argpartition(len(rows) // 2)] for rows in nodes)
            nodes = [half for rows in halved for half in np.split(rows, [len(rows) // 2])]
        yield from nodes
