"""What a reads table's ratings, confidences and probabilities mean, as a score for each class."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.labels import choose_positive
from lesionlab.io.tables import heading_key
from lesionlab.readers.reads import AnalysisOptions
from lesionlab.readers.table_rows import match_name
from lesionlab.stats.metrics import auc

# An AUC this close to a half says nothing of which way a score runs.
_NEAR_CHANCE = 0.1


def positive_class(
    rows: pd.DataFrame, classes: tuple[str, ...], options: AnalysisOptions, findings: list[Finding]
) -> int | None:
    if options.positive is not None:
        return classes.index(match_name(options.positive, classes, "class"))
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


def with_rising_scores(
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


def with_threshold(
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


def class_probabilities(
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
    if given.sum() == len(classes) - 1:
        values[:, ~given] = 1 - values[:, given].sum(axis=1, keepdims=True)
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


def class_scores(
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
