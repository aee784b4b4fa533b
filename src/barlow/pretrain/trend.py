"""Whether a run of losses is falling, by the test that dlib's trainer uses."""

import math

import numpy as np


def falling_probability(losses: np.ndarray) -> float:
    """The probability that the least-squares line through the losses slopes down."""
    count = len(losses)
    if count < 3:
        return 0.5
    steps = np.arange(count) - (count - 1) / 2
    centred = losses - losses.mean(dtype=np.float64)
    slope = steps @ centred / (steps @ steps)
    residual = np.square(centred - slope * steps).sum()
    error = math.sqrt(12 * residual / ((count - 2) * (count**3 - count)))
    return 0.5 * math.erfc(slope / (math.sqrt(2) * max(error, 1e-300)))


def falling_probabilities(losses: np.ndarray) -> tuple[float, float]:
    """For all the losses, and for those up to their 90th percentile."""
    usual = losses[losses <= np.quantile(losses, 0.9)]
    return falling_probability(losses), falling_probability(usual)
