"""Reads a table of reads, collected here or anywhere else."""

from __future__ import annotations

import difflib
import re
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.tables import heading_key, label_key, read_table
from lesionlab.readers.reads import AnalysisOptions, Reads
from lesionlab.readers.table_conditions import answers_by_case, order_conditions, shown_answers
from lesionlab.readers.table_rows import ANSWERS, HEADINGS, clean_rows, is_teaching
from lesionlab.readers.table_scores import (
    class_probabilities,
    class_scores,
    positive_class,
    with_rising_scores,
    with_threshold,
)

MOST_CLASSES = 30
MOST_READER_CONDITIONS = 2_000
MOST_CELLS = 20_000_000


def read_reads(source: str | Path | pd.DataFrame, options: AnalysisOptions) -> Reads:
    if isinstance(source, pd.DataFrame):
        return _lay_out(source.reset_index(drop=True), options)
    table = read_table(source, expect=chain.from_iterable(HEADINGS.values()))
    try:
        return _lay_out(table, options)
    except InputError as error:
        raise InputError(error.finding.problem, error.finding.fix, source, error.finding.kind) from None


def _lay_out(table: pd.DataFrame, options: AnalysisOptions) -> Reads:
    rows, findings = clean_rows(table)
    conditions = order_conditions(rows["condition"], options.conditions)
    rows = rows[rows["condition"].isin(conditions)]
    classes = _classes(rows["truth"])
    positive = positive_class(rows, classes, options, findings)
    rows = with_rising_scores(rows, classes, positive, findings)
    rows = with_threshold(rows, classes, positive, options.threshold)
    probabilities, readers_own = class_probabilities(rows, classes, findings)
    scores, score_source = class_scores(
        rows, classes, positive, probabilities if readers_own else None, findings
    )

    responded = rows["answer"].notna().to_numpy() | np.isfinite(scores).any(axis=1)
    _check_responses(rows, responded, scores, findings)
    rows, scores, probabilities = rows[responded], scores[responded], probabilities[responded]
    answer_names = (*classes, *_other_answers(rows, classes, options, findings))
    model_answers = answers_by_case(rows, findings)
    rows = rows.assign(shown_answer=shown_answers(rows, conditions, model_answers))
    readers, cases = rows.drop_duplicates("reader"), rows.drop_duplicates("case")
    axes = {"condition": conditions, "reader": tuple(readers["reader"]), "case": tuple(cases["case"])}
    shape = tuple(len(names) for names in axes.values())
    _check_size(shape, len(classes))
    place = tuple(pd.Index(names).get_indexer(rows[key]) for key, names in axes.items())

    def spread(values: pd.Series | np.ndarray, gap: float = np.nan) -> np.ndarray:
        array = np.full((*shape, *values.shape[1:]), gap)
        array[place] = values
        return array

    def numbered(column: str) -> np.ndarray:
        return spread(pd.Index(answer_names).get_indexer(rows[column]), -1)

    model_probabilities = pd.DataFrame(probabilities).groupby(place[2]).first().to_numpy()
    return Reads(
        conditions=conditions,
        readers=axes["reader"],
        experience=tuple(readers["experience"].fillna("")),
        cases=axes["case"],
        classes=classes,
        answer_names=answer_names,
        positive=positive,
        truth=pd.Index(classes).get_indexer(cases["truth"]),
        unit=pd.factorize(("patient " + cases["patient"]).fillna("case " + cases["case"]))[0],
        answers=numbered("answer"),
        confidence=spread(rows["confidence"]),
        scores=spread(scores),
        score_source=score_source,
        first_answers=numbered("first_answer"),
        first_confidence=spread(rows["first_confidence"]),
        seconds=spread(rows["seconds"]),
        shown_answers=numbered("shown_answer"),
        model_answers=pd.Index(answer_names).get_indexer(cases["case"].map(model_answers)),
        model_probabilities=np.full_like(model_probabilities, np.nan) if readers_own else model_probabilities,
        teaching=bool(is_teaching(rows).all()),
        findings=tuple(findings),
    )


