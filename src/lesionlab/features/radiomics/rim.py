"""The rim: how the lesion's core, its edge and the shells of tissue around it differ, and how they meet."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lesionlab.features.radiomics.intensity import describe
from lesionlab.features.radiomics.scene import Scene
from lesionlab.imaging.boxes import embed, grow, within
from lesionlab.imaging.distance import distance_to
from lesionlab.imaging.kernels import at, kernel

_OF_EVERY_BAND = (
    *("mean", "standard_deviation", "skewness", "interquartile_range"),
    *("10_percentile", "median", "90_percentile"),
    *("contrast", "contrast_10_percentile", "contrast_90_percentile", "spread_ratio", "lopsidedness"),
    *("gradient_mean", "gradient_standard_deviation", "gradient_ratio", "roughness"),
)
_OF_BORDER_BANDS = ("outward_gradient", "outward_share", "alignment")
SURFACE_NAMES = ("rim_surface_distance_minimum", "rim_surface_distance_mean", "rim_surface_distance_relative")

# Columns of the sums that the kernel keeps for each band. The last two have one for each axis.
_COUNT, _SLOPE, _SLOPE_SQUARED, _CURVATURE, _OUTWARD, _OUTWARD_SQUARED, _DIRECTION = range(7)
_VALUE_BY_DIRECTION = _DIRECTION + 3
_CORE, _EDGE = range(2)
_NO_BAND = 255


def rim_names(shells: int) -> list[str]:
    bands = ["core", "edge", *(f"shell{shell + 1}" for shell in range(shells))] if shells else []
    return [f"rim_{band}_{name}" for place, band in enumerate(bands) for name in _names_of_band(place)]


def _names_of_band(band: int) -> tuple[str, ...]:
    return _OF_EVERY_BAND if band == _CORE else _OF_EVERY_BAND + _OF_BORDER_BANDS


def shell_limits(depths: Sequence[float], side: float) -> list[float]:
    """Where each shell ends. None is thinner than a voxel of length `side`."""
    limits = [0.0]
    for depth in depths:
        limits.append(max(depth, limits[-1] + side))
    return limits[1:]


def rim_features(scene: Scene, depths: Sequence[float], in_plane: bool) -> list[float]:
    """With `in_plane`, distances and gradients stay within each slice."""
    axes = [axis for axis in range(3) if not (in_plane and axis == scene.slice_axis)]
    sides = [scene.spacing[axis] for axis in axes]
    limits = shell_limits(depths, min(sides))
    margins = [
        math.ceil(limits[-1] / side) + 2 if axis in axes else 0 for axis, side in enumerate(scene.spacing)
    ]
    crop = grow(scene.box, margins, scene.data.shape)
    image, box = np.ascontiguousarray(scene.data[crop], np.float64), within(scene.box, crop)
    region = embed(scene.region, box, image.shape)

    distance = distance_to(region, scene.spacing, axes, limits[-1] + 2 * max(sides))
    inner = grow(box, [axis in axes for axis in range(3)], image.shape)
    distance[inner] -= distance_to(~region[inner], scene.spacing, axes, 2 * limits[0] + max(sides))
    edge_depth = max(min(limits[0], -float(distance[box].min()) / 2), min(sides))
    bands = np.zeros(image.shape, np.uint8)
    # The slack keeps a voxel that lies exactly on a limit on one side of it, whatever the rounding.
    for limit in (-edge_depth * (1 + 1e-4), 0, *(limit * (1 + 1e-4) for limit in limits)):
        bands += distance > limit
    if scene.gaps is not None:
        bands[scene.gaps[crop]] = _NO_BAND
    bands[box][scene.region & ~scene.measured] = _NO_BAND

    sums = np.zeros((len(limits) + 2, _VALUE_BY_DIRECTION + 3))
    centre = np.array(
        [indices.mean() + side.start for indices, side in zip(scene.region.nonzero(), box, strict=True)]
    )
    moving = np.array([axis in axes for axis in range(3)], np.int64)
    _sum_bands(image, distance, bands, np.array(scene.spacing), moving, centre, sums)
    return _describe_bands(image, bands, sums)


def _describe_bands(image: np.ndarray, bands: np.ndarray, sums: np.ndarray) -> list[float]:
    lesion = image[bands <= _EDGE]
    slope = float(sums[: _EDGE + 1, _SLOPE].sum()) / len(lesion)
    reference = float(lesion.mean()), float(lesion.std()), slope
    features = []
    for band in range(len(sums)):
        # A lesion too small to have both a core and an edge is both.
        source = _CORE + _EDGE - band if band <= _EDGE and not sums[band, _COUNT] else band
        values = np.sort(image[bands == source])
        described = _describe(values, sums[source].tolist(), *reference) if len(values) else {}
        features += [described.get(name, math.nan) for name in _names_of_band(band)]
    return features


def _describe(
    values: np.ndarray, sums: list[float], lesion_mean: float, lesion_spread: float, lesion_slope: float
) -> dict[str, float]:
    count, first_order = len(values), describe(values)
    mean, spread, slope = first_order["mean"], first_order["standard_deviation"], sums[_SLOPE] / count
    pull = [sums[_VALUE_BY_DIRECTION + axis] - mean * sums[_DIRECTION + axis] for axis in range(3)]
    return first_order | {
        "contrast": mean - lesion_mean,
        "contrast_10_percentile": first_order["10_percentile"] - lesion_mean,
        "contrast_90_percentile": first_order["90_percentile"] - lesion_mean,
        "spread_ratio": _share(spread - lesion_spread, spread + lesion_spread),
        "lopsidedness": _share(math.hypot(*pull) / count, spread),
        "gradient_mean": slope,
        "gradient_standard_deviation": math.sqrt(max(sums[_SLOPE_SQUARED] / count - slope**2, 0)),
        "gradient_ratio": _share(slope - lesion_slope, slope + lesion_slope),
        "roughness": _share(sums[_CURVATURE], sums[_SLOPE]),
        "outward_gradient": sums[_OUTWARD] / count,
        "outward_share": _share(sums[_OUTWARD], sums[_SLOPE]),
        "alignment": _share(sums[_OUTWARD_SQUARED], sums[_SLOPE_SQUARED]),
    }


def _share(part: float, whole: float) -> float:
    """Where nothing varies there is no contrast, roughness or direction, so these are zero."""
    return part / whole if whole > 1e-11 else 0.0


@kernel
def _sum_bands(
    image: np.ndarray,
    distance: np.ndarray,
    bands: np.ndarray,
    spacing: np.ndarray,
    moving: np.ndarray,
    centre: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Gradients are central differences, with edges repeated. That of the distance points outward."""
    depth, height, width = image.shape
    per_z, per_y, per_x = 0.5 / spacing[0], 0.5 / spacing[1], 0.5 / spacing[2]
    for k in range(depth):
        z, z0, z1 = at(k), at(max(k - moving[0], 0)), at(min(k + moving[0], depth - 1))
        for j in range(height):
            y, y0, y1 = at(j), at(max(j - moving[1], 0)), at(min(j + moving[1], height - 1))
            for i in range(width):
                x, x0, x1 = at(i), at(max(i - moving[2], 0)), at(min(i + moving[2], width - 1))
                if bands[z, y, x] >= len(sums):
                    continue
                value, out = image[z, y, x], sums[bands[z, y, x]]
                gz = (image[z1, y, x] - image[z0, y, x]) * per_z
                gy = (image[z, y1, x] - image[z, y0, x]) * per_y
                gx = (image[z, y, x1] - image[z, y, x0]) * per_x
                nz = (distance[z1, y, x] - distance[z0, y, x]) * per_z
                ny = (distance[z, y1, x] - distance[z, y0, x]) * per_y
                nx = (distance[z, y, x1] - distance[z, y, x0]) * per_x
                curvature = (image[z1, y, x] + image[z0, y, x] - 2 * value) * per_z * per_z
                curvature += (image[z, y1, x] + image[z, y0, x] - 2 * value) * per_y * per_y
                curvature += (image[z, y, x1] + image[z, y, x0] - 2 * value) * per_x * per_x
                slope_squared = gz * gz + gy * gy + gx * gx
                outward = (gz * nz + gy * ny + gx * nx) / math.sqrt(nz * nz + ny * ny + nx * nx + 1e-6)
                out[_COUNT] += 1
                out[_SLOPE] += math.sqrt(slope_squared)
                out[_SLOPE_SQUARED] += slope_squared
                out[_CURVATURE] += 4 * abs(curvature)
                out[_OUTWARD] += outward
                out[_OUTWARD_SQUARED] += outward * outward
                rz = (k - centre[0]) * spacing[0] * moving[0]
                ry = (j - centre[1]) * spacing[1] * moving[1]
                rx = (i - centre[2]) * spacing[2] * moving[2]
                to_unit = 1 / math.sqrt(rz * rz + ry * ry + rx * rx + 1e-6)
                for axis, offset in enumerate((rz, ry, rx)):
                    out[_DIRECTION + axis] += offset * to_unit
                    out[_VALUE_BY_DIRECTION + axis] += value * offset * to_unit
