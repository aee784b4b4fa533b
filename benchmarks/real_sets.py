"""Lays out four public data sets as `train/<class>` and `test/<class>`, the same way every time."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

Item = tuple[Path, str, str]  # the file, its class, and the group that it must stay with
_TEST_SHARE = 0.25
_EUROSAT_TRAIN, _EUROSAT_TEST = 500, 200


def _class_folders(folder: Path) -> Iterator[Item]:
    return ((path, path.parent.name, path.stem) for path in sorted(folder.glob("*/*.jpg")))


def _elpv(folder: Path) -> Iterator[Item]:
    for line in (folder / "labels.csv").read_text(encoding="utf-8").splitlines():
        name, probability, _ = line.split()
        yield folder / name, "defective" if float(probability) > 0.5 else "functional", name


def tiles(folder: Path) -> Iterator[Item]:
    """In the order of their numbers, a new tile starts where the exposure stops rising."""
    for images in sorted(folder.glob("MT_*/Imgs")):
        shots = {path: [*map(int, re.findall(r"\d+", path.stem))] for path in images.glob("*.jpg")}
        tile, previous, name = 0, np.inf, images.parent.name
        for path in sorted(shots, key=lambda path: shots[path][::-1]):
            tile += shots[path][0] <= previous
            previous = shots[path][0]
            yield path, name, f"{name}-{tile}"


# The folder of each set's repository, the path inside it, and its reader.
SETS = {
    "EuroSAT-5k": ("eurosat", "data/raw/eurosat/2750", _class_folders),
    "TrashNet": ("trash", "dataset-resized", _class_folders),
    "ELPV": ("elpv", "src/elpv_dataset/data", _elpv),
    "Magnetic tiles": ("tiles", ".", tiles),
}


def lay_out(name: str, repositories: Path, target: Path) -> dict[str, tuple[str, str]]:
    """Copies the images. Returns each one's class and group, by its path under the target."""
    repository, inside, read = SETS[name]
    items, random, described = (
        list(read(repositories / repository / inside)),
        np.random.default_rng(0),
        {},
    )
    for label in sorted({label for _, label, _ in items}):
        groups = random.permutation(sorted({group for _, each, group in items if each == label}))
        tested = round(_TEST_SHARE * len(groups))
        if name == "EuroSAT-5k":
            tested, groups = _EUROSAT_TEST, groups[: _EUROSAT_TEST + _EUROSAT_TRAIN]
        sides = {group: "test" if at < tested else "train" for at, group in enumerate(groups)}
        for path, each, group in items:
            if each == label and group in sides:
                copy = target / sides[group] / label / path.name
                if not copy.exists():
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)
                described[copy.relative_to(target).as_posix()] = label, group
    return described
