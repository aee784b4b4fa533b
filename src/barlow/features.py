"""An encoder's features for a set of images, with their labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from barlow.core.errors import BarlowError
from barlow.core.storage import Stored

if TYPE_CHECKING:
    from barlow.encoder.embedding import Embeddings
    from barlow.encoder.encoder import Encoder
    from barlow.images.imageset import Listing


@dataclass(frozen=True)
class Features(Stored):
    kind: ClassVar[str] = "features"

    values: np.ndarray  # float32 (N, F)
    labels: np.ndarray  # as in `Listing`
    groups: np.ndarray
    ids: list[str]
    classes: list[str]
    encoder: str  # its fingerprint
    readout: dict[str, Any] | None = None  # the encoder's; format version 1 lacks it

    @classmethod
    def of(cls, encoder: Encoder, embeddings: Embeddings, listing: Listing) -> Features:
        if not np.array_equal(embeddings.hashes, listing.hashes):
            raise BarlowError("The stored features are of other images. Run the whole pipeline.")
        return cls(
            embeddings.values(encoder.readout),
            listing.labels,
            listing.groups,
            listing.ids,
            listing.classes,
            encoder.fingerprint,
            encoder.readout.model_dump(mode="json"),
        )

    def values_at(self, rows: np.ndarray) -> np.ndarray:
        """For ascending rows. Copies nothing when they are all the rows."""
        return self.values if len(rows) == len(self.values) else self.values[rows]
