"""The steps of preparation that PyRadiomics takes otherwise than IBSI does."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.features.radiomics.draft import Draft, centre_and_spread, region_box, scaled, without_gaps
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.imaging import itk
from lesionlab.imaging.boxes import embed, extent, grow


def normalise_and_resample(draft: Draft, settings: RadiomicsSettings) -> None:
    """PyRadiomics crops only when it resamples or is told to, and its filters see that crop as the image."""
    assert settings.pyradiomics
    values = draft.data
    draft.data, draft.gaps = without_gaps(values)
    if settings.normalisation.method == "image" and draft.gaps is None and values.min() < values.max():
        draft.data = scaled(itk.z_scores(values), settings)
    elif settings.normalisation.method != "none":
        centre, spread = centre_and_spread(replace(draft, data=values), settings)
        draft.data = scaled((draft.data - centre) / spread, settings)
    asked, margin = (
        cast(tuple[float, ...], settings.resampling.spacing)[::-1],
        settings.pyradiomics.pad_distance,
    )
    sides = zip(asked, draft.spacing, extent(draft.box), strict=True)
    spacing = tuple(new if new and size > 1 else old for new, old, size in sides)
    if not np.allclose(draft.spacing, spacing):
        grid = (draft.box, draft.affine, draft.spacing, spacing, margin)
        if draft.gaps is not None:
            draft.gaps = itk.resample_from_corner(draft.data, draft.gaps, *grid, "nearest")[1]
        draft.data, draft.mask, draft.affine = itk.resample_from_corner(
            draft.data, draft.mask, *grid, settings.resampling.interpolation
        )
        draft.box, draft.spacing = region_box(draft.mask), spacing
    elif any(asked) or settings.pyradiomics.pre_crop:
        draft.crop(grow(draft.box, [margin] * 3, draft.data.shape))


def region_of_shape(region: np.ndarray, measured: np.ndarray, settings: RadiomicsSettings) -> np.ndarray:
    """PyRadiomics refuses a small region, and measures shape inside the box of the re-segmented one."""
    assert settings.pyradiomics
    dimensions = sum(size > 1 for size in extent(region_box(measured)))
    voxels = np.count_nonzero(measured)
    if dimensions < settings.pyradiomics.minimum_dimensions or voxels <= settings.pyradiomics.minimum_size:
        raise InputError(
            f"The region has {voxels:,} voxels in {dimensions} dimensions, too few for the parameter file.",
            "Lower minimumROIDimensions or minimumROISize, or leave the case out.",
            kind="tiny-region",
        )
    if settings.resegmentation.low is None and settings.resegmentation.high is None:
        return region
    kept = region_box(measured)
    return embed(region[kept], kept, region.shape)
