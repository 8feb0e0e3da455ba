"""One scale for a cohort's pictures, because features in pixels do not carry over to another picture size."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from statistics import median_high, median_low

import numpy as np
from pydantic import Field

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.core.options import Options
from lesionlab.curves.raster import resize, resize_mask

# Finer pixels than this add time, but nothing that 50 harmonics or the texture scales can see.
LONGEST_SIDE = 1024
_MOST_PIXELS = 50_000_000


class PictureScale(Options):
    """Either the pixel size in mm, or the longer side in pixels."""

    longer_side: int | None = Field(default=None, ge=8)
    spacing: float | None = Field(default=None, gt=0)

    def __str__(self) -> str:
        if self.spacing:
            return f"pixels of {self.spacing:.4g} mm"
        return f"a longer side of {self.longer_side} pixels"


def common_scale(grids: Iterable[Grid]) -> PictureScale:
    """The median pixel size if every picture has one, and otherwise the median longer side."""
    grids = list(grids)
    side = median_low(max(grid.shape[1:]) for grid in grids)
    if all(grid.unit == "mm" for grid in grids):
        spacing = median_high(max(grid.spacing[1:]) for grid in grids)
        return PictureScale(spacing=spacing * max(1.0, side / LONGEST_SIDE))
    return PictureScale(longer_side=min(max(side, 8), LONGEST_SIDE))


def rescale(
    image: Image | None, mask: Mask, *, longer_side: int | None = None, spacing: float | None = None
) -> tuple[Image | None, Mask]:
    """Bring a flat picture and its mask to a scale. By `longer_side`, the result is in pixel units."""
    if not (longer_side or spacing):
        return image, mask
    grid = _scaled_grid(mask.grid, longer_side, spacing)
    data = resize_mask(mask.data[0], grid.shape[1:])
    if not data.any():
        raise InputError(
            "The mask is smaller than one pixel at the study's scale.",
            "Check the mask, or crop the picture closer to the lesion.",
            kind="empty-mask",
        )
    if image is not None:
        image = replace(image, data=resize(image.data[0], grid.shape[1:])[None], grid=grid)
    return image, replace(mask, data=data[None], grid=grid)


def _scaled_grid(grid: Grid, longer_side: int | None, spacing: float | None) -> Grid:
    if spacing and grid.unit != "mm":
        raise InputError(
            "The study measures pictures in mm, but this one has no pixel size.",
            "Give it in a `spacing` column, or with --spacing.",
            kind="no-spacing",
        )
    extents = np.multiply(grid.shape[1:], grid.spacing[1:])
    step = spacing or extents.max() / longer_side
    height, width = (max(1, round(extent / step)) for extent in extents)
    if height * width > _MOST_PIXELS:
        raise InputError(
            f"At the study's scale this picture would be {width} by {height} pixels, over 50 megapixels.",
            "Check that its spacing is in mm, as the others' is.",
            kind="too-large",
        )
    return Grid.regular((1, height, width), (step, step, step) if spacing else None)
