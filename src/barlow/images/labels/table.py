"""Finds a table's headings and its column of file names, among rows as people save them."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

from barlow.core.errors import BarlowError
from barlow.images.decoding import SUFFIXES
from barlow.images.labels.columns import (
    FILE_OPTION,
    SPLIT_HEADINGS,
    called,
    says_labels,
    value_of,
    whole_number,
)
from barlow.images.labels.formats import Grid, parse
from barlow.images.labels.index import ImageIndex
from barlow.images.readers.records import Record, split_named, words

Finder = Callable[[str], list[Record]]
_FILES = re.compile(
    r"(image|img|file|photo|pic|picture|frame)s?[_ ]?(file)?[_ ]?(id|name|path|url|number|n[or])?"
    r"|path|url",
    re.IGNORECASE,
)
_ROWS = re.compile(r"(index|row|no|#|unnamed: 0)?\.?", re.IGNORECASE)
_IDS = re.compile(r"id|id_code|name", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    file: str
    split: str | None  # what its name says, as `test.csv` does
    rows: Grid  # all equally long
    file_heading: str
    file_column: int
    columns: dict[str, int]  # the others, by heading, or by number where there is no header
    find: Finder

    @cached_property
    def split_column(self) -> int | None:
        """A column called `set` or `dataset` may be about something else."""
        for heading, column in self.columns.items():
            if (name := heading.lower()) in SPLIT_HEADINGS and (
                name in ("split", "partition") or any(map(split_named, set(self.values(heading))))
            ):
                return column
        return None

    def values(self, heading: str) -> list[str]:
        column = self.columns[heading]
        return [value for _, cells in self.rows if (value := value_of(cells[column]))]


@dataclass(frozen=True)
class _Choice:
    """A column that names images, under one way of splitting the rows."""

    grid: Grid
    column: int
    matches: int  # distinct cells
    images: list[list[Record]]  # by row
    numbered: bool  # it matches as numbers alone, which row numbers and ids do by accident
    header: int | None  # the row

    @cached_property
    def headings(self) -> list[str]:
        width = max(len(cells) for _, cells in self.grid)
        if self.header is not None:
            return _padded(self.grid[self.header][1], width)
        used = {at for _, cells in self.grid for at, cell in enumerate(cells) if cell}
        return [str(at + 1) * (at in used) for at in range(width)]

    @property
    def heading(self) -> str:
        return self.headings[self.column]

    @property
    def rank(self) -> int:
        return 2 if _FILES.fullmatch(self.heading) else int(bool(_IDS.fullmatch(self.heading)))

    @property
    def body(self) -> Grid:
        return self.grid if self.header is None else self.grid[self.header + 1 :]


def read_tables(
    file: str, content: bytes, index: ImageIndex, file_column: str | None
) -> list[Table]:
    """One for each sheet that names any of the images."""
    folder, _, base = file.rpartition("/")
    find = cache(lambda cell: index.find(cell, folder) if cell else [])
    tables = []
    for sheet, grids in (sheets := parse(file, content)).items():
        name = f"{file} [{sheet}]" if len(sheets) > 1 else file
        choices = [choice for grid in grids for choice in _choices(grid, find)]
        split = _split(sheet) or _split(base)
        if choice := _choose(name, choices, file_column, is_split=split is not None):
            tables.append(_table(name, file, split, choice, find))
    return tables


def _split(name: str) -> str | None:
    """`train_test_split.csv` is no split's table."""
    splits = set(map(split_named, words(name))) - {None}
    return "train" if splits == {"train", "val"} else splits.pop() if len(splits) == 1 else None


def _choices(grid: Grid, find: Finder) -> list[_Choice]:
    choices = []
    for column in range(max((len(cells) for _, cells in grid), default=0)):
        cells = [row[column] if column < len(row) else "" for _, row in grid]
        if found := set(filter(find, set(cells))):
            # A heading such as `image` may happen to be a file's name too.
            first = next((at for at, c in enumerate(cells) if c in found and not _is_heading(c)), 0)
            numbered = all(whole_number(cell).isdigit() for cell in found)
            images, header = list(map(find, cells)), _header(grid[:first], column)
            choices.append(_Choice(grid, column, len(found), images, numbered, header))
    return choices


def _header(above: Grid, column: int) -> int | None:
    """The row with known headings, or else the fullest. Sparser ones are titles."""

    def merit(at: int) -> tuple[bool, int]:
        cells = _padded(above[at][1], column + 1)
        filled = sum(map(bool, cells))
        known = _is_heading(cells[column]) or (filled > 1 and any(map(says_labels, cells)))
        return known, 0 if _is_file_name(cells[column]) else filled

    best = max(range(len(above)), key=merit, default=None)
    return best if best is not None and merit(best) >= (False, 2) else None


