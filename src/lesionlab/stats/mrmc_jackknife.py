"""One reader's figures with each case left out in turn, in closed form.

`unit[read]` numbers what is left out together: the case, or the patient where cases share one. Each result
has `units + 1` entries. The last leaves nothing out, so it is the figure itself.
"""

from __future__ import annotations

import numpy as np


def confusions_left_out(
    truth: np.ndarray, answer: np.ndarray, unit: np.ndarray, *, units: int, classes: int
) -> np.ndarray:
    """Confusion matrices `[unit, truth, answer]`."""
    cell = (unit * classes + truth) * classes + answer
    own = np.bincount(cell, minlength=(units + 1) * classes**2).reshape(units + 1, classes, classes)
    return own.sum(axis=0) - own


def aucs_left_out(is_positive: np.ndarray, score: np.ndarray, unit: np.ndarray, *, units: int) -> np.ndarray:
    """Empirical AUCs, with ties counting a half. NaN where one side has no case."""
    rank = np.unique(score, return_inverse=True)[1]
    positive_rank, negative_rank = rank[is_positive], rank[~is_positive]
    positive_unit, negative_unit = unit[is_positive], unit[~is_positive]

    def by_unit(unit_of: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(unit_of, values, minlength=units + 1)

    wins = _count_below(positive_rank, negative_rank)
    losses = len(positive_rank) - _count_below(negative_rank, positive_rank)
    # A pair inside one unit is in both of those counts. Giving each unit its own range of ranks finds them.
    stride = len(score) + 1
    negative_keys = negative_unit * stride + negative_rank
    inside = _count_below(positive_unit * stride + positive_rank, negative_keys)
    inside -= _count_below(positive_unit * stride - 1, negative_keys)

    kept_wins = wins.sum() - by_unit(positive_unit, wins - inside) - by_unit(negative_unit, losses)
    pairs = (len(positive_rank) - by_unit(positive_unit)) * (len(negative_rank) - by_unit(negative_unit))
    return np.divide(kept_wins, pairs, out=np.full(units + 1, np.nan), where=pairs > 0)


def _count_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, how many of `others` are lower, plus half of those that are equal."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
