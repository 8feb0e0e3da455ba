"""Read a mask from any file or array, and put it on its image's grid."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from lesionlab.core.errors import Finding, InputError, empty_mask
from lesionlab.core.images import Grid, Image, Mask, Source
from lesionlab.imaging.align import UnplacedGrid, lies_on_any, place_on
from lesionlab.io.files import damaged, detect_format
from lesionlab.io.images import array_voxels, as_source, read_stored
from lesionlab.io.mask_values import find_segments, frame_values
from lesionlab.io.pieces import piece_sizes
from lesionlab.io.segments import Segment, Segmentation, select_region
from lesionlab.io.voxels import Spacing, Stored, native, unplaced_grid, with_spacing


def read_mask(
    source: str | Path | Source | np.ndarray | Mask,
    *,
    like: Image | None = None,
    segment: str | int | None = None,
    spacing: Spacing = None,
    siblings: Iterable[Grid] = (),
) -> Mask:
    """Read a mask in any image format, 3D Slicer's format, DICOM SEG or RTSTRUCT, or take an array.

    With `like`, the mask is put on that image's grid by world coordinates. An array has none, so it must
    have the image's shape. `segment` is a name or number, several joined by `+`, `union`, or `largest` for
    the largest piece. `siblings` are the grids of other sequences on which it may have been drawn.
    """
    choice = "" if segment is None else str(segment)
    if isinstance(source, np.ndarray):
        return _from_array(source, like, choice, spacing)
    if isinstance(source, Mask):
        if not source.data.any():
            raise empty_mask()
        if like is not None and source.grid is like.grid and not choice:
            return source
        segmentation = Segmentation(find_segments(source.data)[0], source.grid, source.findings)
        return _place(select_region(segmentation, choice), segmentation, like, spacing, siblings)
    chosen = as_source(source)
    choice = choice or chosen.segment or ""
    with naming(chosen.path):
        segmentation = read_segmentation(chosen.path, like)
        region = select_region(segmentation, choice)
        mask = _place(region, segmentation, like, spacing, siblings)
    findings = (*mask.findings, *_empty_segments(segmentation, choice), *_separate_pieces(mask.data))
    return Mask(mask.data, mask.grid, findings)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Name the file in refusals from code that sees only arrays."""
    try:
        yield
    except InputError as error:
        finding = error.finding
        raise InputError(
            finding.problem, finding.fix, finding.file or path, finding.kind
        ) from error.__cause__


def read_segmentation(path: Path, like: Image | None = None) -> Segmentation:
    """All the segments of a mask file. An RTSTRUCT has no grid of its own, so it needs `like`."""
    file_format = detect_format(path)
    if file_format == "dicom":
        from lesionlab.io.dicom.masks import read_dicom_segmentation

        return read_dicom_segmentation(path, like)
    stored = read_stored(path, file_format, as_mask=True)
    if any(key.startswith("Segment0_") for key in stored.header):
        return Segmentation(_slicer_segments(stored, path), stored.grid, stored.findings)
    if len(stored.volumes) > 1:
        return Segmentation(_layers(stored.volumes), stored.grid, stored.findings)
    values = stored.volumes[0]
    segments, findings = find_segments(values, is_lossy=bool(stored.header.get("lossy")))
    if file_format == "picture" and len(segments) == 1:
        segments = _either_side(segments[0])
    return Segmentation(segments, stored.grid, (*stored.findings, *findings))


def _from_array(array: np.ndarray, like: Image | None, choice: str, spacing: Spacing) -> Mask:
    has_image_shape = like is not None and array.shape == like.grid.shape and array.dtype.kind in "biuf"
    values = native(array) if has_image_shape else array_voxels(array)
    grid = unplaced_grid(values.shape[:3], spacing) if like is None else like.grid
    if values.shape[:3] != grid.shape:
        problem = f"The mask's array is shaped {array.shape}, but the image is {grid.shape}."
        raise InputError(problem, "Pass arrays of one shape: (slices, rows, columns).", kind="mask-elsewhere")
    if values.dtype == bool and not choice and values.any():
        return Mask(values, grid)
    segments, findings = find_segments(values)
    return Mask(select_region(Segmentation(segments, grid), choice), grid, findings)