def _classes(truth: pd.Series) -> tuple[str, ...]:
    classes = tuple(sorted(truth.unique()))
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(
            f"The truth has {len(classes)} {'class' if len(classes) == 1 else 'classes'}, "
            f"and a reader study needs from 2 to {MOST_CLASSES}.",
            "The column 'truth' must hold each case's true diagnosis.",
        )
    return classes


def _check_responses(
    rows: pd.DataFrame, responded: np.ndarray, scores: np.ndarray, findings: list[Finding]
) -> None:
    for column, what in (("condition", "Condition"), ("truth", "Class")):
        silent = set(rows[column]) - set(rows.loc[responded, column])
        if silent:
            subject = f"{what} '{min(silent)}' has" if responded.any() else "The table has"
            raise InputError(
                f"{subject} no answer and no score.",
                "Give a column 'answer' (a class) or 'score' (a rating).",
            )
    gaps = {
        "have no answer and no score, and count as missing": ~responded,
        "have no answer, and count for AUC only": responded & rows["answer"].isna().to_numpy(),
        "have no score or confidence, and do not count for AUC": responded & np.isnan(scores).all(axis=1),
    }
    for problem, gap in gaps.items():
        if gap.any() and not np.array_equal(gap, responded):
            first = rows[gap].iloc[0]
            where = (
                f"The first is reader '{first['reader']}', case '{first['case']}', '{first['condition']}'."
            )
            findings.append(
                Finding("warning", "missing-read", f"{gap.sum():,} of the reads {problem}. {where}")
            )


def _other_answers(
    rows: pd.DataFrame, classes: tuple[str, ...], options: AnalysisOptions, findings: list[Finding]
) -> list[str]:
    """Answers that are no case's truth. They count as wrong, unless they look like a class mistyped."""
    others = sorted(set(pd.concat([rows[column] for column in ANSWERS]).dropna()) - set(classes))
    declared = {
        label_key(name) for name in (*options.other_answers, *(h[2:] for h in rows.filter(regex="^p_")))
    }
    undeclared = [name for name in others if label_key(name) not in declared]
    fix = "Spell the answers as the truth is spelled. If it is another diagnosis, name it in --other-answers."
    for name in undeclared:
        if meant := next((known for known in classes if _looks_like(name, known)), None):
            raise InputError(f"The answer '{name}' is no case's truth, but looks like '{meant}'.", fix)
    for column in ANSWERS:
        unknown = rows[column].isin(undeclared)
        if unknown.sum() > 0.25 * rows[column].count():
            raise InputError(
                f"The {column} '{rows.loc[unknown, column].mode()[0]}' is none of the classes in the truth: "
                f"{', '.join(classes)}.",
                fix,
            )
    if undeclared:
        problem = f"These answers are no case's truth, and count as wrong: {', '.join(undeclared[:20])}."
        findings.append(
            Finding("warning", "other-answer", problem, "Leave a cell empty for a case not read.")
        )
    return others


def _looks_like(answer: str, name: str) -> bool:
    """A slip or an abbreviation. `grade 2` and `grade 3` are close, but their digits tell them apart."""
    answer, name = heading_key(answer), heading_key(name)
    if not answer or re.findall(r"\d+", answer) != re.findall(r"\d+", name):
        return False
    return name.startswith(answer) or difflib.SequenceMatcher(None, answer, name).ratio() >= 0.8


def _check_size(shape: tuple[int, ...], classes: int) -> None:
    conditions, readers, cases = shape
    if conditions * readers > MOST_READER_CONDITIONS or conditions * readers * cases * classes > MOST_CELLS:
        raise InputError(
            f"{conditions:,} conditions, {readers:,} readers, {cases:,} cases and {classes} classes are too "
            f"many. The limit is {MOST_CELLS:,} for their product, and {MOST_READER_CONDITIONS:,} for that "
            "of the first two.",
            "Check that the columns hold what their headings say, or analyse a part with --conditions.",
            kind="too-large",
        )
