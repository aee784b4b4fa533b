"""Coordinates for the weights in which a bound on the rows' Gram matrix is diagonal.

The solver converges for any bound, and faster for a tight one. The exact spectrum takes cubic
time, so wide features get their leading eigenvectors and one value for all other directions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_PROBES, _PROBE_STEPS = 4, 5
_HEADROOM = 1.15  # a few Lanczos steps fall a little short of the largest eigenvalue


@dataclass(frozen=True)
class Scaling:
    """Each problem's normaliser, as a linear map of the centred rows and their bias column."""

    gain: Tensor  # (P, 1, D + 1)
    shift: Tensor  # (P, 1, D + 1)

    def rows(self, centred: Tensor) -> Tensor:
        """Centred rows, or sums of them (P, any, D + 1) -> normalised ones."""
        return (centred * self.gain).addcmul_(centred[..., -1:], self.shift)

    def weights(self, normalised: Tensor) -> Tensor:
        """Weights on normalised rows (P, any, D + 1) -> weights on centred ones."""
        weights = normalised * self.gain
        weights[..., -1] += (normalised * self.shift).sum(-1)
        return weights


@dataclass(frozen=True)
class Basis:
    """R coordinates: one for each of r vectors, then, if `partial`, the D + 1 that they leave."""

    scaling: Scaling
    vectors: Tensor  # (P, r, D + 1), orthonormal
    curvature: Tensor  # (P, 1, R): the bound

    @property
    def partial(self) -> bool:
        return self.curvature.shape[2] > self.vectors.shape[1]

    @classmethod
    def of_grams(cls, scaling: Scaling, grams: Tensor) -> Self:
        """Exact, from the centred rows' weighted Gram matrices (P, D + 1, D + 1)."""
        values, vectors = torch.linalg.eigh(scaling.rows(scaling.rows(grams).mT))
        return cls(scaling, vectors.mT.contiguous(), _above_rounding(values))

    @classmethod
    def of_rows(cls, scaling: Scaling, rows: Tensor, weights: Tensor) -> Self:
        """Exact, in the span of a few centred rows (N, D + 1) with weights (P, N)."""
        span, triangle = torch.linalg.qr((scaling.rows(rows) * weights.sqrt()[..., None]).mT)
        values, vectors = torch.linalg.eigh(triangle @ triangle.mT)
        return cls(scaling, vectors.mT @ span.mT, _above_rounding(values))

    @classmethod
    def of_sketch(cls, scaling: Scaling, gram: Callable[[Tensor], Tensor], sample: Tensor) -> Self:
        """Nyström's approximation, raised by the norm of its error.

        `gram` multiplies (P, any, D + 1) by the centred rows' weighted Gram matrices, and `sample`
        (P, r, D + 1) holds random centred rows, which lean towards the leading eigenvectors.
        """

        def times(vectors: Tensor) -> Tensor:
            return scaling.rows(gram(scaling.weights(vectors)))

        values, vectors = _nystrom(times, _orthonormal(scaling.rows(sample)))

        def error(probes: Tensor) -> Tensor:
            return times(probes) - (probes @ vectors.mT * values[:, None]) @ vectors

        rest = _HEADROOM * _largest_eigenvalue(error, vectors).clamp(min=0)[:, None]
        curvature = torch.cat([values + rest, rest.expand(-1, vectors.shape[2])], dim=1)
        return cls(scaling, vectors, _above_rounding(curvature, 64))

    def row_weights(self, coordinates: Tensor) -> Tensor:
        """(P, any, R) -> weights on the centred rows (P, any, D + 1), in the same precision."""
        rank = self.vectors.shape[1]
        weights = coordinates[..., :rank] @ self.vectors.to(coordinates.dtype)
        return self.scaling.weights(weights + coordinates[..., rank:] if self.partial else weights)

    def coordinates(self, sums: Tensor) -> Tensor:
        """Sums of centred rows (P, any, D + 1) -> (P, any, R)."""
        sums = self.scaling.rows(sums)
        leading = sums @ self.vectors.mT
        if not self.partial:
            return leading
        return torch.cat([leading, sums.baddbmm_(leading, self.vectors, alpha=-1)], dim=2)


def _above_rounding(values: Tensor, roundings: int = 4) -> Tensor:
    floor = roundings * torch.finfo(values.dtype).eps * values.amax(1, keepdim=True)
    return (values.clamp(min=0) + floor)[:, None]


def _orthonormal(vectors: Tensor) -> Tensor:
    columns: Tensor = torch.linalg.qr(vectors.mT).Q
    return columns.mT


def _nystrom(times: Callable[[Tensor], Tensor], sketch: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues (P, r) and vectors (P, r, D + 1) of a matrix that is below the true one."""
    image = times(sketch)
    span, triangle = torch.linalg.qr(image.mT)
    values, vectors = torch.linalg.eigh(image @ sketch.mT)
    root = triangle @ vectors / _above_rounding(values).sqrt()
    values, vectors = torch.linalg.eigh(root @ root.mT)
    return values.clamp(min=0), vectors.mT @ span.mT


def _largest_eigenvalue(times: Callable[[Tensor], Tensor], like: Tensor) -> Tensor:
    """(P,), by block Lanczos from seeded probes."""
    shape, random = (len(like), _PROBES, like.shape[2]), torch.Generator().manual_seed(0)
    span = _orthonormal(torch.randn(shape, generator=random).to(like))
    images = times(span)
    for _ in range(_PROBE_STEPS):
        following = _orthonormal(torch.cat([span, images[:, -_PROBES:]], dim=1))[:, -_PROBES:]
        span, images = torch.cat([span, following], 1), torch.cat([images, times(following)], 1)
    values: Tensor = torch.linalg.eigvalsh(images @ span.mT)
    return values[:, -1]
