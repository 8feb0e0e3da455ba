"""Write tables and images whole or not at all."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lesionlab.core.errors import InputError, require
from lesionlab.core.images import Grid
from lesionlab.core.progress import log
from lesionlab.io.voxels import RAS_TO_LPS

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")
# What XML or UTF-8 cannot hold, or a reader would take for the end of a row or of the text.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
# Text that a spreadsheet would run. A quote is put before it, and taken off again by `read_table`.
FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_CELLS_AT_ONCE = 500_000
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_575, 16_384


def safe_name(case_id: str) -> str:
    """A file name for an id, on any system. An id that is already safe stays as it is.

    Any other gets a digest after `~`, which no safe id holds. A cohort's ids never differ by letter case
    alone, so their names stay apart on disks that ignore it.
    """
    is_safe = re.fullmatch(r"\w([\w. -]{0,98}[\w-])?", case_id, re.ASCII) and not _WINDOWS_DEVICE.match(
        case_id
    )
    return case_id if is_safe else _with_digest(case_id)


def _with_digest(case_id: str) -> str:
    digest = hashlib.sha256(case_id.encode("utf-8", "surrogatepass")).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', case_id)[:60]}~{digest}"


def refuse_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse if any output is one of the inputs, under whatever name."""
    existing = {_identity(path): path for path in outputs if path.is_file()}
    for path in inputs if existing else ():
        if os.path.isfile(path) and _identity(path) in existing:  # noqa: PTH113 - never raises
            problem = "The output would overwrite this input."
            raise InputError(problem, "Choose another place with -o.", path, "overwrites-input")


def _identity(path: Path) -> tuple[int, int] | Path:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block succeeds."""
    with _staged(Path(path)) as temporary:
        yield temporary
        _put_in_place(temporary, Path(path))


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    if path.is_dir():
        raise InputError("The output is a folder, but a file is needed.", "Name a file.", path, "unwritable")
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
    except OSError as error:
        fix = "Choose a folder that you may write to."
        raise InputError(
            f"The output cannot be written: {error.strerror}.", fix, path, "unwritable"
        ) from error
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def _put_in_place(temporary: Path, path: Path) -> Path:
    """Windows cannot replace a file that is open in Excel, so the work is then kept beside it."""
    try:
        return temporary.replace(path)
    except PermissionError:
        name, dot, suffix = path.name.partition(".")
        spares = (path.with_name(f"{name} ({number}){dot}{suffix}") for number in itertools.count(2))
        spare = temporary.replace(next(spare for spare in spares if not spare.exists()))
        log.warning("%s is open in another program, so the new one is saved as %s.", path, spare.name)
        return spare


def check_table_path(path: Path) -> str:
    """The suffix of a table to write. Call it before long work, so that a wrong name is refused at once."""
    suffix = next((end for end in TABLE_SUFFIXES if path.name.lower().endswith(end)), None)
    if suffix is None:
        fix = f"End its name with one of: {', '.join(TABLE_SUFFIXES)}."
        raise InputError("The output's name does not say what kind of table to write.", fix, path)
    if suffix == ".parquet":
        require("pyarrow", extra="parquet")
    return suffix


def write_table(frame: pd.DataFrame, path: str | Path) -> Path:
    """Write a frame without its index, in the format that the suffix names, and return where it went."""
    path = Path(path)
    suffix = check_table_path(path)
    if suffix == ".xlsx" and (len(frame) > _EXCEL_ROWS or frame.shape[1] > _EXCEL_COLUMNS):
        path, suffix = path.with_name(f"{path.name}.csv"), ".csv"
        log.warning("The table is too large for Excel, so it is saved as %s.", path.name)
    with _staged(path) as temporary:
        if suffix == ".parquet":
            frame.to_parquet(temporary, index=False)
        elif suffix == ".xlsx":
            _write_workbook(frame, temporary)
        else:
            _write_text(frame, temporary, "\t" if ".tsv" in suffix else ",")
        return _put_in_place(temporary, path)


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = _UNWRITABLE.sub(" ", cell)
    is_formula = FORMULA_START.match(text.lstrip(" ")) and not _PLAIN_NUMBER.fullmatch(text)
    return f"'{text.lstrip(' ')}" if is_formula else text


def _write_text(frame: pd.DataFrame, path: Path, separator: str) -> None:
    import csv
    import gzip

    text_columns = [index for index, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    # Excel takes a file for UTF-8 only by its byte-order mark, which plain ASCII is better without.
    texts = itertools.chain(frame.columns, *(frame.iloc[:, index] for index in text_columns))
    encoding = "utf-8" if all(str(text).isascii() for text in texts) else "utf-8-sig"
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerow(map(_as_text, frame.columns))
        for row in _rows(frame):
            for index in text_columns:
                row[index] = _as_text(row[index])
            writer.writerow(row)


def _rows(frame: pd.DataFrame) -> Iterator[list[object]]:
    """A block at a time: as Python objects, a whole table takes five times its own memory."""
    step = max(1, _CELLS_AT_ONCE // max(frame.shape[1], 1))
    for start in range(0, len(frame), step):
        block = frame.iloc[start : start + step]
        cells = block.to_numpy(dtype=object, copy=True)
        cells[block.isna().to_numpy(dtype=bool)] = None
        yield from cells.tolist()


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "B2"

    def to_cell(value: object) -> object:
        if value is None or isinstance(value, int):
            return value
        # openpyxl would round a float to 16 digits, and take text that starts with = for a formula.
        cell = WriteOnlyCell(sheet, _UNWRITABLE.sub(" ", str(value)))
        cell.data_type = "n" if isinstance(value, float) and np.isfinite(value) else "s"
        return cell

    for row in [list(frame.columns), *_rows(frame)]:
        sheet.append([to_cell(value) for value in row])
    book.save(path)


def write_image(data: np.ndarray, grid: Grid, path: str | Path) -> None:
    """Write voxels as NIfTI, NRRD or PNG. A boolean mask is saved as 0 and 1, or in a PNG as 0 and 255."""
    path = Path(path)
    name = path.name.lower()
    if data.dtype == bool:
        data = data.astype(np.uint8) * np.uint8(255 if name.endswith(".png") else 1)
    affine = grid.affine[:, [2, 1, 0, 3]]
    with atomic(path) as temporary:
        if name.endswith((".nii", ".nii.gz")) and data.ndim == 3:
            _write_nifti(data, affine, temporary)
        elif name.endswith(".nrrd") and data.ndim == 3:
            import nrrd

            geometry = {"space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
            header = {"space": "left-posterior-superior", "kinds": ["domain"] * 3, **geometry}
            nrrd.write(str(temporary), data, header, compression_level=1, index_order="C")
        elif name.endswith(".png") and len(data) == 1 and data.dtype in (np.uint8, np.uint16):
            from PIL import Image as Pillow

            Pillow.fromarray(data[0]).save(temporary, compress_level=3)
        else:
            fix = "Use .nii.gz or .nrrd for grey values, and .png for a picture of 8 or 16 bits."
            raise InputError("This image cannot be saved in that format.", fix, path)


def _write_nifti(data: np.ndarray, affine: np.ndarray, path: Path) -> None:
    import nibabel

    image = nibabel.Nifti1Image(data.T, RAS_TO_LPS @ affine, dtype=data.dtype)
    image.set_qform(image.affine, "scanner")
    image.set_sform(image.affine, "scanner")
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)
