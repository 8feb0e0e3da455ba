"""The cells of a CSV, TSV or XLSX file, as rows of text."""

from __future__ import annotations

import csv
import datetime
import gzip
import io
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lesionlab.core.errors import InputError
from lesionlab.io.files import GZIP_MAGIC, damaged, reading
from lesionlab.io.limits import MAX_COLUMNS, MAX_ROWS, MAX_TABLE_BYTES, check_limit
from lesionlab.io.write_tables import FORMULA_START

Rows = list[list[str]]

_SEPARATORS = "\t;,|"
_SPLIT_FIX = "Split the table, or remove what the study does not need."
_SAVE_FIX = "In Excel, save it as 'Excel Workbook (.xlsx)' or 'CSV UTF-8'."
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060]")


def read_content(path: Path) -> bytes:
    """A table's bytes, unpacked if it is gzipped."""
    with reading(path):
        check_limit(path.stat().st_size, MAX_TABLE_BYTES, "bytes", _SPLIT_FIX, path)
        content = path.read_bytes()
        if content.startswith(GZIP_MAGIC):
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
                # Measured in a first pass, so that a file over the limit never fills the memory.
                size = stream.seek(MAX_TABLE_BYTES + 1)
                check_limit(size, MAX_TABLE_BYTES, "bytes or more when unpacked", _SPLIT_FIX, path)
            content = gzip.decompress(content)
    if not content.strip():
        raise InputError(
            "The table is empty.", "Give a row of headings, then one row a case.", path, "bad-table"
        )
    return content


def check_size(rows: int, columns: int, path: Path) -> None:
    check_limit(rows, MAX_ROWS, "rows or more", _SPLIT_FIX, path)
    check_limit(columns, MAX_COLUMNS, "columns", _SPLIT_FIX, path)


def text_rows(content: bytes, path: Path) -> Rows:
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        problem = "It is an old Excel file (.xls), or has a password."
        raise InputError(problem, _SAVE_FIX, path, "unsupported-file")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problem = f"It is not a table in UTF-8 text: line {line} is in another encoding."
        raise InputError(problem, _SAVE_FIX, path, "bad-table") from None
    if "\0" in text:
        raise InputError("It is not a table in UTF-8 text.", _SAVE_FIX, path, "bad-table")
    text = text.rstrip("\x1a") if text.isascii() else _INVISIBLE.sub("", text)
    if declared := re.match(r'"?sep=(.)"?[^\r\n]*', text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text[:2_000_000], candidate))
    rows = _parse(text, separator, path)
    return [[_unquoted(cell) for cell in row] for row in rows] if "'" in text or '="' in text else rows


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows a separator cuts to one width, and that width.

    Decimal commas also cut rows evenly, but not the heading row, so the true separator wins by that row.
    """
    try:
        widths = Counter(len(row) for row in itertools.islice(_reader(text, separator), 50) if len(row) > 1)
    except csv.Error:
        return 0, 0
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _parse(text: str, separator: str, path: Path) -> Rows:
    reader = _reader(text, separator)
    rows: Rows = []
    try:
        for row in reader:
            check_size(len(rows), len(row), path)
            rows.append(list(map(str.strip, row)))
            if reader.line_num > len(rows):
                _refuse_open_quote(row, separator, len(rows), path)
    except csv.Error:
        raise _open_quote(len(rows) + 1, path) from None
    return rows


def _refuse_open_quote(row: list[str], separator: str, line: int, path: Path) -> None:
    """A quotation mark that is never closed swallows the rows below it into one cell."""
    for cell in row:
        later_lines = cell.splitlines()[1:]
        if later_lines and all(
            text.count(separator) >= max(len(row) - 1, 2) for text in later_lines[:-1] or later_lines
        ):
            raise _open_quote(line, path)


def _open_quote(line: int, path: Path) -> InputError:
    return InputError(
        f"A quotation mark in row {line} is never closed.", "Close or remove it.", path, "bad-table"
    )


def _unquoted(cell: str) -> str:
    """Undo the two ways of keeping a cell as text in a spreadsheet: '=1+1 and ="007"."""
    if cell.startswith("'") and FORMULA_START.match(cell):
        return cell[1:]
    return cell[2:-1] if re.fullmatch(r'="[^"]*"', cell) else cell


def workbook_sheets(content: bytes, path: Path) -> Iterator[tuple[str, Rows]]:
    """The name and rows of each visible sheet."""
    import zipfile

    import openpyxl

    with (
        reading(path, zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions that it drops.
        archive = zipfile.ZipFile(io.BytesIO(content))
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("It is not an Excel workbook.", _SAVE_FIX, path, "unsupported-file")
        size = sum(member.file_size for member in archive.infolist())
        check_limit(size, MAX_TABLE_BYTES, "bytes when unpacked", _SPLIT_FIX, path)
        # The quick, streaming mode does not see merged cells.
        sheet_files = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        has_merges = any(b"mergeCell " in archive.read(name) for name in sheet_files)
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=not has_merges, data_only=True)
        sheets = [
            (s.title, _sheet_rows(s, has_merges, path)) for s in book.worksheets if s.sheet_state == "visible"
        ]
    if not sheets:
        raise damaged(path, "The workbook has no visible sheet.")
    return iter(sheets)


def _sheet_rows(sheet: Any, has_merges: bool, path: Path) -> Rows:
    if has_merges:
        check_limit(sheet.max_row * sheet.max_column, 50 * MAX_ROWS, "cells", _SPLIT_FIX, path)
    else:
        sheet.reset_dimensions()  # Some programs state a wrong size.
    rows: Rows = []
    for cells in sheet.iter_rows():
        rows.append([_cell_text(cell) for cell in cells])
    for merged in sheet.merged_cells.ranges if has_merges else ():
        # A value merged down a column, such as a patient's number, belongs to each of its rows.
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) if any(row) else [] for row in rows]
    check_size(sum(map(bool, rows)), width, path)
    return rows


def _cell_text(cell: Any) -> str:
    value = cell.value
    # Excel shows 007 by keeping the number 7 with the format 000.
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return _INVISIBLE.sub("", value).strip() if isinstance(value, str) else value_text(value)


def value_text(value: object) -> str:
    """A typed value as a person would write it."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).strip()
