"""Says in a few lines how a source was read."""

from collections import defaultdict

import numpy as np

from barlow.core.errors import listing
from barlow.core.spreadsheets import printable
from barlow.images.source import Source
from barlow.images.splits import Split

_MOST_CLASSES = 20


def overview(name: str, source: Source, split: Split) -> str:
    images = source.images
    train, test = (
        np.bincount(images.labels[side] + 1, minlength=len(images.classes) + 1)
        for side in (split.train, split.test)
    )
    origins = source.origins[:5] + [f"{len(source.origins) - 5} more"] * (len(source.origins) > 5)
    lines = [
        f"Read {name}: {train.sum()} training images ({train[0]} unlabelled), "
        f"{test.sum()} test images, {len(images.classes)} classes",
        *_classes(images.classes, train[1:], test[1:]),
        f"Labels: {'; '.join(origins) or 'none'}",
        f"Test images: {_test_images(source, split)}",
        f"Groups: {_groups(images.groups, split)}",
        *_sizes(source.sizes, images.decoding.size),
        *_left_out(source.skipped | split.left_out),
        *(f"Warning: {warning}" for warning in source.warnings),
    ]
    return printable("\n".join(lines))


def _classes(classes: list[str], train: np.ndarray, test: np.ndarray) -> list[str]:
    """Of many, the largest and the smallest."""
    if not classes:
        return []
    by_size, half = np.argsort(train, kind="stable").tolist(), _MOST_CLASSES // 2
    shown = sorted({*by_size[:half], *by_size[-half:]})
    rows = [("train", "test", "class"), *((train[at], test[at], classes[at]) for at in shown)]
    lines = [f"  {trained:>7} {tested:>7}  {name}" for trained, tested, name in rows]
    if hidden := len(classes) - len(shown):
        lines.append(f"  and {hidden} more classes, between these in size")
    return lines


def _test_images(source: Source, split: Split) -> str:
    declared = set(source.declared[split.test])
    if not declared:
        return "none"
    if "train" in declared:
        return "drawn from each class, keeping groups whole"
    return f"the source's own {' and '.join(sorted(declared))} split"


def _groups(groups: np.ndarray, split: Split) -> str:
    sizes = np.unique(groups[split.train | split.test], return_counts=True)[1]
    if not len(shared := sizes[sizes > 1]):
        return "no images are related"
    text = f"{shared.sum()} related images in {len(shared)} groups, the largest of {shared.max()}"
    if leaks := np.isin(groups[split.test], groups[split.train]).sum():
        text += f"; {leaks} test images are related to a training image"
    return text


def _sizes(sizes: list[tuple[int, int]], side: int) -> list[str]:
    if not sizes:
        return []
    ranked = [f"{w}x{h}" for w, h in sorted(sizes, key=lambda size: (size[0] * size[1], size))]
    spread = f"about {ranked[0]} to {ranked[-1]}, typically {ranked[len(ranked) // 2]}"
    return [f"Sizes: {ranked[0] if ranked[0] == ranked[-1] else spread}, read at {side}x{side}"]


def _left_out(reasons: dict[str, str]) -> list[str]:
    if not reasons:
        return []
    names = defaultdict(list)
    for name, reason in reasons.items():
        names[reason].append(name)
    examples = {
        ", ".join(each) if len(each) <= 3 else f"{each[0]} and {len(each) - 1} more": reason
        for reason, each in sorted(names.items(), key=lambda item: -len(item[1]))
    }
    return [f"Left out {len(reasons)}:", listing(examples, most=10)]
