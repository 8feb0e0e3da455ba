"""The `measure` job: one image's features, with nothing written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lesionlab.core.images import Image, Mask, Measurement
from lesionlab.io.images import read_image
from lesionlab.io.limits import MAX_SETTINGS_BYTES
from lesionlab.io.masks import read_mask
from lesionlab.study.presets import radiomics_preset

if TYPE_CHECKING:
    from lesionlab.study.settings import StudySettings

_SETTINGS_KEPT = 16
_CONFIGURED: dict[tuple[str, bytes, Path], StudySettings] = {}


def measure(
    image: Image | np.ndarray | str | Path | None,
    mask: Mask | np.ndarray | str | Path | None = None,
    *,
    preset: str | None = None,
    settings: str | Path | Mapping[str, Any] | None = None,
    features: str | Sequence[str] | None = None,
    modality: str | None = None,
    segment: str | int | None = None,
    spacing: float | Sequence[float] | None = None,
) -> pd.Series:
    """The features of one lesion. `attrs["findings"]` holds any notes and warnings.

    Arrays are `[row, column]`, `[row, column, RGB]` or `[slice, row, column]`, and `spacing` is their voxel
    size in mm, as (x, y, z). A photograph with no mask is segmented. Whatever the settings leave open is
    fixed from this one image, so measure a cohort with `extract`, which fixes it once for all.
    """
    choice = None if segment is None else str(segment)
    series: tuple[str, ...] = ()
    volume = None
    if settings is not None:
        table = configured(preset, settings, features, modality).table
        choice, series, volume = choice or table.segment, table.series, table.volume
        spacing = table.spacing if spacing is None else spacing
    picture = None if image is None else read_image(image, spacing=spacing, series=series, volume=volume)
    region = None if mask is None else read_mask(mask, like=picture, segment=choice, spacing=spacing)
    is_plain = settings is None and features is None and modality is None and preset != "melanoma"
    if is_plain and picture and region and not picture.is_colour:
        measurement = _radiomics(picture, region, preset or "standard")
    else:
        from lesionlab.study.planning import measure_alone

        measurement = measure_alone(
            picture, region, configured(preset, settings, features, modality).features
        )
    row = pd.Series(measurement.values, index=_index(measurement.names), copy=False)
    read = (finding for source in (picture, region) if source for finding in source.findings)
    row.attrs["findings"] = (*read, *measurement.findings)
    return row


def configured(
    preset: str | None,
    settings: str | Path | Mapping[str, Any] | None,
    features: str | Sequence[str] | None = None,
    modality: str | None = None,
    spacing: str | float | Sequence[float] | None = None,
) -> StudySettings:
    """Checking settings takes longer than measuring a small lesion, so those seen lately are kept."""
    options = {
        "preset": preset,
        "settings": settings,
        "features": features,
        "modality": modality,
        "spacing": spacing,
    }
    content = (
        Path(settings).read_bytes() if isinstance(settings, str | Path) and _is_small_file(settings) else b""
    )
    key = repr(options), content, Path.cwd()
    if key not in _CONFIGURED:
        from lesionlab.study.configure import configure

        if len(_CONFIGURED) > _SETTINGS_KEPT:
            _CONFIGURED.clear()
        _CONFIGURED[key] = configure(options)
    return _CONFIGURED[key]


def _is_small_file(path: str | Path) -> bool:
    return Path(path).is_file() and Path(path).stat().st_size <= MAX_SETTINGS_BYTES


def _radiomics(image: Image, mask: Mask, preset: str) -> Measurement:
    """The common call, without the imports and checks that a whole study's settings need."""
    from lesionlab.features.radiomics.engine import measure_radiomics

    return measure_radiomics(image, mask, radiomics_preset(preset.lower()))


@lru_cache(maxsize=16)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)
