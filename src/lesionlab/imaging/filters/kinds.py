"""Each filter's settings, the names of its responses, and how far it reaches.

Letters and orders are given as IBSI gives them: x, y, z, the reverse of the arrays' order. A response
is None where it needs several slices and the region is measured in one.
"""

from __future__ import annotations

import math
import re
from abc import abstractmethod
from collections.abc import Iterator
from itertools import combinations, product
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from lesionlab.core.errors import suggest
from lesionlab.core.options import Options
from lesionlab.imaging import itk
from lesionlab.imaging.binning import Binning
from lesionlab.imaging.boxes import whole
from lesionlab.imaging.filters import convolution, derived, spectral
from lesionlab.imaging.filters.convolution import Pooling
from lesionlab.imaging.filters.window import Window
from lesionlab.imaging.separable import Boundary

Responses = Iterator[np.ndarray | None]
Scale = Annotated[float, Field(gt=0, le=100)]
Order = Annotated[int, Field(ge=0, le=8)]
Level = Annotated[int, Field(ge=1, le=6)]


def _known_wavelet(name: str) -> str:
    import pywt

    known = pywt.wavelist(kind="discrete")
    if name not in known:
        raise ValueError(f"'{name}' is not a wavelet. {suggest(name, known)}")
    return name


WaveletName = Annotated[str, AfterValidator(_known_wavelet)]


class BaseFilter(Options):
    """`binning` and `energy_shift` replace the general ones for this filter's responses."""

    by_slice: bool = False
    binning: Binning | None = None
    energy_shift: float | None = None

    @abstractmethod
    def names(self, dimensions: int) -> tuple[str, ...]:
        """What each response's columns start with."""

    def reach(self, side: float) -> float:
        """How many voxels of length `side` it reads around each one. Infinity asks for the whole image."""
        return math.inf

    @abstractmethod
    def responses(self, window: Window, dimensions: int) -> Responses:
        """One for each of `names(dimensions)`. The window has fewer axes if the region lies in one slice."""


class LocalFilter(BaseFilter):
    boundary: Boundary = "mirror"

    def reach(self, side: float) -> float:
        return math.inf if self.boundary == "periodic" else self.radius(side)

    @abstractmethod
    def radius(self, side: float) -> float:
        """The kernel's half-width, in voxels of length `side`."""

    def _name(self, *parts: object) -> str:
        words = [*parts, self.boundary != "mirror" and self.boundary, self.by_slice and "2d"]
        return "_".join(
            f"{word:g}".replace(".", "p") if type(word) is float else str(word) for word in words if word
        )


class Mean(LocalFilter):
    kind: Literal["mean"] = "mean"
    width: int = Field(default=5, ge=1, le=101)

    @field_validator("width")
    @classmethod
    def _need_odd_width(cls, width: int) -> int:
        if width % 2 == 0:
            raise ValueError("The width must be odd.")
        return width

    def names(self, dimensions: int) -> tuple[str, ...]:
        return (self._name("mean", self.width),)

    def radius(self, side: float) -> float:
        return self.width // 2

    def responses(self, window: Window, dimensions: int) -> Responses:
        yield convolution.mean(window, self.width, self.boundary)


class LaplacianOfGaussian(LocalFilter):
    """`sigma` is in mm, and `cutoff` in sigmas."""

    kind: Literal["log"] = "log"
    sigma: Scale
    cutoff: float = Field(default=4.0, ge=1, le=10)
    riesz: tuple[Order, Order, Order] = (0, 0, 0)

    def names(self, dimensions: int) -> tuple[str, ...]:
        return (self._name("log", self.sigma, _riesz_name(self.riesz)),)

    def radius(self, side: float) -> float:
        return math.inf if any(self.riesz) else convolution.gaussian_radius(self.sigma / side, self.cutoff)

    def responses(self, window: Window, dimensions: int) -> Responses:
        if not any(self.riesz):
            yield convolution.laplacian_of_gaussian(window, self.sigma, self.cutoff, self.boundary)
        elif any(self.riesz[len(window.axes) :]):
            yield None
        else:
            everywhere = Window(window.data, window.spacing, whole(window.data.shape), window.axes)
            response = convolution.laplacian_of_gaussian(everywhere, self.sigma, self.cutoff, self.boundary)
            yield spectral.riesz(response, window.axes, self.riesz[: len(window.axes)][::-1])[window.box]


class Laws(LocalFilter):
    """`kernels` is such as "L5E5E5", or "L5E5" by slice. An `energy_distance` of 0 gives no energy."""

    kind: Literal["laws"] = "laws"
    kernels: str
    pooling: Pooling = "none"
    energy_distance: int = Field(default=0, ge=0, le=50)

    @field_validator("kernels")
    @classmethod
    def _need_known_kernels(cls, kernels: str) -> str:
        if not re.fullmatch(f"({'|'.join(convolution.LAWS)}){{2,3}}", kernels):
            raise ValueError(f"Join two or three of {', '.join(convolution.LAWS)}, as in 'L5E5E5'.")
        return kernels

    def names(self, dimensions: int) -> tuple[str, ...]:
        energy = self.energy_distance and f"energy{self.energy_distance}"
        return (self._name("laws", self.kernels, _pooling_name(self.pooling), energy),)

    def radius(self, side: float) -> float:
        return 2 + self.energy_distance

    def responses(self, window: Window, dimensions: int) -> Responses:
        fitted = _fit_axes(window, re.findall("..", self.kernels))
        yield fitted and convolution.laws(*fitted, self.pooling, self.energy_distance, self.boundary)


