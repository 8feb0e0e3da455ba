"""IBSI's separable filters: mean, Laplacian of Gaussian, Laws and stationary wavelets."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import combinations, permutations, product
from typing import Literal

import numpy as np

from lesionlab.imaging.boxes import grow, within
from lesionlab.imaging.filters.window import Window
from lesionlab.imaging.separable import AxisMap, Boundary

Pooling = Literal["none", "mean", "max"]
Taps = tuple[float, ...]
# What is done along one axis: convolutions, one after another.
Stages = tuple[Taps, ...]
# Stages for each of a window's axes, in array order.
Separable = tuple[Stages, ...]

LAWS = {
    "L3": (1, 2, 1),
    "E3": (-1, 0, 1),
    "S3": (-1, 2, -1),
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "W5": (-1, 2, 0, -2, 1),
    "R5": (1, -4, 6, -4, 1),
}


class Convolver:
    """Applies separable kernels to one window. A kernel reuses the passes that it shares with the last."""

    def __init__(self, window: Window, boundary: Boundary) -> None:
        self._window, self._boundary = window, boundary
        self._passes: list[tuple[Stages, np.ndarray]] = []
        self._maps: dict[tuple[int, Stages], list[AxisMap]] = {}
        sides = [slice(None) if axis in window.axes else side for axis, side in enumerate(window.box)]
        self._data = np.ascontiguousarray(window.data[tuple(sides)], np.float64)

    def __call__(self, kernel: Separable) -> np.ndarray:
        data = self._data
        for depth, (axis, stages) in enumerate(zip(self._window.axes, kernel, strict=True)):
            if depth < len(self._passes) and self._passes[depth][0] == stages:
                data = self._passes[depth][1]
                continue
            maps = self._maps_for(axis, stages)
            data = data[(slice(None),) * axis + (maps[0].source,)]
            for axis_map in maps:
                data = axis_map.apply(data, axis)
            self._passes[depth:] = [(stages, data)]
        return data

    def pooled(self, kernel: Separable, pooling: Pooling) -> np.ndarray:
        """The response, pooled over the kernel's right-angle rotations."""
        if pooling == "none":
            return self(kernel)
        turned = sorted(_rotations(kernel))
        return pool(map(self, turned), len(turned), pooling)

    def _maps_for(self, axis: int, stages: Stages) -> list[AxisMap]:
        if (axis, stages) not in self._maps:
            wanted, maps = self._window.box[axis], []
            for taps in reversed(stages):
                maps.append(
                    AxisMap.convolution(np.array(taps), wanted, self._data.shape[axis], self._boundary)
                )
                wanted = maps[-1].source
            self._maps[axis, stages] = maps[::-1]
        return self._maps[axis, stages]


def pool(responses: Iterable[np.ndarray], count: int, pooling: Pooling) -> np.ndarray:
    return reduce(np.maximum, responses) if pooling == "max" else reduce(np.add, responses) / count


def _rotations(kernel: Separable) -> Iterator[Separable]:
    """A rotation exchanges and reverses axes, an even number of times in all."""
    for order in permutations(range(len(kernel))):
        exchanges = sum(first > second for first, second in combinations(order, 2))
        for signs in product((1, -1), repeat=len(kernel)):
            if (exchanges + signs.count(-1)) % 2 == 0:
                yield tuple(
                    tuple(taps[::sign] for taps in kernel[axis])
                    for axis, sign in zip(order, signs, strict=True)
                )


def mean(window: Window, width: int, boundary: Boundary) -> np.ndarray:
    return Convolver(window, boundary)((((1 / width,) * width,),) * len(window.axes))


def gaussian_radius(sigma: float, cutoff: float) -> int:
    return max(math.floor(cutoff * sigma + 0.5), 1)


def laplacian_of_gaussian(window: Window, sigma: float, cutoff: float, boundary: Boundary) -> np.ndarray:
    """`sigma` is in mm. IBSI differentiates by voxels: where their sides differ, the shortest is the unit."""
    sides = [window.spacing[axis] for axis in window.axes]
    pairs = [_gaussian_and_curvature(sigma / side, cutoff, (min(sides) / side) ** 2) for side in sides]
    convolve = Convolver(window, boundary)
    terms = (
        convolve(tuple((pair[place == curved],) for place, pair in enumerate(pairs)))
        for curved in range(len(pairs))
    )
    return reduce(np.add, terms)


def _gaussian_and_curvature(sigma: float, cutoff: float, scale: float) -> tuple[Taps, Taps]:
    radius = gaussian_radius(sigma, cutoff)
    squares = (np.arange(-radius, radius + 1) / sigma) ** 2
    bell = np.exp(-squares / 2)
    bell /= bell.sum()
    # Sampling and the cutoff move this mean off 1. Using it keeps the response to an even image at zero.
    curvature = (squares - squares @ bell) * bell * scale / sigma**2
    return tuple(bell.tolist()), tuple(curvature.tolist())


def laws(
    window: Window, names: Sequence[str], pooling: Pooling, energy: int, boundary: Boundary
) -> np.ndarray:
    """`names` are in array order. With `energy`, the mean absolute response within that many voxels."""
    kernel = tuple((tuple(tap / math.hypot(*LAWS[name]) for tap in LAWS[name]),) for name in names)
    margins = [energy * (axis in window.axes) for axis in range(3)]
    if boundary == "periodic":
        margins = [size if margin else 0 for size, margin in zip(window.data.shape, margins, strict=True)]
    wider = grow(window.box, margins, window.data.shape)
    response = Convolver(Window(window.data, window.spacing, wider, window.axes), boundary).pooled(
        kernel, pooling
    )
    if not energy:
        return response
    magnitude = Window(np.abs(response), window.spacing, within(window.box, wider), window.axes)
    return mean(magnitude, 2 * energy + 1, boundary)


def wavelet_stages(name: str, level: int) -> dict[str, Stages]:
    """The "L" and "H" passes of an undecimated transform. Each level spreads the taps twice as far."""
    import pywt

    wavelet = pywt.Wavelet(name)
    coarser = tuple(_spread(wavelet.dec_lo, earlier) for earlier in range(level - 1))
    return {
        "L": (*coarser, _spread(wavelet.dec_lo, level - 1)),
        "H": (*coarser, _spread(wavelet.dec_hi, level - 1)),
    }


def _spread(taps: Sequence[float], doublings: int) -> Taps:
    spread = np.zeros(len(taps) * 2**doublings + 1)
    spread[: -1 : 2**doublings] = taps
    return tuple(spread.tolist())
