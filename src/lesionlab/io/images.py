"""Read an image from any file, folder or array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.core.images import Image, Source
from lesionlab.io.files import Format, detect_format
from lesionlab.io.voxels import (
    Spacing,
    Stored,
    choose_volume,
    drop_equal_channels,
    native,
    unplaced_grid,
    with_spacing,
)


def read_image(
    source: str | Path | Source | np.ndarray | Image,
    *,
    spacing: Spacing = None,
    series: str | Sequence[str] = (),
    volume: int | None = None,
    drawn_in: Path | None = None,
) -> Image:
    """Read DICOM (a file or folder), NIfTI, NRRD, MetaImage, PNG, JPEG, TIFF or BMP, or take an array.

    An array is (rows, columns), (slices, rows, columns), or uint8 (rows, columns, 3) for colour. `spacing` is
    one number or (x, y[, z]) in mm, and applies only where the file gives none. `series` holds descriptions
    or numbers of DICOM series, in order of preference. `volume` counts from 1. Where a folder holds several
    series and `drawn_in` is a SEG or RTSTRUCT, the series that it refers to is read.
    """
    if isinstance(source, Image):
        return source if spacing is None else replace(source, grid=with_spacing(source.grid, spacing))
    if isinstance(source, np.ndarray):
        data = array_voxels(source)
        return Image(
            data.view(np.uint8) if data.dtype == bool else data, unplaced_grid(data.shape[:3], spacing)
        )
    chosen = as_source(source)
    series = ((series,) if isinstance(series, str) else tuple(series)) or chosen.series
    volume = chosen.volume if volume is None else volume
    file_format = detect_format(chosen.path)
    if file_format == "dicom":
        from lesionlab.io.dicom.images import read_dicom_image

        return read_image(read_dicom_image(chosen.path, series, volume, drawn_in), spacing=spacing)
    stored = read_stored(chosen.path, file_format)
    count = len(stored.volumes)
    data = stored.volumes[choose_volume([""] * count, volume, chosen.path)]
    # A view of one volume would keep all the others in memory.
    data = native(data.copy() if count > 1 else data)
    if data.ndim == 4 and (len(data) > 1 or data.dtype != np.uint8):
        fix = "Export the scan itself in grey values, or one 8-bit photograph a file."
        raise InputError(
            "It is a colour stack, not a scan or a photograph.", fix, chosen.path, "unsupported-file"
        )
    return Image(data, with_spacing(stored.grid, spacing), findings=stored.findings)


def as_source(source: object) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, str | Path):
        return Source(Path(source).expanduser())
    raise InputError(f"A {type(source).__name__} is not an image.", "Pass a path or a NumPy array.")


def read_stored(path: Path, file_format: Format, *, as_mask: bool = False) -> Stored:
    """The voxels of any file but DICOM. Each reader is imported only when a file needs it."""
    if file_format == "nifti":
        from lesionlab.io.nifti import read_nifti

        return read_nifti(path)
    if file_format == "nrrd":
        from lesionlab.io.nrrd_files import read_nrrd

        return read_nrrd(path)
    if file_format == "metaimage":
        from lesionlab.io.metaimage import read_metaimage

        return read_metaimage(path)
    from lesionlab.io.pictures import read_picture

    return read_picture(path, as_mask=as_mask)


def array_voxels(array: np.ndarray) -> np.ndarray:
    """A user's array in the one axis order."""
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(float), np.nan)
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or not array.size:
        fix = (
            "Pass numbers shaped (rows, columns), (slices, rows, columns) or, for colour, (rows, columns, 3)."
        )
        raise InputError(f"An array of {array.dtype} shaped {array.shape} is not an image.", fix)
    if array.dtype == np.float16:
        array = array.astype(np.float32)
    if array.ndim == 2:
        return native(array[None])
    # Four channels are told from a volume four columns wide by the picture's size.
    has_channels = array.shape[2] == 3 or (array.shape[2] == 4 and min(array.shape[:2]) >= 16)
    return native(drop_equal_channels(array[None]) if has_channels and array.dtype == np.uint8 else array)
