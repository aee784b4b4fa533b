"""Gives each image its label, split and group: from folders, tables among them, and named files."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from barlow.core.errors import BarlowError
from barlow.core.spreadsheets import printable
from barlow.images.labels import columns
from barlow.images.labels.claims import Claims
from barlow.images.labels.folder_checks import check_folders
from barlow.images.labels.found_tables import FoundTables
from barlow.images.labels.index import ImageIndex
from barlow.images.labels.side_files import SideFile
from barlow.images.labels.table import read_tables
from barlow.images.labels.tree import holds_images, label_by_folder
from barlow.images.locate import label_file
from barlow.images.readers.exclusion import excluding
from barlow.images.readers.records import Notes, Record
from barlow.images.readers.scan import FILES, Scan

if TYPE_CHECKING:
    from barlow.config import DataSettings


def assign(records: list[Record], scan: Scan, settings: DataSettings, root: Path) -> None:
    notes, are_files = scan.notes, FILES in scan.formats
    if are_files:
        label_by_folder(records)
    files = {name: SideFile(name, content) for name, content in scan.side_files.items()}
    named_files = [_named_file(name, files, settings, root) for name in settings.labels]
    others = [file for file in files.values() if are_files and file not in named_files]
    others = [file for file in others if not file.is_prose]
    named: list[Claims] = []
    found: list[Claims] = []
    if named_files or others:
        source = Path(os.path.abspath(scan.paths[0] if scan.paths else root))
        index = ImageIndex(records, scan.absent, source)
        named = [c for file in named_files for c in _read_named(file, records, index, settings)]
        tables = FoundTables(records, index, settings, notes)
        tables.read(others, {record for claims in named for record in claims.labels})
        found = tables.claims
        has_classes = len({record.label for record in records} - {None}) > 1
        tables.report(labelled=has_classes or bool(named_files) or any(c.labels for c in found))
    _check_columns_exist([*found, *named], settings, are_files=are_files)
    _apply(records, found, named, settings, notes)
    if settings.label_column != columns.FOLDER:
        check_folders(records)
    if settings.group_column and not any(record.group for record in records):
        _refuse_column("--group-column", settings.group_column, [*found, *named])
    if scan.opaque and not any(record.label for record in records):
        notes.warnings.append(
            f"No image has a label. If {scan.opaque[0]} holds them, save them as a table of "
            "file,label and give it with --labels (data.labels)."
        )


def _named_file(
    name: str, files: dict[str, SideFile], settings: DataSettings, root: Path
) -> SideFile:
    """It may also be a member of the source's archive."""
    if path := label_file(name, settings.source, root):
        on_disk = (f for f in files.values() if isinstance(f.content, str))
        same = (f for f in on_disk if f.name.endswith(path.name) and path.samefile(str(f.content)))
        return next(same, SideFile(printable(name), str(path)))
    if name in files:
        return files[name]
    raise BarlowError(
        f"--labels (data.labels) names '{name}', which is no file, here or inside the source. "
        "Put it back, or give its new path with --labels."
    )


def _read_named(
    file: SideFile, records: list[Record], index: ImageIndex, settings: DataSettings
) -> list[Claims]:
    tables = read_tables(file.name, content := file.read(), index, settings.file_column)
    if not tables and content.split()[1:]:  # headings alone say nothing
        raise BarlowError(
            f"{file.name} names none of the images.{file.opening()} It needs a column of file "
            f"names, such as '{records[0].id}', and one of labels."
        )
    classes = {record.label for record in records if record.label}
    found = [Claims.match(table, index.absent) for table in tables]
    for claims in found:
        group = columns.called(settings.group_column, claims.table.columns)
        headings = [heading for heading in claims.table.columns if heading != group]
        if heading := columns.called(settings.label_column, claims.table.columns):
            claims.take_column(heading)
        elif settings.label_column:  # the option may be meant for another table
            claims.choose_labels(list(filter(columns.says_labels, headings)), classes)
        else:
            claims.choose_labels(headings, classes)
    return found


def _check_columns_exist(every: list[Claims], settings: DataSettings, *, are_files: bool) -> None:
    wanted = settings.label_column
    headings = [heading for claims in every for heading in claims.table.columns]
    if are_files and wanted and wanted != columns.FOLDER and not columns.called(wanted, headings):
        _refuse_column("--label-column", wanted, every)
    wanted = settings.file_column
    if wanted and not columns.called(wanted, (claims.table.file_heading for claims in every)):
        _refuse_column("--file-column", wanted, every)


