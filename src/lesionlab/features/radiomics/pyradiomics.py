"""Translating a PyRadiomics parameter file into our settings. What has none is refused by name."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from lesionlab.core.errors import InputError, suggest
from lesionlab.core.options import Options
from lesionlab.features.radiomics.catalogue import features_of
from lesionlab.features.radiomics.settings import Distance, Length, RadiomicsSettings
from lesionlab.imaging.binning import MAX_LEVELS
from lesionlab.imaging.itk import INTERPOLATORS

_CLASSES = ("firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm", "shape", "shape2D")
_TRANSFORMS = ("Square", "SquareRoot", "Logarithm", "Exponential")
# Each image type's own settings. It may also have its own bins and shift.
_IMAGE_TYPES: dict[str, tuple[str, ...]] = {
    "Original": (),
    "LoG": ("sigma",),
    "Wavelet": ("wavelet", "level", "start_level"),
    "Gradient": ("gradientUseSpacing",),
    "LBP2D": ("lbp2DRadius", "lbp2DSamples", "lbp2DMethod"),
    "LBP3D": ("lbp3DLevels", "lbp3DIcosphereRadius", "lbp3DIcosphereSubdivision"),
    **dict.fromkeys(_TRANSFORMS, ()),
}
_FOR_ANY_IMAGE_TYPE = ("binWidth", "binCount", "voxelArrayShift")
_Limit = Annotated[float, Field(allow_inf_nan=True)]


class _Setting(Options):
    """PyRadiomics 3's settings, with its defaults."""

    minimumROIDimensions: int = Field(default=2, ge=1, le=3)
    minimumROISize: int | None = Field(default=None, gt=0)
    label: int | None = Field(default=None, gt=0)
    label_channel: int = 0
    # Masks always meet their image by world coordinates, so these two change no number.
    geometryTolerance: float | None = None
    correctMask: bool = False
    additionalInfo: bool = True
    binWidth: float = Field(default=25, gt=0)
    binCount: int | None = Field(default=None, gt=0, le=MAX_LEVELS)
    normalize: bool = False
    normalizeScale: float = Field(default=1, gt=0)
    removeOutliers: float | None = Field(default=None, gt=0)
    resampledPixelSpacing: tuple[Length, ...] | None = Field(default=None, min_length=2, max_length=3)
    interpolator: str | None = "sitkBSpline"
    padDistance: int = Field(default=5, ge=0)
    preCrop: bool = False
    distances: tuple[Distance, ...] = (1,)
    force2D: bool = False
    force2Ddimension: Literal[0, 1, 2] = 0
    resegmentRange: tuple[_Limit, ...] | None = Field(default=None, min_length=1, max_length=2)
    resegmentMode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegmentShape: bool = False
    voxelArrayShift: float = 0
    symmetricalGLCM: bool = True
    weightingNorm: Literal["manhattan", "euclidean", "infinity", "no_weighting"] | None = None
    gldm_a: int = Field(default=0, ge=0)
    sigma: tuple[int | float, ...] = ()
    wavelet: str = "coif1"
    level: int = 1
    start_level: int = 0
    gradientUseSpacing: bool = True
    lbp2DRadius: float = 1
    lbp2DSamples: int = 8
    lbp2DMethod: Literal["default", "ror", "uniform", "var"] = "uniform"
    lbp3DLevels: int = 2
    lbp3DIcosphereRadius: float = 1
    lbp3DIcosphereSubdivision: int = 1

    @model_validator(mode="before")
    @classmethod
    def _drop_harmless_blanks(cls, values: Any) -> Any:
        """PyRadiomics takes a blank switch as off, and never reads `binWidth` beside a `binCount`."""
        if not isinstance(values, Mapping):
            return values
        harmless = {name for name, field in cls.model_fields.items() if field.default is False}
        if values.get("binCount"):
            harmless.add("binWidth")
        return {key: value for key, value in values.items() if value is not None or key not in harmless}

    @field_validator("resampledPixelSpacing", "distances", "resegmentRange", "sigma", mode="before")
    @classmethod
    def _need_list(cls, value: Any) -> Any:
        if isinstance(value, int | float | str):
            raise ValueError(f"It must be a list in square brackets, such as [1, 2, 3], not {value!r}.")
        return value

    @field_validator("interpolator", mode="before")
    @classmethod
    def _name_interpolator(cls, value: Any) -> Any:
        names = list(INTERPOLATORS.values())
        if isinstance(value, int) and 1 <= value <= len(names):
            return names[value - 1]
        if value is not None and value not in names:
            raise ValueError(f"'{value}' is not an interpolator. {suggest(str(value), names)}")
        return value

    @field_validator("label_channel")
    @classmethod
    def _refuse_other_channels(cls, channel: int) -> int:
        if channel:
            raise ValueError("It is not supported. Name the segment with --segment instead.")
        return channel


