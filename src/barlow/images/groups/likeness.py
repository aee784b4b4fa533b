"""Measures whether two images show the same detail, whatever their exposure and framing.

Look-alikes share their strongest patterns, and copies share their faint ones too. So every measure
here flattens an image's spectrum, which gives each spatial frequency about the same say.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from PIL import Image

SIDE = 32
_PLACES = np.arange(SIDE, dtype=np.float32)
_OFFSETS = (_PLACES - (SIDE - 1) / 2) / (SIDE / 2)  # from the centre, -1 to 1
_COSINES = np.cos(np.pi / SIDE * np.outer(_PLACES, _PLACES + 0.5)) / 4
_COSINES[0] /= 2**0.5
_FREQUENCIES = np.hypot(_PLACES[:, None], _PLACES)
_TAPER = np.cos(np.pi * (np.abs(_OFFSETS) - 0.5).clip(0)) ** 2
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CELLS = np.repeat(np.eye(8, dtype=np.float32), 4, axis=1) / 4

# Row i samples a line of pixels at i / _SUBPIXELS, so that warping is two matrix products.
_SUBPIXELS = 16
_SAMPLES = np.arange((SIDE - 1) * _SUBPIXELS + 1, dtype=np.float32)[:, None] / _SUBPIXELS
_INTERPOLATION = (1 - np.abs(_SAMPLES - _PLACES)).clip(0)
_SLOPE = np.asarray(np.gradient(np.eye(SIDE, dtype=np.float32), axis=0))

_SKETCH_BAND, _DETAIL_BAND = 10, 22  # frequencies on each axis
_ALIGNMENT_BANDS = (6, 8, 12, 16)
_FURTHEST = 3  # pixels that each image may move, and that its edges may stretch
_BLOCK_PIXELS, _BLOCK_PAIRS = 2**18, 128


def _blur(sigma: float) -> np.ndarray:
    weights = np.exp(-((_PLACES[:, None] - _PLACES) ** 2) / (2 * sigma**2))
    weights[weights < 1e-6] = 0  # denormal numbers are slow
    return np.asarray(weights / weights.sum(1, keepdims=True))


_SLIGHT, _MILD, _STRONG = _blur(0.5), _blur(1.2), _blur(3)


def thumbnails(pixels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For these rows: grey uint8 (N, SIDE, SIDE), and unit vectors (N, D) for a rough search."""
    side = pixels.shape[1]
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    # The filter that decoding uses, so that the image size matters little.
    resize = np.asarray(identity.resize((side, SIDE), Image.Resampling.BICUBIC))
    small = np.empty((len(rows), SIDE, SIDE), np.uint8)
    sketches = np.empty((len(rows), _SKETCH_BAND**2), np.float32)
    order, step = np.argsort(rows), max(1, _BLOCK_PIXELS // side**2)  # a file is read in order
    for start in range(0, len(rows), step):
        block = order[start : start + step]
        colours = pixels[rows[block]].reshape(-1, 3).astype(np.float32)
        grey = (colours @ _LUMA).reshape(-1, side, side)
        grey = (grey if side == SIDE else _filtered(grey, resize)).clip(0, 255).round()
        small[block] = grey
        sketches[block] = _sketches(grey - grey[:, :1, :1])  # exactly zero for a blank
    return small, sketches


def trimmed_sketches(small: np.ndarray) -> Iterator[np.ndarray]:
    """The vectors (N, D) that the thumbnails would have if trimmed in various ways."""
    grey = small - small[:, :1, :1].astype(np.float32)
    # Each is a shift and a stretch along one axis.
    start, end, both, neither = (1.3, -1.3), (-1.3, -1.3), (0, -2.6), (0, 0)
    sides = [(2 * shift, 2 * stretch) for shift, stretch in (start, end)] + [(0, -4)]
    corners = product((start, end), repeat=2)
    for down, across in [
        (both, both),
        *corners,
        *product(sides, [neither]),
        *product([neither], sides),
    ]:
        yield _sketches(_warped(grey, np.array([down + across], np.float32)))


def _sketches(grey: np.ndarray) -> np.ndarray:
    spectra = _spectra(grey, _SKETCH_BAND)
    return _unit(np.copysign(np.sqrt(np.abs(spectra)), spectra))


def distances(small: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For pairs (P, 2) of thumbnails: near 0 for copies, and 0.5 or more for most others."""
    result = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), _BLOCK_PAIRS):
        block = slice(start, start + _BLOCK_PAIRS)
        first, second = small[pairs[block].T].astype(np.float32)
        moved = _aligned(first, second)
        (one, sparse), (other, _) = map(_detail, moved)
        result[block] = 1 - np.vecdot(one, other)
        # Any two arrows or discs match once aligned, so simple pictures must match as they lie.
        simple = (result[block] < 0.5) & (sparse | _are_drawings(*moved))
        if simple.any():
            lying = np.vecdot(_detail(first[simple])[0], _detail(second[simple])[0])
            result[block][simple] = 2.5 * (1 - lying)
    return result


def _aligned(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lucas and Kanade's method, from coarse to fine, for a shift and a stretch on each axis."""
    motion = np.zeros((len(first), 4), np.float32)
    moved = first, second
    damping = 0.003 * np.eye(4, dtype=np.float32)  # stripes say nothing about one direction
    for band in _ALIGNMENT_BANDS:
        one, other = (_spectra(images, band) for images in moved)
        scales = [1 / (np.sqrt(np.vecdot(each, each))[:, None] + 1) for each in (one, other)]
        both = moved[0] * scales[0][..., None] + moved[1] * scales[1][..., None]
        down, across = _SLOPE @ both, both @ _SLOPE.T
        changes = (down, down * _OFFSETS[:, None], across, across * _OFFSETS)
        jacobian = np.stack([_spectra(change, band) for change in changes], 1)
        pull = jacobian @ (other * scales[1] - one * scales[0])[..., None]
        motion += np.linalg.solve(jacobian @ jacobian.mT + damping, pull)[..., 0]
        motion = motion.clip(-_FURTHEST, _FURTHEST)
        moved = _warped(first, motion), _warped(second, -motion)  # halfway each, so both blur alike
    return moved


def _warped(images: np.ndarray, motion: np.ndarray) -> np.ndarray:
    places = (_PLACES + motion[:, ::2, None] + motion[:, 1::2, None] * _OFFSETS).clip(0, SIDE - 1)
    weights = _INTERPOLATION.take((places * _SUBPIXELS).round().astype(np.intp), 0)
    return np.asarray(weights[:, 0] @ images @ np.ascontiguousarray(weights[:, 1].mT))


def _detail(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors of clipped spectra, and whether each image is only a few pure waves."""
    spectra = _spectra(
        (images - _filtered(images, _STRONG)) * np.outer(_TAPER, _TAPER), _DETAIL_BAND
    )
    sizes = np.sort(np.abs(spectra))
    median = sizes[:, sizes.shape[1] // 2, None]
    limit = 1.5 * median + 1
    return _unit(spectra.clip(-limit, limit)), sizes[:, -1] > 1000 * median[:, 0]


def _are_drawings(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether they share detail in little of the frame, or in part of it and have two tones."""
    one, other = (_filtered(each, _SLIGHT) - _filtered(each, _MILD) for each in (first, second))
    energies = [_filtered(each**2, _CELLS) for each in (one, other)]
    floored = [each + 0.01 * each.mean((1, 2), keepdims=True) + 0.02 for each in energies]
    shared = (_filtered(one * other, _CELLS) / np.sqrt(floored[0] * floored[1])).mean((1, 2))
    tones = first.reshape(len(first), -1)
    light = (tones > (tones.min(1, keepdims=True) + tones.max(1, keepdims=True)) / 2).astype("f4")
    two_toned = np.vecdot(*(_unit(each - each.mean(1, keepdims=True)) for each in (tones, light)))
    return np.asarray((shared < 0.3) | ((shared < 0.75) & (two_toned > 0.94)))


def _spectra(images: np.ndarray, band: int) -> np.ndarray:
    """(N, band²): the lowest cosine coefficients, each multiplied by its frequency."""
    spectra = _filtered(images, _COSINES[:band]) * _FREQUENCIES[:band, :band]
    return np.asarray(spectra.reshape(len(images), -1))


def _filtered(images: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The matrix applied along both axes of each image."""
    across = images.reshape(-1, images.shape[2]) @ matrix.T
    return np.asarray(matrix @ across.reshape(len(images), images.shape[1], -1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.sqrt(np.vecdot(vectors, vectors))[:, None] + 1e-6))
