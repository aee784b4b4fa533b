"""The rule that turns one image into the pixels that the encoder sees."""

import os
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from barlow.images.decoding.colour import flatten, to_srgb
from barlow.images.decoding.levels import own_levels, to_eight_bits
from barlow.images.decoding.picture import MAX_PIXELS, is_deep, to_image, upright
from barlow.images.decoding.reading import ImageLike, as_bands, open_image, opened, read


@dataclass(frozen=True)
class Decoding:
    """The rule that turns files into pixels. A model stores it, so that prediction agrees."""

    size: int
    version: int = 2  # 1 is the rule of release 0.1.0, which takes the central square
    black: float | None = None  # with `white`, the levels of images that are not of 8 bits
    white: float | None = None


class NoLevelsError(Exception):
    """An image is not of 8 bits, and the caller would rather fit levels than have them guessed."""


def decode(source: ImageLike, decoding: Decoding, *, guess_levels: bool = True) -> np.ndarray:
    """uint8 (size, size, 3)."""
    size = decoding.size
    if isinstance(source, np.ndarray) and source.dtype == "u1" and source.shape == (size, size, 3):
        return source
    if decoding.version == 1:
        return _decode_version_1(source, size)

    picture = read(source, size)
    image, alpha = picture.colour, picture.alpha
    if isinstance(image, np.ndarray):
        if decoding.black is not None and decoding.white is not None:
            levels = decoding.black, decoding.white
        elif guess_levels:
            levels = own_levels(image, alpha)
        else:
            raise NoLevelsError
        image = to_image(to_eight_bits(image, *levels))
    if alpha is None or alpha.min() == 255:
        image = to_srgb(image, picture.profile, max(256, 2 * size))
    else:  # at full size, since shrinking would let hidden pixels bleed into visible ones
        image = flatten(to_srgb(image, picture.profile, MAX_PIXELS), alpha)
    if image.size != (size, size):
        image = image.resize((size, size), Image.Resampling.BICUBIC)
    return np.asarray(image)


def _decode_version_1(source: ImageLike, size: int) -> np.ndarray:
    """Stored models depend on every bit of this."""
    if isinstance(source, np.ndarray):
        if (bands := as_bands(source)).dtype != np.uint8:
            raise ValueError(f"an array of {source.dtype}; this model takes uint8")
        image = to_image(bands)
    elif isinstance(source, Image.Image):
        image = upright(source)
    else:
        with opened(source) as file:
            stored = open_image(file, size)
            # Pillow maps a named file into memory, and then reads a turned TIFF differently.
            stored.filename = "" if isinstance(source, bytes) else os.fspath(source)
            image = upright(stored)
    if is_deep(image):
        white = 1 if image.mode == "F" else 65535
        values = np.asarray(image, np.float32)
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"values lie outside 0 to {white}; save it with 8 or 16 bits")
        image = Image.fromarray(to_eight_bits(values, 0, white))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    if image.size != (size, size):
        image = ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC)
    return np.asarray(image)
