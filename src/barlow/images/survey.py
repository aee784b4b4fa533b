"""How many images a source has and how large they are, without decoding any."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from barlow.images.decoding.reading import ImageLike, open_image, opened
from barlow.images.locate import locate
from barlow.images.readers.files import File
from barlow.images.readers.scan import Scan

if TYPE_CHECKING:
    from barlow.config import DataSettings

_MOST_SIZES = 400
_UNREDUCED = 2**16  # no JPEG is larger


@dataclass(frozen=True)
class Survey:
    count: int  # with any masks and unreadable files, which only decoding tells apart
    sizes: list[tuple[int, int]]  # (width, height) as stored, of an evenly spread sample


@dataclass
class SizeSample:
    """Measures every image at first, and half as many each time that it fills up."""

    count: int = 0
    _step: int = 1
    _sizes: list[tuple[int, int] | None] = field(default_factory=list)

    def add(self, image: File | ImageLike) -> None:
        if self.count % self._step == 0:
            self._sizes.append(_size(image))
            if len(self._sizes) > _MOST_SIZES:
                self._sizes, self._step = self._sizes[::2], 2 * self._step
        self.count += 1

    def survey(self) -> Survey:
        return Survey(self.count, list(filter(None, self._sizes)))


def survey(settings: DataSettings, root: Path) -> Survey:
    sample = SizeSample()
    for _, image in Scan(locate(settings.source, root), settings).entries():
        sample.add(image)
    return sample.survey()


def _size(image: File | ImageLike) -> tuple[int, int] | None:
    if isinstance(image, np.ndarray):
        return (image.shape[1], image.shape[0]) if image.ndim > 1 else None
    if isinstance(image, Image.Image):
        return image.size
    content = image.content() if isinstance(image, File) else image
    try:
        with opened(content or b"") as file:
            return open_image(file, _UNREDUCED).size
    except Exception:  # Pillow raises many types, and decoding will name the file
        return None
