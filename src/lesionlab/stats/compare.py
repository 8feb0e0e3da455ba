"""Differences between models: over groups, over folds, and corrected for their number."""

from __future__ import annotations

import numpy as np

from lesionlab.stats.bootstrap import group_weights, interval
from lesionlab.stats.delong import Difference, from_standard_error

FOLD_DRAWS = 10_000


def effective_groups(truth: np.ndarray, groups: np.ndarray) -> float:
    """How many equal groups the scarcest class is worth (Kish). A few large groups are worth few."""
    sizes = [np.bincount(groups[truth == label]) for label in np.unique(truth)]
    return float(min(size.sum() ** 2 / (size @ size) for size in sizes))


def bootstrap_difference(
    value: float, draws: np.ndarray, n_groups: float, *, cross_validated: bool = False
) -> Difference:
    """A t-test whose standard error is that of paired bootstrap `draws` of the difference.

    Plain percentiles find too many differences when groups are few, and cannot give a small p-value.

    The draws take the predictions as fixed. In cross-validation each group also shapes the others'
    predictions, which can double the variance where the signal is weak; so there it is doubled. Nadeau and
    Bengio's correction is a little more than that.
    """
    defined = draws[np.isfinite(draws)]
    if n_groups < 2 or len(defined) < 2 or not np.isfinite(value):
        return Difference(value, np.nan, np.nan, np.nan, np.nan)
    error = defined.std(ddof=1) * np.sqrt((1 + cross_validated) * n_groups / (n_groups - 1))
    return from_standard_error(value, float(error), n_groups - 1)


def fold_bootstrap(differences: np.ndarray, seed: int = 0, draws: int = FOLD_DRAWS) -> np.ndarray:
    """The 95% percentile interval of the mean of the folds' differences, as in the melanoma paper."""
    batches = group_weights(len(differences), draws=draws, seed=seed)
    return interval(np.concatenate([weights @ differences for weights in batches]) / len(differences))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. NaN stays NaN, and counts as no test."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
