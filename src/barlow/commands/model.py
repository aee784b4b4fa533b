"""Subcommands that need only a model's folder, and no Kedro."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import click

import barlow
from barlow.commands.outputs import OUTPUT, check_output, write_csv
from barlow.core.errors import BarlowError, listing
from barlow.core.spreadsheets import as_text

_model = click.argument("folder", metavar="MODEL", type=click.Path(path_type=Path))


def _on_images(command: Callable[..., None]) -> click.Command:
    for decorate in (
        click.option("--device", default="auto", help="auto, cpu, cuda or mps."),
        click.option("--skip-unreadable", is_flag=True, help="Leave out bad files."),
        click.argument(
            "inputs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
        ),
        _model,
    ):
        command = decorate(command)
    return click.command(command)


@_on_images
@click.option("-o", "--output", type=OUTPUT, help="A .csv file. By default, standard output.")
def predict(
    folder: Path, inputs: list[Path], output: Path | None, skip_unreadable: bool, device: str
) -> None:
    """Classify image files and folders of them, and say how sure each answer is."""
    check_output(output, (".csv",), folder)
    files, found = _apply(barlow.load(folder, device).predictions, inputs, skip_unreadable)
    rows = (
        [
            as_text(file),
            as_text(each.name),
            "" if each.confidence is None else f"{each.confidence:.6f}",
            "" if each.unfamiliar is None else str(each.unfamiliar).lower(),
        ]
        for file, each in zip(files, found, strict=True)
    )
    write_csv(output, ["file", "class", "confidence", "unfamiliar"], rows)


@_on_images
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help="An .npz (features and files), .npy or .csv file. By default, CSV on standard output.",
)
def embed(
    folder: Path, inputs: list[Path], output: Path | None, skip_unreadable: bool, device: str
) -> None:
    """Compute the features of image files and folders of them."""
    import numpy as np

    from barlow.core.storage import replacing

    check_output(output, (".npz", ".npy", ".csv"), folder)
    files, features = _apply(barlow.load(folder, device).embed, inputs, skip_unreadable)
    if output is None or output.suffix.lower() == ".csv":
        headings = ["file", *(f"f{number}" for number in range(features.shape[1]))]
        rows = zip(files, features, strict=True)
        write_csv(
            output,
            headings,
            ([as_text(file), *map("%.9g".__mod__, row.tolist())] for file, row in rows),
        )
        return
    with replacing(output) as partial, partial.open("wb") as file:
        if output.suffix.lower() == ".npy":
            np.save(file, features)
        else:
            np.savez(file, features=features, files=np.array(files))


@click.command()
@_model
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder. By default, <model>-export, here.",
)
def export(folder: Path, output: Path | None) -> None:
    """Write ONNX, and the backbone's weights for timm or torchvision."""
    model = barlow.load(folder, "cpu")
    from barlow.encoder.export import export_weights
    from barlow.export import export_onnx

    output = output or Path(f"{folder.resolve().name}-export")
    classifier = model.classifier if model.has_classifier else None
    export_onnx(model.encoder, classifier, path := output / "model.onnx")
    click.echo(f"Wrote {path}, checked against onnxruntime")
    click.echo(export_weights(model.encoder, output))


def _apply[T](method: Callable[..., T], inputs: list[Path], skip: bool) -> tuple[list[str], T]:
    """The images' names, and the method's result for them."""
    from barlow.images.decoding import SUFFIXES
    from barlow.images.readers.files import is_archive, list_files

    files, left_out = [], {}
    for path in inputs:
        if is_archive(path.name) and path.is_file():
            raise BarlowError(f"{path} is an archive. Unpack it, and give the folder.")
        if not path.is_dir():
            files.append(str(path))
            continue
        for file in list_files(path):
            if file.suffix in SUFFIXES:
                files.append(str(path / file.name))
            else:
                left_out[str(path / file.name)] = "not named as an image"
    skipped: dict[int, str] = {}
    result = method(files, skipped=skipped if skip else None)
    left_out |= {files[place]: reason for place, reason in skipped.items()}
    if left_out:
        click.echo(f"Skipped {len(left_out)}:\n{listing(left_out)}", err=True)
    if len(skipped) == len(files):
        raise BarlowError("Found no readable images. Give image files, or folders of them.")
    return [file for place, file in enumerate(files) if place not in skipped], result


COMMANDS = [predict, embed, export]
