"""Chooses, among weights that are all within the gap, ones that tell overlapping classes apart.

Where classes overlap heavily, the optimum gives them equal weights, or gives all classes zero
weights. Rounding would then decide between them. A faint share of ridge regression's weights
decides instead, and costs next to nothing in the objective.
"""

from copy import copy

import torch
from torch import Tensor

from barlow.svm.bounds import Bounds
from barlow.svm.problems import Problems

_RIDGE = 0.01  # over C: where the objective turns flat, both fits are then about as accurate
# In units of the slack. From zero weights the first always fits: it costs at most √2 times itself.
_SHARES = (0.5, 5, 15, 50, 150)


def break_ties(problems: Problems, bounds: Bounds) -> Bounds:
    """Adds the largest share that widens the gap by no more than the slack."""
    bounds = copy(bounds)
    bounds.take(bounds.flat, torch.zeros_like(bounds.coordinates), bounds.at_zero)
    ridge = problems.class_sums / (_RIDGE / bounds.c + problems.curvature)
    shares = bounds.slack * ridge.new_tensor(_SHARES)
    start, most = bounds.coordinates, bounds.primal + bounds.slack * bounds.scale
    for share, hinge in zip(shares, _hinges(problems, start, ridge, shares), strict=True):
        blend = start + share * ridge
        bounds.take(bounds.objective(blend, hinge) <= most, blend, hinge)
    return bounds


def _hinges(problems: Problems, start: Tensor, direction: Tensor, shares: Tensor) -> Tensor:
    """The weighted loss (shares, P) of start + share × direction, in one pass over the rows."""
    row_weights = torch.stack([problems.basis.row_weights(each) for each in (start, direction)])
    classes = torch.arange(problems.classes, device=start.device)[:, None]
    total = start.new_zeros(len(shares), len(start), dtype=torch.float64)
    for piece in problems.pieces:
        if not len(active := piece.active):
            continue
        scores, slopes = piece.scores(row_weights[:, active].flatten(0, 1)).chunk(2)
        scores += classes != piece.labels
        for number, share in enumerate(shares):
            hinge = piece.hinge(torch.addcmul(scores, share, slopes))
            total[number, active] += (hinge * piece.weights).sum(1, dtype=torch.float64)
    return total
