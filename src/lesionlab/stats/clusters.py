"""Clusters of correlated features."""

from __future__ import annotations

import numpy as np
import pandas as pd

_BLOCK = 256


def rank_scores(values: np.ndarray) -> np.ndarray:
    """Columns whose dot products are Spearman's correlations. A gap, or a constant column, is zero."""
    ranks = pd.DataFrame(values).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)


def leaders(
    values: np.ndarray, threshold: float, order: np.ndarray | None = None, most: int | None = None
) -> np.ndarray:
    """For each column, the number of the column that leads its cluster.

    Columns are taken in `order`. Each joins the first leader with which it correlates beyond `threshold`, or
    leads a new cluster. Once there are `most` leaders, the columns left over get -1. No matrix of all pairs
    is formed, so memory grows only with the table.
    """
    scores = rank_scores(values).astype(np.float32)
    waiting = np.arange(values.shape[1]) if order is None else np.asarray(order)
    leader_of, found = np.full(values.shape[1], -1), 0
    while len(waiting) and found != most:
        block = waiting[:_BLOCK]
        alike = np.abs(scores[:, block].T @ scores[:, waiting]) > threshold
        for candidate, row in zip(block, alike, strict=True):
            if leader_of[candidate] < 0 and found != most:
                leader_of[waiting[row & (leader_of[waiting] < 0)]] = candidate
                leader_of[candidate], found = candidate, found + 1
        waiting = waiting[leader_of[waiting] < 0]
    return leader_of
