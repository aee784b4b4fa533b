import numpy as np
import pytest
import torch

from barlow.svm import problems
from barlow.svm.normaliser import Normaliser


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("spectrum", ["flat", "falling", "rank 5", "zero"])
def test_a_sketch_bounds_each_folds_gram_matrix(spectrum, dtype, monkeypatch):
    monkeypatch.setattr(problems, "_EXACT_WIDTH", 0)
    random, places = np.random.default_rng(0), np.arange(150)
    scales = {"flat": 1, "falling": 1 / (1 + places), "rank 5": places < 5, "zero": 0}[spectrum]
    features = (
        random.normal(size=(300, 150)) * scales @ random.normal(size=(150, 150)) + 3
    ).astype(dtype)
    training = np.arange(300) % 3 != np.arange(3)[:, None]
    weights = training * random.uniform(0.2, 2, 300) / 200
    normalisers = [Normaliser.fit(features, np.flatnonzero(rows)) for rows in training]
    folds = problems.Problems(
        features, np.arange(300) % 2, weights, normalisers, torch.device("cpu")
    )
    assert folds.basis.partial

    # Every normalised row, in the coordinates. They must keep lengths and angles.
    coordinates = (
        folds.basis.coordinates(folds.rows[folds._place].expand(3, -1, -1)).double().numpy()
    )
    for fold, normaliser in enumerate(normalisers):
        rows = np.hstack([normaliser(features), np.ones((300, 1))])
        np.testing.assert_allclose(
            coordinates[fold] @ coordinates[fold].T, rows @ rows.T, atol=0.01
        )
        whitened = coordinates[fold] * np.sqrt(
            weights[fold, :, None] / folds.curvature[fold].numpy()
        )
        assert 0.8 < np.linalg.norm(whitened, 2) ** 2 < 1.001
