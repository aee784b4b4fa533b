"""Recognises a project's folder."""

import tomllib
from contextlib import suppress
from pathlib import Path


def project_above(place: Path) -> Path | None:
    """The project at or above an absolute path."""
    for folder in (place, *place.parents):
        with suppress(OSError, ValueError):  # there is none, or it is another tool's and broken
            tools = tomllib.loads((folder / "pyproject.toml").read_text("utf-8")).get("tool", {})
            if tools.get("kedro", {}).get("package_name") == "barlow":
                return folder
    return None
