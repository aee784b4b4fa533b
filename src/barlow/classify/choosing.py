"""Lets cross-validation on the training labels settle a readout's open choices.

Ridge regression stands in for the SVM, because it is a hundred times as fast, and its squared
error tells candidates apart with far fewer labels than a count of mistakes does.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch

from barlow.classify.labelled import NEVER, Labelled
from barlow.encoder.readout import open_choices, settled
from barlow.svm.normaliser import Normaliser

if TYPE_CHECKING:
    from barlow.config import Readout, SvmSettings
    from barlow.encoder.embedding import Embeddings
    from barlow.encoder.encoder import Encoder
    from barlow.images.imageset import Listing

_MOST_ROWS = 3000
_PENALTIES = (0.03, 0.3, 3)  # beside a kernel whose diagonal averages 1
# A change must lower the error by this many standard errors, and by this share.
_CLEAR_ERRORS, _CLEAR_SHARE = 2, 0.02


def choose_readout(
    encoder: Encoder,
    readout: Readout,
    embeddings: Embeddings,
    train: Listing,
    settings: SvmSettings,
    seed: int,
) -> Encoder:
    """The encoder with the readout that suits these labels. Each choice is tried in turn."""
    has_start = bool(encoder.start)
    best = settled(readout, has_start=has_start)
    choices = open_choices(readout, has_start=has_start)
    changes = [{name: value} for name, values in choices.items() for value in values[1:]]
    if changes and train.classes:
        sample = _sample(Labelled.of(train, settings, seed), seed)
        if len(np.unique(sample.groups[sample.folds != NEVER])) > 2:
            least = _errors(embeddings.values(best, sample.rows), sample)
            for change in changes:
                errors = _errors(embeddings.values(best.changed(**change), sample.rows), sample)
                if _clearly_lower(errors, least):
                    best, least = best.changed(**change), errors
    return encoder.with_readout(best)


def _sample(labelled: Labelled, seed: int) -> Labelled:
    """As equal a number of each class as there are labels for."""
    shuffled = np.random.default_rng(seed).permutation(len(labelled.rows))
    by_class = shuffled[labelled.labels[shuffled].argsort(kind="stable")]
    labels = labelled.labels[by_class]
    rank = np.arange(len(labels)) - np.searchsorted(labels, labels)
    kept = np.sort(by_class[rank.argsort(kind="stable")[:_MOST_ROWS]])
    return Labelled(*(values[kept] for values in vars(labelled).values()))


def _errors(features: np.ndarray, sample: Labelled) -> np.ndarray:
    """Each held-out group's squared error, with the classes weighted equally."""
    values = torch.from_numpy(Normaliser.fit(features)(features))
    kernel = values @ values.T
    kernel = (kernel / kernel.diagonal().mean().clamp(min=1e-12)).double() + 1  # 1 is the bias
    counts = np.bincount(sample.labels)
    weights = torch.tensor(counts.mean() / counts[sample.labels])
    targets = torch.eye(len(counts), dtype=kernel.dtype)[sample.labels]
    errors = torch.zeros(len(_PENALTIES), len(weights), dtype=kernel.dtype)
    for fitted, held in sample.splits():
        among, across = kernel[fitted][:, fitted], kernel[held][:, fitted]
        for place, penalty in enumerate(_PENALTIES):
            factor = torch.linalg.cholesky(among + (penalty / weights[fitted]).diag())
            predicted = across @ torch.cholesky_solve(targets[fitted], factor)
            errors[place, held] = weights[held] * (predicted - targets[held]).square().sum(1)
    held_out = sample.folds != NEVER
    _, group_of_row = np.unique(sample.groups[held_out], return_inverse=True)
    return np.bincount(group_of_row, errors[errors.sum(1).argmin()].numpy()[held_out])


def _clearly_lower(errors: np.ndarray, others: np.ndarray) -> bool:
    gains = others - errors
    noise = gains.std(ddof=1) / len(gains) ** 0.5
    return bool(gains.mean() > max(_CLEAR_ERRORS * noise, _CLEAR_SHARE * others.mean()))
