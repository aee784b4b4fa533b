"""A recipe's place in a project, and what its earlier runs left there."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barlow.config import TIMM
from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.core.locking import exclusive

if TYPE_CHECKING:
    from barlow.config import DataSettings, PretrainSettings
    from barlow.images.splits import SplitRecord

DEFAULT_RECIPE = "default"
CHECKPOINTS = Path("data/checkpoints")


@dataclass(frozen=True)
class Workspace:
    root: Path
    recipe: str
    catalog: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        # The name goes into paths and into DVC's commands.
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", self.recipe):
            raise BarlowError(
                f"'{self.recipe}' cannot name a recipe. Use letters, digits, '.', '-' and '_'."
            )

    @classmethod
    def of_environment(cls, root: Path, environment: str | None) -> Workspace:
        return cls(root, DEFAULT_RECIPE if environment in (None, "local") else str(environment))

    @property
    def environment(self) -> str:
        """Kedro's name for the recipe."""
        return "local" if self.recipe == DEFAULT_RECIPE else self.recipe

    @property
    def conf(self) -> Path:
        return self.root / "conf" / self.environment

    @property
    def checkpoints(self) -> Path:
        return self.root / CHECKPOINTS / self.recipe

    def lock(self) -> AbstractContextManager[None]:
        return exclusive(self.checkpoints / ".lock", f"The recipe '{self.recipe}'")

    def relative(self, dataset: str) -> str:
        """As the catalog gives it."""
        return str(self.catalog[dataset]["filepath"])

    def path(self, dataset: str) -> Path:
        return self.root / self.relative(dataset)

    def stored(self, dataset: str) -> Any:
        """What an earlier run left, for reuse. None if it is missing or of no use."""
        try:
            return pkgutil.resolve_name(self.catalog[dataset]["holds"]).load(self.path(dataset))
        except BarlowError:
            return None

    def split_record(self, settings: DataSettings, seed: int) -> SplitRecord:
        from barlow.images.splits import SplitRecord

        path = self.path("split")
        record = SplitRecord.load(path) if path.exists() else SplitRecord()
        trained = self.path("encoder").exists() or any(self.checkpoints.glob("*/attempt-*"))
        if not (trained or (entry := record.entry(settings, seed)).get("test")):
            entry.clear()  # no image has been trained on or tested, so each is still free
        return record

    def has_classifier(self) -> bool:
        """Whether the published model has one."""
        headers = []
        for path in self.path("model").glob("[!.]*.safetensors"):
            try:
                headers.append(storage.header_of(path))
            except storage.DamagedFileError:
                continue
        return any(h["kind"] == "classifier" or h["details"].get("has_classifier") for h in headers)

    def check_keeps_classifier(self, classes: list[str]) -> None:
        if not classes and self.has_classifier():
            raise BarlowError(
                f"The images have no labels now, and {self.relative('model')} has a classifier "
                "that this run would erase. Put the labels back, or move that folder away."
            )

    def start_files(self, settings: PretrainSettings) -> list[Path]:
        """What pretraining starts from, where that is on this machine's disk."""
        start = settings.start_from
        if start is None or start.startswith(TIMM):
            return [
                self.root / Path(name).expanduser() for name in [settings.start_weights] if name
            ]
        path = self.root / Path(start).expanduser()
        if not path.exists():
            raise BarlowError(
                f"pretrain.start_from: {path} does not exist. Give a model's folder, timm/NAME or "
                "scratch."
            )
        replaced = (self.path("model"), self.path("encoder").parent)
        if any(path.resolve().is_relative_to(folder.resolve()) for folder in replaced):
            raise BarlowError(
                "pretrain.start_from names this recipe's own model, which the run would replace. "
                "Use another recipe, or a copy of the model."
            )
        return [path]
