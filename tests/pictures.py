"""Small settings and images that the tests share. Nothing here imports PyTorch."""

from pathlib import Path

import numpy as np
from omegaconf import OmegaConf
from PIL import Image

from barlow.config import validate
from barlow.images.ingest import ingest

ROOT = Path(__file__).parents[1]
TINY = (
    "device=cpu",
    "runtime.progress=false",
    "pretrain.precision=float32",
    "readout.precision=float32",
    "pretrain.epochs=2",
    "pretrain.batch_size=8",
    "pretrain.network.width=16",
    "pretrain.network.projector_hidden=16",
    "pretrain.network.projector_dims=8",
    "pretrain.monitor.log_steps=2",
    "svm.max_trials=5",
)


def settings_with(*assignments, recipe="base", tiny=True):
    file = OmegaConf.load(ROOT / "conf" / recipe / "parameters.yml")
    changes = OmegaConf.from_dotlist([*(TINY if tiny else ()), *assignments])
    return validate(*map(OmegaConf.to_container, (file, changes)))


def stripes(label, seed, side=32):
    """A noisy picture whose class shows in the direction and spacing of its stripes."""
    random = np.random.default_rng([label, seed])
    position = np.indices((side, side))[label % 2] * 32 / side
    wave = np.sin(position * (0.4 + 0.5 * (label // 2)) + random.uniform(0, 6))
    picture = (
        128 + wave[..., None] * random.uniform(50, 90, 3) + random.normal(0, 8, (side, side, 3))
    )
    return picture.clip(0, 255).astype(np.uint8)


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_classes(folder, names=("bird", "cat", "dog"), count=10, first=0):
    for label, name in enumerate(names):
        for number in range(first, first + count):
            save_image(folder / name / f"{number}.png", stripes(label, number))
    return folder


def read_source(source, *assignments):
    settings = settings_with(f"data.source={source}", *assignments)
    return ingest(settings.data, settings.seed, Path(source).parent)
