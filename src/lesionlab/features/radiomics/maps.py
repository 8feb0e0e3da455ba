"""Voxel-wise feature maps: each voxel gets the features of a small window around it.

Windows are stacked into one lattice, as its parts, so the kernels that measure a region measure them too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.core.progress import track
from lesionlab.features.radiomics.catalogue import TEXTURE_FAMILIES
from lesionlab.features.radiomics.cells import average_defined
from lesionlab.features.radiomics.columns import Block, columns_for, image_names, prefix
from lesionlab.features.radiomics.draft import region_box
from lesionlab.features.radiomics.engine import images_of
from lesionlab.features.radiomics.lattice import Lattice
from lesionlab.features.radiomics.plan import resolve
from lesionlab.features.radiomics.prepare import prepare
from lesionlab.features.radiomics.sample import Layout, Sample
from lesionlab.features.radiomics.scene import Scene
from lesionlab.features.radiomics.settings import RadiomicsSettings, Rim
from lesionlab.features.radiomics.texture import border_depths
from lesionlab.imaging.boxes import Box, embed, framed, grow, shifted, within
from lesionlab.imaging.kernels import at, kernel

MAPPABLE_FAMILIES = ("firstorder", *TEXTURE_FAMILIES)
MAX_VALUES = 1_000_000_000

# Small enough that a batch's windows stay in the processor's cache.
_VOXELS_PER_BATCH = 16_384


@dataclass(frozen=True, eq=False)
class FeatureMaps:
    """`values[feature]` holds one value for each voxel of `region`, which is the mask's crop `box`."""

    names: tuple[str, ...]
    values: np.ndarray
    region: np.ndarray
    box: Box
    grid: Grid
    background: float
    findings: tuple[Finding, ...]

    def crop(self, name: str, background: float = math.nan) -> np.ndarray:
        if name not in self.names:
            raise InputError(f"There is no map '{name}'.", suggest(str(name), self.names))
        crop = np.full(self.region.shape, background, np.float32)
        crop[self.region] = self.values[self.names.index(name)]
        return crop

    def __getitem__(self, name: str) -> Image:
        """One map, on the grid of the image that was measured."""
        data = np.full(self.grid.shape, self.background, np.float32)
        data[self.box] = self.crop(name, self.background)
        return Image(data, self.grid)


def feature_maps(image: Image, mask: Mask, settings: RadiomicsSettings) -> FeatureMaps:
    """Maps of the settings' first-order and texture features. All windows share the region's grey levels."""
    settings, notes = resolve(settings.model_copy(update={"rim": Rim()}), [(image, mask)])
    blocks = [block for block in columns_for(settings).per_image if block.family in MAPPABLE_FAMILIES]
    labels = [label for block in blocks for label in block.labels]
    names = tuple(prefix(name, settings) + label for name in image_names(settings) for label in labels)
    scene = prepare(image, mask, settings, margin=0 if settings.maps.masked else settings.maps.radius)
    scene, centres = _with_window_voxels(scene, settings)
    _check_size(len(names), int(np.count_nonzero(centres)))
    layout = Layout(scene, settings, settings.maps.radius)
    positions = layout.positions[centres[scene.measured]]
    values = np.full((len(image_names(settings)), len(labels), len(positions)), np.nan, np.float32)
    for of_image, (image_filter, data, box) in zip(values, images_of(scene, settings), strict=True):
        if data is not None:
            sample = Sample(data[box], layout, settings, image_filter)
            rows = iter(np.split(of_image, np.cumsum([len(block.labels) for block in blocks])))
            for block in blocks:
                _Windows(sample, layout, settings, block).measure(positions, next(rows))
    box = region_box(mask.data)
    found = _on_image_grid(values.reshape(len(names), -1), centres, scene, mask, box)
    findings = (
        *image.findings,
        *mask.findings,
        *notes,
        *scene.findings,
        *_explain_gaps(names, found, settings),
    )
    background = float(settings.maps.background)
    return FeatureMaps(names, found, mask.data[box], box, image.grid, background, findings)


def _explain_gaps(names: Sequence[str], values: np.ndarray, settings: RadiomicsSettings) -> Iterator[Finding]:
    has_value, empty = np.zeros(values.shape[1], bool), []
    for name, row in zip(names, values, strict=True):
        known = ~np.isnan(row)
        has_value |= known
        if not known.any():
            empty.append(name)
    if empty:
        problem = (
            f"{len(empty):,} of the maps, such as {empty[0]}, are empty: the region is too thin or even."
        )
        yield Finding("warning", "undefined-features", problem)
    if has_value.any() and not has_value.all():
        reason = (
            "they lie outside the resampled or re-segmented region, or nothing is defined there"
            if settings.region == "whole"
            else "these settings measure only its largest slice"
        )
        missing = np.count_nonzero(~has_value)
        problem = f"{missing:,} of the mask's {len(has_value):,} voxels have no value in any map: {reason}."
        yield Finding("warning", "unmapped-voxels", problem)


def _with_window_voxels(scene: Scene, settings: RadiomicsSettings) -> tuple[Scene, np.ndarray]:
    """The scene that measures every voxel that a window may hold, and in its box the windows' centres."""
    if settings.maps.masked:
        return scene, scene.measured
    box = grow(scene.box, [settings.maps.radius] * 3, scene.data.shape)
    known = np.ones(scene.data[box].shape, bool) if scene.gaps is None else ~scene.gaps[box]
    centres = embed(scene.measured, within(scene.box, box), known.shape)
    return replace(scene, box=box, region=known, measured=known), centres


