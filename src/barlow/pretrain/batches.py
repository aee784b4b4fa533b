"""Each step's images and random draws, as a function of the seed and the step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from barlow.pretrain.job import Job
from barlow.pretrain.views import DRAWS_PER_VIEW

_ORDER, _DRAWS, VALIDATION = range(3)  # separate random streams
_RESIDENT_BYTES = 2**30


@dataclass(frozen=True)
class Batch:
    rows: Tensor  # (N,) into the training set
    pixels: Tensor  # uint8 (N, H, W, 3)
    draws: Tensor  # (N, V + 1, DRAWS_PER_VIEW): each view's, then the probe's


class Batches:
    """Every process draws for the whole batch and takes its own part of it."""

    def __init__(self, job: Job, device: torch.device, rank: int = 0) -> None:
        self.job, self.device = job, device
        self.part = slice(rank * job.process_batch, (rank + 1) * job.process_batch)
        self.generator = torch.Generator(device)
        self.pixels = job.pixels.values
        room = torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else _RESIDENT_BYTES
        self.resident = (
            torch.tensor(self.pixels, device=device) if self.pixels.nbytes < room else None
        )
        self.epoch = -1

    def at(self, step: int, attempt: int = 0) -> Batch:
        """A new attempt, after a roll-back, sees other views."""
        job = self.job
        epoch, place = divmod(step, job.epoch_steps)
        if epoch != self.epoch:
            shuffled = np.random.default_rng(job.seed_for(_ORDER, epoch)).permutation(
                len(self.pixels)
            )
            self.order = shuffled[: job.epoch_steps * job.batch].reshape(-1, job.batch)[
                :, self.part
            ]
            self.epoch, self.device_order = epoch, torch.tensor(self.order, device=self.device)
        rows = self.device_order[place]
        if self.resident is None:
            pixels = torch.from_numpy(self.pixels[self.order[place]]).to(self.device)
        else:
            pixels = self.resident[rows]
        self.generator.manual_seed(job.seed_for(_DRAWS, step, attempt))
        shape = (job.batch, job.settings.augment.views + 1, DRAWS_PER_VIEW)
        draws = torch.rand(shape, generator=self.generator, device=self.device)
        return Batch(rows, pixels, draws[self.part])
