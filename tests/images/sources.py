"""Writes small sources, and reads them with options as a user would type them."""

import re
import shlex
from pathlib import Path

import click
import numpy as np
import pytest
from PIL import Image

from barlow.commands.inspect import reading_options
from barlow.config import DataSettings
from barlow.core.errors import BarlowError
from barlow.images.source import read_source
from tests.pictures import save_image

PETS = ("cat", "dog", "fox")


def photo(name):
    """Noise that no other name gives."""
    return np.random.default_rng(list(str(name).encode())).integers(0, 256, (32, 32, 3), np.uint8)


def blob(name, level=255):
    row, column = np.random.default_rng(list(str(name).encode())).integers(0, 22, 2)
    pixels = np.zeros((32, 32), np.uint8)
    pixels[row : row + 9, column : column + 7] = level
    return pixels


def write(folder, *patterns, count=4, draw=photo):
    """A pattern's `#` stands for each number below `count`."""
    for name in {pattern.replace("#", str(at)) for pattern in patterns for at in range(count)}:
        save_image(folder / name, draw(name))
    return folder


def write_lines(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def save_resized(original, path, side):
    path.parent.mkdir(exist_ok=True)
    with Image.open(original) as image:
        image.resize((side, side), Image.Resampling.BICUBIC).save(path)


def read(source, options=""):
    command = click.command(reading_options(lambda **given: given))
    given = command.main(shlex.split(options), standalone_mode=False)
    settings = {key: value for key, value in given.items() if value}
    return read_source(DataSettings(source=str(source), **settings), Path(source).parent)


def labels(source):
    """By file, for the images that have one."""
    pairs = zip(source.files, source.images.labels, strict=True)
    return {file: source.images.classes[label] for file, label in pairs if label >= 0}


def held_out(source):
    pairs = zip(source.files, source.declared, strict=True)
    return {file: split for file, split in pairs if split != "train"}


def remedy(source, seen, option, options=""):
    """Reads the source with the very words that its refusal offers for this option."""
    with pytest.raises(BarlowError, match=seen) as refusal:
        read(source, options)
    offered = re.search(rf"{option} [^(]+(?= \(data\.)", str(refusal.value))
    return read(source, f"{options} {offered[0]}")
