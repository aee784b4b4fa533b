"""Wall time and peak memory of the commands that users type, in a fresh project."""

import io
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.bench import Bench, memory_growth


def timed(
    bench: Bench,
    folder: str | Path,
    name: str,
    command: str,
    repeats: int = 1,
    table: str = "Commands",
) -> None:
    program, *arguments = command.split()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        path = Path(sys.executable).parent / program
        process = subprocess.Popen([path, *arguments], cwd=folder)
        with memory_growth(process.pid) as growth:
            status = process.wait()
        times.append(time.perf_counter() - start)
        if status:
            raise SystemExit(f"`{command}` failed")
    bench.record(table, name, {"s": float(np.median(times)), "peak MB": growth[0] / 1e6})


def _write_photos(bench: Bench, folder: Path, count: int, size: tuple[int, int]) -> None:
    """Training images, enlarged and given grain so that they decode as slowly as photos."""
    train, random = bench.images.train, np.random.default_rng(0)
    grain = random.integers(0, 12, (size[1], size[0], 3), np.uint8)
    for row in random.permutation(len(train))[:count]:
        enlarged = np.asarray(Image.fromarray(train.pixels[row]).resize(size)).clip(max=243)
        path = folder / train.classes[train.labels[row]] / f"{row}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(enlarged + grain).save(path, quality=90)
    shutil.copy(path, folder.parent / "one.jpg")


def everyday(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_photos(bench, Path(folder, "photos"), 300, (4000, 3000))
        model = "data/06_models/photos"
        for name, command, repeats in (
            ("`import torch`, for comparison", "python -c __import__('torch')", 5),
            ("`barlow --help`", "barlow --help", 5),
            ("`barlow demo`", "barlow demo", 1),
            ("`barlow train`, 300 photos of 12 MP", "barlow train photos --start-from scratch", 1),
            ("`barlow predict`, one of them", f"barlow predict {model} one.jpg", 5),
            ("`barlow predict`, all 300", f"barlow predict {model} photos -o out.csv", 1),
            ("`barlow embed`, all 300", f"barlow embed {model} photos -o out.npz", 1),
            ("`barlow export`", f"barlow export {model}", 1),
            ("`barlow runs`", "barlow runs", 3),
        ):
            timed(bench, folder, name, command, repeats)


def large(bench: Bench) -> None:
    """Ten times the source's images, each copy shifted. A narrow network keeps the run short."""
    with tempfile.TemporaryDirectory() as folder:
        count = 0
        with zipfile.ZipFile(Path(folder, "large.zip"), "w") as archive:
            for name, split in (("train", bench.images.train), ("test", bench.images.test)):
                for pixels, label in zip(split.pixels, split.labels, strict=True):
                    for shift in range(-5, 5):
                        Image.fromarray(np.roll(pixels, shift, 1)).save(
                            jpeg := io.BytesIO(), "JPEG"
                        )
                        count += 1
                        archive.writestr(f"{name}/{label}/{count}.jpg", jpeg.getvalue())
        command = "barlow train large.zip --like demo --epochs 1 --set readout.grids=[1]"
        timed(bench, folder, f"`barlow train --like demo --epochs 1`, {count:,} images", command)
        timed(
            bench,
            folder,
            "`barlow predict` with that model, 60,000 files",
            _predict_command(folder),
        )


def _predict_command(folder: str) -> str:
    with zipfile.ZipFile(Path(folder, "large.zip")) as archive:
        archive.extractall(Path(folder, "files"), archive.namelist()[:60_000])
    return "barlow predict data/06_models/large files -o out.csv"
