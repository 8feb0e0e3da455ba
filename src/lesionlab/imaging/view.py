"""The one slice that shows a lesion best, as a person or a pretrained network would look at it."""

from __future__ import annotations

import numpy as np

from lesionlab.core.images import Grid, Mask
from lesionlab.imaging.boxes import bounding_box
from lesionlab.imaging.orient import Arrangement, stacking_axis


def best_slice(grid: Grid, mask: Mask | None) -> tuple[int, int]:
    """The axis and index of the lesion's largest slice.

    Of equals, the first in the world, not in the file.
    """
    if grid.shape.count(1) == 1:
        return grid.shape.index(1), 0
    box = None if mask is None else bounding_box(mask.data)
    axis = stacking_axis(grid, box)
    if mask is None or box is None:
        return axis, grid.shape[axis] // 2
    areas = np.count_nonzero(mask.data[box], axis=tuple(other for other in range(3) if other != axis))
    largest = box[axis].start + np.flatnonzero(areas == areas.max())
    return axis, int(largest[-1 if Arrangement.as_viewed(grid, axis).flips[0] else 0])


def upright(data: np.ndarray, grid: Grid, axis: int, index: int) -> tuple[np.ndarray, list[float]]:
    """One slice as radiologists view it, head or front up and the patient's left on the right."""
    turn = Arrangement.as_viewed(grid, axis)
    return turn.view(np.take(data, [index], axis=axis))[0], [grid.spacing[other] for other in turn.order[1:]]


def to_rgb(plane: np.ndarray) -> np.ndarray:
    if plane.ndim == 3 and plane.dtype == np.uint8:
        return plane
    values = plane.astype(np.float32)
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [0.5, 99.7]) if known.size else (0.0, 1.0)
    levels = np.nan_to_num(np.clip((values - low) / ((high - low) or 1.0), 0, 1) * 255).astype(np.uint8)
    return levels if plane.ndim == 3 else np.dstack([levels] * 3)
