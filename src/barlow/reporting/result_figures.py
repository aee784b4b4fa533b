"""Figures of the features and the classifier."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from barlow.classify.fitting import SearchResult
from barlow.evaluate.confidence import answered_curve
from barlow.evaluate.scores import Answers
from barlow.images.imageset import UNLABELLED
from barlow.reporting.results import Results
from barlow.reporting.style import BLUE, GREY, ORANGE, column, notice, panels, short

_NO_LABELS = "No labelled images could be held out."
MOST_NAMED_CLASSES = 25
_MAP_POINTS, _CURVE_POINTS = 800, 200


def search(results: Results) -> Figure:
    if not isinstance(results.search, SearchResult) or not results.search.trials:
        return notice(_NO_LABELS)
    trials, best = results.search.trials, results.search
    figure, [axes] = panels(1, 1, 5, 3.3)
    merit = "balanced_accuracy" if results.settings["svm"]["class_weight"] else "accuracy"
    values, accuracies = column(trials, "c"), column(trials, merit)
    axes.semilogx(values, accuracies, ".-", color=BLUE)
    if not np.allclose(plain := column(trials, "accuracy"), accuracies):
        axes.plot(values, plain, ":", color=BLUE, label="plain accuracy")
    if (flat := column(trials, "least_squares")).any():
        axes.plot(values[flat], accuracies[flat], "s", color=BLUE, mfc="w", label="least squares")
    if (early := column(trials, "left_early") == 1).any():  # NaN in a search from 0.1.0
        label = "left early: approximate"
        axes.plot(values[early], accuracies[early], "o", color=BLUE, mfc="w", ms=4, label=label)
    axes.plot(
        best.c, accuracies[values == best.c], "o", color=ORANGE, label=f"best: C = {best.c:.3g}"
    )
    if (failed := ~column(trials, "converged")).any():
        axes.plot(values[failed], accuracies[failed], "x", color="red", label="not converged")
    axes.set(xlabel="C", ylabel=f"cross-validated {merit.replace('_', ' ')}")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize=9)
    return figure


def label_shares(results: Results) -> Figure:
    if not (shares := list(results.metrics.get("labels", {}).values())):
        return notice("There are no test images.")
    figure, [axes] = panels(1, 1, 5, 3.3)
    names = [f"{100 * each['share']:g}%\n{each['images']:,} labels" for each in shares]
    bars = axes.bar(names, column(shares, "accuracy"), color=BLUE, width=0.55)
    axes.bar_label(bars, fmt="{:.1%}", fontsize=9)
    axes.axhline(results.metrics["chance"]["accuracy"], color=GREY, linestyle=":", label="chance")
    axes.set(ylabel="test accuracy", ylim=(0, 1.15), xlim=(-0.7, len(shares) - 0.3))
    axes.set_yticks(np.linspace(0, 1, 6))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize=9, frameon=False, loc="upper left")
    return figure


def answered(results: Results) -> Figure:
    if not isinstance(results.answers, Answers) or "confidence" not in results.metrics:
        return notice(_NO_LABELS)
    shares, accuracies = answered_curve(results.answers, results.model.classifier.confidence()[0])
    # The first few images alone would make the line leap about.
    shown = np.unique(np.linspace(len(shares) // 20, len(shares) - 1, _CURVE_POINTS).astype(int))
    figure, [axes] = panels(1, 1, 5, 3.3)
    axes.plot(shares[shown], accuracies[shown], color=BLUE)
    marks = results.metrics["confidence"]["answered"]
    axes.plot(column(marks, "share"), column(marks, "accuracy"), "o", color=ORANGE, ms=4)
    axes.set(xlabel="share answered, surest first", ylabel="accuracy on those", xlim=(0, 1.02))
    low = min(accuracies[shown].min(), 0.95)
    axes.set_ylim(low - 0.05 * (1 - low), 1 + 0.05 * (1 - low))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(color="#edf0f4")
    return figure


def confusion(results: Results) -> Figure:
    if not isinstance(results.answers, Answers):
        return notice(_NO_LABELS)
    counts = results.answers.confusion
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    side = 5.2 if len(counts) > MOST_NAMED_CLASSES else min(3.4 + 0.18 * len(counts), 7)
    figure, [axes] = panels(1, 1, side + 0.4, side)
    shown = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    if len(counts) <= MOST_NAMED_CLASSES:
        names, places = [short(name) for name in results.classes], range(len(counts))
        axes.set_xticks(places, names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(places, names, parse_math=False)
        for row, place in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[row, place] > 0.5 else "black"
            text, size = str(counts[row, place]), 8 if len(counts) < 15 else 6
            axes.text(place, row, text, ha="center", va="center", color=colour, size=size)
        axes.set(xlabel="predicted", ylabel="true")
    else:
        axes.set(xlabel="predicted class number", ylabel="true class number")
        figure.colorbar(
            shown, shrink=0.7, format=PercentFormatter(1), label="share of the true class"
        )
    return figure


def embedding_map(results: Results) -> Figure:
    """t-SNE of a seeded sample of the training features, labelled images first."""
    from sklearn.manifold import TSNE

    seed = results.settings["seed"]
    rows = np.random.default_rng(seed).permutation(len(results.train.labels))
    rows = rows[np.argsort(results.train.labels[rows] == UNLABELLED, kind="stable")][:_MAP_POINTS]
    values, labels = results.train.values[rows], results.train.labels[rows]
    if len(np.unique(values, axis=0)) < 5:
        return notice("There are too few distinct embeddings to map.")
    perplexity = min(30, (len(rows) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="cosine", max_iter=400, random_state=seed)
    points = tsne.fit_transform(values)

    figure, [axes] = panels(1, 1, 7.5, 5.4)
    palette = colormaps["tab10" if len(results.classes) <= 10 else "tab20"]
    colours = palette(labels % palette.N)
    colours[labels == UNLABELLED] = (0.82, 0.84, 0.87, 1)
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=16 if len(rows) > 200 else 45,
        c=colours,
        linewidths=0,
        alpha=0.8,
    )
    if 0 < len(results.classes) <= palette.N:  # beyond that, colours repeat
        swatches = [Patch(color=palette(label)) for label in range(len(results.classes))]
        names = [short(name) for name in results.classes]
        legend = figure.legend(swatches, names, loc="outside right center", frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set_axis_off()
    return figure
