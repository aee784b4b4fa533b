"""Notices changes in the files that a stage reads and DVC does not track."""

import hashlib
import os
from pathlib import Path

from barlow.core import storage
from barlow.images.readers.files import list_files


def file_digest(paths: list[Path], root: Path) -> str:
    """By content, so that a clone agrees. A folder outside the project goes by sizes and times."""
    states: list[object] = []
    for path in paths:
        if not path.is_dir():
            states.append(_content(path))
            continue
        inside = path.resolve().is_relative_to(root.resolve())
        for file in list_files(path):
            location = Path(str(file.content()))
            timed = not inside and location.exists()
            state = os.stat(location).st_mtime_ns if timed else _content(location)
            states.append((file.name, file.size, state))
    return storage.digest({}, states)[:16]


def _content(path: Path) -> str | None:
    if not path.is_file():
        return None  # the stage that reads it says so
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
