"""Diagnostic metrics.

Classes are numbers from 0. Case weights may carry leading axes, and so may confusion matrices, which lets one
formula serve a point estimate, a bootstrap and a jackknife. An undefined metric is NaN.
"""

from __future__ import annotations

import numpy as np

METRICS = ("balanced_accuracy", "accuracy", "specificity", "sensitivity", "f1_weighted")


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(numerator, denominator)


def mean_of_defined(values: np.ndarray, axis: int = -1) -> np.ndarray:
    return ratio(np.nansum(values, axis=axis), np.isfinite(values).sum(axis=axis))


def confusion(
    truth: np.ndarray, predicted: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Counts as `[..., true class, predicted class]`."""
    cells = truth * n_classes + predicted
    if weights is None:
        return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)
    counts = np.zeros((*weights.shape[:-1], n_classes**2))
    for cell in np.unique(cells):
        counts[..., cell] = weights[..., cells == cell].sum(axis=-1)
    return counts.reshape(*weights.shape[:-1], n_classes, n_classes)


def class_metrics(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against the rest, as `[..., class]`."""
    hits, misses, false_alarms, rejections = _outcomes(matrix)
    sensitivity = ratio(hits, hits + misses)
    specificity = ratio(rejections, rejections + false_alarms)
    return {
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "accuracy": ratio(hits + rejections, hits + misses + false_alarms + rejections),
        "specificity": specificity,
        "sensitivity": sensitivity,
        "f1": ratio(2 * hits, 2 * hits + misses + false_alarms),
        "ppv": ratio(hits, hits + false_alarms),
        "npv": ratio(rejections, rejections + misses),
    }


def overall_metrics(matrix: np.ndarray, positive: int | None = None) -> dict[str, np.ndarray]:
    """Metrics over all classes.

    With two classes, sensitivity and specificity are those of `positive`. With more, or with no `positive`,
    they pool every class's counts, so sensitivity equals accuracy.
    """
    hits, misses, false_alarms, rejections = _outcomes(matrix)
    by_class = class_metrics(matrix)
    support = hits + misses
    accuracy = ratio(hits.sum(axis=-1), support.sum(axis=-1))
    if positive is not None and matrix.shape[-1] == 2:
        sensitivity = by_class["sensitivity"][..., positive]
        specificity = by_class["specificity"][..., positive]
    else:
        sensitivity = accuracy
        specificity = ratio(rejections.sum(axis=-1), (rejections + false_alarms).sum(axis=-1))
    return {
        "balanced_accuracy": mean_of_defined(by_class["sensitivity"]),
        "accuracy": accuracy,
        "specificity": specificity,
        "sensitivity": sensitivity,
        "f1_weighted": ratio(np.nansum(by_class["f1"] * support, axis=-1), support.sum(axis=-1)),
    }


def _outcomes(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    misses = matrix.sum(axis=-1) - hits
    false_alarms = matrix.sum(axis=-2) - hits
    total = matrix.sum(axis=(-2, -1))[..., None]
    return hits, misses, false_alarms, total - hits - misses - false_alarms


def auc(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The chance that a positive case outscores a negative one, with a tie counted as half."""
    weights = np.ones(len(scores)) if weights is None else weights
    positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    negatives = negatives[np.argsort(scores[negatives])]
    below = np.zeros((*weights.shape[:-1], len(negatives) + 1))
    np.cumsum(weights[..., negatives], axis=-1, out=below[..., 1:])
    strictly, or_tied = (
        below[..., np.searchsorted(scores[negatives], scores[positives], side=side)]
        for side in ("left", "right")
    )
    positive_weights = weights[..., positives]
    wins = (positive_weights * (strictly + or_tied)).sum(axis=-1) / 2
    return ratio(wins, positive_weights.sum(axis=-1) * below[..., -1])


def class_aucs(truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each class's AUC against the rest, as `[..., class]`."""
    columns = enumerate(probabilities.T)
    return np.stack([auc(truth == number, scores, weights) for number, scores in columns], axis=-1)


def roc_curve(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False positive rates, true positive rates, and the least score called positive at each, from (0, 0)."""
    thresholds, level = np.unique(scores, return_inverse=True)

    def rate(chosen: np.ndarray) -> np.ndarray:
        called = np.bincount(level[chosen], minlength=len(thresholds))[::-1].cumsum()
        return ratio(np.r_[0, called], chosen.sum())

    return rate(~is_positive), rate(is_positive), np.r_[np.inf, thresholds[::-1]]
