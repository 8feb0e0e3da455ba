"""Size and shape, from the mask alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lesionlab.features.radiomics.mesh import Mesh


def axis_lengths(mesh: Mesh, spacing: Sequence[float], by_count: bool) -> list[float]:
    """The axes of the ellipsoid with the region's covariance, longest first.

    IBSI divides the scatter by one less than the number of voxels, and PyRadiomics `by_count`.
    """
    (count, *sums), *rows = mesh.moments.tolist()
    # Python's integers keep this exact, so that a flat region's least axis is exactly zero.
    scatter = [
        [(count * row[j + 1] - sums[i] * sums[j]) * spacing[i] * spacing[j] for j in range(3)]
        for i, row in enumerate(rows)
    ]
    divisor = count * (count if by_count else max(count - 1, 1))
    least, middle, most = np.linalg.eigvalsh(scatter).tolist()
    return [
        4 * math.sqrt(value / divisor) if value > 1e-14 * most else 0.0 for value in (most, middle, least)
    ]


def shape_features(mesh: Mesh, spacing: Sequence[float], by_count: bool) -> dict[str, float]:
    volume, area = mesh.volume, mesh.area
    sphericity = (36 * math.pi * volume**2) ** (1 / 3) / area
    major, minor, least = axis_lengths(mesh, spacing, by_count)
    return {
        "mesh_volume": volume,
        "voxel_volume": int(mesh.moments[0, 0]) * math.prod(spacing),
        "surface_area": area,
        "surface_volume_ratio": ratio(area, volume),
        "compactness_1": volume / math.sqrt(math.pi * area**3),
        "compactness_2": sphericity**3,
        "spherical_disproportion": ratio(1, sphericity),
        "sphericity": sphericity,
        "asphericity": ratio(1, sphericity) - 1,
        "maximum_3d_diameter": mesh.diameter,
        "maximum_2d_diameter_slice": mesh.plane_diameters[0],
        "maximum_2d_diameter_column": mesh.plane_diameters[1],
        "maximum_2d_diameter_row": mesh.plane_diameters[2],
        "major_axis_length": major,
        "minor_axis_length": minor,
        "least_axis_length": least,
        "elongation": ratio(minor, major),
        "flatness": ratio(least, major),
    }


def flat_shape_features(mesh: Mesh, spacing: Sequence[float], by_count: bool) -> dict[str, float]:
    """For a region in one slice, stacked along axis 0. Its outline is where the mesh cuts that slice."""
    _, down, across = spacing
    squares = mesh.patterns[:16].tolist()
    # By which corners of a square are inside: one, three, two opposite, two in a row, two in a column.
    one, three, opposite, in_row, in_column = (
        sum(squares[pattern] for pattern in patterns)
        for patterns in ((1, 2, 4, 8), (7, 11, 13, 14), (6, 9), (3, 12), (5, 10))
    )
    cuts = one + three + 2 * opposite
    perimeter = cuts * math.hypot(down, across) / 2 + in_row * across + in_column * down
    area = (squares[15] + (one + 7 * three + 2 * opposite) / 8 + (in_row + in_column) / 2) * down * across
    sphericity = 2 * math.sqrt(math.pi * area) / perimeter
    major, minor, _ = axis_lengths(mesh, spacing, by_count)
    return {
        "mesh_surface": area,
        "pixel_surface": int(mesh.moments[0, 0]) * down * across,
        "perimeter": perimeter,
        "perimeter_surface_ratio": perimeter / area,
        "sphericity": sphericity,
        "spherical_disproportion": 1 / sphericity,
        "maximum_diameter": mesh.plane_diameters[0],
        "major_axis_length": major,
        "minor_axis_length": minor,
        "elongation": ratio(minor, major),
    }


def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan
