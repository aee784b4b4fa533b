"""PyTorch's fused Adam, over state that exists from the start and never moves."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(
        self, parameters: Mapping[str, Tensor], share: float = 1, weight_decay: float = 0
    ) -> None:
        """Its rate is that share of the one that `step` is given."""
        self.parameters, self.share, self.weight_decay = dict(parameters), share, weight_decay
        self.state = {
            name: {
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
                "step": parameter.new_zeros(()),
            }
            for name, parameter in parameters.items()
        }

    @torch.no_grad()
    def step(self, rate: Tensor, skip: Tensor | None = None) -> None:
        """Both are scalars. Where `skip` is 1, nothing changes."""
        gradients = {name: at.grad for name, at in self.parameters.items() if at.grad is not None}
        states = [self.state[name] for name in gradients]
        adam(
            [self.parameters[name] for name in gradients],
            list(gradients.values()),
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            found_inf=skip,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate if self.share == 1 else rate * self.share,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
