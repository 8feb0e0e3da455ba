"""Turns an image into what the viewer draws: upright slices with no header, a window and a marker."""

from __future__ import annotations

import gzip
import io
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from lesionlab.core.images import Image, Mask
from lesionlab.imaging.align import UnplacedGrid
from lesionlab.imaging.boxes import bounding_box
from lesionlab.imaging.orient import (
    Arrangement,
    plane_of,
    stacking_axis,
)
from lesionlab.readers.settings import DisplaySettings

_LEVELS = 65_535
# A larger photograph would be tens of megabytes as a PNG, so it is sent as a JPEG of high quality.
_LOSSLESS_PIXELS = 2_500_000
_AS_SAVED, _SOFT_TISSUE, _LUNG = (127.5, 255.0), (40.0, 400.0), (-600.0, 1500.0)


class View(BaseModel):
    """One sequence of one case. All of it is sent to readers, so it holds nothing that names the case.

    A grey slice is gzipped little-endian uint16, worth `stored * slope + intercept`. A colour one is a PNG
    or JPEG. `boxes` gives the lesion's (top, left, bottom, right) pixel edges on each slice that shows it,
    and `centre` its (slice, row, column). `plane` and `edges` are empty where the file does not say how the
    patient lay.
    """

    media_type: str
    shape: tuple[int, int, int]
    spacing: tuple[float, float, float]
    in_mm: bool
    plane: str
    edges: str
    slope: float
    intercept: float
    window: tuple[float, float]
    hounsfield: bool
    centre: tuple[int, float, float]
    boxes: dict[int, tuple[int, int, int, int]]


def prepare_view(
    image: Image, mask: Mask | None, sequence: str, display: DisplaySettings, modality: str = "auto"
) -> tuple[View, Iterator[bytes]]:
    """The description of a sequence, and its encoded slices. `modality` is what the run took it for."""
    lesion = np.zeros(image.grid.shape, dtype=bool) if mask is None else mask.data
    stack = stacking_axis(image.grid, bounding_box(lesion))
    turn, plane = Arrangement.as_viewed(image.grid, stack), plane_of(image.grid, stack)
    data, lesion = turn.view(image.data), turn.view(lesion)
    placed = not isinstance(image.grid, UnplacedGrid)

    if image.is_colour:
        hounsfield, window, slope, intercept = False, _AS_SAVED, 1.0, 0.0
        picture_format = "png" if data.shape[1] * data.shape[2] <= _LOSSLESS_PIXELS else "jpeg"
        media_type = f"image/{picture_format}"
        slices = (_encode_colour(picture, picture_format) for picture in data)
    else:
        hounsfield = _is_hounsfield(image) if modality == "auto" else modality == "ct"
        is_picture = data.dtype == np.uint8 and not placed
        window = _AS_SAVED if is_picture else _automatic_window(data, lesion, hounsfield)
        slope, intercept = _quantisation(data, window)
        window = display.windows.get("", window)
        media_type = "application/octet-stream"
        slices = (_encode_grey(picture, slope, intercept) for picture in data)

    boxes = _boxes(lesion)
    slice_step, row_step, column_step = (image.grid.spacing[axis] for axis in turn.order)
    view = View(
        media_type=media_type,
        shape=lesion.shape,
        spacing=(slice_step, row_step, column_step),
        in_mm=image.grid.unit == "mm",
        plane=plane.name if placed else "",
        edges=plane.edges if placed else "",
        slope=slope,
        intercept=intercept,
        window=display.windows.get(sequence, window) if sequence else window,
        hounsfield=hounsfield,
        centre=_centre(lesion, boxes),
        boxes=boxes if display.marker == "box" else {},
    )
    return view, slices


def _is_hounsfield(image: Image) -> bool:
    if image.acquisition.modality:
        return image.acquisition.modality.upper() == "CT"
    # Air at about -1000, and little far below it but padding, sets CT apart from a signed map.
    sample = _finite_sample(image.data)
    return bool(np.mean((sample > -1030) & (sample < -900)) > 0.02)


