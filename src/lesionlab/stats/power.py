"""The size of a full reader study, from a pilot's variance components (Hillis, Obuchowski, Berbaum 2011).

The planned study has two conditions, every reader reads every case in both, and the classes are mixed as in
the pilot. The test is two-sided at 5%.
"""

from __future__ import annotations

from bisect import bisect_left

from scipy import special

from lesionlab.stats.mrmc import NO_VARIANCE, Components

FEWEST_CASES = 10
MOST_CASES = 10_000
# Stands in for infinite degrees of freedom, which the noncentral F function does not take.
_LARGE_DF = 1e6


def power(pilot: Components, pilot_cases: int, *, readers: int, cases: int, effect: float) -> float:
    """The chance of finding a true difference of `effect`. A negative variance estimate counts as zero."""
    between_readers = max(pilot.interaction_variance, 0.0)
    scale = pilot_cases / cases
    own_error = max(pilot.variance - pilot.cov1 - pilot.shared_by_readers, 0.0)
    mean_square = between_readers + scale * own_error
    error = mean_square + scale * readers * pilot.shared_by_readers
    df2 = min((readers - 1) * (error / max(mean_square, NO_VARIANCE)) ** 2, _LARGE_DF)
    noncentrality = readers * effect**2 / (2 * error)
    missed = float(special.ncfdtr(1, df2, noncentrality, special.fdtri(1, df2, 0.95)))
    # Far in the tail, where a miss is less likely than 1e-200, the function gives NaN and not zero.
    return 1 - missed if missed > 0 else 1.0


def cases_needed(
    pilot: Components, pilot_cases: int, *, readers: int, effect: float, target: float = 0.8
) -> int | None:
    """The fewest cases that reach the `target` power, or None where `MOST_CASES` would not."""

    def is_enough(cases: int) -> bool:
        return power(pilot, pilot_cases, readers=readers, cases=cases, effect=effect) >= target

    # More cases also lower the degrees of freedom, so power can peak and then fall: find a size that is
    # enough by small steps from below, and only then bisect.
    low = high = FEWEST_CASES
    while not is_enough(high):
        if high == MOST_CASES:
            return None
        low, high = high, min(int(high * 1.25), MOST_CASES)
    return low + bisect_left(range(low, high), True, key=is_enough)
