"""Grey levels, laid out for the texture kernels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product

import numpy as np


@dataclass(frozen=True, eq=False)
class Lattice:
    """`levels` is a flattened array of `shape`: 0 outside the region, and framed so that no step leaves it.

    `positions` lists the region's voxels in order. `bounds` cuts that list into parts, each of which gets
    its own features: the whole region, its slices, or the windows of a map. No step that is in use may lead
    from one part to another.
    """

    levels: np.ndarray
    shape: tuple[int, ...]
    positions: np.ndarray
    bounds: np.ndarray
    top_level: int

    @property
    def parts(self) -> int:
        return len(self.bounds) - 1

    def offsets(self, steps: Steps) -> np.ndarray:
        return _offsets(steps, self.shape[1], self.shape[2])

    def by_slice(self) -> Lattice:
        edges = np.arange(self.shape[0] + 1, dtype=np.uint32) * np.uint32(self.shape[1] * self.shape[2])
        bounds = np.unique(np.searchsorted(self.positions, edges))
        return Lattice(self.levels, self.shape, self.positions, bounds, self.top_level)


Steps = tuple[tuple[int, ...], ...]


@cache
def steps_to_neighbours(distances: tuple[int, ...], fixed_axis: int | None) -> Steps:
    """One of each opposite pair of steps at these Chebyshev distances, nearest first."""
    span = range(-max(distances), max(distances) + 1)
    steps = (
        step
        for step in product(span, repeat=3)
        if step > (0, 0, 0)
        and max(map(abs, step)) in distances
        and (fixed_axis is None or not step[fixed_axis])
    )
    return tuple(sorted(steps, key=lambda step: (sum(map(abs, step)), [-abs(side) for side in step])))


@lru_cache(maxsize=64)
def _offsets(steps: Steps, height: int, width: int) -> np.ndarray:
    return np.array([(z * height + y) * width + x for z, y, x in steps], np.int64)