class Gabor(LocalFilter):
    """The modulus at `angle`, or pooled over turns of `angle_step`. Lengths are in mm, angles in degrees."""

    kind: Literal["gabor"] = "gabor"
    sigma: Scale
    wavelength: Scale
    aspect: float = Field(default=1.0, ge=0.1, le=10)
    angle: float = 0.0
    angle_step: float | None = Field(default=None, ge=1, le=180)
    pooling: Literal["mean", "max"] = "mean"
    three_planes: bool = False

    def names(self, dimensions: int) -> tuple[str, ...]:
        turn = ("step", self.angle_step, self.pooling) if self.angle_step else ()
        planes = self.three_planes and "planes"
        return (self._name("gabor", self.sigma, self.wavelength, self.aspect, self.angle, *turn, planes),)

    def radius(self, side: float) -> float:
        return convolution.gaussian_radius(self.sigma / min(self.aspect, 1) / side, spectral.GABOR_CUTOFF)

    def responses(self, window: Window, dimensions: int) -> Responses:
        step = self.angle_step or 360
        # Half a turn conjugates the kernel, which leaves the modulus as it is.
        angles = (self.angle + np.arange(0, 180 if 180 % step == 0 else 360, step)).tolist()
        planes = list(combinations(window.axes if self.three_planes else window.axes[-2:], 2))
        shape = (self.sigma, self.wavelength, self.aspect)
        in_planes = (
            spectral.gabor(window, plane, shape, angles, self.pooling, self.boundary) for plane in planes
        )
        yield convolution.pool(in_planes, len(planes), "mean")


