from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from barlow.pretrain.monitoring.history import History

COLUMNS = (
    "loss",
    "invariance",
    "redundancy",
    "learning_rate",
    "images_per_second",
    "probe_accuracy",
    "feature_rank",
)


def plot_training(history: History) -> tuple[DataFrame, Figure, Figure, Figure]:
    """The training log as a table, and pictures of the curves, correlations and views."""
    from pandas import DataFrame

    from barlow.reporting import training_figures as figures

    logged = [name for row in history.rows for name in row]
    table = DataFrame(history.rows, columns=list(dict.fromkeys(["step", *COLUMNS, *logged])))
    if history.validation:
        validation = DataFrame(history.validation).set_index("step").add_prefix("validation_")
        table = table.merge(validation, "outer", on="step")
    return table, figures.curves(history), figures.correlations(history), figures.views(history)
