"""The most probable weights and offsets for out-of-fold votes, under priors that hold them near a start."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from lesionlab.models.base import softmax


class Priors(NamedTuple):
    """Standard deviations on the log scale: of all weights together, of each one's share, and of the offsets.

    No change goes beyond ±`reach`, and the weights together never fall by more than `fall`.
    """

    scale: float
    share: float
    offset: float
    reach: float
    fall: float


def reweigh(
    votes: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    priors: Priors,
    evidence: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For the softmax of weighted `votes[member, row, class]` plus offsets. A row counts as `evidence`."""
    count, truth = len(weights), np.eye(len(offsets))[y]
    # The search runs in standard deviations, so that one of 0 simply holds its value still.
    spreads = np.r_[priors.scale, [priors.share] * count, [priors.offset] * len(offsets)]

    def at(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        change = point * spreads
        return weights * np.exp(change[0] + change[1 : count + 1]), offsets + change[count + 1 :]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        moved, shifted = at(point)
        chances = softmax(np.tensordot(moved, votes, 1) + shifted)
        errors = evidence * (chances - truth)
        by_share = np.tensordot(votes, errors, 2) * moved
        surprise = -evidence * np.log(chances[np.arange(len(y)), y] + 1e-300).sum()
        gradient = np.r_[by_share.sum(), by_share, errors.sum(axis=0)] * spreads
        return surprise + point @ point / 2, gradient + point

    highest = priors.reach / np.where(spreads > 0, spreads, np.inf)
    bounds = np.column_stack([np.r_[-priors.fall / priors.scale, -highest[1:]], highest])
    return at(minimize(loss, np.zeros(len(spreads)), jac=True, method="L-BFGS-B", bounds=bounds).x)
