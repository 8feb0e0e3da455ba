"""Linear operations that act on one axis at a time: convolution and interpolation.

Each is a banded matrix, with the rule for the image's edge folded into it. So nothing is padded, only the
wanted voxels are computed, and the work runs at the speed of a matrix product.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Boundary = Literal["mirror", "nearest", "periodic", "zero"]

_ROWS_PER_BLOCK = 12


@dataclass(frozen=True, eq=False)
class AxisMap:
    """Makes `size` samples from those in `source`. A block is (samples made, samples read, weights)."""

    size: int
    source: slice
    blocks: tuple[tuple[slice, slice, np.ndarray], ...]

    @classmethod
    def from_taps(cls, indices: np.ndarray, weights: np.ndarray, length: int, boundary: Boundary) -> AxisMap:
        """Sample `n` is the sum of `weights[n]` times the values at `indices[n]`, on an axis of `length`."""
        if boundary == "zero":
            weights = weights * ((indices >= 0) & (indices < length))
        indices = _fold(indices, length, boundary)
        weights = np.broadcast_to(weights, indices.shape)
        first = int(indices.min())
        blocks = tuple(
            _block(indices - first, weights, slice(start, min(start + _ROWS_PER_BLOCK, len(indices))))
            for start in range(0, len(indices), _ROWS_PER_BLOCK)
        )
        return cls(len(indices), slice(first, int(indices.max()) + 1), blocks)

    @classmethod
    def convolution(cls, taps: np.ndarray, wanted: slice, length: int, boundary: Boundary) -> AxisMap:
        """Convolution with an odd number of `taps`, centred on the middle one."""
        indices = np.arange(wanted.start, wanted.stop)[:, None] + len(taps) // 2 - np.arange(len(taps))
        return cls.from_taps(indices, taps, length, boundary)

    def apply(self, data: np.ndarray, axis: int) -> np.ndarray:
        """`data` is a float array that holds just `source` along `axis`."""
        shape = (*data.shape[:axis], self.size, *data.shape[axis + 1 :])
        if axis == 2:
            rows = data.reshape(-1, data.shape[2])
            result = np.empty((len(rows), self.size), data.dtype)
            for made, read, weights in self.blocks:
                np.matmul(rows[:, read], weights.T.astype(data.dtype, copy=False), out=result[:, made])
        else:
            sheets = data.reshape(1, len(data), -1) if axis == 0 else data
            result = np.empty((len(sheets), self.size, sheets.shape[2]), data.dtype)
            for made, read, weights in self.blocks:
                np.matmul(weights.astype(data.dtype, copy=False), sheets[:, read], out=result[:, made])
        return result.reshape(shape)


def apply_maps(data: np.ndarray, maps: Sequence[AxisMap], dtype: type = np.float64) -> np.ndarray:
    """Apply one map to each axis of the whole array `data`."""
    return apply_to_source(data[tuple(axis_map.source for axis_map in maps)].astype(dtype), maps)


def apply_to_source(crop: np.ndarray, maps: Sequence[AxisMap]) -> np.ndarray:
    # Axes that shrink go first, which leaves least for the others to do.
    for axis in sorted(range(3), key=lambda axis: maps[axis].size / crop.shape[axis]):
        crop = maps[axis].apply(crop, axis)
    return crop


def extend(data: np.ndarray, box: Sequence[slice], margins: Sequence[int], boundary: Boundary) -> np.ndarray:
    """The crop `box` with its margins, as floats, continued past the array's edges by `boundary`."""
    wanted = [np.arange(side.start - more, side.stop + more) for side, more in zip(box, margins, strict=True)]
    folded = [_fold(indices, length, boundary) for indices, length in zip(wanted, data.shape, strict=True)]
    crop = data[np.ix_(*folded)].astype(np.float64)
    if boundary == "zero":
        for axis, (indices, inside) in enumerate(zip(wanted, folded, strict=True)):
            np.moveaxis(crop, axis, 0)[indices != inside] = 0
    return crop


def _fold(indices: np.ndarray, length: int, boundary: Boundary) -> np.ndarray:
    if boundary == "periodic":
        return indices % length
    if boundary == "mirror":
        phase = indices % (2 * length)
        return np.minimum(phase, 2 * length - 1 - phase)
    return np.minimum(np.maximum(indices, 0), length - 1)


def _block(indices: np.ndarray, weights: np.ndarray, made: slice) -> tuple[slice, slice, np.ndarray]:
    indices = indices[made]
    first, stop = int(indices.min()), int(indices.max()) + 1
    rows, width = len(indices), stop - first
    cells = indices - first + width * np.arange(rows)[:, None]
    matrix = np.bincount(cells.ravel(), weights[made].ravel(), rows * width)
    return made, slice(first, stop), matrix.reshape(rows, width)