class _VoxelSetting(Options):
    kernelRadius: int = 1
    maskedKernel: bool = True
    initValue: float = Field(default=0, allow_inf_nan=True)
    voxelBatch: int = -1


class _ParameterFile(Options):
    setting: _Setting | None = None
    voxelSetting: _VoxelSetting | None = None
    imageType: dict[str, dict[str, Any] | None] | None = None
    featureClass: dict[str, tuple[str, ...] | None] | None = None


def from_parameter_file(path: str | Path) -> RadiomicsSettings:
    """Settings that give PyRadiomics' columns and numbers for its YAML or JSON file."""
    import yaml

    try:
        content = Path(path).read_bytes()
        parameters = yaml.safe_load(content)
    except OSError as error:
        raise InputError(
            f"The file cannot be read: {error.strerror}.", "Check its path.", path, "missing-file"
        ) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        fix = "Write `name: value`, indent with plain spaces and not tabs, and save the file as UTF-8."
        raise InputError(f"The file is not valid YAML{where}.", fix, path, "bad-setting") from None
    _refuse_repeats(yaml.compose(content, yaml.SafeLoader), path)
    return from_parameters(parameters, path)


def _refuse_repeats(node: Any, file: str | Path, depth: int = 3) -> None:
    """Loading keeps the last of two equal keys, which would ignore the first in silence."""
    seen = set()
    for key, value in node.value if node and node.id == "mapping" and depth else ():
        if key.value in seen:
            problem = f"'{key.value}' is given twice, the second time at line {key.start_mark.line + 1}."
            raise InputError(problem, "Keep one of them.", file, "bad-setting")
        seen.add(key.value)
        _refuse_repeats(value, file, depth - 1)


def from_parameters(parameters: Any, file: str | Path = "") -> RadiomicsSettings:
    if not isinstance(parameters, Mapping):
        fix = "It should have sections such as 'setting:', 'imageType:' and 'featureClass:'."
        raise InputError("This is not a PyRadiomics parameter file.", fix, file, "bad-setting")
    parsed = _ParameterFile.parse(parameters, file)
    setting, voxel = parsed.setting or _Setting(), parsed.voxelSetting or _VoxelSetting()
    types = {
        name: _for_image_type(name, own or {}, setting, file)
        for name, own in (parsed.imageType or {"Original": {}}).items()
    }
    classes = parsed.featureClass or dict.fromkeys(_CLASSES)
    original = types.get("Original", setting)
    translation = {
        **_preparation(setting),
        **_discretisation(original),
        "original": "Original" in types,
        "filters": [
            {**image_filter, **_discretisation(own)}
            for name, own in types.items()
            for image_filter in _filters(name, own)
        ],
        "features": [key for name, wanted in classes.items() for key in _features(name, wanted or (), file)],
        "families": [name.lower() for name in classes],
        "naming": "pyradiomics",
        "maps": {
            "radius": voxel.kernelRadius,
            "masked": voxel.maskedKernel,
            "background": voxel.initValue if voxel.initValue == voxel.initValue else "nan",
        },
    }
    return RadiomicsSettings.parse(translation, file)


