"""From an image and its mask to a scene: plane, bias, normalisation, resampling, gaps and re-segmentation."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.features.radiomics.morphology import PEAK_RADIUS
from lesionlab.features.radiomics.rim import shell_limits
from lesionlab.features.radiomics.scene import Scene
from lesionlab.features.radiomics.settings import RadiomicsSettings, Resegmentation
from lesionlab.imaging import itk
from lesionlab.imaging.body import depth_in_body
from lesionlab.imaging.boxes import Box, bounding_box, embed, extent, grow, placed, shifted, whole, within
from lesionlab.imaging.normalise import body_statistics, fill_gaps, image_statistics, luminance
from lesionlab.imaging.orient import Arrangement, acquisition_axis, drawn_axis
from lesionlab.imaging.resample import Interpolation, Regrid
from lesionlab.imaging.separable import apply_maps, apply_to_source

# Interpolating a mask gives exactly one half on some borders, and rounding must not decide those.
_HALF = 0.5 - 1e-5
# Spacings this close differ by how they were written down, and interpolating would only blur.
_SAME_SPACING = 1e-3


@dataclass(eq=False)
class _Draft:
    """A scene on its way. `mask` has the shape of `data` until the crop, and `region` that of `box`."""

    data: np.ndarray
    mask: np.ndarray
    box: Box
    spacing: tuple[float, ...]
    affine: np.ndarray
    flat: bool = False
    gaps: np.ndarray | None = None
    findings: list[Finding] = field(default_factory=list)

    def crop(self, frame: Box) -> None:
        self.data, self.mask, self.box = self.data[frame], self.mask[frame], within(self.box, frame)
        self.gaps = None if self.gaps is None else self.gaps[frame]
        self.affine = shifted(self.affine, [side.start for side in frame])

    def largest_slice(self) -> int:
        return self.box[0].start + int(np.count_nonzero(self.mask[self.box], axis=(1, 2)).argmax())

    def warn(self, kind: str, problem: str, fix: str = "") -> None:
        self.findings.append(Finding("warning", kind, problem, fix))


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
        _prepare_as_pyradiomics(draft, settings)
    else:
        centre, spread = _normalisation(draft, settings)
        _crop_and_resample(draft, image.grid, settings, margin)
        if settings.normalisation.method != "none":
            draft.data = _scaled((draft.data.astype(np.float64) - centre) / spread, settings)
    if draft.gaps is not None:
        _count_gaps(draft, *as_drawn)
    # Pillow stores True as 255, and the mesh reads these bytes as numbers.
    region = draft.mask[draft.box].view(np.uint8) != 0
    measured = region if draft.gaps is None else region & ~draft.gaps[draft.box]
    measured = _resegment(draft.data[draft.box], measured, settings.resegmentation)
    if settings.pyradiomics:
        _check_as_pyradiomics(measured, settings)
        if settings.resegmentation.low is not None or settings.resegmentation.high is not None:
            # PyRadiomics measures shape inside the box of the re-segmented region.
            kept = region_box(measured)
            region = embed(region[kept], kept, region.shape)
    return Scene(
        draft.data,
        draft.box,
        measured if settings.resegmentation.shape else region,
        measured,
        draft.gaps,
        draft.spacing,
        image.grid.unit,
        draft.affine,
        settings.pyradiomics.slice_axis if settings.pyradiomics and len(draft.data) > 1 else 0,
        draft.flat,
        depth,
        tuple(draft.findings),
    )


def region_box(mask: np.ndarray) -> Box:
    if (box := bounding_box(mask)) is None:
        raise InputError("The mask is empty.", "Draw the lesion, or leave the case out.", kind="empty-mask")
    return box


def _arrange(image: Image, mask: Mask, settings: RadiomicsSettings) -> _Draft:
    """Put the slices along axis 0, and keep only one of them if the region is measured in a plane."""
    grid, box = image.grid, region_box(mask.data)
    if settings.pyradiomics and settings.region == "whole":
        flat = grid.shape[0] == 1 and settings.pyradiomics.dimensions == 2
        return _Draft(image.data, mask.data, box, itk.header_spacing(grid), grid.affine, flat=flat)
    drawn = drawn_axis(grid, box)
    by_patient = settings.orientation == "patient" and not settings.pyradiomics
    if drawn is not None:
        axis = drawn
    elif settings.region == "largest_axial_slice":
        axis = grid.axial_axis
    else:
        axis = acquisition_axis(grid) if by_patient else 0
    turn = (Arrangement.of_patient(grid) if by_patient else Arrangement()).stacked_along(axis)
    spacing = tuple(grid.spacing[old] for old in turn.order)
    draft = _Draft(
        turn.view(image.data), turn.view(mask.data), turn.box(box, grid.shape), spacing, turn.affine(grid)
    )
    draft.flat = drawn is not None or settings.region != "whole"
    if draft.flat:
        chosen = draft.box[0].start
        if drawn is None:
            chosen = draft.largest_slice()
            draft.box = (slice(chosen, chosen + 1), *region_box(draft.mask[chosen : chosen + 1])[1:])
        draft.crop((slice(chosen, chosen + 1), *whole(draft.mask.shape)[1:]))
    return draft


def _count_gaps(draft: _Draft, image: np.ndarray, region: np.ndarray) -> None:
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


def _depth_in_body(draft: _Draft, settings: RadiomicsSettings) -> list[float]:
    chosen = draft.largest_slice()
    return depth_in_body(draft.data[chosen], draft.mask[chosen], draft.spacing[1:], settings.modality == "ct")


def _normalisation(draft: _Draft, settings: RadiomicsSettings) -> tuple[float, float]:
    method = settings.normalisation.method
    if method == "none":
        return 0.0, 1.0
    found = body_statistics(draft.data, draft.mask) if method == "body" else None
    if found is None and method == "body":
        draft.warn(
            "no-body",
            "The image shows no tissue outside the lesion, so it was normalised by all of its voxels.",
            "Give the whole scan, not a crop of the lesion.",
        )
    return found or image_statistics(draft.data) or (0.0, 1.0)


def _scaled(z_scores: np.ndarray, settings: RadiomicsSettings) -> np.ndarray:
    clip, scale = settings.normalisation.clip, settings.normalisation.scale
    return (z_scores if clip is None else z_scores.clip(-clip, clip)) * scale


def _margins(spacing: tuple[float, ...], unit: str, settings: RadiomicsSettings, more: int) -> list[int]:
    """How many voxels around the region are read along each axis."""
    rim = max(shell_limits(settings.rim.depths_in(unit), max(spacing[1:])), default=0)
    peak = PEAK_RADIUS if "local" in settings.families else 0
    margins = []
    for side in spacing:
        filtered = max((image_filter.reach(side) for image_filter in settings.filters), default=0)
        margins.append(math.ceil(min(max(filtered + peak / side, rim and rim / side + 2) + more, 1e9)))
    return margins


def _crop_and_resample(draft: _Draft, grid: Grid, settings: RadiomicsSettings, more: int) -> None:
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
        draft.data, draft.gaps = _without_gaps(draft.data)
    else:
        _resample(draft, Regrid(draft.data.shape, steps), margins, settings)
    draft.spacing = spacing


def _resample(draft: _Draft, regrid: Regrid, margins: list[int], settings: RadiomicsSettings) -> None:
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
    source, gaps = _without_gaps(draft.data[tuple(axis_map.source for axis_map in maps)])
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


def _without_gaps(data: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    if data.dtype.kind != "f" or (finite := np.isfinite(data)).all():
        return data, None
    return fill_gaps(data, ~finite), ~finite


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

    if limits.low is not None or limits.high is not None:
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


def _prepare_as_pyradiomics(draft: _Draft, settings: RadiomicsSettings) -> None:
    """PyRadiomics crops only when it resamples or is told to, and its filters see that crop as the image."""
    assert settings.pyradiomics
    values = draft.data
    draft.data, draft.gaps = _without_gaps(values)
    if settings.normalisation.method == "image" and draft.gaps is None and values.min() < values.max():
        draft.data = _scaled(itk.z_scores(values), settings)
    elif settings.normalisation.method != "none":
        centre, spread = _normalisation(_Draft(values, draft.mask, draft.box, (), draft.affine), settings)
        draft.data = _scaled((draft.data - centre) / spread, settings)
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


def _check_as_pyradiomics(measured: np.ndarray, settings: RadiomicsSettings) -> None:
    assert settings.pyradiomics
    dimensions = sum(size > 1 for size in extent(region_box(measured)))
    voxels = np.count_nonzero(measured)
    if dimensions < settings.pyradiomics.minimum_dimensions or voxels <= settings.pyradiomics.minimum_size:
        raise InputError(
            f"The region has {voxels:,} voxels in {dimensions} dimensions, too few for the parameter file.",
            "Lower minimumROIDimensions or minimumROISize, or leave the case out.",
            kind="tiny-region",
        )
