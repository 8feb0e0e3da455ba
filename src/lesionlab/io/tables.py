"""Read a table as people and spreadsheets save it."""

from __future__ import annotations

import io
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.errors import InputError, require, suggest
from lesionlab.io.files import reading
from lesionlab.io.limits import MAX_COLUMNS
from lesionlab.io.numbers import decimal_mark, number_share
from lesionlab.io.sheets import Rows, check_size, read_content, text_rows, value_text, workbook_sheets

# "None" and "-" can be classes, so they are gaps only among numbers.
_GAPS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"})
_ROWS_SEARCHED_FOR_HEADINGS = 40
_UNIT = re.compile(r"[(\[].*[)\]]|(\D{1,10}[23]?)?")
_TOTAL_WORDS = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


def read_table(path: str | Path, *, expect: Iterable[str] = ()) -> pd.DataFrame:
    """A CSV, TSV, XLSX or Parquet table, gzipped or not, as text with NaN for gaps.

    Titles above the headings, empty rows and repeated heading rows are dropped. `expect` holds headings
    that help to find the heading row and, in a workbook, the sheet.
    """
    path = Path(path)
    expected = {heading_key(name) for name in expect}
    content = read_content(path)
    if content.startswith(b"PAR1"):
        return _read_parquet(content, path)
    if content.startswith(b"PK"):
        name, rows, others = _choose_sheet(workbook_sheets(content, path), expected)
        frame = _to_frame(rows, expected, path)
        frame.attrs["sheet"] = name if others else ""
        return frame
    rows = text_rows(content, path)
    if not content.endswith((b"\n", b"\r")):
        _refuse_cut_short(rows, path)
    return _to_frame(rows, expected, path)


@lru_cache(maxsize=MAX_COLUMNS)
def heading_key(heading: object) -> str:
    """A heading without its letter case, spaces and joining marks."""
    return re.sub(r"[\s_.:*-]+", "", unicodedata.normalize("NFKC", str(heading))).casefold()


def find_column(frame: pd.DataFrame, name: str) -> str | None:
    """The column of that name. An exact spelling wins over another letter case or spacing."""
    if name in frame.columns:
        return name
    wanted = heading_key(name)
    found = [heading for heading in frame.columns.tolist() if heading_key(heading) == wanted]
    found = [h for h in found if str(h).strip().casefold() == name.strip().casefold()] or found
    if len(found) > 1:
        problem = f"Columns '{found[0]}' and '{found[1]}' could both be '{name}'."
        raise InputError(problem, "Rename one, or give its exact spelling.", kind="bad-table")
    return found[0] if found else None


def require_column(frame: pd.DataFrame, name: str, file: str | Path = "") -> str:
    heading = find_column(frame, name)
    if heading is None:
        fix = suggest(name, map(str, frame.columns))
        raise InputError(f"The table has no column '{name}'.", fix, file, "missing-column")
    return heading


def as_text(column: pd.Series) -> pd.Series:
    """Any column as trimmed text, with NaN for gaps. The number 7.0 becomes `7`."""
    cells = [np.nan if pd.isna(cell) else value_text(cell) or np.nan for cell in column.tolist()]
    return pd.Series(cells, index=column.index, name=column.name, dtype=object)


def label_key(label: str) -> str:
    """What two spellings of one class share."""
    return unicodedata.normalize("NFKC", re.sub(r"(?<=[^\W\d])\.$", "", _plain(label))).casefold()


