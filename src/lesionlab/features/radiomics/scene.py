"""An image and its region, made ready to be measured."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lesionlab.core.errors import Finding
from lesionlab.core.images import Unit
from lesionlab.imaging.boxes import Box


@dataclass(frozen=True, eq=False)
class Scene:
    """`data` holds the region's `box` and the surroundings that the settings need, with no gaps.

    `region` and `measured` have the box's shape. `region` gives the shape features, and `measured` is what is
    left of it for intensity and texture. `gaps` marks where `data` had no value. Slices are stacked
    along `slice_axis`, and a `flat` scene is measured within one. `affine` places `data` in the world.
    """

    data: np.ndarray
    box: Box
    region: np.ndarray
    measured: np.ndarray
    gaps: np.ndarray | None
    spacing: tuple[float, ...]
    unit: Unit
    affine: np.ndarray
    slice_axis: int
    flat: bool
    depth_in_body: list[float]
    findings: tuple[Finding, ...]

    def fixed_axis(self, aggregation: str) -> int | None:
        """The axis that neighbourhoods do not cross."""
        return None if aggregation.startswith("3d") and not self.flat else self.slice_axis
