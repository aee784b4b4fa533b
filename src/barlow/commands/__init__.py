"""The `barlow` command. Each subcommand imports what it needs, so that `--help` is instant."""

import click

import barlow
from barlow.commands import inspect, labelling, model, project
from barlow.core.console import write_utf8
from barlow.core.errors import short_errors
from barlow.core.garbage import collect_less


@click.group(
    commands=[*project.COMMANDS, *inspect.COMMANDS, *model.COMMANDS, *labelling.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(barlow.__version__)
def commands() -> None:
    """Learn image features without labels, and classify with them."""


def main() -> None:
    write_utf8()
    collect_less()
    with short_errors():
        commands(prog_name="barlow")
