"""Reads a table of predictions that was made anywhere."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.headings import find_group_column
from lesionlab.io.tables import as_text, find_column, read_table, require_column, tidy_labels, to_numbers

_MOST_CLASSES = 50


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """`rows` has `id, model, group, repeat, label, predicted` and `p_<class>`.

    `group` is the user's heading.
    """

    rows: pd.DataFrame
    classes: tuple[str, ...]
    group: str
    findings: tuple[Finding, ...]


def read_predictions(
    source: str | Path | pd.DataFrame, *, label: str | None, group: str | None
) -> PredictionTable:
    file = "" if isinstance(source, pd.DataFrame) else Path(source)
    frame = read_table(file, expect=(label or "label", "predicted", "model")) if file else source
    assert isinstance(frame, pd.DataFrame)
    frame = frame.reset_index(drop=True)
    truth, answers = (frame[require_column(frame, name, file)] for name in (label or "label", "predicted"))
    both = tidy_labels(pd.concat([truth, answers], ignore_index=True)).to_numpy()
    rows = pd.DataFrame({"label": both[: len(frame)], "predicted": both[len(frame) :]})
    rows["model"] = tidy_labels(_optional(frame, "model")).fillna("model")
    rows["repeat"] = _optional(frame, "repeat").fillna("1")
    if find_column(frame, "fold"):
        rows["fold"] = _optional(frame, "fold").fillna("1")
    rows["id"] = _optional(frame, "id").fillna((rows.groupby(["model", "repeat"]).cumcount() + 1).astype(str))
    heading = require_column(frame, group, file) if group else _find_group(frame, rows)
    rows["group"] = (as_text(frame[heading]) if heading else rows["id"]).fillna("case " + rows["id"])
    gaps = rows["label"].isna() | rows["predicted"].isna()
    findings = tuple(
        Finding("error", "no-label", "It has no label or no prediction.", "Fill in both.", case, str(file))
        for case in rows["id"][gaps].unique()
    )
    classes = _classes(rows[~gaps], file)
    for name, column in _probabilities(frame, classes, file).items():
        rows[f"p_{name}"] = column
    _refuse_partial_probabilities(rows[~gaps], classes, file)
    return PredictionTable(rows[~gaps], classes, heading or "", findings)


def _optional(frame: pd.DataFrame, name: str) -> pd.Series:
    heading = find_column(frame, name)
    return as_text(frame[heading]) if heading else pd.Series(np.nan, index=frame.index, dtype=object)


def _find_group(frame: pd.DataFrame, rows: pd.DataFrame) -> str | None:
    first = (rows["model"] == rows["model"].iloc[0]) & (rows["repeat"] == rows["repeat"].iloc[0])
    return find_column(frame, "group") or find_group_column(frame[first], set())


def _classes(rows: pd.DataFrame, file: str | Path) -> tuple[str, ...]:
    true, answered = set(rows["label"]), set(rows["predicted"])
    if len(true) < 2:
        raise InputError(
            "The labels hold fewer than two classes.", "Check the label column.", file, "one-class"
        )
    if not true & answered or len(true | answered) > _MOST_CLASSES:
        raise InputError(
            f"The predictions, such as '{min(answered)}', do not look like the labels, such as "
            f"'{min(true)}'.",
            f"Give both as the names of at most {_MOST_CLASSES} classes, and probabilities in p_<class> "
            "columns.",
            file,
        )
    return tuple(sorted(true | answered))


def _probabilities(frame: pd.DataFrame, classes: tuple[str, ...], file: str | Path) -> dict[str, pd.Series]:
    """One class's column may be left out, since the others imply it."""
    headings = {name: find_column(frame, f"p_{name}") for name in classes}
    found = {name: to_numbers(frame[heading], file=file) for name, heading in headings.items() if heading}
    absent = [name for name in classes if name not in found]
    if len(absent) == 1:
        found[absent[0]] = 1 - sum(found.values())
    elif found and absent:
        problem = f"There are probabilities for some classes, but no column 'p_{absent[0]}'."
        raise InputError(problem, "Give one for every class, or none.", file, "missing-column")
    return found


def _refuse_partial_probabilities(rows: pd.DataFrame, classes: tuple[str, ...], file: str | Path) -> None:
    known = np.isfinite(rows.reindex(columns=[f"p_{name}" for name in classes])).all(axis=1)
    partial = rows[~known & known.groupby(rows["model"]).transform("any")]
    if len(partial):
        problem = (
            f"Case {partial['id'].iloc[0]} lacks a probability that model '{partial['model'].iloc[0]}' gives "
            "others."
        )
        raise InputError(problem, "Fill it in, or remove the row.", file, "bad-number")
