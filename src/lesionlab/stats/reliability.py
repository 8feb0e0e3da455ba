"""How well repeated measurements agree. Both measures take `[measurement, case, ...]`, with NaN for gaps."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from lesionlab.stats.metrics import ratio


def icc(ratings: np.ndarray) -> np.ndarray:
    """Shrout and Fleiss's ICC(2,1): two-way, absolute agreement, one measurement.

    Incomplete cases are skipped.
    """
    centred, n = _complete(ratings)
    k = len(ratings)
    cases = k * (centred.mean(axis=0) ** 2).sum(axis=0)
    raters = ratio((centred.sum(axis=1) ** 2).sum(axis=0), n)
    error = ratio((centred**2).sum(axis=(0, 1)) - cases - raters, (n - 1) * (k - 1))
    cases, raters = ratio(cases, n - 1), raters / (k - 1)
    with np.errstate(invalid="ignore"):
        return ratio(cases - error, cases + (k - 1) * error + k * ratio(raters - error, n))


def concordance(ratings: np.ndarray) -> np.ndarray:
    """Lin's concordance correlation; for more than two measurements, pooled over every pair."""
    centred, n = _complete(ratings)
    means = ratio(centred.sum(axis=1), n)
    agreement, chance = np.zeros(n.shape), np.zeros(n.shape)
    for first, second in combinations(range(len(ratings)), 2):
        product = means[first] * means[second]
        agreement += 2 * (ratio((centred[first] * centred[second]).sum(axis=0), n) - product)
        chance += ratio((centred[first] ** 2 + centred[second] ** 2).sum(axis=0), n) - 2 * product
    return ratio(agreement, chance)


def _complete(ratings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ratings less their grand mean, with zeros for incomplete cases, and the number of complete ones."""
    complete = np.isfinite(ratings).all(axis=0)
    n = np.asarray(complete.sum(axis=0))
    mean = np.where(complete, ratings, 0).mean(axis=0).sum(axis=0) / np.maximum(n, 1)
    return np.where(complete, ratings - mean, 0), n
