"""A small space in which distances between images follow their classes, found without labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from barlow.svm.normaliser import Normaliser

SAMPLE, _SPARE = 3000, 16
_PIECE_VALUES = 2**21


def principal_axes(rows: np.ndarray, width: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Of centred rows (N, F), by randomised SVD: unit axes (F, D) and their deviations (D,)."""
    data, random = torch.from_numpy(rows).float(), np.random.default_rng(seed)
    mixture = random.standard_normal((len(rows), min(width + _SPARE, len(rows))), np.float32)
    basis = torch.linalg.qr(data.T @ torch.from_numpy(mixture)).Q
    basis = torch.linalg.qr(data.T @ (data @ basis)).Q
    projected = (data @ basis).double()
    variances, turn = torch.linalg.eigh(projected.T @ projected / len(rows))
    variances, turn = variances.flip(0)[:width], turn.flip(1)[:, :width]
    deviations = variances.clamp(min=1e-6 * float(variances[0]) + 1e-12).sqrt()
    return (basis @ turn.float()).numpy(), deviations.numpy()


@dataclass(frozen=True)
class Space:
    """Half-whitened principal components of the standardised features, the largest first."""

    normaliser: Normaliser
    axes: np.ndarray  # (F, D), on normalised features; a typical point has length 1

    @classmethod
    def fit(cls, values: np.ndarray, seed: int, width: int) -> Space:
        """From a sample, so that the time does not grow with the images."""
        sample = values[sample_rows(len(values), SAMPLE, seed)]
        normaliser = Normaliser.fit(sample)
        axes, deviations = principal_axes(normaliser(sample), width, seed)
        return cls(normaliser, (axes / np.sqrt(deviations * deviations.sum())).astype(np.float32))

    def __call__(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """(N, F) -> (N, D), or just these rows of it."""
        rows = np.arange(len(values)) if rows is None else rows
        parts = (self.normaliser(values[rows[at]]) for at in pieces(len(rows), values.shape[1]))
        return np.concatenate([part @ self.axes for part in parts], dtype=np.float32)


def unit(points: np.ndarray) -> np.ndarray:
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12))


def sample_rows(count: int, most: int, seed: int) -> np.ndarray:
    """Ascending."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def pieces(count: int, width: int) -> Iterator[slice]:
    """At least one, each of which is small at this width."""
    step = max(1, _PIECE_VALUES // max(1, width))
    return (slice(start, start + step) for start in range(0, max(1, count), step))


def neighbours(points: np.ndarray, bank: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest products with the bank's rows, and those rows, (N, count) each, best first."""
    across = torch.from_numpy(bank).T
    found = [
        (torch.from_numpy(points[at]) @ across).topk(min(count, len(bank)))
        for at in pieces(len(points), len(bank))
    ]
    products, rows = (torch.cat(parts).numpy() for parts in zip(*found, strict=True))
    return products, rows


def smoothed(points: np.ndarray, count: int, times: int) -> np.ndarray:
    """Each point's direction, averaged so many times over its `count` nearest. Takes N² time."""
    directions = unit(points)
    result, near = torch.from_numpy(directions), neighbours(directions, directions, count)[1]
    for _ in range(times):
        result = torch.nn.functional.embedding_bag(torch.from_numpy(near), result, mode="mean")
    return unit(result.numpy())
