"""Reads a table of reads, collected here or anywhere else."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.io.cohort import choose_positive
from lesionlab.io.tables import heading_key, label_key, read_table
from lesionlab.readers.reads import AnalysisOptions, Reads
from lesionlab.readers.table_rows import ANSWERS, HEADINGS, clean_rows, is_teaching
from lesionlab.stats.metrics import auc

MOST_CLASSES = 30
MOST_READER_CONDITIONS = 2_000
MOST_CELLS = 20_000_000
_BASELINE = re.compile(
    r"(un|non|not)[\W_]?(aided|assisted)|without|w/o|(?<![a-z])(no|wo|off)(?![a-z])|no(ai|cad)|^none|^false"
    r"|alone|solo|before|^pre|^first|initial|baseline|control|standard|conventional"
)
_AIDED = re.compile(r"aided|assist|with|model|after|^post|final|(?<![a-z])(ai|cad)(?![a-z])")
# An AUC this close to a half says nothing of which way a score runs.
_NEAR_CHANCE = 0.1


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
    conditions = _conditions(rows["condition"], options.conditions)
    rows = rows[rows["condition"].isin(conditions)]
    classes = _classes(rows["truth"])
    positive = _positive(rows, classes, options, findings)
    rows = _with_rising_scores(rows, classes, positive, findings)
    rows = _with_threshold(rows, classes, positive, options.threshold)
    probabilities, readers_own = _probabilities(rows, classes, findings)
    scores, score_source = _scores(rows, classes, positive, probabilities if readers_own else None, findings)

    responded = rows["answer"].notna().to_numpy() | np.isfinite(scores).any(axis=1)
    _check_responses(rows, responded, scores, findings)
    rows, scores, probabilities = rows[responded], scores[responded], probabilities[responded]
    answer_names = (*classes, *_other_answers(rows, classes, options, findings))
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
        model_answers=numbered("model_answer"),
        model_probabilities=np.full_like(model_probabilities, np.nan) if readers_own else model_probabilities,
        teaching=bool(is_teaching(rows).all()),
        findings=tuple(findings),
    )


def _match(name: str, choices: Sequence[str], what: str) -> str:
    by_key = {label_key(choice): choice for choice in choices}
    if label_key(name) not in by_key:
        raise InputError(f"The table has no {what} '{name}'.", suggest(name, choices))
    return by_key[label_key(name)]


def _conditions(column: pd.Series, chosen: Sequence[str]) -> tuple[str, ...]:
    """Baseline first: by names such as `unaided` and `AI`, else by number, else as in the table."""
    names = column.unique().tolist()
    if chosen:
        return tuple(dict.fromkeys(_match(name, names, "condition") for name in chosen))
    _refuse_stray_condition(column)
    if len({re.sub(r"\d+", "#", name) for name in names}) == 1:
        return tuple(sorted(names, key=lambda name: list(map(int, re.findall(r"\d+", name)))))
    return tuple(sorted(names, key=_aidedness))


def _refuse_stray_condition(column: pd.Series) -> None:
    """One mistyped cell would add a condition that nobody has finished, and so stop every test."""
    counts = column.value_counts()
    if len(counts) > 2 and counts.iloc[-1] < 0.1 * counts.iloc[0]:
        raise InputError(
            f"Condition '{counts.index[-1]}' has only {counts.iloc[-1]:,} of the {len(column):,} reads.",
            "If it is mistyped, correct it. Otherwise name the conditions to compare with --conditions.",
            kind="stray-condition",
        )


def _aidedness(condition: str) -> tuple[bool, bool]:
    name = condition.casefold()
    return not _BASELINE.search(name), bool(_AIDED.search(name))


def _classes(truth: pd.Series) -> tuple[str, ...]:
    classes = tuple(sorted(truth.unique()))
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(
            f"The truth has {len(classes)} {'class' if len(classes) == 1 else 'classes'}, "
            f"and a reader study needs from 2 to {MOST_CLASSES}.",
            "The column 'truth' must hold each case's true diagnosis.",
        )
    return classes


def _positive(
    rows: pd.DataFrame, classes: tuple[str, ...], options: AnalysisOptions, findings: list[Finding]
) -> int | None:
    if options.positive is not None:
        return classes.index(_match(options.positive, classes, "class"))
    if len(classes) > 2:
        return None
    named = next(iter(rows["positive_class"].dropna()), None)
    positive = classes.index(choose_positive(rows.drop_duplicates("case")["truth"], named))
    # Between names that say nothing, such as 1 and 2, the choice goes by which is rarer. Scores know better.
    says_nothing = len({choose_positive([*classes, commoner], named) for commoner in classes}) == 2
    if says_nothing and _score_auc(rows, "truth", classes[positive]) < 0.5 - _NEAR_CHANCE:
        positive = 1 - positive
        problem = f"The positive class is '{classes[positive]}', since its cases have the higher scores."
        findings.append(Finding("note", "positive-from-scores", problem, "Name another with --positive."))
    return positive


def _score_auc(rows: pd.DataFrame, column: str, name: str) -> float:
    """How well a high score picks out the rows where `column` is `name`. NaN with nothing to compare."""
    rated = rows[[column, "score"]].dropna()
    is_named = (rated[column] == name).to_numpy(dtype=bool)
    return float(auc(is_named, rated["score"].to_numpy())) if 0 < is_named.sum() < len(rated) else np.nan


def _with_rising_scores(
    rows: pd.DataFrame, classes: tuple[str, ...], positive: int | None, findings: list[Finding]
) -> pd.DataFrame:
    """The readers' own answers show which way their scores run, with no look at the truth."""
    if positive is None:
        return rows
    name = classes[positive]
    accord = _score_auc(rows, "answer", name)
    if accord < _NEAR_CHANCE:
        problem = f"Readers gave low scores when they answered '{name}', so a low score stands for it."
        findings.append(Finding("note", "falling-score", problem))
        return rows.assign(score=-rows["score"])
    if accord < 0.5 + 2 * _NEAR_CHANCE:
        problem = f"Scores are not clearly higher where readers answered '{name}', so AUCs may mean nothing."
        fix = "If the score is how sure the reader was of their answer, head it 'confidence'."
        findings.append(Finding("warning", "score-unlike-answers", problem, fix))
    return rows


