"""Links images that show the same detail, and joins the links into groups."""

import logging
from collections.abc import Sequence

import numpy as np

from barlow.images.groups.likeness import distances, thumbnails, trimmed_sketches
from barlow.images.groups.neighbours import EXACT, best_matches, nearest_pairs

logger = logging.getLogger(__name__)

_NEIGHBOURS = 8
# Of the neighbours above the first cosine the likeliest are compared, and all above the second.
_POSSIBLE, _LIKELY, _COMPARISONS = 0.35, 0.7, 10_000
_NEAR, _VERY_NEAR = 0.22, 0.06  # distances
_LARGE_SOURCE, _SCATTERED = 12_000, 0.1
_LARGE_GROUP, _STEP = 32, 1.6
_LEAST_GROUPS = 4  # that a class needs, for a test split and three folds
_RUNS = 10  # or more, into which a group is cut


def find_groups(
    pixels: np.ndarray,
    hashes: np.ndarray,
    given: Sequence[object] | None = None,
    labels: np.ndarray | None = None,
) -> np.ndarray:
    """For uint8 (N, side, side, 3): the lowest hash in each image's group, int64 (N,).

    Images with the same `given` value, other than None, are in one group too. `labels`, negative
    for none, only stop near copies from leaving a class too few groups to be split.
    """
    # In the order of their hashes, so that nothing depends on the order of the rows.
    distinct, rows, image_of_row = np.unique(hashes, return_index=True, return_inverse=True)
    count = len(distinct)
    classes = np.zeros(len(hashes), np.intp) if labels is None else np.array(labels, np.intp)
    first: dict[object, int] = {}
    declared = []
    for row, value in () if given is None else zip(range(len(hashes)), given, strict=True):
        if value is not None and value == value:  # NaN is a table's None
            declared.append((row, first.setdefault(value, row)))
            classes[row] = -1  # its group is the user's word, and is never cut
    pairs = image_of_row[np.array(declared, np.intp).reshape(-1, 2)]
    if count > 1:
        found, labelled = _near_copies(pixels, rows), classes >= 0
        found = _leave_splittable(found, count, image_of_row[labelled], classes[labelled])
        pairs = np.concatenate([pairs, found])
    return np.asarray(distinct[_components(pairs, count)][image_of_row], np.int64)


def _near_copies(pixels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pairs (P, 2) of places in `rows`, those most alike as they lie first."""
    count = len(rows)
    pairs, apart = _compared(*thumbnails(pixels, rows))
    limit = _NEAR
    # Most large collections have a scattering of loose relatives, too few to move a score much.
    if count > _LARGE_SOURCE and len(np.unique(pairs[apart <= limit])) < _SCATTERED * count:
        limit = _VERY_NEAR

    # A video is a large group with nothing else near it. A chain of look-alikes would go on
    # growing if the limit were wider, so it is held to a narrower one.
    limits = np.full(count, limit)
    wider = _sizes(_components(pairs[apart <= limit * _STEP], count))
    while limit > _VERY_NEAR / 2:
        sizes = _sizes(_components(pairs[apart <= limits[pairs].min(1)], count))
        chained = (sizes > _LARGE_GROUP) & (wider > 1.1 * sizes) & (limits == limit)
        if not chained.any():
            break
        limits[chained] = limit = limit / _STEP
        wider = sizes
    return np.asarray(pairs[apart <= limits[pairs].min(1)])


def _compared(small: np.ndarray, sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs (P, 2) that are worth comparing closely, likeliest first, and their distances."""
    count = len(small)
    floor = _POSSIBLE if count <= _LARGE_SOURCE else 0.55  # nothing lower would be compared
    pairs, cosines = nearest_pairs(sketches, np.arange(count), _NEIGHBOURS, floor)
    enough = max(_COMPARISONS, np.count_nonzero(cosines > _LIKELY))
    pairs = pairs[np.argsort(-cosines, kind="stable")[:enough]]
    if count <= EXACT:
        trimmed = best_matches(trimmed_sketches(small), sketches, 0.55)
        pairs = np.concatenate([pairs, trimmed])
        pairs = pairs[np.sort(np.unique(pairs @ [count, 1], return_index=True)[1])]
    apart = distances(small, pairs)
    # Where a video stands still, frames fill each other's lists of neighbours. Look beyond them.
    groups = _components(pairs[apart <= _NEAR], count)
    while len(np.unique(groups[crowded := np.flatnonzero(_sizes(groups) > _NEIGHBOURS)])) > 1:
        more = crowded[nearest_pairs(sketches[crowded], groups[crowded], 1, _LIKELY)[0]]
        pairs, apart = (
            np.concatenate([pairs, more]),
            np.concatenate([apart, distances(small, more)]),
        )
        before, groups = groups, _components(pairs[apart <= _NEAR], count)
        if (groups == before).all():
            break
    return pairs, apart


def _leave_splittable(
    pairs: np.ndarray, count: int, images: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Where a class has too few groups, cuts its large ones into runs of the nearest images."""
    groups = _components(pairs, count)
    sizes = _sizes(groups)
    present = np.unique(classes.astype(np.int64) * count + groups[images]) // count
    short = np.bincount(present)[classes] < _LEAST_GROUPS
    cut = np.isin(groups, groups[images[short]]) & (sizes > _NEIGHBOURS)
    if not cut.any():
        return pairs
    logger.warning(
        "%d images are near copies of too few pictures to be kept together in a split, so the "
        "accuracy may be too high. Add images of other scenes or objects.",
        cut.sum(),
    )
    members = np.bincount(classes)[classes]
    longest = sizes // _RUNS
    np.minimum.at(longest, images[short], members[short] // _RUNS)
    runs = {image: [image] for image in np.flatnonzero(cut).tolist()}
    kept = ~cut[pairs[:, 0]]
    for place in np.flatnonzero(~kept):
        one, other = sorted((runs[image] for image in pairs[place].tolist()), key=len)
        if one is not other and len(one) + len(other) <= longest[pairs[place]].min():
            other += one
            runs.update(dict.fromkeys(one, other))
            kept[place] = True
    return np.asarray(pairs[kept])


def _components(pairs: np.ndarray, count: int) -> np.ndarray:
    """The lowest number that each of `count` is linked to, directly or not."""
    roots = np.arange(count)
    while len(pairs := (ends := roots[pairs])[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(roots, pairs.max(1), pairs.min(1))
        while (roots != (jumped := roots[roots])).any():
            roots = jumped
    return roots


def _sizes(groups: np.ndarray) -> np.ndarray:
    return np.asarray(np.bincount(groups)[groups])
