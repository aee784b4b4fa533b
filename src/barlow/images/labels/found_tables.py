"""Reads the tables that lie among the images. Nobody named them, so they must be beyond doubt."""

from __future__ import annotations

import shlex
from collections import Counter
from typing import TYPE_CHECKING

from barlow.core.errors import BarlowError
from barlow.images.labels import columns
from barlow.images.labels.claims import Claims, NotClassesError
from barlow.images.labels.index import ImageIndex
from barlow.images.labels.side_files import SideFile, class_files, one_for_each
from barlow.images.labels.table import Table, read_tables
from barlow.images.labels.tree import holds_images
from barlow.images.readers.exclusion import excluding
from barlow.images.readers.records import Notes, Record

if TYPE_CHECKING:
    from barlow.config import DataSettings

_UNREAD = "If it gives classes, save them as a table of file,label for --labels (data.labels)."


class FoundTables:
    def __init__(
        self, records: list[Record], index: ImageIndex, settings: DataSettings, notes: Notes
    ) -> None:
        self.records, self.index, self.settings, self.notes = records, index, settings, notes
        self.claims: list[Claims] = []
        self._unused: dict[str, str] = {}  # why, by file: each is worth a warning
        self._last_hopes: list[str] = []  # refusals, in case nothing gives any labels
        self._lists: list[str] = []  # tables that say nothing but the names of images
        labels = {record.label for record in records if record.label}
        self._classes = {label for label in labels if not holds_images(label)}
        self._heading = settings.label_column

    def read(self, files: list[SideFile], settled: set[Record]) -> None:
        """The `settled` images have their labels from `data.labels`."""
        for suffix, family in one_for_each(files, self.records).items():
            names = {file.name for file in family}
            files = [file for file in files if file.name not in names]
            if suffix == ".cls":
                self._take(class_files(family, self.index), family[0], settled)
                for file in family:
                    del self.notes.skipped[file.name]
            else:
                doubt = (
                    f"{len(family)} images each have a file such as {family[0].name}, which is not "
                    "read. If those hold the classes, give them as a table of file,label with "
                    "--labels (data.labels)."
                )
                self._set_aside(f"*{suffix}", doubt, hope=self._is_much(len(family)))
        files = sorted(files, key=lambda file: file.name)
        tables = [(table, file) for file in files for table in self._tables(file)]
        # Training tables go first, and settle the heading: a test table may have no labels.
        for table, file in sorted(tables, key=lambda pair: pair[0].split in ("val", "test")):
            self._take(table, file, settled)

    def report(self, *, labelled: bool) -> None:
        if not labelled and self._lists:
            doubt = f"{self._lists[0]} lists images, but no labels. {_UNREAD}"
            # Several lists may well be one for each class.
            self._set_aside(self._lists[0], doubt, hope=False)
            if len(self._lists) > 1:
                self._last_hopes.append(f"{doubt} To do without, give {excluding(*self._lists)}.")
        if self._last_hopes and not labelled:
            raise BarlowError(self._last_hopes[0])
        if self._unused:
            (_, doubt), *others = self._unused.items()
            more = (
                f" {len(others)} more files, such as {others[0][0]}, go unused." if others else ""
            )
            self.notes.warnings.append(doubt + more)

    def _tables(self, file: SideFile) -> list[Table]:
        name, skipped = file.name, self.notes.skipped
        if "submission" in name.rpartition("/")[2].lower():
            return []
        if file.is_own_output():
            skipped[name] = "barlow's own output"
            return []
        if file.first_line() == "file,class":
            doubt = (
                f"{name} has the headings of `barlow predict`'s output, file,class. If these are "
                f"true labels, say so with --labels {shlex.quote(name)} (data.labels)."
            )
            self._set_aside(name, doubt, hope=True)
            return []
        doubt, tables = f"{name} names the images in a form that is not read. {_UNREAD}", []
        try:
            if file.suffix not in (".xml", ".yaml", ".yml"):
                tables = read_tables(name, file.read(), self.index, self.settings.file_column)
        except BarlowError as error:
            if file.is_table and not self._folders_are_declared:
                raise BarlowError(_or_exclude(str(error), name)) from error
            self._set_aside(name, str(error), hope=self._is_much(len(file.mentions(self.index))))
            return []
        if file.is_table and not tables:
            skipped[name] = "names none of the images"
            self._last_hopes.append(
                _or_exclude(
                    f"{name} labels none of the images.{file.opening()} It needs a column of "
                    f"file names, such as '{self.records[0].id}', and one of labels.",
                    name,
                )
            )
        # In a list, most lines name an image. In prose, a few may.
        tables = [table for table in tables if file.is_table or _mostly_matches(table)]
        if not tables and not file.is_table and len(named := file.mentions(self.index)) > 2:
            self._set_aside(name, doubt, hope=self._is_much(len(named)) or len(named) > 100)
        return tables

    def _take(self, table: Table, file: SideFile, settled: set[Record]) -> None:
        claims = Claims(table)
        try:
            claims = Claims.match(table, self.index.absent)
            self.claims.append(claims)
            if not self._folders_are_declared and {row[1] for row in claims.rows} - settled:
                self._label(claims, file)
        except NotClassesError as error:
            self._set_aside(table.file, str(error), hope=file.is_table)
        except BarlowError as error:
            claims.labels.clear()
            # A split's list that cannot be matched would leave test images in training.
            unmatched = table.split is not None and not claims.rows
            weighty = file.is_table or unmatched or self._is_much(len(claims.rows))
            if weighty and (unmatched or not self._folders_are_declared):
                raise BarlowError(_or_exclude(str(error), table.file)) from error
            doubt = str(error)
            if claims.rows and all(record.label in self._classes for _, record, _ in claims.rows):
                doubt = f"{table.name} is not used, since folders give its images' classes."
            self._set_aside(table.file, doubt, hope=table.split is not None)

    def _label(self, claims: Claims, file: SideFile) -> None:
        table = claims.table
        group = columns.called(self.settings.group_column, table.columns)
        headings = [heading for heading in table.columns if heading != group]
        if heading := columns.called(self._heading, table.columns):
            claims.take_column(heading)
        elif self._heading:
            claims.choose_labels(list(filter(columns.says_labels, headings)), self._classes)
        else:
            claims.choose_labels(headings, self._classes)
        if not columns.called(self.settings.label_column, table.columns):
            self._compare_with_folders(claims)
            labels = set(claims.labels.values())
            if not (file.is_table or table.split or len(labels) > 1 or labels <= self._classes):
                claims.labels.clear()  # a note, such as "blurry" after a few names
        if claims.labels:
            self._heading = self._heading or claims.heading
        elif not (table.columns or table.split) and len(claims.rows) > 2:
            self._lists.append(table.file)
        elif file.is_table and claims.heading and len(table.columns) > 1:
            doubt = (
                f"{table.name} labels none of the images: its column '{claims.heading}' is empty."
            )
            self._last_hopes.append(_or_exclude(doubt, table.file))

    def _compare_with_folders(self, claims: Claims) -> None:
        pairs = Counter(
            (record.label, label)
            for record, label in claims.labels.items()
            if record.label in self._classes
        )
        if len(self._classes) < 2 or all(folder == label for folder, label in pairs):
            return
        folders, labels = map(set, zip(*pairs, strict=True))
        if 1 < len(folders) == len(labels) == len(pairs) and not labels & self._classes:
            # The same classes under other names, such as their numbers.
            names = {label: str(folder) for folder, label in pairs}
            claims.labels = {r: names.get(label, label) for r, label in claims.labels.items()}
            return
        line, record = next(
            (line, record)
            for line, record, _ in claims.rows
            if record.label in self._classes
            and claims.labels.get(record) not in (None, record.label)
        )
        option = (
            f"--label-column {shlex.quote(claims.heading)} (data.label_column)"
            if claims.heading
            else f"--labels {shlex.quote(claims.table.file)} (data.labels)"
        )
        hint = ""
        if claims.heading and len(labels) > len(folders):
            grouping = f"--group-column {shlex.quote(claims.heading)} (data.group_column)"
            hint = f" If it groups related images, give {grouping}."
        raise BarlowError(
            f"{claims.table.name}, line {line} calls {record.id} '{claims.labels[record]}', but "
            f"its folder says '{record.label}'. To use the table, give {option}.{hint}"
        )

    @property
    def _folders_are_declared(self) -> bool:
        return self.settings.label_column == columns.FOLDER

    def _is_much(self, count: int) -> bool:
        return 2 * count >= len(self.records)

    def _set_aside(self, name: str, doubt: str, *, hope: bool) -> None:
        if name in self.notes.skipped:
            self.notes.skipped[name] = "about the images, but gives no labels"
        if not self._folders_are_declared:
            self._unused[name] = doubt
        if hope:
            self._last_hopes.append(_or_exclude(doubt, name))


def _mostly_matches(table: Table) -> bool:
    found = sum(bool(table.find(cells[table.file_column])) for _, cells in table.rows)
    return 2 * found > len(table.rows)


def _or_exclude(doubt: str, name: str) -> str:
    option = f"--exclude '{name}' (data.exclude)" if name.startswith("*.") else excluding(name)
    return f"{doubt} To do without it, give {option}."
