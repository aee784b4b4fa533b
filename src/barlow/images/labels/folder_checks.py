"""Refuses folders that are taken for classes but do not look like them."""

import re
import unicodedata
from collections import Counter, defaultdict

from barlow.core.errors import BarlowError
from barlow.images.labels.columns import BY_FOLDER
from barlow.images.labels.tree import holds_images
from barlow.images.readers.exclusion import excluding
from barlow.images.readers.records import Record, split_named


def check_folders(records: list[Record]) -> None:
    folders: dict[str, set[str]] = defaultdict(set)  # the paths of each class
    inside: dict[str, set[str]] = defaultdict(set)  # its subfolders, with "" for its own images
    for label, folder, path in {(r.label, r.folder, r.file.rpartition("/")[0]) for r in records}:
        if label and folder:
            below = unicodedata.normalize("NFC", path)[len(folder) + 1 :].split("/")
            telling = (name for name in below if not (holds_images(name) or split_named(name)))
            folders[label].add(folder)
            inside[label].add(next(telling, ""))
    if len(folders) < 2:
        return
    counts = Counter(record.label for record in records if record.folder)
    flat = sorted(label for label in inside if inside[label] == {""})
    for label in sorted(folders):
        if seen := _doubt(label, inside, flat):
            # What holds most of the images is what the owner wants, unless it repeats the rest.
            wanted = 2 * counts[label] > counts.total() and not inside[label] & inside.keys()
            unwanted = folders.keys() - {label} if wanted else {label}
            paths = sorted(path for name in unwanted for path in folders[name])[:10]
            raise BarlowError(
                f"The folder '{min(folders[label])}' {seen}. Leave out what does not belong, as "
                f"with {excluding(*paths, ending='/*')}, or give the classes with --labels "
                f"(data.labels). If these folders are the classes, say so with {BY_FOLDER}."
            )
    shared = set.intersection(*inside.values()) - {""}
    if len(shared) > 1 and not (_numbered(shared) and not _numbered(set(inside))):
        raise BarlowError(
            f"Each of {_some(set(inside))} holds the folders {_some(shared)}, so either could be "
            f"the classes. For the outer ones, say so with {BY_FOLDER}. For the inner ones, give "
            "them with --labels (data.labels), or name one outer folder as the source."
        )


def _numbered(names: set[str]) -> bool:
    """2019 and 2020, or day1 and day2, are parts of something, not classes."""
    return len({re.sub(r"\d+", "", name) for name in names}) == 1


def _doubt(label: str, inside: dict[str, set[str]], flat: list[str]) -> str | None:
    if holds_images(label):
        return f"would be a class, beside {_some(inside.keys() - {label})}"
    subfolders = inside[label] - {""}
    repeated = subfolders & inside.keys() - {label}
    if repeated and (flat or not all(map(str.isdigit, repeated))):
        return f"holds {_some(repeated)}, which are also classes beside it"
    if flat and "" not in inside[label] and len(subfolders) > 1 and not _numbered(subfolders):
        return (
            f"holds only the folders {_some(subfolders)}, while '{flat[0]}' holds images, so the "
            "classes may lie at different depths"
        )
    return None


def _some(names: set[str]) -> str:
    return ", ".join(f"'{name}'" for name in sorted(names)[:3]) + ", …" * (len(names) > 3)
