"""Multi-reader multi-case tests: Obuchowski and Rockette's model, with Hillis' degrees of freedom.

The input is a figure of merit for each condition and reader, `estimates[condition, reader]`, and the same
figures with each case left out in turn, `left_out[condition, reader, case]`. Leaving out a case that a
reader did not read leaves that reader's figure as it is, so the one jackknife also serves split-plot
designs, cases nested in conditions, and missing reads.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from scipy import special

Method = Literal["crossed", "nested-readers", "fixed-readers"]

# Figures of merit lie in 0..1, so a variance below this is rounding error.
NO_VARIANCE = 1e-20


@dataclass(frozen=True)
class Estimate:
    """A value with Student's t inference. `df` may be infinite."""

    value: float
    se: float
    df: float

    @property
    def interval(self) -> tuple[float, float]:
        reach = float(special.stdtrit(self.df, 0.975)) * self.se
        return self.value - reach, self.value + reach

    @property
    def t(self) -> float:
        return self.value / self.se if self.se**2 > NO_VARIANCE else math.nan

    @property
    def p(self) -> float:
        """Two-sided, against zero."""
        return float(2 * special.stdtr(self.df, -abs(self.t)))


@dataclass(frozen=True)
class Components:
    """The error covariances, and the mean square that readers' disagreement about the effect gives.

    `cov1` is for one reader in two conditions, `cov2` for two readers in one, `cov3` for two in two.
    """

    variance: float
    cov1: float
    cov2: float
    cov3: float
    interaction_mean_square: float

    @property
    def shared_by_readers(self) -> float:
        """`cov2 - cov3`. The model forbids a negative value, so Hillis sets such an estimate to zero."""
        return max(self.cov2 - self.cov3, 0.0)

    @property
    def interaction_variance(self) -> float:
        """The variance of the effect from reader to reader. Its estimate can be negative."""
        return self.interaction_mean_square - self.variance + self.cov1 + self.shared_by_readers


@dataclass(frozen=True)
class Comparison:
    """The test that all conditions are equal. `differences[a, b]` is condition `b` less condition `a`.

    `f` and `p` are NaN when the differences have no variance at all.
    """

    method: Method
    f: float
    df1: int
    df2: float
    p: float
    components: Components
    means: tuple[Estimate, ...]
    differences: dict[tuple[int, int], Estimate]


def jackknife_covariance(left_out: np.ndarray) -> np.ndarray:
    """The covariance matrix of several figures, from `left_out[figure, case]`."""
    cases = left_out.shape[-1]
    centred = left_out - left_out.mean(axis=-1, keepdims=True)
    return (cases - 1) / cases * (centred @ centred.T)


def obuchowski_rockette(estimates: np.ndarray, left_out: np.ndarray) -> Comparison:
    """Compare conditions, for new readers and new cases.

    Every reader has an estimate in every condition, or else in exactly one, with NaN in the others. Where
    the readers give no estimate of their own variation (there is one, or all have the very same effect and
    share no error), they are treated as fixed, and `method` says so.
    """
    present = np.isfinite(estimates)
    conditions = len(estimates)
    readers_in = present.sum(axis=1)
    means = np.nanmean(estimates, axis=1)
    grand_mean = np.nanmean(estimates)
    between = float(readers_in @ (means - grand_mean) ** 2) / (conditions - 1)

    method: Method = "crossed" if present.all() else "nested-readers"
    residuals = estimates - means[:, None]
    if method == "crossed":
        residuals = residuals - residuals.mean(axis=0)
        df = (conditions - 1) * (estimates.shape[1] - 1)
    else:
        df = int(readers_in.sum()) - conditions
    mean_square = float(np.nansum(residuals**2)) / df if df else 0.0
    components = Components(*_error_covariances(present, left_out), mean_square)

    # With equal numbers of readers this is that number; otherwise the usual weight of a one-way ANOVA.
    readers = float(readers_in.sum() - readers_in @ readers_in / readers_in.sum()) / (conditions - 1)
    error = mean_square + readers * components.shared_by_readers
    df2 = _hillis_df(error, mean_square, df)
    if df == 0 or error <= NO_VARIANCE:
        method, df2 = "fixed-readers", math.inf
        error = max(components.variance - components.cov1, 0) + (readers - 1) * components.shared_by_readers

    f = between / error if error > NO_VARIANCE else math.nan
    differences = {
        (a, b): Estimate(
            float(means[b] - means[a]), math.sqrt(error * (1 / readers_in[a] + 1 / readers_in[b])), df2
        )
        for a, b in combinations(range(conditions), 2)
    }
    reader_means = tuple(reader_mean(estimates[i, kept], left_out[i, kept]) for i, kept in enumerate(present))
    p = _f_tail(f, conditions - 1, df2)
    return Comparison(method, f, conditions - 1, df2, p, components, reader_means, differences)


def reader_mean(estimates: np.ndarray, left_out: np.ndarray) -> Estimate:
    """The mean over readers in one condition, from that condition's reads alone."""
    readers = len(estimates)
    covariance = jackknife_covariance(left_out)
    mean = float(estimates.mean())
    if readers == 1:
        return Estimate(mean, math.sqrt(covariance[0, 0]), math.inf)
    cov2 = float(covariance[~np.eye(readers, dtype=bool)].mean())
    mean_square = float(estimates.var(ddof=1))
    error = mean_square + readers * max(cov2, 0.0)
    return Estimate(mean, math.sqrt(error / readers), _hillis_df(error, mean_square, readers - 1))


def leave_one_out_t(value: float, left_out: np.ndarray) -> Estimate:
    """Student's t with a jackknife variance over cases. Readers are fixed: it holds for these ones only."""
    return Estimate(value, math.sqrt(jackknife_covariance(left_out[None])[0, 0]), len(left_out) - 1)


def _error_covariances(present: np.ndarray, left_out: np.ndarray) -> tuple[float, float, float, float]:
    condition, reader = np.nonzero(present)
    covariance = jackknife_covariance(left_out[present])
    same_condition, same_reader = condition[:, None] == condition, reader[:, None] == reader

    def mean(pairs: np.ndarray) -> float:
        return float(covariance[pairs].mean()) if pairs.any() else 0.0

    return (
        mean(same_condition & same_reader),
        mean(~same_condition & same_reader),
        mean(same_condition & ~same_reader),
        mean(~same_condition & ~same_reader),
    )


def _hillis_df(error: float, mean_square: float, df: int) -> float:
    return df * (error / mean_square) ** 2 if mean_square > NO_VARIANCE else math.inf


def _f_tail(f: float, df1: int, df2: float) -> float:
    return float(special.chdtrc(df1, df1 * f) if math.isinf(df2) else special.fdtrc(df1, df2, f))
