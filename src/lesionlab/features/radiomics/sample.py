"""One image's values in the region, and the families of features that are measured on them."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from lesionlab.features.radiomics import intensity
from lesionlab.features.radiomics.columns import Block
from lesionlab.features.radiomics.lattice import Lattice, Steps
from lesionlab.features.radiomics.scene import Scene
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.features.radiomics.texture import Textures, border_depths, steps_with_a_line
from lesionlab.imaging.binning import EDGE_SLACK, Binning, Bins
from lesionlab.imaging.boxes import framed
from lesionlab.imaging.filters.kinds import BaseFilter
from lesionlab.imaging.kernels import at, kernel

# Filtering or interpolating an even region leaves differences this small, which bins must not magnify.
_ROUNDING_NOISE = 1e-12


class Layout:
    """Where the measured voxels lie. The original image and every filtered one share it."""

    def __init__(self, scene: Scene, settings: RadiomicsSettings, margin: int = 1) -> None:
        self.scene, self.margin = scene, max(margin, *settings.texture.distances)
        self.voxels = framed(scene.measured, self.margin)
        self.positions = np.flatnonzero(self.voxels).astype(np.uint32)
        self.bounds = np.array([0, len(self.positions)], np.int64)
        self._depths: dict[int | None, np.ndarray] = {}
        self._run_steps: dict[Steps, Steps] = {}

    def depths(self, fixed_axis: int | None) -> np.ndarray:
        if fixed_axis not in self._depths:
            depths = border_depths(framed(self.scene.region, self.margin), fixed_axis)
            self._depths[fixed_axis] = depths.ravel()[self.positions]
        return self._depths[fixed_axis]

    def run_steps(self, steps: Steps) -> Steps:
        if steps not in self._run_steps:
            self._run_steps[steps] = steps_with_a_line(self.scene.measured, steps)
        return self._run_steps[steps]

    @cached_property
    def magnitude(self) -> float:
        image = self.scene.data[self.scene.box]
        return max(abs(float(image.min())), abs(float(image.max())))


class Sample:
    """`image` has the shape of the scene's box. It is the original, or a response of `image_filter`."""

    def __init__(
        self,
        image: np.ndarray,
        layout: Layout,
        settings: RadiomicsSettings,
        image_filter: BaseFilter | None = None,
    ) -> None:
        self._layout, self._settings = layout, settings
        self._textures: dict[str, Textures] = {}
        values = image[layout.scene.measured]
        # 32-bit floats hold small integers exactly, and are the quickest type to sort.
        self.values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        self.ordered = ordered = np.sort(self.values)
        lowest, highest = float(ordered[0]), float(ordered[-1])
        noise = _ROUNDING_NOISE * (layout.magnitude if image_filter else abs(highest))
        if 0 < highest - lowest <= noise and not settings.pyradiomics:
            self.values[:] = self.ordered[:] = lowest = highest = lowest if abs(lowest) > noise else 0.0
        self.is_even = lowest == highest

        limits = settings.resegmentation
        in_same_units = limits.unit == "absolute" and image_filter is None
        self._low, self._high = (limits.low, limits.high) if in_same_units else (None, None)
        self.binning: Binning = (image_filter.binning if image_filter else None) or settings.binning
        own_shift = image_filter.energy_shift if image_filter else None
        self.shift = settings.energy_shift if own_shift is None else own_shift
        self.bins = self.binning.bins(lowest, highest, self._low)
        self._edges = None
        if settings.pyradiomics:
            self._edges = _pyradiomics_edges(self.binning, self.bins, lowest, highest, values.dtype)

    def textures(self, lattice: Lattice, fixed_axis: int | None, depths: np.ndarray | None) -> Textures:
        keep_steps = self._layout.run_steps if self._settings.pyradiomics else None
        return Textures(lattice, fixed_axis, self._layout.scene.spacing, self._settings, depths, keep_steps)

    def levels_of(self, values: np.ndarray) -> np.ndarray:
        if self._edges is not None:
            return np.maximum(np.searchsorted(self._edges, values, side="right"), 1).astype(np.uint16)
        levels = np.empty(len(values), np.uint16)
        _discretise(values, self.bins.start, 1 / self.bins.width, self.bins.count, levels)
        return levels

    @cached_property
    def ordered_levels(self) -> np.ndarray:
        return self.levels_of(self.ordered)

    @cached_property
    def lattice(self) -> Lattice:
        layout = self._layout
        levels = np.zeros(layout.voxels.size, np.uint16)
        _scatter(self.levels_of(self.values), layout.positions, levels)
        return Lattice(
            levels, layout.voxels.shape, layout.positions, layout.bounds, int(self.ordered_levels[-1])
        )

    def measure(self, block: Block) -> list[float]:
        if block.family == "firstorder":
            return self.first_order(self.ordered, self.ordered_levels)[0, block.places].tolist()
        if block.family == "histogram":
            levels = self.ordered_levels
            statistics = intensity.describe(levels.astype(np.float64), levels)
            return block.pick(statistics | intensity.histogram_shape(levels, self.bins.count))
        if block.family == "ivh":
            binning = self._settings.ivh_binning
            return block.pick(intensity.volume_histogram(self.ordered, binning, self._low, self._high))
        return self._textures_in(block.aggregation.removesuffix("_merged")).averages(block)

    def first_order(
        self, ordered: np.ndarray, levels: np.ndarray, bounds: np.ndarray | None = None
    ) -> np.ndarray:
        scene, as_pyradiomics = self._layout.scene, self._settings.pyradiomics is not None
        bounds = self._layout.bounds if bounds is None else bounds
        volume = math.prod(scene.spacing[1:] if as_pyradiomics and scene.flat else scene.spacing)
        return intensity.statistics(
            ordered, levels, bounds, self.shift, volume, 3.0 if as_pyradiomics else 0.0
        )

    def _textures_in(self, space: str) -> Textures:
        if space not in self._textures:
            fixed_axis = self._layout.scene.fixed_axis(space)
            depths = self._layout.depths(fixed_axis) if "gldzm" in self._settings.families else None
            lattice = self.lattice.by_slice() if space == "2d" else self.lattice
            self._textures[space] = self.textures(lattice, fixed_axis, depths)
        return self._textures[space]


def _pyradiomics_edges(
    binning: Binning, bins: Bins, lowest: float, highest: float, dtype: np.dtype
) -> np.ndarray:
    """The lower edge of each bin, rounded as NumPy rounds them for PyRadiomics."""
    if binning.width is not None:
        return np.arange(bins.start, highest + 2 * binning.width, binning.width)
    assert binning.count
    if lowest == highest:
        lowest, highest = lowest - 0.5, highest + 0.5
    edges = np.linspace(lowest, highest, binning.count + 1)[:-1]
    return edges.astype(np.float32) if dtype == np.float32 else edges


@kernel
def _discretise(values: np.ndarray, start: float, per_unit: float, count: int, levels: np.ndarray) -> None:
    for n in range(len(values)):
        steps = (np.float64(values[at(n)]) - start) * per_unit + EDGE_SLACK
        levels[at(n)] = np.int32(min(max(steps, 0.0), count - 1.0)) + 1


@kernel
def _scatter(values: np.ndarray, positions: np.ndarray, array: np.ndarray) -> None:
    for n in range(len(values)):
        array[positions[at(n)]] = values[at(n)]
