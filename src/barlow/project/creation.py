"""Finds, creates and runs the Kedro project that the `barlow` command works in."""

import os
import shutil
import tomllib
from pathlib import Path

from barlow.core.errors import BarlowError
from barlow.project.root import project_above

_PACKAGE = Path(__file__).parents[1]
SHIPPED_RECIPES = ("demo", "gpu", "lightning", "dlib")
_PYPROJECT = """\
[tool.kedro]
package_name = "barlow"
project_name = "barlow"
kedro_init_version = "1.7.0"
source_dir = "."
"""


def find_root(*, create: bool = False, outside: Path | None = None) -> Path:
    """The project at or above the working folder. With `create`, else a new one in that folder."""
    here = Path.cwd()
    if root := project_above(here):
        return root
    if not create:
        raise BarlowError("This folder is not in a barlow project. Change to the project's folder.")
    if outside and here.is_relative_to(outside.resolve()):
        raise BarlowError(
            "barlow makes its project in this folder. Run it from outside the images."
        )
    create_project(here)
    return here


def template_folder() -> Path:
    """What a new project is copied from: a wheel's own copy, or else the checkout."""
    return _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]


def _template_files(template: Path) -> list[str]:
    if template.parent == _PACKAGE:
        return [p.relative_to(template).as_posix() for p in template.rglob("*") if p.is_file()]
    build = tomllib.loads((template / "pyproject.toml").read_text(encoding="utf-8"))
    return list(build["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"])


def create_project(root: Path) -> None:
    for name in ("pyproject.toml", "conf"):
        if (root / name).exists():
            raise BarlowError(f"This folder's {name} is not barlow's. Start in an empty folder.")
    template = template_folder()
    for name in _template_files(template):
        if not (root / name).exists():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(template / name, root / name)
    (root / "pyproject.toml").write_text(_PYPROJECT, encoding="utf-8")


def bootstrap(root: Path) -> None:
    os.chdir(root)  # Kedro reads conf/logging.yml from here, as it is imported
    from kedro.framework.startup import bootstrap_project

    bootstrap_project(root)


def run_recipe(root: Path, recipe: str, pipeline: str = "__default__") -> None:
    """The same as `kedro run --env <recipe> --pipeline <pipeline>`."""
    bootstrap(root)
    from kedro.framework.session import KedroSession
    from kedro.runner import SequentialRunner

    session = KedroSession.create(root, env=recipe)
    with session:
        session.run(pipeline_names=[pipeline], runner=SequentialRunner())
