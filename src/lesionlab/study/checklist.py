"""A draft of the METRICS checklist, which answers only what a run proves."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import pandas as pd

from lesionlab.study.outcome import Outcome

# The items of METRICS (Kocak et al., Insights into Imaging 2024;15:8), in our own short words.
_ITEMS = {
    1: "A reporting guideline",
    2: "Eligibility criteria",
    3: "A sound reference standard",
    4: "Several centres",
    5: "Imaging as in clinical practice",
    6: "The acquisition protocol",
    7: "Time from imaging to diagnosis",
    8: "How lesions were segmented",
    9: "Automatic masks evaluated",
    10: "Test masks from one reader or a tool",
    11: "Preprocessing described",
    12: "Standardised extraction software",
    13: "Extraction settings reported",
    14: "Unstable features removed",
    15: "Redundant features removed",
    16: "Few enough features for the cases",
    17: "A deep model's robustness",
    18: "Sound partitioning",
    19: "Confounders handled",
    20: "Fitting metrics",
    21: "Uncertainty",
    22: "Calibration",
    23: "One sequence, or proof that more help",
    24: "Compared with a non-radiomic method",
    25: "Compared with a simple model",
    26: "Internal testing",
    27: "External testing",
    28: "Data shared",
    29: "Code shared",
    30: "Model shared",
}
Answers = Iterator[tuple[int, str, str]]


def checklist(outcome: Outcome) -> pd.DataFrame:
    answers = chain(_about_features(outcome), _about_testing(outcome), _about_comparisons(outcome))
    known = {number: (answer, evidence) for number, answer, evidence in answers}
    rows = [(number, item, *known.get(number, ("Open", ""))) for number, item in _ITEMS.items()]
    return pd.DataFrame(rows, columns=["Item", "Subject", "Answer", "What the run shows"])


def _about_features(outcome: Outcome) -> Answers:
    options, table = outcome.problem.options, outcome.cohort.table
    plans = [plan for plan in outcome.settings.plans.values() if plan.kind]
    if "site" in table:
        yield 4, "Open", f"{table['site'].nunique()} sites or scanners, which need not be separate centres."
    if plans:
        yield 11, "Open", "The methods describe it. Whether it suits these images is for you to judge."
        yield 13, "Yes", "The methods, and study.toml."
    if any("radiomics" in plan.sets for plan in plans):
        yield 12, "Yes", "The engine is tested against IBSI's values. Rim features lie outside IBSI."
    for number, name in ((14, "stability"), (15, "redundancy")):
        if threshold := getattr(options, name):
            yield number, "Yes", f"At {threshold}, inside the folds."
        else:
            yield number, "Open", f"Not in this run: see --{name}."
    fewest = table["label"].value_counts().min()
    yield 16, "Open", f"{outcome.lead.final.input_size:,} inputs; {fewest:,} cases in the smallest class."
    if len(plans) == 1:
        yield 23, "Yes", "One sequence."


def _about_testing(outcome: Outcome) -> Answers:
    if outcome.cohort.heading("group"):
        yield 18, "Yes", "Split by group before any learning."
    else:
        yield 18, "Open", "Sound if no patient has two cases."
    yield 20, "Yes", "AUC, sensitivity, specificity, F1 and confusion matrices."
    yield 21, "Yes", "95% bootstrap intervals."
    yield 22, "Yes", "Calibration plot, slope and Brier score."
    if "split" in outcome.cohort.table:
        yield 26, "Open", "A fixed test set: internal if it is from the same centre."
    else:
        yield 26, "Yes", "Nested cross-validation."
    yield 27, "Open", "Give `lesionlab predict` a labelled cohort from another centre."


def _about_comparisons(outcome: Outcome) -> Answers:
    review, models = outcome.review, {result.arm.model for result in outcome.learners}
    if "cnn" not in models:
        yield 17, "Not applicable", "No end-to-end deep model was trained."
    if review and review.sites:
        yield 19, "Open", "The site was checked, under 'Confounders'. Other confounders are for you to judge."
    if review and review.sequences:
        yield 23, "Open", "Each sequence alone is under 'Confounders'."
    if review and (alone := review.clinical_alone):
        yield 24, "Open", f"The clinical columns alone have an AUC of {alone}. Do they stand for practice?"
    if "logistic" in models and len(models) > 1:
        yield 25, "Yes", "Logistic regression, on the same splits."
