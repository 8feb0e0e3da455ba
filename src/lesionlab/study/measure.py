"""The `measure` job: one image's features, with nothing written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.core.images import Image, Mask, Measurement
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask
from lesionlab.study.presets import radiomics_preset


def measure(
    image: Image | np.ndarray | str | Path | None,
    mask: Mask | np.ndarray | str | Path | None = None,
    *,
    preset: str | None = None,
    settings: str | Path | Mapping[str, Any] | None = None,
    features: str | Sequence[str] | None = None,
    modality: str | None = None,
    spacing: float | Sequence[float] | None = None,
) -> pd.Series:
    """The features of one lesion. `attrs["findings"]` holds any notes and warnings.

    Arrays are `[row, column]`, `[row, column, RGB]` or `[slice, row, column]`, and `spacing` is their voxel
    size in mm, as (x, y, z). A photograph with no mask is segmented. Whatever the settings leave open is
    fixed from this one image, so measure a cohort with `extract`, which fixes it once for all.
    """
    picture = None if image is None else read_image(image, spacing=spacing)
    region = None if mask is None else read_mask(mask, like=picture, spacing=spacing)
    is_plain = settings is None and features is None and modality is None and preset != "melanoma"
    if is_plain and picture and region and not picture.is_colour:
        measurement = _radiomics(picture, region, preset or "standard")
    else:
        from lesionlab.study.configure import configure
        from lesionlab.study.planning import measure_alone

        options = {"preset": preset, "settings": settings, "features": features, "modality": modality}
        measurement = measure_alone(picture, region, configure(options).features)
    series = pd.Series(measurement.values, index=_index(measurement.names), copy=False)
    read = (finding for source in (picture, region) if source for finding in source.findings)
    series.attrs["findings"] = (*read, *measurement.findings)
    return series


def _radiomics(image: Image, mask: Mask, preset: str) -> Measurement:
    """The common call, without the imports and checks that a whole study's settings need."""
    from lesionlab.features.radiomics.engine import measure_radiomics
    from lesionlab.features.radiomics.plan import resolve

    settings, notes = resolve(radiomics_preset(preset.lower()), [(image, mask)])
    measurement = measure_radiomics(image, mask, settings)
    return Measurement(measurement.names, measurement.values, (*notes, *measurement.findings))


@lru_cache(maxsize=16)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)
