"""DeLong's variances and tests for AUCs, for cases that are independent (DeLong et al., 1988)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.stats import norm, rankdata, t


class Difference(NamedTuple):
    """A difference, its 95% interval, the test statistic and its two-sided p-value."""

    value: float
    low: float
    high: float
    statistic: float
    p: float


def from_standard_error(value: float, error: float, df: float = np.inf) -> Difference:
    """Student's t, or the normal distribution by default. No difference with no error has p = 1."""
    distribution = norm() if np.isinf(df) else t(df)
    with np.errstate(divide="ignore"):
        statistic = float(np.divide(value, error)) if value else 0.0
    margin = float(distribution.ppf(0.975) * error)
    return Difference(
        value, value - margin, value + margin, statistic, float(2 * distribution.sf(abs(statistic)))
    )


def auc_covariance(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The AUC of each row of `scores[marker, case]`, and their covariance matrix, from mid-ranks."""
    scores = np.atleast_2d(scores)
    ranks = rankdata(scores, axis=1)
    # A case's placement is the share of the other class that lies below it.
    positives, negatives = (
        (ranks[:, side] - rankdata(scores[:, side], axis=1)) / (~side).sum()
        for side in (is_positive, ~is_positive)
    )
    covariance = np.cov(positives) / positives.shape[1] + np.cov(negatives) / negatives.shape[1]
    return positives.mean(axis=1), np.atleast_2d(covariance)


def paired_delong(is_positive: np.ndarray, first: np.ndarray, second: np.ndarray) -> Difference:
    """The first marker's AUC minus the second's, on the same cases."""
    aucs, covariance = auc_covariance(is_positive, np.stack([first, second]))
    variance = covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]
    return from_standard_error(float(aucs[0] - aucs[1]), np.sqrt(max(variance, 0)))
