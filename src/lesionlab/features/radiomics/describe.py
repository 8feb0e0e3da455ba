"""A plain name for each radiomics column."""

from __future__ import annotations

import re
from functools import cache

from lesionlab.features.radiomics.catalogue import all_features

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
    theirs = {each.pyradiomics_key: each.key for each in all_features()}
    return theirs | {each.key: each.key for each in all_features()}


def _in_words(name: str) -> str:
    text = name.replace("_", " ")
    for term, plain in _WORDS.items():
        text = text.replace(term, plain)
    return text
