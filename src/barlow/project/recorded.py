"""What a project's recipe has recorded, read without starting Kedro."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barlow.config import Settings, merged, validate
from barlow.core.errors import BarlowError
from barlow.images.locate import CIFAR10, DIGITS, label_file
from barlow.project.root import project_above
from barlow.project.workspace import DEFAULT_RECIPE, Workspace

if TYPE_CHECKING:
    from barlow.encoder.embedding import Embeddings
    from barlow.images.splits import SplitRecord

_MODELS = Path("data/06_models")


@dataclass(frozen=True)
class Recipe:
    root: Path
    name: str

    @classmethod
    def of_model(cls, model: Path) -> Recipe | None:
        """If the model lies where its recipe published it."""
        folder = model.expanduser().absolute()
        folder = folder.parent if folder.is_file() else folder
        for place in (folder, folder.resolve()):
            if (root := project_above(place)) and place.parent == root / _MODELS:
                return next((each for each in cls.all_in(root) if each.name == place.name), None)
        return None

    @classmethod
    def for_source(cls, source: str, preferred: Recipe | None = None) -> Recipe | None:
        """`preferred` if it reads this source, or else the working folder's latest that does."""
        if preferred and preferred.reads(source):
            return preferred
        root = project_above(Path.cwd())
        found = [each for each in (cls.all_in(root) if root else []) if each.reads(source)]
        return max(found, key=Recipe._last_read, default=None)

    @classmethod
    def all_in(cls, root: Path) -> list[Recipe]:
        names = {path.name for path in (root / "conf").glob("[A-Za-z0-9]*/")} - {"base", "local"}
        return [cls(root, name) for name in sorted({DEFAULT_RECIPE, *names})]

    def reads(self, source: str) -> bool:
        try:
            own = self.settings.data.source
        except BarlowError:  # a broken recipe says so when it is run
            return False
        if own in (CIFAR10, DIGITS):
            return source == own and not Path(source).exists()
        return (self.root / Path(own).expanduser()).resolve() == Path(source).resolve()

    @cached_property
    def settings(self) -> Settings:
        given = self._configuration("parameters")
        return validate({key: given[key] for key in given.keys() & Settings.model_fields.keys()})

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.root, self.name, self._configuration("catalog"))

    def split_record(self) -> SplitRecord | None:
        if "split" not in self.workspace.catalog:  # barlow 0.1.0's, until it is next run
            return None
        return self.workspace.split_record(self.settings.data, self.settings.seed)

    def embeddings(self) -> list[Embeddings]:
        names = {"train_embeddings", "test_embeddings"} & self.workspace.catalog.keys()
        return [*filter(None, map(self.workspace.stored, sorted(names)))]

    def label_files(self) -> list[Path]:
        data = self.settings.data
        return [*filter(None, (label_file(name, data.source, self.root) for name in data.labels))]

    def _last_read(self) -> float:
        path = self.workspace.path("split") if "split" in self.workspace.catalog else None
        return path.stat().st_mtime if path and path.exists() else 0

    def _configuration(self, kind: str) -> dict[str, Any]:
        """Plain YAML is layered here. Anything that only Kedro can resolve is left to Kedro."""
        import yaml

        folders = (self.root / "conf/base", Workspace(self.root, self.name).conf)
        paths = [path for folder in folders for path in sorted(folder.glob(f"**/{kind}*"))]
        if not any(path.is_dir() for path in paths):
            try:
                texts = [p.read_text("utf-8") for p in paths if p.suffix in (".yml", ".yaml")]
                texts = [text.replace("${globals:recipe}", self.name) for text in texts]
                if not any("${" in text.replace("${globals:source}", "") for text in texts):
                    return merged(*(yaml.safe_load(text) or {} for text in texts))
            except (yaml.YAMLError, UnicodeError, AttributeError):
                pass  # Kedro's loader words the error
        from barlow.project.config_loader import RecipeConfigLoader

        loader = RecipeConfigLoader(self.root / "conf", self.name)
        return loader.settings().model_dump() if kind == "parameters" else loader[kind]
