"""The folders of past and present runs: `<checkpoints>/<recipe>/<fingerprint>`."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from barlow.config import PretrainSettings, merged
from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.core.locking import exclusive
from barlow.pretrain.checkpoints import Checkpoints

_RECORD_FILE = "run.json"


def fingerprint_of(identity: dict[str, Any]) -> str:
    """The identity is everything that the weights depend on."""
    return storage.digest({}, identity)[:12]


@dataclass(frozen=True)
class RunFolder:
    """Its record is the run's identity, and under `encoder` how to use its weights."""

    folder: Path

    @classmethod
    def find(cls, identity: dict[str, Any], recipe_folder: Path) -> RunFolder:
        """Its own folder, else that of an unfinished run from another version of the training."""
        changed = {run: run.changes_in(identity) for run in _runs(recipe_folder, "*")}
        same = [run for run, changes in changed.items() if not changes]
        same += [run for run in changed if changed[run] == ["version"] and run.is_unfinished()]
        return same[0] if same else cls(recipe_folder / fingerprint_of(identity))

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    def exists(self) -> bool:
        return (self.folder / _RECORD_FILE).is_file()

    def lock(self, wait: float = 0) -> AbstractContextManager[None]:
        path = self.folder.with_name(f".{self.folder.name}.lock")
        return exclusive(path, f"The run {self.name}", wait)

    def record(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / _RECORD_FILE).read_text(encoding="utf-8")))

    def write_record(self, record: dict[str, Any]) -> None:
        with storage.replacing(self.folder / _RECORD_FILE) as partial:
            partial.write_text(json.dumps(record, indent=2), encoding="utf-8")

    def changes_in(self, identity: dict[str, Any]) -> list[str]:
        """A setting that is newer than the run counts as having been at its default."""
        defaults = {"pretrain": PretrainSettings().model_dump(mode="json")}
        return list(_differences(identity, merged(defaults, self.record())))

    def changes_from_latest(self, identity: dict[str, Any]) -> str | None:
        """How it differs from the recipe's most recently trained run, if there is one."""
        if not (others := set(_runs(self.folder.parent, "*")) - {self}):
            return None
        latest = max(others, key=lambda run: run.folder.stat().st_mtime)
        return f"it differs from {latest.name} in {', '.join(latest.changes_in(identity))}"

    def is_unfinished(self) -> bool:
        state = Checkpoints(self.folder).newest()
        return not (state and state.details["finished"])

    def newest_encoder(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """As `Encoder.from_arrays` takes them."""
        state, record = Checkpoints(self.folder).newest(), self.record()
        if state is None:
            raise BarlowError(f"The run {self.name} has no checkpoint yet. Let it train first.")
        if "encoder" not in record:
            raise BarlowError(
                f"The run {self.name} is from barlow 0.1.0. Run `barlow runs` in its project once, "
                "which upgrades it."
            )
        return storage.section("network", state.arrays), record["encoder"]

    def describe(self) -> dict[str, str]:
        record = self.record()
        files = [path.stat() for path in self.folder.rglob("*") if path.is_file()]
        steps = [int(path.stem.split("-")[3]) for path in Checkpoints(self.folder).paths()]
        changed = datetime.fromtimestamp(max(file.st_mtime for file in files))
        return {
            "run": self.name,
            "seed": str(record["seed"]),
            "step": f"{steps[-1] if steps else 0}/{record['steps']}",
            "size": f"{sum(file.st_size for file in files) / 1e6:,.0f} MB",
            "changed": f"{changed:%Y-%m-%d %H:%M}",
        }

    def delete(self) -> None:
        with self.lock():
            shutil.rmtree(self.folder)


def _differences(first: dict[str, Any], second: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in first.items():
        if isinstance(value, dict):
            yield from _differences(value, second.get(key, {}), f"{prefix}{key}.")
        elif value != second.get(key):
            yield prefix + key


def _runs(folder: Path, pattern: str) -> Iterator[RunFolder]:
    return (RunFolder(path.parent) for path in sorted(folder.glob(f"{pattern}/{_RECORD_FILE}")))


def all_runs(checkpoints: Path, recipe: str = "*") -> Iterator[RunFolder]:
    return _runs(checkpoints, f"{recipe}/*")
