"""Interpolation onto a grid of another spacing, as IBSI defines it.

The new grid's size is rounded up, the two grids share their centre, and edges repeat the nearest voxel. Only
the part that is asked for is computed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.imaging.boxes import Box, extent
from lesionlab.imaging.separable import AxisMap

Interpolation = Literal["nearest", "linear", "cubic"]

MAX_VOXELS = 100_000_000

# Spacings are stored as 32-bit floats, so a grid that fits exactly may seem to need one voxel more.
_SIZE_SLACK = 1e-4
# A cubic spline's coefficients are the samples filtered by these taps, which fall below 1e-9 at the ends.
_SPLINE_REACH = 16
_SPLINE_FILTER = math.sqrt(3) * (math.sqrt(3) - 2) ** np.abs(np.arange(-_SPLINE_REACH, _SPLINE_REACH + 1))


@dataclass(frozen=True)
class Regrid:
    """A grid of `shape`, and the one whose voxels are `steps` times as large."""

    shape: Sequence[int]
    steps: Sequence[float]

    @property
    def new_shape(self) -> tuple[int, ...]:
        pairs = zip(self.shape, self.steps, strict=True)
        return tuple(max(math.ceil(size / step - _SIZE_SLACK), 1) for size, step in pairs)

    @property
    def origin(self) -> tuple[float, ...]:
        """The new grid's first voxel, as an index of the old."""
        axes = zip(self.shape, self.new_shape, self.steps, strict=True)
        return tuple((size - 1 - step * (new_size - 1)) / 2 for size, new_size, step in axes)

    def covering(self, box: Box) -> Box:
        """The new voxels that the old ones in `box` can reach, and at least one."""
        sides = []
        for side, first, step, size in zip(box, self.origin, self.steps, self.new_shape, strict=True):
            start = min(max(math.floor((side.start - 1 - first) / step) + 1, 0), size - 1)
            stop = max(min(math.ceil((side.stop - first) / step), size), start + 1)
            sides.append(slice(start, stop))
        return tuple(sides)

    def maps(self, box: Box, interpolation: Interpolation) -> list[AxisMap]:
        """What makes the voxels in `box`, a box of the new grid."""
        check_size(extent(box))
        return [
            _interpolator(first + step * np.arange(side.start, side.stop), size, interpolation)
            for side, first, step, size in zip(box, self.origin, self.steps, self.shape, strict=True)
        ]


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"Resampling would make {math.prod(shape):,} voxels, and the limit is {MAX_VOXELS:,}.",
            "Choose a larger resampling spacing, and check that the file's own spacing is in mm.",
            kind="grid-too-large",
        )


def _interpolator(positions: np.ndarray, length: int, interpolation: Interpolation) -> AxisMap:
    nearest = np.floor(positions + 0.5 + 1e-9)
    if interpolation == "nearest" or np.abs(positions - nearest).max() < 1e-9:
        return AxisMap.from_taps(nearest.astype(int)[:, None], np.ones(1), length, "nearest")
    below = np.floor(positions)
    past = positions - below
    weights = np.stack([1 - past, past], axis=1) if interpolation == "linear" else _spline_weights(past)
    indices = below.astype(int)[:, None] + np.arange(weights.shape[1]) - (weights.shape[1] // 2 - 1)
    return AxisMap.from_taps(indices, weights, length, "nearest")


def _spline_weights(past: np.ndarray) -> np.ndarray:
    rest = 1 - past
    basis = np.stack([rest**3, 4 - 3 * past**2 * (2 - past), 4 - 3 * rest**2 * (2 - rest), past**3], axis=1)
    weights = basis @ np.stack([np.pad(_SPLINE_FILTER, (shift, 3 - shift)) for shift in range(4)])
    return weights / weights.sum(axis=1, keepdims=True)
