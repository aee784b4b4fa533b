"""Tells segmentation masks from the photos that they lie beside.

Flat pixels alone prove nothing, since digits, drawings and scans are flat too. A family of files
is masks if its names set it apart from the other images, and it is also far flatter than they are.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from barlow.images.labels.tree import holds_images
from barlow.images.readers.records import words

_WORD = re.compile(r"(mask|trimap|seg|segmentation|gt|groundtruth|truth|annotation|label|matte)s?")
_SEPARATOR = re.compile(r"[_ .-]")
_NO_DIGITS = str.maketrans("0123456789", " " * 10)  # so that numbered names share a cache entry
_SAMPLE = 200
_LEAST_PHOTO_DETAIL = 0.4  # handwritten digits have about 0.3


def find_masks(files: list[str], pixels: np.ndarray) -> np.ndarray:
    """For these paths and their uint8 (N, side, side, 3): which are masks, bool (N,)."""

    @cache
    def detail(row: int) -> float:
        """The share of pixels that differ from their neighbour."""
        return float((pixels[row][:, 1:] != pixels[row][:, :-1]).any(-1).mean())

    def typical(rows: list[int]) -> float:
        return float(np.median([detail(row) for row in rows[:: 1 + len(rows) // _SAMPLE]]))

    def far_flatter(family: list[int], photos: list[int]) -> bool:
        return typical(photos) >= max(_LEAST_PHOTO_DETAIL, 2 * typical(family))

    masks = np.zeros(len(files), bool)
    named = _named_as_masks(files)
    plain = named.pop(None, [])
    for family in named.values():
        if photos := plain or sorted(set(range(len(files))) - set(family)):
            masks[family] = far_flatter(family, photos)
    for (folder, affix, *_), pairs in _named_after_photos(files).items():
        family, photos = list(pairs), list(pairs.values())
        if _word(f"{folder} {affix}"):  # x_mask beside x leaves the pixels little to prove
            masks[family] |= typical(family) < max(_LEAST_PHOTO_DETAIL, 0.8 * typical(photos))
        elif far_flatter(family, photos):
            masks[[row for row, photo in pairs.items() if detail(row) < 0.8 * detail(photo)]] = True
    return masks


def _word(name: str) -> str | None:
    return next(filter(_WORD.fullmatch, reversed(words(name))), None)


def _named_as_masks(files: list[str]) -> dict[tuple[str, bool] | None, list[int]]:
    """Rows by the last word for a mask in their path, and by whether the file's own name has it."""
    word = cache(_word)
    families = defaultdict(list)
    for row, file in enumerate(files):
        folder, _, base = file.rpartition("/")
        own = word(base.translate(_NO_DIGITS))
        found = own or word(folder)
        families[(found, bool(own)) if found else None].append(row)
    return families


def _named_after_photos(files: list[str]) -> dict[tuple[str, ...], dict[int, int]]:
    """{row: its photo's row}, by how the two names differ.

    The photo is in the same folder, or in one beside it that is called `images` or the like.
    """
    paths = (file.rpartition("/") for file in files)
    parts = [(folder, *base.rpartition(".")[::2]) for folder, _, base in paths]
    places = defaultdict(list)
    for row, (folder, stem, _) in enumerate(parts):
        places[folder, stem].append(row)
    folders = sorted({part[0] for part in parts})
    holders = {posixpath.dirname(f): f for f in folders if holds_images(posixpath.basename(f))}
    searched = {f: {f, holders.get(posixpath.dirname(f), f)} for f in folders}
    families: dict[tuple[str, ...], dict[int, int]] = defaultdict(dict)
    for row, (folder, stem, suffix) in enumerate(parts):
        for shorter, affix in _shortenings(stem):
            for place in searched[folder]:
                for photo in places.get((place, shorter), ()):
                    if photo != row:
                        where = posixpath.basename(folder) if place != folder else ""
                        families[where, affix, suffix, parts[photo][2]][row] = photo
    return families


def _shortenings(stem: str) -> Iterator[tuple[str, str]]:
    """The stem, and what remains without a word at either end, each with what was taken off."""
    yield stem, ""
    for match in _SEPARATOR.finditer(stem):
        head, tail = stem[: match.start()], stem[match.end() :]
        if tail[:1].isalpha():
            yield head, "*" + re.sub(r"\d+", "", tail)
        if head.isalpha():
            yield tail, head + "*"
