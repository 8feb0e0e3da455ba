"""The six texture families, on one lattice and in one neighbourhood."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from lesionlab.features.radiomics import glcm
from lesionlab.features.radiomics.cells import average_defined
from lesionlab.features.radiomics.columns import Block
from lesionlab.features.radiomics.lattice import Lattice, Steps, steps_to_neighbours
from lesionlab.features.radiomics.neighbours import Neighbours, survey, tone_difference_features
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.features.radiomics.sizes import item_features, run_features
from lesionlab.features.radiomics.zones import Zones, find_zones

_NORMS = {"manhattan": 1, "euclidean": 2, "infinity": math.inf}


class Textures:
    """Steps never cross `fixed_axis`. `depths` gives each voxel's distance from the border, for GLDZM.

    `keep_steps` narrows the directions along which runs are counted.
    """

    def __init__(
        self,
        lattice: Lattice,
        fixed_axis: int | None,
        spacing: Sequence[float],
        settings: RadiomicsSettings,
        depths: np.ndarray | None = None,
        keep_steps: Callable[[Steps], Steps] | None = None,
    ) -> None:
        self._lattice, self._spacing, self._depths, self._keep_steps = lattice, spacing, depths, keep_steps
        self._options, self._as_pyradiomics = settings.texture, settings.pyradiomics is not None
        self._adjacent = steps_to_neighbours((1,), fixed_axis)
        self._steps = steps_to_neighbours(self._options.distances, fixed_axis)

    def features(self, block: Block) -> np.ndarray:
        """[part, matrix, feature], in the catalogue's order. A matrix that is empty gives NaN."""
        family, merged = block.family, block.aggregation.endswith("merged")
        lattice = self._lattice
        if family == "glcm":
            return self._cooccurrence(merged, block.features)
        if family == "glrlm":
            steps = self._keep_steps(self._adjacent) if self._keep_steps else self._adjacent
            return run_features(lattice, lattice.offsets(steps), self._lengths(steps) if merged else None)
        if family == "ngtdm":
            return tone_difference_features(lattice, self._neighbours, self._as_pyradiomics)
        if family == "gldm":
            return item_features(
                lattice, self._neighbours.levels, self._neighbours.dependence, lattice.bounds
            )
        zones = self._zones
        return item_features(
            lattice, zones.levels, zones.sizes if family == "glszm" else zones.depths, zones.bounds
        )

    def averages(self, block: Block) -> list[float]:
        """The mean over every part and matrix."""
        rows = self.features(block)
        return average_defined(rows.reshape(1, -1, rows.shape[2]), block.places)[0].tolist()

    def _cooccurrence(self, merged: bool, wanted: tuple[str, ...]) -> np.ndarray:
        weights = self._lengths(self._steps) if merged else None
        if weights is not None and self._options.weighting != "none":
            # Only their ratios matter, and the plain exp(-length^2) of a long step would round to zero.
            weights = np.exp(weights.min() ** 2 - weights**2)
        matrices = (self._lattice, self._lattice.offsets(self._steps), weights, self._options.symmetric)
        features = glcm.cooccurrence_features(*matrices, 1.0 if self._as_pyradiomics else math.nan, wanted)
        if "mcc" in wanted:
            return np.concatenate([features, glcm.maximal_correlation(*matrices)], axis=2)
        return features

    def _lengths(self, steps: Steps) -> np.ndarray:
        if self._options.weighting == "none":
            return np.ones(len(steps))
        return np.linalg.norm(np.multiply(steps, self._spacing), _NORMS[self._options.weighting], axis=1)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return survey(self._lattice, self._lattice.offsets(self._steps), self._options.dependence_tolerance)

    @cached_property
    def _zones(self) -> Zones:
        lattice, adjacent = self._lattice, self._adjacent
        neighbours = (
            self._neighbours if self._steps == adjacent else survey(lattice, lattice.offsets(adjacent), 0)
        )
        return find_zones(lattice, adjacent, neighbours, self._depths)


def border_depths(region: np.ndarray, fixed_axis: int | None) -> np.ndarray:
    """The fewest steps through faces from each voxel to one outside. `region` is framed by zeros."""
    from scipy import ndimage

    faces = ndimage.generate_binary_structure(3, 1)
    if fixed_axis is not None:
        np.moveaxis(faces, fixed_axis, 0)[[0, 2]] = False
    return ndimage.distance_transform_cdt(region, faces).astype(np.uint32)


def steps_with_a_line(region: np.ndarray, steps: Steps) -> Steps:
    """PyRadiomics counts runs only in directions along which two of the region's voxels line up."""
    voxels = np.argwhere(region)

    def lines_up(sample: np.ndarray, step: tuple[int, ...]) -> bool:
        lines = np.ravel_multi_index((np.cross(sample, step) + 2 * reach).T, (4 * reach + 1,) * 3)
        return len(np.unique(lines)) < len(lines)

    reach = max(region.shape)
    middle = voxels[len(voxels) // 2 :][:2000]
    return tuple(step for step in steps if lines_up(middle, step) or lines_up(voxels, step))
