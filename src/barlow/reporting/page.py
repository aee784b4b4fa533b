"""Renders `report.html`: one file, with no script and nothing to fetch."""

import io
import platform
import warnings
from importlib.metadata import version
from typing import Any

import matplotlib
import yaml
from matplotlib.figure import Figure

import barlow
from barlow.core.spreadsheets import printable
from barlow.evaluate.metrics import main_tally
from barlow.evaluate.scores import Answers
from barlow.reporting import galleries, result_figures, tables, training_figures, verdict
from barlow.reporting.html import data_uri, template
from barlow.reporting.results import Results

_LIBRARIES = ("torch", "numpy", "scikit-learn", "pillow", "kedro")


def render(results: Results) -> str:
    figures = {
        "views": training_figures.views(results.history),
        "curves": training_figures.curves(results.history),
        "correlations": training_figures.correlations(results.history),
        "map": result_figures.embedding_map(results),
    }
    classified: dict[str, Any] = {}
    if isinstance(results.answers, Answers):
        figures["search"] = result_figures.search(results)
        figures["labels"] = result_figures.label_shares(results)
        figures["confusion"] = result_figures.confusion(results)
        figures["answered"] = result_figures.answered(results)
        classified["per_class"] = tables.per_class(results.answers.confusion, results.classes)
        classified["mistakes"] = galleries.worst_mistakes(results, results.answers)
    versions = {"barlow": barlow.__version__, "Python": platform.python_version()}
    page = template("report").render(
        results=results,
        metrics=results.metrics,
        tally=main_tally(results.metrics),
        audit=galleries.audit(results),
        leaks=galleries.leaks(results),
        data=results.images.summary(),
        headline=verdict.headline(results.metrics),
        concerns=verdict.concerns(results),
        figures={name: _embedded(figure) for name, figure in figures.items()},
        neighbours=galleries.neighbours(results),
        settings=yaml.safe_dump(
            results.settings, sort_keys=False, default_flow_style=None, width=56, allow_unicode=True
        ),
        versions=versions | {name: version(name) for name in _LIBRARIES},
        **classified,
    )
    return printable(page)


def _embedded(figure: Figure) -> str:
    """As SVG whose text the browser draws, so that class names show in any script."""
    svg = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "barlow"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return data_uri(svg.getvalue(), "svg+xml")
