"""Measuring one region."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lesionlab.core.errors import Finding
from lesionlab.core.images import Grid, Image, Mask, Measurement
from lesionlab.core.text import listed
from lesionlab.features.radiomics.columns import Block, columns_for, filter_dimensions
from lesionlab.features.radiomics.draft import region_box
from lesionlab.features.radiomics.mesh import build_mesh
from lesionlab.features.radiomics.morphology import PEAK_RADIUS, morphology_features, peak_features
from lesionlab.features.radiomics.plan import resolve
from lesionlab.features.radiomics.prepare import prepare
from lesionlab.features.radiomics.rim import rim_features
from lesionlab.features.radiomics.sample import Layout, Sample
from lesionlab.features.radiomics.scene import Scene
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.features.radiomics.shape import flat_shape_features, shape_features
from lesionlab.imaging.boxes import Box, framed, grow, within
from lesionlab.imaging.filters.kinds import BaseFilter
from lesionlab.imaging.filters.window import Window

_FEW_VOXELS = 8
_FEW_LEVELS = 4


def measure_radiomics(image: Image, mask: Mask, settings: RadiomicsSettings) -> Measurement:
    """`mask` lies on the image's grid. Any "auto" in the settings is decided from this one case."""
    settings, choices = resolve(settings, [(image, mask)])
    columns = columns_for(settings)
    scene = prepare(image, mask, settings)
    layout = Layout(scene, settings)
    values = _shape_values(layout, columns.unfiltered, settings)
    findings = [*choices, *scene.findings]
    is_even, collapsed, cut_off = False, [], []
    images = zip(columns.images, images_of(scene, settings), strict=True) if columns.per_image else ()
    for name, (image_filter, data, box) in images:
        if data is None:
            values += [math.nan] * sum(len(block.features) for block in columns.per_image)
            continue
        sample = Sample(data[box], layout, settings, image_filter)
        for block in columns.per_image:
            is_local = block.family == "local"
            values += block.pick(peak_features(data, box, scene)) if is_local else sample.measure(block)
        is_even |= image_filter is None and sample.is_even
        if _is_collapsed(sample):
            collapsed.append(name or "original")
        if _is_cut_off(sample):
            cut_off.append(name or "original")
    findings += _explain_bins(collapsed, cut_off)
    if settings.rim.depths:
        in_plane = scene.flat or not any(name.startswith("3d") for name in settings.texture.aggregations)
        values += rim_features(scene, settings.rim.depths_in(scene.unit), in_plane)
    measured = np.array(values + scene.depth_in_body)
    if not np.isfinite(measured).all():
        measured[np.isinf(measured)] = np.nan
        findings.append(_explain_gaps(columns.names, measured, layout, is_even))
    return Measurement(columns.names, measured, tuple(findings))


def images_of(
    scene: Scene, settings: RadiomicsSettings
) -> Iterator[tuple[BaseFilter | None, np.ndarray | None, Box]]:
    """The original, then each filter's responses, with the region's box in each. None is an undefined one."""
    if settings.original:
        yield None, scene.data, scene.box
    margins = [int(PEAK_RADIUS / side) * ("local" in settings.families) for side in scene.spacing]
    wanted = grow(scene.box, margins, scene.data.shape)
    for image_filter in settings.filters:
        dimensions = filter_dimensions(image_filter, settings)
        in_plane = scene.flat or dimensions == 2
        axes = tuple(axis for axis in range(3) if not (in_plane and axis == scene.slice_axis))
        reach = [int(min(image_filter.reach(side), 1e9)) for side in scene.spacing]
        crop = grow(wanted, reach, scene.data.shape)
        window = Window(scene.data[crop], scene.spacing, within(wanted, crop), axes)
        for response in image_filter.responses(window, dimensions):
            box = within(scene.box, wanted)
            yield image_filter, response if _is_defined(response, box, scene) else None, box


def _is_defined(response: np.ndarray | None, box: Box, scene: Scene) -> bool:
    if response is None:
        return False
    finite = np.isfinite(response[box])
    return bool(finite.all() or finite[scene.measured].all())


