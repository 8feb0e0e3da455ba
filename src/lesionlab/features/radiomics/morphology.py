"""The rest of IBSI's morphology: densities in enclosing shapes, and where the intensity lies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lesionlab.features.radiomics.mesh import Mesh
from lesionlab.features.radiomics.scene import Scene
from lesionlab.features.radiomics.shape import axis_lengths, ratio
from lesionlab.imaging.boxes import grow, within
from lesionlab.imaging.resample import check_size

# A sphere of one millilitre.
PEAK_RADIUS = 10 * (3 / (4 * math.pi)) ** (1 / 3)

_SERIES_TERMS = 21
_FACES_TRIED = 64
_ELLIPSOID_TOLERANCE = 1e-3


def morphology_features(mesh: Mesh, scene: Scene) -> dict[str, float]:
    from scipy.spatial import ConvexHull

    hull = ConvexHull(mesh.corners)
    corners = mesh.corners[hull.vertices]
    enclosures = {
        "aabb": _box(np.ptp(corners, axis=0)),
        "ombb": _box(_smallest_box(corners, hull)),
        "aee": _ellipsoid([length / 2 for length in axis_lengths(mesh, scene.spacing, by_count=False)]),
        "mvee": _ellipsoid(_smallest_ellipsoid(corners)),
        "convex_hull": (hull.volume, hull.area),
    }
    features = {}
    for name, (volume, area) in enclosures.items():
        features[f"volume_density_{name}"] = ratio(mesh.volume, volume)
        features[f"area_density_{name}"] = ratio(mesh.area, area)
    image = scene.data[scene.box].astype(np.float64)
    values = image[scene.measured]
    weighted = values @ np.argwhere(scene.measured) / (values.sum() or math.nan)
    shift = (weighted - np.argwhere(scene.region).mean(axis=0)) * scene.spacing
    features["centre_of_mass_shift"] = float(np.linalg.norm(shift))
    features["integrated_intensity"] = mesh.volume * float(values.mean())
    features["moran_i"], features["geary_c"] = _autocorrelation(image, scene.measured, scene.spacing)
    return features


def _box(sides: np.ndarray) -> tuple[float, float]:
    a, b, c = sides.tolist()
    return a * b * c, 2 * (a * b + b * c + c * a)


def _ellipsoid(radii: Sequence[float]) -> tuple[float, float]:
    """Volume, and area by IBSI's series of Legendre polynomials, on which its reference values rest."""
    a, b, c = sorted(radii, reverse=True)
    if not a:
        return 0.0, 0.0
    first, second = 1 - (b / a) ** 2, 1 - (c / a) ** 2
    series, earlier, term = 0.0, 0.0, 1.0
    for n in range(_SERIES_TERMS):
        series += term / (1 - 4 * n * n)
        earlier, term = term, ((n + 0.5) * (first + second) * term - n * first * second * earlier) / (n + 1)
    return 4 / 3 * math.pi * a * b * c, 4 * math.pi * a * b * series


def _smallest_box(corners: np.ndarray, hull: Any) -> np.ndarray:
    """The sides of the smallest box that lies on one of the hull's largest faces, or across an axis."""
    from scipy.spatial import ConvexHull

    triangles = hull.points[hull.simplices]
    areas = np.linalg.norm(
        np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1
    )
    normals, face = np.unique(hull.equations[:, :3].round(9), axis=0, return_inverse=True)
    largest = normals[np.argsort(-np.bincount(face.ravel(), areas).round(6), kind="stable")[:_FACES_TRIED]]
    boxes = []
    for normal in (*np.eye(3), *largest):
        frame = np.linalg.svd(normal[None])[2]
        shadow = corners @ frame[1:].T
        outline = ConvexHull(shadow)
        edges, points = outline.equations[:, :2], shadow[outline.vertices]
        widths, lengths = (
            np.ptp(points @ edges.T, axis=0),
            np.ptp(points @ (edges[:, ::-1] * (1, -1)).T, axis=0),
        )
        best = np.argmin(widths * lengths)
        boxes.append(np.array([np.ptp(corners @ frame[0]), widths[best], lengths[best]]))
    return min(boxes, key=np.prod)


def _smallest_ellipsoid(corners: np.ndarray) -> list[float]:
    """The radii of the smallest enclosing ellipsoid, by Titterington's multiplicative updates."""
    lifted = np.column_stack([corners - corners.mean(axis=0), np.ones(len(corners))])
    weights = np.full(len(corners), 1 / len(corners))
    while True:
        reach = ((lifted @ np.linalg.inv(lifted.T * weights @ lifted)) * lifted).sum(axis=1)
        if reach.max() <= 4 * (1 + _ELLIPSOID_TOLERANCE):
            scatter = np.cov(corners.T, aweights=weights, bias=True)
            return np.sqrt(np.linalg.eigvalsh(scatter) * (reach.max() - 1)).tolist()
        weights *= reach / 4


def _autocorrelation(image: np.ndarray, region: np.ndarray, spacing: Sequence[float]) -> tuple[float, float]:
    """Moran's I and Geary's C over every pair of voxels. Weighting by inverse distance is a convolution."""
    from scipy import fft

    values = image[region]
    if values.min() == values.max():
        return math.nan, math.nan
    sizes = [fft.next_fast_len(2 * size - 1, real=True) for size in region.shape]
    check_size([size // 2 for size in sizes])
    gaps = np.ix_(*(np.fft.fftfreq(size, 1 / size) * side for size, side in zip(sizes, spacing, strict=True)))
    distance = np.sqrt(sum(gap**2 for gap in gaps))
    distance[0, 0, 0] = np.inf
    closeness = fft.rfftn(1 / distance).real

    def weighted_sums(field: np.ndarray) -> np.ndarray:
        sums = fft.irfftn(fft.rfftn(field, sizes) * closeness, sizes)
        return sums[tuple(map(slice, region.shape))][region]

    deviations = values - values.mean()
    weights = weighted_sums(region.astype(np.float64))
    products = deviations @ weighted_sums(np.where(region, image - values.mean(), 0))
    scale = weights.sum() * (deviations @ deviations)
    return float(len(values) * products / scale), float(
        (len(values) - 1) * (deviations**2 @ weights - products) / scale
    )


def peak_features(data: np.ndarray, box: tuple[slice, ...], scene: Scene) -> dict[str, float]:
    """The mean of a millilitre around the brightest voxel, and the highest such mean in the region."""
    from scipy import signal

    radii = [
        min(int(PEAK_RADIUS / side), size - 1) for side, size in zip(scene.spacing, data.shape, strict=True)
    ]
    offsets = np.ix_(*(np.arange(-r, r + 1) * side for r, side in zip(radii, scene.spacing, strict=True)))
    sphere = (sum(offset**2 for offset in offsets) <= PEAK_RADIUS**2) * np.ones((1, 1, 1))
    crop = grow(box, radii, data.shape)
    image, inner = data[crop].astype(np.float64), within(box, crop)
    sums, counts = (
        signal.fftconvolve(field, sphere, "same")[inner] for field in (image, np.ones(image.shape))
    )
    means, values = (sums / np.rint(counts))[scene.measured], image[inner][scene.measured]
    return {"local_peak": float(means[values == values.max()].max()), "global_peak": float(means.max())}
