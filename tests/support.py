"""Small settings, images and projects that the tests share."""

import json
import os
import re
import shutil
import socket
import subprocess
import time

import numpy as np
from omegaconf import OmegaConf

import barlow
from barlow.classify.fitting import Fitter
from barlow.config import Readout
from barlow.core.storage import nest
from barlow.encoder.architecture import Architecture
from barlow.encoder.encoder import Encoder, weights_of
from barlow.encoder.network import Network
from barlow.features import Features
from barlow.images.decoding import Decoding
from barlow.images.imageset import Images, ImageSet
from barlow.pretrain.job import Job, Watched
from tests.pictures import ROOT, TINY, settings_with, stripes, write_classes


def image_set(count, classes=3, seed=0):
    labels = np.arange(count) % classes
    pixels = np.stack([stripes(label, seed * 10**6 + row) for row, label in enumerate(labels)])
    hashes = np.arange(count) + seed * 10**6
    names = [f"class{label}" for label in range(classes)]
    return ImageSet(labels, hashes, hashes, list(map(str, hashes)), names, pixels, Decoding(32))


def job_with(*assignments, recipe="base", count=32, images=None, start=None):
    settings = settings_with(*assignments, recipe=recipe)
    images = images or Images(image_set(count), image_set(9, seed=1), {})
    return Job(
        images.train.pixels_alone(),
        settings.pretrain,
        settings.readout,
        settings.seed,
        settings.device,
        settings.runtime,
        start,
        Watched(images, images.test.pixels_alone()),
    )


def timm_start(name):
    """One of timm's tiny networks, with random weights."""
    architecture = Architecture(
        backbone=f"timm/{name}", image_size=32, projector_hidden=16, projector_dims=8
    )
    weights = nest("backbone", weights_of(Network.seeded(architecture, 0).backbone))
    return Encoder(architecture, Decoding(32), Readout(), weights)


def encoder_of(network, scale=1, grids=(1,), mirror=False):
    readout = Readout(scale=scale, grids=grids, mirror=mirror, precision="float32")
    decoding = Decoding(network.architecture.image_size)
    return Encoder(network.architecture, decoding, readout, weights_of(network)).with_readout(
        readout
    )


def features_of(count, classes, seed=0):
    labels = np.arange(count) % classes
    centres = np.random.default_rng(99).normal(size=(classes, 12))
    values = (centres[labels] + np.random.default_rng(seed).normal(size=(count, 12))).astype("f4")
    names, groups = [f"c{label}" for label in range(classes)], np.arange(count) + seed * 10**6
    return Features(values, labels, groups, list(map(str, groups)), names, "encoder")


def fitter_for(train, *assignments):
    return Fitter(train, settings_with(*assignments).svm, 0, "cpu")


def stages_run(output):
    return re.findall(r"Running stage '(?:.*:)?(\w+)'", output)


def same_weights(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Project:
    """A copy of the project whose default recipe is tiny and reads a few generated images."""

    def __init__(self, root, *assignments):
        self.root = root
        if root.exists():
            return
        litter = shutil.ignore_patterns("dvc.*")
        for name in ("base", "demo", "gpu", "lightning", "dlib"):
            shutil.copytree(ROOT / "conf" / name, root / "conf" / name, ignore=litter)
        shutil.copytree(ROOT / "src", root / "src")
        files = (
            "pyproject.toml dvc.yaml .telemetry .dvcignore .gitignore .dvc/config .dvc/.gitignore"
        )
        for name in [
            *files.split(),
            "data/.gitignore",
            "conf/logging.yml",
            "conf/local/.gitignore",
        ]:
            (root / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, root / name)
        write_classes(root / "data/01_raw/photos", count=14)
        self.set("base", *TINY, "data.source=data/01_raw/photos", *assignments)

    def set(self, recipe, *assignments):
        path = self.root / "conf" / recipe / "parameters.yml"
        path.parent.mkdir(exist_ok=True)
        current = OmegaConf.load(path) if path.exists() else {}
        OmegaConf.save(OmegaConf.merge(current, OmegaConf.from_dotlist(list(assignments))), path)

    def start(self, command, env=None, **options):
        return subprocess.Popen(
            command.split() if isinstance(command, str) else command,
            cwd=self.root,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **options,
        )

    def run(self, command, fails=False, **options):
        process = self.start(command, **options)
        output = process.communicate(timeout=400)[0]
        assert (process.returncode != 0) == fails, output
        assert "Traceback" not in output, output
        return output

    def commit(self):
        self.run("git init --quiet")
        self.run("git config user.name Test")
        self.run("git config user.email test@example.invalid")
        self.run("git add --all")
        self.run("git commit --quiet --message Test")

    def metrics(self, recipe="default"):
        return json.loads((self.root / "data/08_reporting" / recipe / "metrics.json").read_text())

    def published(self, recipe="default"):
        return barlow.load(self.root / "data/06_models" / recipe)

    def weights(self, recipe="default"):
        """A fingerprint of the published encoder's."""
        return self.published(recipe).encoder.weights_fingerprint

    def test_ids(self, recipe="default"):
        return set(Features.load(self.root / "data/04_feature" / recipe / "test.safetensors").ids)

    def saved_step(self, recipe="default"):
        paths = (self.root / "data/checkpoints" / recipe).glob("*/attempt-*.safetensors")
        return max((int(path.stem.split("-")[3]) for path in paths), default=-1)