def _check_size(maps: int, voxels: int) -> None:
    if not maps:
        fix = f"Choose from: {', '.join(MAPPABLE_FAMILIES)}."
        raise InputError("None of these features can be mapped.", fix, kind="bad-setting")
    if maps * voxels > MAX_VALUES:
        problem = f"{maps:,} maps of {voxels:,} voxels are more than the limit of {MAX_VALUES:,} values."
        raise InputError(problem, "Name fewer features with --features.", kind="grid-too-large")


class _Windows:
    """Measures one block of features in the window around each of some voxels."""

    def __init__(self, sample: Sample, layout: Layout, settings: RadiomicsSettings, block: Block) -> None:
        self._sample, self._layout, self._block = sample, layout, block
        aggregation = block.aggregation or settings.texture.aggregations[0]
        self._fixed_axis = layout.scene.fixed_axis(aggregation)
        radii = np.array([0 if axis == self._fixed_axis else settings.maps.radius for axis in range(3)])
        steps = np.indices(2 * radii + 1).reshape(3, -1)
        # Stacked windows are kept apart by as many empty voxels as the longest step.
        self._gap = max(settings.texture.distances)
        self._cell = tuple((2 * radii + 1 + self._gap).tolist())
        self._targets = np.ravel_multi_index(tuple(steps), self._cell)
        _, height, width = layout.voxels.shape
        self._sources = np.array([height * width, width, 1]) @ (steps - radii[:, None])

    def measure(self, centres: np.ndarray, out: np.ndarray) -> None:
        size = max(_VOXELS_PER_BATCH // len(self._sources), 1)
        batches = [centres[start : start + size] for start in range(0, len(centres), size)]
        measure = self._first_order if self._block.family == "firstorder" else self._texture
        start = 0
        for features in track(measure(batches), len(batches), f"Mapping {self._block.family}"):
            out[:, start : start + len(features)] = features.T
            start += len(features)

    def _first_order(self, batches: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        image = np.full(self._layout.voxels.size, np.inf)
        image[self._layout.positions] = self._sample.values
        for centres in batches:
            windows = np.sort(image[centres[:, None] + self._sources], axis=1)
            known = windows < np.inf
            bounds = np.append(0, known.sum(axis=1).cumsum())
            features = self._sample.first_order(
                windows[known], self._sample.levels_of(windows[known]), bounds
            )
            yield features[:, self._block.places]

    def _texture(self, batches: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        block = self._block
        for centres in batches:
            lattice, depths = self._stacked(centres), None
            if block.family == "gldzm":
                inside = lattice.levels.reshape(lattice.shape) > 0
                depths = border_depths(framed(inside), self._fixed_axis)[1:-1, 1:-1, 1:-1][inside]
            textures = self._sample.textures(lattice, self._fixed_axis, depths)
            yield average_defined(textures.features(block), block.places)

    def _stacked(self, centres: np.ndarray) -> Lattice:
        region, (depth, height, width) = self._sample.lattice, self._cell
        shape = (len(centres) * depth + self._gap + 2, height, width)
        levels, bounds = np.zeros(math.prod(shape), np.uint16), np.zeros(len(centres) + 1, np.int64)
        positions = np.empty(len(centres) * len(self._sources), np.uint32)
        targets = self._targets + (self._gap + 1) * height * width
        _stack(
            region.levels, centres, self._sources, targets, math.prod(self._cell), levels, positions, bounds
        )
        return Lattice(levels, shape, positions[: bounds[-1]], bounds, region.top_level)


@kernel
def _stack(
    image: np.ndarray,
    centres: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    stride: int,
    levels: np.ndarray,
    positions: np.ndarray,
    bounds: np.ndarray,
) -> None:
    count = 0
    for window in range(len(centres)):
        for n in range(len(sources)):
            level, position = image[at(centres[window] + sources[n])], at(window * stride + targets[n])
            levels[position], positions[at(count)] = level, position
            count += level != 0
        bounds[window + 1] = count


def _on_image_grid(values: np.ndarray, centres: np.ndarray, scene: Scene, mask: Mask, box: Box) -> np.ndarray:
    """Each of the mask's voxels takes the value of the measured voxel that it lies in, if there is one."""
    from_scene = shifted(scene.affine, [side.start for side in scene.box])
    to_scene = np.linalg.solve(from_scene, shifted(mask.grid.affine, [side.start for side in box]))
    if np.allclose(to_scene, np.eye(4), atol=1e-6) and np.array_equal(centres, mask.data[box]):
        return values
    voxels = np.floor(to_scene[:3, :3] @ np.nonzero(mask.data[box]) + to_scene[:3, 3:] + 0.5 + 1e-6).astype(
        int
    )
    numbers = np.full(np.add(centres.shape, 2), -1)
    numbers[1:-1, 1:-1, 1:-1][centres] = np.arange(values.shape[1])
    nearest = numbers.ravel()[np.ravel_multi_index(tuple(voxels + 1), numbers.shape, mode="clip")]
    return np.where(nearest >= 0, values[:, nearest], np.float32(np.nan))