class Wavelet(LocalFilter):
    """An undecimated, separable wavelet. With no `bands`, such as "LLH", it gives them all."""

    kind: Literal["wavelet"] = "wavelet"
    wavelet: WaveletName = "coif1"
    level: Level = 1
    bands: tuple[Annotated[str, Field(pattern="^[LH]{2,3}$")], ...] = ()
    pooling: Pooling = "none"

    def names(self, dimensions: int) -> tuple[str, ...]:
        level, pooling = self.level > 1 and f"level{self.level}", _pooling_name(self.pooling)
        family = self.wavelet.replace(".", "p")
        return tuple(self._name("wavelet", family, level, band, pooling) for band in self._bands(dimensions))

    def radius(self, side: float) -> float:
        return sum(len(taps) // 2 for taps in convolution.wavelet_stages(self.wavelet, self.level)["L"])

    def responses(self, window: Window, dimensions: int) -> Responses:
        stages = convolution.wavelet_stages(self.wavelet, self.level)
        convolvers: dict[tuple[int, ...], convolution.Convolver] = {}
        for band in self._bands(dimensions):
            if (fitted := _fit_axes(window, list(band))) is None:
                yield None
                continue
            view, letters = fitted
            if view.axes not in convolvers:
                convolvers[view.axes] = convolution.Convolver(view, self.boundary)
            yield convolvers[view.axes].pooled(tuple(stages[letter] for letter in letters), self.pooling)

    def _bands(self, dimensions: int) -> tuple[str, ...]:
        return self.bands or tuple("".join(letters[::-1]) for letters in product("LH", repeat=dimensions))


class Simoncelli(BaseFilter):
    """An isotropic wavelet band. The image is taken as periodic."""

    kind: Literal["simoncelli"] = "simoncelli"
    level: Level = 1
    riesz: tuple[Order, Order, Order] = (0, 0, 0)

    def names(self, dimensions: int) -> tuple[str, ...]:
        words = ("simoncelli", self.level, _riesz_name(self.riesz), self.by_slice and "2d")
        return ("_".join(str(word) for word in words if word),)

    def responses(self, window: Window, dimensions: int) -> Responses:
        if any(self.riesz[len(window.axes) :]):
            yield None
        else:
            order = self.riesz[: len(window.axes)][::-1]
            yield spectral.simoncelli(window.data, window.axes, self.level, order)[window.box]


class IntensityTransform(BaseFilter):
    kind: Literal["square", "squareroot", "logarithm", "exponential"]

    def names(self, dimensions: int) -> tuple[str, ...]:
        return (self.kind,)

    def responses(self, window: Window, dimensions: int) -> Responses:
        yield derived.intensity_transform(window, self.kind)


class Gradient(BaseFilter):
    kind: Literal["gradient"] = "gradient"
    by_slice: Literal[False] = False
    use_spacing: bool = True

    def names(self, dimensions: int) -> tuple[str, ...]:
        return ("gradient",)

    def reach(self, side: float) -> float:
        return 1

    def responses(self, window: Window, dimensions: int) -> Responses:
        yield itk.gradient_magnitude(window.data, window.spacing if self.use_spacing else (1, 1, 1))[
            window.box
        ]


class RecursiveLaplacian(BaseFilter):
    """PyRadiomics' LoG: ITK's recursive filter, times sigma squared. It names 2 and 2.0 differently."""

    kind: Literal["recursive_log"] = "recursive_log"
    by_slice: Literal[False] = False
    sigma: Annotated[int, Field(gt=0, le=100)] | Scale

    def names(self, dimensions: int) -> tuple[str, ...]:
        return (f"log-sigma-{str(self.sigma).replace('.', '-')}-mm-3D",)

    def responses(self, window: Window, dimensions: int) -> Responses:
        is_slab = len(window.data) == 1 and len(window.axes) == 3
        response = None if is_slab else itk.recursive_laplacian(window.data, window.spacing, self.sigma)
        yield None if response is None else response[window.box]


class WrappedWavelet(BaseFilter):
    """PyRadiomics' wavelet: periodic, with every band of `levels` levels after the `skipped` ones."""

    kind: Literal["wrapped_wavelet"] = "wrapped_wavelet"
    wavelet: WaveletName = "coif1"
    levels: Level = 1
    skipped: int = Field(default=0, ge=0, le=6)

    def names(self, dimensions: int) -> tuple[str, ...]:
        smooth, *details = ("".join(letters) for letters in product("LH", repeat=dimensions))
        prefixes = ["wavelet", *(f"wavelet{level}" for level in range(2, self.levels + 1))]
        return (*(f"{prefix}-{band}" for prefix in prefixes for band in details), f"{prefixes[-1]}-{smooth}")

    def responses(self, window: Window, dimensions: int) -> Responses:
        if len(window.axes) == dimensions:
            yield from derived.wrapped_wavelet(window, self.wavelet, self.skipped, self.levels)
        else:
            yield from (None for _ in self.names(dimensions))


class BinaryPattern2D(BaseFilter):
    kind: Literal["lbp_2d"] = "lbp_2d"
    by_slice: Literal[True] = True
    samples: int = Field(default=8, ge=1, le=32)
    radius: Scale = 1.0
    method: Literal["default", "ror", "uniform", "var"] = "uniform"

    def names(self, dimensions: int) -> tuple[str, ...]:
        return ("lbp-2D",)

    def responses(self, window: Window, dimensions: int) -> Responses:
        yield derived.binary_pattern_2d(window, self.samples, self.radius, self.method)


class BinaryPattern3D(BaseFilter):
    kind: Literal["lbp_3d"] = "lbp_3d"
    by_slice: Literal[False] = False
    levels: Level = 2
    radius: Scale = 1.0
    subdivisions: int = Field(default=1, ge=0, le=2)

    def names(self, dimensions: int) -> tuple[str, ...]:
        return (*(f"lbp-3D-m{level + 1}" for level in range(self.levels)), "lbp-3D-k")

    def responses(self, window: Window, dimensions: int) -> Responses:
        if len(window.data) > 1:
            yield from derived.binary_pattern_3d(window, self.levels, self.radius, self.subdivisions)
        else:
            yield from (None for _ in self.names(dimensions))


_AnyFilter = (
    Mean
    | LaplacianOfGaussian
    | Laws
    | Gabor
    | Wavelet
    | Simoncelli
    | IntensityTransform
    | Gradient
    | RecursiveLaplacian
    | WrappedWavelet
    | BinaryPattern2D
    | BinaryPattern3D
)


def _need_known_kind(values: Any) -> Any:
    kinds = [
        kind for model in get_args(_AnyFilter) for kind in get_args(model.model_fields["kind"].annotation)
    ]
    if isinstance(values, dict) and values.get("kind") not in kinds:
        kind = str(values.get("kind", ""))
        raise ValueError(f"Each filter needs a 'kind', and '{kind}' is not one. {suggest(kind, kinds)}")
    return values


Filter = Annotated[_AnyFilter, Field(discriminator="kind"), BeforeValidator(_need_known_kind)]


def _fit_axes(window: Window, kernels: list[str]) -> tuple[Window, list[str]] | None:
    """Pair x, y, z kernels with the window's axes. Smoothing across one slice is left out."""
    if any(not kernel.startswith("L") for kernel in kernels[len(window.axes) :]):
        return None
    used = kernels[: len(window.axes)]
    return Window(window.data, window.spacing, window.box, window.axes[-len(used) :]), used[::-1]


def _pooling_name(pooling: Pooling) -> str:
    return "" if pooling == "none" else f"rot{pooling}"


def _riesz_name(order: tuple[int, ...]) -> str:
    return "riesz" + "".join(map(str, order)) if any(order) else ""
