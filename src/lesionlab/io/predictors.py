"""Which of a table's columns may predict the label, and which only pretend to."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding
from lesionlab.io.headings import is_identifier, is_measured, is_row_index, words
from lesionlab.io.numbers import number_share, parse_numbers, plain_numbers, to_numbers
from lesionlab.io.tables import tidy_labels

_NEVER_FEATURES = re.compile(
    r"(.*_)?diagnostics_.*|use[ _](series|volume|segment).*|label|group|site|split|spacing", re.I
)
_DATE_OR_CONTACT = re.compile(r"(.+ )?(date|dob|birthdate|birthday|(tele)?phone|postcode|zip code)( .+)?")
# Under this many cases, a column may count them or match their labels by chance.
_ENOUGH_CASES = 12
_MOST_CATEGORIES = 12
_SUSPECT_AUC = 0.99
_BY_CHANCE = 1e-6


def read_clinical(column: pd.Series) -> pd.Series:
    """Numbers where the column holds numbers, else categories. Stages such as 1, 2, 3a are categories."""
    if column.dtype.kind in "biuf":
        values = column.astype(float)
    else:
        cells, categories = column.to_numpy(dtype=object), tidy_labels(column)
        is_stage = categories.dropna().str.fullmatch(r"\d{1,2}[a-dA-D+]?|\D+").all()
        is_plain = plain_numbers(cells, "") is not None
        has_letters = categories.dropna().str.fullmatch(r"\d{1,2}[a-dA-D+]").any()
        share = number_share(cells)
        is_category = is_stage and (has_letters or share < 1) and categories.nunique() <= _MOST_CATEGORIES
        if not is_plain and (share < 0.5 or is_category):
            return categories
        values = to_numbers(column)
    return values.where(np.isfinite(values))


def read_features(
    frame: pd.DataFrame, skip: set[str], *, keep_empty: bool
) -> tuple[pd.DataFrame, list[Finding]]:
    """A feature table's columns of numbers, without identifiers and row indexes."""
    headings = [h for h in frame.columns if h not in skip and not _NEVER_FEATURES.fullmatch(h)]
    columns = _number_columns(frame, headings)
    empty = {h for h, values in columns.items() if not is_measured(h) and np.isnan(values).all()}
    counters = [h for h, values in columns.items() if h not in empty and _identifies_rows(h, values)]
    dropped = set(counters) | (set() if keep_empty else empty)
    kept = [heading for heading in columns if heading not in dropped]
    values = np.array([columns[heading] for heading in kept]).reshape(len(kept), len(frame)).T
    findings = []
    if counters:
        problem = f"{_quoted(counters)} numbers the rows or identifies the cases, so it is not a feature."
        findings.append(Finding("note", "identifier-column", problem, "To use it, name it with --clinical."))
    if infinite := np.count_nonzero(np.isinf(values)):
        values[np.isinf(values)] = np.nan
        findings.append(Finding("warning", "infinite-values", f"{infinite:,} infinite values count as gaps."))
    return pd.DataFrame(values, columns=kept), findings


def _number_columns(frame: pd.DataFrame, headings: Sequence[str]) -> dict[str, np.ndarray]:
    mark = frame.attrs.get("decimal", "")
    chosen = frame[list(headings)]
    if all(dtype.kind in "biuf" for dtype in chosen.dtypes):
        return dict(zip(headings, chosen.to_numpy(dtype=float, na_value=np.nan).T, strict=True))
    table = chosen.to_numpy(dtype=object)
    # A program's own table is all numbers, and its cells lie in memory row by row.
    rows = list(takewhile(lambda row: row is not None, (plain_numbers(row, mark) for row in table)))
    if len(rows) == len(table):
        return dict(zip(headings, np.stack(rows, axis=1), strict=True))  # type: ignore[arg-type]
    columns = {}
    for heading, cells in zip(headings, table.T, strict=True):
        values = plain_numbers(cells, mark)
        # A stray word among numbers is refused by name; a column of words or codes is simply no feature.
        if values is None and number_share(cells) > 0.5 and not _is_code(heading, cells):
            values = parse_numbers(cells, heading, mark)
        if values is not None:
            columns[heading] = values
    return columns


def _is_code(heading: str, cells: np.ndarray) -> bool:
    if is_measured(heading):
        return False
    column = pd.Series(cells, dtype=object, name=heading)
    is_date = "date" in words(heading).split()
    is_stage = column.nunique() <= _MOST_CATEGORIES and column.astype(str).str.fullmatch(r"\d[a-dA-D+]").any()
    return is_date or is_identifier(heading) or bool(is_stage)