def warm_up(settings: RadiomicsSettings) -> None:
    """Compile the kernels that `settings` need, so that worker processes find them on disk."""
    grid = Grid.regular((5, 6, 7), (1.0, 1.0, 1.0))
    region = framed(np.ones((3, 4, 5), bool))
    plain = RadiomicsSettings(families=settings.families, rim=settings.rim)
    for dtype in (np.float32, np.float64):
        image = Image(np.arange(region.size, dtype=dtype).reshape(grid.shape), grid)
        measure_radiomics(image, Mask(region, grid), plain)


def _shape_values(layout: Layout, blocks: Sequence[Block], settings: RadiomicsSettings) -> list[float]:
    if not blocks:
        return []
    scene, as_pyradiomics = layout.scene, settings.pyradiomics is not None
    is_laid_out = scene.region is scene.measured and layout.margin == 1 and not settings.resegmentation.shape
    region = layout.voxels if is_laid_out else framed(scene.region[region_box(scene.region)])
    mesh = build_mesh(region, scene.spacing, as_pyradiomics)
    values = []
    for block in blocks:
        if block.family == "shape":
            values += block.pick(shape_features(mesh, scene.spacing, as_pyradiomics))
        elif block.family == "morphology":
            values += block.pick(morphology_features(mesh, scene))
        else:
            values += _flat_shape_values(region, scene, block, as_pyradiomics)
    return values


def _flat_shape_values(region: np.ndarray, scene: Scene, block: Block, as_pyradiomics: bool) -> list[float]:
    if region.shape[scene.slice_axis] > 3:
        return [math.nan] * len(block.features)
    order = sorted(range(3), key=lambda axis: axis != scene.slice_axis)
    spacing = tuple(scene.spacing[axis] for axis in order)
    mesh = build_mesh(np.ascontiguousarray(region.transpose(order)), spacing, as_pyradiomics)
    return block.pick(flat_shape_features(mesh, spacing, as_pyradiomics))


def _is_collapsed(sample: Sample) -> bool:
    if sample.binning.width is None or sample.is_even:
        return False
    return int(sample.ordered_levels[-1]) - int(sample.ordered_levels[0]) + 1 < _FEW_LEVELS


def _is_cut_off(sample: Sample) -> bool:
    start = sample.binning.start
    return sample.binning.width is not None and not isinstance(start, str) and sample.ordered[0] < start


def _explain_bins(collapsed: Sequence[str], cut_off: Sequence[str]) -> Iterator[Finding]:
    if collapsed:
        problem = (
            f"The bins leave fewer than {_FEW_LEVELS} grey levels, too few for texture, in: "
            f"{listed(collapsed, 3)}."
        )
        yield Finding("warning", "few-levels", problem, "Choose narrower bins, or a fixed count of them.")
    if cut_off:
        problem = (
            f"Values below the start of the bins all count as the first grey level, in: {listed(cut_off, 3)}."
        )
        yield Finding(
            "warning", "below-bins", problem, "Lower the start, or give each filter its own binning."
        )


def _explain_gaps(names: Sequence[str], values: np.ndarray, layout: Layout, is_even: bool) -> Finding:
    undefined = [name for name, value in zip(names, values, strict=True) if math.isnan(value)]
    voxels = len(layout.positions)
    if voxels < _FEW_VOXELS:
        reason = "the region is a single voxel" if voxels == 1 else f"the region has only {voxels} voxels"
    elif is_even:
        reason = "every voxel in the region has the same value"
    elif all(name.startswith("rim_") for name in undefined):
        reason = "the image shows too little around the region"
    elif all("shape2d" in name.lower() for name in undefined):
        reason = "the region lies in more than one slice"
    elif 1 in layout.scene.measured.shape:
        reason = "the region lies in one slice or line"
    else:
        reason = "the region is too thin, small or even for them"
    problem = f"{len(undefined)} of the features ({listed(undefined, 3)}) are left empty, because {reason}."
    return Finding("warning", "undefined-features", problem)
