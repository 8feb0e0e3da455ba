"""Whether probabilities mean what they say, and what acting on them is worth."""

from __future__ import annotations

import numpy as np

from lesionlab.stats.metrics import ratio

_BINS = 10


def brier(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean squared error: of one probability with two classes, else summed over the classes."""
    n_classes = probabilities.shape[1]
    errors = ((probabilities - np.eye(n_classes)[truth]) ** 2).sum(axis=1)
    return float(errors.mean() / (2 if n_classes == 2 else 1))


def expected_calibration_error(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """How far the most probable class's probability is from its hit rate, over ten bins of equal width."""
    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == truth) - confidence
    bins = np.clip(np.ceil(confidence * _BINS).astype(int), 1, _BINS)
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(truth))


def reliability_curve(is_event: np.ndarray, chances: np.ndarray, bins: int) -> tuple[np.ndarray, ...]:
    """Mean probability, share of events and count, in those bins of equal width that hold a case."""
    number = np.minimum((chances * bins).astype(int), bins - 1)
    counts = np.bincount(number)
    used = counts > 0
    return (
        np.bincount(number, chances)[used] / counts[used],
        np.bincount(number, is_event)[used] / counts[used],
        counts[used],
    )


def slope_and_intercept(is_event: np.ndarray, chances: np.ndarray) -> tuple[float, float]:
    """The calibration slope (ideally 1), and the intercept at a slope of 1 (ideally 0).

    Both are NaN where one outcome is absent, and the slope also where the probabilities part the outcomes.
    """
    from scipy.special import logit

    odds = logit(np.clip(chances, 1e-9, 1 - 1e-9))
    if is_event.all() or not is_event.any():
        return np.nan, np.nan
    ones = np.ones((len(odds), 1))
    intercept = _logistic(ones, is_event, odds)[0]
    events, others = odds[is_event], odds[~is_event]
    if events.min() >= others.max() or others.min() >= events.max():
        return np.nan, intercept
    return _logistic(np.column_stack([odds, ones]), is_event, 0 * odds)[0], intercept


def _logistic(design: np.ndarray, is_event: np.ndarray, offset: np.ndarray) -> list[float]:
    from scipy.optimize import minimize
    from scipy.special import expit

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ weights + offset
        return (np.logaddexp(0, odds) - is_event * odds).mean(), (expit(odds) - is_event) @ design / len(odds)

    return minimize(loss, np.zeros(design.shape[1]), jac=True, tol=1e-9).x.tolist()


def net_benefit(is_event: np.ndarray, chances: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's net benefit, per case, of acting on every probability from each threshold up."""

    def acted_on(chosen: np.ndarray) -> np.ndarray:
        return chosen.sum() - np.searchsorted(np.sort(chances[chosen]), thresholds)

    return ratio(
        acted_on(is_event) - acted_on(~is_event) * thresholds / (1 - thresholds), np.array(len(chances))
    )
