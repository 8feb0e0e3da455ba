"""NIfTI-1 and NIfTI-2, as one file or a .hdr/.img pair, gzipped or not.

The header is a fixed record, so it is read here: importing nibabel takes longer than reading and measuring
a whole CT. The tests hold this reader to nibabel's answers.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Literal

import numpy as np

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Grid
from lesionlab.io.files import GZIP_MAGIC, damaged, gunzip, read_start, reading
from lesionlab.io.limits import check_volume
from lesionlab.io.voxels import RAS_TO_LPS, Stored, drop_equal_channels, placed_grid, rescale, unplaced_grid

# Each field's type and offset, in NIfTI-1 and in NIfTI-2.
_FIELDS = {
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "offset": (("f4", 108), ("i8", 168)),
    "scale": (("2f4", 112), ("2f8", 176)),
    "units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quaternion": (("6f4", 256), ("6f8", 352)),
    "sform": (("12f4", 280), ("12f8", 400)),
    "magic": (("S3", 344), ("S3", 4)),
}
_TYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_COLOUR_CHANNELS = {128: 3, 2304: 4}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_MAX_HEADER_BYTES = 100_000_000


def read_nifti(path: Path) -> Stored:
    is_pair_data = path.name.lower().endswith((".img", ".img.gz"))
    header, order = _read_header(_partner(path, ".hdr") if is_pair_data else path)
    is_one_file = header["magic"] in (b"n+1", b"n+2")
    data_path = path if is_one_file or is_pair_data else _partner(path, ".img")
    shape = _shape(header, path)
    offset = float(header["offset"])
    if not 0 <= offset <= _MAX_HEADER_BYTES:
        raise damaged(path)
    if is_one_file:
        offset = max(offset, 352 if header["magic"] == b"n+1" else 544)

    code = int(header["datatype"])
    if code in _COLOUR_CHANNELS:
        pixels = _read_voxels(data_path, (*shape, _COLOUR_CHANNELS[code]), np.dtype("u1"), int(offset))
        volumes = drop_equal_channels(pixels)
    elif code in _TYPES:
        volumes = _read_voxels(data_path, shape, np.dtype(order + _TYPES[code]), int(offset))
        slope, intercept = header["scale"].tolist()
        if slope and math.isfinite(slope):
            volumes = rescale(volumes, slope, intercept if math.isfinite(intercept) else 0.0)
    else:
        fix = "Save the magnitude as whole or floating-point numbers."
        raise InputError("Its voxels are complex or of an unknown type.", fix, path, "unsupported-file")
    grid, findings = _geometry(header, shape[1:], path)
    return Stored(volumes, grid, findings=findings)


def _partner(path: Path, suffix: str) -> Path:
    base = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    names = (suffix, suffix.upper(), f"{suffix}.gz")
    found = next((base.with_suffix(name) for name in names if base.with_suffix(name).exists()), None)
    if found is None:
        fix = "Keep the .hdr and .img files together, under one name."
        raise InputError(f"Its {suffix} file is missing.", fix, path, "missing-file")
    return found


def _read_header(path: Path) -> tuple[np.void, str]:
    start = read_start(path)
    order: Literal["<", ">"] = "<" if int.from_bytes(start[:4], "little") in (348, 540) else ">"
    size = int.from_bytes(start[:4], "little" if order == "<" else "big")
    if size not in (348, 540) or len(start) < size:
        raise damaged(path)
    formats, offsets = zip(*(versions[size == 540] for versions in _FIELDS.values()), strict=True)
    record = np.dtype({"names": list(_FIELDS), "formats": formats, "offsets": offsets, "itemsize": size})
    return np.frombuffer(start, record.newbyteorder(order), 1)[0], order


def _shape(header: np.void, path: Path) -> tuple[int, ...]:
    count, *lengths = header["dim"].tolist()
    if not 1 <= count <= 7 or min(lengths[:count]) < 1:
        raise damaged(path)
    columns, rows, slices, *others = lengths[:count] + [1] * (7 - count)
    return math.prod(others), slices, rows, columns


def _read_voxels(path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int) -> np.ndarray:
    size = offset + check_volume(shape, dtype.itemsize, path)
    with reading(path), path.open("rb") as file:
        is_packed = file.read(2) == GZIP_MAGIC and (offset > 0 or path.suffix.lower() == ".gz")
        file.seek(0)
        if is_packed:
            return np.frombuffer(gunzip(file.read(), size, path), dtype, math.prod(shape), offset).reshape(
                shape
            )
        if path.stat().st_size < size:
            raise damaged(path)
        return np.fromfile(file, dtype, math.prod(shape), offset=offset).reshape(shape)


def _geometry(header: np.void, shape: tuple[int, ...], path: Path) -> tuple[Grid, tuple[Finding, ...]]:
    """The sform where there is one, then the qform. Analyze files, which have no magic, have neither."""
    is_nifti = header["magic"] in (b"n+1", b"n+2", b"ni1", b"ni2")
    scale = _MM_PER_UNIT.get(int(header["units"]) & 7, 1.0) if is_nifti else 1.0
    steps = np.abs(header["pixdim"][1:4].astype(float))
    if shape[0] == 1 and not steps[2] > 0:
        steps[2] = 1.0
    forms = []
    if is_nifti and header["sform_code"] > 0:
        forms.append(np.vstack([header["sform"].reshape(3, 4), [0, 0, 0, 1]]))
    if is_nifti and header["qform_code"] > 0:
        forms.append(_qform(header, steps))
    if not forms:
        has_size = np.isfinite(steps).all() and steps.all()
        return unplaced_grid(shape, (steps * scale).tolist() if has_size else None), ()
    grid = placed_grid(shape, np.diag([scale, scale, scale, 1.0]) @ RAS_TO_LPS @ forms[0], path)
    if np.abs(forms[0] - forms[-1]).max() < 0.1:
        return grid, ()
    problem = "The NIfTI header gives two different positions (sform and qform). The sform is used."
    return grid, (Finding("note", "two-positions", problem, file=str(path)),)


def _qform(header: np.void, steps: np.ndarray) -> np.ndarray:
    b, c, d, *origin = header["quaternion"].tolist()
    remainder = 1 - b * b - c * c - d * d
    # Below single precision the remainder is rounding, and its root would tilt a half turn.
    a = math.sqrt(remainder) if remainder > 3e-7 else 0.0
    cross = np.array([[0, -d, c], [d, 0, -b], [-c, b, 0]])
    rotation = np.eye(3) + 2 * (a * cross + cross @ cross) / (a * a + b * b + c * c + d * d)
    affine = np.eye(4)
    affine[:3, :3] = rotation * steps * [1, 1, -1 if header["pixdim"][0] < 0 else 1]
    affine[:3, 3] = origin
    return affine
