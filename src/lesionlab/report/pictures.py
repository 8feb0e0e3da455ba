"""A mask drawn on its image."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.core.images import Grid, Image, Mask

OUTLINE_COLOUR = (255, 214, 0)


def overlay(image: Image | None, mask: Mask | None, side: int = 260) -> np.ndarray:
    """An RGB picture, `side` pixels on its longer side, of the slice on which the mask is largest."""
    shown = image or mask
    assert shown is not None
    axis, index = _best_slice(shown.grid, mask)
    plane, steps = _upright(shown.data, shown.grid, axis, index)
    extent = np.multiply(plane.shape[:2], steps)
    height, width = np.maximum(np.round(extent * side / extent.max()), 1).astype(int).tolist()
    picture = _resize(_to_rgb(plane), width, height)
    if mask is not None:
        region = _resize(_upright(mask.data, shown.grid, axis, index)[0].astype(np.float32), width, height)
        # A region smaller than a pixel of the picture must still show.
        inside = (region >= 0.5 * region.max()) & (region > 0)
        borders, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(picture, borders, -1, OUTLINE_COLOUR, 1, cv2.LINE_AA)
    return picture


def _best_slice(grid: Grid, mask: Mask | None) -> tuple[int, int]:
    if min(grid.shape) == 1:
        return grid.shape.index(1), 0
    if mask is None:
        return grid.axial_axis, grid.shape[grid.axial_axis] // 2
    areas = [np.count_nonzero(mask.data, axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    drawn_planes = [axis for axis in range(3) if np.count_nonzero(areas[axis]) == 1]
    axis = drawn_planes[0] if len(drawn_planes) == 1 else grid.axial_axis
    return axis, int(areas[axis].argmax())


def _upright(data: np.ndarray, grid: Grid, axis: int, index: int) -> tuple[np.ndarray, list[float]]:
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


def _to_rgb(plane: np.ndarray) -> np.ndarray:
    if plane.ndim == 3 and plane.dtype == np.uint8:
        return plane
    values = plane.astype(np.float32)
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [0.5, 99.7]) if known.size else (0.0, 1.0)
    levels = np.nan_to_num(np.clip((values - low) / ((high - low) or 1.0), 0, 1) * 255).astype(np.uint8)
    return levels if plane.ndim == 3 else np.dstack([levels] * 3)


def _resize(plane: np.ndarray, width: int, height: int) -> np.ndarray:
    method = cv2.INTER_AREA if width < plane.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(np.ascontiguousarray(plane), (width, height), interpolation=method)
