"""Standardises features, without letting nearly constant ones blow up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from barlow.core.storage import Stored

# As shares of a typical feature's deviation: below the first a feature is dropped, and no feature
# is divided by less than the second.
_NEGLIGIBLE, _FLOOR = 1e-5, 1e-3
_PIECE_VALUES = 2**18


@dataclass(frozen=True)
class Normaliser(Stored):
    kind: ClassVar[str] = "normaliser"

    mean: np.ndarray  # (F,)
    gain: np.ndarray  # (F,): 1 / deviation, or 0 for a dropped feature

    @classmethod
    def fit(cls, features: np.ndarray, rows: np.ndarray | None = None) -> Self:
        """From these rows of features (N, F), read in pieces so that nothing large is copied."""
        rows = np.arange(len(features)) if rows is None else rows
        origin = features[rows[0]].astype(np.float64)  # keeps the sums from cancelling
        total, squares = np.zeros_like(origin), np.zeros_like(origin)
        for piece in _pieces(rows, features.shape[1]):
            shifted = features[piece] - origin
            total += shifted.sum(0)
            squares += np.einsum("ij,ij->j", shifted, shifted)
        mean = origin + total / len(rows)
        deviation = np.sqrt(np.maximum(squares - total**2 / len(rows), 0) / max(1, len(rows) - 1))
        varies = deviation > 4 * np.finfo(np.result_type(features, np.float32)).eps * np.abs(mean)
        # Capped, so that columns in large units do not make ordinary ones look constant.
        typical = min(np.quantile(deviation[varies], 0.75), 1.0) if varies.any() else 1.0
        kept = varies & (deviation > _NEGLIGIBLE * typical)
        return cls(mean, kept / np.maximum(deviation, _FLOOR * typical))

    @classmethod
    def identity(cls, width: int) -> Self:
        return cls(np.zeros(width), np.ones(width))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        normalised: np.ndarray = features - self.mean.astype(features.dtype)
        normalised *= self.gain.astype(features.dtype)
        return normalised


def _pieces(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    return iter(np.array_split(rows, 1 + len(rows) * width // _PIECE_VALUES))
