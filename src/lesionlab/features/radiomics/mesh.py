"""The marching-cubes surface of a region, measured without being built.

A cube of eight voxel centres has one of 256 patterns, which alone fixes its triangles. So area and volume
follow from how often, and where, each pattern occurs. Vertices lie midway between voxels: their coordinates
are doubled, to keep them whole numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from lesionlab.imaging.kernels import at, kernel, signed, step

_SIDE = 2


@dataclass(frozen=True, eq=False)
class Mesh:
    """`corners` includes every corner of the convex hull, in mm. `plane_diameters` lie across each axis.

    `moments` holds the sums over the region's voxels of (1, z, y, x) times (1, z, y, x).
    """

    patterns: np.ndarray
    moments: np.ndarray
    area: float
    volume: float
    corners: np.ndarray
    diameter: float
    plane_diameters: list[float]


def build_mesh(region: np.ndarray, spacing: tuple[float, ...], as_pyradiomics: bool) -> Mesh:
    """`region` is framed by one layer of zeros."""
    voxels = region.view(np.uint8)
    census, moments = np.zeros((256, 4), np.int64), np.zeros((4, 4), np.int64)
    rows = np.empty((*region.shape[:2], 2), np.int64)
    vertex_count = _scan_rows(voxels, rows, moments)
    vertices = np.empty((vertex_count + 1, 3), np.int32)
    _scan_cubes(voxels, rows, census, vertices)
    _, second, longest = sorted(region.shape)
    diameters, corners = np.zeros(4), np.empty((3, 2 * vertex_count))
    corner_count = _diameters(
        vertices[:-1],
        np.array(region.shape) * _SIDE,
        np.array(spacing) / _SIDE,
        np.empty((_SIDE * _SIDE * second * longest, 2), np.int32),
        np.empty(2 * _SIDE * longest + 2, np.int32),
        np.zeros(vertex_count, np.uint8),
        corners,
        diameters,
    )
    area, volume = (_pattern_measures(spacing, as_pyradiomics) @ census.ravel()).tolist()
    *in_planes, diameter = np.sqrt(diameters).tolist()
    return Mesh(census[:, 0], moments, area, abs(volume), corners[:, :corner_count].T, diameter, in_planes)


@cache
def _triangles(as_pyradiomics: bool) -> tuple[np.ndarray, np.ndarray]:
    """Lorensen's triangles [triangle, corner, axis] and their patterns. Bit 4z + 2y + x is that voxel's.

    Meshing the outside joins voxels that meet along an edge. PyRadiomics keeps half of the table, and turns
    the surface of the opposite pattern inside out for the rest.
    """
    from skimage.measure import marching_cubes

    # One call meshes all the cubes, stacked. Its mask names a cube by the far corner, and skips the gaps.
    cubes = (np.arange(256)[:, None] >> np.arange(8) & 1).reshape(512, 2, 2)
    far_corners = np.zeros(cubes.shape, bool)
    far_corners[1::2] = True
    points, faces, _, _ = marching_cubes(cubes, 0.5, method="lorensen", mask=far_corners)
    triangles = points[faces].astype(float)
    patterns = (triangles[:, 0, 0] // 2).astype(int)
    triangles[:, :, 0] -= 2 * patterns[:, None]
    if as_pyradiomics:
        kept = patterns & 64 == 0
        triangles, patterns = triangles[kept], patterns[kept]
        return np.concatenate([triangles, triangles[:, ::-1]]), np.concatenate([patterns, 255 - patterns])
    return triangles, 255 - patterns


@lru_cache(maxsize=32)
def _pattern_measures(spacing: Sequence[float], as_pyradiomics: bool) -> np.ndarray:
    """What one cube of each pattern adds to the area and to the volume, and what its position adds."""
    normals, cones, patterns = _normals(as_pyradiomics)
    voxel_volume = math.prod(spacing)
    measures = np.zeros((2, 256, 4))
    measures[0, :, 0] = np.bincount(patterns, np.sqrt(normals**2 @ np.power(spacing, -2.0)), 256)
    measures[1] = cones
    return measures.reshape(2, -1) * voxel_volume


@cache
def _normals(as_pyradiomics: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each triangle's area vector; by pattern, the volume of the cones from the origin; and the patterns."""
    triangles, patterns = _triangles(as_pyradiomics)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
    cones = np.zeros((256, 4))
    np.add.at(cones, patterns, np.column_stack([(normals * triangles[:, 0]).sum(axis=1), normals]) / 3)
    return normals, cones, patterns


@kernel
def _scan_rows(region: np.ndarray, rows: np.ndarray, moments: np.ndarray) -> int:
    """Find each row's first and last voxel and the region's moments, and count the mesh's vertices."""
    depth, height, width = region.shape
    vertices = 0
    for z in range(depth):
        for y in range(height):
            row, occupied = region[z, y], np.uint8(0)
            for x in range(width):
                occupied = np.uint8(occupied | row[at(x)])
            first, last = width, 0
            if occupied:
                first, last = 0, width - 1
                while not row[at(first)]:
                    first += 1
                while not row[at(last)]:
                    last -= 1
                behind, below = region[z, y - 1], region[z - 1, y]
                count = total = squares = joined = 0
                for x in range(first, last + 1):
                    inside = signed(row[at(x)])
                    count += inside
                    total += inside * x
                    squares += inside * x * x
                    joined += inside * signed(row[at(x - 1)] + behind[at(x)] + below[at(x)])
                vertices += 6 * count - 2 * joined
                for i, a in enumerate((1, z, y)):
                    for j, b in enumerate((1, z, y)):
                        moments[i, j] += a * b * count
                    moments[i, 3] += a * total
                    moments[3, i] += a * total
                moments[3, 3] += squares
            rows[z, y, 0], rows[z, y, 1] = first, last
    return vertices


