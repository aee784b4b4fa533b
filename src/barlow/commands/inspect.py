"""`barlow inspect`, and the options that say how to read a source."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from barlow.commands.outputs import check_output, write_csv
from barlow.core.spreadsheets import as_text

if TYPE_CHECKING:
    from barlow.images.source import Source
    from barlow.images.splits import Split

_HEADINGS = ("file", "split", "class", "group", "reason")


def reading_options[F: Callable[..., Any]](command: F) -> F:
    """Each parameter is named as its `data.*` setting, and is None or empty unless it is given."""
    options = (
        click.option(
            "--labels",
            multiple=True,
            metavar="FILE",
            help="A table of labels, or a list of a split's files. Of several, later ones win.",
        ),
        click.option("--file-column", metavar="NAME", help="The column that names the images."),
        click.option(
            "--label-column",
            metavar="NAME",
            help="The column of labels, or 'folder' for the folders' names.",
        ),
        click.option(
            "--group-column",
            metavar="NAME",
            help="The column of a patient, lesion or video, whose images stay on one side.",
        ),
        click.option(
            "--exclude", multiple=True, metavar="GLOB", help="Leave out these paths of the source."
        ),
        click.option("--skip-unreadable", is_flag=True, default=None, help="Leave out bad files."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv file, to list every file with its split, class and group.",
)
@reading_options
def inspect(source: Path, output: Path | None, **options: Any) -> None:
    """Show how a source will be read, without training.

    SOURCE is a folder, an archive or a parquet file. In a project that has a recipe for it, that
    recipe's settings and recorded split apply.
    """
    from barlow.commands.reading import Reading
    from barlow.images.overview import overview

    check_output(output, (".csv",), labels=options["labels"])
    reading = Reading.of(str(source), options)
    split = reading.split()
    click.echo(overview(str(source), reading.source, split))
    if reading.recipe:
        click.echo(f"Recipe: {reading.recipe.name}, with its settings and its recorded split")
    if output:
        rows = sorted(_rows(reading.source, split))
        write_csv(output, _HEADINGS, (map(as_text, row) for row in rows))


def _rows(source: Source, split: Split) -> Iterator[tuple[str, ...]]:
    images = source.images
    numbers: dict[int, int] = {}
    for row, file in enumerate(source.files):
        side = "train" if split.train[row] else "test" if split.test[row] else "left_out"
        group = numbers.setdefault(images.groups[row], len(numbers) + 1)
        reason = source.contradictions.get(file) or split.left_out.get(images.ids[row], "")
        yield file, side, images.class_of(row), str(group), reason
    for file, reason in source.skipped.items():
        yield file, "left_out", "", "", reason


COMMANDS = [inspect]
