"""Turns scores into probabilities. One temperature, so that they always agree with the scores."""

import numpy as np
import torch
from torch import Tensor

from barlow.classify.space import sample_rows

_MOST_SCORES = 200_000
_WITHOUT_EVIDENCE = 0.5  # a margin of 1 is then odds of 7 to 1
_DECADES, _STEPS = (-2.5, 1.5), 17  # around the scores' own spread


def tempered(scores: Tensor, temperature: float) -> Tensor:
    return torch.softmax(scores / temperature, dim=1)


def probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    """(N, K) -> float64 (N, K)."""
    return tempered(torch.tensor(scores, dtype=torch.float64), temperature).numpy()


def spread(scores: np.ndarray) -> float:
    """How far apart one image's scores typically lie."""
    return float(scores.std(1).mean()) or 1.0


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The one under which out-of-fold scores (M, K) make the labels likeliest."""
    if not len(labels):
        return _WITHOUT_EVIDENCE
    classes = scores.shape[1]
    rows = sample_rows(len(labels), max(2000, _MOST_SCORES // classes), 0)
    sample, doubt = torch.tensor(scores[rows], dtype=torch.float64), 1 / (len(rows) + 2)
    # As Platt does, so that a few answers that are all right do not claim certainty.
    targets = torch.full_like(sample, doubt / (classes - 1))
    targets[torch.arange(len(rows)), torch.tensor(labels[rows])] = 1 - doubt

    def loss(temperature: float) -> float:
        return float(torch.nn.functional.cross_entropy(sample / temperature, targets))

    grid = spread(scores) * np.logspace(*_DECADES, _STEPS)
    best, step = min(grid, key=loss), grid[1] / grid[0]
    return float(min(np.geomspace(best / step, best * step, 2 * _STEPS - 1), key=loss))
