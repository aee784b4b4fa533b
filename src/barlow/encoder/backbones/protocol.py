"""What the trainer and the readout need from a network."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class Stage(NamedTuple):
    cells: Tensor  # (N, C, h, w)
    token: Tensor | None = None  # (N, C): a transformer's class token


class Backbone(nn.Module):
    """`forward` takes normalised images (N, 3, H, W), and gives each stage's map (N, C, h, w)."""

    channels: int  # of `pooled`
    stage_names: Sequence[str]  # the submodule that ends each stage
    side_step = 1  # an input's side must be a multiple of it
    least_side = 1
    _frozen: Sequence[str] = ()

    def read(self, images: Tensor, stages: Sequence[int]) -> list[Stage]:
        maps = self(images)
        return [Stage(maps[stage]) for stage in stages]

    def pooled(self, images: Tensor) -> Tensor:
        """What the projector takes, (N, channels)."""
        [(cells, token)] = self.read(images, [len(self.stage_names) - 1])
        # The gradient must have the cells' layout: another slows batch norm's, and older PyTorch
        # gets SiLU's wrong on MPS.
        channels_first = cells.is_contiguous()
        mean = cells.mean((2, 3)) if channels_first else cells.permute(0, 2, 3, 1).mean((1, 2))
        return mean if token is None else torch.cat([token, mean], dim=1)

    def fit_stem(self, images: Tensor) -> None:
        """Set whatever starts from the data, given a normalised sample."""

    def prepare_to_read(self, side: int) -> None:
        """Merge each batch norm into the convolution registered directly before it."""
        for parent in list(self.modules()):
            for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())

    def synchronise_norms(self) -> None:
        nn.SyncBatchNorm.convert_sync_batchnorm(self)

    def side_for(self, wanted: float) -> int:
        return max(self.least_side, self.side_step * round(wanted / self.side_step))

    def stage_of_modules(self) -> dict[str, int]:
        """By name. A stem belongs to the first stage, and a head lies beyond the last."""
        names = [name for name, _ in self.named_modules()]
        ends = [
            max(place for place, name in enumerate(names) if f"{name}.".startswith(f"{end}."))
            for end in self.stage_names
        ]
        return {name: bisect_left(ends, place) for place, name in enumerate(names)}

    def train_only(self, last_stages: int | None) -> None:
        """The other stages keep their weights and their batch norms' statistics. None is all."""
        count = len(self.stage_names)
        trained = range(0 if last_stages is None else count - last_stages, count)
        self._frozen = [name for name, at in self.stage_of_modules().items() if at not in trained]
        for name in self._frozen:
            for parameter in self.get_submodule(name).parameters(recurse=False):
                parameter.requires_grad_(False)
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in filter(None, self._frozen):
            self.get_submodule(name).training = False
        return self
