"""Radiomics in words: a plain name for each column, and the methods that some settings imply."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from lesionlab.features.radiomics.catalogue import all_features
from lesionlab.features.radiomics.settings import RadiomicsSettings

_FAMILIES = {
    "shape": "shape",
    "shape2d": "shape in the slice",
    "morphology": "shape",
    "local": "brightest spot",
    "firstorder": "brightness",
    "histogram": "histogram of grey levels",
    "ivh": "volume above a brightness",
    "glcm": "texture between neighbouring voxels",
    "glrlm": "streaks of one grey level",
    "glszm": "patches of one grey level",
    "gldzm": "patches by their depth in the lesion",
    "ngtdm": "voxels against their surroundings",
    "gldm": "voxels with like neighbours",
}
_BANDS = {"core": "the lesion's core", "edge": "the lesion's edge", "shell1": "the tissue next to the lesion"}
_WORDS = {
    "non uniformity": "unevenness",
    "gray level": "grey level",
    "entropy": "disorder",
    "skewness": "lopsidedness (skewness)",
    "kurtosis": "share of extremes (kurtosis)",
    "standard deviation": "spread",
    "emphasis": "weight",
    "0 percentile": "0th percentile",
}
_IN_A_BAND = {
    "mean": "mean brightness",
    "median": "median brightness",
    "contrast": "brightness against the lesion",
    "contrast_10_percentile": "dark parts against the lesion",
    "contrast_90_percentile": "bright parts against the lesion",
    "spread_ratio": "spread against the lesion's",
    "lopsidedness": "how much one side is brighter",
    "gradient_mean": "sharpness of its detail",
    "gradient_standard_deviation": "unevenness of its detail",
    "gradient_ratio": "sharpness against the lesion's",
    "outward_gradient": "change of brightness outwards",
    "outward_share": "share of its change that runs outwards",
    "alignment": "how closely its edges follow the border",
}
_DEPTHS = {"minimum": "least", "mean": "mean", "relative": "relative"}
_TEXTURE = {
    "2d": "within slices, averaged over slices and directions",
    "2d_merged": "within slices, with directions merged",
    "2.5d": "within slices, with slices merged and directions averaged",
    "2.5d_merged": "within slices, with slices and directions merged",
    "3d": "in 3D, averaged over directions",
    "3d_merged": "in 3D, with directions merged",
}


def describe(column: str) -> str | None:
    """A phrase for a column with no prefix, or None if it is not one of ours."""
    if match := re.fullmatch(r"rim_surface_distance_(minimum|mean|relative)", column):
        return f"the lesion's {_DEPTHS[match[1]]} depth below the body's surface"
    if match := re.fullmatch(r"rim_(core|edge|shell\d+)_(\w+)", column):
        band = _BANDS.get(match[1], f"tissue farther out (ring {match[1].removeprefix('shell')})")
        return f"{band}: {_IN_A_BAND.get(match[2]) or _in_words(match[2])}"
    family, _, name = _keys().get(column, "").partition("_")
    return f"{_FAMILIES[family]}: {_in_words(name)}" if family else None


@cache
def _keys() -> dict[str, str]:
    """Our key for each feature, by our name and by PyRadiomics'."""
    theirs = {
        f"{each.family.replace('2d', '2D')}_{each.pyradiomics_name}": each.key for each in all_features()
    }
    return theirs | {each.key: each.key for each in all_features()}


def _in_words(name: str) -> str:
    text = name.replace("_", " ")
    for term, plain in _WORDS.items():
        text = text.replace(term, plain)
    return text


def methods(settings: RadiomicsSettings, unit: str) -> str:
    """For settings that leave nothing to "auto"."""
    return " ".join([*_preparation(settings, unit), *_measurement(settings, unit)])


def _preparation(settings: RadiomicsSettings, unit: str) -> Iterator[str]:
    regions = {"largest_slice": "on its largest slice", "largest_axial_slice": "on its largest axial slice"}
    yield f"Each lesion was measured {regions.get(settings.region, 'whole')}."
    if settings.bias_correction:
        yield "The bias field was corrected by N4."
    by = {"body": "the body outside the lesion", "image": "the whole image"}.get(
        settings.normalisation.method
    )
    yield f"Intensities were z-scored by {by}." if by else "Intensities were not normalised."
    resampling = settings.resampling
    if resampling.spacing != "auto" and any(resampling.spacing):
        sides = " × ".join(f"{side:g}" if side else "the original" for side in resampling.spacing)
        yield (
            f"Images were resampled to {sides} {'mm' if unit == 'mm' else 'pixels'} by "
            f"{resampling.interpolation} interpolation."
        )
    else:
        yield "Images were not resampled."
    if limits := settings.resegmentation.model_dump(exclude_defaults=True):
        yield f"Regions were re-segmented ({', '.join(f'{key} {value}' for key, value in limits.items())})."


def _measurement(settings: RadiomicsSettings, unit: str) -> Iterator[str]:
    binning = settings.binning
    bins = f"{binning.count} bins" if binning.width is None else f"bins of width {binning.width:g}"
    families = (name.upper() if name.endswith("m") and len(name) < 6 else name for name in settings.families)
    yield f"We computed {', '.join(families).replace('firstorder', 'first-order')} features, with {bins}."
    ways = " and ".join(_TEXTURE.get(each, each) for each in settings.texture.aggregations)
    if settings.region != "whole":
        is_merged = "merged" in settings.texture.aggregations[0]
        ways = f"in that slice, with directions {'merged' if is_merged else 'averaged'}"
    yield f"Texture was computed {ways}."
    if settings.filters:
        kinds = dict.fromkeys(each.model_dump()["kind"] for each in settings.filters)
        yield f"Features were also computed on filtered images ({', '.join(kinds)})."
    if depths := settings.rim.depths_in(unit):
        ends = ", ".join(f"{depth:g}" for depth in depths)
        yield (
            f"The lesion's core and edge were compared with rings of tissue ending {ends} "
            f"{'mm' if unit == 'mm' else 'pixels'} beyond it."
        )
    if settings.pyradiomics:
        yield "PyRadiomics' conventions were followed."
