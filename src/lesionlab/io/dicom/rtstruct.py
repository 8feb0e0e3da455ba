"""Radiotherapy structure sets: closed contours, filled by the even-odd rule at voxel centres."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid
from lesionlab.io.dicom.header import Fields, Instance
from lesionlab.io.dicom.references import Identity, references_of, uids
from lesionlab.io.files import damaged
from lesionlab.io.limits import check_volume
from lesionlab.io.segments import Segment

_THICKEST_SLICE_MM = 10.5


@dataclass(frozen=True, eq=False)
class Structure:
    """`contours` are arrays of (x, y, z) rows. `slices` are the images that they say they lie on."""

    number: int
    name: str
    contours: list[np.ndarray]
    slices: frozenset[str]


def read_structures(instance: Instance) -> list[Structure]:
    fields = instance.fields
    drawings = {item.number("ReferencedROINumber"): item for item in fields.items("ROIContourSequence")}
    # This sequence comes after the contours, so a file without it has lost its end.
    if "RTROIObservationsSequence" not in fields and len(drawings) < len(
        fields.items("StructureSetROISequence")
    ):
        raise damaged(instance.path)
    structures = []
    for roi in fields.items("StructureSetROISequence"):
        items = drawings.get(roi.number("ROINumber"), Fields({})).items("ContourSequence")
        closed = [item for item in items if item.text("ContourGeometricType").startswith("CLOSED")]
        # A contour that is listed twice would cancel itself.
        contours = {item.raw("ContourData"): _points(item, instance) for item in closed}.values()
        images = [image for item in closed for image in item.items("ContourImageSequence")]
        structures.append(
            Structure(
                int(roi.number("ROINumber") or 0),
                fields.anonymous(roi.text("ROIName")),
                [points for points in contours if len(points) > 2],
                uids(images, "ReferencedSOPInstanceUID"),
            )
        )
    return structures


def _points(contour: Fields, instance: Instance) -> np.ndarray:
    values = np.array(contour.numbers("ContourData"))
    if (
        len(values) % 3
        or len(values) < 3 * (contour.number("NumberOfContourPoints") or 0)
        or not np.isfinite(values).all()
    ):
        raise damaged(instance.path)
    return values.reshape(-1, 3)


def contour_references(instance: Instance, structures: Sequence[Structure]) -> Identity:
    stated = references_of(instance)
    return replace(stated, instances=stated.instances.union(*(structure.slices for structure in structures)))


def fill_structures(
    structures: Sequence[Structure], image: Grid, identity: Identity, instance: Instance
) -> tuple[tuple[Segment, ...], Grid]:
    """Each structure as a segment, on the image's own slices where the contours lie in them."""
    drawn = [structure for structure in structures if structure.contours]
    knows_slices = any(structure.slices & identity.instances for structure in drawn)
    is_own = knows_slices or references_of(instance).is_same_series(identity)
    lost = {s.number: len(s.slices - identity.instances) if knows_slices else 0 for s in drawn}
    if drawn and all(lost.values()):
        raise _lost_slices(max(lost.values()))
    contours = [points for structure in drawn for points in structure.contours]
    grid = _covering(_contour_axes(contours, image, is_own), contours, image) if contours else image
    check_volume(grid.shape, 1, instance.path)

    def draw(structure: Structure) -> np.ndarray:
        if lost[structure.number]:
            raise _lost_slices(lost[structure.number])
        return _fill(structure.contours, grid)

    return tuple(
        Segment(s.number, s.name, partial(draw, s) if s.contours else None) for s in structures
    ), grid


def _lost_slices(count: int) -> InputError:
    return InputError(
        f"The contours refer to {count} slice{'s' * (count > 1)} that the image does not have.",
        "Give the folder of the whole series that they were drawn on.",
        kind="mask-elsewhere",
    )


def _to_index(affine: np.ndarray, contours: Sequence[np.ndarray]) -> list[np.ndarray]:
    inverse = np.linalg.inv(affine)
    return [points @ inverse[:3, :3].T + inverse[:3, 3] for points in contours]


