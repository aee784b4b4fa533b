"""timm's convolutional networks and vision transformers, built from timm's own registry only."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import timm
from timm.layers.norm_act import convert_sync_batchnorm
from torch import Tensor

from barlow.encoder.backbones.protocol import Backbone, Stage


def create(name: str) -> Any:
    """Without its classifier, and for any image size if it can be."""
    with suppress(TypeError):
        return timm.create_model(name, num_classes=0, dynamic_img_size=True)
    return timm.create_model(name, num_classes=0)


class TimmBackbone(Backbone):
    """A transformer's stages are its blocks."""

    def __init__(self, name: str, model: Any = None) -> None:
        super().__init__()
        self.model: Any = create(name) if model is None else model
        stages = self.model.feature_info
        self.stage_names = [f"model.{stage['module']}" for stage in stages]
        takes = inspect.signature(self.model.forward_intermediates).parameters
        self.has_token = "return_prefix_tokens" in takes and self.model.num_prefix_tokens > 0
        self.channels = stages[-1]["num_chs"] * (2 if self.has_token else 1)
        self.least_side = stages[-1]["reduction"]
        if getattr(self.model, "dynamic_img_size", False):
            self.side_step = self.model.patch_embed.patch_size[0]

    def forward(self, images: Tensor) -> list[Tensor]:
        return [stage.cells for stage in self.read(images, range(len(self.stage_names)))]

    def read(self, images: Tensor, stages: Sequence[int]) -> list[Stage]:
        options = {"return_prefix_tokens": True} if self.has_token else {}
        found = self.model.forward_intermediates(
            images, indices=list(stages), norm=True, intermediates_only=True, **options
        )
        return [Stage(each[0], each[1][:, 0]) if self.has_token else Stage(each) for each in found]

    def prepare_to_read(self, side: int) -> None:
        """Nothing is folded, as timm's batch norms may hold an activation or come first."""
        if self.side_step > 1 and hasattr(self.model, "set_input_size"):
            self.model.set_input_size(img_size=(side, side))  # resamples the positions just once
            self.requires_grad_(False)  # older timm makes them a new, trainable parameter

    def synchronise_norms(self) -> None:
        convert_sync_batchnorm(self.model)  # PyTorch's would drop those activations
