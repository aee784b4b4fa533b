import numpy as np
import pytest
import torch

from barlow.svm.products import score_rows, sum_rows


@pytest.mark.parametrize("vectors", [1, 40])
@pytest.mark.parametrize(("count", "width"), [(1, 3), (10, 7), (301, 257)])
def test_products_equal_numpys(vectors, count, width):
    random = np.random.default_rng(0)
    shapes = (count, width), (vectors, width), (vectors, count)
    rows, weights, factors = (random.normal(size=shape).astype("f4") for shape in shapes)
    scores = score_rows(torch.tensor(weights), torch.tensor(rows))
    sums = sum_rows(torch.tensor(factors), torch.tensor(rows))
    np.testing.assert_allclose(scores, weights @ rows.T.astype("f8"), atol=1e-4)
    np.testing.assert_allclose(sums, factors @ rows.astype("f8"), atol=1e-4)
