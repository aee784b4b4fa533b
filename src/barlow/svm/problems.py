"""Several SVM problems over one feature matrix, prepared once for every value of C.

Each problem has its own training rows and its own normaliser. The rows become weights and the
normaliser a change of basis, so one product with the shared matrix serves all the problems.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from barlow.svm.basis import Basis, Scaling
from barlow.svm.normaliser import Normaliser
from barlow.svm.products import score_rows, sum_rows

# Rows are taken in pieces that stay in a CPU's cache, or that keep a GPU busy.
_PIECE_VALUES = {"cpu": 2**22, "cuda": 2**28}
# The exact spectrum pays for narrow features, or where each feature has many rows.
_EXACT_WIDTH, _EXACT_ROWS_PER_FEATURE = 768, 8
_LEAST_RANK, _MOST_RANK, _ROWS_PER_RANK = 64, 256, 16


@dataclass(frozen=True)
class Piece:
    """Consecutive rows, and the A problems that train on any of them."""

    span: slice
    active: Tensor  # (A,)
    labels: Tensor  # (n,)
    weights: Tensor  # (A, n)
    rows: Tensor  # (n, D + 1)

    def scores(self, row_weights: Tensor) -> Tensor:
        """Weights on the centred rows (any, K, D + 1) -> (any, K, n)."""
        return score_rows(row_weights.flatten(0, 1), self.rows).reshape(*row_weights.shape[:2], -1)

    def hinge(self, scores: Tensor) -> Tensor:
        """Each row's loss (A, n), from scores (A, K, n) that include the margin [k ≠ y]."""
        return scores.amax(1) - scores.gather(1, self.labels.expand(len(scores), 1, -1))[:, 0]

    def sum_rows(self, factors: Tensor) -> Tensor:
        """(A, K, n) -> (A, K, D + 1)."""
        return sum_rows(factors.flatten(0, 1), self.rows).reshape(*factors.shape[:2], -1)


