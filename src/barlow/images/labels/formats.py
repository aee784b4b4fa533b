"""Turns delimited text, workbooks and JSON into rows of cells."""

import csv
import io
import json
import posixpath
import re
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress

from barlow.core.errors import BarlowError

Row = tuple[int, list[str]]  # a line's number and its cells
Grid = list[Row]


def parse(name: str, content: bytes) -> dict[str, list[Grid]]:
    """By sheet, or "" where there are none: each way in which the rows could be split."""
    suffix = posixpath.splitext(name)[1].lower()
    if suffix == ".xlsx":
        return _workbook(name, content)
    try:
        text = io.StringIO(content.decode("utf-8-sig"), newline=None).read()
    except UnicodeDecodeError as error:
        raise BarlowError(f"Cannot read {name} ({error}). Save it as 'CSV UTF-8'.") from error
    if suffix in (".jsonl", ".ndjson", ".json"):
        return {"": [_json(name, text, by_line=suffix != ".json")]}
    grids = []
    for delimiter in [each for each in ",;\t|" if each in text] or [","]:
        # A quote left open swallows the lines after it, which the table's reader then reports.
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            grids.append(_grid((reader.line_num, cells) for cells in reader))
    return {"": [*grids, *_spaced(text)]}


def _grid(rows: Iterable[tuple[int, Iterable[object]]]) -> Grid:
    tidy = ((line, list(map(_cell, cells))) for line, cells in rows)
    return [(line, cells) for line, cells in tidy if any(cells)]


def _cell(value: object) -> str:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    text = "" if value is None else str(value).strip().rstrip("\0\x1a")
    if text.isascii() and text.isprintable() and "  " not in text and text[:1] != "'":
        return text
    text = re.sub(r"^'(?=[=+@-])|[\u200b\ufeff]", "", text)  # the first is our guard for formulas
    return re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFC", text))


def _spaced(text: str) -> list[Grid]:
    """Either the last column may hold spaces, or the first."""
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.startswith("#")
    ]
    cuts = max(1, min((len(line.split()) - 1 for _, line in lines), default=0))
    grids = [_grid((number, line.split(None, cuts)) for number, line in lines)]
    if any(len(line.split()) > 2 for _, line in lines):
        grids.append(_grid((number, line.rsplit(None, 1)) for number, line in lines))
    return grids


def _json(name: str, text: str, *, by_line: bool) -> Grid:
    """Objects, one for each image, or a single object from names to labels."""
    items = []
    for number, part in enumerate(text.split("\n") if by_line else [text], 1):
        try:
            items += [(number, json.loads(part))] if part.strip() else []
        except ValueError as error:
            where = f"{name}, line {number}" if by_line else name
            raise BarlowError(f"Cannot read {where} ({error}). Correct it.") from error
    if items and not by_line:
        whole = items[0][1]
        if isinstance(whole, dict):
            flat = not any(isinstance(value, dict | list) for value in whole.values())
            whole = [{"id": key, "value": value} for key, value in whole.items() if flat]
        items = list(enumerate(whole, 1)) if isinstance(whole, list) else []
    objects = [(n, item if isinstance(item, dict) else {"file": item}) for n, item in items]
    keys = list(dict.fromkeys(key for _, item in objects for key in item))
    return _grid([(0, keys), *((number, map(item.get, keys)) for number, item in objects)])


def _workbook(name: str, content: bytes) -> dict[str, list[Grid]]:
    import openpyxl  # type: ignore[import-untyped]

    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    except Exception as error:  # openpyxl passes on the errors of zipfile and of its XML parser
        raise BarlowError(f"Cannot read {name} ({error}). Save it again as .xlsx.") from error
    sheets = {}
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            rows = [list(row) for row in sheet.iter_rows(values_only=True)]
            for merged in sheet.merged_cells.ranges:  # a label merged down holds for each row
                for row in rows[merged.min_row : merged.max_row]:
                    row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
            sheets[sheet.title] = [_grid(enumerate(rows, 1))]
    return sheets
