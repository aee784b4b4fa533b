"""Edits users' YAML files, and keeps their comments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from barlow.core import storage
from barlow.core.errors import BarlowError


def _yaml() -> YAML:
    yaml = YAML()
    yaml.width = 200
    yaml.default_flow_style = None
    return yaml


def read_yaml(path: Path) -> Any:
    """An empty mapping if there is no such file."""
    try:
        return (path.exists() and _yaml().load(path)) or {}
    except YAMLError as error:
        raise BarlowError(
            f"Cannot read {path}: {error}\nIt must be YAML, saved as UTF-8."
        ) from error


def write_yaml(path: Path, document: Any) -> None:
    with storage.replacing(path) as partial, partial.open("wb") as file:
        _yaml().dump(document, file)  # in UTF-8, whatever the locale


def update_yaml(path: Path, values: Mapping[str, Any]) -> None:
    """Makes it hold just these values."""
    write_yaml(path, _updated(read_yaml(path), values))


def _updated(document: Any, values: Mapping[str, Any]) -> Any:
    for key in set(document) - set(values):
        del document[key]
    for key, value in values.items():
        if isinstance(value, Mapping) and isinstance(document.get(key), Mapping):
            _updated(document[key], value)
        elif key not in document or document[key] != value:
            document[key] = value
    return document
