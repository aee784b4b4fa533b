"""Subcommands that ask a finished model about a whole source."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections import Counter
from collections.abc import Callable
from itertools import count as counting
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import barlow
from barlow.commands.inspect import reading_options
from barlow.commands.outputs import OUTPUT, check_output, is_replaceable, write_csv
from barlow.core.errors import BarlowError
from barlow.core.spreadsheets import as_text, printable

if TYPE_CHECKING:
    from barlow.collection import Collection
    from barlow.commands.reading import Reading
    from barlow.model import Model

_model = click.argument("folder", metavar="MODEL", type=click.Path(path_type=Path))
_csv = click.option("-o", "--output", type=OUTPUT, help="A .csv file. By default, standard output.")
_seed = click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the random draws.")


def _on_source(command: Callable[..., None]) -> Callable[..., None]:
    device = click.option("--device", default="auto", help="auto, cpu, cuda or mps.")
    return click.argument("source")(reading_options(device(command)))


def _count(default: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    kind, text = click.IntRange(min=1), f"How many images. By default, {default}."
    return click.option("-n", "count", type=kind, default=default, metavar="N", help=text)


@click.command()
@_model
@_count(50)
@click.option("-o", "--output", type=OUTPUT, help="A .csv file. By default, next.csv.")
@_seed
@_on_source
def suggest(
    folder: Path,
    source: str,
    count: int,
    output: Path | None,
    seed: int,
    device: str,
    **options: Any,
) -> None:
    """Choose the images most worth labelling.

    Writes a table to fill in, and beside it a page on which to do that.
    """
    import numpy as np

    from barlow.core.storage import replacing
    from barlow.images.originals import originals
    from barlow.project.recorded import Recipe
    from barlow.project.rounds import note_suggestion
    from barlow.reporting import labelling_page

    def is_free(table: Path) -> bool:
        page = table.with_suffix(".html")
        return is_replaceable(table, folder) and labelling_page.is_replaceable(page)

    names = (Path(f"next-{number}.csv" if number > 1 else "next.csv") for number in counting(1))
    output = output or next(filter(is_free, names))
    check_output(output, (".csv",), folder, options["labels"])
    if not labelling_page.is_replaceable(page := output.with_suffix(".html")):
        raise BarlowError(f"{page} exists, and is no labelling page. Choose another name with -o.")

    model = barlow.load(folder, device)
    reading, collection = _open(model, folder, source, options)
    read = reading.source
    disputed = np.array([file in read.contradictions for file in read.files])
    rows = collection.suggest(count, seed, ~reading.split().train | disputed)
    files = [read.files[row] for row in rows]
    side = labelling_page.side_for(len(files))
    pictures = originals(reading.settings, reading.root, files, model.encoder.decoding, side)
    classes = read.images.classes or (model.classes if model.has_classifier else [])
    named = reading.recipe and reading.recipe.name != Path(source).name
    name = ["--name", reading.recipe.name] if reading.recipe and named else []
    train = shlex.join(["barlow", "train", source, *name, "--labels"])
    html = labelling_page.render(files, pictures, classes, output.name, train)

    write_csv(output, ["file", "label"], ([as_text(file), ""] for file in files))
    with replacing(page) as partial:
        partial.write_bytes(html.encode())
    if recipe := reading.recipe or Recipe.of_model(folder):
        note_suggestion(recipe.workspace, output)
    lines = [
        f"Chose {len(files)} images{', as no more are left' * (len(files) < count)}.",
        f"Label them on the page {page}, which saves a file to Downloads, or fill in {output}.",
        f"Then give that file to: {train} FILE",
    ]
    if not recipe:
        lines.append("This model is outside its project, so keep each round under its own name.")
    click.echo(printable("\n".join(lines)))


@click.command()
@_model
@_csv
@_seed
@_on_source
def audit(
    folder: Path, source: str, output: Path | None, seed: int, device: str, **options: Any
) -> None:
    """List likely wrong labels, near copies and outliers, worst first."""
    check_output(output, (".csv",), folder, options["labels"])
    reading, collection = _open(barlow.load(folder, device), folder, source, options)
    findings, files = collection.audit(seed), reading.source.files
    rows = (
        [
            files[each.image],
            each.problem,
            f"{each.score:.4f}",
            collection.images.class_of(each.image),
            each.likelier or "",
            "" if each.other is None else files[each.other],
        ]
        for each in findings
    )
    headings = ["file", "problem", "score", "class", "likelier_class", "copy_of"]
    write_csv(output, headings, (map(as_text, row) for row in rows))
    counts = Counter(each.problem for each in findings)
    click.echo(
        f"Of {len(files):,} images: {counts['label']:,} doubtful labels, {counts['duplicate']:,} "
        f"near copies and {counts['outlier']:,} outliers."
        + " Hard images are doubted too, the more so the fewer the labels."
        * bool(counts["label"]),
        err=True,
    )


@click.command()
@_model
@click.argument("image", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_count(10)
@_csv
@_on_source
def similar(
    folder: Path,
    image: Path,
    source: str,
    count: int,
    output: Path | None,
    device: str,
    **options: Any,
) -> None:
    """Find an image's look-alikes in a source, the most alike first."""
    check_output(output, (".csv",), folder, options["labels"])
    query = (model := barlow.load(folder, device)).embed(image)
    reading, collection = _open(model, folder, source, options)
    files, itself = reading.source.files, os.path.realpath(image)
    rows = [
        [files[row], f"{cosine:.4f}", collection.images.class_of(row)]
        for row, cosine in collection.similar(query, count + 1)
        if os.path.realpath(os.path.join(source, files[row])) != itself
    ]
    write_csv(output, ["file", "similarity", "class"], (map(as_text, row) for row in rows[:count]))


@click.command()
@_model
@click.option("-o", "--output", type=OUTPUT, help="A .json file, for every figure and list.")
@_on_source
def evaluate(folder: Path, source: str, output: Path | None, device: str, **options: Any) -> None:
    """Score a model on a source's labelled images."""
    from barlow.core.storage import replacing
    from barlow.reporting.summary import evaluation_text

    check_output(output, (".json",), folder, options["labels"])
    model = barlow.load(folder, device)
    model.classifier.check_encoder(model.encoder.fingerprint)  # before the source is read
    reading, collection = _open(model, folder, source, options)
    metrics = collection.evaluate()
    for key in metrics.keys() & {"trained_on", "unfamiliar"}:
        metrics[key] = [reading.source.files[row] for row in metrics[key]]
    click.echo(printable(evaluation_text(metrics)))
    if output:
        with replacing(output) as partial:
            partial.write_bytes(json.dumps(metrics, indent=2).encode() + b"\n")


def _open(
    model: Model, folder: Path, source: str, options: dict[str, Any]
) -> tuple[Reading, Collection]:
    from barlow.collection import Collection
    from barlow.commands.reading import Reading
    from barlow.project.recorded import Recipe

    own = Recipe.of_model(folder)
    reading = Reading.of(source, options, own, model.encoder.decoding)
    for warning in reading.source.warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)
    if reading.settings.skip_unreadable and (skipped := len(reading.source.skipped)):
        click.echo(f"Left out {skipped:,} files or rows. `barlow inspect` lists them.", err=True)
    recipe, declared = own or reading.recipe, bool(reading.settings.group_column)
    earlier, readout = (recipe.embeddings(), recipe.settings.readout) if recipe else ([], None)
    images = reading.source.images
    return reading, Collection(model, images, declared, earlier, readout, sys.stderr.isatty())


COMMANDS = [suggest, audit, similar, evaluate]
