"""The settings with which Barlow Twins adapts a pretrained network. They follow from the images."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from barlow.config import DataSettings, PretrainSettings

if TYPE_CHECKING:
    from barlow.encoder.backbones.protocol import Backbone
    from barlow.images.survey import Survey

_OPTIMISER = {"optimiser": "adam", "learning_rate": 3e-4, "projector_learning_rate": 2e-3}
_MILD_VIEWS = {"views": 2, "crop": [0.25, 1.0], "strength": 0.25, "grey": 0}
_LARGEST_SIDE, _SMALL_IMAGE = 224, 96
# The sides at which a transformer reads small and large images, and a convolutional network any.
_SMALL_SIDE, _CONVOLUTION_SIDE = 112, 128
_VIEW_SIDES = {"transformer": 56, "convolution": 64}
_BATCH, _EPOCHS, _LEAST_STEPS = 64, 8, 40
# Views keep little of a large image, so longer training pays only for small ones.
_MOST_STEPS_SMALL, _MOST_STEPS_LARGE = 600, 150


def adaptation_settings(
    backbone: Backbone, survey: Survey, asked: dict[str, Any]
) -> dict[str, Any]:
    native = np.median([math.sqrt(width * height) for width, height in survey.sizes] or [32])
    size = asked.get("data", {}).get("image_size", int(np.clip(round(native), 32, _LARGEST_SIDE)))
    size = DataSettings(image_size=size).image_size
    stages, transformer = len(backbone.stage_names), backbone.side_step > 1
    if transformer:
        side = _SMALL_SIDE if size <= _SMALL_IMAGE else backbone.side_for(max(size, _SMALL_SIDE))
        read = {round(stages * share) for share in (1 / 3, 1 / 2, 2 / 3, 1)}
        grids = [int(stage in read) for stage in range(max(1, min(read)), stages + 1)]
    else:
        side, grids = _CONVOLUTION_SIDE, [1] * min(4, stages)
    view = _VIEW_SIDES["transformer" if transformer else "convolution"]
    batch = max(2, min(_BATCH, survey.count))
    most = _MOST_STEPS_SMALL if size <= _SMALL_IMAGE else _MOST_STEPS_LARGE
    steps = int(np.clip(_EPOCHS * survey.count // batch, _LEAST_STEPS, most))
    return {
        "data": {"image_size": size},
        "pretrain": {
            "steps": steps,
            "batch_size": _BATCH,
            "train_stages": max(1, stages // 3 if transformer else stages // 2),
            "network": {"projector_hidden": 512, "projector_dims": 128},
            "augment": {"scale": round(view / size, 4), **_MILD_VIEWS},
            "redundancy_scale": 4,
            **_OPTIMISER,
            "warmup_share": 0.1,
            "monitor": {"log_steps": 5, "picture_steps": 25},
        },
        "readout": {
            "scale": round(side / size, 4),
            "grids": grids,
            "statistics": 2 if transformer else len(grids),
            "mirror": False,
        },
    }


def safe_for_pretrained(settings: PretrainSettings) -> PretrainSettings:
    """The optimiser and rate that suit training from scratch would wipe pretrained weights out."""
    usual = PretrainSettings()
    unchanged = (settings.optimiser, settings.learning_rate) == (
        usual.optimiser,
        usual.learning_rate,
    )
    return settings.changed(**_OPTIMISER) if unchanged else settings
