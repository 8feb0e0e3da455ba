"""Euclidean distances from a region, in the grid's units."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lesionlab.imaging.kernels import at, kernel


def distance_to(
    region: np.ndarray, spacing: Sequence[float], axes: Sequence[int], limit: float
) -> np.ndarray:
    """From each voxel to the nearest one of `region`, moving along `axes` only, and at most `limit`."""
    squared = np.where(region, np.float32(0), np.float32(limit**2))
    squared = np.ascontiguousarray(squared)
    for axis in axes:
        reach = min(int(limit / spacing[axis]), region.shape[axis] - 1)
        costs = ((np.arange(reach + 1) * spacing[axis]) ** 2).astype(np.float32)
        lines = squared.reshape(math.prod(region.shape[:axis]), -1)
        squared = squared.copy()
        _spread(lines, math.prod(region.shape[axis + 1 :]), costs, squared.reshape(lines.shape))
    return np.sqrt(squared, out=squared)


@kernel
def _spread(source: np.ndarray, stride: int, costs: np.ndarray, nearest: np.ndarray) -> None:
    """Squared distances add up by axis, so each axis can be searched in turn."""
    length = source.shape[1]
    for line in range(len(source)):
        old, new = source[line], nearest[line]
        for steps in range(1, len(costs)):
            shift, cost = steps * stride, costs[steps]
            for n in range(length - shift):
                reached, best = old[at(n + shift)] + cost, new[at(n)]
                new[at(n)] = reached if reached < best else best
            for n in range(length - shift):
                reached, best = old[at(n)] + cost, new[at(n + shift)]
                new[at(n + shift)] = reached if reached < best else best
