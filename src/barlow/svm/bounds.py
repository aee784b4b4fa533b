"""The best weights found so far, and the proof of how near the optimum they are."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

# Slightly larger weights clear the many rows that an iterate leaves just inside the margin.
_STRETCHES = (1, 1.0001, 1.001, 1.004, 1.015)
_SEPARATED = 0.01


@dataclass
class Bounds:
    """For P problems. Both objectives are divided by C."""

    c: float
    slack: float  # the part of the tolerance that is kept for breaking ties
    at_zero: Tensor  # (P,): the objective of zero weights
    coordinates: Tensor  # (P, K, R): the weights in each problem's basis
    hinge: Tensor  # (P,): their weighted loss
    margin: Tensor  # (P,): the linear term of the best dual point
    gradient: Tensor  # (P, K, R): its weights, over -C

    @classmethod
    def at_origin(cls, zeros: Tensor, weights: Tensor) -> "Bounds":
        hinge = weights.sum(1, dtype=torch.float64)
        return cls(1.0, 0.0, hinge, zeros, hinge, torch.zeros_like(hinge), zeros.double())

    def for_c(self, c: float, slack: float) -> "Bounds":
        """What still holds for another C. On separable data, that is the whole answer."""
        bounds = replace(self, c=c, slack=slack, margin=0 * self.margin, gradient=0 * self.gradient)
        bounds.offer_dual(self.margin, self.gradient)
        return bounds

    def objective(self, coordinates: Tensor, hinge: Tensor) -> Tensor:
        return _dot(coordinates, coordinates) / (2 * self.c) + hinge

    @property
    def primal(self) -> Tensor:
        return self.objective(self.coordinates, self.hinge)

    @property
    def dual(self) -> Tensor:
        return self.margin - self.c / 2 * _dot(self.gradient, self.gradient)

    @property
    def flat(self) -> Tensor:
        """(P,): whether it is proved that zero weights are within twice the slack."""
        return self.at_zero - self.dual <= 2 * self.slack * self.at_zero

    @property
    def separated(self) -> bool:
        """Whether next to no loss is left, so that a larger C has the same optimum."""
        return bool((self.hinge <= _SEPARATED * self.primal).all())

    @property
    def scale(self) -> Tensor:
        """(P,): what a gap is a share of, which is usually the primal objective.

        At a small C all weights have nearly the same objective, so it is then ten times what can
        be gained over zero weights, unless that is next to nothing.
        """
        gain = 10 * (self.at_zero - self.dual) + 1e-3 * self.at_zero
        return torch.where(self.flat, self.primal, self.primal.minimum(gain))

    @property
    def gap(self) -> float:
        """The largest of the problems' duality gaps."""
        return max(0.0, float(((self.primal - self.dual) / self.scale).max()))

    def offer_primal(self, coordinates: Tensor, row_hinges: Tensor, weights: Tensor) -> None:
        stretches = row_hinges.new_tensor(_STRETCHES)
        stretched = (stretches[:, None] * row_hinges[:, None]).sub_(stretches[:, None] - 1)
        hinges = stretched.clamp_(min=0).mul_(weights[:, None]).sum(2, dtype=torch.float64)
        norms = _dot(coordinates, coordinates)[:, None] * stretches.square()
        primal, chosen = (norms / (2 * self.c) + hinges).min(1)
        coordinates = stretches[chosen][:, None, None] * coordinates
        self.take(primal < self.primal, coordinates, hinges.gather(1, chosen[:, None])[:, 0])

    def take(self, where: Tensor, coordinates: Tensor, hinge: Tensor) -> None:
        """Replaces the weights of the problems that the mask (P,) marks."""
        self.hinge = torch.where(where, hinge, self.hinge)
        self.coordinates = torch.where(where[:, None, None], coordinates, self.coordinates)

    def offer_dual(self, margin: Tensor, gradient: Tensor) -> None:
        """A blend of feasible duals is feasible, and the best blend cancels ADMM's oscillation."""
        rise, move = margin - self.margin, gradient - self.gradient
        share = (rise / self.c - _dot(self.gradient, move)) / _dot(move, move).clamp(min=1e-300)
        share = share.clamp(0, 1)
        self.margin = self.margin + share * rise
        self.gradient = self.gradient + share[:, None, None] * move


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum((1, 2)).double()
