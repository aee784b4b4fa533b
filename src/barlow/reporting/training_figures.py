"""Figures of pretraining."""

import numpy as np
from matplotlib.figure import Figure

from barlow.pretrain.monitoring.history import History
from barlow.reporting.style import BLUE, ORANGE, column, notice, panels

_NOT_TRAINED = "This run did not pretrain."
_CURVES = {
    "invariance": "Invariance loss",
    "redundancy": "Redundancy loss, before λ",
    "probe_accuracy": "Online probe's accuracy",
    "feature_rank": "Feature rank (collapse is near 1)",
    "learning_rate": "Learning rate",
    "images_per_second": "Images a second",
}


def curves(history: History) -> Figure:
    if not history.rows:
        return notice(_NOT_TRAINED)
    figure, all_axes = panels(2, 3, 10, 5)
    for axes, (name, title) in zip(all_axes, _CURVES.items(), strict=True):
        values = column(history.rows, name)
        axes.plot(column(history.rows, "step"), values, color=BLUE, linewidth=1.2, label="training")
        if history.validation and name in history.validation[0]:
            points = column(history.validation, "step"), column(history.validation, name)
            axes.plot(*points, ".-", color=ORANGE, label="test images")
            axes.legend(fontsize=8, frameon=False)
        if np.isnan(values).all():
            axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("step")
        axes.set_ylim(bottom=0)
    return figure


def correlations(history: History) -> Figure:
    count = len(history.picture_steps)
    if not count:
        return notice(_NOT_TRAINED)
    columns = min(count, 4)
    rows = -(-count // columns)
    figure, all_axes = panels(rows, columns, 2.5 * columns + 0.6, 2.6 * rows)
    for axes in all_axes:
        axes.set_axis_off()
    for axes, step, picture in zip(all_axes, history.picture_steps, history.pictures, strict=False):
        shown = axes.imshow(picture / 255, cmap="magma", vmin=0, vmax=1, interpolation="none")
        axes.set_title(f"step {step:,}", fontsize=10)
    figure.colorbar(shown, ax=all_axes, shrink=0.7, label="|correlation|")
    return figure


def views(history: History) -> Figure:
    if not history.views.size:
        return notice(_NOT_TRAINED)
    count = history.views.shape[1]
    figure, all_axes = panels(2, count, 0.85 * count, 1.8)
    for axes, view in zip(all_axes, np.concatenate(history.views), strict=True):
        axes.imshow(view, interpolation="none")
        axes.set_axis_off()
    return figure
