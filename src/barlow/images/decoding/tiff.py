"""TIFF files: their pages, their bands, and the number types that Pillow misreads."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import IO

import numpy as np
import tifffile
from PIL import Image, UnidentifiedImageError

from barlow.images.decoding.colour import is_measurement
from barlow.images.decoding.picture import (
    Picture,
    check_size,
    from_bands,
    from_image,
    sixteen_bit_colour,
)

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK = 0, 1, 2, 5
_UNSPECIFIED, _PREMULTIPLIED = 0, 1
_ORIENTATION, _NO_DATA = 274, 42113

# It logs odd tags without naming the file. What matters is raised.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read_tiff(file: IO[bytes]) -> Picture:
    with tifffile.TiffFile(file, name="image") as tiff:
        page = _only_page(tiff)
        check_size(page.imagewidth, page.imagelength)
        count, extra = page.samplesperpixel, page.extrasamples
        grey = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
        if count > 4 + (page.photometric == _CMYK) or (grey and count == 2 and not any(extra)):
            raise ValueError(f"has {count} bands; save one of them as grey, or three as RGB")
        ordinary = page.bitspersample <= 8 and page.sampleformat == 1 and not (grey and count > 2)
        if ordinary or not (grey or page.photometric == _RGB):
            picture = from_image(_opened(file, page))
        else:
            picture = _from_samples(file, page)
    if picture.alpha is None or _PREMULTIPLIED in extra:
        return picture
    if extra[-1:] == (_UNSPECIFIED,) or is_measurement(
        np.asarray(picture.colour), picture.alpha, tiff=True
    ):
        return replace(picture, alpha=None)
    return picture


def _only_page(tiff: tifffile.TiffFile) -> tifffile.TiffPage:
    """Thumbnails, masks and a pyramid's levels are not pictures of their own."""
    pages = [page.aspage() for page in tiff.pages]
    if not pages:
        raise UnidentifiedImageError
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    main = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    # Not every writer marks them, but they are at most half as wide and as high.
    full = sum(
        2 * page.imagewidth > main.imagewidth + 1 or 2 * page.imagelength > main.imagelength + 1
        for page in pages
    )
    if (count := full * main.imagedepth) > 1:
        raise ValueError(f"has {count} pages; save each as a file of its own, or merge them")
    return main


def _opened(file: IO[bytes], page: tifffile.TiffPage) -> Image.Image:
    image = Image.open(file, formats=["TIFF"])
    image.seek(page.index)
    return image


def _from_samples(file: IO[bytes], page: tifffile.TiffPage) -> Picture:
    try:
        bands = np.moveaxis(page.asarray(squeeze=False, maxworkers=1)[:, 0], 0, -1)
        bands = _upright(bands.reshape(*bands.shape[:2], -1), page.tags.valueof(_ORIENTATION))
    except (ValueError, ImportError, NotImplementedError) as error:
        bands = _with_pillows_codecs(file, page, error)
    if page.photometric == _WHITE_IS_ZERO and bands.dtype.kind == "u":
        bands = (2**page.bitspersample - 1) - bands
    if _NO_DATA in page.tags and page.nodata and bands.dtype != np.uint8:
        bands = np.where(bands == page.nodata, np.float32("nan"), bands)
    return from_bands(bands, page.iccprofile)


def _with_pillows_codecs(file: IO[bytes], page: tifffile.TiffPage, error: Exception) -> np.ndarray:
    """Pillow has LZW, among others, which tifffile leaves to a large optional package."""
    with suppress(UnidentifiedImageError):
        image = Image.open(file, formats=["TIFF"])
        if page.samplesperpixel == 1:
            # Pillow has no unsigned 32 bits.
            return np.asarray(from_image(_opened(file, page)).colour).astype(page.dtype)
        interleaved = page.planarconfig == 1 and page.index == 0
        if interleaved and (bands := sixteen_bit_colour(image, file)) is not None:
            return bands
    raise ValueError(f"{error}; save it without compression, or with Deflate")


def _upright(bands: np.ndarray, orientation: object) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        bands = bands.swapaxes(0, 1)
    down, across = (-1 if orientation in turned else 1 for turned in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return bands[::down, ::across]
