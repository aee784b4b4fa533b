"""Minimises ½‖W‖² + C Σᵢ weightᵢ maxₖ([k ≠ yᵢ] + scoreᵢₖ - scoreᵢyᵢ), to a duality gap.

The method is over-relaxed ADMM on the constraint "scores = XW". In the eigenbasis of XᵀX the
weight update is a division, for any C. An iteration reads X once: it scores a piece of the rows,
projects their dual variables onto the simplex, and multiplies them back. Those same products give
the primal and dual objectives, so the gap is free.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from barlow.svm.bounds import Bounds
from barlow.svm.problems import Problems
from barlow.svm.ties import break_ties

_RELAXATION = 1.9
_PENALTY_BALANCE = 0.8
_LEAST_ITERATIONS = 3  # so that a trial is never just its neighbour's, unless that is exact
_LOOSEST_GAP = 0.05  # zero weights can be within a larger one
# Under a quarter of both default tolerances, so that trials and the final fit break ties alike.
_MOST_SLACK = 2e-4


@dataclass(frozen=True)
class Solution:
    bounds: Bounds
    # Where the iteration stood, for the next value of C to start from.
    tied: Bounds  # before ties were broken
    duals: list[Tensor]  # (A, K, n) by piece: a distribution over the classes, less the true one
    gradient: Tensor  # (P, K, R): the weighted rows summed by their duals
    penalty: float
    iterations: int


def solve(
    problems: Problems,
    c: float,
    tolerance: float,
    max_iterations: int,
    start: Solution | None = None,
    leave: Callable[[int, Bounds], bool] = lambda *_: False,
) -> Solution:
    """`leave` is asked after each iteration, with its number, whether to stop short of the gap."""
    least = 0 if start and start.tied.separated else _LEAST_ITERATIONS
    start = _warm_start(start, c) if start else _cold_start(problems, c)
    bounds = start.tied.for_c(c, min(tolerance / 4, _MOST_SLACK))
    tolerance = min(tolerance, _LOOSEST_GAP) - bounds.slack
    coordinates, gradient, penalty = bounds.coordinates, start.gradient, start.penalty
    sweep = _Sweep(problems, start.duals)
    earlier_coordinates, earlier_duals = coordinates, start.duals
    point = torch.zeros_like(coordinates)  # the sweep's points, summed into the basis
    restart_at, rebalance_at, iteration = 1, 3, 0
    while iteration < max_iterations and (iteration < least or bounds.gap > tolerance):
        iteration += 1
        relaxation = 1.0 if iteration == restart_at else _RELAXATION
        point.lerp_(penalty * problems.curvature * coordinates + gradient, relaxation)
        hinge, margin, gradient = sweep(coordinates, penalty, relaxation)
        bounds.offer_primal(coordinates, hinge, problems.weights)
        bounds.offer_dual(margin, gradient)
        coordinates = (point - 2 * gradient) / (1 / c + penalty * problems.curvature)
        if iteration == rebalance_at:
            primal_move = ((coordinates - earlier_coordinates).square() * problems.curvature).sum()
            penalty = _rebalanced(penalty, float(primal_move), sweep.moved_from(earlier_duals))
            earlier_coordinates, earlier_duals = coordinates, list(sweep.duals)
            restart_at, rebalance_at = iteration + 1, 3 * iteration // 2 + 2
        if leave(iteration, bounds):
            break
    return Solution(break_ties(problems, bounds), bounds, sweep.duals, gradient, penalty, iteration)


def _cold_start(problems: Problems, c: float) -> Solution:
    count, _, rank = problems.curvature.shape
    zeros = problems.rows.new_zeros(count, problems.classes, rank)
    duals = [
        zeros.new_zeros(len(piece.active), problems.classes, len(piece.labels))
        for piece in problems.pieces
    ]
    # A small C gives small scores, which need a large penalty to move the duals.
    penalty = max(1.0, 3 / (c * float(problems.curvature.max())))
    if problems.basis.partial:  # wide features separate at a large C, which leaves small duals
        penalty = min(penalty, 3 / (c * float(problems.curvature.min())))
    origin = Bounds.at_origin(zeros, problems.weights)
    return Solution(origin, origin, duals, zeros, penalty, 0)


def _warm_start(start: Solution, c: float) -> Solution:
    """Once the classes are separated the weights stop growing, so the duals shrink as C grows."""
    tied = start.tied
    best_scale = float(tied.margin.sum() / (c * tied.gradient.square().sum()).clamp(min=1e-300))
    scale = min(1.0, max(best_scale, tied.c / c))
    duals, gradient = [scale * part for part in start.duals], scale * start.gradient
    return replace(start, duals=duals, gradient=gradient, penalty=scale * start.penalty)


def _rebalanced(penalty: float, primal: float, dual: float) -> float:
    """ADMM is fastest when its penalty is near the ratio of dual to primal movement."""
    if not primal:
        return penalty
    wanted = min(max(_PENALTY_BALANCE * (dual / primal) ** 0.5, penalty / 100), penalty * 100)
    return float((penalty * wanted) ** 0.5)


class _Sweep:
    """The half of an iteration that visits every row."""

    def __init__(self, problems: Problems, duals: list[Tensor]) -> None:
        self.problems, self.duals = problems, list(duals)  # items are replaced, never changed
        self.points = [torch.zeros_like(part) for part in duals]
        self.thresholds = [torch.full_like(part[:, :1], -torch.inf) for part in duals]
        self.classes = torch.arange(problems.classes, device=problems.rows.device)[:, None]
        self.newton_steps = 3 + problems.classes.bit_length()

    def __call__(
        self, coordinates: Tensor, penalty: float, relaxation: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The rows' hinge losses (P, N), the dual's linear term (P,), the gradient (P, K, R)."""
        problems = self.problems
        row_weights = problems.basis.row_weights(coordinates)
        summed = torch.zeros_like(row_weights)
        hinge, margin = torch.zeros_like(problems.weights), torch.zeros_like(problems.weights)
        for number, piece in enumerate(problems.pieces):
            active, span = piece.active, piece.span
            if not len(active):  # a splitter may train on some rows in no fold
                continue
            floor = -(self.classes == piece.labels).to(hinge.dtype)
            # The scores plus the margin [k ≠ y], less a constant.
            scores = piece.scores(row_weights[active]).add_(floor)
            hinge[active, span] = piece.hinge(scores)
            target = torch.add(self.duals[number], scores, alpha=penalty)
            points = self.points[number].lerp_(target, relaxation)
            wrong = self._project(points, floor, self.thresholds[number])
            total = wrong.sum(1, keepdim=True)
            duals = wrong.addcmul_(total, floor).div_(total.clamp(min=1))
            self.duals[number], margin[active, span] = duals, total[:, 0].clamp(max=1)
            summed.index_add_(0, active, piece.sum_rows(duals * piece.weights[:, None]))
        self.newton_steps = 2
        total_margin = (margin * problems.weights).sum(1, dtype=torch.float64)
        return hinge, total_margin, problems.basis.coordinates(summed)

    def moved_from(self, earlier: list[Tensor]) -> float:
        """The duals' weighted squared distance from earlier ones."""
        parts = zip(self.problems.pieces, self.duals, earlier, strict=True)
        return float(
            sum(((now - then).square_().sum(1) * piece.weights).sum() for piece, now, then in parts)
        )

    def _project(self, points: Tensor, floor: Tensor, threshold: Tensor) -> Tensor:
        """The wrong classes' part of max(points - threshold, floor), which sums to 0 over all.

        This is the projection onto the simplex, moved so that small duals keep their precision.
        Newton's method finds the threshold, from the previous iteration's. The caller makes the
        result feasible, so the gap is true even where the threshold has not converged.
        """
        top = (points - floor).amax(1, keepdim=True)
        threshold.clamp_(top - 1, top - 1 / len(floor))
        for _ in range(self.newton_steps):
            duals = torch.maximum(points - threshold, floor)
            surplus = duals.sum(1, keepdim=True)
            threshold.addcdiv_(
                surplus, duals.sub_(floor).sign_().sum(1, keepdim=True).clamp_(min=1)
            )
        return (points - threshold).clamp_(min=0).mul_(floor + 1)
