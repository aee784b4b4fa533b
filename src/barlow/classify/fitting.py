"""Fits the classifier to features, as the `svm` settings ask."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from barlow import svm
from barlow.classify.calibration import fit_temperature, spread
from barlow.classify.classifier import Classifier
from barlow.classify.familiar import Familiar
from barlow.classify.labelled import NEVER, Labelled
from barlow.classify.self_training import SelfTraining, may_help
from barlow.classify.space import sample_rows
from barlow.core.storage import Stored
from barlow.svm.normaliser import Normaliser

if TYPE_CHECKING:
    from barlow.config import SvmSettings
    from barlow.features import Features

_C_WITHOUT_SEARCH = 1.0  # for one image of each class, which any C separates
_LEAST_FOR_SCALE, _MOST_FOR_SCALE = 50, 2000


@dataclass(frozen=True)
class SearchResult(Stored):
    kind: ClassVar[str] = "search"

    c: float
    accuracy: float | None  # None if no image could be held out
    at_edge: bool
    trials: list[dict[str, Any]]  # the fields of svm.search.Trial but confusion; in order of C
    confusions: np.ndarray  # (trials, K, K); rows are the truth
    # The training images that were held out (M,), ascending, and their scores at this C (M, K).
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    scores: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    # If so, the accuracy and the scores are self-training's. C and the trials stay the plain SVM's.
    self_trained: bool = False


class Fitter:
    """The search and the fit see the same seeded share of the labelled training images."""

    def __init__(self, train: Features, settings: SvmSettings, seed: int, device: str) -> None:
        self.train, self.settings, self.seed, self.device = train, settings, seed, device
        self.labelled = Labelled.of(train, settings, seed)
        self.rows = self.labelled.rows

    def normaliser(self) -> Normaliser:
        """From the unlabelled images too, as a few labelled ones give wild deviations."""
        return Normaliser.fit(self.train.values)

    def search(self, *, progress: bool = False) -> SearchResult:
        """For C, and then for whether the unlabelled images help."""
        return self.with_self_training(self.search_c(progress=progress))

    def search_c(self, *, progress: bool = False) -> SearchResult:
        from barlow.svm.search import log_grid

        settings, splits = self.settings, self.labelled.splits()
        if not splits:
            return SearchResult(_C_WITHOUT_SEARCH, None, False, [], np.zeros((0, 0, 0)))
        search = svm.MulticlassSVMCV(
            cv=splits,
            max_trials=settings.max_trials,
            class_weight=settings.class_weight,
            refit=False,
            progress=progress,
            device=self.device,
        )
        if settings.c_range != "auto":
            search.Cs = log_grid(*settings.c_range, settings.max_trials)
        search.fit(self.train.values_at(self.rows), self.labelled.labels)
        trials = [dict(vars(trial)) for trial in search.trials_]
        confusions = np.stack([trial.pop("confusion") for trial in trials])
        accuracy = next(trial.accuracy for trial in search.trials_ if trial.c == search.C_)
        order = search.held_out_rows_.argsort()
        held_out = self.rows[search.held_out_rows_[order]], search.held_out_scores_[order]
        return SearchResult(search.C_, accuracy, search.at_edge_, trials, confusions, *held_out)

    def with_self_training(self, plain: SearchResult) -> SearchResult:
        """The same folds decide. A held-out image and its relatives teach nothing in theirs."""
        if self.settings.self_training != "auto" or not may_help(self.train, self.labelled):
            return plain
        labelled, teaching = self.labelled, self._self_training
        scores = np.zeros((len(self.rows), len(self.train.classes)))
        for fitted, held in labelled.splits():
            scores[held] = teaching.held_out_scores(fitted, held)
        held_out = labelled.folds != NEVER
        if not held_out.any():
            return replace(plain, self_trained=True)
        scores, labels = scores[held_out], labelled.labels[held_out]
        right, plain_right = (each.argmax(1) == labels for each in (scores, plain.scores))
        if not teaching.is_better(right, plain_right, labels):
            return plain
        return replace(plain, accuracy=float(right.mean()), scores=scores, self_trained=True)

    @cached_property
    def _self_training(self) -> SelfTraining:
        return SelfTraining(self.train, self.labelled, self.settings, self.seed, self.device)

    def classifier(self, normaliser: Normaliser, search: SearchResult) -> Classifier:
        """With its confidence."""
        bare, train = self.bare_classifier(normaliser, search), self.train
        temperature = fit_temperature(search.scores, train.labels[search.rows])
        if len(rows := self._rows_for_scale(bare, search)):
            temperature *= spread(bare.scores(train.values[rows])) / spread(search.scores)
        familiar = Familiar.fit(train.values, train.groups, self.seed)
        return replace(bare, temperature=temperature, familiar=familiar)

    def _rows_for_scale(self, bare: Classifier, search: SearchResult) -> np.ndarray:
        """Where to compare the size of the final fit's scores with the folds', if anywhere.

        Its own labelled images would overstate it. They serve only for least-squares weights,
        whose size is arbitrary.
        """
        rows = np.setdiff1d(np.arange(len(self.train.labels)), self.rows)
        if len(rows) < _LEAST_FOR_SCALE or not len(search.rows):
            flat = any(trial["least_squares"] for trial in search.trials if trial["c"] == search.c)
            rows = search.rows if flat or bare.fit["least_squares"] else rows[:0]
        return np.asarray(rows[sample_rows(len(rows), _MOST_FOR_SCALE, self.seed)])

    def bare_classifier(self, normaliser: Normaliser, search: SearchResult) -> Classifier:
        """One that only scores."""
        train, rows, taught = self.train, self.rows, 0
        if search.self_trained:
            fitted, taught = self._self_training.fit(np.arange(len(rows)))
            space = self._self_training.space
            normaliser, weights = space.normaliser, fitted.coef_ @ space.axes.T
        else:
            fitted = svm.MulticlassSVM(
                search.c, class_weight=self.settings.class_weight, device=self.device
            ).fit(normaliser(train.values_at(rows)), train.labels[rows])
            weights = fitted.coef_
        fit = {
            "c": fitted.C,
            "duality_gap": fitted.duality_gap_,
            "converged": fitted.converged_,
            "least_squares": fitted.least_squares_,
            "labelled_images": len(rows),
            "self_trained_images": taught,
        }
        return Classifier(
            normaliser.mean,
            normaliser.gain,
            weights,
            fitted.intercept_,
            train.classes,
            train.encoder,
            fit,
            train.readout,
        )

    def fit(self, *, progress: bool = False) -> tuple[Classifier, SearchResult]:
        search = self.search(progress=progress)
        return self.classifier(self.normaliser(), search), search
