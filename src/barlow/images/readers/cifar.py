"""The University of Toronto's CIFAR-10 and CIFAR-100 files, python and binary versions."""

import codecs
import io
import pickle
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from barlow.core.errors import BarlowError
from barlow.images.readers.files import File
from barlow.images.readers.records import Record

_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")
_NAMES = {"batches.meta", "batches.meta.txt", "meta", "fine_label_names.txt"}
_IMAGE_BYTES = 3 * 32 * 32


class CifarReader:
    """Takes the files in any order, so labels are numbers until `name_classes`."""

    def __init__(self) -> None:
        self.classes: list[str] = []

    @staticmethod
    def accepts(file: File) -> bool:
        return file.base in _NAMES or _BATCH.fullmatch(file.base) is not None

    def read(self, file: File) -> Iterator[tuple[Record, np.ndarray]]:
        content = file.read()
        try:
            if file.base in _NAMES:
                self.classes = _class_names(content, text=file.suffix == ".txt")
                return
            if file.suffix == ".bin":
                label_bytes = 1 if "batch" in file.base else 2  # CIFAR-100: coarse, then fine
                rows = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + _IMAGE_BYTES)
                planes, labels = rows[:, label_bytes:], rows[:, label_bytes - 1].tolist()
            else:
                batch = _unpickle(content)
                planes = np.frombuffer(batch["data"].buffer, np.uint8).reshape(-1, _IMAGE_BYTES)
                labels = batch.get("labels") or batch["fine_labels"]
            pixels = planes.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1)
        except Exception as error:  # a damaged pickle can raise almost anything
            raise BarlowError(
                f"{file.name} is not a valid CIFAR file ({error}). Download it again."
            ) from error
        name = file.base.removesuffix(".bin")
        split = "test" if name.startswith("test") else "train"
        for row, label in enumerate(labels):
            yield Record(f"{name}/{row:05}", split, str(label)), pixels[row]

    def name_classes(self, records: list[Record]) -> None:
        if not self.classes:
            raise BarlowError(
                "The CIFAR batches have no class names beside them. Set data.source to the whole "
                "archive, or to the folder with batches.meta."
            )
        names = {str(number): name for number, name in enumerate(self.classes)}
        for record in records:
            if record.label not in names:
                raise BarlowError(
                    f"{record.id} has label {record.label}, but there are {len(names)} classes. "
                    "Download the files again."
                )
            record.label = names[record.label]


def _class_names(content: bytes, *, text: bool) -> list[str]:
    if text:
        return content.decode().split()
    meta = _unpickle(content)
    return [_text(name) for name in meta.get("label_names") or meta["fine_label_names"]]


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


class _Inert:
    """Stands in for NumPy's classes in a pickle, and keeps only an array's bytes."""

    def __init__(self, *arguments: Any) -> None:
        self.buffer = arguments[0] if arguments else None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.buffer = state[-1]


class _DataOnlyUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        array_parts = ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if module.partition(".")[0] == "numpy" and name in array_parts:
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _: codecs.latin_1_encode(text)[0]
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


def _unpickle(content: bytes) -> dict[str, Any]:
    loaded = _DataOnlyUnpickler(io.BytesIO(content), encoding="bytes").load()
    return {_text(key): value for key, value in loaded.items()}