def _plain(label: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", label).split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def tidy_labels(column: pd.Series) -> pd.Series:
    """One spelling for each class: `Benign ` and `benign`, or `1.0` and `1`, become the commoner one."""
    text = as_text(column)
    counts = Counter(text.dropna())
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        spellings[label_key(label)][_plain(label)] += count
    best = {key: max(seen, key=lambda label: (seen[label], label)) for key, seen in spellings.items()}
    return text.map({label: best[label_key(label)] for label in counts}).astype(object)


def _read_parquet(content: bytes, path: Path) -> pd.DataFrame:
    parquet = require("pyarrow.parquet", extra="parquet")
    with reading(path, ValueError):
        file = parquet.ParquetFile(io.BytesIO(content))
        check_size(file.metadata.num_rows, file.metadata.num_columns, path)
        frame = file.read().to_pandas()
    frame = frame.reset_index(drop=not any(frame.index.names))
    return pd.DataFrame({str(heading): as_text(column) for heading, column in frame.items()}, dtype=object)


def _choose_sheet(sheets: Iterable[tuple[str, Rows]], expected: set[str]) -> tuple[str, Rows, bool]:
    """The first sheet with the most expected headings, and whether others hold anything."""
    filled = [(name, rows) for name, rows in sheets if any(map(any, rows))] or [("", [])]

    def fit(sheet: tuple[str, Rows]) -> tuple[int, bool]:
        top = [row for row in sheet[1] if any(row)][:_ROWS_SEARCHED_FOR_HEADINGS]
        matches = max((_matches(row, expected) for row in top), default=0)
        return matches, len(top) > 2 and max(map(_filled, top)) > 1

    return *max(filled, key=fit), len(filled) > 1


def _filled(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _matches(row: Sequence[str], expected: set[str]) -> int:
    return len(expected.intersection(map(heading_key, row[:200] + row[200:][-200:]))) if expected else 0  # type: ignore[operator]


def _heading_row(rows: Rows, expected: set[str]) -> int:
    """The first row with the most expected headings; else the first that is about as full as the data."""
    top = rows[:_ROWS_SEARCHED_FOR_HEADINGS]
    usual = sorted(map(_filled, top))[len(top) // 2]
    wide = [index for index, row in enumerate(top) if _filled(row) > usual / 2]
    full = next(index for index in wide if _filled(top[index]) >= min(0.75 * usual, max(usual - 1, 2)))
    best = max(wide, key=lambda index: _matches(top[index], expected))
    # One match below a full row is more likely a value, such as `image` in a column of types.
    matches = _matches(top[best], expected)
    return (
        best
        if matches > 1 or (matches and _filled(top[best]) > _filled(top[full])) or (best < full and matches)
        else full
    )


def _refuse_cut_short(rows: Rows, path: Path) -> None:
    widths = [len(row) for row in rows[-20:] if any(row)]
    if len(widths) > 2 and len(set(widths[:-1])) == 1 and 1 < widths[-1] < widths[0]:
        problem = f"The last row has {widths[-1]} of {widths[0]} cells, so the file seems cut short."
        raise InputError(problem, "Copy or save the table again, or complete that row.", path, "bad-table")


def _to_frame(all_rows: Rows, expected: set[str], path: Path) -> pd.DataFrame:
    numbered = [(number, row) for number, row in enumerate(all_rows, 1) if any(row)]
    if len(numbered) < 2:
        fix = "Give a row of headings, then one row a case."
        raise InputError("The table has no rows below its headings.", fix, path, "bad-table")
    start = _heading_row([row for _, row in numbered[:_ROWS_SEARCHED_FOR_HEADINGS]], expected)
    headings = numbered[start][1]
    body = [(number, row) for number, row in numbered[start + 1 :] if row != headings]
    openings = Counter(next(filter(None, row)) for _, row in body)
    body = [(number, row) for number, row in body if not _is_remark(row, len(headings), openings)]
    body = body[1:] if _has_units_row([row for _, row in body[:6]]) else body
    if body and all(len(row) == len(headings) + 1 for _, row in body) and all(row[-1] for _, row in body):
        headings = _with_row_names(headings, [row for _, row in body])
    width = len(headings)
    cells = np.full((len(body), width), np.nan, dtype=object)
    for index, (number, row) in enumerate(body):
        if any(row[width:]):
            problem = f"Line {number} has {len(row)} cells, but there are {width} headings."
            fix = "Put quotation marks round any value that holds the separator, or add the missing heading."
            raise InputError(problem, fix, path, "bad-table")
        has_gaps = not _GAPS.isdisjoint(row)
        cells[index, : len(row)] = ([np.nan if cell in _GAPS else cell for cell in row] if has_gaps else row)[
            :width
        ]
    kept = [index for index, heading in enumerate(headings) if heading or not pd.isna(cells[:, index]).all()]
    names = _unique_headings([headings[index] for index in kept], expected, path)
    cells = cells if len(kept) == width else cells[:, kept]
    frame = pd.DataFrame(cells, columns=pd.Index(names, dtype=object), dtype=object, copy=False)
    sample = itertools.islice(itertools.chain.from_iterable(row for _, row in body), 5_000)
    frame.attrs["decimal"] = decimal_mark(sample)
    return frame


def _is_remark(row: Sequence[str], width: int, openings: Counter[str]) -> bool:
    """A comment line, or a row of totals, which is known by its first word and its gaps."""
    first = next(cell for cell in row if cell)
    if first.startswith(("# ", "```")) and _filled(row) < width:
        return True
    # On several rows, `average` is a grade or a class.
    is_summary = _TOTAL_WORDS.fullmatch(first) and (openings[first] == 1 or "total" in first.lower())
    return bool(is_summary) and _filled(row) < width


def _has_units_row(top: Rows) -> bool:
    """Whether the first row gives units: no number in it, and a short word above a column of numbers."""
    if len(top) < 3 or not all(_UNIT.fullmatch(cell) for cell in top[0]) or re.match(r"\w", top[0][0]):
        return False
    columns = (np.array(column, dtype=object) for column in zip(*top, strict=False))
    return any(cells[0] and cells[1] and number_share(cells[1:]) == 1 for cells in columns)


def _with_row_names(headings: list[str], rows: Rows) -> list[str]:
    """R leaves out the heading above its row numbers. Any other surplus cell is refused further on."""
    firsts = [row[0] for row in rows]
    are_numbers = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
    has_id = any("id" in heading_key(heading) for heading in headings[:1])
    seconds_are_ids = len({row[1] for row in rows}) == len(rows)
    return ["", *headings] if are_numbers and (not has_id or seconds_are_ids) else headings


def _unique_headings(headings: Sequence[str], expected: set[str], path: Path) -> list[str]:
    names, seen = [], Counter[str]()
    for index, heading in enumerate(headings):
        name = " ".join(heading.split()) or f"Unnamed: {index}"
        seen[name] += 1
        if seen[name] > 1 and heading_key(name) in expected:
            raise InputError(f"Two columns are headed '{name}'.", "Rename or remove one.", path, "bad-table")
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
