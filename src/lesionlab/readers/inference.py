"""Recognises a study's design, and gives each measure the test that suits it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from lesionlab.readers.reads import Reads
from lesionlab.stats.mrmc import Comparison, Estimate, leave_one_out_t, obuchowski_rockette, reader_mean

_RANDOM = "Obuchowski-Rockette with jackknife covariances and Hillis' degrees of freedom"
_FIXED = "Obuchowski-Rockette with fixed readers (chi-squared) and jackknife covariances"
_TOO_FEW_CASES = "The jackknife needs each reader to have read two or more cases of each class"


@dataclass(frozen=True)
class Test:
    """One measure, compared across conditions.

    `readers` are those it rests on, and `dropped` those who had too few reads. `problem` says why there is no
    p-value. `leave_one_out` has the parotid paper's test, for each condition against the baseline.
    """

    estimator: str
    readers: tuple[int, ...]
    dropped: tuple[int, ...]
    means: tuple[Estimate | None, ...]
    comparison: Comparison | None = None
    leave_one_out: tuple[Estimate, ...] = ()
    problem: str = ""


def describe_design(done: np.ndarray) -> str:
    """A name for who read what, from `done[condition, reader, case]`."""
    if done.all():
        return "fully crossed"
    conditions_read = done.any(axis=-1).sum(axis=0)
    if len(done) > 1 and (conditions_read == 1).all():
        return "readers nested in conditions"
    if (done == done[:, :1]).all() and not done.all(axis=0).any():
        return "cases nested in conditions"
    if (done == done[:1]).all() and (np.unique(done[0], axis=0).sum(axis=0) <= 1).all():
        return "split-plot"
    return f"unbalanced, with {(~done).sum():,} of {done.size:,} reads missing"


def compare_conditions(reads: Reads, figures: np.ndarray, among: np.ndarray) -> Test:
    """Test `figures[condition, reader, unit]` for the readers numbered in `among`."""
    usable = np.isfinite(figures[:, among]).sum(axis=-1) == figures.shape[-1]
    cells = _cells_to_use(usable, reads.done[:, among].sum(axis=-1) > 0)
    kept = cells.any(axis=0)
    readers, dropped, cells = among[kept], tuple(among[~kept].tolist()), cells[:, kept]
    if not kept.any():
        problem = f"{_TOO_FEW_CASES}, in every condition or in one of their own."
        return Test("none", (), (), (None,) * len(cells), problem=problem)

    done = reads.done[:, readers] & cells[:, :, None]
    done = done[:, :, done.any(axis=(0, 1))]
    units = np.unique(reads.unit[reads.done[:, readers].any(axis=(0, 1))])
    estimates, left_out = np.where(cells, figures[:, readers, -1], np.nan), figures[:, readers][:, :, units]
    numbers = tuple(readers.tolist())
    if len(cells) == 1:
        mean = reader_mean(estimates[0], left_out[0])
        return Test(
            "none", numbers, dropped, (mean,), problem="There is one condition, so nothing to compare."
        )

    comparison = obuchowski_rockette(estimates, left_out)
    averages = np.array([figure[used].mean(axis=0) for figure, used in zip(left_out, cells, strict=True)])
    leave_one_out = tuple(
        leave_one_out_t(comparison.differences[0, other].value, averages[other] - averages[0])
        for other in range(1, len(cells))
    )
    estimator = f"{_FIXED if comparison.method == 'fixed-readers' else _RANDOM}; {describe_design(done)}"
    problem = "The difference is the same for every reader and case, so it has no variance to test against."
    problem = problem if math.isnan(comparison.p) else ""
    return Test(estimator, numbers, dropped, comparison.means, comparison, leave_one_out, problem)


def _cells_to_use(usable: np.ndarray, attempted: np.ndarray) -> np.ndarray:
    """The readers who cover every condition; or, where hardly any do, those who each read in just one."""
    crossed = usable & usable.all(axis=0)
    nested = usable & (attempted.sum(axis=0) == 1)
    # With a single reader in each condition, the condition's effect could not be told from the reader's.
    if crossed[0].sum() < 2 and nested.any(axis=1).all() and nested.sum() > len(usable):
        return nested
    return crossed
