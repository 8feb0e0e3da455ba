"""The one slice that shows a lesion best, as a person or a pretrained network would look at it."""

from __future__ import annotations

import numpy as np

from lesionlab.core.images import Grid, Mask


def best_slice(grid: Grid, mask: Mask | None) -> tuple[int, int]:
    if min(grid.shape) == 1:
        return grid.shape.index(1), 0
    if mask is None:
        return grid.axial_axis, grid.shape[grid.axial_axis] // 2
    areas = [np.count_nonzero(mask.data, axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    drawn_planes = [axis for axis in range(3) if np.count_nonzero(areas[axis]) == 1]
    axis = drawn_planes[0] if len(drawn_planes) == 1 else grid.axial_axis
    return axis, int(areas[axis].argmax())


def upright(data: np.ndarray, grid: Grid, axis: int, index: int) -> tuple[np.ndarray, list[float]]:
    """One slice as radiologists view it, head or front up and the patient's left on the right."""
    plane = np.take(data, index, axis=axis)
    in_plane = [other for other in range(3) if other != axis]
    directions = grid.affine[:3, :3] / grid.spacing
    normal = int(np.abs(np.cross(*directions[:, in_plane].T)).argmax())
    down = np.array([0, 1, 0] if normal == 2 else [0, 0, -1])
    right = np.array([0, 1, 0] if normal == 0 else [1, 0, 0])
    if abs(down @ directions[:, in_plane[1]]) > abs(down @ directions[:, in_plane[0]]):
        plane, in_plane = plane.swapaxes(0, 1), in_plane[::-1]
    for position, wanted in enumerate((down, right)):
        if wanted @ directions[:, in_plane[position]] < 0:
            plane = np.flip(plane, position)
    return plane, [grid.spacing[other] for other in in_plane]


def to_rgb(plane: np.ndarray) -> np.ndarray:
    if plane.ndim == 3 and plane.dtype == np.uint8:
        return plane
    values = plane.astype(np.float32)
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [0.5, 99.7]) if known.size else (0.0, 1.0)
    levels = np.nan_to_num(np.clip((values - low) / ((high - low) or 1.0), 0, 1) * 255).astype(np.uint8)
    return levels if plane.ndim == 3 else np.dstack([levels] * 3)