def _finite_sample(data: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
    step = max(1, round((data[0].size * min(len(data), 64) / 250_000) ** 0.5))
    thinned = np.s_[:: max(1, len(data) // 64), ::step, ::step]
    sample = data[thinned].astype(np.float64)
    return sample[np.isfinite(sample) & (True if without is None else ~without[thinned])]


def _automatic_window(data: np.ndarray, lesion: np.ndarray, hounsfield: bool) -> tuple[float, float]:
    """(level, width). The lesion's own values do not set it, or its numbers would hint at the diagnosis."""
    if hounsfield:
        return _LUNG if _lies_in_lung(data, lesion) else _SOFT_TISSUE
    sample = _finite_sample(data, without=lesion)
    if not sample.size or sample.min() == sample.max():
        sample = _finite_sample(data)  # the scan shows nothing but the lesion
    if not sample.size or sample.min() == sample.max():
        return (float(sample[0]) if sample.size else 0.0), 1.0
    low, high = np.percentile(sample, 0.5), np.percentile(sample[sample > sample.min()], 99.5)
    return float(low + high) / 2, float(high - low) or 1.0


def _lies_in_lung(data: np.ndarray, lesion: np.ndarray) -> bool:
    """Whether much of what surrounds the lesion is as dense as lung, and not as air outside the body."""
    from scipy import ndimage

    index = int(lesion.sum(axis=(1, 2)).argmax())
    around = data[index][ndimage.binary_dilation(lesion[index], iterations=10) & ~lesion[index]]
    return bool(around.size and np.mean((around > -950) & (around < -500)) > 0.3)


def _quantisation(data: np.ndarray, window: tuple[float, float]) -> tuple[float, float]:
    """(slope, intercept). Whole numbers stay exact where they fit. A stray huge value is clipped."""
    values = data if data.dtype.kind != "f" else data[np.isfinite(data)]
    if not values.size:
        return 1.0, 0.0
    low, high = float(values.min()), float(values.max())
    if high - low <= _LEVELS and (data.dtype.kind != "f" or np.array_equal(values, np.rint(values))):
        return 1.0, low
    level, width = window
    low, high = max(low, level - 30 * width), min(high, level + 30 * width)
    return (high - low) / _LEVELS if high > low else 1.0, low


def _encode_grey(picture: np.ndarray, slope: float, intercept: float) -> bytes:
    levels = np.nan_to_num((picture.astype(np.float64) - intercept) / slope)
    return gzip.compress(np.rint(levels.clip(0, _LEVELS)).astype("<u2").tobytes(), compresslevel=1, mtime=0)


def _encode_colour(picture: np.ndarray, picture_format: str) -> bytes:
    from PIL.Image import fromarray

    encoded = io.BytesIO()
    fromarray(np.ascontiguousarray(picture)).save(
        encoded, picture_format, compress_level=3, quality=95, subsampling=0
    )
    return encoded.getvalue()


def _boxes(lesion: np.ndarray) -> dict[int, tuple[int, int, int, int]]:
    boxes = {}
    for index in np.flatnonzero(lesion.any(axis=(1, 2))).tolist():
        rows, columns = np.flatnonzero(lesion[index].any(axis=1)), np.flatnonzero(lesion[index].any(axis=0))
        boxes[index] = (int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
    return boxes


def _centre(lesion: np.ndarray, boxes: dict[int, tuple[int, int, int, int]]) -> tuple[int, float, float]:
    """The middle of the lesion's largest cross-section, or of the image."""
    if not boxes:
        return lesion.shape[0] // 2, lesion.shape[1] / 2, lesion.shape[2] / 2
    index = int(lesion.sum(axis=(1, 2)).argmax())
    top, left, bottom, right = boxes[index]
    return index, (top + bottom) / 2, (left + right) / 2
