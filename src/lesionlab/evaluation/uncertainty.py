"""Calibration and prediction sets, measured on held-out predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.evaluation.scores import Predictions
from lesionlab.stats import calibration

# Fewer cases than this, in a class or outside it, say next to nothing about its calibration.
FEWEST_CASES = 10


def has_probabilities(predictions: Predictions) -> bool:
    """Scores from elsewhere may rank the cases without being probabilities."""
    chances = predictions.probabilities
    return chances is not None and chances.min() >= 0 and np.allclose(chances.sum(axis=1), 1, atol=0.02)


def calibration_summary(predictions: Predictions) -> dict[str, Any]:
    """A class's `reason` says why it has no slope."""
    truth, chances = predictions.truth, predictions.probabilities
    assert chances is not None
    by_class = {}
    for number, name in enumerate(predictions.classes):
        is_event = truth == number
        slope, intercept = calibration.slope_and_intercept(is_event, chances[:, number])
        reason = "the probabilities part the classes completely, or never vary" if np.isnan(slope) else ""
        if min(is_event.sum(), (~is_event).sum()) < FEWEST_CASES * (predictions.repeats.max() + 1):
            slope, intercept, reason = (
                np.nan,
                np.nan,
                f"it needs {FEWEST_CASES} cases in the class and outside it",
            )
        by_class[name] = {"slope": slope, "intercept": intercept, "reason": reason}
    shares = np.bincount(truth, minlength=len(predictions.classes)) / len(truth)
    return {
        "brier": calibration.brier(truth, chances),
        "brier_of_shares": calibration.brier(truth, np.broadcast_to(shares, chances.shape)),
        "ece": calibration.expected_calibration_error(truth, chances),
        "by_class": by_class,
    }


def set_names(members: np.ndarray, classes: Sequence[str]) -> list[str]:
    return [
        "|".join(name for name, inside in zip(classes, row, strict=True) if inside)
        for row in members.tolist()
    ]


def set_summary(labels: pd.Series, sets: pd.Series) -> dict[str, Any]:
    """How often the sets hold the true class, and how many classes they hold."""
    covered = pd.Series(
        [f"|{label}|" in f"|{names}|" for label, names in zip(labels, sets, strict=True)], labels.index
    )
    sizes = sets.str.count(r"\|") + 1
    return {
        "coverage": covered.groupby(labels).mean().to_dict(),
        "size": sizes.groupby(labels).mean().to_dict(),
        "mean_size": float(sizes.mean()),
        "single_share": float((sizes == 1).mean()),
    }
