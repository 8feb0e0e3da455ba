"""Images, masks and the grids that they lie on.

There is one axis order: arrays are C-contiguous and indexed `[slice, row, column]`. A flat picture has one
slice, and a colour photograph has a last axis of three channels (RGB). Shapes, spacings and the affine's
columns all follow that order. The world is DICOM's: x runs to the patient's left, y to the back, z to the
head.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from lesionlab.core.errors import Finding

Unit = Literal["mm", "pixel"]
Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Source:
    """Where an image or mask is, and which one to take from a file or folder that holds several."""

    path: Path
    series: tuple[str, ...] = ()
    volume: int | None = None
    segment: str | None = None


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxel centres in the world: `affine @ (slice, row, column, 1)` gives `(x, y, z, 1)`."""

    shape: tuple[int, int, int]
    affine: np.ndarray
    unit: Unit = "mm"

    @classmethod
    def regular(cls, shape: tuple[int, ...], spacing: Triple | None = None) -> Grid:
        """An axial grid at the origin, for pixels that carry no position. Without `spacing`, in pixels."""
        slice_step, row_step, column_step = spacing or (1.0, 1.0, 1.0)
        affine = np.zeros((4, 4))
        affine[2, 0], affine[1, 1], affine[0, 2], affine[3, 3] = slice_step, row_step, column_step, 1.0
        return cls((shape[0], shape[1], shape[2]), affine, "mm" if spacing else "pixel")

    @cached_property
    def spacing(self) -> Triple:
        slice_step, row_step, column_step = np.linalg.norm(self.affine[:3, :3], axis=0).tolist()
        return slice_step, row_step, column_step

    @cached_property
    def axial_axis(self) -> int:
        """The array axis that runs closest to head-foot, along which axial slices are stacked."""
        return int(np.argmax(np.abs(self.affine[2, :3]) / self.spacing))


@dataclass(frozen=True)
class Acquisition:
    """How an image was made, as far as its file says. Nothing here identifies a patient."""

    modality: str = ""
    scanner: str = ""
    field_strength: float | None = None
    sequence: str = ""
    repetition_time: float | None = None
    echo_time: float | None = None
    slice_thickness: float | None = None


@dataclass(frozen=True, eq=False)
class Image:
    """Voxel values in their stored type. NaN marks a voxel with no value."""

    data: np.ndarray
    grid: Grid
    acquisition: Acquisition = Acquisition()
    findings: tuple[Finding, ...] = ()

    @property
    def is_colour(self) -> bool:
        return self.data.ndim == 4


@dataclass(frozen=True, eq=False)
class Mask:
    """A boolean region. Once read with `like=image`, it lies on that image's grid."""

    data: np.ndarray
    grid: Grid
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False)
class Measurement:
    """One case's features. The same settings always give the same names; an undefined feature is NaN."""

    names: tuple[str, ...]
    values: np.ndarray
    findings: tuple[Finding, ...] = field(default=())
