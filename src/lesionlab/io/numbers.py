"""Numbers as people write them: decimal commas, thousands marks, units, and words for a gap."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.errors import InputError

_GAP_WORDS = frozenset(
    {
        "",
        "-",
        "--",
        "–",
        "—",
        ".",
        "?",
        "na",
        "n/a",
        "n.a.",
        "n.a",
        "nan",
        "nd",
        "n.d.",
        "none",
        "null",
        "nil",
    }
    | {"missing", "unknown", "unk", "not available", "[not available]", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
_NUMBER = re.compile(
    r"(?P<before>[$€£]?)\s*(?P<digits>[+-]?(?:\d[\d.,]*|[.,]\d+))(?P<power>[eE][+-]?\d+)?\s*"
    r"(?P<unit>%|[$€£]|(?:[^\W\d_]|[°/])+[23]?\.?)?"
)
_DIGIT_SPACER = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_OTHER_MARK = {".": ",", ",": "."}


def decimal_mark(cells: Iterable[str]) -> str:
    """The decimal mark that the cells prove, or "" if they prove neither or both."""
    marks = {_proven_mark(cell) for cell in cells if _is_digits(cell)} - {""}
    return marks.pop() if len(marks) == 1 else ""


def _is_digits(cell: str) -> bool:
    return cell.lstrip("+-").replace(",", "").replace(".", "").isdecimal()


def _proven_mark(digits: str) -> str:
    """1,5 and 1.234,5 and 1.234.567 prove a decimal comma. 1,234 proves nothing."""
    marks = [character for character in digits if character in ".,"]
    if not marks:
        return ""
    last = marks[-1]
    if _GROUPED[last].fullmatch(digits):
        return _OTHER_MARK[last] if len(marks) > 1 else ""
    return last if marks.count(last) == 1 else ""


def to_numbers(column: pd.Series, *, file: str | Path = "") -> pd.Series:
    """A column as floats, with NaN for gaps. A cell that is no number, or could be two, is refused."""
    if column.dtype.kind in "biuf":
        return column.astype(float)
    values = parse_numbers(
        column.to_numpy(dtype=object), str(column.name), column.attrs.get("decimal", ""), file
    )
    return pd.Series(values, index=column.index, name=column.name)


def number_share(cells: np.ndarray) -> float:
    """The share of the filled cells that hold a number. An empty column counts as numbers."""
    filled = [text for text in map(_tidy, cells) if text is not None]
    return sum(_is_number(text) for text in filled) / len(filled) if filled else 1.0


def _is_number(text: str) -> bool:
    match = _NUMBER.fullmatch(text)
    if match is None:
        return text.lower().lstrip("+-") in ("inf", "infinity")
    digits = match["digits"]
    return bool(_proven_mark(digits)) or sum(map(digits.count, ".,")) <= 1


def plain_numbers(cells: np.ndarray, table_mark: str) -> np.ndarray | None:
    """The quick way, for cells that a program wrote; None if any needs a closer look."""
    try:
        values = cells.astype(float)
    except (ValueError, TypeError):
        return None
    text = "".join(map(str, cells.tolist()))
    # Python reads 1_2 as 12, and in a table with decimal commas 1.234 may be a thousand.
    return None if "_" in text or (table_mark == "," and "." in text) else values


def parse_numbers(cells: np.ndarray, heading: str, table_mark: str = "", file: str | Path = "") -> np.ndarray:
    if (values := plain_numbers(cells, table_mark)) is not None:
        return values

    def refuse(row: int, why: str, fix: str) -> InputError:
        return InputError(
            f"Column '{heading}', row {row + 1}: '{cells[row]}' {why}.", fix, file, "bad-number"
        )

    values = np.full(len(cells), np.nan)
    matches = {}
    for row, text in enumerate(map(_tidy, cells)):
        if text is not None and not _is_number(text):
            raise refuse(row, "is not a number", "Write a number there, or leave the cell empty.")
        if text is not None and (match := _NUMBER.fullmatch(text)):
            matches[row] = match
        elif text is not None:
            values[row] = float(text)

    units = {row: (match["before"] + (match["unit"] or "")).lower() for row, match in matches.items()}
    if len(set(units.values())) > 1:
        row = next(row for row, unit in reversed(units.items()) if unit)
        raise refuse(
            row, "has a unit that other rows lack", "Write the whole column in one unit, as numbers."
        )
    column_mark = decimal_mark(match["digits"] for match in matches.values())
    is_mixed = not column_mark and any(_proven_mark(match["digits"]) for match in matches.values())
    for row, match in matches.items():
        digits = match["digits"]
        mark = _proven_mark(digits) or column_mark or ("" if is_mixed else _likely_mark(digits, table_mark))
        if not mark and not digits.lstrip("+-").isdecimal():
            fix = "Write the column without thousands marks, and with one kind of decimal mark."
            raise refuse(row, "could have a decimal mark or a thousands mark", fix)
        mark = mark or "."
        whole = digits.partition(mark)[0]
        if _OTHER_MARK[mark] in digits and not _GROUPED[_OTHER_MARK[mark]].fullmatch(whole):
            raise refuse(row, "is not a number", "Write it without thousands marks.")
        values[row] = float(digits.replace(_OTHER_MARK[mark], "").replace(",", ".") + (match["power"] or ""))
    return values


def _likely_mark(digits: str, table_mark: str) -> str:
    """For 1,234 or 1.234 in a column that proves nothing: the table's mark. Else a point is decimal."""
    return table_mark or ("" if "," in digits else ".")


def _tidy(cell: object) -> str | None:
    if pd.isna(cell):
        return None
    text = unicodedata.normalize("NFKC", str(cell)).strip()
    return None if text.lower() in _GAP_WORDS else _DIGIT_SPACER.sub("", text.replace("−", "-"))
