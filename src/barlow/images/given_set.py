"""Decodes the images that a Python caller trains on, as ingestion does a source's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from barlow.images.decoding import Decoding, ImageLike, decode_all, fit_decoding
from barlow.images.given import decoded_pieces, with_sizes
from barlow.images.groups import find_groups
from barlow.images.imageset import UNLABELLED, ImageSet, short_hash
from barlow.images.survey import SizeSample, Survey

if TYPE_CHECKING:
    from barlow.config import DataSettings


def survey_of(images: Sequence[ImageLike]) -> Survey:
    sample = SizeSample()
    for image in images:
        sample.add(image)
    return sample.survey()


def image_set(
    images: Sequence[ImageLike],
    settings: DataSettings,
    labels: np.ndarray | None = None,
    classes: Sequence[str] = (),
    groups: Sequence[object] | None = None,
) -> ImageSet:
    """In the order of their hashes. An image's id is its position as given."""
    decoding = Decoding(settings.image_size, settings.preprocessing)
    outcomes = list(decode_all(with_sizes(images), decoding))
    if any(isinstance(each, str) for each in outcomes):  # deep images, or bad ones to be named
        decoding = fit_decoding(decoding, with_sizes(images))
        outcomes = [image for piece in decoded_pieces(images, decoding) for image in piece]
    pixels = np.array(outcomes)
    hashes = np.array([short_hash(image.tobytes()) for image in pixels])
    given = ImageSet(
        np.full(len(pixels), UNLABELLED) if labels is None else labels,
        hashes if labels is None else find_groups(pixels, hashes, groups, labels),
        hashes,
        [str(place) for place in range(len(pixels))],
        list(classes),
        pixels,
        decoding,
    )
    return given.take(given.in_order())
