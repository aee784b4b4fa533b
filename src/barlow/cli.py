"""This project's `kedro` commands. `kedro run` shows users' errors as short messages."""

import copy
import warnings
from typing import Any

import click
from kedro.framework.cli.project import run as kedro_run
from kedro.framework.startup import ProjectMetadata

from barlow.core.console import write_utf8
from barlow.core.errors import short_errors
from barlow.core.garbage import collect_less


@click.group(name="barlow")
def cli() -> None:
    """Kedro finds this group by its name."""


@cli.command()
@click.argument("recipe")
@click.pass_obj
def resolve(project: ProjectMetadata, recipe: str) -> None:
    """Write the settings that a recipe's DVC stages watch."""
    # A Kedro command, so that it digests the same copy of the source that `kedro run` imports.
    from barlow.project.dvc_stages import DvcRecipe

    with short_errors():
        DvcRecipe(project.project_path, recipe).resolve()


def _run(**options: Any) -> Any:
    write_utf8()
    collect_less()
    warnings.filterwarnings("ignore", "Option '--pipeline' is deprecated")
    assert kedro_run.callback is not None
    with short_errors():
        return kedro_run.callback(**options)


run = copy.copy(kedro_run)
run.callback = _run
cli.add_command(run)
