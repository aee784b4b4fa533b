"""Finds timm's pretrained weights, and checks that their network can be used."""

from __future__ import annotations

import difflib
import hashlib
import logging
from pathlib import Path
from typing import Any

import torch

from barlow.config import TIMM, NetworkSettings
from barlow.core.errors import BarlowError
from barlow.core.storage import nest
from barlow.encoder.architecture import Architecture
from barlow.encoder.encoder import Weights, weights_of

logger = logging.getLogger(__name__)

_FILE = "model.safetensors"
_PROBE_SIDES = (64, 96)


class DownloadError(BarlowError):
    """The weights are neither cached nor within reach."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(
            f"Could not download {name} ({cause}). Try again, give its {_FILE} with --weights, or "
            "use --start-from scratch."
        )
        self.cause = cause


def described(name: str) -> Any:
    """timm's description of `timm/NAME`. Other prefixes, which fetch code or settings, fail."""
    import timm

    name = name.removeprefix(TIMM)
    known = timm.list_pretrained()
    if name not in known and not any(each.startswith(f"{name}.") for each in known):
        close = difflib.get_close_matches(name, known, n=1)
        hint = (
            f"Did you mean {TIMM}{close[0]}?" if close else "`timm.list_pretrained()` lists them."
        )
        raise BarlowError(f"timm has no pretrained network '{name}'. {hint}")
    return timm.models.get_pretrained_cfg(name)


def fetch(name: str, revision: str | None = None) -> tuple[Path, str]:
    """The weights' file and its revision. The cache is used without asking the hub."""
    import huggingface_hub as hub

    config = described(name)
    if not (repository := config.hf_hub_id):
        raise BarlowError(f"{name} is not on Hugging Face. Give its file with --weights.")
    cached = hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    if not isinstance(cached, str):
        try:
            # Asked first because it fails at once, where the download would keep retrying.
            url = hub.hf_hub_url(repository, _FILE, revision=revision)
            size = hub.get_hf_file_metadata(url, timeout=10).size or 0
            logger.info("Downloading %s (%.0f MB, licence: %s)", name, size / 1e6, config.license)
            cached = hub.hf_hub_download(repository, _FILE, revision=revision)
        except Exception as error:  # the HTTP client's errors share no base with the hub's
            raise DownloadError(name, _first_line(error)) from error
    return Path(cached), Path(cached).parent.name


def load_backbone(name: str, file: Path | None = None, revision: str | None = None) -> Any:
    """A `TimmBackbone` with its weights and their `revision`, shown to run at several sizes."""
    from timm.models import load_state_dict

    from barlow.encoder.backbones.timm import TimmBackbone, create

    config = described(name)
    if file is None:
        file, revision = fetch(name, revision)
    elif file.is_file():
        with file.open("rb") as opened:
            revision = f"sha256:{hashlib.file_digest(opened, 'sha256').hexdigest()}"
    else:
        raise BarlowError(f"pretrain.start_weights: {file} is not a file. Check the path.")
    full_name = f"{config.architecture}.{config.tag}".removesuffix(".")
    with torch.random.fork_rng(devices=[]):
        model = create(full_name)
    try:
        # Not through timm's `pretrained`, which passes over missing weights without a word.
        if missing := model.load_state_dict(load_state_dict(str(file)), strict=False).missing_keys:
            raise ValueError(f"{len(missing)} are missing, such as {missing[0]}")
    except Exception as error:  # timm and the readers of weights raise many types
        raise BarlowError(
            f"{file} does not hold the weights of {name} ({_first_line(error)}). Give the "
            f"{_FILE} of that network."
        ) from error
    try:
        backbone = TimmBackbone(full_name, model.eval())
        backbone.stage_of_modules()
        with torch.no_grad():
            for side in map(backbone.side_for, _PROBE_SIDES):
                assert backbone.pooled(torch.zeros(1, 3, side, side)).shape[1] == backbone.channels
    except Exception as error:
        raise BarlowError(
            f"{name} cannot be used: it must give its stages' maps at any image size "
            f"({_first_line(error)}). Choose another, such as a ResNet, ConvNeXt or ViT."
        ) from error
    backbone.full_name, backbone.revision = TIMM + full_name, revision  # type: ignore[assignment]
    return backbone


def architecture_and_weights(
    backbone: Any, network: NetworkSettings, image_size: int
) -> tuple[Architecture, Weights]:
    """Of what `load_backbone` gave, with the settings' projector. The weights lack a projector."""
    config = backbone.model.pretrained_cfg
    own: dict[str, Any] = {
        f"pixel_{key}": [255 * level for level in config[key]] for key in ("mean", "std")
    }
    own |= {"backbone": backbone.full_name, "revision": backbone.revision}
    architecture = Architecture(image_size=image_size, **network.model_dump() | own)
    return architecture, nest("backbone", weights_of(backbone))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:150] or type(error).__name__
