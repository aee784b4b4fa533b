"""Turns any ordinary image into upright, square, 8-bit RGB pixels."""

from barlow.images.decoding.batches import NEEDS_LEVELS, decode_all, fit_decoding
from barlow.images.decoding.pixels import Decoding, decode
from barlow.images.decoding.reading import SUFFIXES, ImageLike

__all__ = [
    "NEEDS_LEVELS",
    "SUFFIXES",
    "Decoding",
    "ImageLike",
    "decode",
    "decode_all",
    "fit_decoding",
]