def _place(
    region: np.ndarray,
    segmentation: Segmentation,
    like: Image | None,
    spacing: Spacing,
    siblings: Iterable[Grid],
) -> Mask:
    grid = segmentation.grid
    if like is None:
        return Mask(native(region), with_spacing(grid, spacing), segmentation.findings)
    # A DICOM slice is stored as a viewer shows it, so a picture of its mask has the same rows and columns.
    is_dicom_slice = bool(like.acquisition.modality) and like.grid.shape[0] == 1
    if isinstance(grid, UnplacedGrid) and is_dicom_slice and grid.shape == like.grid.shape:
        return Mask(native(region), like.grid, segmentation.findings)
    placed, findings = place_on(
        region, grid, like.grid, lambda: segmentation.is_vouched or lies_on_any(grid, siblings)
    )
    if isinstance(grid, UnplacedGrid) and grid.shape[0] > 1 and not isinstance(like.grid, UnplacedGrid):
        problem = "The mask carries no position, so its slices were matched to the image's by their order."
        findings = (Finding("warning", "mask-unplaced", problem, "Look at it with: lesionlab check"),)
    return Mask(native(placed), like.grid, (*segmentation.findings, *findings))


def _slicer_segments(stored: Stored, path: Path) -> tuple[Segment, ...]:
    """3D Slicer keeps overlapping segments in layers. Before version 4.11, each had a layer to itself."""
    header = stored.header
    indexes = sorted({int(match[1]) for key in header if (match := re.match(r"Segment(\d+)_", key))})
    places = []
    for index in indexes:
        layer = str(header.get(f"Segment{index}_Layer", index if len(stored.volumes) > 1 else 0))
        value = str(header.get(f"Segment{index}_LabelValue", 1))
        if not (layer.isdecimal() and value.isdecimal() and int(layer) < len(stored.volumes)):
            raise damaged(path, "Its list of segments does not fit its voxels.")
        places.append((int(layer), int(value)))
    # Label values are the numbers that Slicer shows, but they start again in each layer.
    are_unique = len({value for _, value in places}) == len(places)
    segments = []
    for index, (layer_index, label) in zip(indexes, places, strict=True):
        draw = partial(np.equal, stored.volumes[layer_index], label)
        name = str(header.get(f"Segment{index}_Name", ""))
        segments.append(Segment(label if are_unique else index + 1, name, draw if draw().any() else None))
    return tuple(segments)


def _layers(volumes: np.ndarray) -> tuple[Segment, ...]:
    """A mask of several volumes has one segment in each."""
    segments = []
    for number, volume in enumerate(volumes, 1):
        found, _ = find_segments(volume)
        if len(found) > 1:
            raise InputError("The mask has several volumes, with several labels.", "Save one volume a file.")
        segments.append(Segment(number, "", found[0].draw if found else None))
    return tuple(segments)


def _either_side(segment: Segment) -> tuple[Segment, ...]:
    """A picture that is white at its corners may be a black lesion on white paper, so both are offered."""
    assert segment.draw is not None
    white = segment.draw()
    has_white_corners = white[:, [0, 0, -1, -1], [0, -1, 0, -1]].all()
    if not has_white_corners or frame_values(white).mean() < 0.5 or white.all():
        return (segment,)
    return Segment(0, "black", lambda: ~white), Segment(segment.number, "white", segment.draw)


def _empty_segments(segmentation: Segmentation, choice: str) -> tuple[Finding, ...]:
    empty = [str(segment) for segment in segmentation.segments if not segment.draw]
    if not empty:
        return ()
    taken = "" if choice else f" Segment {segmentation.drawn[0]} is measured."
    return (Finding("note", "empty-segment", f"Nothing is drawn in segment {', '.join(empty)}.{taken}"),)


def _separate_pieces(region: np.ndarray) -> tuple[Finding, ...]:
    sizes = piece_sizes(region)
    if len(sizes) == 1:
        return ()
    problem = (
        f"The mask has {len(sizes)} separate pieces, "
        f"with {100 * sizes[0] // sum(sizes)}% of it in the largest. "
        "Features use them all, and the outline uses the largest."
    )
    fix = "To measure them apart, use --segment each; for the largest alone, --segment largest."
    return (Finding("note", "mask-pieces", problem, fix),)
