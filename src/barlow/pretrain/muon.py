"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal.

`torch.optim.Muon` takes no convolution weights and always computes in bfloat16, which is many
times slower than float32 on processors that emulate it.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_MOMENTUM = 0.8
_LEAST_PADDED_ROWS = 256  # a GPU multiplies smaller matrices in less time than a launch takes


def orthogonalise(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Move every singular value of (G, R, C) close to 1, keeping the singular vectors.

    Rows and columns of zeros change nothing, and stay zero. It is fastest with R ≤ C.
    """
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    matrices = matrices.to(dtype)  # only now are they within float16's range
    for _ in range(_ITERATIONS):
        gram = torch.bmm(matrices, matrices.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


def _as_matrix(values: Tensor) -> Tensor:
    """With no more rows than columns. Channels-last values are not copied."""
    matrix = values.movedim(1, -1).flatten(1)
    return matrix.T if len(values) > matrix.shape[1] else matrix


def _shaped_like(weight: Tensor, matrix: Tensor) -> Tensor:
    """The inverse of `_as_matrix`."""
    matrix = matrix if len(matrix) == len(weight) else matrix.T
    return matrix.reshape(weight.movedim(1, -1).shape).movedim(-1, 1)


class Muon:
    """For weights of two or more dimensions. The rate is a step's size relative to its weight."""

    def __init__(
        self, weights: Mapping[str, Tensor], dtype: torch.dtype, *, rescale: bool, pad: bool
    ) -> None:
        """`rescale` needs batch norm after every weight, so that its scale is free.

        Weights of one shape share their matrix products. With `pad`, those of a like size do too,
        which trades arithmetic for launches.
        """
        self.parameters, self.dtype, self.rescale = dict(weights), dtype, rescale
        self.state = {name: {"velocity": torch.zeros_like(at)} for name, at in weights.items()}
        self._shapes = {name: _as_matrix(weight).shape for name, weight in weights.items()}
        batches: dict[object, list[str]] = {}
        for name, (rows, columns) in self._shapes.items():
            size = (max(rows, _LEAST_PADDED_ROWS) - 1).bit_length() if pad else (rows, columns)
            batches.setdefault(size, []).append(name)
        self._batches = list(batches.values())

    @torch.no_grad()
    def step(self, rate: Tensor, skip: Tensor | None = None) -> None:
        """Both are scalars. Where `skip` is 1, nothing changes."""
        for batch in self._batches:
            names = [name for name in batch if self.parameters[name].grad is not None]
            if names:
                self._step_batch(names, rate, skip)

    def _step_batch(self, names: list[str], rate: Tensor, skip: Tensor | None) -> None:
        weights = [self.parameters[name] for name in names]
        shapes = [self._shapes[name] for name in names]
        updates = orthogonalise(self._stacked(self._directions(names, skip), shapes), self.dtype)
        for weight, norm, update, (rows, columns) in zip(
            weights, torch._foreach_norm(weights), updates, shapes, strict=True
        ):
            factor = rows**0.5 / norm
            size = rate if self.rescale else rate / factor
            if skip is not None:
                factor, size = torch.where(skip > 0, 1, factor), torch.where(skip > 0, 0, size)
            if self.rescale:
                weight.mul_(factor)  # a fixed scale stands in for weight decay
            weight.addcmul_(_shaped_like(weight, update[:rows, :columns]), size, value=-1)

    def _directions(self, names: list[str], skip: Tensor | None) -> list[Tensor]:
        """Advances the velocities, and looks ahead along them."""
        velocities = [self.state[name]["velocity"] for name in names]
        gradients: list[Any] = [self.parameters[name].grad for name in names]
        if skip is not None:
            pairs = zip(velocities, gradients, strict=True)
            gradients = [torch.where(skip > 0, *pair) for pair in pairs]
        torch._foreach_lerp_(velocities, gradients, 1 - _MOMENTUM)
        return list(torch._foreach_lerp(gradients, velocities, _MOMENTUM))

    def _stacked(self, directions: list[Tensor], shapes: list[torch.Size]) -> Tensor:
        height, width = (max(sides) for sides in zip(*shapes, strict=True))
        matrices = [_as_matrix(direction) for direction in directions]
        return torch.stack(
            [
                matrix
                if matrix.shape == (height, width)
                else functional.pad(matrix, (0, width - matrix.shape[1], 0, height - len(matrix)))
                for matrix in matrices
            ]
        )