def _contour_axes(contours: Sequence[np.ndarray], image: Grid, is_own: bool) -> np.ndarray:
    """An affine whose slices are the contours' planes: the image's own, if its slices are those planes."""
    indexes = _to_index(image.affine, contours)
    axis = int(np.max([np.ptp(points, axis=0) for points in indexes], axis=0).argmin())
    planes = np.unique(np.round([points[:, axis].mean() for points in indexes], 1))
    is_flat = all(np.ptp(points[:, axis]) < 0.5 for points in indexes)
    # Contours at a steady step of several slices were drawn on a thicker series, and must fill the
    # space between.
    skip = np.diff(planes).min() if len(planes) > 2 else 1.0
    is_thicker = skip > 1.5 and skip * image.spacing[axis] <= _THICKEST_SLICE_MM
    is_on_slices = np.abs(planes - planes.round()).max() < 0.25 and not is_thicker
    if is_flat and (is_own or is_on_slices):
        return image.affine[:, [axis, *(other for other in range(3) if other != axis), 3]]
    widest = max(contours, key=lambda points: np.ptp(points, axis=0).sum())
    across, along, normal = np.linalg.svd(widest - widest.mean(axis=0), full_matrices=False)[2]
    if max(np.ptp(points @ normal) for points in contours) > min(image.spacing):
        raise InputError("The contours do not lie in parallel planes.", "Export them again, on one series.")
    gaps = np.diff(np.sort([points.mean(axis=0) @ normal for points in contours]))
    gaps = gaps[(gaps > 0.1) & (gaps <= _THICKEST_SLICE_MM)]
    step = gaps[gaps < 1.5 * gaps.min()].mean() if len(gaps) else max(image.spacing)
    affine = np.eye(4)
    # Cells of half the image's size, set so that a straight edge runs between their centres and not
    # through them.
    across, along = across * min(image.spacing) / 2, along * min(image.spacing) / 2
    affine[:3] = np.column_stack([normal * step, across, along, widest[0] + 0.47 * across + 0.43 * along])
    return affine


def _covering(affine: np.ndarray, contours: Sequence[np.ndarray], image: Grid) -> Grid:
    """The part of that lattice which holds the contours, also where they leave the image."""
    points = np.concatenate(_to_index(affine, contours))
    start, stop = np.floor(points.min(axis=0)) - 1, np.ceil(points.max(axis=0)) + 2
    moved = affine.copy()
    moved[:, 3] = affine @ [*start, 1]
    slices, rows, columns = (stop - start).astype(int).tolist()
    return Grid((slices, rows, columns), moved, image.unit)


def _fill(contours: Sequence[np.ndarray], grid: Grid) -> np.ndarray:
    planes: dict[int, dict[float, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for points in _to_index(grid.affine, contours):
        height = float(points[:, 0].mean())
        planes[round(height)][round(height, 1)].append(points[:, 1:])
    region = np.zeros(grid.shape, dtype=bool)
    for index, near in planes.items():
        # Contours drawn more finely than the slices must not cancel each other, so the nearest
        # plane is taken.
        region[index] = _even_odd(near[min(near, key=lambda height: abs(height - index))], grid.shape[1:])
    return region


def _even_odd(polygons: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The pixel centres that have an odd number of edges to their left."""
    starts = np.concatenate(polygons).round(6)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons]).round(6)
    first_rows = np.ceil(np.minimum(starts[:, 0], ends[:, 0])).astype(int)
    counts = np.ceil(np.maximum(starts[:, 0], ends[:, 0])).astype(int) - first_rows
    edges = np.repeat(np.arange(len(starts)), counts)
    rows = first_rows[edges] + np.arange(len(edges)) - np.repeat(np.cumsum(counts) - counts, counts)
    start, run = starts[edges], (ends - starts)[edges]
    columns = np.ceil(start[:, 1] + (rows - start[:, 0]) * run[:, 1] / run[:, 0]).astype(int)
    crossings = np.zeros(shape, dtype=bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, axis=1)
