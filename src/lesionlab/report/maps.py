"""The preview of voxel-wise feature maps: each one in colour on the slice where the lesion is largest."""

from __future__ import annotations

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lesionlab.core.images import Grid, Image, Mask
from lesionlab.features.radiomics.maps import FeatureMaps
from lesionlab.imaging.boxes import extent, grow, within
from lesionlab.imaging.view import best_slice, to_rgb, upright
from lesionlab.io.write import atomic

MOST_PANELS = 48
_COLUMNS = 6
_PANEL_INCHES = 2.5


def write_preview(maps: FeatureMaps, image: Image, mask: Mask, path: Path) -> None:
    axis, index = best_slice(image.grid, mask)
    frame = grow(maps.box, [max(size // 4, 4) for size in extent(maps.box)], image.grid.shape)
    grid = Grid(mask.data[frame].shape, image.grid.affine, image.grid.unit)
    place = (grid, axis, index - frame[axis].start)
    anatomy, (height, width) = upright(image.data[frame], *place)
    shown = maps.names[:MOST_PANELS]
    columns = min(len(shown) + 1, _COLUMNS)
    rows = -(-(len(shown) + 1) // columns)
    figure = Figure(figsize=(columns * _PANEL_INCHES, rows * _PANEL_INCHES * 0.9 + 0.3), layout="constrained")
    for number, name in enumerate(("image", *shown)):
        panel = figure.add_subplot(rows, columns, number + 1)
        panel.imshow(to_rgb(anatomy), aspect=height / width, interpolation="nearest")
        panel.set_title(textwrap.fill(name.replace("_", " "), 32), fontsize=8)
        panel.set_axis_off()
        if number:
            values = np.full(grid.shape, np.nan, np.float32)
            values[within(maps.box, frame)] = maps.crop(name)
            plane = upright(values, *place)[0]
            low, high = np.nanpercentile(plane, [1, 99]) if np.isfinite(plane).any() else (0, 1)
            colours = panel.imshow(plane, vmin=low, vmax=high, aspect=height / width, interpolation="nearest")
            figure.colorbar(colours, cax=panel.inset_axes((1.03, 0, 0.05, 1))).ax.tick_params(labelsize=7)
    of_all = f" The first {len(shown)} of {len(maps.names):,} maps." if len(shown) < len(maps.names) else ""
    figure.suptitle(f"Slice {index + 1} of {image.grid.shape[axis]}.{of_all}", fontsize=10)
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png", dpi=100)
