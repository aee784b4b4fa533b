"""lightly's Barlow Twins, from the settings of its own CIFAR-10 benchmark.

Mixed precision, channels-last and a worker for each core are added, as a keen user would add them.
"""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from barlow.core.hardware import Hardware
from barlow.encoder.backbones.resnet import ResNet

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # older releases would look for a newer one

PIXEL_MEAN, PIXEL_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Setting:
    """The defaults are lightly's."""

    width: int = 64
    rate: float = 0.06
    redundancy_weight: float = 0.005
    adam: bool = False  # AdamW in place of SGD

    def __str__(self) -> str:
        rate = f"{'AdamW at' if self.adam else 'rate'} {self.rate:.2g}"
        return f"width {self.width}, {rate}, λ {self.redundancy_weight:.2g}"


class Pairs(Dataset):
    def __init__(self, pixels: np.ndarray, transform: Callable) -> None:
        self.pixels, self.transform = np.array(pixels), transform

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, row: int) -> list[Tensor]:
        return self.transform(Image.fromarray(self.pixels[row]))


class Lightly:
    """The ResNet-18 is barlow's class, so that it can have barlow's readout."""

    def __init__(
        self, setting: Setting, pixels: np.ndarray, hardware: Hardware, batch: int = 128
    ) -> None:
        from lightly.loss import BarlowTwinsLoss
        from lightly.models.modules import BarlowTwinsProjectionHead
        from lightly.transforms import SimCLRTransform

        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = True
        self.setting, self.hardware, self.batch = setting, hardware, min(batch, len(pixels))
        self.worker_count = os.cpu_count() or 1
        self.backbone = ResNet("resnet18", setting.width, pixels.shape[1])
        self.head = BarlowTwinsProjectionHead(self.backbone.channels, 2048, 2048)
        self.model = nn.ModuleList([self.backbone, self.head])
        self.model.to(hardware.device, memory_format=hardware.memory_format)
        self.loss = BarlowTwinsLoss(setting.redundancy_weight)
        sgd = partial(torch.optim.SGD, momentum=0.9, weight_decay=5e-4)
        optimiser = torch.optim.AdamW if setting.adam else sgd
        self.optimiser = optimiser(self.model.parameters(), setting.rate, fused=True)
        self.scaler = torch.GradScaler(enabled=hardware.dtype == torch.float16)
        views = SimCLRTransform(input_size=pixels.shape[1], cj_strength=0.5, gaussian_blur=0.0)
        self._batches = self._forever(Pairs(pixels, views))

    def _forever(self, pairs: Pairs) -> Iterator[list[Tensor]]:
        loader = DataLoader(
            pairs,
            self.batch,
            shuffle=True,
            drop_last=True,
            num_workers=self.worker_count,
            persistent_workers=True,
            pin_memory=self.hardware.device.type == "cuda",
        )
        while True:
            yield from loader

    def project(self, images: Tensor) -> Tensor:
        return self.head(self.backbone.pooled(images))

    def step(self, progress: float = 0.5) -> None:
        """`progress` is the share of the time allowed that has passed."""
        hardware = self.hardware
        self.optimiser.param_groups[0]["lr"] = (
            self.setting.rate * (1 + math.cos(math.pi * progress)) / 2
        )
        views = [
            view.to(hardware.device, non_blocking=True, memory_format=hardware.memory_format)
            for view in next(self._batches)
        ]
        with hardware.autocast():
            loss = self.loss(*map(self.project, views))
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
