"""Turns a model's scores into probabilities that can be taken at face value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lesionlab.models.base import softmax
from lesionlab.models.reweighting import Priors, reweigh

_PRIORS = Priors(scale=1, share=0, offset=2, reach=6, fall=6)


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
        votes, evidence = _logarithm(probabilities, doubt)[None], len(np.unique(groups)) / len(y)
        (scale,), offsets = reweigh(votes, y, np.ones(1), np.zeros(votes.shape[2]), _PRIORS, evidence)
        return cls(float(scale), offsets - offsets[0], doubt)

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return softmax(self.scale * _logarithm(probabilities, self.doubt) + self.offsets)


def _logarithm(probabilities: np.ndarray, doubt: float) -> np.ndarray:
    return np.log(probabilities + max(doubt, 1e-300))
