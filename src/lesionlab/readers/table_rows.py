"""The rows of a reads table: found by heading, spelled one way, and checked against each other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.core.text import listed
from lesionlab.io.numbers import to_numbers
from lesionlab.io.tables import find_column, heading_key, label_key, require_column, tidy_labels
from lesionlab.readers.settings import CONFIDENCE_LEVELS

KEYS = ["reader", "case", "condition"]
ANSWERS = ["answer", "first_answer", "model_answer"]
_DIAGNOSES = ["truth", "positive_class", *ANSWERS]
# Each column's own heading, then those that other multi-reader programs use for it.
HEADINGS = {
    "reader": ("reader", "reader_id"),
    "case": ("case", "case_id"),
    "condition": ("condition", "treatment", "modality", "modality_id"),
    "truth": ("truth", "label"),
    "score": ("score", "rating"),
    **{name: (name,) for name in (*ANSWERS, "confidence", "first_confidence", "seconds")},
    "experience": ("experience",),
    "patient": ("patient", "patient_id"),
    "mode": ("mode",),
    "positive_class": ("positive_class",),
}
_CONFIDENCE_WORDS = {
    **{"very low": 1, "low": 2, "medium": 3, "moderate": 3, "high": 4, "very high": 5},
    **{word.lower(): level for level, word in enumerate(CONFIDENCE_LEVELS, 1)},
    **{
        "very unsure": 1,
        "neutral": 3,
        "very sure": 5,
        "not confident": 2,
        "confident": 4,
        "very confident": 5,
    },
}
# What people type for "nothing here". Any of them that is some case's truth stays a class.
_DASHES = frozenset({"-", "--", "–", "—", "."})
_NOT_SHOWN = _DASHES | {"none", "not shown", "hidden"}


def clean_rows(table: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """One row for each read, with every column of `HEADINGS`, and the table's `p_<class>` columns."""
    findings: list[Finding] = []
    rows = _columns(table)
    rows = _without_teaching(rows, findings)
    rows = _keyed(rows)
    rows["truth"] = _one_value_each(rows, "case", "truth")
    rows["patient"] = _one_value_each(rows, "case", "patient")
    rows["experience"] = _one_value_each(rows, "reader", "experience")
    rows = _without_unknown_truth(rows, findings)
    return _without_repeats(rows, findings), findings


def _columns(table: pd.DataFrame) -> pd.DataFrame:
    rows = pd.DataFrame(
        {name: tidy_labels(_column(table, name)) for name in (*KEYS, "experience", "patient", "mode")}
    )
    rows = rows.join(_diagnoses(table))
    rows["score"], rows["seconds"] = (
        _scale_points(_column(table, "score")),
        to_numbers(_column(table, "seconds")),
    )
    for name in ("confidence", "first_confidence"):
        rows[name] = _confidence(_column(table, name))
    known = {heading_key(label) for name in _DIAGNOSES for label in rows[name].dropna().unique()}
    for heading in table.columns:
        if str(heading).lower().startswith("p_") and heading_key(heading[2:]) in known:
            rows[f"p_{heading[2:]}"] = to_numbers(table[heading])
    for name, infinite in np.isinf(rows.select_dtypes("number")).items():
        if infinite.any():
            problem = f"Column '{name}', row {infinite.argmax() + 1}: the number is infinite."
            raise InputError(problem, "Write a number there, or leave the cell empty.", kind="bad-number")
    return rows


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    heading = next(filter(None, (find_column(table, known) for known in HEADINGS[name])), None)
    if heading is None and name in (*KEYS, "truth"):
        heading = require_column(table, name)
    return pd.Series(np.nan, index=table.index, dtype=object) if heading is None else table[heading]


def _diagnoses(table: pd.DataFrame) -> pd.DataFrame:
    """Tidied together, so that an answer is spelled as the truth is. `is_hidden` marks a model not shown."""
    spelled = tidy_labels(pd.concat([_column(table, name) for name in _DIAGNOSES], ignore_index=True))
    rows = pd.DataFrame(
        spelled.to_numpy().reshape(len(_DIAGNOSES), -1).T, table.index, _DIAGNOSES, dtype=object
    )
    for name in ANSWERS:
        gaps = _NOT_SHOWN if name == "model_answer" else _DASHES
        typed = {label for label in rows[name].dropna().unique() if label.casefold() in gaps}
        is_gap = rows[name].isin(typed - set(rows["truth"]))
        rows[name] = rows[name].mask(is_gap)
        if name == "model_answer":
            rows["is_hidden"] = is_gap
    return rows


