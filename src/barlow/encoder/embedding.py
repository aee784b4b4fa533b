"""Runs an encoder over many images."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.core.exactness import exact_float32
from barlow.core.hardware import Hardware
from barlow.core.progress import progress_bar
from barlow.encoder.readout import ADAPTED, assemble

if TYPE_CHECKING:
    from barlow.config import Readout
    from barlow.encoder.encoder import Encoder
    from barlow.images.imageset import Pixels

Parts = dict[str, np.ndarray]
# A batch that stays in a CPU's cache; a GPU needs more to be busy.
_BATCH_PIXELS = {"cpu": 2**16, "mps": 2**19, "cuda": 2**20}
_LEAST_BATCH = 8


class Embedder:
    """Takes uint8 (N, side, side, 3)."""

    def __init__(
        self, encoder: Encoder, device: str = "auto", readout: Readout | None = None
    ) -> None:
        self.readout = readout or encoder.readout
        self.hardware = hardware = Hardware.choose(device, self.readout.precision)
        self.extractor = encoder.extractor(self.readout).to(hardware.device)
        self.extractor.skip_repeated_stages()
        for network in self.extractor.networks.values():
            network.place(hardware.device, hardware.memory_format)
            for layer in network.backbone.modules():
                if isinstance(layer, torch.nn.Linear):  # or autocast would, for every batch
                    layer.to(hardware.dtype)
        largest_side = max(*self.extractor.sides, encoder.architecture.image_size)
        self.batch = max(_LEAST_BATCH, _BATCH_PIXELS[hardware.device.type] // largest_side**2)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """float32 (N, F)."""
        return assemble(self.parts(pixels), self.readout)

    def parts(
        self, pixels: np.ndarray, rows: np.ndarray | None = None, *, progress: bool = False
    ) -> Parts:
        """A row for every image, of which only `rows` are filled in."""
        rows = np.arange(len(pixels)) if rows is None else rows
        parts: Parts = {}
        with progress_bar("Extracting", shown=progress, total=len(rows), unit=" images") as bar:
            for start in range(0, max(1, len(rows)), self.batch):
                batch = rows[start : start + self.batch]
                # Some devices refuse an empty batch.
                images = pixels[batch] if len(batch) else np.zeros((1, *pixels.shape[1:]), np.uint8)
                for name, values in self._parts_of(np.asarray(images)).items():
                    if name not in parts:
                        parts[name] = np.empty((len(pixels), values.shape[1]), np.float32)
                    parts[name][batch] = values[: len(batch)]
                bar.update(len(batch))
        return parts

    @torch.no_grad()
    @exact_float32()
    def _parts_of(self, pixels: np.ndarray) -> Parts:
        with self.hardware.autocast():
            found = self.extractor.parts(torch.from_numpy(pixels).to(self.hardware.device))
        parts = {name: values.cpu().numpy() for name, values in found.items()}
        if not all(np.isfinite(values).all() for values in parts.values()):
            raise BarlowError(
                f"Features are not finite on {self.hardware}. Set readout.precision to float32."
            )
        return parts


@dataclass(frozen=True)
class Embeddings:
    """The parts from which any of a recipe's readouts assembles its features. No labels."""

    parts: Parts
    hashes: np.ndarray  # of the images
    made_by: str  # the fingerprint of the encoder, with the readout that the parts serve

    @classmethod
    def extract(
        cls,
        encoder: Encoder,
        readout: Readout,
        pixels: Pixels,
        device: str,
        earlier: Embeddings | None = None,
        *,
        progress: bool = False,
    ) -> Embeddings:
        """Images that `earlier` has from the same encoder are not computed again."""
        # The start is read whether or not it is used, to say what training bought.
        readout = readout.changed(encoders="both" if encoder.start else ADAPTED)
        made_by, hashes = encoder.fingerprint_with(readout), pixels.hashes
        if earlier is None or earlier.made_by != made_by:
            earlier = cls({}, hashes[:0], made_by)
        elif np.array_equal(earlier.hashes, hashes):
            return earlier
        known = np.isin(hashes, earlier.hashes)
        embedder = Embedder(encoder, device, readout)
        parts = embedder.parts(pixels.values, np.flatnonzero(~known), progress=progress)
        for name, values in earlier.parts.items():
            parts[name][known] = values[np.searchsorted(earlier.hashes, hashes[known])]
        return cls(parts, hashes, made_by)

    def values(self, readout: Readout, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return assemble({name: part[rows] for name, part in self.parts.items()}, readout)

    def save(self, path: Path) -> None:
        arrays = storage.nest("part", self.parts) | {"hashes": self.hashes}
        storage.write(path, "embeddings", arrays, {"made_by": self.made_by})

    @classmethod
    def load(cls, path: Path) -> Embeddings:
        arrays, details = storage.read(path, "embeddings")
        return cls(storage.section("part", arrays), arrays["hashes"], details["made_by"])
