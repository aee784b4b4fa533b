"""Builds a recipe's optimisers, and moves their state to and from named arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from barlow.core.hardware import Hardware
from barlow.core.storage import Arrays
from barlow.encoder.network import Network
from barlow.pretrain.adam import Adam
from barlow.pretrain.muon import Muon

if TYPE_CHECKING:
    from barlow.config import PretrainSettings

Optimisers = Sequence[Muon | Adam]
# Under Muon, Adam trains the biases and batch norms at this share of the rate.
_ADAM_SHARE = 0.06


def build_optimisers(
    network: Network, settings: PretrainSettings, hardware: Hardware
) -> Optimisers:
    trained = [named for named in network.named_parameters() if named[1].requires_grad]
    weights = {name: parameter for name, parameter in trained if parameter.ndim > 1}
    others = {name: parameter for name, parameter in trained if parameter.ndim <= 1}
    if settings.optimiser == "adam":
        rate = settings.learning_rate
        shares = {"backbone": 1, "projector": (settings.projector_learning_rate or rate) / rate}
        return [
            Adam(chosen, share, decay)
            for named, decay in ((weights, settings.weight_decay), (others, 0))
            for part, share in shares.items()
            if (chosen := {name: at for name, at in named.items() if name.startswith(part)})
        ]
    # Padding is cheap only on tensor cores, and float16's products are slow anywhere else.
    pad = hardware.device.type == "cuda" and hardware.dtype != torch.float32
    dtype = torch.float32 if hardware.dtype == torch.float16 and not pad else hardware.dtype
    return [
        Muon(weights, dtype, rescale=not network.architecture.timm_name, pad=pad),
        Adam(others, _ADAM_SHARE),
    ]


def _states(optimisers: Optimisers) -> dict[str, dict[str, Tensor]]:
    return {name: state for optimiser in optimisers for name, state in optimiser.state.items()}


def state_tensors(optimisers: Optimisers) -> dict[str, Tensor]:
    return {
        f"{owner}.{name}": value
        for owner, state in _states(optimisers).items()
        for name, value in state.items()
    }


def state_of(optimisers: Optimisers) -> dict[str, np.ndarray]:
    """Moments and counts only: rates always come from the settings."""
    return {name: value.cpu().numpy() for name, value in state_tensors(optimisers).items()}


def load_state(optimisers: Optimisers, arrays: Arrays) -> None:
    """In place, as a CUDA graph holds the tensors' addresses. What is absent starts at zero."""
    states = _states(optimisers)
    # Format version 1 numbered them.
    states |= {str(number): state for number, state in enumerate(states.values())}
    for value in state_tensors(optimisers).values():
        value.zero_()
    for key, array in arrays.items():
        owner, name = key.rsplit(".", 1)
        states[owner][name].copy_(torch.tensor(array))
