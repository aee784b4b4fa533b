"""Chooses the test images, and keeps every image on the side that it was first given."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.images.folds import group_labels
from barlow.images.imageset import UNLABELLED

if TYPE_CHECKING:
    from barlow.config import DataSettings
    from barlow.images.source import Source

NEW, TRAIN, TEST, UNUSED = range(4)
_SIDES = {"train": TRAIN, "test": TEST, "unused": UNUSED}
_LEAST_TRAINING_GROUPS = 2  # a class that has no more keeps them all
_TESTED, _SAMPLED = range(2)  # separate random streams


@dataclass(frozen=True)
class Split:
    train: np.ndarray  # a mask of the source's images
    test: np.ndarray  # all labelled
    left_out: dict[str, str]  # the reason, by image; those outside data.fraction are not listed


@dataclass
class SplitRecord:
    """The splits made so far, one for each seed and pair of fractions.

    An entry has `given`, the source's own test split if it has one (test or val), `declared`, a
    digest of that split, and each side's images as "key:hash" in hexadecimal. Either number
    identifies an image: the key outlasts a new image size, and the hash an edit of the metadata.
    """

    entries: dict[str, dict[str, Any]] = field(default_factory=dict)

    def entry(self, settings: DataSettings, seed: int) -> dict[str, Any]:
        name = f"seed {seed}, test_fraction {settings.test_fraction}, fraction {settings.fraction}"
        return self.entries.setdefault(name, {})

    def save(self, path: Path) -> None:
        with storage.replacing(path) as partial:
            partial.write_text(json.dumps(self.entries, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> SplitRecord:
        try:
            return cls(json.loads(path.read_text(encoding="utf-8")))
        except ValueError as error:
            raise BarlowError(
                f"{path} is damaged ({error}). Restore it, or delete it to draw a new test set."
            ) from error


def image_names(keys: np.ndarray, hashes: np.ndarray) -> list[str]:
    pairs = zip(keys.view(np.uint64).tolist(), hashes.view(np.uint64).tolist(), strict=True)
    return [f"{key:016x}:{hashed:016x}" for key, hashed in pairs]


def split_source(
    source: Source, settings: DataSettings, seed: int, record: SplitRecord | None = None
) -> Split:
    images, entry = source.images, (record or SplitRecord()).entry(settings, seed)
    labelled, declared = images.labels != UNLABELLED, source.declared
    names = image_names(source.keys, images.hashes)
    digest = storage.digest({n: np.sort(source.keys[declared == n]) for n in ("val", "test")})[:16]
    given = next((name for name in ("test", "val") if (labelled & (declared == name)).any()), None)
    if entry.get("declared", digest) == digest:
        given = entry.get("given", given)  # labels alone never move the test set
    elif given:
        entry.clear()

    known = _remembered(entry, names)
    if files := entry.pop("files", None):  # the whole split that barlow 0.1.0 left, by name
        by_name = [_SIDES.get(files.get(name), NEW) for name in images.ids]
        known = np.where(known == NEW, by_name, known)
    tested = declared == "test"
    if given:
        tested |= declared == given
    else:
        known[tested] = NEW  # unlabelled when the split was made, so no part of it
        tested |= _held_out(source, known, ~tested, settings.test_fraction, seed)
    sides = np.where(tested, TEST, TRAIN)
    if settings.fraction < 1:
        sampled = _sample(source, known, tested, settings.fraction, seed)
        sides[~(sampled & (known != NEW) if files else sampled)] = UNUSED

    split = Split(
        sides == TRAIN,
        (sides == TEST) & labelled,
        {
            images.ids[row]: "a test image without a label"
            for row in np.flatnonzero((sides == TEST) & ~labelled)
        },
    )
    _check(source, split)
    entry |= {"given": given, "declared": digest}
    if given and settings.fraction == 1:
        for title in _SIDES:
            entry.pop(title, None)  # the source says it all
    else:
        _remember(entry, names, np.where((declared == "test") & (not given), NEW, sides))
    return split


def _remembered(entry: dict[str, Any], names: list[str]) -> np.ndarray:
    side_of = {
        number: side
        for title, side in _SIDES.items()
        for name in entry.get(title, [])
        for number in name.split(":")
    }
    return np.array([side_of.get(name[:16]) or side_of.get(name[17:], NEW) for name in names])


def _remember(entry: dict[str, Any], names: list[str], sides: np.ndarray) -> None:
    """Images that have gone keep their sides, in case they return."""
    present = {number for name in names for number in name.split(":")}
    for title, side in _SIDES.items():
        gone = [name for name in entry.get(title, []) if present.isdisjoint(name.split(":"))]
        entry[title] = sorted({*gone, *(names[row] for row in np.flatnonzero(sides == side))})


def _held_out(
    source: Source, known: np.ndarray, candidates: np.ndarray, share: float, seed: int
) -> np.ndarray:
    """A new image follows its relatives, and a new labelled group is drawn."""
    groups, labels = source.images.groups, source.images.labels
    fixed = np.isin(groups, groups[known != NEW])
    with_test = np.isin(groups, groups[known == TEST]) & ~np.isin(groups, groups[known == TRAIN])
    strata = group_labels(labels, groups)
    eligible = candidates & (strata != UNLABELLED)
    drawn = _draw(source, strata, eligible, fixed, share, (seed, _TESTED), _LEAST_TRAINING_GROUPS)
    return np.asarray(np.where(known == NEW, with_test | drawn, known == TEST))


def _sample(
    source: Source, known: np.ndarray, tested: np.ndarray, share: float, seed: int
) -> np.ndarray:
    strata = 2 * group_labels(source.images.labels, source.images.groups) + tested
    drawn = _draw(source, strata, np.ones_like(tested), known != NEW, share, (seed, _SAMPLED), 0)
    return np.where(known == NEW, drawn, known != UNUSED)


def _draw(
    source: Source,
    strata: np.ndarray,
    eligible: np.ndarray,
    fixed: np.ndarray,
    share: float,
    stream: tuple[int, int],
    spared: int,
) -> np.ndarray:
    """A mask of whole groups, among the eligible rows that are not fixed.

    A new stratum gives up its lowest lots, so that it gets its exact share. In one that was drawn
    before, a group's own lot decides, so that images added one at a time get their share too.
    """
    _, group_of_row = np.unique(source.images.groups, return_inverse=True)
    lowest = np.full(len(strata), np.iinfo(np.int64).max)
    np.minimum.at(lowest, group_of_row, source.keys)
    lots, drawn = _lots(lowest[group_of_row], stream), np.zeros(len(strata), bool)
    order = np.flatnonzero(eligible)[np.argsort(strata[eligible], kind="stable")]
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        if fixed[rows].any():
            drawn[rows] = ~fixed[rows] & (lots[rows] < share)
        elif len(ranked := np.unique(lots[rows])) > spared:
            count = min(max(1, round(share * len(ranked))), len(ranked) - spared)
            drawn[rows] = lots[rows] <= ranked[count - 1]
    return drawn


def _lots(keys: np.ndarray, stream: tuple[int, int]) -> np.ndarray:
    """A number in [0, 1) for each key, which depends on nothing else but the stream."""
    salt, factor = np.random.SeedSequence(stream).generate_state(2, np.uint64)
    return np.asarray((((keys.view(np.uint64) ^ salt) * (factor | 1)) >> 11) / 2.0**53)


def _check(source: Source, split: Split) -> None:
    images = source.images
    if absent := sorted(set(images.labels[split.test]) - set(images.labels[split.train])):
        names = ", ".join(f"'{images.classes[label]}'" for label in absent[:10])
        raise BarlowError(
            f"These classes have test images but no training images: {names}. Label training "
            "images of them, or remove them."
        )
    if (count := split.train.sum()) < 2:
        raise BarlowError(f"There are {count} training images. Pretraining needs at least 2.")
