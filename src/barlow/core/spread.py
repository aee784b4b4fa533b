"""Measures of collapse."""

import numpy as np


def feature_spread(features: np.ndarray) -> dict[str, float]:
    """For features (N, F): their mean standard deviation, and how many directions they vary in.

    The rank is the participation ratio (Σλ)² / Σλ² of the covariance's eigenvalues: 0 when every
    image has the same features, and 1 when they lie on a line.
    """
    centred = features.astype(np.float64) - features.mean(0, dtype=np.float64)
    # einsum, because BLAS would start threads that compete with PyTorch's.
    gram = np.einsum("if,jf->ij", centred, centred)
    spread = float(centred.std(0).mean())
    constant = spread <= 1e-6 * float(np.abs(features).mean())
    rank = 0.0 if constant else float(gram.trace() ** 2 / np.square(gram).sum())
    return {"feature_spread": spread, "feature_rank": rank}