def _refuse_column(option: str, wanted: str, every: list[Claims]) -> None:
    tables = [claims.table for claims in every[:3]]
    seen = [f"{t.name} has {', '.join([t.file_heading, *t.columns][:40])}" for t in tables]
    raise BarlowError(
        f"{option} (data.{option[2:].replace('-', '_')}) is '{wanted}', but no table gives that "
        f"column: {'; '.join(seen) or 'none names the images, so give one with --labels'}."
    )


def _apply(
    records: list[Record],
    found: list[Claims],
    named: list[Claims],
    settings: DataSettings,
    notes: Notes,
) -> None:
    splitting = []
    if all(record.split == "train" for record in records):
        splitting = [c for c in named if c.splits()] or [c for c in found if c.splits()]
        _take_splits(records, splitting)
    labels = _merged(found)
    for claims in named:
        labels |= claims.labels
    _take_labels(records, labels, notes)
    for claims in (*found, *named):
        table = claims.table
        if group := columns.called(settings.group_column, table.columns):
            for record, value in claims.groups(group).items():
                record.group = value
        if claims.labels:
            column = f"column '{claims.heading}'" if claims.heading else "one-hot columns"
            notes.origins.append(f"{table.name} ({column}, {len(claims.labels)} images)")
        if claims.labels or group or any(claims is each for each in splitting):
            notes.skipped.pop(table.file, None)
            for line, cells in claims.missing:
                # A row that was left blank says nothing, even about a file that has gone.
                if not claims.heading or cells[table.columns[claims.heading]]:
                    reason = f"names '{cells[table.file_column]}', which is not among the images"
                    notes.unreadable[f"{table.name}, line {line}"] = reason
        elif table.file in notes.skipped:
            notes.skipped[table.file] = "about the images, but gives no labels"


def _merged(found: list[Claims]) -> dict[Record, str]:
    labels: dict[Record, str] = {}
    for claims in found:
        for record, label in claims.labels.items():
            if (earlier := labels.setdefault(record, label)) != label:
                other = next(each.table.name for each in found if record in each.labels)
                raise BarlowError(
                    f"{record.id} is labelled both '{earlier}', in {other}, and '{label}', in "
                    f"{claims.table.name}. Name the table that wins with --labels (data.labels), "
                    f"or leave one out, as with {excluding(claims.table.file)}."
                )
    return labels


def _take_splits(records: list[Record], tables: list[Claims]) -> None:
    said: dict[Record, dict[str, str]] = defaultdict(dict)  # the table, by split
    for claims in tables:
        for record, split in claims.splits():
            said[record][split] = claims.table.file
    for record, splits in said.items():
        if {"train", "test"} <= splits.keys():
            raise BarlowError(
                f"{record.id} is a training image in {splits['train']} and a test image in "
                f"{splits['test']}. Correct that, or name the lists to use with --labels "
                "(data.labels), once for each."
            )
        record.split = "test" if "test" in splits else "val" if "val" in splits else "train"
    if (
        len({record.split for record in records}) == 1
    ):  # as from blood_test.csv, which splits nothing
        for record in records:
            record.split = "train"


def _take_labels(records: list[Record], labels: dict[Record, str], notes: Notes) -> None:
    dropped = _not_classes(records, labels)
    for record in records:
        if record in labels or (record.folder and record.label in dropped):
            record.label, record.folder = labels.get(record), None
    if count := sum(bool(record.folder) for record in records):
        notes.origins.append(f"folder names ({count} images)")
    if dropped:
        names = ", ".join(f"'{name}'" for name in sorted(dropped)[:5])
        notes.origins.append(f"not the folders {names}, which the tables show to be no classes")


def _not_classes(records: list[Record], labels: dict[Record, str]) -> set[str]:
    """The folders whose other images stay unlabelled. A few corrections leave a class standing."""
    sizes = Counter(record.label for record in records if record.folder and record.label)
    moves = [(r.label, label) for r, label in labels.items() if r.folder and r.label]
    given, moved = set(labels.values()), Counter(folder for folder, _ in moves)
    spread = Counter(label for _, label in set(moves))
    cuts_across = len(spread) > 1 and max(spread.values()) > 1
    if moves and given.isdisjoint(sizes) and (cuts_across or len(sizes) == 1):
        return set(sizes)
    return {
        folder
        for folder in sizes.keys() - given
        if 2 * moved[folder] > sizes[folder] or (labels and holds_images(folder))
    }
