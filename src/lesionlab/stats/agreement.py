"""Agreement between readers, who need not all have read every case.

Answers are `[case, reader]` class numbers with -1 for a gap. Ratings are floats with NaN for a gap.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from lesionlab.stats.mrmc import Estimate, leave_one_out_t


@dataclass(frozen=True)
class Agreement:
    """`observed` is the chance that two readers of one case give the same answer."""

    cases: int
    observed: float
    kappa: Estimate


def fleiss_kappa(answers: np.ndarray) -> Agreement | None:
    """Fleiss' kappa over the cases with two or more readers, with a jackknife standard error."""
    answers = answers[(answers >= 0).sum(axis=1) >= 2]
    cases = len(answers)
    if cases < 2:
        return None
    votes = (answers[:, :, None] == np.arange(answers.max() + 1)).sum(axis=1)
    voters = votes.sum(axis=1)
    agreeing = (votes * (votes - 1)).sum(axis=1) / (voters * (voters - 1))
    shares = votes / voters[:, None]
    kappa = _beyond_chance(agreeing.mean(), (shares.mean(axis=0) ** 2).sum())
    left_out = _beyond_chance(
        (agreeing.sum() - agreeing) / (cases - 1),
        (((shares.sum(axis=0) - shares) / (cases - 1)) ** 2).sum(axis=1),
    )
    return Agreement(cases, float(agreeing.mean()), leave_one_out_t(float(kappa), left_out))


def cohen_kappa(first: np.ndarray, second: np.ndarray) -> float:
    """Cohen's kappa over the cases that both readers answered."""
    both = (first >= 0) & (second >= 0)
    if not both.any():
        return math.nan
    first, second = first[both], second[both]
    classes = max(first.max(), second.max()) + 1
    chance = np.bincount(first, minlength=classes) @ np.bincount(second, minlength=classes) / len(first) ** 2
    return float(_beyond_chance((first == second).mean(), chance))


def ordinal_alpha(ratings: np.ndarray) -> float:
    """Krippendorff's alpha for ordered ratings. Its ordinal distance is the difference between mid-ranks."""
    ratings = ratings[np.isfinite(ratings).sum(axis=1) >= 2]
    given = np.isfinite(ratings)
    _, level, counts = np.unique(ratings[given], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return math.nan
    ranks = np.full(ratings.shape, np.nan)
    ranks[given] = (np.cumsum(counts) - counts / 2)[level]
    within = np.average(np.nanvar(ranks, axis=1, ddof=1), weights=given.sum(axis=1))
    return float(1 - within / np.nanvar(ranks, ddof=1))


def _beyond_chance(observed: np.ndarray | float, chance: np.ndarray | float) -> np.ndarray:
    """NaN where everyone always gives one answer, since chance alone then explains it."""
    room = 1 - np.asarray(chance)
    return (observed - chance) / np.where(room > 1e-12, room, np.nan)
