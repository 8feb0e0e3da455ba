"""Texture matrices are mostly empty, so the kernels pass them on as lists of their occupied cells.

A cell's key is its place in a flat table. Whoever reads a table clears the cells that it read, so the cost of
a matrix depends on the voxels in it and not on the number of grey levels.
"""

from __future__ import annotations

import math

import numpy as np

from lesionlab.imaging.kernels import at, kernel, step

_TABULATED = 4096
_INFORMATION = np.arange(_TABULATED) * np.log2(np.maximum(np.arange(_TABULATED), 1))


@step
def information(count: float) -> float:
    """`count * log2(count)`. An entropy is that of the total, less that of each part, over the total."""
    whole = int(count)
    return _INFORMATION[at(whole)] if whole == count and whole < _TABULATED else count * math.log2(count)


@step
def add_to_pool(
    keys: np.ndarray,
    counts: np.ndarray,
    cells: int,
    weight: float,
    pool: np.ndarray,
    pooled: np.ndarray,
    used: int,
) -> int:
    """Merge a matrix into the table `pool`, whose `used` occupied cells are listed in `pooled`."""
    if weight > 0:
        for cell in range(cells):
            key = keys[at(cell)]
            pooled[at(used)] = key
            used += pool[key] == 0
            pool[key] += weight * counts[at(cell)]
    return used


@step
def drain_pool(pool: np.ndarray, pooled: np.ndarray, used: int, keys: np.ndarray, counts: np.ndarray) -> None:
    for cell in range(used):
        key = pooled[at(cell)]
        keys[at(cell)], counts[at(cell)] = key, pool[key]
        pool[key] = 0


@kernel
def _average(rows: np.ndarray, features: np.ndarray, means: np.ndarray) -> None:
    for group in range(rows.shape[0]):
        for column in range(len(features)):
            total, count = 0.0, 0
            for row in range(rows.shape[1]):
                value = rows[group, row, at(features[column])]
                if value == value:
                    total += value
                    count += 1
            means[group, column] = total / count


def average_defined(rows: np.ndarray, features: np.ndarray) -> np.ndarray:
    """From [group, row, feature], each group's mean of those `features`, leaving out NaN."""
    means = np.empty((rows.shape[0], len(features)))
    _average(rows, features, means)
    return means
