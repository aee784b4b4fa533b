"""The example images of the report."""

import io
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from barlow.classify import auditing
from barlow.classify.fitting import SearchResult
from barlow.evaluate.neighbours import nearest
from barlow.evaluate.scores import Answers
from barlow.images.imageset import ImageSet
from barlow.reporting.html import data_uri
from barlow.reporting.results import Results

_QUERIES, _NEIGHBOURS, _MISTAKES, _LEAKS = 6, 8, 16, 8
_WRONG_LABELS, _COPIES, _OUTLIERS = 12, 4, 4


@dataclass(frozen=True)
class Thumbnail:
    uri: str
    id: str
    label: str
    predicted: str = ""


def _thumbnail(images: ImageSet, row: int, predicted: str = "", side: int = 224) -> Thumbnail:
    image, png = Image.fromarray(images.pixels[row]), io.BytesIO()
    image.thumbnail((side, side))
    image.save(png, "PNG")
    uri = data_uri(png.getvalue(), "png")
    return Thumbnail(uri, images.ids[row], images.class_of(row), predicted)


def neighbours(results: Results) -> list[list[Thumbnail]]:
    """Rows of a random training image followed by its nearest."""
    values = results.train.values
    queries = np.random.default_rng(results.settings["seed"]).permutation(len(values))[:_QUERIES]
    _, found = nearest(values[queries], values, _NEIGHBOURS + 1, torch.device("cpu"))
    return [
        [
            _thumbnail(results.images.train, int(row), side=96)
            for row in [query, *rows[rows != query][:_NEIGHBOURS]]
        ]
        for query, rows in zip(queries, found, strict=True)
    ]


def worst_mistakes(results: Results, answers: Answers) -> list[Thumbnail]:
    predicted, right = answers.predicted, answers.right
    return [
        _thumbnail(results.scored, answers.rows[place], results.classes[predicted[place]])
        for place in np.argsort(answers.margins, kind="stable")[:_MISTAKES]
        if not right[place]
    ]


def leaks(results: Results) -> list[tuple[Thumbnail, Thumbnail]]:
    """Test images, each with a training image of its group."""
    train, test = results.images.train, results.images.test
    return [
        (_thumbnail(test, row), _thumbnail(train, int((train.groups == test.groups[row]).argmax())))
        for row in np.flatnonzero(results.images.leaks)[:_LEAKS].tolist()
    ]


@dataclass(frozen=True)
class Audit:
    labels: list[Thumbnail]
    copies: list[tuple[Thumbnail, Thumbnail]]
    outliers: list[Thumbnail]


def audit(results: Results) -> Audit:
    """The worst of the training images. Labels are judged by the folds that the run has fitted."""
    train, images, search = results.train, results.images.train, results.search
    labels = []
    if isinstance(search, SearchResult) and len(search.rows):
        given = train.labels[search.rows]
        chances = auditing.calibrated(search.scores, given)
        labels = auditing.unlikely_labels(chances, given, search.rows, train.classes)
    declared = results.settings["data"]["group_column"]  # such groups need not be of copies
    groups = images.hashes if declared else images.groups
    copies = auditing.duplicates(train.values, groups, images.hashes)[:_COPIES]
    outliers = auditing.outliers(train.values, train.groups, results.settings["seed"])
    return Audit(
        [_thumbnail(images, each.image, each.likelier or "") for each in labels[:_WRONG_LABELS]],
        [(_thumbnail(images, each.other or 0), _thumbnail(images, each.image)) for each in copies],
        [_thumbnail(images, each.image) for each in outliers[:_OUTLIERS]],
    )
