"""Keeps users' text as text when a spreadsheet opens our CSV files."""

import re


def as_text(cell: str) -> str:
    """Puts an apostrophe before what would be run as a formula."""
    is_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    guard = "'" if is_formula and not re.fullmatch(r"[+-]\d+(\.\d+)?", cell) else ""
    return guard + printable(cell)


def printable(text: str) -> str:
    """Escapes the bytes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
