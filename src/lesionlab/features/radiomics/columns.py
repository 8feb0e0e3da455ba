"""Which features the settings ask for, in what order, and under what names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.features.radiomics.catalogue import (
    DIRECTIONAL_FAMILIES,
    TEXTURE_FAMILIES,
    UNFILTERED_FAMILIES,
    Feature,
    features_of,
    names_of,
)
from lesionlab.features.radiomics.rim import SURFACE_NAMES, rim_names
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.imaging.filters.kinds import BaseFilter


@dataclass(frozen=True)
class Block:
    """Some features of one family. Only texture has an aggregation."""

    family: str
    aggregation: str
    features: tuple[str, ...]
    labels: tuple[str, ...]

    def pick(self, by_name: Mapping[str, float]) -> list[float]:
        return [by_name[name] for name in self.features]

    @cached_property
    def places(self) -> np.ndarray:
        """Where the features stand in the family's catalogue."""
        return np.array([names_of(self.family).index(name) for name in self.features], np.int64)


@dataclass(frozen=True)
class Columns:
    """In order: `unfiltered`, then `per_image` for each of `images`, then the rim."""

    unfiltered: tuple[Block, ...]
    images: tuple[str, ...]
    per_image: tuple[Block, ...]
    names: tuple[str, ...]


def columns_for(settings: RadiomicsSettings) -> Columns:
    # Settings with a sigma of 2 and of 2.0 are equal, but PyRadiomics names their images differently.
    return _columns(settings, tuple(image_names(settings)))


@lru_cache(maxsize=32)
def _columns(settings: RadiomicsSettings, images: tuple[str, ...]) -> Columns:
    blocks = [block for family in _families(settings) for block in _blocks(family, settings)]
    unfiltered = tuple(block for block in blocks if block.family in UNFILTERED_FAMILIES)
    per_image = tuple(block for block in blocks if block.family not in UNFILTERED_FAMILIES)
    names = [
        *(prefix("", settings) + label for block in unfiltered for label in block.labels),
        *(
            prefix(image, settings) + label
            for image in images
            for block in per_image
            for label in block.labels
        ),
        *rim_names(len(settings.rim.depths)),
        *(SURFACE_NAMES if settings.measures_surface else ()),
    ]
    _check(names)
    return Columns(unfiltered, images, per_image, tuple(names))


def filter_dimensions(image_filter: BaseFilter, settings: RadiomicsSettings) -> int:
    in_pictures = settings.pyradiomics is not None and settings.pyradiomics.dimensions == 2
    return 2 if image_filter.by_slice or in_pictures or settings.region.startswith("largest") else 3


def image_names(settings: RadiomicsSettings) -> list[str]:
    """The original image's name is empty."""
    responses = (name for f in settings.filters for name in f.names(filter_dimensions(f, settings)))
    return [""] * settings.original + list(responses)


def prefix(image: str, settings: RadiomicsSettings) -> str:
    if settings.naming == "pyradiomics":
        return f"{image or 'original'}_"
    return image and image.replace("-", "_").lower() + "_"


def _families(settings: RadiomicsSettings) -> list[str]:
    """PyRadiomics has no 3D shape for pictures, and 2D shape for volumes only when it works by slice."""
    left_out = ""
    if settings.pyradiomics and settings.pyradiomics.dimensions == 2:
        left_out = "shape"
    elif settings.pyradiomics and settings.texture.aggregations[0].startswith("3d"):
        left_out = "shape2d"
    return [family for family in dict.fromkeys(settings.families) if family != left_out]


def _blocks(family: str, settings: RadiomicsSettings) -> Iterator[Block]:
    features = _chosen(family, settings)
    aggregations = _aggregations(family, settings)
    for aggregation in aggregations:
        labels = tuple(_label(feature, aggregation, len(aggregations) > 1, settings) for feature in features)
        yield Block(family, aggregation, tuple(feature.name for feature in features), labels)


def _chosen(family: str, settings: RadiomicsSettings) -> list[Feature]:
    features = features_of(family)
    by_key = {feature.key: feature for feature in features}
    if named := [by_key[key] for key in dict.fromkeys(settings.features) if key in by_key]:
        return named
    if settings.naming == "ibsi":
        return [feature for feature in features if feature.ibsi_tag] or list(features)
    if settings.naming == "pyradiomics":
        theirs = [feature for feature in features if feature.pyradiomics_by_default]
        return sorted(theirs, key=lambda feature: f"{feature.pyradiomics_name}Feature") or list(features)
    return [feature for feature in features if feature.by_default]


def _aggregations(family: str, settings: RadiomicsSettings) -> list[str]:
    if family not in TEXTURE_FAMILIES:
        return [""]
    # "auto" becomes a single aggregation, which gives the columns no suffix.
    asked = ("3d",) if settings.texture.aggregations == "auto" else settings.texture.aggregations
    directional = family in DIRECTIONAL_FAMILIES
    return list(dict.fromkeys(name if directional else name.removesuffix("_merged") for name in asked))


def _label(feature: Feature, aggregation: str, is_one_of_several: bool, settings: RadiomicsSettings) -> str:
    suffix = aggregation.replace(".", "_")
    if settings.naming == "ibsi" and feature.ibsi_tag:
        space, merged = suffix.removesuffix("_merged").upper(), suffix.endswith("merged")
        method = ("_comb" if merged else "_avg") if feature.family in DIRECTIONAL_FAMILIES else ""
        return feature.ibsi_tag + (aggregation and f"_{space}{method}")
    label = feature.key
    if settings.naming == "pyradiomics" and feature.pyradiomics_name:
        label = feature.pyradiomics_key
    return f"{label}_{suffix}" if is_one_of_several else label


def _check(names: list[str]) -> None:
    if not names:
        raise InputError("These settings measure nothing.", "Name a family of features.", kind="bad-setting")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"Two filters would both give the column '{name}'.", "Remove one of them.", kind="bad-setting"
        )
