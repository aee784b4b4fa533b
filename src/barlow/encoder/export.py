"""Writes a backbone's weights for the library that its network comes from."""

from pathlib import Path

import numpy as np
import torchvision
from safetensors.numpy import save_file
from torch import nn

from barlow.core import storage
from barlow.encoder.backbones.resnet import LARGEST_IMAGE_FOR_SMALL_STEM
from barlow.encoder.encoder import Encoder, load_weights


def export_weights(encoder: Encoder, folder: Path) -> str:
    """Returns a line that says what was written."""
    spec = encoder.architecture
    if spec.timm_name:
        _export_timm(encoder, path := folder / f"{spec.timm_name}.safetensors")
        return f"Wrote {path}, checked against timm.create_model('{spec.timm_name}', num_classes=0)"
    if spec.backbone not in ("resnet18", "resnet50") or spec.width != 64:
        return "No torchvision weights: they need resnet18 or resnet50 at width 64"
    export_torchvision(encoder, path := folder / f"{spec.backbone}.safetensors")
    return f"Wrote {path}, checked against torchvision.models.{spec.backbone}"


def _export_timm(encoder: Encoder, path: Path) -> None:
    """The adapted weights, whichever the readout uses."""
    import timm

    weights = storage.section("backbone.model", encoder.weights)
    load_weights(timm.create_model(str(encoder.architecture.timm_name), num_classes=0), weights)
    _save(encoder, weights, path)


def _save(encoder: Encoder, weights: dict[str, np.ndarray], path: Path) -> None:
    with storage.replacing(path) as partial:
        save_file(weights, partial, {"architecture": encoder.architecture.model_dump_json()})


def export_torchvision(encoder: Encoder, path: Path) -> None:
    """Checks that the weights load, strictly, into torchvision's class as the docs say."""
    spec = encoder.architecture
    weights = storage.section("backbone", encoder.weights)
    resnet = torchvision.models.get_model(spec.backbone)
    resnet.fc = nn.Identity()
    if spec.image_size <= LARGEST_IMAGE_FOR_SMALL_STEM:
        resnet.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    load_weights(resnet, weights)
    _save(encoder, weights, path)
