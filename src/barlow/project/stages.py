"""Finds barlow's pipelines, and those that `kedro pipeline create` made. Each is a DVC stage."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from kedro.pipeline import Pipeline

PACKAGE = "barlow.pipelines"
_OURS = ("ingest", "pretrain", "training_plots", "extract", "classify", "evaluate", "report")


def find_stages() -> dict[str, Pipeline]:
    """In place of Kedro's `find_pipelines`, which looks only inside the installed package.

    In a project that `barlow train` made, new pipelines lie in the project's `barlow/pipelines`.
    Kedro has put that project first on the module path.
    """
    folders = import_module(PACKAGE).__path__
    for entry in sys.path:
        own = Path(entry, *PACKAGE.split("."))
        if own.is_dir() and not (own.parent / "__init__.py").exists() and str(own) not in folders:
            folders.append(str(own))
    found = sorted(module.name for module in pkgutil.iter_modules(folders) if module.ispkg)
    names = dict.fromkeys([*_OURS, *found])
    return {name: import_module(f"{PACKAGE}.{name}").create_pipeline() for name in names}
