"""Everything that a source holds: its images, decoded, and what it says about each."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from barlow.core.errors import BarlowError, listing
from barlow.core.progress import progress_bar
from barlow.images.decoding import NEEDS_LEVELS, Decoding, decode_all, fit_decoding
from barlow.images.groups import find_groups
from barlow.images.imageset import UNLABELLED, ImageSet, short_hash
from barlow.images.labels.assign import assign
from barlow.images.labels.columns import FOLDER
from barlow.images.labels.copies import check_copied_folders, unlabel_contradictions
from barlow.images.locate import CIFAR10, locate
from barlow.images.readers.masks import find_masks
from barlow.images.readers.records import Record
from barlow.images.readers.scan import BATCHES, FILES, Scan
from barlow.images.survey import SizeSample

if TYPE_CHECKING:
    from barlow.config import DataSettings


@dataclass(frozen=True)
class Source:
    images: ImageSet  # every readable image
    keys: np.ndarray  # int64 (N,): a hash of each image as stored, whatever its name or our size
    declared: np.ndarray  # (N,): train, val or test, as the source has it; train if it is silent
    skipped: dict[str, str]  # the reason, by file name
    warnings: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # (N,): paths inside the source, as stored
    contradictions: dict[str, str] = field(default_factory=dict)  # why it lost its label, by file
    origins: list[str] = field(default_factory=list)  # where the labels came from
    sizes: list[tuple[int, int]] = field(default_factory=list)  # as in `Survey`


@dataclass
class _Decoded:
    scan: Scan
    hashes: dict[Record, int] = field(default_factory=dict)  # in the order of the pixels
    failed: dict[Record, str] = field(default_factory=dict)
    sample: SizeSample = field(default_factory=SizeSample)


def read_source(
    settings: DataSettings,
    root: Path,
    scratch: Path | None = None,
    decoding: Decoding | None = None,
    *,
    progress: bool = False,
) -> Source:
    """Relative paths start at `root`. Pixels go to a temporary file in `scratch`.

    A finished model's `decoding` takes the place of the one that the settings and images give.
    """
    paths = locate(settings.source, root)
    rule = decoding or Decoding(settings.image_size, settings.preprocessing)
    with tempfile.TemporaryFile(dir=scratch) as file:
        decoded = _decode(Scan(paths, settings), rule, file, progress, final=decoding is not None)
        if decoding is None and NEEDS_LEVELS in decoded.failed.values():
            rule = fit_decoding(rule, Scan(paths, settings).images())
            decoded = _decode(Scan(paths, settings), rule, file, progress, final=True)
        scan, notes = decoded.scan, decoded.scan.notes
        notes.unreadable |= {record.file: reason for record, reason in decoded.failed.items()}
        if not decoded.hashes:
            _check_readable(notes.unreadable, skip=False, any_left=False)
            raise BarlowError(
                f"Found no images in '{settings.source}'. Check data.source.\n"
                f"{listing(notes.skipped, most=10)}".strip()
            )
        pixels = np.memmap(file, np.uint8, "r+", shape=(len(decoded.hashes), *[rule.size] * 2, 3))
    scan.finish()
    records, values = _without_masks(list(decoded.hashes), pixels, scan)
    # Unreadable files still show the layout, so that mending one changes no other's class.
    assign([*records, *decoded.failed], scan, settings, root)
    _check_readable(notes.unreadable, skip=settings.skip_unreadable, any_left=True)

    hashes = np.array([decoded.hashes[record] for record in records])
    given = [record.group for record in records] if settings.group_column else None
    groups = find_groups(values, hashes, given, number_classes([r.label for r in records])[1])
    if settings.label_column != FOLDER:
        check_copied_folders(records, hashes, groups)
    is_benchmark = settings.source == CIFAR10 or BATCHES in scan.formats  # scored as published
    contradictions = {} if is_benchmark else unlabel_contradictions(records, hashes)
    if contradictions:
        notes.warnings.append(
            f"{len(contradictions)} images are copies of one another under different classes, so "
            f"their labels are not used:\n{listing(contradictions, most=10)}"
        )
    classes, labels = number_classes([record.label for record in records])
    return Source(
        ImageSet(labels, groups, hashes, [r.id for r in records], classes, values, rule),
        np.array([record.key for record in records]),
        np.array([record.split for record in records]),
        notes.skipped | notes.unreadable,
        notes.warnings,
        [record.file for record in records],
        contradictions,
        notes.origins,
        decoded.sample.survey().sizes,
    )


def _decode(
    scan: Scan, decoding: Decoding, file: IO[bytes], progress: bool, *, final: bool
) -> _Decoded:
    decoded = _Decoded(scan)

    def measured() -> Iterator[tuple[bytes | np.ndarray, int]]:
        for image, byte_count in scan.images():
            decoded.sample.add(image)
            yield image, byte_count

    file.seek(0)
    outcomes = decode_all(measured(), decoding, guess_levels=final)
    bar = progress_bar("Reading", shown=progress, iterable=outcomes, unit=" images")
    for row, pixels in enumerate(bar):
        if isinstance(pixels, str):
            decoded.failed[scan.records[row]] = pixels
        else:
            file.write(content := pixels.tobytes())
            decoded.hashes[scan.records[row]] = short_hash(content)
    file.flush()
    return decoded


def _without_masks(
    records: list[Record], pixels: np.ndarray, scan: Scan
) -> tuple[list[Record], np.ndarray]:
    if FILES not in scan.formats:
        return records, pixels
    masks = find_masks([record.file for record in records], pixels)
    for row in np.flatnonzero(masks).tolist():
        scan.absent.append(records[row])
        scan.notes.skipped[records[row].file] = "a mask, by its name and its flat pixels"
    kept = np.flatnonzero(~masks).tolist()
    for place, row in enumerate(kept):
        if place != row:
            pixels[place] = pixels[row]  # in place, as they need not fit in memory
    return [records[row] for row in kept], pixels[: len(kept)]


def _check_readable(unreadable: dict[str, str], *, skip: bool, any_left: bool) -> None:
    if unreadable and not skip:
        leave = ", or leave them out with --skip-unreadable (data.skip_unreadable)" * any_left
        raise BarlowError(
            f"{len(unreadable)} of the source's items cannot be read:\n"
            f"{listing(dict(sorted(unreadable.items())))}\nMend or remove them{leave}."
        )


def number_classes(names: list[str | None]) -> tuple[list[str], np.ndarray]:
    """The classes, and each name's place among them or UNLABELLED."""
    classes = sorted({name for name in names if name}, key=_natural_order)
    _check_spelling(classes)
    index = {name: number for number, name in enumerate(classes)}
    return classes, np.array([index.get(name or "", UNLABELLED) for name in names])


def _check_spelling(classes: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in classes:
        if (twin := seen.setdefault(name.casefold(), name)) != name:
            raise BarlowError(f"The classes '{twin}' and '{name}' differ only in case. Merge them.")


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
