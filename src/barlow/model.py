"""A trained model: encoder, normaliser and SVM, from its folder alone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from barlow.classify.classifier import Classifier
from barlow.classify.seen import Seen
from barlow.config import Readout
from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.core.hardware import choose_device
from barlow.encoder.embedding import Embedder
from barlow.encoder.encoder import ENCODER_FILE, Encoder
from barlow.images.given import GivenImages, decoded_pieces
from barlow.pretrain.runs import RunFolder

if TYPE_CHECKING:
    from barlow.classify.auditing import Finding
    from barlow.collection import Collection

MODEL_FILE = "model.safetensors"
_CLASSIFIER_FILE = "classifier.safetensors"  # beside the encoder's, in format version 1


@dataclass(frozen=True)
class Prediction:
    """A classifier that barlow 0.1.0 fitted gives None for the last two."""

    name: str  # of the class
    confidence: float | None
    unfamiliar: bool | None  # the image is unlike the training images, so trust neither


class Model:
    """Its methods take one image or many: paths, PIL images, or uint8 arrays or tensors."""

    def __init__(
        self,
        encoder: Encoder,
        classifier: Classifier | None,
        device: str = "auto",
        seen: Seen | None = None,
    ) -> None:
        if not isinstance(classifier, Classifier):
            classifier = None
        elif classifier.readout:
            encoder = encoder.with_readout(Readout(**classifier.readout))
        self.encoder, self._classifier, self.device = encoder, classifier, device
        self.seen = seen

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str = "auto") -> Model:
        """From a model's folder, a run's folder, or the file of a model or an encoder."""
        choose_device(device)
        path = Path(folder).expanduser()
        if (run := RunFolder(path)).exists():
            return cls(Encoder.from_arrays(*run.newest_encoder()), None, device)
        files = [each for each in (path, path / MODEL_FILE, path / ENCODER_FILE) if each.is_file()]
        if not files:
            raise BarlowError(
                f"{path} holds no {MODEL_FILE}. Give a model's folder: a project has one for each "
                "recipe, in data/06_models."
            )
        if storage.kind_of(files[0]) != "model":
            return cls(*_read_pair(files[0]), device)
        arrays, details = storage.read(files[0], "model")
        encoder = Encoder.from_arrays(storage.section("encoder", arrays), details["encoder"])
        fitted = storage.section("classifier", arrays)
        classifier = Classifier.from_arrays(fitted) if fitted else None
        seen = storage.section(Seen.kind, arrays)
        return cls(encoder, classifier, device, Seen.from_arrays(seen) if seen else None)

    def save(
        self, folder: str | os.PathLike[str], *, before_replacing: Callable[[], None] = lambda: None
    ) -> None:
        """As one file, so that the folder changes from one whole model to the next."""
        folder = Path(folder).expanduser()
        arrays = storage.nest("encoder", self.encoder.as_arrays())
        if self.has_classifier:
            arrays |= storage.nest("classifier", self.classifier.as_arrays())
        if self.seen:
            arrays |= storage.nest(Seen.kind, self.seen.as_arrays())
        details = {
            "encoder": self.encoder.details(),
            "fingerprint": self.fingerprint,
            "has_classifier": self.has_classifier,
        }
        with storage.replacing(folder / MODEL_FILE) as partial:
            storage.write_unguarded(partial, "model", arrays, details)
            before_replacing()
        if (folder / _CLASSIFIER_FILE).exists():
            for name in (ENCODER_FILE, _CLASSIFIER_FILE):
                (folder / name).unlink(missing_ok=True)

    @cached_property
    def fingerprint(self) -> str:
        fitted = self._classifier.as_arrays() if self._classifier else {}
        return storage.digest(fitted, self.encoder.fingerprint)[:16]

    @property
    def has_classifier(self) -> bool:
        return self._classifier is not None

    @property
    def has_confidence(self) -> bool:
        return self._classifier is not None and self._classifier.temperature is not None

    @cached_property
    def classifier(self) -> Classifier:
        if self._classifier is None:
            raise BarlowError(
                "This model has an encoder but no classifier, so it can only embed. Run the whole "
                "pipeline on labelled images to predict."
            )
        self._classifier.check_encoder(self.encoder.fingerprint)
        return self._classifier

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes

    def embed(self, images: GivenImages, *, skipped: dict[int, str] | None = None) -> np.ndarray:
        """Features, float32 (N, F).

        An unreadable image is an error, unless `skipped` is given: it is then left out, and the
        reason is put there under the image's position.
        """
        return np.concatenate(list(self._embed_pieces(images, skipped)))

    def predict(self, images: GivenImages, *, skipped: dict[int, str] | None = None) -> list[str]:
        """A class name for each image. `skipped` is as in `embed`."""
        classifier = self.classifier
        pieces = map(classifier.scores, self._embed_pieces(images, skipped))
        return [classifier.classes[best] for scores in pieces for best in scores.argmax(1)]

    def predict_proba(
        self, images: GivenImages, *, skipped: dict[int, str] | None = None
    ) -> np.ndarray:
        """Calibrated probabilities (N, K), in the order of `classes`."""
        pieces = map(self.classifier.probabilities, self._embed_pieces(images, skipped))
        return np.concatenate(list(pieces))

    def predictions(
        self, images: GivenImages, *, skipped: dict[int, str] | None = None
    ) -> list[Prediction]:
        """Each image's class, with its confidence and whether the image is unfamiliar."""
        if not self.has_confidence:
            return [Prediction(name, None, None) for name in self.predict(images, skipped=skipped)]
        found, (_, familiar) = [], self.classifier.confidence()
        for values in self._embed_pieces(images, skipped):
            chances, marks = self.classifier.probabilities(values), familiar.is_unfamiliar(values)
            found += [
                Prediction(self.classes[each.argmax()], float(each.max()), bool(mark))
                for each, mark in zip(chances, marks, strict=True)
            ]
        return found

    def suggest(
        self,
        images: GivenImages,
        n: int = 50,
        labels: Any = None,
        groups: Any = None,
        *,
        seed: int = 0,
    ) -> list[int]:
        """The positions of up to `n` images that are most worth labelling.

        `labels` has a label or None for each image. Images with one value in `groups` are related.
        """
        return self._collection(images, labels, groups).suggest(n, seed)

    def audit(
        self, images: GivenImages, labels: Any = None, groups: Any = None, *, seed: int = 0
    ) -> list[Finding]:
        """Likely wrong labels, near copies and outliers, worst first."""
        return self._collection(images, labels, groups).audit(seed)

    def similar(
        self, image: GivenImages, images: GivenImages, n: int = 10
    ) -> list[tuple[int, float]]:
        """The positions of the image's `n` nearest among `images`, each with its similarity."""
        return self._collection(images).similar(self.embed(image), n)

    def evaluate(self, images: GivenImages, labels: Any, groups: Any = None) -> dict[str, Any]:
        """The metrics of `barlow evaluate`, with positions in place of files."""
        return self._collection(images, labels, groups).evaluate()

    def _collection(self, images: GivenImages, *described: Any) -> Collection:
        from barlow.collection import Collection

        return Collection.of(self, images, *described)

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.encoder, self.device)

    def _embed_pieces(
        self, images: GivenImages, skipped: dict[int, str] | None
    ) -> Iterator[np.ndarray]:
        return map(self.embedder, decoded_pieces(images, self.encoder.decoding, skipped))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "embedder"}


def _read_pair(path: Path) -> tuple[Encoder, Classifier | None]:
    """An encoder's file, with the classifier that format version 1 kept beside it."""
    encoder, beside = Encoder.load(path), path.with_name(_CLASSIFIER_FILE)
    if not beside.is_file() or storage.kind_of(beside) != Classifier.kind:
        return encoder, None
    classifier = Classifier.load(beside)
    if storage.header_of(path)["sha256"].startswith(classifier.encoder):  # its fingerprint then
        classifier = replace(classifier, encoder=encoder.fingerprint)
    return encoder, classifier