def _with_threshold(
    rows: pd.DataFrame, classes: tuple[str, ...], positive: int | None, threshold: float | None
) -> pd.DataFrame:
    if threshold is None:
        return rows
    if positive is None or len(classes) > 2 or rows["score"].isna().all() or rows["answer"].notna().any():
        raise InputError(
            "A threshold turns scores into answers, so it needs two classes, scores and no answers.",
            "Leave out --threshold.",
        )
    answers = np.where(rows["score"] >= threshold, classes[positive], classes[1 - positive])
    return rows.assign(answer=pd.Series(answers, index=rows.index, dtype=object).where(rows["score"].notna()))


def _probabilities(
    rows: pd.DataFrame, classes: tuple[str, ...], findings: list[Finding]
) -> tuple[np.ndarray, bool]:
    """The `p_<class>` columns, and whether they are the readers' own: a model has one value for a case."""
    headings = list(rows.filter(regex="^p_"))
    by_key = {heading_key(heading[2:]): heading for heading in headings} | {
        name[2:]: name for name in headings
    }
    values = np.full((len(rows), len(classes)), np.nan)
    for number, name in enumerate(classes):
        if heading := by_key.get(name, by_key.get(heading_key(name))):
            values[:, number] = rows[heading]
    given = np.isfinite(values).any(axis=0)
    if len(classes) == 2 and given.sum() == 1:
        values[:, ~given] = 1 - values[:, given]
    own = _are_readers_own(rows, values)
    if own:
        problem = "The p_ columns differ between reads of one case, so they are taken as the readers' own."
        findings.append(Finding("note", "readers-probabilities", problem))
    elif _varies(rows, values, ["case"]).any():
        problem = "The p_ columns differ by condition, as if from several models, so they were not used."
        findings.append(Finding("note", "several-models", problem))
        values[:] = np.nan
    return values, own


def _varies(rows: pd.DataFrame, values: np.ndarray, keys: list[str]) -> pd.Series:
    """Whether the values differ, for each set of two or more rows that share `keys`."""
    sets = pd.DataFrame(values, index=rows.index).groupby([rows[key] for key in keys])
    return (sets.nunique() > 1).any(axis=1)[(sets.count() > 1).any(axis=1)]


def _are_readers_own(rows: pd.DataFrame, values: np.ndarray) -> bool:
    """Readers differ on many cases. A difference on only a few is a slip in copying the model's."""
    varies = _varies(rows, values, ["case", "condition"])
    varies = _varies(rows, values, ["case"]) if varies.empty else varies
    if 0 < varies.mean() < 0.2:
        case = varies.index.get_level_values("case")[varies][0]
        raise InputError(
            f"Case '{case}' has conflicting values in the p_ columns, though most cases have one value.",
            "Give the model's probabilities alike on all of a case's rows.",
            kind="conflicting-probabilities",
        )
    return bool(varies.any())


def _scores(
    rows: pd.DataFrame,
    classes: tuple[str, ...],
    positive: int | None,
    probabilities: np.ndarray | None,
    findings: list[Finding],
) -> tuple[np.ndarray, str]:
    """`[row, class]` scores for ROC analysis, and the column that they come from."""
    scores = np.full((len(rows), len(classes)), np.nan)
    if rows["score"].notna().any():
        if positive is not None:
            scores[:, positive] = rows["score"]
            if len(classes) == 2:
                scores[:, 1 - positive] = -rows["score"]
            return scores, "score"
        problem = f"One score cannot rate {len(classes)} classes."
        fix = "Name the class that it rates with --positive. If it is a confidence, head it 'confidence'."
        if probabilities is None and rows["answer"].isna().all():
            raise InputError(problem, fix)
        findings.append(Finding("warning", "score-unused", f"{problem} It was not used.", fix))
    if probabilities is not None:
        return probabilities, "probabilities"
    # Ranks start at 1 on any scale, so the least sure "yes" still outscores the least sure "no".
    sureness = rows["confidence"].rank(method="dense").where(rows["answer"].notna()).to_numpy()
    chosen = rows["answer"].to_numpy()[:, None] == np.array(classes, dtype=object)
    return np.where(chosen, 1, -1) * sureness[:, None], "confidence" if np.isfinite(sureness).any() else ""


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
