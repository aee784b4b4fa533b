"""A set of images as a finished model sees them, and the questions that can be asked of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from barlow.classify import auditing, suggesting
from barlow.core.errors import BarlowError
from barlow.evaluate.neighbours import nearest
from barlow.images.given import GivenImages, decoded_pieces, one_each
from barlow.images.groups import find_groups
from barlow.images.imageset import UNLABELLED, ImageSet, short_hash
from barlow.images.source import number_classes

if TYPE_CHECKING:
    from barlow.config import Readout
    from barlow.encoder.embedding import Embeddings
    from barlow.model import Model


@dataclass(frozen=True)
class Collection:
    """Results name images by their rows."""

    model: Model
    images: ImageSet  # decoded by the model's rule
    declared_groups: bool = False  # the groups are the user's, and not only near copies
    # Features that need not be computed again, and the readout that they were extracted for.
    earlier: Sequence[Embeddings] = field(default=(), repr=False)
    readout: Readout | None = None
    progress: bool = False

    @classmethod
    def of(
        cls, model: Model, images: GivenImages, labels: Any = None, groups: Any = None
    ) -> Collection:
        """From a Python caller's images. A label or a group may be None."""
        decoding = model.encoder.decoding
        pixels = np.concatenate(list(decoded_pieces(images, decoding)))
        if not (count := len(pixels)):
            raise BarlowError("There are no images. Give at least one.")
        given = [None] * count if labels is None else one_each(labels, count, "labels")
        classes, numbers = number_classes([None if each is None else str(each) for each in given])
        hashes = np.array([short_hash(image.tobytes()) for image in pixels])
        declared = None if groups is None else one_each(groups, count, "groups")
        found, ids = find_groups(pixels, hashes, declared, numbers), list(map(str, range(count)))
        described = ImageSet(numbers, found, hashes, ids, classes, pixels, decoding)
        return cls(model, described, groups is not None)

    def features(self, rows: np.ndarray | None = None) -> np.ndarray:
        """float32 (N, F), or just these rows of it."""
        from barlow.encoder.reuse import features_at

        rows = np.arange(len(self.images)) if rows is None else rows
        encoder, pixels = self.model.encoder, self.images.pixels_alone()
        return features_at(
            encoder, pixels, rows, self.earlier, self.readout, self.model.device, self.progress
        )

    def suggest(self, count: int, seed: int = 0, barred: np.ndarray | None = None) -> list[int]:
        """Never a labelled or held-out image, a relative of one, or one in the mask `barred`."""
        _check_count(count)
        model, images = self.model, self.images
        labelled = images.labels != UNLABELLED
        barred = np.zeros(len(images), bool) if barred is None else barred
        if model.seen:
            labelled = labelled | np.isin(images.hashes, model.seen.labelled)
            barred = barred | np.isin(images.hashes, model.seen.held_out)
        free = ~np.isin(images.groups, images.groups[labelled | barred])
        if not free.any():
            raise BarlowError(
                "Nothing is left to label: every image is labelled, a test image, or related to "
                "one of those. Add unlabelled images."
            )
        rows = images.in_order(~barred)  # so that no file's name changes the choice
        values = self.features(rows)
        sure = model.has_classifier and model.has_confidence
        doubt = suggesting.doubt_of(model.classifier, values) if sure else None
        chosen = suggesting.suggest(
            values, count, seed, free[rows], labelled[rows], images.groups[rows], doubt
        )
        return [int(row) for row in rows[chosen]]

    def audit(self, seed: int = 0) -> list[auditing.Finding]:
        images, values = self.images, self.features()
        groups = images.groups
        copies = find_groups(images.pixels, images.hashes) if self.declared_groups else groups
        return auditing.worst_first(
            auditing.wrong_labels(values, images.labels, groups, images.classes, seed)
            + auditing.duplicates(values, copies, images.hashes)
            + auditing.outliers(values, groups, seed)
        )

    def similar(self, query: np.ndarray, count: int) -> list[tuple[int, float]]:
        """The rows nearest to one image's features (1, F), each with its cosine."""
        _check_count(count)
        if len(query) != 1:
            raise BarlowError(f"There are {len(query)} images to find look-alikes of. Give one.")
        [cosines], [rows] = nearest(query, self.features(), count, torch.device("cpu"))
        return list(zip(rows.tolist(), cosines.tolist(), strict=True))

    def evaluate(self) -> dict[str, Any]:
        """The keys of `metrics.json` that are about test images, and three of its own.

        `unknown_classes` counts the images that are not scored, by class. `trained_on` has the rows
        of scored images that the model was trained on, and `unfamiliar` of those that it marks.
        """
        from barlow.evaluate.confidence import confidence_metrics
        from barlow.evaluate.metrics import answer_metrics, leak_metrics
        from barlow.evaluate.scores import Answers

        model, images, classifier = self.model, self.images, self.model.classifier
        if not images.classes:
            raise BarlowError("No image has a label, so there is nothing to score. Give labels.")
        places = {name: place for place, name in enumerate(model.classes)}
        numbers = np.array([*(places.get(name, UNLABELLED) for name in images.classes), UNLABELLED])
        labels = numbers[images.labels]
        if not len(rows := np.flatnonzero(labels != UNLABELLED)):
            raise BarlowError(
                f"The model has none of these images' classes ({', '.join(images.classes[:10])}). "
                f"Label them with its own: {', '.join(model.classes[:10])}."
            )
        values = self.features(rows)
        answers = Answers(classifier.scores(values), labels[rows], images.groups[rows], rows)
        unknown = np.sort(images.labels[(labels == UNLABELLED) & (images.labels != UNLABELLED)])
        metrics = answer_metrics(answers, model.classes) | {
            "unknown_classes": dict(Counter(images.classes[label] for label in unknown)),
            "model": model.fingerprint,
        }
        if model.seen:
            trained = np.isin(images.hashes, model.seen.trained)
            metrics["trained_on"] = rows[trained[rows]].tolist()
            metrics |= leak_metrics(answers, np.isin(answers.groups, images.groups[trained]))
        if model.has_confidence:
            temperature, familiar = classifier.confidence()
            metrics["confidence"] = confidence_metrics(answers, temperature)
            metrics["unfamiliar"] = rows[familiar.is_unfamiliar(values)].tolist()
        return metrics


def _check_count(count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise BarlowError(f"The number of images is {count!r}. Ask for a whole number, from 1.")
