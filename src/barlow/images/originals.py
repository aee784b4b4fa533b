"""A few of a source's images as a person should see them: larger, and in their own shape."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from barlow.images.decoding import Decoding, decode
from barlow.images.decoding.reading import read
from barlow.images.locate import locate
from barlow.images.readers.files import File
from barlow.images.readers.scan import Scan

if TYPE_CHECKING:
    from barlow.config import DataSettings


def originals(
    settings: DataSettings, root: Path, files: list[str], decoding: Decoding, longest: int
) -> list[Image.Image]:
    """For readable files of the source, in their order. None is enlarged."""
    found, wanted = {}, set(files)
    for record, entry in Scan(locate(settings.source, root), settings).entries():
        if record.file in wanted:
            content = entry.content() if isinstance(entry, File) else entry
            assert content is not None
            picture = read(content, longest).colour
            size = picture.shape[1::-1] if isinstance(picture, np.ndarray) else picture.size
            side = min(longest, max(size))
            square = Image.fromarray(decode(content, replace(decoding, size=side, version=2)))
            width, height = (max(1, round(each * side / max(size))) for each in size)
            found[record.file] = square.resize((width, height), Image.Resampling.LANCZOS)
            if len(found) == len(wanted):
                break
    return [found[file] for file in files]
