"""From an image and its mask to a scene: plane, bias, normalisation, resampling, gaps and re-segmentation."""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.features.radiomics import prepare_pyradiomics as as_pyradiomics
from lesionlab.features.radiomics.draft import Draft, centre_and_spread, region_box, scaled, without_gaps
from lesionlab.features.radiomics.morphology import PEAK_RADIUS
from lesionlab.features.radiomics.plan import slice_axis
from lesionlab.features.radiomics.rim import shell_limits
from lesionlab.features.radiomics.scene import Scene
from lesionlab.features.radiomics.settings import RadiomicsSettings, Resegmentation
from lesionlab.imaging import itk
from lesionlab.imaging.body import depth_in_body
from lesionlab.imaging.boxes import embed, extent, grow, placed, shifted, within
from lesionlab.imaging.normalise import luminance
from lesionlab.imaging.orient import Arrangement, drawn_axis
from lesionlab.imaging.resample import Interpolation, Regrid
from lesionlab.imaging.separable import apply_maps, apply_to_source

# Interpolating a mask gives exactly one half on some borders, and rounding must not decide those.
_HALF = 0.5 - 1e-5
# Spacings this close differ by how they were written down, and interpolating would only blur.
_SAME_SPACING = 1e-3


def prepare(image: Image, mask: Mask, settings: RadiomicsSettings, margin: int = 0) -> Scene:
    """`margin` asks for that many more voxels around the region than the settings need."""
    draft = _arrange(image, mask, settings)
    if image.is_colour:
        draft.data = luminance(draft.data)
    if settings.bias_correction:
        draft.data = itk.correct_bias(draft.data, draft.spacing)
    as_drawn = draft.data[draft.box], draft.mask[draft.box]
    depth = _depth_in_body(draft, settings) if settings.measures_surface else []
    if settings.pyradiomics:
        as_pyradiomics.normalise_and_resample(draft, settings)
    else:
        centre, spread = centre_and_spread(draft, settings)
        if draft.flat and len(draft.data) > 1:
            draft.keep_largest_slice()  # only now, so that it is normalised as the thicker lesions are
        _crop_and_resample(draft, image.grid, settings, margin)
        if settings.normalisation.method != "none":
            draft.data = scaled((draft.data.astype(np.float64) - centre) / spread, settings)
    if draft.gaps is not None:
        _count_gaps(draft, *as_drawn)
    # Pillow stores True as 255, and the mesh reads these bytes as numbers.
    region = draft.mask[draft.box].view(np.uint8) != 0
    measured = region if draft.gaps is None else region & ~draft.gaps[draft.box]
    measured = _resegment(draft.data[draft.box], measured, settings.resegmentation)
    if settings.pyradiomics:
        region = as_pyradiomics.region_of_shape(region, measured, settings)
    return Scene(
        data=draft.data,
        box=draft.box,
        region=measured if settings.resegmentation.shape else region,
        measured=measured,
        gaps=draft.gaps,
        spacing=draft.spacing,
        unit=image.grid.unit,
        affine=draft.affine,
        slice_axis=settings.pyradiomics.slice_axis if settings.pyradiomics and len(draft.data) > 1 else 0,
        flat=draft.flat,
        depth_in_body=depth,
        findings=tuple(draft.findings),
    )


def _arrange(image: Image, mask: Mask, settings: RadiomicsSettings) -> Draft:
    """Put the slices along axis 0, and keep only one of them if every region is measured in a plane."""
    grid, box = image.grid, region_box(mask.data)
    if settings.pyradiomics and settings.region == "whole":
        flat = grid.shape[0] == 1 and settings.pyradiomics.dimensions == 2
        return Draft(image.data, mask.data, box, itk.header_spacing(grid), grid.affine, flat=flat)
    drawn = drawn_axis(grid, box)
    by_patient = settings.orientation == "patient" and not settings.pyradiomics
    turn = Arrangement.of_patient(grid) if by_patient else Arrangement()
    turn = turn.stacked_along(slice_axis(grid, box, settings))
    spacing = tuple(grid.spacing[old] for old in turn.order)
    draft = Draft(
        turn.view(image.data), turn.view(mask.data), turn.box(box, grid.shape), spacing, turn.affine(grid)
    )
    draft.flat = drawn is not None or settings.region != "whole"
    if settings.region != "whole":
        draft.keep_largest_slice()
    return draft


def _count_gaps(draft: Draft, image: np.ndarray, region: np.ndarray) -> None:
    missing, voxels = np.count_nonzero(region & ~np.isfinite(image)), np.count_nonzero(region)
    if missing == voxels:
        raise InputError(
            "No voxel in the mask has a value: they are all NaN.",
            "Check that the mask belongs to this image.",
            kind="no-values",
        )
    if missing:
        draft.warn(
            "nan-voxels",
            f"{missing:,} of the mask's {voxels:,} voxels have no value (NaN), and were excluded.",
        )


