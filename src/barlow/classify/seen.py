"""Which images a model has met, so that a copy of it knows without its project."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from barlow.core.storage import Stored
from barlow.images.imageset import UNLABELLED, Listing


@dataclass(frozen=True)
class Seen(Stored):
    """Hashes of pixels, from which no image or label can be had back."""

    kind: ClassVar[str] = "seen"

    trained: np.ndarray  # with a label or without
    labelled: np.ndarray  # of those
    held_out: np.ndarray

    @classmethod
    def of(cls, train: Listing, test: Listing | None = None) -> Seen:
        held_out = test.hashes if test else train.hashes[:0]
        return cls(train.hashes, train.hashes[train.labels != UNLABELLED], held_out)
