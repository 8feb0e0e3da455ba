"""NRRD, with the data attached or in a file of its own."""

from __future__ import annotations

import io
import math
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid
from lesionlab.io.files import damaged, gunzip, reading
from lesionlab.io.limits import check_volume
from lesionlab.io.voxels import Stored, drop_equal_channels, placed_grid, unplaced_grid

_SIGNS_TO_LPS = {
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "micron": 0.001, "microns": 0.001}
_SPATIAL_KINDS = ("domain", "space", "???", "none")
_COLOUR_KINDS = ("rgb-color", "rgba-color", "3-color", "4-color")


def read_nrrd(path: Path) -> Stored:
    with (
        reading(path, nrrd.NRRDError, ValueError, KeyError, IndexError, StopIteration),
        path.open("rb") as file,
    ):
        # Given bytes, pynrrd drops the accents from the names of segments.
        header = nrrd.read_header([line.decode("utf-8", "replace") for line in takewhile(bytes.strip, file)])
        data = _read_data(header, file, path)
        spatial = _spatial_axes(header, path)
        others = [axis for axis in range(data.ndim) if axis not in spatial]
        shape = (1,) * (3 - len(spatial)) + tuple(int(header["sizes"][axis]) for axis in reversed(spatial))
        volumes = data.T.transpose(others[::-1] + spatial[::-1]).reshape(-1, *shape)
        if _is_colour(header, others, volumes):
            volumes = drop_equal_channels(np.moveaxis(volumes, 0, -1))[None]
        return Stored(volumes, _grid(header, spatial, shape, path), header)


def _read_data(header: dict[str, Any], file: BinaryIO, path: Path) -> np.ndarray:
    one_voxel = {"dimension": 1, "sizes": np.array([1]), "type": header["type"], "encoding": "ascii"}
    dtype = _one_voxel_type(one_voxel)
    size = check_volume(header["sizes"].tolist(), dtype.itemsize, path)
    is_plain = not {"data file", "datafile", "line skip", "lineskip", "byte skip", "byteskip"} & set(header)
    if header["encoding"] in ("gzip", "gz") and is_plain:
        stored_type = dtype.newbyteorder(">" if header.get("endian") == "big" else "<")
        return np.frombuffer(gunzip(file.read(), size, path), stored_type).reshape(header["sizes"][::-1])
    try:
        return nrrd.read_data(header, file, str(path), index_order="C")
    except FileNotFoundError:
        fix = "Keep the header and its data file together, under their first names."
        raise InputError(
            "The data file that this header names is missing.", fix, path, "missing-file"
        ) from None


def _one_voxel_type(header: dict[str, Any]) -> np.dtype:
    """NRRD has some forty names for its types, and pynrrd gives their meaning only by reading a voxel."""
    return nrrd.read_data(header, io.BytesIO(b"0")).dtype


def _spatial_axes(header: dict[str, Any], path: Path) -> list[int]:
    """The file's axes, fastest first, that run through space. The rest count volumes, layers or colours."""
    axes = range(header["dimension"])
    if "space directions" in header:
        directions = header["space directions"]
        spatial = [
            axis for axis in axes if directions[axis] is not None and np.isfinite(directions[axis]).all()
        ]
    else:
        kinds = header.get("kinds", ["domain"] * len(axes))
        spatial = [axis for axis in axes if kinds[axis].lower() in _SPATIAL_KINDS]
    if len(spatial) < 2:
        raise damaged(path, "Its header gives fewer than two axes in space.")
    return spatial[:3]


def _is_colour(header: dict[str, Any], others: list[int], volumes: np.ndarray) -> bool:
    if len(others) != 1 or "kinds" not in header or len(volumes) not in (3, 4):
        return False
    kind = header["kinds"][others[0]].lower()
    # ITK and 3D Slicer save a photograph's channels as a vector.
    return volumes.dtype == np.uint8 and (
        kind in _COLOUR_KINDS or (kind == "vector" and volumes.shape[1] == 1)
    )


def _grid(header: dict[str, Any], spatial: list[int], shape: tuple[int, ...], path: Path) -> Grid:
    if "space directions" not in header:
        steps = (
            [abs(float(header["spacings"][axis])) for axis in spatial] if "spacings" in header else [math.nan]
        )
        return unplaced_grid(shape, steps if all(step > 0 for step in steps) else None)
    affine = np.zeros((4, 4))
    for column, axis in enumerate(spatial):
        direction = header["space directions"][axis][:3]
        affine[: len(direction), column] = direction
    origin = header.get("space origin", np.zeros(3))[:3]
    affine[: len(origin), 3] = origin
    signs = _SIGNS_TO_LPS.get(header.get("space", "").lower().removesuffix("-time"), (1, 1, 1))
    affine[:3] *= np.array(signs)[:, None] * _MM_PER_UNIT.get(header.get("space units", ["mm"])[0], 1.0)
    affine[3, 3] = 1.0
    return placed_grid(shape, affine, path)
