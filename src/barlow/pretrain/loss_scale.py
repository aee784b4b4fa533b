"""Keeps float16's gradients within its range, without the host ever looking at them."""

import torch
from torch import Tensor

_NORM_EXPONENT = 13  # the scaled gradient's norm is kept just under 2 to this power
_MOST_GROWTH, _BACK_OFF = 2.0**8, 2.0**-6
_RANGE = 2.0**-30, 2.0**24


class LossScale:
    """Each step's scale, a power of two, follows from the gradient of the step before.

    `torch.GradScaler` takes thousands of steps to recover from one huge gradient. On grey images
    the first is near 1e7, because batch norm then meets channels that are constant.
    """

    def __init__(self, device: torch.device) -> None:
        self.value = torch.ones((), device=device)

    def unscale(self, gradients: list[Tensor]) -> Tensor:
        """In place. Gives 1 if they overflowed, else 0, and sets the next scale."""
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        torch._foreach_mul_(gradients, self.value.reciprocal())
        finite: Tensor = norm < torch.inf
        fitting = (_NORM_EXPONENT - norm.log2()).floor().exp2().clamp(max=_MOST_GROWTH)
        self.value.mul_(torch.where(finite, fitting, _BACK_OFF)).clamp_(*_RANGE)
        return (~finite).float()
