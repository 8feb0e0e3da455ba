"""Cut-offs that keep a promised share of a class: for a chosen sensitivity, and for prediction sets."""

from __future__ import annotations

import math

import numpy as np


def groups_needed(coverage: float) -> int:
    """The fewest groups of a class from which a cut-off can be promised to keep `coverage` of it."""
    return math.ceil(round(coverage / (1 - coverage), 9))


def cut_off(chances: np.ndarray, groups: np.ndarray, coverage: float) -> float | None:
    """The probability that a new case of this class reaches with a chance of `coverage`, or more.

    `chances` are out-of-fold, for cases of the class. This is split conformal prediction, but its allowance
    for a finite sample counts groups, since a patient's cases are one piece of evidence. With too few it is
    None.
    """
    n_groups = len(np.unique(groups))
    if n_groups < groups_needed(coverage):
        return None
    share_below = ((1 - coverage) * (n_groups + 1) - 1) / n_groups
    return float(np.sort(chances)[max(0, math.floor(round(share_below * len(chances), 9)))])


def class_cut_offs(
    truth: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, coverage: float
) -> list[float]:
    """One for each class. A class that is too small gets 0, so that every set holds it."""
    return [
        cut_off(chances[truth == number], groups[truth == number], coverage) or 0.0
        for number, chances in enumerate(probabilities.T)
    ]


def prediction_sets(probabilities: np.ndarray, cut_offs: list[float], predicted: np.ndarray) -> np.ndarray:
    """Membership as `[case, class]`. A set always holds the model's answer, so it is never empty."""
    members = probabilities >= cut_offs
    members[np.arange(len(members)), predicted] = True
    return members
