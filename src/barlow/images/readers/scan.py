"""One pass over a source's files, each handed to the reader that its name calls for."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from barlow.core.errors import BarlowError
from barlow.core.spreadsheets import printable
from barlow.images import decoding
from barlow.images.imageset import short_hash
from barlow.images.readers.cifar import CifarReader
from barlow.images.readers.exclusion import Exclusion
from barlow.images.readers.files import TABLE_SUFFIXES, File, is_archive, list_files
from barlow.images.readers.parquet import ParquetReader
from barlow.images.readers.records import Notes, Record

if TYPE_CHECKING:
    from barlow.config import DataSettings

FILES, PARQUET, BATCHES = "image files", "parquet", "CIFAR batches"
_SIDE_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".lst", ".json", ".xml", ".yaml", ".yml", ".cls")
_ADVICE = {
    **dict.fromkeys((".xls", ".ods", ".numbers"), "a spreadsheet; for labels, save it as .xlsx"),
    **dict.fromkeys(
        (".npz", ".npy", ".mat", ".h5", ".hdf5"),
        "arrays, which are not read; save images as PNG files and labels as a CSV file",
    ),
}


class Scan:
    """Keeps the side files as it goes, since a tar archive can be read only from its start."""

    def __init__(self, paths: list[Path], settings: DataSettings) -> None:
        self.paths = paths
        self.records: list[Record] = []  # of what `images` has yielded
        self.absent: list[Record] = []  # images that are left out, though tables may name them
        self.side_files: dict[str, str | bytes] = {}  # the path or the content, by name
        self.opaque: list[str] = []  # files that may hold labels in a form that we do not read
        self.notes = Notes()
        self.formats: dict[str, str] = {}  # the first file of each
        self._exclusion = Exclusion(settings.exclude)
        self._cifar = CifarReader()
        self._parquet = ParquetReader(settings.label_column, settings.group_column)

    def entries(self) -> Iterator[tuple[Record, File | bytes | np.ndarray]]:
        """Every image. A file has not been read yet."""
        if not self.paths:
            yield from _digits()
        for path in self.paths:
            for file in list_files(path):
                yield from self._read(file)

    def images(self) -> Iterator[tuple[bytes | np.ndarray, int]]:
        """Every image with its size in bytes. A file is read once, for its key and its pixels."""
        for record, entry in self.entries():
            image = self._content(entry) if isinstance(entry, File) else entry
            if image is None:
                self.absent.append(record)
                continue
            stored = image if isinstance(image, bytes) else image.tobytes()
            record.key = short_hash(stored)
            self.records.append(record)
            yield image, len(stored)

    def finish(self) -> None:
        """Settle the labels that came with the images."""
        if BATCHES in self.formats:
            self._cifar.name_classes(self.records)
        if PARQUET in self.formats:
            self._parquet.check_labels(self.records, self.notes)
        elif FILES not in self.formats:
            self.notes.origins.append("the data set itself")
        for text in self._exclusion.unmatched:
            self.notes.warnings.append(
                f"--exclude '{printable(text)}' (data.exclude) matches nothing. Paths start inside "
                f"the source, as in '{self.records[0].file}'."
            )

    def _content(self, file: File) -> bytes | None:
        try:
            content = file.content()
            if content is not None:
                return Path(content).read_bytes() if isinstance(content, str) else content
            self.notes.unreadable[file.name] = "a link inside an archive; unpack the archive"
        except OSError as error:
            self.notes.unreadable[file.name] = error.strerror or str(error)
        return None

    def _read(self, file: File) -> Iterator[tuple[Record, File | bytes | np.ndarray]]:
        name, suffix = printable(file.name), file.suffix
        is_image = suffix in decoding.SUFFIXES
        if (text := self._exclusion.matching(file.name)) is not None:
            self.notes.skipped[name] = f"excluded by '{printable(text)}'"
            if is_image:
                self.absent.append(Record(name))
        elif is_image and name != file.name:
            self.notes.unreadable[name] = "its name is not UTF-8; rename it, or its folder"
        elif is_image:
            self._expect_only(FILES, name)
            yield Record(name), file
        elif self._cifar.accepts(file):
            self._expect_only(BATCHES, name)
            yield from self._cifar.read(file)
        elif suffix == ".parquet":
            self.notes.skipped[name] = "a parquet file without images"
            for record, encoded in self._parquet.read(File(name, file.size, file.content)):
                self._expect_only(PARQUET, name)
                self.notes.skipped.pop(name, None)
                yield record, encoded
            if name in self.notes.skipped:
                self.opaque.append(name)
        elif is_archive(name):
            self.notes.skipped[name] = "an archive; to read it, name it as the source"
        else:
            self.notes.skipped[name] = _ADVICE.get(suffix, "not named as an image")
            if suffix in _ADVICE:
                self.opaque.append(name)
            elif suffix in _SIDE_SUFFIXES and file.size:
                self.side_files[name] = file.content() or b""

    def _expect_only(self, kind: str, name: str) -> None:
        self.formats.setdefault(kind, name)
        if len(self.formats) > 1:
            mixed = " and ".join(f"{kind} ({name})" for kind, name in self.formats.items())
            raise BarlowError(
                f"The source mixes {mixed}. Name one of them as the source, or leave the other "
                "out with --exclude (data.exclude)."
            )


def _digits() -> Iterator[tuple[Record, np.ndarray]]:
    """scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak, UCI)."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    for row, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        yield Record(f"{row:04}", label=str(label)), (image * 255 / 16).round().astype(np.uint8)
