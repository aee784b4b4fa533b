"""Chooses the device, the precision and the memory layout that are fast and right on it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch

from barlow.core.cuda_builds import cuda_fault
from barlow.core.errors import BarlowError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        chosen = choose_device(device)
        native = native_dtype(chosen)
        dtype = native if precision == "auto" else getattr(torch, precision)
        if dtype not in (native, torch.float32) and (dtype, chosen.type) != (torch.float16, "cuda"):
            logger.warning(
                "%s is not native on this %s and may be many times slower. Set "
                "pretrain.precision to auto.",
                precision,
                chosen.type,
            )
        return cls(chosen, dtype)

    @property
    def memory_format(self) -> torch.memory_format:
        # On MPS, batch norm has given wrong gradients with channels-last.
        return torch.contiguous_format if self.device.type == "mps" else torch.channels_last

    def autocast(self) -> torch.autocast:
        enabled = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if enabled else None, enabled=enabled)

    def __str__(self) -> str:
        return f"{self.device} in {str(self.dtype).removeprefix('torch.')}"


def choose_device(name: str = "auto") -> torch.device:
    fault = cuda_fault() if name.startswith(("auto", "cuda")) else None
    if fault and name != "auto":
        raise BarlowError(f"{fault} Or set device to cpu.")
    if fault:
        _warn_once(f"Using the CPU. {fault}")
    available: dict[str, Callable[[], bool]] = {
        "cuda": lambda: torch.cuda.is_available() and not fault,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, check in available.items() if check()))
    if not available.get(name.partition(":")[0], bool)():
        raise BarlowError(f"Device '{name}' is not available here. Set device to auto.")
    return torch.device(name)


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def native_dtype(device: torch.device) -> torch.dtype:
    """The narrowest type that the device multiplies in hardware."""
    if device.type == "cuda":
        # `torch.cuda.is_bf16_supported` also says yes where it is emulated.
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    # Every x86 processor with AMX has this flag too.
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32
