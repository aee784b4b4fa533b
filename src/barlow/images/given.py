"""Images as Python callers give them: one or many, as paths, PIL images, arrays or tensors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from barlow.core.errors import BarlowError, listing
from barlow.images.decoding import Decoding, ImageLike, decode_all

type GivenImages = ImageLike | Iterable[ImageLike]
_PIECE_BYTES = 2**24
_CHANNELS = (1, 3, 4)
_FLATTENED_WIDTH = 28 * 28


def each_image(images: GivenImages) -> Iterable[ImageLike]:
    if isinstance(images, str | bytes | os.PathLike | Image.Image):
        return [images]
    if hasattr(images, "to_numpy"):  # a column of a table
        images = images.to_numpy()
    images = _as_array(images)
    if not isinstance(images, np.ndarray):
        return map(_as_array, images)
    if images.dtype.kind in "OU":
        return map(_as_array, images.ravel())
    if (
        images.ndim == 2
        and images.shape[1] >= _FLATTENED_WIDTH
        and images.shape[1] > 8 * len(images)
    ):
        raise BarlowError(
            f"An array of shape {images.shape} looks like flattened images. Give them the shape "
            "(images, height, width, channels), or put a single image in a list."
        )
    one = images.ndim < 3 or (images.ndim == 3 and images.shape[2] in _CHANNELS)
    if not one and images.ndim == 3 and len(images) in _CHANNELS:
        raise BarlowError(
            f"An array of shape {images.shape} could be one image or {len(images)} grey ones. Pass "
            "uint8 (height, width, channels), or a list."
        )
    return [images] if one else images


def _as_array(image: Any) -> Any:
    """A tensor's channels may come first, as torchvision has them."""
    if not hasattr(image, "cpu"):
        return image
    array = image.detach().cpu().numpy()
    first = array.ndim > 2 and array.shape[-3] in _CHANNELS and array.shape[-1] not in _CHANNELS
    return np.moveaxis(array, -3, -1) if first else array


def with_sizes(images: Iterable[ImageLike]) -> Iterator[tuple[ImageLike, int]]:
    """As `decode_all` takes them."""
    for image in images:
        if isinstance(image, str | os.PathLike):
            # Decoding processes may be in another folder.
            path = os.path.abspath(os.path.expanduser(image))
            yield path, os.path.getsize(path) if os.path.isfile(path) else 0
        elif isinstance(image, Image.Image):
            yield image, 3 * image.width * image.height
        else:
            yield image, getattr(image, "nbytes", 0)


def decoded_pieces(
    images: GivenImages, decoding: Decoding, skipped: dict[int, str] | None = None
) -> Iterator[np.ndarray]:
    """uint8 (n, side, side, 3), at least once. `skipped` collects errors in place of raising."""
    side = decoding.size
    pixels, count = _decoded(each_image(images), decoding, skipped), _PIECE_BYTES // (3 * side**2)
    while True:
        yield (piece := np.array(list(islice(pixels, count)), np.uint8).reshape(-1, side, side, 3))
        if len(piece) < count:
            return


def _decoded(
    images: Iterable[ImageLike], decoding: Decoding, skipped: dict[int, str] | None
) -> Iterator[np.ndarray]:
    names: dict[int, str] = {}

    def named() -> Iterator[ImageLike]:
        for place, image in enumerate(images):
            if isinstance(image, str | os.PathLike):
                names[place] = os.fspath(image)
            yield image

    problems: dict[str, str] = {}
    for place, outcome in enumerate(decode_all(with_sizes(named()), decoding, guess_levels=True)):
        if not isinstance(outcome, str):
            if not problems:
                yield outcome
        elif skipped is None:
            problems[names.get(place, f"image {place}")] = outcome
        else:
            skipped[place] = outcome
    if problems:
        raise BarlowError(f"Cannot read these images:\n{listing(problems, most=50)}")


def one_each(values: Any, count: int, what: str) -> list[Any]:
    """With None for a missing value."""
    from pandas import isna

    values = [] if values is None else values.tolist() if hasattr(values, "tolist") else [*values]
    if any(np.ndim(value) for value in values):
        raise BarlowError(f"The {what} must be one value for each image, not one-hot rows.")
    if len(values) != count:
        raise BarlowError(f"There are {count} images and {len(values)} {what}. Give one for each.")
    return [None if isna(value) or value == "" else value for value in values]