def _confidence(column: pd.Series) -> pd.Series:
    words = column.dropna().astype(str).str.strip().str.lower()
    words = words[~words.isin(_DASHES)]
    in_words = len(words) and words.isin(_CONFIDENCE_WORDS).all()
    return words.map(_CONFIDENCE_WORDS).astype(float) if in_words else _scale_points(column)


def _scale_points(column: pd.Series) -> pd.Series:
    """Numbers, also with their wording, as survey forms save them: `4 - probably malignant`."""
    points = column.astype(str).str.extract(r"^(\d+)\s*[-–=:.(]\s*[^\W\d]{2}", expand=False)
    return to_numbers(column.mask(points.notna(), points) if points.notna().any() else column)


def _without_teaching(rows: pd.DataFrame, findings: list[Finding]) -> pd.DataFrame:
    teaching = is_teaching(rows)
    if teaching.all() or not teaching.any():
        return rows
    problem = f"{teaching.sum():,} reads from teaching were left out, since the true answers were shown."
    findings.append(Finding("note", "teaching-reads", problem))
    return rows[~teaching].copy()


def is_teaching(rows: pd.DataFrame) -> pd.Series:
    return rows["mode"].isin(["teaching", "Teaching", "TEACHING"])


def has_response(rows: pd.DataFrame) -> pd.Series:
    return rows[["answer", "score", *rows.filter(regex="^p_")]].notna().any(axis=1)


def _keyed(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop footnotes and the like, and refuse a read that cannot be placed."""
    unplaced = rows[KEYS].isna().any(axis=1)
    lost = rows[unplaced & has_response(rows)]
    if len(lost):
        gap = next(key for key in KEYS if pd.isna(lost.iloc[0][key]))
        raise InputError(
            f"Row {lost.index[0] + 1} below the headings has no {gap}"
            + (f", and {len(lost) - 1:,} more rows have such a gap." if len(lost) > 1 else "."),
            "Fill it in on every row. Merged cells and the letters NA count as empty.",
        )
    return rows[~unplaced].copy()


def _one_value_each(rows: pd.DataFrame, key: str, column: str) -> pd.Series:
    """A fact about a case or a reader, copied to the rows that leave it out. Two values are refused."""
    by_key = rows.groupby(key, sort=False)[column]
    counts = by_key.nunique()
    if len(conflicts := counts.index[counts > 1]):
        values = rows.loc[rows[key] == conflicts[0], column].dropna().unique()
        others = f" So do {len(conflicts) - 1:,} more: {_some(conflicts[1:])}." if len(conflicts) > 1 else ""
        raise InputError(
            f"{key.capitalize()} '{conflicts[0]}' has conflicting values of {column}: {_some(values)}."
            f"{others}",
            f"Give each {key} one {column}. If these are different {key}s, give them different names.",
            kind=f"conflicting-{column}",
        )
    return rows[key].map(by_key.first()).astype(object)


def _without_unknown_truth(rows: pd.DataFrame, findings: list[Finding]) -> pd.DataFrame:
    unknown = rows["truth"].isna()
    for case in rows.loc[unknown, "case"].unique():
        findings.append(
            Finding("error", "no-truth", "It has no truth.", "Fill it in on any of its rows.", case)
        )
    return rows[~unknown]


def _without_repeats(rows: pd.DataFrame, findings: list[Finding]) -> pd.DataFrame:
    distinct = rows.drop_duplicates([column for column in rows if column not in ("seconds", "is_hidden")])
    repeated = distinct[distinct.duplicated(KEYS)]
    if len(repeated):
        reader, case, condition = repeated.iloc[0][KEYS]
        others = f" {len(repeated) - 1:,} more reads are repeated." if len(repeated) > 1 else ""
        raise InputError(
            f"Reader '{reader}' has repeated reads of case '{case}' in condition '{condition}', "
            f"and they differ.{others}",
            "Keep one of them, or give a planned second reading a condition of its own.",
            kind="repeated-read",
        )
    if copies := len(rows) - len(distinct):
        problem = f"{copies:,} of the rows repeated another read exactly, and each read was counted once."
        findings.append(Finding("warning", "repeated-read", problem))
    return distinct


def _some(names: pd.Index | np.ndarray) -> str:
    return listed((f"'{name}'" for name in names), 6)


def match_name(name: str, choices: Sequence[str], what: str) -> str:
    by_key = {label_key(choice): choice for choice in choices}
    if label_key(name) not in by_key:
        raise InputError(f"The table has no {what} '{name}'.", suggest(name, choices))
    return by_key[label_key(name)]
