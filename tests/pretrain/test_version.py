"""Pins what training computes, so that a change to it cannot go unannounced."""

import numpy as np
import pytest

from barlow.encoder.encoder import weights_of
from barlow.pretrain.pretrain import pretrain
from barlow.pretrain.version import TRAINING_VERSION
from tests.support import job_with

# For each version and recipe: the losses of the first steps, then how far the weights moved.
PINNED = {
    1: {
        "base": [12.988, 11.802, 11.558, 3.0021],
        "base with two views": [9.4016, 11.268, 10.551, 3.0005],
        "lightning": [7.5222, 7.7369, 7.4815, 0.10199],
        "dlib": [7.7171, 6.6797, 10.315, 0.023385],
    }
}


@pytest.mark.parametrize("case", PINNED[TRAINING_VERSION])
def test_training_computes_what_its_version_says(case):
    recipe = case.split()[0]
    older = ["pretrain.augment={views: 2, crop: [0.25, 1]}"] * (case != recipe)
    # Few steps at a low rate, because rounding differs between processors and grows with both.
    rate = {"base": 0.01, "lightning": 1e-3, "dlib": 1e-5}[recipe]
    changes = f"pretrain={{epochs: 1, batch_size: 16, learning_rate: {rate}}}"
    job = job_with(changes, "pretrain.monitor.log_steps=1", *older, recipe=recipe, count=48)
    encoder, history = pretrain(job, None)
    first = job.first_network()
    before = weights_of(first)
    moves = [(encoder.weights[name] - before[name]).ravel() for name, _ in first.named_parameters()]
    found = [*(row["loss"] for row in history.rows), float(np.linalg.norm(np.concatenate(moves)))]
    assert found == pytest.approx(PINNED[TRAINING_VERSION][case], rel=5e-3), (
        f"Training now gives {found}. If that is meant, raise TRAINING_VERSION and pin these."
    )
