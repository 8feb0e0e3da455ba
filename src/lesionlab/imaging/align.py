"""Put a mask on its image's grid, by where the two lie in the world."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Grid
from lesionlab.imaging.boxes import Box, extent, grow, occupied_box, shifted

# Headers round their numbers, so two grids are one if no voxel is further out than this, in voxels.
_SAME_PLACE = 0.1
# A sequence's field of view may clip a lesion. To lose more than this share is to be in the wrong place.
_MOST_OUTSIDE = 0.1
_REDRAW = "Check that the mask belongs to this image, and export it again from the program that drew it."


class UnplacedGrid(Grid):
    """The grid of a picture or an array, which does not say where in the world it lies."""


def place_on(
    region: np.ndarray, grid: Grid, target: Grid, vouched: Callable[[], bool] = lambda: False
) -> tuple[np.ndarray, tuple[Finding, ...]]:
    """A region that is not empty, moved from `grid` onto `target`: exactly if the grids allow it.

    A mask with the image's own matrix but another position has nearly always lost its header, so it is
    refused, unless `vouched()` finds other evidence that the position is true.
    """
    if isinstance(grid, UnplacedGrid) or isinstance(target, UnplacedGrid):
        return _match_unplaced(region, grid, target), ()
    if grid.shape == target.shape and np.array_equal(grid.affine, target.affine):
        return region, ()
    to_target = np.linalg.solve(target.affine, grid.affine)
    whole_steps = _whole_steps(to_target, grid.shape)
    if sorted(grid.shape) == sorted(target.shape) and not same_voxels(grid, target) and not vouched():
        raise InputError(
            "The mask has the image's size, "
            f"but its header puts it {_corner_offset(grid, target):.3g} mm away.",
            _REDRAW,
            kind="mask-elsewhere",
        )
    box = occupied_box(region)
    if whole_steps is not None:
        placed = _copy_exactly(region[box], _from_box(whole_steps, box), target.shape)
        outside = 1 - np.count_nonzero(placed) / np.count_nonzero(region[box])
        return placed, _check_inside(outside, box, to_target, target)
    findings = _check_inside(
        _share_outside(region[box], _from_box(to_target, box), target), box, to_target, target
    )
    placed = _resample(region, box, to_target, target.shape)
    if not placed.any():
        problem = "The mask lies on another grid, and falls between the image's voxels."
        raise InputError(problem, "Draw the mask on this image.", kind="empty-mask")
    problem = f"The mask lies on another grid ({_size(grid.spacing)} mm) and was resampled onto the image's."
    return placed, (*findings, Finding("note", "mask-resampled", problem))


def same_voxels(grid: Grid, other: Grid) -> bool:
    """Whether two grids hold the same points of the world, in any order."""
    steps = _whole_steps(np.linalg.solve(other.affine, grid.affine), grid.shape)
    if steps is None:
        return False
    corners = steps[:3] @ _corners(grid.shape)
    return not corners.min(axis=1).any() and tuple(corners.max(axis=1) + 1) == other.shape


def lies_on_any(grid: Grid, others: Iterable[Grid]) -> bool:
    """Whether `grid` is one of `others`, so that its header is borne out."""
    return any(same_voxels(grid, other) for other in others)


def _size(lengths: Iterable[float]) -> str:
    return " x ".join(f"{length:.4g}" for length in reversed(list(lengths)))


def _match_unplaced(region: np.ndarray, grid: Grid, target: Grid) -> np.ndarray:
    """Where a file has no position, rows and columns are all there is to go by."""
    placed = [one for one in (grid, target) if not isinstance(one, UnplacedGrid)]
    # Programs that draw on pictures save them with unturned axes; any other header means another layout.
    is_unturned = all(np.allclose(one.affine[:2, 1:3] / one.spacing[1:], [[0, 1], [1, 0]]) for one in placed)
    if grid.shape == target.shape and is_unturned:
        return region
    if grid.shape == target.shape:
        unplaced = "mask" if isinstance(grid, UnplacedGrid) else "image"
        problem = f"The {unplaced} carries no position, so the two files' axes cannot be matched."
        raise InputError(problem, "Save the mask in the image's own format.", kind="mask-elsewhere")
    flat = grid.shape[0] == target.shape[0] == 1
    problem = f"The mask is {_size(grid.shape[flat:])} pixels, but the image is {_size(target.shape[flat:])}."
    if flat and grid.shape[1:] == target.shape[:0:-1]:
        fix = (
            "One of them is turned, perhaps by the camera's EXIF tag. "
            "Save the mask as a viewer shows the image."
        )
    else:
        fix = "Check that the mask belongs to this image, and save it at the image's size."
    raise InputError(problem, fix, kind="mask-elsewhere")


def _corners(shape: Iterable[int], margin: float = 0.0) -> np.ndarray:
    ends = [(-margin, length - 1 + margin) for length in shape]
    return np.array([(*corner, 1.0) for corner in itertools.product(*ends)]).T


def _from_box(affine: np.ndarray, box: Box) -> np.ndarray:
    return shifted(affine, (span.start for span in box))


def _whole_steps(to_target: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """`to_target` as flips, swaps and whole shifts, if it is no more than that."""
    steps = np.round(to_target)
    # One slice has no step of its own, so whatever thickness its header gives, it takes the spare axis.
    flat_axes = [axis for axis in range(3) if shape[axis] == 1]
    steps[:3, flat_axes] = 0
    for axis, spare in zip(flat_axes, np.flatnonzero(~steps[:3, :3].any(axis=1)), strict=False):
        steps[spare, axis] = 1
    turns = np.abs(steps[:3, :3])
    if (turns.sum(axis=0) != 1).any() or (turns.sum(axis=1) != 1).any():
        return None
    return steps if np.abs((to_target - steps) @ _corners(shape)).max() <= _SAME_PLACE else None


def _copy_exactly(region: np.ndarray, steps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    axes = np.abs(steps[:3, :3]).argmax(axis=1)
    turned = np.flip(region.transpose(axes), tuple(np.flatnonzero(steps[range(3), axes] < 0)))
    first = (steps[:3] @ _corners(region.shape)).min(axis=1).astype(int)
    start, stop = np.clip(first, 0, shape), np.clip(first + turned.shape, 0, shape)
    placed = np.zeros(shape, dtype=bool)
    if (stop > start).all():
        placed[tuple(map(slice, start, stop))] = turned[tuple(map(slice, start - first, stop - first))]
    return placed


def _corner_offset(grid: Grid, target: Grid) -> float:
    """How far apart two grids are in mm, at the worst corner or at the centre."""
    ours, theirs = (one.affine[:3] @ _corners(one.shape) for one in (grid, target))
    corners = np.linalg.norm(ours[:, :, None] - theirs[:, None, :], axis=0).min(axis=1).max()
    return float(max(corners, np.linalg.norm(ours.mean(axis=1) - theirs.mean(axis=1))))


def _share_outside(region: np.ndarray, to_target: np.ndarray, target: Grid) -> float:
    voxels = np.flatnonzero(region)
    sample = np.array(np.unravel_index(voxels[:: len(voxels) // 100_000 + 1], region.shape))
    places = to_target[:3, :3] @ sample + to_target[:3, 3:]
    return float(((places < -0.501) | (places > np.array(target.shape)[:, None] - 0.499)).any(axis=0).mean())


def _check_inside(outside: float, box: Box, to_target: np.ndarray, target: Grid) -> tuple[Finding, ...]:
    if not outside:
        return ()
    if outside <= _MOST_OUTSIDE:
        problem = f"{outside:.1%} of the mask lies outside the image, and is not measured."
        return (Finding("warning", "mask-clipped", problem, "Check that the image covers the whole lesion."),)
    corners = (_from_box(to_target, box) @ _corners(extent(box)))[:3]
    beyond = corners - np.clip(corners, 0, np.array(target.shape)[:, None] - 1)
    offset = np.linalg.norm(target.affine[:3, :3] @ beyond, axis=0).max()
    problem = (
        f"The mask lies elsewhere in space: {outside:.0%} of it is outside the image, "
        f"by up to {offset:.1f} mm."
    )
    raise InputError(problem, _REDRAW, kind="mask-elsewhere")


def _resample(region: np.ndarray, box: Box, to_target: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Linear interpolation, cut at one half, slice by slice within the region's box."""
    from scipy import ndimage

    padded = grow(box, (1, 1, 1), region.shape)
    source = region[padded].view(np.uint8)
    to_target = _from_box(to_target, padded)
    reach = (to_target @ _corners(source.shape, 0.5))[:3]
    start = np.clip(np.floor(reach.min(axis=1)), 0, shape).astype(int)
    stop = np.clip(np.ceil(reach.max(axis=1)) + 1, 0, shape).astype(int)
    to_source = np.linalg.inv(to_target)[:3]
    rows, columns = np.mgrid[start[1] : stop[1], start[2] : stop[2]]
    # The nudge settles exact ties one way in the image's own axes, so a half-voxel shift keeps the volume.
    origin = to_source @ (1e-3, 1.3e-3, 1.7e-3, 1.0)
    plane = np.tensordot(to_source[:, 1:3], [rows, columns], 1) + origin[:, None, None]
    ends = np.array(source.shape)[:, None, None] - 0.5
    placed = np.zeros(shape, dtype=bool)
    for index in range(start[0], stop[0]):
        places = plane + index * to_source[:, 0, None, None]
        places = np.where(np.abs(places - places.round()) < 0.02, places.round(), places)
        share = ndimage.map_coordinates(source, places, np.float32, order=1, mode="nearest")
        inside = ((places >= -0.5) & (places < ends)).all(axis=0)
        placed[index, start[1] : stop[1], start[2] : stop[2]] = (share > 0.5) & inside
    return placed
