"""Finds the same picture under different classes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from barlow.core.errors import BarlowError
from barlow.images.labels.columns import BY_FOLDER
from barlow.images.readers.exclusion import excluding
from barlow.images.readers.records import Record

_WHOLESALE, _LEAST_COPIES = 0.8, 3


def check_copied_folders(records: list[Record], hashes: np.ndarray, groups: np.ndarray) -> None:
    """Refuses a class folder that repeats other classes' pictures: exactly, or under one name."""
    # A declared group may rightly hold several classes, so its members are never twins.
    stems = (
        record.file.rpartition("/")[2].rpartition(".")[0] if record.group is None else record
        for record in records
    )
    twins: dict[Record, Record] = {}
    for keys in (zip(groups.tolist(), stems, strict=True), hashes.tolist()):
        for copies in _disputed(records, keys):
            by_class = {record.label: record for record in copies}
            for record in filter(lambda record: record.folder, copies):
                twins[record] = next(r for name, r in by_class.items() if name != record.label)
    twins |= _namesakes(records)
    sizes, copied = (Counter(r.folder or "" for r in each) for each in (records, twins))
    whole = [f for f, count in copied.items() if count >= max(_LEAST_COPIES, _WHOLESALE * sizes[f])]
    if whole:
        # A folder that gathers several classes is the copy, and they are the originals.
        gathered = Counter(folder for folder, _ in {(r.folder, twins[r].label) for r in twins})
        folder = max(whole, key=lambda folder: (gathered[folder], len(folder), folder))
        copy = next(record for record in twins if record.folder == folder)
        raise BarlowError(
            f"{copied[folder]} of the {sizes[folder]} images in '{folder}' are also under another "
            f"class, as {copy.file} is {twins[copy].file}. Leave the copies out, as with "
            f"{excluding(folder, ending='/*')}. If these folders are the classes, say so with "
            f"{BY_FOLDER}."
        )


def unlabel_contradictions(records: list[Record], hashes: np.ndarray) -> dict[str, str]:
    """Returns the reason, by file. The images stay, so that labels never change the pixels."""
    reasons = {}
    for copies in _disputed(records, hashes.tolist()):
        by_class = {record.label: record for record in copies}
        for record in copies:
            label, twin = next(each for each in by_class.items() if each[0] != record.label)
            reasons[record.file] = (
                f"contradictory labels: '{record.label}', but its copy {twin.file} is '{label}'"
            )
        for record in copies:
            record.label = None
    return reasons


def _namesakes(records: list[Record]) -> dict[Record, Record]:
    """The files of a folder that repeats the names of all the other classes', as thumbnails do."""
    classes = Counter(record.label for record in records if record.folder and record.label)
    if len(classes) < 3:
        return {}
    [(largest, count)] = classes.most_common(1)
    if count < _WHOLESALE * (classes.total() - count):
        return {}
    stems = [record.file.rpartition("/")[2].rpartition(".")[0] for record in records]
    pairs = (same for same in _disputed(records, stems) if len(same) == 2)
    found = {
        a: b for pair in pairs for a, b in (pair, pair[::-1]) if a.folder and a.label == largest
    }
    whole = len(found) >= _WHOLESALE * count and len({b.label for b in found.values()}) > 1
    return found if whole and not any(map(str.isdigit, stems)) else {}


def _disputed(records: list[Record], keys: Iterable[Hashable]) -> list[list[Record]]:
    alike = defaultdict(list)
    for record, key in zip(records, keys, strict=True):
        if record.label:
            alike[key].append(record)
    repeated = (same for same in alike.values() if len(same) > 1)
    return [same for same in repeated if any(r.label != same[0].label for r in same)]
