"""What every format's reader hands back, and the steps that the formats share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Grid
from lesionlab.imaging.align import UnplacedGrid
from lesionlab.io.files import damaged

Spacing = float | Sequence[float] | None

# JPEG's rounding can part the three channels of a grey picture by this much.
_JPEG_CHANNEL_NOISE = 2
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Stored:
    """A file's voxels as `[volume, slice, row, column]`, with a last axis of three channels for colour."""

    volumes: np.ndarray
    grid: Grid
    header: Mapping[str, object] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


def placed_grid(shape: Sequence[int], affine_xyz: np.ndarray, path: Path) -> Grid:
    """The grid for an affine whose columns run column, row, slice, as files store them."""
    affine = np.array(affine_xyz[:, [2, 1, 0, 3]], dtype=float)
    if shape[0] == 1 and not affine[:3, 0].any():
        normal = np.cross(affine[:3, 2], affine[:3, 1])
        affine[:3, 0] = normal / (np.linalg.norm(normal) or 1.0)
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) <= 1e-3 * steps.prod():
        raise damaged(path, "Its header gives no usable voxel size or direction.")
    return Grid((int(shape[0]), int(shape[1]), int(shape[2])), affine)


def unplaced_grid(shape: Sequence[int], spacing: Spacing = None) -> UnplacedGrid:
    """The grid of voxels with no position. `spacing` is one number or (x, y[, z]), in mm.

    A flat picture is 1 mm thick unless `spacing` says otherwise, so its volumes equal its areas.
    """
    if spacing is None:
        return UnplacedGrid.regular(tuple(shape))  # type: ignore[return-value]
    steps = np.atleast_1d(np.asarray(spacing, dtype=float)).tolist()
    is_flat = shape[0] == 1
    if len(steps) == 1:
        steps *= 2 if is_flat else 3
    if len(steps) == 2 and is_flat:
        steps.append(1.0)
    if len(steps) != 3 or not all(0 < step < np.inf for step in steps):
        fix = "Give one positive number in mm, or x, y for a picture, or x, y, z for a volume."
        raise InputError(f"The spacing {spacing} does not fit this image.", fix, kind="bad-spacing")
    return UnplacedGrid.regular(tuple(shape), (steps[2], steps[1], steps[0]))  # type: ignore[return-value]


def with_spacing(grid: Grid, spacing: Spacing) -> Grid:
    """`grid` at the user's pixel size, where the file gave none."""
    return unplaced_grid(grid.shape, spacing) if spacing is not None and grid.unit == "pixel" else grid


def choose_volume(descriptions: Sequence[str], volume: int | None, path: Path) -> int:
    """The index of the volume that the user chose. They count from 1."""
    count = len(descriptions)
    if volume is None and count == 1:
        return 0
    if volume is not None and 1 <= volume <= count:
        return volume - 1
    listed = "; ".join(f"{number}: {text}" for number, text in enumerate(descriptions[:30], 1) if text)
    holds = f"It holds {count} volume{'s' * (count > 1)}{f' ({listed})' if listed else ''}"
    problem = f"{holds}." if volume is None else f"{holds}, so there is no volume {volume}."
    fix = f"Choose one from 1 to {count} with --volume, or in a use_volume column."
    raise InputError(problem, fix, path, "several-volumes")


def rescale(stored: np.ndarray, slope: np.ndarray | float, intercept: np.ndarray | float) -> np.ndarray:
    """`stored * slope + intercept` exactly, in small integers if they do. It may overwrite `stored`."""
    slope, intercept = np.asarray(slope, dtype=float), np.asarray(intercept, dtype=float)
    if (slope == 1).all() and not intercept.any():
        return stored
    if stored.dtype.kind in "iu" and (slope == 1).all() and (intercept == np.round(intercept)).all():
        reach = max(-int(stored.min()), int(stored.max())) + np.abs(intercept).max()
        for dtype in (np.int16, np.int32):
            if reach <= np.iinfo(dtype).max:
                can_reuse = stored.itemsize == np.dtype(dtype).itemsize and stored.dtype.isnative
                values: np.ndarray = stored.view(dtype) if can_reuse else stored.astype(dtype)
                values += intercept.astype(dtype)
                return values
    values = np.multiply(stored, slope, dtype=np.float64)
    values += intercept
    return values


def native(data: np.ndarray) -> np.ndarray:
    """C-contiguous and in this machine's byte order, copied only if it is not so already."""
    return np.ascontiguousarray(data, dtype=data.dtype.newbyteorder("="))


def drop_equal_channels(pixels: np.ndarray, *, is_lossy: bool = False) -> np.ndarray:
    """One channel for grey that was saved as colour; otherwise the three colours, without alpha."""
    colours = pixels[..., :3]
    # A sparse sample settles it for nearly every photograph.
    for sample in (colours[..., ::16, ::16, :], colours):
        red, green, blue = (sample[..., channel] for channel in range(3))
        spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
        if spread.max() > _JPEG_CHANNEL_NOISE * is_lossy:
            return colours
    return colours[..., 1]
