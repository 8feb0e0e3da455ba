"""A reads table's conditions: their order, and what the model said in each."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.readers.table_rows import match_name

_UNAIDED = re.compile(
    r"(un|non|not)[\W_]?(aided|assisted)|(?<![a-z])((without|w/?o|no)[\W_]*(ai|cad|model|assist)|alone|solo)"
)
_BASELINE = re.compile(
    r"without|w/o|(?<![a-z])(no|wo|off)(?![a-z])|no(ai|cad)|^none|^false"
    r"|before|^pre(?!d)|^first|initial|baseline|control|standard|conventional"
)
_AIDED = re.compile(r"aided|assist|with|model|after|^post|final|(?<![a-z])(ai|cad)(?![a-z])")


def order_conditions(column: pd.Series, chosen: Sequence[str]) -> tuple[str, ...]:
    """Baseline first: by names such as `unaided` and `AI`, else by number, else as in the table."""
    names = column.unique().tolist()
    if chosen:
        return tuple(dict.fromkeys(match_name(name, names, "condition") for name in chosen))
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


def _aidedness(condition: str) -> tuple[bool, bool, bool]:
    name = condition.casefold()
    return not _UNAIDED.search(name), not _BASELINE.search(name), bool(_AIDED.search(name))


def answers_by_case(rows: pd.DataFrame, findings: list[Finding]) -> pd.Series:
    """The model's answer by case. Of several models, the cases on which they agree would flatter them."""
    by_case = rows.groupby("case")["model_answer"]
    differs = by_case.nunique() > 1
    if not differs.any():
        return by_case.first()
    problem = (
        f"The model's answer differs between reads of case '{differs.idxmax()}', as if from several models, "
        "so the model alone has no accuracy."
    )
    findings.append(Finding("note", "several-models", problem))
    return pd.Series(dtype=object)


def shown_answers(rows: pd.DataFrame, conditions: Sequence[str], model_answers: pd.Series) -> pd.Series:
    """What the model said to each reader.

    A table may give that on a case's unaided rows, or on those only.
    """
    stated = set(rows["condition"][rows["model_answer"].notna()]) - {conditions[0]}
    aided = [name for name in conditions if name in stated or not stated]
    aided = [name for name in aided if not _UNAIDED.search(name.casefold())]
    answers = rows["model_answer"].where(rows["model_answer"].notna(), rows["case"].map(model_answers))
    return answers.where((rows["condition"].isin(aided) | rows["first_answer"].notna()) & ~rows["is_hidden"])
