"""The labelled training images that a classifier may use, and their folds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from barlow.core.errors import BarlowError
from barlow.images.folds import labelled_rows, stratified_folds

if TYPE_CHECKING:
    from barlow.config import SvmSettings
    from barlow.features import Features
    from barlow.images.imageset import Listing

NEVER = -1


@dataclass(frozen=True)
class Labelled:
    rows: np.ndarray  # ascending, into the training images
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray  # the fold in which each is held out, or NEVER

    @classmethod
    def of(cls, train: Listing | Features, settings: SvmSettings, seed: int) -> Labelled:
        rows = labelled_rows(train.labels, train.groups, settings.label_fraction, seed)
        labels, groups, classes = train.labels[rows], train.groups[rows], train.classes
        if len(classes) < 2:
            raise BarlowError(
                f"There is only one class, '{classes[0]}'. A classifier needs two: add one."
            )
        if not (counts := np.bincount(labels, minlength=len(classes))).all():
            raise BarlowError(
                f"Class '{classes[counts.argmin()]}' has no labelled training image. Label one, or "
                "raise data.fraction and svm.label_fraction."
            )
        return cls.in_folds(rows, labels, groups, settings.folds, seed)

    @classmethod
    def in_folds(
        cls, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, count: int, seed: int
    ) -> Labelled:
        folds = stratified_folds(labels, groups, count, seed)
        # A class that lies in one fold could not be learnt there, so it is never held out.
        cells = labels * count + folds
        classes = np.unique(cells) // count
        spread = np.bincount(classes)
        folds[np.isin(groups, groups[spread[labels] < 2])] = NEVER
        return cls(rows, labels, groups, folds)

    def holding_out(self, enough: int) -> Labelled:
        """With only the first folds, which hold out at least that many images if any do."""
        counts = np.bincount(self.folds[self.folds != NEVER])
        last = np.searchsorted(counts.cumsum(), enough)
        return replace(self, folds=np.where(self.folds <= last, self.folds, NEVER))

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each fold that holds anything out, the places of its training and held-out rows."""
        return [
            (np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold))
            for fold in np.unique(self.folds[self.folds != NEVER])
        ]
