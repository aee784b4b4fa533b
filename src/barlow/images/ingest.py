"""From `data.source` to decoded, labelled training and test images."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from barlow.core.errors import BarlowError
from barlow.images.imageset import UNLABELLED, Images
from barlow.images.locate import CIFAR10, locate
from barlow.images.overview import overview
from barlow.images.source import read_source
from barlow.images.splits import SplitRecord, split_source

if TYPE_CHECKING:
    from barlow.config import DataSettings

logger = logging.getLogger(__name__)


def ingest(
    settings: DataSettings,
    seed: int,
    root: Path,
    record: SplitRecord | None = None,
    *,
    progress: bool = False,
) -> Images:
    """The `record` is the split as it stood, and is brought up to date."""
    scratch = root / "data"  # the system's temporary folder is often in memory
    scratch.mkdir(exist_ok=True)
    source = read_source(settings, root, scratch, progress=progress)
    everything = source.images
    if settings.source == CIFAR10:
        train, test = (everything.labels[source.declared == name] for name in ("train", "test"))
        _check_cifar10(train, test, locate(CIFAR10, root)[0])
    split = split_source(source, settings, seed, record)
    logger.info("%s", overview(settings.source, source, split))
    sides = (everything.take(everything.in_order(m), scratch) for m in (split.train, split.test))
    skipped = dict(sorted((source.skipped | split.left_out).items()))
    return Images(next(sides), next(sides), skipped, source.warnings)


def _check_cifar10(train: np.ndarray, test: np.ndarray, path: Path) -> None:
    """Not each class's count, which a corrected label changes."""
    classes = len(set(train.tolist()) - {UNLABELLED})
    if (len(train), len(test), classes) != (50_000, 10_000, 10):
        raise BarlowError(
            f"{path} is not CIFAR-10: it has {len(train):,} training and {len(test):,} test images "
            f"in {classes} classes, not 50,000 and 10,000 in 10. Replace it, or set data.source to "
            "its path to use it as it is."
        )
