"""The files that commands write. None of them ever takes the place of a user's labels."""

from __future__ import annotations

import csv
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import click

from barlow.core.errors import BarlowError

OUTPUT = click.Path(dir_okay=False, path_type=Path)


def check_output(
    output: Path | None,
    suffixes: tuple[str, ...],
    model: Path | None = None,
    labels: Iterable[str] = (),
) -> None:
    """`labels` are the command's own tables. The recipes of the model's project have more."""
    if output and output.suffix.lower() not in suffixes:
        raise BarlowError(f"Cannot write '{output}'. Its name must end in {' or '.join(suffixes)}.")
    if output and not is_replaceable(output, model, labels):
        raise BarlowError(
            f"{output} exists, and may hold your labels, so it is left as it is. Choose another "
            "name with -o, or move it away."
        )


def is_replaceable(path: Path, model: Path | None = None, labels: Iterable[str] = ()) -> bool:
    if not (path.is_file() and path.stat().st_size) or path.suffix.lower() not in (".csv", ".json"):
        return True
    from barlow.images.labels.side_files import SideFile

    tables = [*map(Path, labels), *_label_files_in_use(model)]
    if any(table.is_file() and table.samefile(path) for table in tables):
        return False
    file = SideFile(path.name, str(path))
    if file.suffix == ".json":
        return b'"balanced_accuracy"' in file.read(500)
    if file.read(11) == b"file,label\n":  # a suggestion, unless it has been filled in
        return all(line.endswith(b",") for line in file.read().splitlines()[1:])
    return file.is_own_output()


def _label_files_in_use(model: Path | None) -> list[Path]:
    from barlow.project.recorded import Recipe
    from barlow.project.root import project_above

    found = []
    for root in {project_above(place.resolve()) for place in (Path(), model or Path())}:
        for recipe in Recipe.all_in(root) if root else []:
            try:
                found += recipe.label_files()
            except BarlowError:  # a broken recipe says so when it is run
                continue
    return found


def write_csv(output: Path | None, headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """To standard output, if there is no file."""
    from barlow.core.storage import replacing

    def write(file: IO[str]) -> None:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(headings)
        writer.writerows(rows)

    if output is None:
        write(sys.stdout)
    else:
        with replacing(output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            write(file)
