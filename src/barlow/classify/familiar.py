"""Tells an image that is unlike the training images: its features leave their principal axes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from barlow.classify.space import SAMPLE, pieces, principal_axes, sample_rows
from barlow.core.storage import Stored
from barlow.svm.normaliser import Normaliser

_WIDTH, _ROWS_AN_AXIS = 64, 8
_FALSE_ALARMS, _LEAST_LIMIT = 0.01, 1e-3


def off_axes(features: Any, mean: Any, gain: Any, axes: Any) -> Any:
    """(N, F) -> the squared distance (N,) from the axes' span. For NumPy and for PyTorch."""
    centred = (features - mean) * gain
    along = centred @ axes
    return (centred * centred).sum(1) - (along * along).sum(1)


@dataclass(frozen=True)
class Familiar(Stored):
    kind: ClassVar[str] = "familiar"

    mean: np.ndarray  # float32 (F,)
    gain: np.ndarray  # (F,)
    axes: np.ndarray  # (F, D), orthonormal, on normalised features
    limit: float = 0.0  # an image at a greater distance is unfamiliar

    @classmethod
    def fit(cls, values: np.ndarray, groups: np.ndarray, seed: int) -> Familiar:
        """The limit is one that 1% of the training images pass when they are held out."""
        rows = sample_rows(len(values), SAMPLE, seed)
        distances = held_out_distances(values[rows], groups[rows], seed)
        limit = float(np.quantile(distances, 1 - _FALSE_ALARMS, method="higher"))
        return replace(cls.axes_of(values[rows], seed), limit=max(limit, _LEAST_LIMIT))

    @classmethod
    def axes_of(cls, sample: np.ndarray, seed: int) -> Familiar:
        normaliser = Normaliser.fit(sample)
        width = max(1, min(_WIDTH, len(sample) // _ROWS_AN_AXIS, sample.shape[1] // 4))
        axes, _ = principal_axes(normaliser(sample), width, seed)
        return cls(normaliser.mean.astype(np.float32), normaliser.gain.astype(np.float32), axes)

    def distances(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """(N, F) -> (N,), or just these rows of it."""
        rows = np.arange(len(values)) if rows is None else rows
        parts = (values[rows[at]] for at in pieces(len(rows), 8 * values.shape[1]))
        return np.concatenate([off_axes(part, self.mean, self.gain, self.axes) for part in parts])

    def is_unfamiliar(self, values: np.ndarray) -> np.ndarray:
        return self.distances(values) > self.limit


def held_out_distances(values: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Each of two or more rows' distance (N,) from the axes of the other half of the groups."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    if len(names) < 4:  # too few to halve
        group_of_row = np.arange(len(groups))
    half = np.random.default_rng(seed).permutation(group_of_row.max() + 1)[group_of_row] % 2
    distances = np.empty(len(values))
    for side in (0, 1):
        own, others = np.flatnonzero(half == side), np.flatnonzero(half != side)
        sample = values[others[sample_rows(len(others), SAMPLE, seed)]]
        distances[own] = Familiar.axes_of(sample, seed).distances(values, own)
    return distances
