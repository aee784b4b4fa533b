"""What one table says about the images: their splits, groups and labels."""

import re
from collections import Counter
from dataclasses import dataclass, field

from barlow.core.errors import BarlowError
from barlow.images.labels import columns
from barlow.images.labels.columns import LABEL_OPTION, value_of
from barlow.images.labels.table import Table
from barlow.images.labels.tree import means_unlabelled
from barlow.images.readers.records import Record, split_named

_HOT = {"1": True, "true": True, "0": False, "false": False, "": False}
_SEVERAL = re.compile(r"\[.+, .+\]")  # a list in JSON
_LEFT_OUT = "left_out"  # as `barlow inspect` writes it


class NotClassesError(BarlowError):
    """No column of the table looks like classes."""


@dataclass
class Claims:
    table: Table
    rows: list[tuple[int, Record, list[str]]] = field(default_factory=list)  # with line numbers
    missing: list[tuple[int, list[str]]] = field(default_factory=list)  # rows that name no image
    labels: dict[Record, str] = field(default_factory=dict)
    heading: str | None = None  # of the labels, unless they are one-hot

    @classmethod
    def match(cls, table: Table, absent: set[Record]) -> "Claims":
        claims, folder = cls(table), table.file.rpartition("/")[0] + "/"
        for line, cells in table.rows:
            found = table.find(name := cells[table.file_column])
            split = claims._stated_split(cells)
            if split == _LEFT_OUT or (found and found[0] in absent):
                continue
            if len(found) > 1:
                side = split_named(split or "") or table.split or "train"
                found = [record for record in found if record.file.startswith(folder)] or found
                found = [record for record in found if record.split == side] or found
            if len(found) > 1:
                raise BarlowError(
                    f"{table.name}, line {line}: '{name}' could be {found[0].file} or "
                    f"{found[1].file}. Give the path."
                )
            if found:
                claims.rows.append((line, found[0], cells))
            else:
                claims.missing.append((line, cells))
        return claims

    def _stated_split(self, cells: list[str]) -> str | None:
        column = self.table.split_column
        return None if column is None else cells[column]

    def splits(self) -> list[tuple[Record, str]]:
        found = []
        for line, record, cells in self.rows:
            stated = value_of(self._stated_split(cells) or "") or self.table.split
            if stated and (split := split_named(stated)):
                found.append((record, split))
            elif stated:
                raise BarlowError(
                    f"{self.table.name}, line {line}: '{stated}' is no split. Use train, val or "
                    "test, or give the column another heading."
                )
        return found

    def groups(self, heading: str) -> dict[Record, str]:
        return self._by_image(self.table.columns[heading], "in the groups")

    def take_column(self, heading: str) -> None:
        self.heading, self.labels = heading, self._by_image(self.table.columns[heading], "labelled")
        self._check_single()

    def _check_single(self) -> None:
        for record, label in self.labels.items():
            if _SEVERAL.fullmatch(label):
                raise BarlowError(
                    f"{self.table.name} gives {record.file} the labels {label}, but an image has "
                    "one class. Keep one."
                )

    def choose_labels(self, headings: list[str], folder_classes: set[str]) -> None:
        """Among these columns, where no option names one."""
        table, found = self.table, columns.candidates(headings)
        if len(found) > 1 and self._take_one_hot(found):
            return
        agreeing = [heading for heading in found if self._agrees(heading, folder_classes)]
        # Where folders check only some rows, columns that pass may still differ in the others.
        if agreeing and len({tuple(table.values(heading)) for heading in agreeing}) == 1:
            self.take_column(agreeing[0])
            return
        likely = [each for each in found if columns.like_classes(each, table.values(each))]
        if len(found) == 1 and likely:
            self.take_column(found[0])
        elif found and self.rows:
            line, _, cells = self.rows[0]
            shown = columns.usable(headings)
            row = ", ".join(f"{each}: '{cells[table.columns[each]][:40]}'" for each in shown[:12])
            if not likely:
                raise NotClassesError(
                    f"No column of {table.name} looks like classes (line {line} has {row}). If one "
                    f"holds them, name it with {LABEL_OPTION}."
                )
            raise BarlowError(
                f"Cannot tell which column of {table.name} holds the labels (line {line} has "
                f"{row}). Set {LABEL_OPTION} to one of: {', '.join(shown[:40])}."
            )

    def _agrees(self, heading: str, folder_classes: set[str]) -> bool:
        column = self.table.columns[heading]
        pairs = {(record.label, value_of(cells[column])) for _, record, cells in self.rows}
        stated = [(label, value) for label, value in pairs if value]
        return bool(stated) and all(
            value in folder_classes and label in (None, value) for label, value in stated
        )

    def _take_one_hot(self, headings: list[str]) -> bool:
        hot = []
        for line, record, cells in self.rows:
            flags = [
                _HOT.get((value_of(cells[self.table.columns[each]]) or "").lower())
                for each in headings
            ]
            if None in flags:
                return False
            hot.append((line, record, [h for h, on in zip(headings, flags, strict=True) if on]))
        for line, record, names in hot:
            if len(names) > 1:
                raise BarlowError(
                    f"{self.table.name}, line {line} marks {record.file} as both '{names[0]}' and "
                    f"'{names[1]}', but an image has one class. Correct it, or learn one column "
                    f"alone with {LABEL_OPTION}."
                )
        if 2 * Counter(len(names) for *_, names in hot)[1] <= len(hot):
            return False  # occasional flags, and no division into classes
        for line, record, names in hot:
            if names and not means_unlabelled(names[0]):
                self._keep(self.labels, line, record, names[0], "labelled")
        return True

    def _by_image(self, column: int, verb: str) -> dict[Record, str]:
        values: dict[Record, str] = {}
        for line, record, cells in self.rows:
            if value := value_of(cells[column]):
                self._keep(values, line, record, value, verb)
        return values

    def _keep(
        self, values: dict[Record, str], line: int, record: Record, value: str, verb: str
    ) -> None:
        if (earlier := values.setdefault(record, value)) != value:
            raise BarlowError(
                f"{self.table.name}, line {line}: {record.id} is {verb} both '{earlier}' and "
                f"'{value}'. Keep one."
            )
