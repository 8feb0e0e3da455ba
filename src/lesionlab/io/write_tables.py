"""Write tables, with users' text kept as text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from lesionlab.core.errors import InputError, require
from lesionlab.core.progress import log
from lesionlab.io.write import put_in_place, staged

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")
# What XML or UTF-8 cannot hold, or a reader would take for the end of a row or of the text.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
# Text that a spreadsheet would run. A quote is put before it, and taken off again by `read_table`.
FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")
_CELLS_AT_ONCE = 100_000
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_575, 16_384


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
    with staged(path) as temporary:
        if suffix == ".parquet":
            frame.to_parquet(temporary, index=False)
        elif suffix == ".xlsx":
            _write_workbook(frame, temporary)
        else:
            _write_text(frame, temporary, "\t" if ".tsv" in suffix else ",")
        return put_in_place(temporary, path)


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = _UNWRITABLE.sub(" ", cell)
    is_formula = FORMULA_START.match(text.lstrip(" ")) and not _PLAIN_NUMBER.fullmatch(text)
    return f"'{text.lstrip(' ')}" if is_formula else text


def _write_text(frame: pd.DataFrame, path: Path, separator: str) -> None:
    import gzip

    dtypes = list(frame.dtypes)
    text_columns = [index for index, dtype in enumerate(dtypes) if dtype.kind not in "biuf"]
    # Excel takes a file for UTF-8 only by its byte-order mark, which plain ASCII is better without.
    texts = itertools.chain(frame.columns, *(frame.iloc[:, index] for index in text_columns))
    encoding = "utf-8" if all(str(text).isascii() for text in texts) else "utf-8-sig"
    # The floats that end each row, which are nearly all of a feature table, need no quoting.
    cut = 1 + max((index for index, dtype in enumerate(dtypes) if dtype != np.float64), default=0)
    opener, line_of = gzip.open if path.suffix.lower() == ".gz" else open, _line_maker(separator)
    with opener(path, "wt", encoding=encoding, newline="") as file:
        file.write(line_of(map(_as_text, frame.columns)) + "\n")
        floats = _float_lines(frame.iloc[:, cut:], separator)
        for row, ending in zip(_rows(frame.iloc[:, :cut]), floats, strict=True):
            for index in text_columns:
                row[index] = _as_text(row[index])
            file.write(f"{line_of(row)}{ending}\n")


def _line_maker(separator: str) -> Callable[[Iterable[object]], str]:
    import csv

    # `writerow` returns what its file's `write` does.
    lines = SimpleNamespace(write=lambda line: line[:-1])
    return csv.writer(lines, delimiter=separator, lineterminator="\n").writerow


def _float_lines(frame: pd.DataFrame, separator: str) -> Iterator[str]:
    """Each row, with a separator before each number. JSON gives Python's digits in a tenth of the time."""
    from pydantic_core import to_json

    for block in _blocks(frame):
        for row in block.to_numpy(dtype=float).tolist():
            cells = to_json(row, inf_nan_mode="constants")[1:-1].decode()
            cells = cells.replace("NaN", "").replace("Infinity", "inf").replace(",", separator)
            yield separator + cells if row else ""


def _blocks(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """As Python objects, a whole table would take five times its own memory."""
    step = max(1, _CELLS_AT_ONCE // max(frame.shape[1], 1))
    return (frame.iloc[start : start + step] for start in range(0, len(frame), step))


def _rows(frame: pd.DataFrame) -> Iterator[list[object]]:
    for block in _blocks(frame):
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

    for row in itertools.chain([list(frame.columns)], _rows(frame)):
        sheet.append([to_cell(value) for value in row])
    book.save(path)
