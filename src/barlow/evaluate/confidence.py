"""How far a classifier's confidence can be trusted, and what declining the unsure images buys."""

from typing import Any

import numpy as np

from barlow.classify.calibration import probabilities
from barlow.evaluate.scores import Answers

_BINS = 10
THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error, over ten equally wide bins."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def answered_curve(answers: Answers, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """Each share of the images, taken surest first, and the accuracy on it."""
    confidence = probabilities(answers.scores, temperature).max(1)
    right, counts = answers.right[np.argsort(-confidence)], np.arange(1, len(answers) + 1)
    return counts / len(answers), right.cumsum() / counts


def confidence_metrics(answers: Answers, temperature: float) -> dict[str, Any]:
    confidence, right = probabilities(answers.scores, temperature).max(1), answers.right
    return {
        "calibration_error": calibration_error(confidence, right),
        "mean": float(confidence.mean()),
        "answered": [
            {"least": least, "share": float(kept.mean()), "accuracy": float(right[kept].mean())}
            for least in THRESHOLDS
            if (kept := confidence >= least).any()
        ],
    }