class Problems:
    """P problems, N rows, K classes, D features and a bias, R basis vectors."""

    def __init__(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        normalisers: list[Normaliser],
        device: torch.device,
    ) -> None:
        """Features (N, D), labels (N,) from 0, and each row's weight in each mean loss (P, N)."""
        dtype = torch.float32 if features.dtype == np.float32 else torch.float64
        self.classes = int(labels.max()) + 1
        self.labels = labels
        # With each fold's rows together, a piece can skip the problem that holds them out.
        self._order = np.lexsort(weights > 0)
        self._place = self._order.argsort()
        self.weights = torch.tensor(weights[:, self._order], dtype=dtype, device=device)
        # Centring protects float32 from cancellation. The change of basis undoes it.
        self._centre = features.mean(0, dtype=np.float64).astype(features.dtype)
        self.rows = torch.ones(len(features), features.shape[1] + 1, dtype=dtype, device=device)
        self.pieces = self._cut(torch.tensor(labels[self._order], device=device))
        for piece in self.pieces:
            centred = features[self._order[piece.span]]
            centred -= self._centre
            self.rows[piece.span, :-1] = torch.from_numpy(centred)

        self.basis = self._basis(self._scaling(normalisers))
        self.curvature = self.basis.curvature  # (P, 1, R)

    @cached_property
    def class_sums(self) -> Tensor:
        """(P, K, R): the weighted sum of each class's rows, less the mean over the classes."""
        sums = self.rows.new_zeros(len(self.weights), self.classes, self.rows.shape[1])
        classes = torch.arange(self.classes, device=self.rows.device)[:, None]
        for piece in self.pieces:
            sums += piece.sum_rows((classes == piece.labels) * self.weights[:, None, piece.span])
        return self.basis.coordinates(sums - sums.mean(1, keepdim=True))

    def scores(self, coordinates: Tensor, asked: np.ndarray) -> np.ndarray:
        """(P, K, R) -> the scores (M, K) of each problem's rows in the mask (P, N), in order."""
        row_weights = self.basis.row_weights(coordinates)
        wanted = torch.from_numpy(asked[:, self._order])
        scores = row_weights.new_empty(*row_weights.shape[:2], len(self.rows))
        for piece in self.pieces:
            if len(asking := wanted[:, piece.span].any(1).nonzero()[:, 0]):
                scores[asking, :, piece.span] = piece.scores(row_weights[asking])
        problems, rows = asked.nonzero()
        return scores.cpu().numpy()[problems, :, self._place[rows]]

    def coefficients(self, coordinates: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """(P, K, R) -> weights (P, K, D) and intercepts (P, K) for the features as given."""
        row_weights = self.basis.row_weights(coordinates.double()).cpu().numpy()
        weights = row_weights[..., :-1]
        return weights, row_weights[..., -1] - weights @ self._centre.astype(np.float64)

    def _cut(self, labels: Tensor) -> list[Piece]:
        width = self.rows.shape[1] + 8 * len(self.weights) * self.classes
        step = 2 * max(128, _PIECE_VALUES[self.rows.device.type] // width // 2)
        pieces = []
        for start in range(0, len(self.rows), step):
            span = slice(start, start + step)
            active = self.weights[:, span].any(1).nonzero()[:, 0]
            weights = self.weights[active, span]
            pieces.append(Piece(span, active, labels[span], weights, self.rows[span]))
        return pieces

    def _grams(self) -> Tensor:
        """Each problem's weighted Gram matrix. Rows with the same weights are multiplied once."""
        width = self.rows.shape[1]
        grams = self.rows.new_zeros(len(self.weights), width, width)
        patterns, pattern_of_row = np.unique(
            self.weights.cpu().numpy(), axis=1, return_inverse=True
        )
        for number, pattern in enumerate(torch.tensor(patterns.T, device=grams.device)):
            members = torch.tensor(np.flatnonzero(pattern_of_row == number), device=grams.device)
            gram = torch.zeros_like(grams[0])
            for piece in torch.split(members, 2048):
                rows = self.rows[piece]
                for start in range(0, width, 256):  # the lower half, which is all that eigh reads
                    band = slice(start, start + 256)
                    gram[band, : band.stop] += sum_rows(rows[:, band].T, rows[:, : band.stop])
            grams.addcmul_(pattern[:, None, None], gram)
        return grams.tril() + grams.tril(-1).mT

    def _times_grams(self, vectors: Tensor) -> Tensor:
        """(P, any, D + 1) times each problem's weighted Gram matrix, which is never formed."""
        product = torch.zeros_like(vectors)
        for piece in self.pieces:
            if len(piece.active):
                factors = piece.scores(vectors[piece.active]) * piece.weights[:, None]
                product.index_add_(0, piece.active, piece.sum_rows(factors))
        return product

    def _scaling(self, normalisers: list[Normaliser]) -> Scaling:
        gains = [np.append(each.gain, 1) for each in normalisers]
        shifts = [np.append((self._centre - each.mean) * each.gain, 0) for each in normalisers]
        return Scaling(*self.rows.new_tensor(np.array([gains, shifts]))[:, :, None])

    def _basis(self, scaling: Scaling) -> Basis:
        count, width = self.rows.shape
        if count > width and (width <= _EXACT_WIDTH or count >= _EXACT_ROWS_PER_FEATURE * width):
            return Basis.of_grams(scaling, self._grams())
        rank = min(max(count // _ROWS_PER_RANK, _LEAST_RANK), _MOST_RANK)
        if count <= 2 * rank or width <= _EXACT_WIDTH:
            return Basis.of_rows(scaling, self.rows, self.weights)
        # Drawn from each problem's own training rows.
        random = torch.Generator().manual_seed(0)
        drawn = (self.weights.cpu() > 0) * torch.rand(count, generator=random)
        return Basis.of_sketch(scaling, self._times_grams, self.rows[drawn.topk(rank).indices])