def _depth_in_body(draft: Draft, settings: RadiomicsSettings) -> list[float]:
    chosen = draft.largest_slice()
    return depth_in_body(draft.data[chosen], draft.mask[chosen], draft.spacing[1:], settings.modality == "ct")


def _margins(spacing: tuple[float, ...], unit: str, settings: RadiomicsSettings, more: int) -> list[int]:
    """How many voxels around the region are read along each axis."""
    rim = max(shell_limits(settings.rim.depths_in(unit), max(spacing[1:])), default=0)
    peak = PEAK_RADIUS if "local" in settings.families else 0
    margins = []
    for side in spacing:
        filtered = max((image_filter.reach(side) for image_filter in settings.filters), default=0)
        margins.append(math.ceil(min(max(filtered + peak / side, rim and rim / side + 2) + more, 1e9)))
    return margins


def _crop_and_resample(draft: Draft, grid: Grid, settings: RadiomicsSettings, more: int) -> None:
    asked = cast(tuple[float, ...], settings.resampling.spacing)[::-1]
    if any(asked) and grid.unit == "pixel":
        problem = "The file gives no pixel size, so it was measured in pixels and not resampled."
        draft.findings.append(Finding("note", "no-spacing", problem, "Give --spacing to measure in mm."))
        asked = (0, 0, 0)
    sides = [
        new if new and abs(new / old - 1) > _SAME_SPACING else old
        for new, old in zip(asked, draft.spacing, strict=True)
    ]
    steps = [new / old for new, old in zip(sides, draft.spacing, strict=True)]
    if draft.flat:
        # One slice is a slab. It keeps its own thickness only among lesions that are measured whole.
        steps[0], sides[0] = 1.0, draft.spacing[0] if settings.region == "whole" else sides[0]
    spacing = tuple(sides)
    margins = _margins(spacing, grid.unit, settings, more)
    if steps == [1, 1, 1]:
        draft.crop(grow(draft.box, margins, draft.data.shape))
        draft.data, draft.gaps = without_gaps(draft.data)
    else:
        _resample(draft, Regrid(draft.data.shape, steps), margins, settings)
    draft.spacing = spacing


def _resample(draft: Draft, regrid: Regrid, margins: list[int], settings: RadiomicsSettings) -> None:
    options = settings.resampling
    cover = regrid.covering(draft.box)
    inside = apply_maps(draft.mask, regrid.maps(cover, options.mask_interpolation), np.float32)
    if inside.max() < _HALF:
        draft.warn(
            "tiny-region",
            "The region is smaller than one resampled voxel, so the nearest voxels stand for it.",
            "Resample to a smaller spacing.",
        )
        inside = apply_maps(draft.mask, regrid.maps(cover, "linear"), np.float32)
    region = inside >= min(_HALF, inside.max() * 0.9999)
    tight = region_box(region)
    frame = grow(placed(tight, cover), margins, regrid.new_shape)
    maps = regrid.maps(frame, cast(Interpolation, options.interpolation))
    source, gaps = without_gaps(draft.data[tuple(axis_map.source for axis_map in maps)])
    if gaps is not None:
        draft.gaps = (
            apply_maps(~np.isfinite(draft.data), regrid.maps(frame, "linear"), np.float32) > 1 - _HALF
        )
    draft.data = apply_to_source(source.astype(np.float64), maps)
    if options.round_values:
        np.rint(draft.data, out=draft.data)
    draft.box = within(placed(tight, cover), frame)
    draft.mask = embed(region[tight], draft.box, extent(frame))
    origin = [
        first + step * side.start
        for first, step, side in zip(regrid.origin, regrid.steps, frame, strict=True)
    ]
    draft.affine = shifted(draft.affine, origin, list(regrid.steps))


def _resegment(image: np.ndarray, region: np.ndarray, limits: Resegmentation) -> np.ndarray:
    def between(low: float | None, high: float | None, unit: str) -> np.ndarray:
        if not region.any() or (low is None and high is None):
            return region
        values = image[region]
        zero, one = {
            "absolute": (0, 1),
            "relative": (0, values.max()),
            "sigma": (values.mean(), values.std()),
        }[unit]
        above = True if low is None else image >= zero + float(one) * low
        below = True if high is None else image <= zero + float(one) * high
        return region & above & below

    region = between(limits.low, limits.high, limits.unit)
    if limits.outliers:
        region = between(-limits.outliers, limits.outliers, "sigma")
    if not region.any():
        raise InputError(
            "No voxel is left to measure: each has no value, or lies outside the re-segmentation.",
            "Check the re-segmentation's limits against the image's units.",
            kind="no-values",
        )
    return region
