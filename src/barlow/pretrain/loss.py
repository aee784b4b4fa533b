"""The Barlow Twins objective (Zbontar et al., 2021)."""

import torch
from torch import Tensor

EPSILON = 1e-5


def cross_correlation(first: Tensor, second: Tensor) -> Tensor:
    """Projections of the two views, (N, D) each -> (D, D), in float32 or better."""
    with torch.autocast(first.device.type, enabled=False):
        return _standardise(first).T @ _standardise(second) / len(first)


def loss_terms(*views: Tensor) -> Tensor:
    """(2,): invariance Σ(Mᵢᵢ - 1)² and redundancy Σ Mᵢⱼ² over i ≠ j, before its weight λ.

    Takes each view's projections (N, D), and gives the mean over the pairs of views. No pair's M
    is formed: Σ ‖AᵀB‖² over all A and B is the squared Gram norm of the concatenated views, so
    the cost of the matrix products is linear in the number of views.
    """
    view_count, row_count = len(views), len(views[0])
    with torch.autocast(views[0].device.type, enabled=False):
        columns = _standardise(torch.stack(views, dim=1)) / row_count**0.5  # (N, V, D)
        by_dimension = columns.permute(2, 1, 0).contiguous()
        diagonals = by_dimension @ by_dimension.mT  # (D, V, V): Mᵢᵢ of every pair
        is_pair = 1 - torch.eye(view_count, device=columns.device)
        invariance = ((diagonals - 1).square() * is_pair).sum()
        redundancy = (
            _compute_squared_gram_norm(columns.flatten(1))
            - _compute_squared_gram_norm(columns.transpose(0, 1))  # each view with itself
            - (diagonals.square() * is_pair).sum()
        )
        return torch.stack([invariance, redundancy]) / (view_count * (view_count - 1))


def _compute_squared_gram_norm(matrices: Tensor) -> Tensor:
    """Σ ‖XᵀX‖² over matrices (..., R, C). It equals Σ ‖XXᵀ‖², so the smaller product is used."""
    if matrices.shape[-2] > matrices.shape[-1]:
        matrices = matrices.mT
    return (matrices @ matrices.mT).square().sum()


def _standardise(projections: Tensor) -> Tensor:
    projections = projections.to(torch.promote_types(projections.dtype, torch.float32))
    centred = projections - projections.mean(0)
    return centred * (centred.square().mean(0) + EPSILON).rsqrt()
