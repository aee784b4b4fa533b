"""Decoded images. Pixels and labels are stored apart, so that a label never touches the pixels."""

from __future__ import annotations

import hashlib
import tempfile
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.images.decoding import Decoding

UNLABELLED = -1
_COPY_BYTES = 2**25


def short_hash(content: bytes) -> int:
    """As an int64."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


@dataclass(frozen=True)
class Pixels:
    """Images with no names or labels, in the order of their hashes. Memory-mapped once stored."""

    values: np.ndarray  # uint8 (N, side, side, 3)
    hashes: np.ndarray  # int64 (N,), of each image's pixels
    decoding: Decoding
    folder: Path | None = None  # where they were loaded from

    def __len__(self) -> int:
        return len(self.hashes)

    @cached_property
    def fingerprint(self) -> str:
        return storage.digest({"hashes": self.hashes})[:16]

    def save(self, folder: Path) -> None:
        index = folder / "index.safetensors"
        index.unlink(missing_ok=True)  # so that a failed save cannot pair it with new pixels
        with storage.replacing(folder / "pixels.npy") as partial, partial.open("wb") as file:
            np.save(file, self.values, allow_pickle=False)
        storage.write(index, "pixels", {"hashes": self.hashes}, asdict(self.decoding))

    @classmethod
    def load(cls, folder: Path) -> Pixels:
        arrays, details = storage.read(folder / "index.safetensors", "pixels")
        try:
            values = np.load(folder / "pixels.npy", mmap_mode="r")
        except (OSError, ValueError) as error:
            raise BarlowError(f"{folder} is damaged ({error}). Run the ingestion again.") from error
        return cls(values, arrays["hashes"], Decoding(**details), folder)

    def __reduce__(self) -> tuple[Any, ...]:
        """Worker processes map the file instead of receiving the pixels."""
        if self.folder is None:
            return Pixels, (self.values, self.hashes, self.decoding)
        return Pixels.load, (self.folder,)


@dataclass(frozen=True)
class Listing(storage.Stored):
    """What is known about each of a set of images, apart from its pixels."""

    labels: np.ndarray  # int64 (N,): an index into `classes`, or UNLABELLED
    groups: np.ndarray  # int64 (N,): the lowest hash among the images related to this one
    hashes: np.ndarray  # as in `Pixels`
    ids: list[str]
    classes: list[str]

    def __len__(self) -> int:
        return len(self.ids)

    def class_of(self, row: int) -> str:
        """Empty for none."""
        return "" if self.labels[row] == UNLABELLED else self.classes[self.labels[row]]

    def listing(self) -> Listing:
        return Listing(*(getattr(self, each.name) for each in fields(Listing)))


@dataclass(frozen=True)
class ImageSet(Listing):
    pixels: np.ndarray
    decoding: Decoding

    @classmethod
    def join(cls, pixels: Pixels, listing: Listing) -> ImageSet:
        if not np.array_equal(pixels.hashes, listing.hashes):
            raise BarlowError("The stored labels are of other images. Run the ingestion again.")
        return cls(**vars(listing), pixels=pixels.values, decoding=pixels.decoding)

    def pixels_alone(self) -> Pixels:
        return Pixels(self.pixels, self.hashes, self.decoding)

    def in_order(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """The rows of this mask by hash, an order that no file name or label can change."""
        rows = np.lexsort((np.array(self.ids), self.hashes))
        return rows if chosen is None else rows[chosen[rows]]

    def take(self, rows: np.ndarray, scratch: Path | None = None) -> ImageSet:
        """These rows. With a folder, they go to a temporary file and need not fit in memory."""
        if scratch is None or not len(rows):
            pixels = np.asarray(self.pixels[rows])
        else:
            with tempfile.TemporaryFile(dir=scratch) as file:
                pieces = 1 + len(rows) * self.pixels[0].nbytes // _COPY_BYTES
                for piece in np.array_split(rows, pieces):
                    file.write(self.pixels[piece].tobytes())
                file.flush()
                pixels = np.memmap(file, np.uint8, "r", shape=(len(rows), *self.pixels.shape[1:]))
        by_row = self.labels[rows], self.groups[rows], self.hashes[rows]
        ids = [self.ids[row] for row in rows]
        return ImageSet(*by_row, ids, self.classes, pixels, self.decoding)


@dataclass(frozen=True)
class Labels:
    """Both splits' listings, and what was left out of them."""

    kind: ClassVar[str] = "labels"

    train: Listing
    test: Listing  # all labelled; it may be empty
    skipped: dict[str, str]  # the reason, by file name
    warnings: list[str] = field(default_factory=list)  # doubts about the source, as sentences

    @property
    def leaks(self) -> np.ndarray:
        """A mask of the test images that are related to a training image."""
        return np.isin(self.test.groups, self.train.groups)

    def summary(self) -> dict[str, Any]:
        sides = {"train": self.train, "test": self.test}
        identity = {name: np.stack([side.hashes, side.labels]) for name, side in sides.items()}
        return {
            "train_images": len(self.train),
            "test_images": len(self.test),
            "unlabelled_images": int((self.train.labels == UNLABELLED).sum()),
            "classes": len(self.train.classes),
            "skipped_files": len(self.skipped),
            "test_images_also_in_train": int(self.leaks.sum()),
            "fingerprint": storage.digest(identity)[:16],
        }

    def save(self, path: Path) -> None:
        arrays = {"notes": storage.pack([self.skipped, self.warnings])}
        for name, side in (("train", self.train), ("test", self.test)):
            arrays |= storage.nest(name, side.listing().as_arrays())
        storage.write(path, self.kind, arrays, {})

    @classmethod
    def load(cls, path: Path) -> Labels:
        arrays, _ = storage.read(path, cls.kind)
        train, test = (Listing.from_arrays(storage.section(n, arrays)) for n in ("train", "test"))
        return Labels(train, test, *storage.unpack(arrays["notes"]))


@dataclass(frozen=True)
class Images(Labels):
    """Pixels and labels together. It is stored as its three parts."""

    train: ImageSet
    test: ImageSet

    @classmethod
    def join(cls, train: Pixels, test: Pixels, labels: Labels) -> Images:
        sides = ImageSet.join(train, labels.train), ImageSet.join(test, labels.test)
        return cls(*sides, labels.skipped, labels.warnings)

    @classmethod
    def load(cls, folder: Path) -> Images:
        train, test = Pixels.load(folder / "train"), Pixels.load(folder / "test")
        return cls.join(train, test, Labels.load(folder / "labels.safetensors"))
