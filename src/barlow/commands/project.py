"""Subcommands that work in a project."""

import os
from pathlib import Path
from typing import Any

import click

from barlow.commands.inspect import reading_options
from barlow.core.errors import BarlowError
from barlow.project import creation

_EXISTING = click.Path(exists=True, path_type=Path)
_PRETRAIN_OPTIONS = ("epochs", "start_from", "start_weights")  # the others are data's


@click.command()
def demo() -> None:
    """Run the whole pipeline offline, on handwritten digits."""
    creation.run_recipe(creation.find_root(create=True), "demo")


@click.command()
@click.argument("source", type=_EXISTING)
@click.option("--name", help="The recipe's name. By default, the source's.")
@click.option("--like", metavar="RECIPE", help="Start from this recipe's settings, such as gpu.")
@click.option("--image-size", type=int, help="From 32 to 224. By default, it follows the images.")
@click.option("--epochs", type=int, help="0 uses the starting encoder as it is.")
@click.option(
    "--start-from",
    metavar="START",
    help="A model's folder, timm/NAME or scratch. By default, DINOv2.",
)
@click.option("--weights", "start_weights", type=_EXISTING, help="A file of timm/NAME's weights.")
@reading_options
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any other setting.")
def train(name: str | None, like: str | None, assignments: list[str], **given: Any) -> None:
    """Go from your images to a model and a report.

    SOURCE is a folder, an archive or a parquet file. The settings are kept in conf/NAME.
    """
    source, here = Path(os.path.abspath(given["source"])), Path.cwd()
    root = creation.find_root(create=True, outside=source)
    creation.bootstrap(root)
    from barlow.config import SCRATCH, TIMM, merged
    from barlow.images.locate import label_file, locate
    from barlow.project import recipes
    from barlow.project.workspace import Workspace

    def setting(path: str | Path) -> str:
        return recipes.path_setting(Path(os.path.abspath(here / path)), root)

    locate(str(source), root)  # refuses what cannot be a source
    given["source"], given["exclude"] = setting(source), [*given["exclude"]]
    # A table that is not on the disk may be inside an archive.
    tables = {table: label_file(table, str(source), here) for table in given.pop("labels")}
    added = [setting(path) if path else table for table, path in tables.items()]
    if source.is_dir() and (absent := [table for table, path in tables.items() if not path]):
        raise BarlowError(f"--labels: {absent[0]} is no file, here or in {source}. Check the path.")
    if (start := given["start_from"]) and start != SCRATCH and not start.startswith(TIMM):
        given["start_from"] = setting(Path(start).expanduser())
    given["start_weights"] = given["start_weights"] and setting(given["start_weights"])
    options = {
        f"{'pretrain' if key in _PRETRAIN_OPTIONS else 'data'}.{key}": value
        for key, value in given.items()
        if value not in (None, (), [])
    }
    workspace = Workspace(root, name or recipes.name_for(source))
    recipes.write_recipe(
        workspace, like, merged(options, recipes.parsed_assignments(assignments)), added
    )
    creation.run_recipe(root, workspace.recipe)


@click.command()
@click.argument("recipe", default="default")
def dvc(recipe: str) -> None:
    """Write a recipe's dvc.yaml."""
    here = Path.cwd()
    creation.bootstrap(root := creation.find_root())
    from barlow.project.dvc_stages import DvcRecipe

    stages = DvcRecipe(root, recipe)
    stages.write()
    click.echo(f"Run it with: dvc repro {os.path.relpath(stages.path, here)}")


@click.command()
@click.option("--delete", multiple=True, metavar="RUN", help="Delete this run's checkpoints.")
def runs(delete: tuple[str, ...]) -> None:
    """List the pretraining runs that have checkpoints, or delete some."""
    from barlow.pretrain.runs import all_runs
    from barlow.project.upgrade import upgrade_project
    from barlow.project.workspace import CHECKPOINTS

    upgrade_project(root := creation.find_root())
    found = list(all_runs(root / CHECKPOINTS))
    doomed = []
    for name in delete:
        named = [run for run in found if name in (run.name, run.folder.name)]
        if len(named) != 1:
            raise BarlowError(
                f"{len(named)} runs are called '{name}'. Use a name from `barlow runs`."
            )
        doomed += named
    for run in dict.fromkeys(doomed):
        run.delete()
    rows = [run.describe() for run in found if run not in doomed]
    if not rows:
        click.echo("There are no runs.")
        return
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


@click.command()
@click.argument("machine", type=click.IntRange(min=1))
@click.option("--env", "recipe", default="default", help="The recipe that the first machine runs.")
def join(machine: int, recipe: str) -> None:
    """Lend this machine, number MACHINE from 1, to a run on several."""
    root = creation.find_root()
    creation.bootstrap(root)
    from barlow.pretrain.distributed.launch import launch
    from barlow.pretrain.pretrain import run_of
    from barlow.project.config_loader import RecipeConfigLoader
    from barlow.project.jobs import job_in

    config = RecipeConfigLoader(root / "conf", recipe)
    settings, workspace = config.settings(), config.workspace
    if machine >= settings.pretrain.machines:
        raise BarlowError(f"There is no machine {machine}: set pretrain.machines above it.")
    creation.run_recipe(root, recipe, "ingest")
    chosen = settings.pretrain, settings.readout, settings.seed, settings.device, settings.runtime
    job = job_in(workspace, workspace.stored("train_pixels"), *chosen)
    (run := run_of(job, workspace.checkpoints)).write_record(job.record())
    launch(job, run, machine)


COMMANDS = [demo, train, dvc, runs, join]
