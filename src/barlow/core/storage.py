"""The file format of everything that barlow stores: safetensors, versioned and checksummed."""

import filecmp
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from barlow.core.errors import BarlowError

FORMAT_VERSION = 2
Arrays = Mapping[str, np.ndarray]


class DamagedFileError(BarlowError):
    """A stored file is cut short or altered."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the final name only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        permissions = partial.stat().st_mode
        yield partial
        partial.chmod(permissions)  # safetensors would leave it readable by its owner alone
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        _move(partial, path)
    except (OSError, SafetensorError) as error:
        raise BarlowError(
            f"Could not write {path}: {error}. Free some disk space or check the folder's "
            "permissions, then run the same command again."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def _move(partial: Path, path: Path) -> None:
    try:
        partial.replace(path)
    except PermissionError as error:
        # Windows cannot replace a file that is open or memory-mapped.
        if getattr(error, "winerror", None) is None or not path.is_file():
            raise
        if not filecmp.cmp(partial, path, shallow=False):
            raise BarlowError(
                f"Could not replace {path}, which is in use. Close the notebook or program that "
                "has it open, then run the same command again."
            ) from error


def digest(arrays: Arrays, details: object = None) -> str:
    """SHA-256 of arrays and of anything that JSON can hold."""
    checksum = hashlib.sha256(json.dumps(details, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        checksum.update(f"{name}{array.dtype}{array.shape}".encode())
        checksum.update(np.ravel(array).view(np.uint8).data)
    return checksum.hexdigest()


def nest(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def section(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """The inverse of `nest`."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def pack(value: object) -> np.ndarray:
    """JSON as an array, since safetensors limits its header to 100 MB."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack(packed: np.ndarray) -> Any:
    return json.loads(packed.tobytes())


def write(path: Path, kind: str, arrays: Arrays, details: Mapping[str, Any]) -> None:
    with replacing(path) as partial:
        write_unguarded(partial, kind, arrays, details)


def write_unguarded(path: Path, kind: str, arrays: Arrays, details: Mapping[str, Any]) -> None:
    """For a path that `replacing` gave."""
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    header = {
        "kind": kind,
        "version": FORMAT_VERSION,
        "sha256": digest(arrays, details),
        "details": details,
    }
    # One key, because safetensors orders several at random and DVC compares bytes.
    save_file(arrays, path, metadata={"barlow": json.dumps(header)})


def header_of(path: Path) -> dict[str, Any]:
    with _opened(path) as (_, header):
        return header


def kind_of(path: Path) -> str:
    return str(header_of(path)["kind"])


def read(path: Path, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with _opened(path) as (file, header):
        arrays = file.get_tensors()
        found, details, checksum = header["kind"], header["details"], header["sha256"]
    if digest(arrays, details) != checksum:
        raise DamagedFileError(f"{path} is damaged: its checksum differs. Restore or rebuild it.")
    if found != kind:
        raise BarlowError(f"{path} holds '{found}', not '{kind}'. Check the path.")
    return arrays, details


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    if not path.is_file():
        raise BarlowError(f"{path} does not exist. Run the steps that make it, or `dvc pull`.")
    try:
        with safe_open(path, framework="numpy", backend="pread") as file:
            header = json.loads(file.metadata()["barlow"])
            if header["version"] > FORMAT_VERSION:
                raise BarlowError(f"{path} was written by a newer barlow. Upgrade to open it.")
            yield file, header
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise DamagedFileError(
            f"{path} is damaged or is not barlow's ({error}). Restore or rebuild it."
        ) from error


class Stored:
    """Gives a dataclass of arrays and JSON values `save` and `load`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    kind: ClassVar[str]

    def as_arrays(self) -> dict[str, np.ndarray]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return arrays | {"json": pack({key: values[key] for key in values if key not in arrays})}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        others = {name: array for name, array in arrays.items() if name != "json"}
        return cls(**others, **unpack(arrays["json"]))

    def save(self, path: str | os.PathLike[str]) -> None:
        write(Path(path), self.kind, self.as_arrays(), {})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_arrays(read(Path(path).expanduser(), cls.kind)[0])
