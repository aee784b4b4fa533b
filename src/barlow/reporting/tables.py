"""The tables of a results, for CSV files and for the page."""

from typing import Any

import numpy as np
from pandas import DataFrame

from barlow.classify.fitting import SearchResult
from barlow.core.spreadsheets import as_text
from barlow.evaluate.scores import Answers
from barlow.reporting.results import Results


def trials(results: Results) -> DataFrame:
    rows = results.search.trials if isinstance(results.search, SearchResult) else []
    columns = [
        "c",
        "accuracy",
        "balanced_accuracy",
        "gap",
        "iterations",
        "converged",
        "least_squares",
    ]
    table = DataFrame(rows, columns=columns)
    return table.assign(
        log10_c=np.log10(table["c"].astype(float)),  # DVC plots have no log axis
        left_early=[row.get("left_early", False) for row in rows],
    )


def skipped_files(results: Results) -> DataFrame:
    return DataFrame(list(results.images.skipped.items()), columns=["file", "reason"]).map(as_text)


def test_predictions(results: Results) -> DataFrame:
    rows = []
    if isinstance(results.answers, Answers):
        answers, ids, names = results.answers, results.scored.ids, results.classes
        each = zip(answers.rows, answers.labels, answers.predicted, strict=True)
        rows = sorted((ids[row], names[truth], names[predicted]) for row, truth, predicted in each)
    return DataFrame(rows, columns=["image", "true", "predicted"]).map(as_text)


def per_class(confusion: np.ndarray, classes: list[str]) -> list[dict[str, Any]]:
    """Hardest first. A share is None where it would divide by zero."""
    rows = []
    for label, name in enumerate(classes):
        right, true, chosen = (
            confusion[label, label],
            confusion[label].sum(),
            confusion[:, label].sum(),
        )
        mistakes = confusion[label] * (np.arange(len(classes)) != label)
        rows.append(
            {
                "number": label,
                "name": name,
                "images": true,
                "recall": right / true if true else None,
                "precision": right / chosen if chosen else None,
                "taken_for": classes[mistakes.argmax()] if mistakes.any() else "",
            }
        )
    return sorted(rows, key=lambda row: 2 if row["recall"] is None else row["recall"])
