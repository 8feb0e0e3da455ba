"""How far to trust each member of a committee, learnt from their out-of-fold votes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from lesionlab.models.base import softmax

# Standard deviations of the priors, on the log scale: of the committee's confidence as a whole, of each
# member's share, and of the offsets. A small cohort stays near an even vote; a large one overrules it.
_CONFIDENCE, _SHARE, _OFFSET = 0.3, 0.1, 0.1
# Where the signal is weak, an estimate below this is mostly noise, and would put each fold's probabilities
# on a scale of its own.
_LEAST_CONFIDENCE = 1.0


@dataclass(frozen=True)
class Blend:
    """Probabilities are the softmax of `offsets` plus the members' votes times their `weights`."""

    weights: dict[str, float]
    offsets: Sequence[float]

    @classmethod
    def untuned(cls, says: Mapping[str, float], y: np.ndarray) -> Blend:
        """Members vote as if the classes were equally common, so the offsets bring in their real shares."""
        shares = np.maximum(np.bincount(y), 0.5) / len(y)
        return cls({name: say / sum(says.values()) for name, say in says.items()}, np.log(shares).tolist())

    def probabilities(self, votes: np.ndarray, classes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """From votes [member, row, class]. `classes` numbers those voted on, where that is not all."""
        return softmax(np.tensordot(list(self.weights.values()), votes, 1) + np.array(self.offsets)[classes])

    def tuned(self, votes: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Blend:
        """The most probable blend near this one. A group's cases count as the square root of their number."""
        start, count = np.array(list(self.weights.values())), len(self.weights)
        evidence = np.sqrt(np.unique(groups, return_counts=True)[1]).sum() / len(y)
        spreads = np.r_[_CONFIDENCE, [_SHARE] * count, [_OFFSET] * len(self.offsets)]
        truth = np.eye(len(self.offsets))[y]

        def blend_at(point: np.ndarray) -> Blend:
            weights = start * np.exp(point[0] + point[1 : count + 1])
            offsets = point[count + 1 :] + self.offsets
            return Blend(dict(zip(self.weights, weights.tolist(), strict=True)), offsets.tolist())

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            blend = blend_at(point)
            chances = blend.probabilities(votes)
            errors = (chances - truth) * evidence
            by_share = np.tensordot(votes, errors, 2) * list(blend.weights.values())
            surprise = -evidence * np.log(chances[np.arange(len(y)), y] + 1e-300).sum()
            gradient = np.r_[by_share.sum(), by_share, errors.sum(axis=0)]
            return surprise + np.square(point / spreads).sum() / 2, gradient + point / spreads**2

        bounds = [(np.log(_LEAST_CONFIDENCE), 4)] + [(-4, 4)] * (len(spreads) - 1)
        return blend_at(minimize(loss, np.zeros(len(spreads)), jac=True, method="L-BFGS-B", bounds=bounds).x)