@kernel
def _scan_cubes(region: np.ndarray, rows: np.ndarray, census: np.ndarray, vertices: np.ndarray) -> None:
    """For each pattern, count its cubes and sum their positions. List the vertices."""
    found = 0
    for z in range(region.shape[0] - 1):
        for y in range(region.shape[1] - 1):
            first = min(rows[z, y, 0], rows[z, y + 1, 0], rows[z + 1, y, 0], rows[z + 1, y + 1, 0])
            last = max(rows[z, y, 1], rows[z, y + 1, 1], rows[z + 1, y, 1], rows[z + 1, y + 1, 1])
            a, b, c, d = region[z, y], region[z, y + 1], region[z + 1, y], region[z + 1, y + 1]
            face = 0
            for x in range(first - 1, last + 1):
                n = at(x + 1)
                next_face = signed(a[n] + 4 * b[n] + 16 * c[n] + 64 * d[n])
                pattern, face = face | next_face << 1, next_face
                if pattern == 0 or pattern == 255:
                    continue
                for column, value in enumerate((1, z, y, x)):
                    census[at(pattern), column] += value
                # Every edge of the grid ends at the far corner of just one cube.
                for axis in range(3):
                    vertex = vertices[at(found)]
                    vertex[0], vertex[1], vertex[2] = 2 * z + 2, 2 * y + 2, 2 * x + 2
                    vertex[axis] -= 1
                    found += (pattern >> 7 ^ pattern >> (7 - (4 >> axis))) & 1


@kernel
def _diameters(
    vertices: np.ndarray,
    sizes: np.ndarray,
    steps: np.ndarray,
    ends: np.ndarray,
    hull: np.ndarray,
    votes: np.ndarray,
    corners: np.ndarray,
    squared: np.ndarray,
) -> int:
    """The longest chord within the planes across each axis, then of all. Only hulls' corners can end one.

    A corner of the whole hull is a corner in each of its three planes, which leaves few pairs to try.
    """
    for axis in range(3):
        down, along = (1 if axis == 0 else 0), (1 if axis == 2 else 2)
        lines = sizes[down]
        for line in range(sizes[axis] * lines):
            ends[at(line), 0] = -1
        # Vertices were listed in array order, so along a line the first and the last are its ends.
        for vertex in range(len(vertices)):
            line = at(vertices[at(vertex), axis] * lines + vertices[at(vertex), down])
            ends[line, 0] = vertex if ends[line, 0] < 0 else ends[line, 0]
            ends[line, 1] = vertex
        for plane in range(sizes[axis]):
            count = _outline(vertices, ends[plane * lines : (plane + 1) * lines], down, along, hull)
            for n in range(count):
                votes[at(hull[n])] |= 1 << axis
                for side in range(3):
                    corners[side, n] = vertices[at(hull[n]), side] * steps[side]
            squared[axis] = max(squared[axis], _longest_chord(corners, count))
    count = signed(0)
    for vertex in range(len(vertices)):
        if votes[at(vertex)] == 7:
            for side in range(3):
                corners[side, count] = vertices[at(vertex), side] * steps[side]
            count += 1
    squared[3] = _longest_chord(corners, count)
    return count


@step
def _outline(vertices: np.ndarray, ends: np.ndarray, down: int, along: int, hull: np.ndarray) -> int:
    """The corners of a plane's convex hull: down the lines' first vertices, and back up their last."""
    count = 0
    for side in range(2):
        start = count
        for n in range(len(ends)):
            line = at(len(ends) - 1 - n if side else n)
            if ends[line, 0] < 0:
                continue
            new = vertices[at(ends[line, side])]
            while count - start > 1:
                old, last = vertices[at(hull[at(count - 2)])], vertices[at(hull[at(count - 1)])]
                turn = (last[down] - old[down]) * (new[along] - old[along])
                if turn > (last[along] - old[along]) * (new[down] - old[down]):
                    break
                count -= 1
            hull[at(count)] = ends[line, side]
            count += 1
    return count


@step
def _longest_chord(points: np.ndarray, count: int) -> float:
    longest = 0.0
    z, y, x = points[0], points[1], points[2]
    for first in range(count):
        i, is_beaten = at(first), False
        # A maximum cannot use vector instructions, and this test can. Few points pass it.
        for second in range(first):
            is_beaten |= _squared_distance(z, y, x, i, at(second)) > longest
        for second in range(first * is_beaten):
            longest = max(longest, _squared_distance(z, y, x, i, at(second)))
    return longest


@step
def _squared_distance(z: np.ndarray, y: np.ndarray, x: np.ndarray, i: int, j: int) -> float:
    return (z[i] - z[j]) * (z[i] - z[j]) + (y[i] - y[j]) * (y[i] - y[j]) + (x[i] - x[j]) * (x[i] - x[j])