def _choose(
    name: str, choices: list[_Choice], wanted: str | None, *, is_split: bool
) -> _Choice | None:
    if not choices:
        return None
    most = max(choice.matches for choice in choices)

    def merit(choice: _Choice) -> tuple[bool, bool, int, bool, int]:
        # A line left whole by the wrong delimiter can end in a path, and match as well.
        has_columns = any(len(cells) > 1 for _, cells in choice.body)
        plenty = 2 * choice.matches >= most
        return plenty, not choice.numbered, choice.matches, has_columns, choice.rank

    best = max(choices, key=merit)
    rivals = [choice for choice in choices if choice.grid is best.grid]
    if heading := called(wanted, best.headings):
        if chosen := next((choice for choice in rivals if choice.heading == heading), None):
            return chosen
        raise _unmatched(name, best, best.headings.index(heading), "Correct the names")
    rivals = [choice for choice in rivals if merit(choice)[:2] == merit(best)[:2]]
    best = max(rivals, key=lambda choice: (choice.rank, choice.matches))
    if best.numbered:
        _check_numbers(name, best, is_split=is_split)
    # Only a heading such as `image` outranks another column that matches as well. A bare `id`
    # outranks just the row numbers.
    tied = [
        choice.heading
        for choice in rivals
        if choice.matches >= best.matches
        and (choice.rank == best.rank or (best.rank < 2 and not _ROWS.fullmatch(choice.heading)))
        and (choice is best or choice.images != best.images)
    ]
    if len(tied) > 1:
        raise BarlowError(
            f"Cannot tell which column of {name} names the images. Set {FILE_OPTION} to one of: "
            f"{', '.join(tied)}."
        )
    return best


def _check_numbers(name: str, choice: _Choice, *, is_split: bool) -> None:
    """Numbers name the images only under a heading that says so, and if nothing else claims to."""
    remedy = f"If the numbers under '{choice.heading}' name the images, say so with {FILE_OPTION}"
    sample = _padded(choice.body[0][1], len(choice.headings))
    for column, (heading, cell) in enumerate(zip(choice.headings, sample, strict=True)):
        claims = _is_file_name(cell) or (_FILES.fullmatch(heading) and choice.rank < 2)
        if column != choice.column and claims:
            raise _unmatched(name, choice, column, f"Correct the names. {remedy}")
    # A list of the classes has a number for each, and repeats nothing.
    rows = [_padded(cells, len(sample)) for _, cells in choice.body]
    unique = [len(set(cells)) == len(rows) for cells in zip(*rows, strict=True) if any(cells)]
    lists_classes = choice.rank < 2 and min(len(rows), len(unique)) > 1 and all(unique)
    if (lists_classes and not is_split) or (choice.header is not None and not choice.rank):
        raise BarlowError(
            f"{name} matches the images only by numbers, perhaps by accident, as in line "
            f"{choice.body[0][0]}: {', '.join(sample)}. {remedy}."
        )


def _unmatched(name: str, choice: _Choice, column: int, remedy: str) -> BarlowError:
    line, cells = choice.body[0]
    return BarlowError(
        f"The column '{choice.headings[column]}' of {name} names none of the images: line {line} "
        f"has '{_padded(cells, column + 1)[column]}'. {remedy}."
    )


def _table(name: str, file: str, split: str | None, choice: _Choice, find: Finder) -> Table:
    headings, column = choice.headings, choice.column
    width = len(headings if choice.header is None else choice.grid[choice.header][1])
    rows = []
    for line, cells in choice.body:
        padded = _padded(cells, len(headings))
        if "\n" in "".join(cells) and any(
            find(re.split(r"[,;\t|]", later)[0]) for cell in cells for later in cell.split("\n")[1:]
        ):
            raise BarlowError(f"{name}, up to line {line}: a quote is never closed. Close it.")
        named = padded[column]
        is_remark = not find(named) and (named.startswith("#") or sum(map(bool, cells)) == 1)
        if not named or padded == headings or (is_remark and not _could_name(named)):
            continue
        if any(cells[width:]):
            raise BarlowError(
                f"{name}, line {line} has more cells than there are headings: "
                f"{' | '.join(cells)}. Put quotes around a value that holds the delimiter."
            )
        rows.append((line, [cell.replace("\n", " ") for cell in padded]))
    others = [(text, at) for at, text in enumerate(headings) if text and at != column]
    if len({text.lower() for text, _ in others}) < len(others):
        raise BarlowError(f"Two columns of {name} have the same heading. Rename one.")
    return Table(name, file, split, rows, choice.heading, column, dict(others), find)


def _could_name(cell: str) -> bool:
    """False for a title or a footnote."""
    return not cell.startswith(("#", "sep=")) and (" " not in cell or _is_file_name(cell))


def _is_heading(cell: str) -> bool:
    return bool(_FILES.fullmatch(cell) or _IDS.fullmatch(cell))


def _is_file_name(cell: str) -> bool:
    return posixpath.splitext(cell)[1].lower() in SUFFIXES


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))
