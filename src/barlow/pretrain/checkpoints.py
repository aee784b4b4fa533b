"""One run's checkpoint files: written whole, checked on reading, and few at any time."""

import logging
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from barlow.core import storage
from barlow.core.errors import BarlowError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class State:
    arrays: dict[str, np.ndarray]
    details: dict[str, Any]

    def __or__(self, other: "State") -> "State":
        return State(self.arrays | other.arrays, self.details | other.details)


class Checkpoints:
    """Names sort from oldest to newest.

    A roll-back returns to an anchor. Anchors fall on fixed steps, so that the weights never
    depend on when the other checkpoints were written.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def paths(self, *, anchors_only: bool = False) -> list[Path]:
        return sorted(self.folder.glob(f"attempt-*{'-anchor' * anchors_only}.safetensors"))

    def save(self, state: State, *, anchor: bool = False) -> None:
        name = "attempt-{attempt:04}-step-{step:09}".format(**state.details) + "-anchor" * anchor
        storage.write(
            self.folder / f"{name}.safetensors", "checkpoint", state.arrays, state.details
        )
        kept = self.paths()[-2:] + self.paths(anchors_only=True)[-2:]
        for path in [*self.paths(), *self.folder.glob(".*")]:  # hidden: left by a killed save
            if path not in kept:
                path.unlink()

    def newest(self, *, anchors_only: bool = False) -> State | None:
        damaged: list[Path] = []
        for path in reversed(self.paths(anchors_only=anchors_only)):
            try:
                state = State(*storage.read(path, "checkpoint"))
            except storage.DamagedFileError:
                damaged.append(path)
                continue
            for bad in damaged:
                logger.warning("The checkpoint %s is damaged. Using %s instead.", bad, path.name)
                bad.replace(self.folder / "damaged.safetensors")
            return state
        if damaged:
            raise BarlowError(
                f"Every usable checkpoint in {self.folder} is damaged: "
                f"{', '.join(path.name for path in damaged)}. Restore one, or start afresh after "
                f"`barlow runs --delete {self.folder.parent.name}/{self.folder.name}`."
            )
        return None


class MemoryCheckpoints:
    """For a run that writes nothing. It keeps only the anchor that a roll-back needs."""

    folder = None

    def __init__(self) -> None:
        self._anchor: State | None = None

    def save(self, state: State, *, anchor: bool = False) -> None:
        if anchor:
            self._anchor = deepcopy(state)

    def newest(self, *, anchors_only: bool = False) -> State | None:
        return self._anchor
