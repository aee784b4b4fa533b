"""Keeps each round of suggested labels in its recipe, whatever becomes of the user's file.

`barlow suggest` notes the images that it asks for. A table about just those is a round, and is
copied. Any other table is the user's own, and is read where it lies.
"""

import json
from pathlib import Path

from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.images.labels.formats import parse
from barlow.project.workspace import Workspace

_FOLDER, _ASKED = "rounds", "asked.json"


def note_suggestion(workspace: Workspace, table: Path) -> None:
    path = workspace.conf / _FOLDER / _ASKED
    if (files := sorted(_cells(table))) not in (asked := _asked(path)):
        with storage.replacing(path) as partial:
            partial.write_text(json.dumps([*asked, files], indent=1) + "\n", encoding="utf-8")


def keep_round(workspace: Workspace, table: Path) -> Path | None:
    """The recipe's copy, if the table is a round. A corrected round replaces its earlier copy."""
    notes = workspace.root.glob(f"conf/*/{_FOLDER}/{_ASKED}")
    asked, folder = (
        [set(files) for path in notes for files in _asked(path)],
        workspace.conf / _FOLDER,
    )
    if not asked or table.resolve().parent == folder.resolve():
        return None
    labels = _cells(table)
    if not (labels and any(labels.keys() <= files for files in asked)):
        return None
    if not any(labels.values()):
        raise BarlowError(
            f"{table} has no labels yet. Fill its `label` column, or give the file that the "
            "labelling page saved, which is usually in your Downloads folder."
        )
    copies, suffix = sorted(folder.glob("round-*")), table.suffix.lower()
    earlier = (copy for copy in copies if copy.suffix == suffix and _corrects(labels, _cells(copy)))
    numbers = [int(copy.stem[6:]) for copy in copies if copy.stem[6:].isdecimal()]
    copy = next(earlier, folder / f"round-{max(numbers, default=0) + 1:03}{suffix}")
    with storage.replacing(copy) as partial:
        partial.write_bytes(table.read_bytes())
    return copy


def _corrects(labels: dict[str, str], earlier: dict[str, str]) -> bool:
    """Two files that each label a part of one round add up."""
    return labels.keys() == earlier.keys() and any(labels[f] and earlier[f] for f in labels)


def _cells(table: Path) -> dict[str, str]:
    """Each file's label or "", for a table with the headings that `barlow suggest` writes."""
    for grids in parse(table.name, table.read_bytes()).values():
        for rows in ([cells for _, cells in grid] for grid in grids):
            for at, cells in enumerate(rows[:5]):
                if {"file", "label"} <= set(headings := [cell.lower() for cell in cells]):
                    body = (dict(zip(headings, row, strict=False)) for row in rows[at + 1 :])
                    return {row["file"]: row.get("label", "") for row in body if row.get("file")}
    return {}


def _asked(path: Path) -> list[list[str]]:
    try:
        return list(json.loads(path.read_bytes())) if path.exists() else []
    except (ValueError, TypeError) as error:
        raise BarlowError(f"{path} is damaged ({error}). Restore it, or delete it.") from error
