"""What the figures have in common."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from barlow.core.spreadsheets import printable

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#6b7280"
_LONGEST_NAME = 18


def panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), dpi=110, layout="constrained")
    all_axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#c5cad3")
        axes.tick_params(labelsize=8, color="#c5cad3")
        axes.title.set_fontsize(10)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_fontsize(9)
    return figure, all_axes


def notice(text: str) -> Figure:
    """Stands in for a figure that this run has no data for."""
    figure = Figure((6, 0.8))
    figure.text(0.5, 0.5, text, ha="center", va="center", color=GREY)
    return figure


def short(name: str) -> str:
    """A class name for a figure. Draw it with `parse_math=False`."""
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def column(rows: list[dict[str, float]], name: str) -> np.ndarray:
    return np.array([row.get(name, np.nan) for row in rows])
