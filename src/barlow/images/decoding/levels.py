"""Which values are black and white, in images that are not of 8 bits."""

import math
from collections.abc import Sequence

import numpy as np

Levels = tuple[float, float]

_USUAL_WHITES = (1, 255, 1023, 4095, 65535)
_LEAST_USED = 0.4  # of a usual range, for it to be kept
_STRAY_PIXELS, _STRAY_IMAGES = 0.005, 0.05
_SAMPLED_PIXELS = 2**18


def usual_white(highest: float) -> float | None:
    """The top of the narrowest usual range that holds a value, give or take some overshoot."""
    return next((float(white) for white in _USUAL_WHITES if highest <= 1.05 * white), None)


def extent(values: np.ndarray, alpha: np.ndarray | None) -> Levels | None:
    """The darkest and brightest of (height, width, bands), but for hot and dead pixels.

    A value counts if it fills 2 × 2 pixels, as a small object does, or is not rare, as in lines.
    """
    values = values.astype(np.result_type(values, np.float32))
    values[np.abs(values) > 1e30] = np.nan  # the extremes of a type mark missing values
    if alpha is not None:
        values[alpha == 0] = np.nan
    known = values[~np.isnan(values)]
    if not known.size:
        return None
    sample = known[:: 6 * (known.size // (6 * _SAMPLED_PIXELS)) + 1]  # a step that meets every band
    above, below, ends = values[:-1], values[1:], []
    for weaker, stronger, share, method in (
        (np.maximum, np.fmin, _STRAY_PIXELS, "higher"),
        (np.minimum, np.fmax, 1 - _STRAY_PIXELS, "lower"),
    ):
        pairs = weaker(below, above)
        common = np.quantile(sample, share, method=method)  # type: ignore[call-overload]
        left, right = pairs[:, :-1], pairs[:, 1:]
        squares = weaker(right, left)
        end = stronger.reduce(squares, None, initial=common)
        ends.append(end)
    low, high = ends if ends[0] < ends[1] else (known.min(), known.max())
    return float(low), float(high)


def common_levels(extents: Sequence[Levels]) -> Levels:
    """Round levels that hold all the extents, but for a few far beyond the rest."""
    lows, highs = np.array(extents or [(0, 1)], np.float64).T
    low = float(np.quantile(lows, _STRAY_IMAGES, method="nearest"))
    high = float(np.quantile(highs, 1 - _STRAY_IMAGES, method="nearest"))
    reach = 3 * (high - low) or np.inf
    low, high = float(lows[lows >= low - reach].min()), float(highs[highs <= high + reach].max())
    # In a usual range an image equals its 8-bit twin, and new images seldom move the levels.
    white = usual_white(high)
    if white and low >= -0.05 * white and (high - low >= _LEAST_USED * white or high == low):
        return 0.0, white
    if high == low:
        return low - abs(low), high + abs(high)
    step = 2.0 ** math.floor(math.log2((high - low) / 3))
    return math.floor(low / step) * step, math.ceil(high / step) * step


def own_levels(values: np.ndarray, alpha: np.ndarray | None) -> Levels:
    """For an image unlike those trained on: the usual range that it was probably saved in."""
    low, high = extent(values, alpha) or (0.0, 1.0)
    white = usual_white(high)
    return (0.0, white) if white and low >= -0.05 * white else common_levels([(low, high)])


def to_eight_bits(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Values beyond the levels are clipped, and missing ones are black."""
    scaled = np.fmin(np.fmax(values.astype(np.result_type(values, np.float32)), black), white)
    scaled -= black
    scaled *= 255 / (white - black)
    return np.asarray(scaled.round().astype(np.uint8))
