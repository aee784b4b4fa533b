"""Decodes or surveys many images, on all cores."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np
from PIL import Image, UnidentifiedImageError

from barlow.images.decoding.levels import Levels, common_levels, extent
from barlow.images.decoding.picture import MAX_PIXELS
from barlow.images.decoding.pixels import Decoding, NoLevelsError, decode
from barlow.images.decoding.reading import ImageLike, read

NEEDS_LEVELS = "not of 8 bits, unlike the training images; save it with 8 bits, or train again"
_BATCH_IMAGES, _BATCH_BYTES = 1024, 2**24


def decode_all(
    sources: Iterable[tuple[ImageLike, int]], decoding: Decoding, *, guess_levels: bool = False
) -> Iterator[np.ndarray | str]:
    """For each (image, its size in bytes), in order: its pixels, or why it cannot be read.

    If `decoding` has no levels, an image that needs them gives NEEDS_LEVELS, so that a reader can
    call `fit_decoding`. A finished model cannot, so it passes `guess_levels`.
    """
    action = partial(decode, decoding=decoding, guess_levels=guess_levels)
    return _apply_to_all(action, sources, decoding.size)


def fit_decoding(decoding: Decoding, images: Iterable[tuple[ImageLike, int]]) -> Decoding:
    """Sets one black and one white level for all the images that are not of 8 bits, if any."""
    if decoding.version == 1:
        return decoding
    results = _apply_to_all(partial(_extents, size=decoding.size), images, decoding.size)
    deep = [result for result in results if isinstance(result, list)]
    if not deep:
        return decoding
    black, white = common_levels(list(chain.from_iterable(deep)))
    return replace(decoding, black=black, white=white)


def _extents(source: ImageLike, size: int) -> list[Levels] | None:
    """None for an image of 8 bits, and empty for one with no visible value."""
    picture = read(source, size)
    if not isinstance(picture.colour, np.ndarray):
        return None
    return [found] if (found := extent(picture.colour, picture.alpha)) else []


def _apply_to_all[T](
    action: Callable[[ImageLike], T], sources: Iterable[tuple[ImageLike, int]], size: int
) -> Iterator[T | str]:
    batches = _batches(sources, size)
    first = list(islice(batches, 3))
    if len(first) < 3:  # too little work to pay for starting processes
        for batch in first:
            yield from _apply_to_batch(action, batch)
        return

    from joblib import Parallel, cpu_count, delayed

    jobs = (delayed(_apply_to_batch)(action, batch) for batch in chain(first, batches))
    # Workers stop soon after the last batch, or after their parent is killed.
    parallel = Parallel(-1, batch_size=1, idle_worker_timeout=10)
    # In rounds, because joblib would otherwise run ahead of a slow consumer and fill the memory.
    while results := parallel(islice(jobs, 16 + 2 * cpu_count())):
        yield from chain.from_iterable(results)


def _batches(sources: Iterable[tuple[ImageLike, int]], size: int) -> Iterator[list[ImageLike]]:
    batch: list[ImageLike] = []
    held = 0
    for source, byte_count in sources:
        batch.append(source)
        held += byte_count + 3 * size**2
        if len(batch) == _BATCH_IMAGES or held > _BATCH_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def _apply_to_batch[T](action: Callable[[ImageLike], T], batch: list[ImageLike]) -> list[T | str]:
    return [_apply_or_explain(action, source) for source in batch]


def _apply_or_explain[T](action: Callable[[ImageLike], T], source: ImageLike) -> T | str:
    try:
        return action(source)
    except NoLevelsError:
        return NEEDS_LEVELS
    except Image.DecompressionBombError:
        return f"over the limit of {MAX_PIXELS // 10**6} megapixels; make it smaller"
    except IsADirectoryError:
        return "a folder; pass the files in it"
    except UnidentifiedImageError:
        return "damaged, or in an unsupported format; convert it to JPEG or PNG"
    except Exception as error:  # the decoders raise many types
        return str(error) or type(error).__name__
