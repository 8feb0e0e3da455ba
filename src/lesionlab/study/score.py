"""The `score` job: metrics and a report for predictions that were made anywhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.evaluation.comparison import BASELINE, compare_models
from lesionlab.evaluation.scores import Scores, score_models
from lesionlab.evaluation.uncertainty import calibration_summary, has_probabilities
from lesionlab.io.labels import choose_positive
from lesionlab.io.write import refuse_overwrite
from lesionlab.io.write_tables import write_table
from lesionlab.report.comparison import comparison_section
from lesionlab.report.findings import findings_section, worries
from lesionlab.report.page import Block, Page, Section, Text, write_page
from lesionlab.report.performance import confusion_table, doubts, headline, performance_section
from lesionlab.report.uncertainty import uncertainty_section
from lesionlab.study.output import (
    PAGE_ENTRIES,
    locked,
    read_json,
    refuse_occupied,
    write_findings,
    write_json,
)
from lesionlab.study.run_folder import Results
from lesionlab.study.run_record import RECORD, RESULTS_FORMAT
from lesionlab.study.score_table import read_predictions


@dataclass(frozen=True, eq=False)
class Scoring:
    """Predictions laid out as predictions.csv, and what their report says besides the figures."""

    rows: pd.DataFrame
    classes: Sequence[str]
    positive: str
    group: str
    findings: Sequence[Finding]
    title: str = "Scores of predictions"
    remark: str = "The figures are fair only if no model saw these cases in training."
    uncertainty: Sequence[Block] = ()
    sections: Sequence[Section] = ()


def score(
    predictions: str | Path | pd.DataFrame,
    out: str | Path = "scores",
    *,
    label: str | None = None,
    group: str | None = None,
    positive: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Results:
    """Score a table with `label` and `predicted`, and perhaps `model`, `group`, `repeat` and `p_<class>`."""
    table = read_predictions(predictions, label=label, group=group)
    if not isinstance(predictions, pd.DataFrame):
        refuse_overwrite([Path(out) / "findings.csv", *Path(out).glob("tables/*")], [Path(predictions)])
    positive = choose_positive(table.rows["label"], positive)
    scoring = Scoring(table.rows, table.classes, positive, table.group, table.findings)
    return write_scores(Path(out), scoring, seed=seed, overwrite=overwrite)


def write_scores(folder: Path, scoring: Scoring, *, seed: int, overwrite: bool) -> Results:
    with locked(folder):
        if (folder / RECORD).exists():
            raise InputError("This folder holds a run, whose report would be lost.", "Name another.", folder)
        if not overwrite and not _holds_scores(folder):
            refuse_occupied(folder, (*PAGE_ENTRIES, "findings.csv"))
        rows, classes, positive = scoring.rows, scoring.classes, scoring.positive
        scores, comparisons = score_models(rows, classes, positive, seed), compare_models(rows, classes, seed)
        sections = [
            performance_section(scores, positive, scoring.group),
            comparison_section(comparisons, rows, scores, positive),
            uncertainty_section(scores, positive, list(scoring.uncertainty)),
            *scoring.sections,
            findings_section(scoring.findings),
        ]
        results = {
            "format": RESULTS_FORMAT,
            "job": "score",
            "classes": classes,
            "positive": positive,
            "group": scoring.group or None,
            "models": {name: _to_json(each) for name, each in scores.items()},
            "comparisons": [each.to_json() for each in comparisons],
        }
        write_json(results, folder / "results.json")
        write_page(
            Page(scoring.title, f"Classes: {', '.join(classes)}", _summary(scores, scoring), sections), folder
        )
        write_table(confusion_table(scores), folder / "tables" / "confusion.csv")
        write_findings(scoring.findings, folder / "findings.csv")
    return Results(folder)


def _to_json(scores: Scores) -> dict[str, Any]:
    predictions = scores.cases.predictions
    return scores.to_json() | (
        {"calibration": calibration_summary(predictions)} if has_probabilities(predictions) else {}
    )


def _holds_scores(folder: Path) -> bool:
    return (folder / "results.json").is_file() and read_json(folder / "results.json").get("job") == "score"


def _summary(scores: Mapping[str, Scores], scoring: Scoring) -> list[Block]:
    lead = next((name for name in scores if name != BASELINE), BASELINE)
    figures, group = scores[lead].cases, scoring.group
    text = (
        f"Cases with the same '{group}' count as one patient."
        if group
        else "Every case counts as one patient."
    )
    text += f" The positive class is '{scoring.positive}'. {scoring.remark}"
    if np.isnan(figures.overall["auc"].value):
        text += " There is no AUC without a column of probabilities, p_<class>, for each class."
    return [
        *headline(lead, figures, scoring.positive),
        Text(text),
        *doubts(figures),
        *worries(scoring.findings),
    ]
