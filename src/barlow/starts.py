"""Where an encoder starts, and the settings that follow from that start and from the images."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barlow.config import SCRATCH, TIMM, PretrainSettings, Readout, merged, validate
from barlow.core.errors import BarlowError
from barlow.encoder import pretrained
from barlow.encoder.encoder import Encoder
from barlow.model import Model
from barlow.pretrain.adaptation import adaptation_settings

if TYPE_CHECKING:
    from barlow.encoder.architecture import Architecture
    from barlow.images.decoding import Decoding
    from barlow.images.survey import Survey

logger = logging.getLogger(__name__)

DEFAULT_START = "timm/vit_small_patch14_dinov2.lvd142m"
_UNNEEDED = (("mirror", True), ("colour", False))
_OWN_NETWORK = {"backbone", "width"}
Layer = dict[str, Any]


def settings_for_start(
    asked: Layer, root: Path, survey: Callable[[], Survey], *, choose: bool
) -> Layer:
    """A layer of settings to go under those asked for. With `choose`, no start means the best."""
    wanted = asked.get("pretrain", {})
    start = wanted.get("start_from")
    if "start_from" not in wanted and choose and not _OWN_NETWORK & set(wanted.get("network", {})):
        try:
            return _for_timm(DEFAULT_START, asked, root, survey)
        except pretrained.DownloadError as error:
            if wanted.get("epochs") == 0:
                raise
            note = (
                f"This encoder is trained from scratch, because {DEFAULT_START} was neither "
                f"cached nor within reach ({error.cause}). For fewer errors, train again when "
                f"online, with --start-from {DEFAULT_START}."
            )
            logger.warning(note)
            return {"note": note}
    if start in (None, SCRATCH):
        return {}
    if start.startswith(TIMM):
        return _for_timm(start, asked, root, survey)
    if not (path := _located(start, root)).exists():
        raise BarlowError(
            f"There is nothing to start from at {path}. Give a model's folder, scratch, or a name "
            f"such as {TIMM}resnet18."
        )
    return _for_model(Model.load(path, "cpu").encoder, asked, survey)


def _for_timm(name: str, asked: Layer, root: Path, survey: Callable[[], Survey]) -> Layer:
    settings = validate(asked, {"pretrain.start_from": name}).pretrain
    backbone = _load_timm(settings, root)
    named = {"pretrain.start_from": backbone.full_name}
    if settings.start_weights is None:
        named["pretrain.start_revision"] = backbone.revision
    return merged(adaptation_settings(backbone, survey(), asked), named)


def _for_model(encoder: Encoder, asked: Layer, survey: Callable[[], Survey]) -> Layer:
    """Those under which it gives the features that it gave before."""
    if (size := asked.get("data", {}).get("image_size")) not in (None, encoder.decoding.size):
        raise BarlowError(
            f"The starting model takes {encoder.decoding.size}-pixel images, not {size}. Leave the "
            "image size out."
        )
    readout = encoder.readout.model_dump(mode="json")
    # What its own labels did not need stays open, as other labels may need it.
    readout = {key: value for key, value in readout.items() if (key, value) not in _UNNEEDED}
    if asked["pretrain"].get("epochs") != 0:
        del readout["encoders"]
    data = {"image_size": encoder.decoding.size, "preprocessing": encoder.decoding.version}
    layer: Layer = {"data": data, "readout": readout}
    if encoder.architecture.timm_name:
        backbone = encoder.network().backbone
        return merged(adaptation_settings(backbone, survey(), merged(asked, layer)), layer)
    return layer


def start_encoder(
    settings: PretrainSettings, decoding: Decoding, root: Path, earlier: Encoder | None = None
) -> Encoder | None:
    """What `pretrain.start_from` names. An `earlier` encoder with that start spares a download."""
    if settings.start_from is None:
        return None
    if not settings.start_from.startswith(TIMM):
        start = Model.load(_located(settings.start_from, root), "cpu").encoder
        return replace(
            start,
            architecture=start.architecture.changed(continued=bool(start.architecture.timm_name)),
        )
    if earlier and _began_at(earlier.architecture, settings, root):
        projector = {k: v for k, v in settings.network if k.startswith("projector")}
        architecture = earlier.architecture.changed(image_size=decoding.size, **projector)
        weights = {k: v for k, v in earlier.weights.items() if k.startswith("backbone.")}
        weights |= earlier.start or {}
    else:
        backbone = _load_timm(settings, root)
        architecture, weights = pretrained.architecture_and_weights(
            backbone, settings.network, decoding.size
        )
    return Encoder(architecture, decoding, Readout(), weights)


def _began_at(architecture: Architecture, settings: PretrainSettings, root: Path) -> bool:
    if architecture.continued or architecture.backbone != settings.start_from:
        return False
    if settings.start_weights:  # a file that is still there may have changed
        from_file = str(architecture.revision).startswith("sha256:")
        return from_file and not _located(settings.start_weights, root).exists()
    return architecture.revision == settings.start_revision


def _load_timm(settings: PretrainSettings, root: Path) -> Any:
    assert settings.start_from
    file = _located(settings.start_weights, root) if settings.start_weights else None
    return pretrained.load_backbone(settings.start_from, file, settings.start_revision)


def _located(path: str, root: Path) -> Path:
    return root / Path(path.replace(r"\${", "${")).expanduser()
