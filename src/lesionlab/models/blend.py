"""How far to trust each member of a committee, learnt from their out-of-fold votes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lesionlab.models.base import softmax
from lesionlab.models.reweighting import Priors, reweigh

# A small cohort stays near an even vote, and a large one overrules it. The committee's confidence may only
# rise:
# where the signal is weak a fall is mostly noise, and would put each fold's probabilities on a scale of its
# own.
_PRIORS = Priors(scale=0.3, share=0.1, offset=0.1, reach=4, fall=0)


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
        evidence = np.sqrt(np.unique(groups, return_counts=True)[1]).sum() / len(y)
        start = np.array(list(self.weights.values())), np.array(self.offsets)
        weights, offsets = reweigh(votes, y, *start, _PRIORS, evidence)
        return Blend(dict(zip(self.weights, weights.tolist(), strict=True)), offsets.tolist())