def _for_image_type(name: str, own: dict[str, Any], general: _Setting, file: str | Path) -> _Setting:
    if name not in _IMAGE_TYPES:
        raise InputError(f"'{name}' is not an image type.", suggest(name, _IMAGE_TYPES), file, "bad-setting")
    combined = _Setting.parse(general.model_dump() | own, file)
    for key in own:
        if key not in _FOR_ANY_IMAGE_TYPE + _IMAGE_TYPES[name] and getattr(combined, key) != getattr(
            general, key
        ):
            problem = f"'{key}' is not supported for the image type '{name}' alone."
            raise InputError(problem, "Move it under 'setting:'.", file, "bad-setting")
    if name == "LoG" and not combined.sigma:
        raise InputError("'LoG' has no 'sigma'.", "Add one, such as sigma: [1.0, 3.0].", file, "bad-setting")
    return combined


def _preparation(setting: _Setting) -> dict[str, Any]:
    spacing = setting.resampledPixelSpacing if setting.interpolator else None
    interpolation = next(
        (ours for ours, theirs in INTERPOLATORS.items() if theirs == setting.interpolator), "linear"
    )
    limits = zip(("low", "high"), sorted(setting.resegmentRange or ()), (-math.inf, math.inf), strict=False)
    space = "2.5d" if setting.force2D else "3d"
    return {
        "orientation": "file",
        "normalisation": {
            "method": "image" if setting.normalize else "none",
            "scale": setting.normalizeScale,
            "clip": setting.removeOutliers,
        },
        "resampling": {
            "spacing": (*(spacing or (0, 0)), 0)[:3],
            "interpolation": interpolation,
            "mask_interpolation": "nearest",
        },
        "resegmentation": {
            **{name: limit for name, limit, no_limit in limits if limit != no_limit},
            "unit": setting.resegmentMode,
            "shape": setting.resegmentShape,
        },
        "texture": {
            "aggregations": [f"{space}_merged" if setting.weightingNorm else space],
            "distances": setting.distances,
            "symmetric": setting.symmetricalGLCM,
            "weighting": "none" if setting.weightingNorm in (None, "no_weighting") else setting.weightingNorm,
            "dependence_tolerance": setting.gldm_a,
        },
        "pyradiomics": {
            "slice_axis": setting.force2Ddimension,
            "pad_distance": setting.padDistance,
            "pre_crop": setting.preCrop or spacing is not None,
            "minimum_dimensions": setting.minimumROIDimensions,
            "minimum_size": setting.minimumROISize or 0,
            "label": setting.label,
        },
    }


def _discretisation(setting: _Setting) -> dict[str, Any]:
    binning = (
        {"count": setting.binCount} if setting.binCount else {"width": setting.binWidth, "start": "multiple"}
    )
    return {"binning": binning, "energy_shift": setting.voxelArrayShift}


def _filters(name: str, own: _Setting) -> Iterator[dict[str, Any]]:
    if name in _TRANSFORMS:
        yield {"kind": name.lower()}
    elif name == "LoG":
        yield from ({"kind": "recursive_log", "sigma": sigma} for sigma in own.sigma)
    elif name == "Wavelet":
        levels = {"levels": own.level, "skipped": own.start_level}
        yield {"kind": "wrapped_wavelet", "wavelet": own.wavelet, "by_slice": own.force2D, **levels}
    elif name == "Gradient":
        yield {"kind": "gradient", "use_spacing": own.gradientUseSpacing}
    elif name == "LBP2D":
        yield {
            "kind": "lbp_2d",
            "samples": own.lbp2DSamples,
            "radius": own.lbp2DRadius,
            "method": own.lbp2DMethod,
        }
    elif name == "LBP3D":
        sphere = {"radius": own.lbp3DIcosphereRadius, "subdivisions": own.lbp3DIcosphereSubdivision}
        yield {"kind": "lbp_3d", "levels": own.lbp3DLevels, **sphere}


def _features(name: str, wanted: tuple[str, ...], file: str | Path) -> Iterator[str]:
    if name not in _CLASSES:
        raise InputError(f"'{name}' is not a feature class.", suggest(name, _CLASSES), file, "bad-setting")
    keys = {
        feature.pyradiomics_name: feature.key
        for feature in features_of(name.lower())
        if feature.pyradiomics_name
    }
    for feature in wanted:
        if feature not in keys:
            problem = f"'{feature}' is not a feature that PyRadiomics 3 computes in '{name}'."
            raise InputError(problem, suggest(feature, keys), file, "bad-setting")
        yield keys[feature]
