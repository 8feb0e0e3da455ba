"""Turns a model's scores into probabilities that can be taken at face value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from lesionlab.models.base import softmax

# Standard deviations of the priors on the log of the scale, and on the offsets.
_SCALE, _OFFSET = 1.0, 2.0


@dataclass(frozen=True, eq=False)
class Calibrator:
    """The softmax of `scale * log(p + doubt) + offsets`. With two classes, that is Platt's scaling.

    The scale is positive, so the cases keep their order. `doubt` keeps a forest's 0 and 1 from being certain.
    """

    scale: float
    offsets: np.ndarray
    doubt: float

    @classmethod
    def learn(cls, probabilities: np.ndarray, y: np.ndarray, groups: np.ndarray, doubt: float) -> Calibrator:
        """From out-of-fold probabilities. The priors hold a small cohort near the identity."""
        scores, truth = _logarithm(probabilities, doubt), np.eye(probabilities.shape[1])[y]
        evidence = len(np.unique(groups)) / len(y)
        spreads = np.r_[_SCALE, [_OFFSET] * truth.shape[1]]

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            chances = softmax(np.exp(point[0]) * scores + point[1:])
            errors = evidence * (chances - truth)
            surprise = -evidence * np.log((chances * truth).sum(axis=1) + 1e-300).sum()
            gradient = np.r_[np.exp(point[0]) * (errors * scores).sum(), errors.sum(axis=0)]
            return surprise + np.square(point / spreads).sum() / 2, gradient + point / spreads**2

        best = minimize(loss, 0 * spreads, jac=True, method="L-BFGS-B", bounds=[(-6, 6)] * len(spreads)).x
        return cls(float(np.exp(best[0])), best[1:] - best[1], doubt)

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return softmax(self.scale * _logarithm(probabilities, self.doubt) + self.offsets)


def _logarithm(probabilities: np.ndarray, doubt: float) -> np.ndarray:
    return np.log(probabilities + max(doubt, 1e-300))
