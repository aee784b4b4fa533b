"""The sample of a large training set on which the untrained encoder is measured."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from barlow.images.folds import labelled_rows, stratified_share
from barlow.images.imageset import UNLABELLED, Listing, Pixels

if TYPE_CHECKING:
    from barlow.config import SvmSettings
    from barlow.features import Features

MAX_UNSAMPLED_COUNT = 10_000
_SAMPLE_COUNT = 5_000  # of the labelled images, and again of the unlabelled ones


@dataclass(frozen=True)
class BaselineSample:
    """Accuracy depends on the number of labels, so compare only fits to the same sample."""

    indices: np.ndarray  # ascending, into the training images
    settings: SvmSettings  # for a fit to the sample
    is_complete: bool  # the sample is the whole training set

    @classmethod
    def select(cls, train: Listing | Features, settings: SvmSettings, seed: int) -> BaselineSample:
        """Stratified by class, with related images kept together."""
        labels, groups = train.labels, train.groups
        if len(labels) <= MAX_UNSAMPLED_COUNT:
            return cls(np.arange(len(labels)), settings, is_complete=True)
        labeled = labelled_rows(labels, groups, settings.label_fraction, seed)
        if len(labeled) > _SAMPLE_COUNT:
            fraction = settings.label_fraction * _SAMPLE_COUNT / len(labeled)
            labeled = labelled_rows(labels, groups, fraction, seed)
        unlabeled = np.flatnonzero(labels == UNLABELLED)
        if len(unlabeled) > _SAMPLE_COUNT:
            fraction = _SAMPLE_COUNT / len(unlabeled)
            mask = stratified_share(labels[unlabeled], groups[unlabeled], fraction, seed)
            unlabeled = unlabeled[mask]
        indices = np.union1d(labeled, unlabeled)
        return cls(indices, settings.changed(label_fraction=1.0), is_complete=False)

    def select_pixels(self, pixels: Pixels) -> Pixels:
        if self.is_complete:
            return pixels
        return Pixels(pixels.values[self.indices], pixels.hashes[self.indices], pixels.decoding)

    def select_listing(self, train: Listing) -> Listing:
        labels, groups, hashes = (
            column[self.indices] for column in (train.labels, train.groups, train.hashes)
        )
        return Listing(labels, groups, hashes, self._select_ids(train), train.classes)

    def select_features(self, train: Features) -> Features:
        return replace(
            train,
            values=train.values_at(self.indices),
            labels=train.labels[self.indices],
            groups=train.groups[self.indices],
            ids=self._select_ids(train),
        )

    def _select_ids(self, train: Listing | Features) -> list[str]:
        return [train.ids[index] for index in self.indices]
