"""Reads splits and classes from the folders that image files lie in."""

import re
import unicodedata
from dataclasses import dataclass

from barlow.core.errors import BarlowError
from barlow.images.readers.exclusion import excluding
from barlow.images.readers.records import Record, split_named, split_prefix

_UNLABELLED = re.compile(
    r"_?(un(labell?ed|sorted|tagged|annotated)|(no|not)[_ -]?label(s|l?ed)?)"
    r"([_ -](images|photos|data))?",
    re.IGNORECASE,
)
_IMAGES = re.compile(r"(jpeg)?images|imgs?|(.*[_ -])?(images|imgs)[_ -]?(part[_ -]?)?\d+", re.I)


def means_unlabelled(name: str) -> bool:
    return _UNLABELLED.fullmatch(name) is not None


def holds_images(name: str) -> bool:
    """Whether a folder's name says no more than that, as `Imgs` and `images_part_2` do."""
    return _IMAGES.fullmatch(name) is not None


@dataclass
class _Place:
    """A folder of images, read from the top down."""

    parts: list[str]
    depth: int = 0  # how many parts are known to be no class
    split: str = "train"
    label: str | None = None  # where it is only a part of the folder's name

    @property
    def rest(self) -> list[str]:
        """Empty where there is no class folder."""
        rest = self.parts[self.depth :]
        return [] if rest and means_unlabelled(rest[0]) else rest


def label_by_folder(records: list[Record]) -> None:
    """Set each record's split, label and folder, and drop any wrapping folders from its id."""
    # macOS stores accents decomposed.
    paths = [unicodedata.normalize("NFC", record.file).rpartition("/") for record in records]
    by_folder = {path[0]: _Place(path[0].split("/") if path[0] else []) for path in paths}
    places = list(by_folder.values())
    while len(_tops(places)) == 1 and all(place.rest for place in places):
        _descend(places)
    wrapping = places[0].depth
    _find_classes(places)
    for record, (folder, _, base) in zip(records, paths, strict=True):
        place = by_folder[folder]
        record.id, record.split = "/".join([*place.parts[wrapping:], base]), place.split
        if rest := place.rest:
            record.label = place.label or rest[0]
            record.folder = "/".join(place.parts[: place.depth + 1])


def _find_classes(places: list[_Place]) -> None:
    has_splits = False
    while tops := _tops(places):
        if not has_splits and _take_splits(places):
            has_splits = True
        elif all(map(holds_images, tops)) or (len(tops) == 1 and _has_subfolders(places, tops)):
            _descend(places)  # a folder around the classes is not one of them
        else:
            break
    if not has_splits:
        _take_inner_splits(places)


def _take_splits(places: list[_Place]) -> bool:
    tops = _tops(places)
    splits = {name: split for name in tops if (split := split_named(name))}
    kinds, others = set(splits.values()), tops - splits.keys()
    prefixes = set(map(split_prefix, splits))
    nested, all_prefixed = _has_subfolders(places, set(splits)), "" not in prefixes
    if not splits:
        return False
    if all_prefixed and len(prefixes) > 1 and (len(kinds) == 1 or not nested):
        if others or len(splits) == len(prefixes):
            return False  # steam_train beside freight_train
        for place in filter(lambda place: place.rest, places):  # cat_train beside cat_test
            place.split, place.label = splits[place.rest[0]], split_prefix(place.rest[0])
        return True
    if len(kinds) == 1 and not nested and (others or len(prefixes) > 1):
        return False  # train beside bus
    if others:
        strays = {"/".join(p.parts[: p.depth + 1]) for p in places if set(p.rest[:1]) & others}
        raise BarlowError(
            f"The folder '{min(others)}' lies beside '{min(splits)}', so it is neither a split "
            f"nor a class. Leave it out with {excluding(*sorted(strays)[:10], ending='/*')}, or "
            "rename it 'unlabelled' to pretrain on its images."
        )
    sides = {name: [place for place in places if place.rest[:1] == [name]] for name in splits}
    for name, side in sides.items():
        for place in side:
            place.split = splits[name]
        _descend(side)
        # Unpacking often doubles a folder, as in seg_train/seg_train/forest.
        while (inner := _tops(side)) and all(
            holds_images(each) or split_named(each) == splits[name] for each in inner
        ):
            if len(inner) > 1 and not all(map(holds_images, inner)):
                break
            _descend(side)
    return True


def _take_inner_splits(places: list[_Place]) -> None:
    """As in cat/train and cat/test. One such folder alone is not enough."""
    found = [
        (place, name, split)
        for place in places
        for name in place.rest[1:]
        if (split := split_named(name)) and split_prefix(name) in ("", place.rest[0])
    ]
    if len({(place.rest[0], name) for place, name, _ in found}) > 1:
        for place, _, split in reversed(found):
            place.split = split


def _tops(places: list[_Place]) -> set[str]:
    return {name for place in places for name in place.rest[:1]}


def _has_subfolders(places: list[_Place], names: set[str]) -> bool:
    return any(len(place.rest) > 1 and place.rest[0] in names for place in places)


def _descend(places: list[_Place]) -> None:
    for place in places:
        place.depth += bool(place.rest)
