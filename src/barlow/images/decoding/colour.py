"""Colour profiles and transparency."""

from __future__ import annotations

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_DARK, _LIGHT = 64, 216


def to_srgb(image: Image.Image, profile: bytes | None, enough: int) -> Image.Image:
    """An RGB image. Converting is slow, so sides longer than `enough` may be shrunk to it first."""
    if profile and isinstance(profile, bytes):
        image = image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")
        if transform := _transform(profile, image.mode):
            size = min(image.width, enough), min(image.height, enough)
            return transform.apply(image.resize(size, Image.Resampling.BICUBIC))
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCmsTransform | None:
    """None for a profile that is sRGB in effect, and, as in viewers, for one that is unusable."""
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = 17 * np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64).transpose(1, 2, 0)
    probe = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None


def flatten(image: Image.Image, alpha: np.ndarray) -> Image.Image:
    """An RGB image on white; or, if much of it would vanish there, on black or else grey."""
    mask = Image.fromarray(alpha)
    brightness = np.asarray(image.convert("L"))
    ink = int(alpha.sum())
    background = 255
    if 4 * int(alpha.sum(where=brightness >= _LIGHT)) > ink:
        background = 128 if 20 * int(alpha.sum(where=brightness < _DARK)) > ink else 0
    return Image.composite(image, Image.new("RGB", image.size, (background,) * 3), mask)


def is_measurement(colour: np.ndarray, alpha: np.ndarray, *, tiff: bool) -> bool:
    """Whether a band that is marked as alpha is something else, such as infrared or depth.

    Real alpha is mostly fully clear or fully opaque, unless it draws the picture in one colour.
    Aerial TIFFs are so often marked wrongly that their zeros, as in margins, are no evidence.
    """
    visible, opaque = np.count_nonzero(alpha), np.count_nonzero(alpha == 255)
    if tiff and not visible:
        return True
    partial = visible - opaque
    if partial <= (min(0.5 * alpha.size, 0.75 * visible) if tiff else 0.9 * alpha.size):
        return False
    seen = colour[alpha > 0]
    return bool((seen != seen[0]).any() or (alpha == alpha.flat[0]).all())
