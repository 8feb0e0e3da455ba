"""Zones: connected voxels of one grey level, found by union-find in a single pass."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from lesionlab.features.radiomics.lattice import Lattice, Steps
from lesionlab.features.radiomics.neighbours import Neighbours
from lesionlab.imaging.kernels import at, kernel

_PARENT, _SIZE, _DEPTH = range(3)


@dataclass(frozen=True, eq=False)
class Zones:
    """Each zone's level, size and least depth. `bounds` parts them as the lattice's voxels are parted."""

    levels: np.ndarray
    sizes: np.ndarray
    depths: np.ndarray
    bounds: np.ndarray


def find_zones(lattice: Lattice, steps: Steps, neighbours: Neighbours, depths: np.ndarray | None) -> Zones:
    """`neighbours` were surveyed along `steps`, and `depths` gives each voxel's distance from the border."""
    voxels = len(lattice.positions)
    levels, zones = np.empty(voxels + 1, np.uint16), np.empty((3, voxels + 1), np.uint32)
    bounds = np.zeros(lattice.parts + 1, np.int64)
    _label(
        lattice.positions,
        lattice.bounds,
        neighbours.levels,
        neighbours.links,
        np.empty(0, np.uint32) if depths is None else depths,
        np.append(lattice.offsets(steps), 0),
        _links_to_follow(steps),
        np.empty(len(lattice.levels), np.uint32),
        levels,
        zones,
        bounds,
    )
    count = bounds[-1]
    return Zones(levels[:count], zones[_SIZE, :count], zones[_DEPTH, :count], bounds)


@cache
def _links_to_follow(steps: Steps) -> np.ndarray:
    """For each set of links: the first, in the low byte, and above it those that still need a look.

    Earlier neighbours that touch each other are in one zone already, so one of them stands for them all.
    """
    links = np.arange(1 << len(steps))
    points = np.array(steps)
    touching = (np.abs(points[:, None] - points).max(axis=2) <= 1) @ (1 << np.arange(len(steps)))
    first = np.where(links, np.log2(np.maximum(links & -links, 1)).astype(int), len(steps))
    joined = links & -links
    for _ in range(len(steps) // 2):
        for bit, neighbourhood in enumerate(touching):
            joined |= (joined >> bit & 1) * (links & neighbourhood)
    return ((links & ~joined) << 8 | first).astype(np.uint32)


@kernel
def _label(
    positions: np.ndarray,
    voxel_bounds: np.ndarray,
    levels: np.ndarray,
    links: np.ndarray,
    depths: np.ndarray,
    offsets: np.ndarray,
    to_follow: np.ndarray,
    labels: np.ndarray,
    zone_levels: np.ndarray,
    zones: np.ndarray,
    bounds: np.ndarray,
) -> None:
    parents, sizes, zone_depths = zones[_PARENT], zones[_SIZE], zones[_DEPTH]
    for part in range(len(voxel_bounds) - 1):
        first = fresh = bounds[part]
        for voxel in range(voxel_bounds[part], voxel_bounds[part + 1]):
            position, linked = positions[at(voxel)], links[at(voxel)]
            # A new zone is always made ready. A voxel with no link follows offset 0, and so takes it.
            labels[position] = parents[at(fresh)] = fresh
            sizes[at(fresh)], zone_levels[at(fresh)] = 0, levels[at(voxel)]
            fresh += linked == 0
            follow = to_follow[linked]
            label = parents[labels[at(position - offsets[at(follow & 255)])]]
            while follow >> 8:
                follow = to_follow[at(follow >> 8)]
                other = labels[at(position - offsets[at(follow & 255)])]
                while parents[label] != label:
                    parents[label] = parents[parents[label]]
                    label = parents[label]
                while parents[other] != other:
                    parents[other] = parents[parents[other]]
                    other = parents[other]
                parents[max(label, other)] = min(label, other)
                label = min(label, other)
            labels[position] = label
            if len(depths):
                depth = depths[at(voxel)]
                zone_depths[label] = min(zone_depths[label], depth) if sizes[label] else depth
            sizes[label] += 1
        # A parent always comes before its children, so one pass backward gathers every zone at its root.
        for child in range(fresh - 1, first - 1, -1):
            parent, size = parents[at(child)], sizes[at(child)]
            sizes[at(child)] = 0
            sizes[parent] += size
            if len(depths):
                zone_depths[parent] = min(zone_depths[parent], zone_depths[at(child)])
        kept = first
        for zone in range(first, fresh):
            size = sizes[at(zone)]
            sizes[at(kept)], zone_levels[at(kept)] = size, zone_levels[at(zone)]
            if len(depths):
                zone_depths[at(kept)] = zone_depths[at(zone)]
            kept += size != 0
        bounds[part + 1] = kept
