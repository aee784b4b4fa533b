"""Recognises what it is given, and reads it as one picture or says why not."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import IO

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from barlow.images.decoding.colour import is_measurement
from barlow.images.decoding.picture import (
    Picture,
    check_size,
    from_bands,
    from_image,
    sixteen_bit_colour,
    to_image,
)

type ImageLike = str | PathLike[str] | bytes | np.ndarray | Image.Image

# It logs a line for every file with many bands, which we go on to refuse by name.
logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)

_EXTENSIONS = (
    "jpg jpeg jpe jfif mpo png apng gif bmp tif tiff webp avif jp2 tga ico ppm pgm pbm "
    "heic heif hif"
)
SUFFIXES = frozenset(f".{extension}" for extension in _EXTENSIONS.split())
# Pillow's other formats include some that start outside programs.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "ICO", "TGA")
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # a phone's further frames are previews and depth maps
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LFS = b"version https://git-lfs"


def read(source: ImageLike, size: int) -> Picture:
    """Large photographs may come at a reduced size, which is still well above `size`."""
    if isinstance(source, np.ndarray):
        return _settle_alpha(from_bands(as_bands(source)))
    if isinstance(source, Image.Image):
        return _settle_alpha(from_image(source))
    with opened(source) as file:
        if _head(file).startswith(_TIFF):
            from barlow.images.decoding.tiff import read_tiff

            return read_tiff(file)
        image = open_image(file, size)
        if image.format in _ANIMATED and getattr(image, "is_animated", False):
            raise ValueError("an animation; save the frames that you want as files of their own")
        if (bands := sixteen_bit_colour(image, file)) is not None:
            picture = from_bands(bands, *map(image.info.get, ("icc_profile", "transparency")))
        else:
            picture = from_image(image)
        return _settle_alpha(picture)


def as_bands(array: np.ndarray) -> np.ndarray:
    bands = array[..., None] if array.ndim == 2 else array
    if bands.ndim != 3 or bands.shape[2] not in (1, 3, 4) or not bands.size:
        raise ValueError(
            f"an array of shape {array.shape}; pass (height, width), or (height, width, bands) "
            "with 1, 3 or 4 bands"
        )
    if bands.dtype.kind not in "buif":
        raise ValueError(f"an array of {array.dtype}; pass integers or floats")
    return bands * np.uint8(255) if bands.dtype == bool else bands


@contextmanager
def opened(source: str | PathLike[str] | bytes) -> Iterator[IO[bytes]]:
    with (
        warnings.catch_warnings(action="ignore"),
        io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,
    ):
        yield file


def open_image(file: IO[bytes], size: int) -> ImageFile.ImageFile:
    head = _head(file)
    if head.startswith(_LFS):
        raise ValueError("a Git LFS pointer, not the image; fetch the files with `git lfs pull`")
    if head[4:8] == b"ftyp" and b"avif" not in head and b"avis" not in head:
        image = _open_heif(file)
    else:
        image = Image.open(file, formats=_FORMATS)
    check_size(*image.size)
    image.draft(None, (4 * size, 4 * size))  # JPEG decodes far faster at a reduced size
    return image


def _open_heif(file: IO[bytes]) -> ImageFile.ImageFile:
    from pillow_heif import HeifImageFile  # not registered, which would change the caller's Pillow

    try:
        return HeifImageFile(file)
    except SyntaxError as error:
        raise UnidentifiedImageError from error


def _head(file: IO[bytes]) -> bytes:
    head = file.read(40)
    file.seek(0)
    return head


def _settle_alpha(picture: Picture) -> Picture:
    if picture.alpha is None:
        return picture
    values = np.atleast_3d(np.asarray(picture.colour))
    if not is_measurement(values, picture.alpha, tiff=False):
        return picture
    values = values * (picture.alpha > 0)[..., None]  # in case they are hidden after all
    return replace(
        picture, colour=to_image(values) if values.dtype == np.uint8 else values, alpha=None
    )
