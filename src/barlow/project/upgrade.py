"""Brings a project that barlow 0.1.0 made up to date, once. A step that is cut short is redone."""

import hashlib
import logging
import shutil
from pathlib import Path
from typing import Any

from barlow.config import merged
from barlow.core import storage
from barlow.project.creation import template_folder

logger = logging.getLogger(__name__)

_CATALOG, _PARAMETERS = "conf/base/catalog.yml", "conf/base/parameters.yml"
_SIGN_OF_AGE = b"barlow.results.Predictions"  # in its catalog
_UNEDITED = {  # the starts of their SHA-256
    _CATALOG: "6b955ec85d449768",
    _PARAMETERS: "a056f21ca6ef0c48",
    "data/.gitignore": "a485796530f44119",
}
# Defaults that have changed since: what 0.1.0 did, and what its projects go on doing.
OLD_DEFAULTS: dict[str, Any] = {
    "pretrain.augment.views": 2,
    "pretrain.augment.crop": [0.25, 1.0],
    "readout.grids": [2, 2, 1],
    "readout.scale": 0.75,
}
# What 0.1.0's `gpu` recipe set, for a clone in which it has run.
OLD_GPU_RECIPE: dict[str, Any] = {
    "pretrain": {
        "epochs": 200,
        "batch_size": 512,
        "network": {
            "backbone": "resnet18",
            "width": 64,
            "projector_hidden": 2048,
            "projector_dims": 1024,
        },
        "augment": {"scale": 1, "crop": [0.15, 1.0], "solarise": [0, 0.2]},
        "learning_rate": 0.03,
        "warmup_epochs": 2,
        "rollback_steps": 2000,
        "monitor": {"log_steps": 100, "picture_steps": 1000},
    },
    "readout": {"scale": 1, "grids": [2, 1]},
}
_DROPPED_DATASETS = (
    "untrained_train_features",
    "untrained_test_features",
    "untrained_score",
    "predictions",
)


def upgrade_project(root: Path) -> None:
    for index in root.glob("data/02_intermediate/*/images/index.safetensors"):
        from barlow.project.upgrade_data import upgrade_recipe

        upgrade_recipe(root, index.parents[1].name)
    if has_old_conf(root):
        from barlow.project.yaml_files import read_yaml, update_yaml

        for name, merge in (
            ("data/.gitignore", _merge_ignored),
            (_PARAMETERS, _merge_parameters),
            (_CATALOG, _merge_catalog),
        ):
            path, new = root / name, template_folder() / name
            if not path.exists() or _digest(path).startswith(_UNEDITED[name]):
                with storage.replacing(path) as partial:
                    shutil.copyfile(new, partial)
                    if name == _PARAMETERS:
                        update_yaml(partial, merged(read_yaml(partial), OLD_DEFAULTS))
            else:
                merge(path, new)
        logger.info("Upgraded conf/base from barlow 0.1.0")


def has_old_conf(root: Path) -> bool:
    return (catalog := root / _CATALOG).is_file() and _SIGN_OF_AGE in catalog.read_bytes()


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _merge_ignored(path: Path, _: Path) -> None:
    text = path.read_text(encoding="utf-8").replace("/01_raw/*\n", "/01_raw/?*\n!/01_raw/*.dvc\n")
    path.write_text(text, encoding="utf-8")


def _merge_parameters(path: Path, _: Path) -> None:
    """Two keys that still have their old defaults get the new ones, which train nothing again."""
    from barlow.project.yaml_files import read_yaml, update_yaml

    document = merged(OLD_DEFAULTS, read_yaml(path))
    for section, key, old, new in (
        ("readout", "mirror", True, "auto"),
        ("svm", "class_weight", None, "balanced"),
    ):
        if document.get(section, {}).get(key, new) == old:
            document[section][key] = new
    update_yaml(path, document)


def _merge_catalog(path: Path, new: Path) -> None:
    """barlow's own kinds of dataset are replaced. Tables, plots and added entries are kept."""
    from barlow.project.yaml_files import read_yaml, write_yaml

    shutil.copyfile(path, path.with_name("0.1.0-catalog.txt"))
    document = read_yaml(path)
    for name in _DROPPED_DATASETS:
        document.pop(name, None)
    for name, entry in read_yaml(new).items():
        if name not in document or entry["type"].startswith("barlow."):
            document[name] = entry
    write_yaml(path, document)
