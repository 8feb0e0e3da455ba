"""Every feature, under our name, IBSI's and PyRadiomics'. Kernels give a family's values in this order."""

from __future__ import annotations

import csv
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

Family = Literal[
    "shape",
    "shape2d",
    "morphology",
    "local",
    "firstorder",
    "histogram",
    "ivh",
    "glcm",
    "glrlm",
    "glszm",
    "gldzm",
    "ngtdm",
    "gldm",
]
UNFILTERED_FAMILIES = ("shape", "shape2d", "morphology")
DIRECTIONAL_FAMILIES = ("glcm", "glrlm")
TEXTURE_FAMILIES = (*DIRECTIONAL_FAMILIES, "glszm", "gldzm", "ngtdm", "gldm")


class Feature(NamedTuple):
    """A name that IBSI or PyRadiomics lacks is empty."""

    family: str
    name: str
    by_default: bool
    ibsi_tag: str
    ibsi_code: str
    pyradiomics_name: str
    pyradiomics_by_default: bool

    @property
    def key(self) -> str:
        return f"{self.family}_{self.name}"

    @property
    def pyradiomics_key(self) -> str:
        return f"{self.family.replace('2d', '2D')}_{self.pyradiomics_name}"


@cache
def all_features() -> tuple[Feature, ...]:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        _heading, *rows = csv.reader(file)
    return tuple(
        Feature(family, name, ours == "1", tag, code, their_name, theirs == "1")
        for family, name, ours, tag, code, their_name, theirs in rows
    )


@cache
def features_of(family: str) -> tuple[Feature, ...]:
    return tuple(feature for feature in all_features() if feature.family == family)


@cache
def names_of(family: str) -> tuple[str, ...]:
    return tuple(feature.name for feature in features_of(family))
