"""Reads a table of predictions that was made anywhere."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.headings import find_group_column
from lesionlab.io.numbers import to_numbers
from lesionlab.io.tables import as_text, find_column, read_table, require_column, tidy_labels

_MOST_CLASSES = 50
_PROBABILITY = re.compile(r"[pP][_ ](.+)")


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
    truth, answers = (
        as_text(frame[require_column(frame, name, file)]) for name in (label or "label", "predicted")
    )
    scored = [name for name in frame.columns if _PROBABILITY.fullmatch(str(name))]
    suffixes = pd.Series([_PROBABILITY.sub(r"\1", name) for name in scored], dtype=object)
    names = _one_spelling(pd.concat([truth, answers, suffixes], ignore_index=True))
    rows = pd.DataFrame({"label": names[: len(frame)], "predicted": names[len(frame) : 2 * len(frame)]})
    if rows.dropna().empty:
        raise InputError("No row has both a label and a prediction.", "Fill them in.", file, "bad-table")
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
    probabilities = _probabilities(
        frame, dict(zip(names[2 * len(frame) :], scored, strict=True)), classes, set(rows["label"]), file
    )
    classes = tuple(sorted({*classes, *probabilities}))
    rows = rows.assign(**{f"p_{name}": column for name, column in probabilities.items()})
    _refuse_partial_probabilities(rows[~gaps], classes, file)
    for name in sorted(set(rows["predicted"].dropna()) - set(rows["label"]) - set(probabilities)):
        problem = (
            f"The answer '{name}' is no case's label, so it counts as a class of its own and is always wrong."
        )
        findings += (Finding("warning", "stray-answer", problem, "Correct it if it is a misspelling."),)
    return PredictionTable(rows[~gaps], classes, heading or "", findings)


def _one_spelling(names: pd.Series) -> np.ndarray:
    """Programs often give 1 and 0 for labels that are true and false."""
    if set(tidy_labels(names).dropna().str.lower()) == {"true", "false", "1", "0"}:
        names = tidy_labels(names).str.lower().replace({"1": "true", "0": "false"})
    return tidy_labels(names).to_numpy()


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


def _probabilities(
    frame: pd.DataFrame,
    headings: dict[str, str],
    classes: tuple[str, ...],
    labels: set[str],
    file: str | Path,
) -> dict[str, pd.Series]:
    """One class's column may be left out, since the others imply it.

    A column for a class that no row names counts if it is needed to sum to 1, as a `p_value` is not.
    """
    found = {name: to_numbers(frame[headings[name]], file=file) for name in classes if name in headings}
    if not found:
        return {}
    others = {
        name: to_numbers(frame[heading], file=file) for name, heading in headings.items() if name not in found
    }
    absent = [name for name in classes if name not in found]
    total = sum([*found.values(), *others.values()]).dropna()  # type: ignore[union-attr]
    if others and (total <= 1.02).all() and (absent or (total >= 0.98).all()):
        found |= others
    if strays := [name for name in absent if name not in labels]:
        problem = f"The answer '{strays[0]}' is no case's label, and has no column of probabilities."
        raise InputError(problem, "Correct those rows, or remove them.", file, "stray-answer")
    if len(absent) > 1:
        problem = f"There are probabilities for some classes, but no column 'p_{absent[0]}'."
        raise InputError(problem, "Give one for every class, or none.", file, "missing-column")
    return found | {name: 1 - sum(found.values()) for name in absent}


def _refuse_partial_probabilities(rows: pd.DataFrame, classes: tuple[str, ...], file: str | Path) -> None:
    known = np.isfinite(rows.reindex(columns=[f"p_{name}" for name in classes])).all(axis=1)
    partial = rows[~known & known.groupby(rows["model"]).transform("any")]
    if len(partial):
        problem = (
            f"Case {partial['id'].iloc[0]} lacks a probability that model '{partial['model'].iloc[0]}' gives "
            "others."
        )
        raise InputError(problem, "Fill it in, or remove the row.", file, "bad-number")
