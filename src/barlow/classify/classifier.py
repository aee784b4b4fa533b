"""A fitted normaliser and linear SVM, as stored in a model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from barlow.classify.calibration import probabilities
from barlow.classify.familiar import Familiar
from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.core.storage import Stored


def linear_scores[Array](features: Any, mean: Array, weights: Array, intercepts: Array) -> Any:
    """(N, F) -> (N, K), with the three of `Classifier.folded`."""
    return (features - mean) @ weights + intercepts


@dataclass(frozen=True)
class Classifier(Stored):
    kind: ClassVar[str] = "classifier"

    mean: np.ndarray  # (F,), the normaliser's
    gain: np.ndarray  # (F,)
    weights: np.ndarray  # (K, F), on normalised features
    intercepts: np.ndarray  # (K,)
    classes: list[str]
    encoder: str  # the fingerprint of the encoder whose features it was fitted to
    fit: dict[str, Any]  # c, duality_gap, converged, least_squares, and counts of images
    readout: dict[str, Any] | None = None  # that encoder's; format version 1 lacks it
    temperature: float | None = None  # it lacks these too
    familiar: Familiar | None = None

    def folded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean (F,), the weights with the gain in them (F, K), and the intercepts (K,)."""
        return self.mean, (self.weights * self.gain).T, self.intercepts

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(N, F) -> (N, K)."""
        folded, pieces = self.folded(), np.array_split(features, 1 + features.size // 2**20)
        return np.concatenate([linear_scores(piece, *folded) for piece in pieces])

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """(N, F) -> (N, K)."""
        return probabilities(self.scores(features), self.confidence()[0])

    def confidence(self) -> tuple[float, Familiar]:
        if self.temperature is None or self.familiar is None:
            raise BarlowError(
                "This classifier was fitted by barlow 0.1.0, so it has no confidence. Run its "
                "recipe again, which only refits it."
            )
        return self.temperature, self.familiar

    def as_arrays(self) -> dict[str, np.ndarray]:
        if self.familiar is None:
            return super().as_arrays()
        nested = storage.nest(Familiar.kind, self.familiar.as_arrays())
        return replace(self, familiar=None).as_arrays() | nested

    @classmethod
    def from_arrays(cls, arrays: storage.Arrays) -> Self:
        own = super().from_arrays({name: arrays[name] for name in arrays if "." not in name})
        nested = storage.section(Familiar.kind, arrays)
        return replace(own, familiar=Familiar.from_arrays(nested)) if nested else own

    def check_encoder(self, fingerprint: str) -> None:
        if fingerprint != self.encoder:
            raise BarlowError(
                "The classifier was fitted to another encoder's features. Run the whole pipeline "
                "again to refit it."
            )
