"""Decides whether `torch.compile` is used, before any training starts."""

import logging

import torch

from barlow.core.errors import BarlowError
from barlow.pretrain.job import Job

logger = logging.getLogger(__name__)

# Compiling takes about 40 s. On a GPU it saves about 4 ms of launches a step, and more in
# proportion once the views are large enough to keep the device busy. On a CPU it saves nothing.
_LEAST_STEPS, _BUSY_PIXELS = 10_000, 2**20


def should_compile(job: Job, device: torch.device) -> bool:
    setting = job.settings.compile
    pays = job.steps * max(1, job.view_pixels / _BUSY_PIXELS) >= _LEAST_STEPS
    if setting == "off" or (setting == "auto" and not (device.type == "cuda" and pays)):
        return False
    try:
        # A missing compiler shows only when a compiled function first runs.
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if setting == "on":
            raise BarlowError(
                f"pretrain.compile is on, but torch.compile fails here ({cause}). Install a C++ "
                "compiler such as g++ (and Triton, for a GPU), or set "
                "pretrain.compile to off."
            ) from error
        logger.warning("Training without torch.compile, which fails here (%s)", cause)
        return False
    return True
