"""Writes the recipe that `barlow train` runs."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from barlow.config import TIMM, Settings, merged, validate
from barlow.core.errors import BarlowError
from barlow.project.config_loader import RecipeConfigLoader
from barlow.project.creation import SHIPPED_RECIPES
from barlow.project.dvc_stages import DvcRecipe
from barlow.project.rounds import keep_round
from barlow.project.workspace import DEFAULT_RECIPE, Workspace
from barlow.project.yaml_files import update_yaml

logger = logging.getLogger(__name__)

_RESERVED = {"base", "local", DEFAULT_RECIPE, *SHIPPED_RECIPES}
_FOLLOW_THE_SIZE = ["pretrain.augment.scale", "readout.scale"]
# What `adaptation_settings` wrote for one pretrained network does not suit another start.
_FOLLOW_THE_START = [
    "data.image_size",
    *(f"pretrain.{key}" for key in ("start_weights", "start_revision")),
    *(f"readout.{key}" for key in ("scale", "grids", "statistics", "mirror")),
    *(f"pretrain.{key}" for key in ("steps", "batch_size", "train_stages", "network", "augment")),
    *(f"pretrain.{key}" for key in ("optimiser", "learning_rate", "projector_learning_rate")),
    *(f"pretrain.{key}" for key in ("redundancy_scale", "warmup_share", "monitor")),
]
Layer = dict[str, Any]


def name_for(source: Path) -> str:
    name = re.sub(r"[^a-z0-9_]+", "-", source.name.partition(".")[0].lower()).strip("-_")
    return f"my-{name or 'images'}" if not name or name in _RESERVED else name


def path_setting(path: Path, root: Path) -> str:
    """Relative where it is inside the project, and safe from OmegaConf's interpolation."""
    text = f"./{path.relative_to(root).as_posix()}" if path.is_relative_to(root) else str(path)
    return text.replace("${", r"\${")


def parsed_assignments(assignments: list[str]) -> Layer:
    return _plain(OmegaConf.from_dotlist(assignments))


def write_recipe(
    workspace: Workspace, like: str | None, options: Layer, tables: Sequence[str] = ()
) -> None:
    """Create the recipe, or update it if it is for the same source.

    Keys may be dotted. The tables of labels join those that the recipe has.
    """
    name, conf, options = workspace.recipe, workspace.root / "conf", merged(options)
    if name.lower() in _RESERVED:
        raise BarlowError(f"'{name}' is one of barlow's own recipes. Choose another --name.")
    path, stored = workspace.conf / "parameters.yml", {}
    if path.exists():
        _check_same_source(workspace, options["data"]["source"])
        stored = _plain(OmegaConf.load(path))
    if tables:  # labels add up
        earlier = stored.get("data", {}).get("labels") or []
        earlier = [earlier] if isinstance(earlier, str) else earlier
        added = [each if each in earlier else _kept(workspace, each) for each in tables]
        staying = [each for each in earlier if each not in added and _is_there(workspace, each)]
        options["data"]["labels"] = [*staying, *added]
    model = RecipeConfigLoader(conf, like).workspace.conf.glob("parameters*") if like else ()
    kept = merged(
        stored, *(_without(_plain(OmegaConf.load(file)), ["data.labels"]) for file in model)
    )
    parameters = merged(_with_start(workspace, kept, options, new=not (stored or like)), options)
    settings = _settings(conf, parameters)
    if stored:  # a start that would be refused must not stay in the recipe
        RecipeConfigLoader(conf, name).workspace.start_files(settings.pretrain)
    with workspace.lock():
        if parameters != stored:
            update_yaml(path, parameters)
    logger.info("Recipe %s", path.relative_to(workspace.root))
    DvcRecipe(workspace.root, name).write()


def _is_there(workspace: Workspace, table: str) -> bool:
    """A table in an archive has a bare name, and is looked for later."""
    is_path = table.startswith("./") or Path(table).is_absolute()
    if is_path and not (workspace.root / _unescaped(table)).exists():
        logger.warning("%s has gone, so its labels are no longer used.", table)
        return False
    return True


def _with_start(workspace: Workspace, kept: Layer, options: Layer, *, new: bool) -> Layer:
    """The kept settings, with those that follow from a new start. A recipe's start is kept."""
    earlier, wanted = kept.get("pretrain", {}).get("start_from"), options.get("pretrain", {})
    start = wanted.pop("start_from", earlier)
    same = start == earlier or str(earlier).startswith(f"{start}.")  # the recipe has its full name
    size = options["data"].get("image_size")
    resized = size not in (None, kept.get("data", {}).get("image_size"))
    from_timm = str(earlier).startswith(TIMM)
    if "steps" in wanted:
        kept = _without(kept, ["pretrain.epochs"])  # which would win
    if not new and same and not (from_timm and resized) and "start_weights" not in wanted:
        return kept
    from barlow.images.survey import survey
    from barlow.starts import settings_for_start

    asked = merged(options, {"pretrain.start_from": earlier if same else start} if start else {})
    if from_timm:
        kept = _without(kept, _FOLLOW_THE_SIZE if same else _FOLLOW_THE_START)
        asked = merged({"pretrain": kept["pretrain"]}, asked)
    elif earlier:  # that model's own choices
        kept = _without(kept, ["readout.colour", "readout.encoders"])
    data = validate({"data": merged(kept, options)["data"]}).data
    images = partial(survey, data.changed(source=_unescaped(data.source)), workspace.root)
    derived = settings_for_start(asked, workspace.root, images, choose=new)
    if from_timm and same:
        return merged(derived, kept)
    named = {"pretrain.start_from": start} if start else {}
    return merged(_without(kept, ["note"]), named, derived)


def _without(layer: Layer, keys: list[str]) -> Layer:
    """The keys are dotted."""
    return {
        name: _without(value, [key.partition(".")[2] for key in keys if key.startswith(f"{name}.")])
        if isinstance(value, dict)
        else value
        for name, value in layer.items()
        if name not in keys
    }


def _unescaped(path: str) -> str:
    return path.replace(r"\${", "${")


def _kept(workspace: Workspace, table: str) -> str:
    """The recipe's own copy, if the table answers `barlow suggest`."""
    path = workspace.root / _unescaped(table)
    copy = keep_round(workspace, path) if path.is_file() else None
    return path_setting(copy, workspace.root) if copy else table


def _settings(conf: Path, parameters: Layer) -> Settings:
    return RecipeConfigLoader(conf, "base", runtime_params=parameters).settings()


def _check_same_source(workspace: Workspace, source: str) -> None:
    earlier = RecipeConfigLoader(workspace.root / "conf", workspace.recipe).settings().data.source
    places = [workspace.root / Path(each).expanduser() for each in (earlier, _unescaped(source))]
    # A source that is no longer where it was has been moved or renamed.
    if places[0].resolve() != places[1].resolve() and places[0].exists():
        raise BarlowError(
            f"The recipe '{workspace.recipe}' is for other images. Choose another --name."
        )


def _plain(config: Any) -> Layer:
    return dict(OmegaConf.to_container(config))  # type: ignore[arg-type]
