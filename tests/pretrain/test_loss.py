from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from barlow.core.spread import feature_spread
from barlow.pretrain.loss import EPSILON, loss_terms
from barlow.pretrain.muon import orthogonalise


def formula(first, second, weight):
    a, b = ((z - z.mean(0)) / np.sqrt(z.var(0) + EPSILON) for z in (first, second))
    matrix = a.T @ b / len(a)
    return (np.where(np.eye(len(matrix)), 1, weight) * (matrix - np.eye(len(matrix))) ** 2).sum()


@given(st.integers(4, 20), st.integers(2, 30), st.integers(0, 999))
def test_loss_and_gradient_match_float64(rows, dims, seed):
    first, second, direction = np.random.default_rng(seed).normal(size=(3, rows, dims))
    ours = torch.tensor(first, dtype=torch.float32, requires_grad=True)
    loss = loss_terms(ours, torch.tensor(second, dtype=torch.float32)) @ torch.tensor([1, 0.05])
    loss.backward()
    ahead, behind = (formula(first + step * direction, second, 0.05) for step in (1e-6, -1e-6))
    assert loss.item() == pytest.approx(formula(first, second, 0.05), rel=1e-4)
    assert (ours.grad.numpy() * direction).sum() == pytest.approx(
        (ahead - behind) / 2e-6, rel=1e-3, abs=1e-3
    )


@given(st.integers(2, 8), st.integers(4, 40), st.integers(2, 30), st.integers(0, 999))
def test_loss_terms_of_many_views_equal_the_mean_over_pairs(view_count, row_count, dims, seed):
    random = np.random.default_rng(seed)
    views = random.normal(size=(row_count, dims)) + random.normal(
        size=(view_count, row_count, dims)
    )
    terms = loss_terms(*torch.tensor(views, dtype=torch.float32)).numpy()
    for weight in (0, 1):
        expected = np.mean([formula(*pair, weight) for pair in combinations(views, 2)])
        assert terms @ [1, weight] == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_loss_terms_flops_are_linear_in_the_view_count():
    def count_flops(view_count):
        with FlopCounterMode(display=False) as counter:
            loss_terms(*torch.ones(view_count, 256, 1024))
        return counter.get_total_flops()

    assert count_flops(16) < 8.5 * count_flops(2)  # the pairs grow 120-fold


def test_identical_views_agree_whatever_their_shift_and_scale():
    view, other = torch.randn(2, 8, 2048, generator=torch.Generator().manual_seed(0))
    assert loss_terms(view, view)[0] < 1e-3
    torch.testing.assert_close(
        loss_terms(view, 7 * other + 3), loss_terms(view, other), rtol=1e-3, atol=0
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_it_stays_float32_and_finite_under_autocast_with_a_constant_column(dtype):
    view = torch.randn(8, 2048).to(dtype)
    view[:, 0] = 5
    with torch.autocast("cpu", dtype):
        terms = loss_terms(view.requires_grad_(), view)
    assert torch.equal(terms, loss_terms(view.float(), view.float()))
    assert terms.isfinite().all()
    assert torch.autograd.grad(terms[0] + 0.005 * terms[1], view)[0].isfinite().all()


@pytest.mark.parametrize("shape", [(16, 80), (80, 16)])
def test_muons_update_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    in_basis = left.T @ orthogonalise(matrix[None])[0] @ right.T
    assert ((in_basis.diagonal() - 1).abs() < 0.35).all()
    assert (in_basis - in_basis.diagonal().diag()).abs().max() < 1e-3


def test_the_rank_counts_directions():
    noise = np.random.default_rng(0).normal(size=(500, 5))
    assert feature_spread(noise)["feature_rank"] == pytest.approx(5, abs=0.2)
    assert feature_spread(np.outer(noise[:, 0], [1, 2, 3]))["feature_rank"] == pytest.approx(1)
    assert feature_spread(np.full((9, 5), 0.1, "f4"))["feature_rank"] == 0
