"""Carries a recipe's images, split and runs over from barlow 0.1.0, so that nothing retrains."""

import json
import shutil
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from barlow.config import Settings, merged, validate
from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.features import Features
from barlow.images.decoding import Decoding
from barlow.images.imageset import Images, ImageSet
from barlow.images.locate import CIFAR10, DIGITS
from barlow.images.splits import SplitRecord, image_names
from barlow.pretrain.runs import RunFolder, all_runs
from barlow.project.upgrade import OLD_DEFAULTS, OLD_GPU_RECIPE, has_old_conf
from barlow.project.workspace import Workspace
from barlow.project.yaml_files import read_yaml, update_yaml


def upgrade_recipe(root: Path, recipe: str) -> None:
    workspace, data = Workspace(root, recipe), root / "data"
    old, record_path = (
        data / f"02_intermediate/{recipe}/images",
        data / f"00_settings/{recipe}.split.json",
    )
    if record_path.exists() or not workspace.conf.is_dir():
        return
    parameters = workspace.conf / "parameters.yml"
    # A clone's conf/base has been replaced by git already, so the recipe keeps the old defaults.
    kept = {} if has_old_conf(root) else OLD_DEFAULTS
    if kept and recipe == "gpu":
        _restore_gpu_recipe(parameters)
    try:
        base = read_yaml(root / "conf/base/parameters.yml")
        settings = validate(OLD_DEFAULTS, base, kept, read_yaml(parameters))
    except BarlowError:  # as with interpolation; the defaults place most splits rightly
        settings = validate(OLD_DEFAULTS)
    with workspace.lock():
        train, test = (_read_side(old, name) for name in ("train", "test"))
        skipped = storage.unpack(storage.read(old / "index.safetensors", "images")[0]["skipped"])
        images = Images(
            train.take(train.in_order(), data), test.take(test.in_order(), data), skipped
        )
        images.train.pixels_alone().save(old.with_name("train"))
        images.test.pixels_alone().save(old.with_name("test"))
        images.save(old.with_name("labels.safetensors"))
        then = storage.digest({"groups": train.groups, "labels": train.labels})[:16]
        now = images.train.pixels_alone().fingerprint
        start = _start_of(root, settings)
        for run in all_runs(workspace.checkpoints.parent, recipe):
            _upgrade_run(run, {then: now}, start, settings, train.decoding)
        _carry_encoder(root, recipe, images)
        if settings.data.source not in (CIFAR10, DIGITS):  # theirs are the same either way
            kept = kept | {"data.preprocessing": 1}
        if kept:
            update_yaml(parameters, merged(kept, read_yaml(parameters)))
        record = SplitRecord()
        for name, side in (("train", train), ("test", test)):
            entry = record.entry(settings.data, settings.seed)
            entry[name] = image_names(side.hashes, side.hashes)
            entry.setdefault("files", {}).update(dict.fromkeys(side.ids, name))
        record.save(record_path)
        del train, test, side  # Windows deletes no file that is still mapped
        shutil.rmtree(old)


def _restore_gpu_recipe(parameters: Path) -> None:
    """Git has replaced the file too, unless it still names one of 0.1.0's backbones."""
    document = merged(read_yaml(parameters))
    backbone = document.get("pretrain", {}).get("network", {}).get("backbone")
    if backbone in (None, "residual_convnet"):
        update_yaml(parameters, document | OLD_GPU_RECIPE)


def _read_side(folder: Path, name: str) -> ImageSet:
    arrays, details = storage.read(folder / "index.safetensors", "images")
    side, pixels = storage.section(name, arrays), np.load(folder / f"{name}.npy", mmap_mode="r")
    by_row = side["labels"], side["groups"], side["groups"]  # a group was a hash of the pixels
    ids, decoding = storage.unpack(side["ids"]), Decoding(pixels.shape[1], version=1)
    return ImageSet(*by_row, ids, details["classes"], pixels, decoding)


def _start_of(root: Path, settings: Settings) -> dict[str, tuple[str, Any]]:
    """By the fingerprint that the recipe's start had: that of its weights, and its architecture."""
    if settings.pretrain.start_from:
        path = root / Path(settings.pretrain.start_from).expanduser()
        with suppress(BarlowError):
            weights, details = storage.read(
                path / "encoder.safetensors" if path.is_dir() else path, "encoder"
            )
            now = storage.digest(weights)[:16]
            return {storage.digest(weights, details)[:16]: (now, details["architecture"])}
    return {}


def _upgrade_run(
    run: RunFolder,
    images: dict[str, str],
    starts: dict[str, tuple[str, Any]],
    settings: Settings,
    decoding: Decoding,
) -> None:
    record = run.record()
    if record.pop("code", None) is None:
        return
    own = {"image_size": decoding.size} | record["pretrain"]["network"]
    start, architecture = starts.get(record["start"], (record["start"], own))
    readout = settings.readout.model_dump(mode="json", include={"scale", "grids", "precision"})
    encoder = {
        "architecture": architecture,
        "decoding": asdict(decoding),
        "readout": readout | {"mirror": bool(settings.readout.mirror)},
    }
    changes = {"images": images.get(record["images"], record["images"]), "start": start}
    record = merged({"pretrain.augment.views": OLD_DEFAULTS["pretrain.augment.views"]}, record)
    run.write_record(record | changes | {"version": 1, "encoder": encoder})


def _carry_encoder(root: Path, recipe: str, images: Images) -> None:
    """Copies the model's encoder and classifier to where the catalog has them now.

    The encoder is marked with the run that made it, which spares a clone with no checkpoints from
    training. That needs the last run to have reached its report, whose settings are then its own.
    """
    from barlow.encoder.encoder import ENCODER_FILE
    from barlow.model import Model
    from barlow.pretrain.job import Job
    from barlow.project.jobs import AUTO_EPOCHS_UNTIL_0_2
    from barlow.starts import start_encoder

    data = root / "data"
    with suppress(BarlowError, OSError):
        model = Model.load(data / "06_models" / recipe)
        encoder, pixels = model.encoder, images.train.pixels_alone()
        encoder.save(data / "03_primary" / recipe / ENCODER_FILE)
        if model.has_classifier:
            model.classifier.save(data / f"07_model_output/{recipe}/classifier.safetensors")
        stored = Features.load(data / f"04_feature/{recipe}/train.safetensors")
        reports = data / "08_reporting" / recipe
        if (
            storage.header_of(data / "06_models" / recipe / ENCODER_FILE)["sha256"][:16]
            == stored.encoder
            and stored.encoder in (reports / "report.html").read_text(encoding="utf-8")
            and np.array_equal(np.sort(stored.groups), pixels.hashes)
        ):
            used = validate(OLD_DEFAULTS, json.loads((reports / "settings.json").read_bytes()))
            start = start_encoder(used.pretrain, pixels.decoding, root)
            job = Job(pixels, used.pretrain, used.readout, used.seed, "auto", used.runtime, start)
            job = replace(job, auto_epochs=AUTO_EPOCHS_UNTIL_0_2)
            replace(encoder, run=job.fingerprint).save(data / "03_primary" / recipe / ENCODER_FILE)
