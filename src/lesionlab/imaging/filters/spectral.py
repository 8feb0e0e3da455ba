"""IBSI's non-separable filters, which go through the Fourier transform: Gabor, Simoncelli, Riesz."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lesionlab.imaging.boxes import extent
from lesionlab.imaging.filters.convolution import Pooling, gaussian_radius, pool
from lesionlab.imaging.filters.window import Window
from lesionlab.imaging.resample import check_size
from lesionlab.imaging.separable import Boundary, extend

GABOR_CUTOFF = 5.0


def gabor(
    window: Window,
    plane: tuple[int, int],
    shape: tuple[float, float, float],
    angles: Sequence[float],
    pooling: Pooling,
    boundary: Boundary,
) -> np.ndarray:
    """The modulus in one plane. `shape` is sigma and wavelength in mm, and the aspect ratio."""
    from scipy import fft

    sigma, wavelength, aspect = shape
    radii = [
        gaussian_radius(sigma / min(aspect, 1) / side, GABOR_CUTOFF) if axis in plane else 0
        for axis, side in enumerate(window.spacing)
    ]
    check_size([size + 2 * radius for size, radius in zip(extent(window.box), radii, strict=True)])
    padded = extend(window.data, window.box, radii, boundary)
    sizes = [fft.next_fast_len(padded.shape[axis]) for axis in plane]
    spectrum = fft.fft2(padded, sizes, plane)
    offsets = np.ix_(*(np.arange(-r, r + 1) * side for r, side in zip(radii, window.spacing, strict=True)))
    down, across = offsets[plane[0]], offsets[plane[1]]
    valid = tuple(slice(2 * radius, size) for radius, size in zip(radii, padded.shape, strict=True))

    def respond(degrees: float) -> np.ndarray:
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        along, aside = across * cosine + down * sine, across * sine - down * cosine
        kernel = np.exp(
            -(along**2 + (aspect * aside) ** 2) / (2 * sigma**2) + 2j * np.pi * along / wavelength
        )
        return np.abs(
            fft.ifft2(spectrum * fft.fft2(kernel, sizes, plane), axes=plane, overwrite_x=True)[valid]
        )

    return pool(map(respond, angles), len(angles), pooling)


def simoncelli(data: np.ndarray, axes: Sequence[int], level: int, order: Sequence[int]) -> np.ndarray:
    """One band of the whole of `data`, taken as periodic, and its Riesz transform of `order`."""
    # IBSI's reference maps sample the frequencies from -pi to pi inclusive.
    frequencies = [np.fft.ifftshift(np.linspace(-np.pi, np.pi, data.shape[axis])) for axis in axes]
    radius = np.sqrt(sum(_along(axis, values) ** 2 for axis, values in zip(axes, frequencies, strict=True)))
    top = np.pi / 2 ** (level - 1)
    in_band = (radius >= top / 4) & (radius <= top)
    response = np.zeros(radius.shape)
    response[in_band] = np.cos(np.pi / 2 * np.log2(2 * radius[in_band] / top))
    band = _multiply_spectrum(data, axes, response)
    return riesz(band, axes, order) if any(order) else band


def riesz(data: np.ndarray, axes: Sequence[int], order: Sequence[int]) -> np.ndarray:
    """`order` counts the derivatives along each of `axes`."""
    frequencies = [_along(axis, np.fft.fftfreq(data.shape[axis])) for axis in axes]
    radius = np.sqrt(sum(values**2 for values in frequencies))
    radius[radius == 0] = 1
    ways = math.factorial(sum(order)) / math.prod(map(math.factorial, order))
    response = math.prod((values / radius) ** count for values, count in zip(frequencies, order, strict=True))
    return _multiply_spectrum(data, axes, (-1j) ** sum(order) * math.sqrt(ways) * np.asarray(response))


def _along(axis: int, values: np.ndarray) -> np.ndarray:
    return values.reshape([-1 if place == axis else 1 for place in range(3)])


def _multiply_spectrum(data: np.ndarray, axes: Sequence[int], response: np.ndarray) -> np.ndarray:
    from scipy import fft

    spectrum = fft.fftn(np.asarray(data, np.float64), axes=axes)
    spectrum *= response
    return fft.ifftn(spectrum, axes=axes, overwrite_x=True).real
