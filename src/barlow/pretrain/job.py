"""What one pretraining run is: its inputs, and the sizes that follow from them."""

from __future__ import annotations

import math
import platform
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from barlow.config import PretrainSettings, Readout, RuntimeSettings
from barlow.core.errors import BarlowError
from barlow.core.hardware import choose_device
from barlow.encoder.architecture import Architecture
from barlow.encoder.encoder import Encoder, Weights, weights_of
from barlow.encoder.network import Network, to_unit_range
from barlow.images.imageset import Labels, Pixels
from barlow.pretrain.adaptation import safe_for_pretrained
from barlow.pretrain.runs import fingerprint_of
from barlow.pretrain.version import TRAINING_VERSION, training_settings

# `epochs: auto` gives small data sets more epochs, so that they get enough steps.
AUTO_EPOCHS, AUTO_STEPS, AUTO_MOST_EPOCHS = 10, 600, 200
_STEM_SAMPLE_PIXELS = 2**21


@dataclass(frozen=True)
class Watched:
    """What monitoring may look at. The weights never depend on it."""

    labels: Labels
    test: Pixels


@dataclass(frozen=True)
class Job:
    pixels: Pixels
    settings: PretrainSettings
    readout: Readout  # only stored with the encoder
    seed: int
    device: str
    runtime: RuntimeSettings
    start: Encoder | None = None
    watched: Watched | None = None
    auto_epochs: int = AUTO_EPOCHS  # the minimum that `epochs: auto` resolves to

    def __post_init__(self) -> None:
        if self.start and self.start.architecture.timm_name:
            object.__setattr__(self, "settings", safe_for_pretrained(self.settings))

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that the weights depend on."""
        return {
            "seed": self.seed,
            "steps": self.steps,
            "processes": self.processes,
            "images": self.pixels.fingerprint,
            "start": self.start and self.start.weights_fingerprint,
            "version": TRAINING_VERSION,
            "pretrain": training_settings(self.settings),
        }

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.identity)

    def record(self) -> dict[str, Any]:
        """For the run's folder."""
        bare = Encoder(self.architecture, self.pixels.decoding, self.readout, {})
        return self.identity | {"encoder": bare.with_readout(self.readout).details()}

    @cached_property
    def devices(self) -> int:
        """Processes on each machine."""
        gpus = torch.cuda.device_count() if choose_device(self.device).type == "cuda" else 0
        wanted = self.settings.devices
        if platform.system() == "Windows":  # which has no NCCL, and cannot start torch's launcher
            if wanted not in (1, "all") or self.settings.machines > 1:
                raise BarlowError(
                    "Windows can train in one process only. Set pretrain.devices and "
                    "pretrain.machines to 1, or use WSL 2."
                )
            return 1
        if wanted == "all":
            return max(1, gpus)
        if wanted > 1 and choose_device(self.device).type != "cpu" and wanted > gpus:
            raise BarlowError(
                f"pretrain.devices is {wanted}, but this machine has {max(1, gpus)}. Lower it."
            )
        return wanted

    @property
    def processes(self) -> int:
        return self.devices * self.settings.machines

    @cached_property
    def process_batch(self) -> int:
        """Images for each process in a step."""
        wanted, count = self.wanted_batch, len(self.pixels)
        size = min(wanted, count) // self.processes
        if size < 2:
            raise BarlowError(
                f"A batch of {min(wanted, count)} images over {self.processes} processes leaves "
                "each fewer than 2. Raise pretrain.batch_size, or lower pretrain.devices."
            )
        return size

    @property
    def wanted_batch(self) -> int:
        per_device = self.settings.correlation == "per_device"
        return self.settings.batch_size * (self.processes if per_device else 1)

    @property
    def batch(self) -> int:
        return self.process_batch * self.processes

    @property
    def epoch_steps(self) -> int:
        return len(self.pixels) // self.batch

    @property
    def steps(self) -> int:
        epochs = self.settings.epochs
        if epochs == 0:
            return 0
        if epochs == "auto" and self.settings.steps:
            return self.settings.steps
        if epochs == "auto":
            epochs = min(
                max(self.auto_epochs, math.ceil(AUTO_STEPS / self.epoch_steps)), AUTO_MOST_EPOCHS
            )
        return epochs * self.epoch_steps

    @property
    def architecture(self) -> Architecture:
        size = self.pixels.decoding.size
        if self.start is None:
            return Architecture(image_size=size, **self.settings.network.model_dump())
        if (start_size := self.start.architecture.image_size) != size:
            raise BarlowError(
                f"The encoder in pretrain.start_from takes {start_size}-pixel images, not {size}. "
                f"Set data.image_size to {start_size}."
            )
        return self.start.architecture

    @property
    def view_pixels(self) -> float:
        """In all the views of one process's step."""
        augment = self.settings.augment
        return self.process_batch * augment.views * (self.pixels.decoding.size * augment.scale) ** 2

    @property
    def redundancy_weight(self) -> float:
        """The paper's λ."""
        weight = self.settings.redundancy_weight
        if weight == "auto":
            return self.settings.redundancy_scale / self.architecture.projector_dims
        return weight

    def seed_for(self, *purpose: int) -> int:
        return int(np.random.SeedSequence([self.seed, *purpose]).generate_state(1, np.uint64)[0])

    def untrained_network(self) -> Network:
        network = Network.seeded(self.architecture, self.seed)
        rows = np.random.default_rng(self.seed).permutation(len(self.pixels))
        count = _STEM_SAMPLE_PIXELS // self.pixels.decoding.size**2
        sample = torch.tensor(self.pixels.values[np.sort(rows[:count])])
        network.backbone.fit_stem(network.normalise(to_unit_range(sample)))
        return network

    def first_network(self) -> Network:
        """With the stages that are not to be trained frozen."""
        network = self.start.network(seed=self.seed) if self.start else self.untrained_network()
        stages = self.settings.train_stages
        network.backbone.train_only(None if stages == "all" else stages)
        return network

    def view_side(self, network: Network) -> int:
        return network.backbone.side_for(self.pixels.decoding.size * self.settings.augment.scale)

    def encoder(self, weights: Weights) -> Encoder:
        """With these trained weights."""
        start = None
        if self.start and not self.steps:
            start = self.start.start or {}
        elif self.start:
            start = {
                name: values
                for name, values in self.start.weights.items()
                if name.startswith("backbone.") and not np.array_equal(values, weights[name])
            }
        made = Encoder(
            self.architecture, self.pixels.decoding, self.readout, weights, start, self.fingerprint
        )
        return made.with_readout(self.readout)

    def untrained_encoder(self) -> Encoder:
        weights = weights_of(self.untrained_network())
        made = Encoder(self.architecture, self.pixels.decoding, Readout(), weights)
        return made.with_readout(Readout())

    def with_pixels_on_disk(self, scratch: Path) -> Job:
        if self.pixels.folder is not None:
            return self
        self.pixels.save(scratch)
        return replace(self, pixels=Pixels.load(scratch))
