"""Classes that differ only in what cropping, flattening or invariance could erase."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from barlow import BarlowClassifier

SMALL = {"pretrain": {"epochs": 6, "batch_size": 32, "network": {"width": 16}}}


def canvas(mode, size, colour):
    picture = Image.new(mode, size, colour)
    return picture, ImageDraw.Draw(picture)


def wedge(label, random):
    """It points left or right."""
    picture, pen = canvas("L", (48, 48), int(random.integers(160, 256)))
    x, y, way = *random.uniform(20, 28, 2), 2 * label - 1
    pen.polygon([(x + 16 * way, y), (x - 12 * way, y - 11), (x - 12 * way, y + 11)], 30)
    return picture


def speck(label, random):
    """A spot near either end of a wide frame, or none."""
    picture, pen = canvas("RGB", (192, 64), tuple(random.integers(60, 120, 3).tolist()))
    if label:
        pen.circle((random.choice([16, 176]), random.uniform(14, 50)), 12, "yellow")
    return picture


def tinted(label, random):
    """The same clutter, with a red or a green dot."""
    picture = (
        Image.fromarray(random.integers(40, 216, (6, 6), np.uint8)).resize((48, 48)).convert("RGB")
    )
    colour = ((170, 100, 100), (100, 140, 100))[label]
    ImageDraw.Draw(picture).circle(tuple(random.uniform(8, 40, 2)), 6, colour)
    return picture


def shape(label, random, mode, ink):
    picture, pen = canvas(mode, (48, 48), 0)
    pen.regular_polygon(
        (*random.uniform(21, 27, 2), random.uniform(14, 20)), (3, 30)[label], fill=ink
    )
    return picture


def white_icon(label, random):
    return shape(label, random, "RGBA", "white")


def dim_counts(label, random):
    return np.asarray(shape(label, random, "L", 150)) + random.integers(
        100, 130, (48, 48), np.uint16
    )


def fitted(draw):
    random, labels = np.random.default_rng(0), np.arange(240) % 2
    images = [draw(label, random) for label in labels]
    classifier = BarlowClassifier("scratch", settings=SMALL, device="cpu").fit(
        images[:120], labels[:120]
    )
    return classifier.model_.encoder.readout, classifier.score(images[120:], labels[120:])


@pytest.mark.parametrize("draw", [wedge, speck, tinted, white_icon, dim_counts])
def test_the_default_tells_them_apart(draw):
    readout, accuracy = fitted(draw)
    assert accuracy >= 0.97
    if draw is wedge:
        assert readout.mirror is False
