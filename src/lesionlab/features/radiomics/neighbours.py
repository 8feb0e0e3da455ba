"""Each voxel against its neighbours: the one pass that NGTDM, dependence and zones all start from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lesionlab.features.radiomics.lattice import Lattice
from lesionlab.imaging.kernels import at, kernel, signed

# Voxels are compared a stretch at a time, gaps included, so that the loop can use vector instructions.
_STRETCH = 2048
_LONGEST_GAP = 48
_SUM, _COUNT, _ALIKE, _LINKS = range(4)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """For each voxel of a lattice: its level, and its neighbours in the region.

    `dependence` counts the voxel itself and the neighbours of a like level. Bit `n` of `links` is set if the
    voxel `offsets[n]` before it has the same level.
    """

    levels: np.ndarray
    level_sums: np.ndarray
    counts: np.ndarray
    dependence: np.ndarray
    links: np.ndarray


def survey(lattice: Lattice, offsets: np.ndarray, tolerance: int) -> Neighbours:
    own = np.empty(len(lattice.positions), np.uint16)
    found = np.empty((4, len(own)), np.uint32)
    sums = np.empty((4, _STRETCH + 16), np.uint32)
    _survey(lattice.levels, lattice.positions, offsets, min(tolerance, lattice.top_level), sums, own, found)
    return Neighbours(own, *found)


@kernel
def _survey(
    levels: np.ndarray,
    positions: np.ndarray,
    offsets: np.ndarray,
    tolerance: int,
    sums: np.ndarray,
    own: np.ndarray,
    found: np.ndarray,
) -> None:
    level_sums, counts, alike, links = sums[_SUM], sums[_COUNT], sums[_ALIKE], sums[_LINKS]
    allowed = np.uint16(tolerance)
    first = 0
    while first < len(positions):
        start = end = signed(positions[at(first)])
        stop = first
        while stop < len(positions) and positions[at(stop)] < min(start + _STRETCH, end + _LONGEST_GAP):
            end = positions[at(stop)] + 1
            stop += 1
        for n in range(end - start):
            level_sums[at(n)] = counts[at(n)] = alike[at(n)] = links[at(n)] = 0
        for direction in range(len(offsets)):
            offset, bit = offsets[direction], np.uint32(1 << (direction & 31))
            for n in range(end - start):
                level = levels[at(start + n)]
                before, after = levels[at(start + n - offset)], levels[at(start + n + offset)]
                level_sums[at(n)] += before + after
                counts[at(n)] += np.uint32(before != 0) + np.uint32(after != 0)
                like_before = (np.uint16(max(level, before) - min(level, before)) <= allowed) & (before != 0)
                like_after = (np.uint16(max(level, after) - min(level, after)) <= allowed) & (after != 0)
                alike[at(n)] += np.uint32(like_before) + np.uint32(like_after)
                links[at(n)] |= bit if before == level else np.uint32(0)
        for voxel in range(first, stop):
            n = positions[at(voxel)] - start
            own[at(voxel)] = levels[at(start + n)]
            found[_SUM, at(voxel)], found[_COUNT, at(voxel)] = level_sums[at(n)], counts[at(n)]
            found[_ALIKE, at(voxel)], found[_LINKS, at(voxel)] = alike[at(n)] + 1, links[at(n)]
        first = stop


def tone_difference_features(lattice: Lattice, neighbours: Neighbours, count_isolated: bool) -> np.ndarray:
    """NGTDM, as [part, 1, feature]. IBSI leaves out voxels with no neighbour; PyRadiomics counts them."""
    features = np.full((lattice.parts, 1, 5), np.nan)
    scratch = np.zeros((5, lattice.top_level + 1))
    _tone_differences(
        neighbours.levels,
        neighbours.level_sums,
        neighbours.counts,
        lattice.bounds,
        count_isolated,
        scratch,
        features,
    )
    return features


@kernel
def _tone_differences(
    levels: np.ndarray,
    level_sums: np.ndarray,
    counts: np.ndarray,
    bounds: np.ndarray,
    count_isolated: bool,
    scratch: np.ndarray,
    features: np.ndarray,
) -> None:
    voxels_at, difference_at, grey, shares, weighted = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    for part in range(len(bounds) - 1):
        voxels = 0
        for voxel in range(bounds[part], bounds[part + 1]):
            level, count = levels[at(voxel)], counts[at(voxel)]
            if count:
                difference_at[level] += abs(level - level_sums[at(voxel)] / count)
            if count or count_isolated:
                voxels_at[level] += 1
                voxels += 1
        present, difference, weighted_difference = 0, 0.0, 0.0
        for level in range(len(voxels_at)):
            if voxels_at[level]:
                grey[present], shares[present] = level, voxels_at[level] / voxels
                weighted[present] = shares[present] * difference_at[level]
                difference += difference_at[level]
                weighted_difference += weighted[present]
                voxels_at[level] = difference_at[level] = 0
                present += 1
        contrast = imbalance = complexity = strength = 0.0
        for first in range(present):
            i = at(first)
            for second in range(first):
                j = at(second)
                gap = grey[i] - grey[j]
                contrast += 2 * shares[i] * shares[j] * gap * gap
                imbalance += 2 * abs(grey[i] * shares[i] - grey[j] * shares[j])
                complexity += 2 * gap * (weighted[i] + weighted[j]) / (shares[i] + shares[j])
                strength += 2 * (shares[i] + shares[j]) * gap * gap
        if voxels:
            out = features[part, 0]
            out[0] = 1 / weighted_difference if weighted_difference else 1e6
            out[1] = contrast / (present * (present - 1)) * difference / voxels if present > 1 else 0.0
            out[2] = weighted_difference / imbalance if imbalance > 1e-12 else 0.0
            out[3] = complexity / voxels
            out[4] = strength / difference if difference else 0.0
