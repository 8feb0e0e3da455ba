"""PyRadiomics' image types. They keep its number types, since rounding can move a voxel to another bin."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from lesionlab.imaging.boxes import grow, within
from lesionlab.imaging.filters.window import Window


def intensity_transform(window: Window, kind: str) -> np.ndarray:
    """A curve through zero, or one, that leaves the image's largest magnitude where it is."""
    top = max(abs(float(window.data.min())), abs(float(window.data.max())))
    values = window.data[window.box].astype(np.float64)
    if top == 0:
        return values
    if kind == "square":
        return (1 / np.sqrt(top) * values) ** 2
    if kind == "squareroot":
        return np.sign(values) * np.sqrt(np.abs(values) * top)
    if kind == "logarithm":
        return np.sign(values) * np.log(np.abs(values) + 1) * (top / np.log(top + 1))
    return np.exp(np.log(top) / top * values)


def wrapped_wavelet(window: Window, name: str, skipped: int, levels: int) -> Iterator[np.ndarray]:
    """Each level's detail bands, then the last approximation. Every level applies the same taps."""
    import pywt

    data = np.pad(window.data, [(0, size % 2) for size in window.data.shape], "wrap")
    reach = pywt.Wavelet(name).dec_len * (skipped + levels)
    crop = tuple(
        _even_span(side, reach, size) if axis in window.axes else side
        for axis, (side, size) in enumerate(zip(window.box, data.shape, strict=True))
    )
    data, box = data[crop], within(window.box, crop)
    for level in range(skipped + levels):
        bands = pywt.swtn(data, name, level=1, axes=window.axes[::-1])[0]
        data = bands.pop("a" * len(window.axes))
        if level >= skipped:
            yield from (bands[key][box] for key in sorted(bands))
    yield data[box]


def _even_span(side: slice, reach: int, size: int) -> slice:
    start, stop = side.start - reach, side.stop + reach
    return slice(start - start % 2, stop + stop % 2) if start >= 0 and stop <= size else slice(0, size)


def binary_pattern_2d(window: Window, samples: int, radius: float, method: str) -> np.ndarray:
    import warnings

    from skimage.feature import local_binary_pattern

    across = next(axis for axis in range(3) if axis not in window.axes)
    crop = tuple(side if axis == across else slice(0, None) for axis, side in enumerate(window.box))
    codes = window.data[crop].copy()
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating-point images")
        for picture in codes.swapaxes(0, across):
            picture[:] = local_binary_pattern(picture, samples, radius, method)
    return codes[within(window.box, crop)]


def binary_pattern_3d(window: Window, levels: int, radius: float, subdivisions: int) -> Iterator[np.ndarray]:
    """The strength of each degree of spherical harmonic in the pattern around a voxel, then its kurtosis."""
    from scipy import ndimage, special

    points = _icosphere(subdivisions)
    crop = grow(window.box, [int(radius) + 32] * 3, window.data.shape)
    data, box = window.data[crop], within(window.box, crop)
    centres, voxels = data[box], np.mgrid[box]
    spline = ndimage.spline_filter(data, mode="constant")
    around = np.stack(
        [
            ndimage.map_coordinates(spline, voxels + step[:, None, None, None], data.dtype, prefilter=False)
            for step in radius * points
        ],
        axis=-1,
    )
    # PyRadiomics gives the polar angle as the azimuth and the azimuth as the polar angle.
    polar, azimuth = np.abs(np.arctan2(points[:, 1], points[:, 0])), np.arccos(points[:, 2])
    brighter = around >= centres[..., None]
    for degree in range(levels):
        harmonics = np.stack(
            [special.sph_harm_y(degree, m, polar, azimuth) for m in range(-degree, degree + 1)]
        )
        weights = brighter @ harmonics.T
        yield np.sqrt(((weights @ (harmonics @ harmonics.T)) * weights).sum(axis=-1)).real
    deviations = around - around.mean(axis=-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        yield (deviations**4).mean(axis=-1) / (deviations**2).mean(axis=-1) ** 2 - 3


def _icosphere(subdivisions: int) -> np.ndarray:
    from scipy.spatial import ConvexHull

    golden = (1 + 5**0.5) / 2
    corners = [np.roll([a, b * golden, 0], turn) for a, b, turn in product((1, -1), (1, -1), range(3))]
    points = np.array(corners) / np.hypot(1, golden)
    for _ in range(subdivisions):
        edges = {edge for face in ConvexHull(points).simplices for edge in combinations(sorted(face), 2)}
        middles = points[np.array(sorted(edges))].sum(axis=1)
        points = np.vstack([points, middles / np.linalg.norm(middles, axis=1, keepdims=True)])
    return points
