"""From probabilities to classes."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit, ndtr


def decide(probabilities: np.ndarray, threshold: float | None, positive: int | None) -> np.ndarray:
    """Class numbers: `positive` from `threshold` upwards or, with no threshold, the most probable class."""
    if threshold is None or positive is None:
        return probabilities.argmax(axis=1)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


def balanced_threshold(is_positive: np.ndarray, chances: np.ndarray) -> float:
    """The threshold with the best balanced accuracy on out-of-fold probabilities.

    The raw curve is jagged, and on a small cohort its peak is mostly noise. So each case is smoothed on the
    log-odds scale, and the peak is sought between the two classes' medians.
    """
    scores = logit(np.clip(chances, 1e-6, 1 - 1e-6))
    sides = scores[~is_positive], scores[is_positive]
    cuts = np.linspace(np.median(sides[0]), np.median(sides[1]), 201)
    width = max(np.mean([side.std() for side in sides]), 1e-3) * 1.5 * min(map(len, sides)) ** -0.2
    missed = [ndtr((cuts[:, None] - side) / width).mean(axis=1) for side in sides]
    merit = missed[0] - missed[1]
    return float(expit(np.median(cuts[merit >= merit.max() - 1e-9])))
