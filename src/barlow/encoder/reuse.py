"""A finished model's features, taken from its recipe's embeddings wherever those have the image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from barlow.encoder.embedding import Embedder, Embeddings
from barlow.encoder.readout import ADAPTED, assemble

if TYPE_CHECKING:
    from barlow.config import Readout
    from barlow.encoder.encoder import Encoder
    from barlow.images.imageset import Pixels

_PIECE = 1024


def features_at(
    encoder: Encoder,
    pixels: Pixels,
    rows: np.ndarray,
    earlier: Sequence[Embeddings],
    recipe: Readout | None,
    device: str,
    progress: bool,
) -> np.ndarray:
    """float32 (len(rows), F). `earlier` were extracted for the `recipe`'s readout, if at all."""
    readout, hashes = encoder.readout, pixels.hashes[rows]
    values, missing = np.zeros((0, 0), np.float32), np.ones(len(rows), bool)

    def fill(places: np.ndarray, parts: dict[str, np.ndarray], at: np.ndarray) -> None:
        nonlocal values
        for start in range(0, len(places), _PIECE):
            piece = slice(start, start + _PIECE)
            found = assemble({name: parts[name][at[piece]] for name in parts}, readout)
            if not len(values):
                values = np.empty((len(rows), found.shape[1]), np.float32)
            values[places[piece]] = found
        missing[places] = False

    for each in _usable(encoder, earlier, recipe):
        places = np.flatnonzero(missing & np.isin(hashes, each.hashes))
        fill(places, each.parts, np.searchsorted(each.hashes, hashes[places]))
    if len(places := np.flatnonzero(missing)):
        parts = Embedder(encoder, device).parts(pixels.values, rows[places], progress=progress)
        fill(places, parts, rows[places])
    return values


def _usable(
    encoder: Encoder, earlier: Sequence[Embeddings], recipe: Readout | None
) -> list[Embeddings]:
    """The recipe may have changed since the model was made, so only its open choices are taken."""
    if recipe is None or not earlier:
        return []
    own = encoder.readout
    if (own.mirror and not recipe.mirror) or (own.colour and not recipe.colour):
        return []
    encoders = "both" if encoder.start else ADAPTED
    asked = own.changed(mirror=recipe.mirror, colour=recipe.colour, encoders=encoders)
    made_by = encoder.fingerprint_with(asked)
    return [each for each in earlier if each.made_by == made_by]
