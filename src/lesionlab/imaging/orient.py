"""Arranging an image's axes, so that what is measured does not depend on how its file stores them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from lesionlab.core.images import Grid
from lesionlab.imaging.boxes import Box

# Voxels this much longer along one axis than along the others lie in slices stacked along it.
_SLICE_RATIO = 1.05


@dataclass(frozen=True)
class Arrangement:
    """New axis `n` is old axis `order[n]`, reversed if `flips[n]`."""

    order: tuple[int, ...] = (0, 1, 2)
    flips: tuple[bool, ...] = (False, False, False)

    @classmethod
    def of_patient(cls, grid: Grid) -> Arrangement:
        """Axes that run, as nearly as they can, to the head, to the back and to the left."""
        rows, spacing = grid.affine[2::-1].tolist(), grid.spacing
        if min(rows[axis][axis] / spacing[axis] for axis in range(3)) > 0.75:
            return cls()
        order = max(
            permutations(range(3)),
            key=lambda order: sum(abs(rows[new][old]) / spacing[old] for new, old in enumerate(order)),
        )
        return cls(order, tuple(rows[new][old] < 0 for new, old in enumerate(order)))

    @classmethod
    def as_viewed(cls, grid: Grid, stack: int) -> Arrangement:
        """Slices along `stack`, turned to the nearest radiological view."""
        directions = grid.affine[:3, :3] / grid.spacing
        plane = plane_of(grid, stack)
        rightward, downward = np.dot(plane.right, directions), np.dot(plane.down, directions)
        first, second = (axis for axis in range(3) if axis != stack)
        rows, columns = max(
            (first, second),
            (second, first),
            key=lambda pair: abs(downward[pair[0]]) + abs(rightward[pair[1]]),
        )
        forward = (max(directions[:, stack], key=abs), downward[rows], rightward[columns])
        return cls((stack, rows, columns), tuple(bool(step < 0) for step in forward))

    def stacked_along(self, old_axis: int) -> Arrangement:
        """The same, with `old_axis` brought to the front."""
        places = sorted(range(3), key=lambda place: self.order[place] != old_axis)
        return Arrangement(tuple(self.order[n] for n in places), tuple(self.flips[n] for n in places))

    def view(self, data: np.ndarray) -> np.ndarray:
        return data.transpose(*self.order, *range(3, data.ndim))[self._reversals()]

    def box(self, box: Box, shape: tuple[int, ...]) -> Box:
        return tuple(
            slice(shape[old] - box[old].stop, shape[old] - box[old].start) if flip else box[old]
            for old, flip in zip(self.order, self.flips, strict=True)
        )

    def affine(self, grid: Grid) -> np.ndarray:
        affine = grid.affine[:, [*self.order, 3]].astype(float)
        for new, old in enumerate(self.order):
            if self.flips[new]:
                affine[:, 3] += affine[:, new] * (grid.shape[old] - 1)
                affine[:, new] *= -1
        return affine

    def _reversals(self) -> Box:
        return tuple(slice(None, None, -1 if flip else 1) for flip in self.flips)


def acquisition_axis(grid: Grid) -> int:
    """The axis along which slices are stacked: that of the longest voxel side, or else the axial one."""
    if grid.shape.count(1) == 1:
        return grid.shape.index(1)
    _, middle, longest = sorted(grid.spacing)
    return grid.spacing.index(longest) if longest > _SLICE_RATIO * middle else grid.axial_axis


def drawn_axis(grid: Grid, box: Box) -> int | None:
    """The axis across a region that lies in one slice, or None if it does not."""
    thin = [axis for axis, side in enumerate(box) if side.stop - side.start == 1]
    if len(thin) < 2:
        return thin[0] if thin else None
    # A line or a point lies in several planes.
    likeliest = acquisition_axis(grid)
    return (
        likeliest if likeliest in thin else next(a for a in Arrangement.of_patient(grid).order if a in thin)
    )


@dataclass(frozen=True)
class Plane:
    """A radiological convention: the world directions of a screen's columns and rows, and its edges."""

    name: str
    right: tuple[int, int, int]
    down: tuple[int, int, int]
    edges: str


# By the world axis that the slices are stacked along. Edges are left, right, top, bottom.
_PLANES = (
    Plane("Sagittal", (0, 1, 0), (0, 0, -1), "APSI"),
    Plane("Coronal", (1, 0, 0), (0, 0, -1), "RLSI"),
    Plane("Axial", (1, 0, 0), (0, 1, 0), "RLAP"),
)


def plane_of(grid: Grid, stack: int) -> Plane:
    """The plane that slices along `stack` lie nearest to."""
    return _PLANES[int(np.abs(grid.affine[:3, stack]).argmax())]


def stacking_axis(grid: Grid, box: Box | None) -> int:
    """Across the plane that a region was drawn in, if it was drawn in one, or else that of acquisition."""
    drawn = None if box is None else drawn_axis(grid, box)
    return acquisition_axis(grid) if drawn is None else drawn
