"""Kedro's configuration, validated as a whole and aware of its recipe."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from kedro.config import OmegaConfigLoader
from omegaconf.errors import OmegaConfBaseException

from barlow.config import Settings, validate
from barlow.core.errors import BarlowError
from barlow.project.stages import find_stages
from barlow.project.upgrade import upgrade_project
from barlow.project.workspace import Workspace


class RecipeConfigLoader(OmegaConfigLoader):
    """Nodes get typed settings and `params:workspace`. The catalog gets the recipe and source."""

    def __init__(self, conf_source: str | Path, env: str | None = None, **options: Any) -> None:
        conf = Path(conf_source).absolute()
        self._place = Workspace.of_environment(conf.parent, env)
        environment = self._place.environment
        if not (conf / environment).is_dir():
            known = sorted({path.name for path in conf.glob("*/")} - {"base", "local"})
            raise BarlowError(
                f"There is no recipe '{environment}'. Choose from {', '.join(known)}, or create "
                f"conf/{environment}/parameters.yml."
            )
        upgrade_project(conf.parent)
        # With a soft merge, a recipe that sets one key keeps the keys beside it.
        options |= {"base_env": "base", "merge_strategy": {"parameters": "soft"}}
        super().__init__(conf_source, environment, **options)
        self["globals"] = self["globals"] | {"recipe": self._place.recipe}
        source = self.settings().data.source.replace("${", r"\${")
        self["globals"] = self["globals"] | {"source": source}
        self._globals_oc = None  # Kedro's copy, if a parameter has used a global already

    @property
    def workspace(self) -> Workspace:
        return replace(self._place, catalog=self["catalog"])

    def settings(self) -> Settings:
        return validate(self._parameters()[0])

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "parameters":
            ours, theirs = self._parameters()
            return theirs | dict(validate(ours)) | {"workspace": self.workspace}
        return super().__getitem__(key)

    def _parameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """barlow's, and those of the user's own pipelines."""
        try:
            given = dict(super().__getitem__("parameters"))
        except (yaml.YAMLError, OmegaConfBaseException, OSError, ValueError, TypeError) as error:
            raise BarlowError(
                f"Cannot read the parameters in conf/base and conf/{self.env}: {error}\n"
                "They must be YAML, saved as UTF-8, nested as in conf/base/parameters.yml."
            ) from error
        unknown = given.keys() - Settings.model_fields.keys()
        theirs = unknown and unknown & self._own_keys()
        own = {key: given.pop(key) for key in theirs}
        return given, own

    def _own_keys(self) -> set[str]:
        """Those that a node takes, or that lie in a pipeline's own file. Others are misspelt."""
        stages, conf = find_stages(), self._place.root / "conf"
        inputs = {name for stage in stages.values() for name in stage.all_inputs()}
        keys = {name[7:].partition(".")[0] for name in inputs if name.startswith("params:")}
        for path in (path for name in stages for path in conf.glob(f"*/parameters_{name}.yml")):
            keys.update(yaml.safe_load(path.read_bytes()) or {})
        return keys
