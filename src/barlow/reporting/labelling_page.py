"""The page on which a person labels suggested images: one file, with nothing to fetch."""

import io
from pathlib import Path

from PIL import Image

from barlow.core import storage
from barlow.core.spreadsheets import as_text, printable
from barlow.reporting.html import data_uri, template

_MARK = b'<meta name="generator" content="barlow suggest">'
_LOSSLESS_SIDE = 128


def side_for(count: int) -> int:
    """The longest side of an image, so that a long page still opens at once."""
    return 768 if count <= 200 else 384


def is_replaceable(path: Path) -> bool:
    if not path.exists():
        return True
    return path.is_file() and _MARK in path.read_bytes()[:500]


def render(
    files: list[str], pictures: list[Image.Image], classes: list[str], table: str, command: str
) -> str:
    """The page saves a CSV file called `table`, to be given to the `command`."""
    data = {
        "id": storage.digest({}, [files, command])[:16],  # under which the browser keeps the work
        "source": storage.digest({}, command)[:16],  # and the order of the classes
        "files": files,
        "cells": list(map(as_text, files)),
        "classes": classes,
        "table": table,
    }
    images = zip(files, map(_embedded, pictures), strict=True)
    return printable(template("labelling").render(data=data, images=images, command=command))


def _embedded(picture: Image.Image) -> str:
    kind, content = "png" if max(picture.size) <= _LOSSLESS_SIDE else "jpeg", io.BytesIO()
    picture.save(content, kind, quality=88)
    return data_uri(content.getvalue(), kind)
