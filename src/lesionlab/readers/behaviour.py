"""How readers used the model, and how far they agree with each other."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd

from lesionlab.readers.reads import Reads
from lesionlab.stats.agreement import cohen_kappa, fleiss_kappa, ordinal_alpha

_MOST_CONFIDENCE_LEVELS = 11
_MOST_PAIRED_READERS = 100
_OUTCOMES = ["reads", "model_disagreed", "followed", "helped", "misled", "help_ignored", "error_resisted"]


def influence(reads: Reads, by: str) -> pd.DataFrame:
    """What happened after the model spoke, `by` "experience" or "first_confidence", and for all reads.

    A reader `followed` when they left their first answer for the model's. That `helped` if the model was
    right, and `misled` if the first answer was. Not following is `help_ignored` where the model was right,
    and `error_resisted` where the reader kept a right answer.
    """
    outcomes = _outcomes(reads)
    if outcomes.empty or outcomes[by].isna().all():
        return pd.DataFrame()
    parts = outcomes.groupby(["condition", by], observed=True)[_OUTCOMES].sum().reset_index()
    parts[by] = parts[by].astype(str)
    totals = outcomes.groupby("condition")[_OUTCOMES].sum().reset_index().assign(**{by: "All"})
    table = pd.concat([parts[parts[by] != "All"], totals]).sort_values("condition", kind="stable")
    table["followed_share"] = table["followed"] / table["model_disagreed"].where(table["model_disagreed"] > 0)
    return table.reset_index(drop=True)


def _outcomes(reads: Reads) -> pd.DataFrame:
    """One row for each read that has an answer before the model's and one after it."""
    own_first = reads.first_answers >= 0
    first = np.where(own_first, reads.first_answers, reads.answers[0])
    confidence = np.where(own_first, reads.first_confidence, reads.confidence[0])
    model = reads.shown_answers
    paired = (first >= 0) & (reads.answers >= 0) & (model >= 0)
    paired[0] &= own_first[0]
    condition, reader, case = np.nonzero(paired)
    first, final, model, truth = first[paired], reads.answers[paired], model[paired], reads.truth[case]
    disagreed = first != model
    followed = disagreed & (final == model)
    group_of = {number: name for name, numbers in reads.groups.items() for number in numbers}
    return pd.DataFrame(
        {
            "condition": np.array(reads.conditions)[condition],
            "experience": pd.Categorical([group_of[number] for number in reader], list(reads.groups)),
            "first_confidence": _confidence_bands(confidence[paired]),
            "reads": 1,
            "model_disagreed": disagreed,
            "followed": followed,
            "helped": followed & (model == truth),
            "misled": followed & (first == truth),
            "help_ignored": disagreed & ~followed & (model == truth),
            "error_resisted": disagreed & (first == truth) & (final == truth),
        }
    )


def _confidence_bands(confidence: np.ndarray) -> pd.Categorical:
    """Each level of a short scale, or fifths of the reads on a long one such as 0 to 100."""
    values = pd.Series(confidence)
    if values.nunique() <= _MOST_CONFIDENCE_LEVELS:
        return pd.Categorical(values).rename_categories(lambda level: f"{level:g}")
    bands = pd.qcut(values, 5, duplicates="drop")
    limits = values.groupby(bands, observed=True).agg(["min", "max"])
    names = [f"{low:g} to {high:g}" for low, high in limits.to_numpy()]
    return pd.Categorical(bands).remove_unused_categories().rename_categories(names)


def agreement(reads: Reads) -> pd.DataFrame:
    """For each condition: Fleiss' kappa of the answers, and Krippendorff's alpha of a two-class rating."""
    groups = {"All": np.arange(len(reads.readers))} | (reads.groups if len(reads.groups) > 1 else {})
    rows = []
    for name, members in groups.items():
        for number, condition in enumerate(reads.conditions):
            figures: dict[str, float] = {}
            if found := fleiss_kappa(reads.answers[number, members].T):
                low, high = np.clip(found.kappa.interval, -1, 1).tolist()
                figures = {"same_answer": found.observed, "kappa": found.kappa.value}
                figures |= {"kappa_low": low, "kappa_high": high}
            if reads.positive is not None:
                alpha = ordinal_alpha(reads.scores[number, members, :, reads.positive].T)
                figures |= {"alpha": alpha} if np.isfinite(alpha) else {}
            if figures:
                rows.append({"readers": name, "condition": condition, **figures})
    return pd.DataFrame(rows)


def pairwise_agreement(reads: Reads) -> pd.DataFrame:
    """Cohen's kappa for each pair of readers, in each condition. Empty past 100 readers."""
    if len(reads.readers) > _MOST_PAIRED_READERS or (reads.answers < 0).all():
        return pd.DataFrame()
    pairs = list(combinations(range(len(reads.readers)), 2))
    names = {"first": [reads.readers[a] for a, _ in pairs], "second": [reads.readers[b] for _, b in pairs]}
    kappas = {
        f"kappa, {condition}": [cohen_kappa(answers[a], answers[b]) for a, b in pairs]
        for condition, answers in zip(reads.conditions, reads.answers, strict=True)
    }
    return pd.DataFrame(names | kappas)