def _identifies_rows(heading: str, values: np.ndarray) -> bool:
    filled = values[np.isfinite(values)]
    if (filled != np.round(filled)).any() or is_measured(heading):
        return False
    if is_row_index(heading) or is_identifier(heading) or _DATE_OR_CONTACT.fullmatch(words(heading)):
        return True
    if len(filled) < _ENOUGH_CASES:
        return False
    # An index that was filtered still only rises, and one that was shuffled still has every number once.
    steps = np.diff(filled)
    return bool(((steps > 0).all() and np.median(steps) <= 3) or (np.diff(np.sort(filled)) == 1).all())


def _quoted(headings: Sequence[str]) -> str:
    more = f" (like {len(headings) - 1} more: {', '.join(headings[1:8])})" if len(headings) > 1 else ""
    return f"Column '{headings[0]}'{more}"


def find_giveaways(numbers: pd.DataFrame, labels: np.ndarray) -> tuple[list[str], list[Finding]]:
    """The columns that are the label under another name, and findings on those and on other suspects."""
    classes, codes = np.unique(labels, return_inverse=True)
    if len(labels) < _ENOUGH_CASES or len(classes) < 2 or numbers.empty:
        return [], []
    values = numbers.to_numpy()
    few_values = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) < min(
        _MOST_CATEGORIES, len(labels) / 4
    )
    copies = [
        heading
        for heading, column in zip(numbers.columns[few_values], values.T[few_values], strict=True)
        if not is_measured(heading) and _is_copy(column, codes)
    ]
    suspects = [
        h for h in numbers.columns[_separates(values, codes)] if h not in copies and not is_measured(h)
    ]
    findings = []
    if copies:
        problem = f"{_quoted(copies)} gives the label away, so it is not a feature."
        fix = "If it is truly known before the diagnosis, name it with --clinical."
        findings.append(Finding("warning", "label-giveaway", problem, fix))
    if suspects:
        problem = (
            f"{_quoted(suspects)} tells the classes apart almost perfectly by itself, "
            "so it may give the label away."
        )
        findings.append(
            Finding(
                "warning", "label-giveaway", problem, "Remove it unless it is known before the diagnosis."
            )
        )
    return copies, findings


def _is_copy(column: np.ndarray, codes: np.ndarray) -> bool:
    """Whether each of the column's values, and its gap, stands for one class."""
    _, levels = np.unique(column, return_inverse=True)
    return len(set(zip(levels.tolist(), codes.tolist(), strict=True))) == levels.max() + 1


def _separates(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Which columns have a one-against-rest AUC near 0 or 1, beyond what chance gives among so many."""
    ranks = pd.DataFrame(values).rank().to_numpy()
    is_filled = ~np.isnan(ranks)
    found = np.zeros(values.shape[1], dtype=bool)
    for code in range(codes.max() + 1):
        inside, outside = is_filled[codes == code].sum(axis=0), is_filled[codes != code].sum(axis=0)
        pairs = np.maximum(inside * outside, 1)
        auc = (np.nansum(ranks[codes == code], axis=0) - inside * (inside + 1) / 2) / pairs
        is_enough = (np.minimum(inside, outside) >= 5) & (pairs >= 8 * math.log(100 * values.shape[1]))
        found |= is_enough & (np.abs(auc - 0.5) >= _SUSPECT_AUC - 0.5)
    return found


def check_clinical(column: pd.Series, labels: np.ndarray) -> list[Finding]:
    """Flag a named predictor that gives the label away, as `follow_up` does among ways of diagnosing."""
    fix = "Leave it out of --clinical unless it is known before the diagnosis."
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        return []
    if column.dtype.kind == "f" and _separates(column.to_numpy()[:, None], codes)[0]:
        problem = (
            f"Column '{column.name}' tells the classes apart almost perfectly, so it may give the label away."
        )
        return [Finding("warning", "label-giveaway", problem, fix)]
    shares = np.bincount(codes) / len(codes)
    for value, found in pd.Series(codes).groupby(column.to_numpy(), dropna=False, sort=False):
        code = found.iloc[0]
        if (
            len(found) >= 0.1 * len(codes)
            and (found == code).all()
            and shares[code] ** len(found) < _BY_CHANCE
        ):
            what = "is empty" if pd.isna(value) else f"is '{value}'"
            problem = (
                f"Column '{column.name}' may give the label away: "
                f"all {len(found):,} cases in which it {what} are '{classes[code]}'."
            )
            return [Finding("warning", "label-giveaway", problem, fix)]
    return []
