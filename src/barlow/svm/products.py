"""The two products with a piece of the rows, where a fit spends most of its time.

On AMD processors PyTorch's BLAS leaves AVX-512 unused. Its convolutions use it, and one of
1 × 1 pixels is a matrix product, in the same precision and up to twice as fast.
"""

import torch
from torch import Tensor

_HAS_FAST_CONVOLUTION = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_LEAST_VALUES = 2**16  # below it, setting up a convolution costs more than it saves
_LEAST_SUMS = 32  # summing reorders the rows first, which only many sums repay


def score_rows(weights: Tensor, rows: Tensor) -> Tensor:
    """(M, D) and (n, D) -> (M, n)."""
    if _convolves(rows):
        return _convolve(rows[None, None].permute(0, 3, 1, 2), weights)
    halves = _halves(rows)
    return torch.bmm(weights.expand(len(halves), -1, -1), halves.mT).transpose(0, 1).flatten(1)


def sum_rows(factors: Tensor, rows: Tensor) -> Tensor:
    """(M, n) and (n, D) -> (M, D)."""
    if _convolves(rows) and len(factors) >= _LEAST_SUMS:
        return _convolve(rows[None, :, None], factors)
    halves = _halves(rows)
    return torch.bmm(factors.reshape(-1, *halves.shape[:2]).transpose(0, 1), halves).sum(0)


def _convolves(rows: Tensor) -> bool:
    suitable = rows.is_cpu and rows.dtype == torch.float32 and rows.numel() >= _LEAST_VALUES
    return bool(_HAS_FAST_CONVOLUTION and suitable)


def _convolve(image: Tensor, filters: Tensor) -> Tensor:
    kernel = filters.contiguous()[:, :, None, None]
    output = torch.mkldnn_convolution(image, kernel, None, (0, 0), (1, 1), (1, 1), 1)
    return output[0, :, 0].contiguous()


def _halves(rows: Tensor) -> Tensor:
    """(2, n / 2, D), or one part if n is odd: thin products thread better so."""
    return rows.reshape(2 - len(rows) % 2, -1, rows.shape[1])
