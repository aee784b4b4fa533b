"""One training step: views, network, loss, update.

It reads and writes only tensors that never move, and the host looks at none of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from barlow.core.hardware import Hardware
from barlow.core.storage import nest, section
from barlow.encoder.encoder import load_weights, weights_of
from barlow.pretrain import optimisers
from barlow.pretrain.batches import Batch
from barlow.pretrain.checkpoints import State
from barlow.pretrain.compiling import should_compile
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.graph import Graphed
from barlow.pretrain.job import Job
from barlow.pretrain.loss import loss_terms
from barlow.pretrain.loss_scale import LossScale
from barlow.pretrain.views import DRAWS_PER_VIEW, Augmenter


@dataclass(frozen=True)
class Outcome:
    """A step's results, detached and still on the device. The next step may overwrite them."""

    terms: Tensor  # (2,): invariance and redundancy, averaged over the team
    views: Tensor  # (V, N, 3, h, w)
    features: Tensor  # (N, F) of the first views
    projections: Tensor  # (rows in the correlation, V, D)


class Learner:
    def __init__(self, job: Job, hardware: Hardware, team: Team) -> None:
        settings = job.settings
        self.hardware, self.team = hardware, team
        self.redundancy_weight = job.redundancy_weight
        self.views = settings.augment.views
        self.passes = self.views if settings.passes == "separate" else 1
        self.sharing = team if settings.correlation == "global" else Team()
        self.network = job.first_network()
        if settings.synchronise_norms and team.size > 1 and hardware.device.type == "cuda":
            self.network.backbone.synchronise_norms()
            nn.SyncBatchNorm.convert_sync_batchnorm(self.network.projector)
        self.network.place(hardware.device, hardware.memory_format)
        self.optimisers = optimisers.build_optimisers(self.network, settings, hardware)
        self.scale = LossScale(hardware.device) if hardware.dtype == torch.float16 else None

        rows, side, device = job.process_batch, job.pixels.decoding.size, hardware.device
        self._pixels = torch.empty(rows, side, side, 3, dtype=torch.uint8, device=device)
        self._draws = torch.empty(rows, self.views, DRAWS_PER_VIEW, device=device)
        self._rate = torch.empty((), device=device)

        self.augmenter = Augmenter(settings.augment, job.view_side(self.network))
        forward: nn.Module = self.network
        if team.size > 1:
            forward = DistributedDataParallel(self.network, broadcast_buffers=False)
        parts: list[Callable[..., Any]] = [self.augmenter, forward, loss_terms]
        self._updates = [optimiser.step for optimiser in self.optimisers]
        if should_compile(job, device):
            parts = [torch.compile(part, dynamic=False) for part in parts]
            if settings.optimiser == "muon":  # Adam is one kernel already
                self._updates[0] = torch.compile(self._updates[0], dynamic=False)
        self._augment, self._forward, self._loss_terms = parts
        graphed = job.runtime.cuda_graph and device.type == "cuda"
        self._graph = Graphed(self._step) if graphed else None

    def step(self, batch: Batch, rate: float) -> Outcome:
        self.take(batch)
        self._rate.fill_(rate)
        return self._graph() if self._graph else self._step()

    def take(self, batch: Batch) -> None:
        self._pixels.copy_(batch.pixels)
        self._draws.copy_(batch.draws[:, :-1])

    def backward(self) -> Outcome:
        """Of the batch last taken."""
        self.network.zero_grad()
        views = self._augment(self._pixels, self._draws)
        with self.hardware.autocast():
            features, projections = self._forward(views, self.passes)
        gathered = self.sharing.gather(torch.stack(projections.chunk(self.views), dim=1))
        terms = self._loss_terms(*gathered.unbind(1))
        loss = terms[0] + self.redundancy_weight * terms[1]
        # Each process holds its own rows' part of a shared loss's gradient. The parts must be
        # summed, and DDP averages them.
        loss = loss * self.sharing.size if self.sharing.size > 1 else loss
        loss.backward(self.scale and self.scale.value)
        first_features = features.detach().chunk(self.views)[0]
        by_view = views.unflatten(0, (self.views, -1))
        return Outcome(self.team.mean(terms.detach()), by_view, first_features, gathered.detach())

    def _step(self) -> Outcome:
        outcome, skip = self.backward(), None
        if self.scale:
            gradients = [at.grad for at in self.network.parameters() if at.grad is not None]
            skip = self.scale.unscale(gradients)
        for update in self._updates:
            update(self._rate, skip)
        return outcome

    def is_finite(self) -> bool:
        """Weights, batch-norm statistics and optimiser state."""
        tensors = self.network.state_dict() | optimisers.state_tensors(self.optimisers)
        checks = [value.abs().max() for value in tensors.values() if value.is_floating_point()]
        return bool(torch.stack(checks).isfinite().all())

    def state(self) -> State:
        arrays: dict[str, np.ndarray] = nest("network", weights_of(self.network))
        arrays |= nest("optimiser", optimisers.state_of(self.optimisers))
        return State(arrays, {"scaler": {"scale": self.scale.value.item()} if self.scale else {}})

    def load(self, state: State) -> None:
        load_weights(self.network, section("network", state.arrays))
        optimisers.load_state(self.optimisers, section("optimiser", state.arrays))
        if self.scale and state.details["scaler"]:  # empty when it was saved without float16
            self.scale.value.fill_(state.details["scaler"]["scale"])
