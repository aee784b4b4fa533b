"""Nearest neighbours by cosine similarity, and the kNN classifier of published tables."""

import numpy as np
import torch
from torch.nn import functional

_NEIGHBOURS, _TEMPERATURE = 200, 0.1
_PIECE_VALUES = 2**25


def nearest(
    queries: np.ndarray, bank: np.ndarray, count: int, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """The similarities and the rows, (Q, count) each, of the bank's nearest, best first."""
    rows = torch.from_numpy(bank).to(device)
    lengths = rows.norm(dim=1).clamp(min=1e-12)
    found = [
        (functional.normalize(piece.to(device)) @ rows.T).div_(lengths).topk(min(count, len(bank)))
        for piece in torch.from_numpy(queries).split(max(64, _PIECE_VALUES // len(bank)))
    ]
    similarities, indices = (torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True))
    return similarities, indices


def knn_predict(
    queries: np.ndarray, bank: np.ndarray, labels: np.ndarray, device: torch.device
) -> np.ndarray:
    """Votes weighted by exp(similarity / 0.1) among 200 neighbours (Wu et al., 2018).

    A small bank gets fewer, at most half of an average class, so that the largest class
    does not win every vote.
    """
    classes = int(labels.max()) + 1
    count = max(1, min(_NEIGHBOURS, len(bank) // (2 * classes)))
    similarities, rows = nearest(queries, bank, count, device)
    votes = np.zeros((len(queries), classes))
    np.add.at(
        votes, (np.arange(len(queries))[:, None], labels[rows]), np.exp(similarities / _TEMPERATURE)
    )
    return np.asarray(votes.argmax(1))
