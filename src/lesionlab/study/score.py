"""The `score` job: metrics and a report for predictions that were made anywhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.evaluation.comparison import BASELINE, compare_models
from lesionlab.evaluation.scores import Scores, score_models
from lesionlab.io.cohort import choose_positive
from lesionlab.io.write import refuse_overwrite, write_table
from lesionlab.report.comparison import comparison_section
from lesionlab.report.findings import findings_section, worries
from lesionlab.report.page import Block, Page, Section, Text, write_page
from lesionlab.report.performance import confusion_table, doubts, headline, performance_section
from lesionlab.study.output import (
    PAGE_ENTRIES,
    locked,
    read_json,
    refuse_occupied,
    write_findings,
    write_json,
)
from lesionlab.study.run_folder import RECORD, Results
from lesionlab.study.score_table import read_predictions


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
    return write_scores(
        Path(out),
        table.rows,
        table.classes,
        positive,
        table.group,
        table.findings,
        seed=seed,
        overwrite=overwrite,
    )


def write_scores(
    folder: Path,
    rows: pd.DataFrame,
    classes: Sequence[str],
    positive: str,
    group: str,
    findings: Sequence[Finding],
    *,
    seed: int,
    overwrite: bool,
    title: str = "Scores of predictions",
    sections: Sequence[Section] = (),
) -> Results:
    with locked(folder):
        if (folder / RECORD).exists():
            raise InputError(
                "This folder holds a run, whose report would be lost.", "Give -o another.", folder
            )
        if not overwrite and not _holds_scores(folder):
            refuse_occupied(folder, (*PAGE_ENTRIES, "findings.csv"))
        scores = score_models(rows, classes, positive, seed)
        comparisons = compare_models(rows, classes, seed)
        compared = comparison_section(comparisons, rows, scores, positive)
        sections = [
            performance_section(scores, positive, group),
            compared,
            *sections,
            findings_section(findings),
        ]
        subtitle = f"Classes: {', '.join(classes)}"
        page = Page(title, subtitle, _summary(scores, positive, group, findings), sections)
        results = {
            "format": 1,
            "job": "score",
            "classes": classes,
            "positive": positive,
            "group": group or None,
        }
        models = {name: each.to_json() for name, each in scores.items()}
        write_json(
            results | {"models": models, "comparisons": [each.to_json() for each in comparisons]},
            folder / "results.json",
        )
        write_page(page, folder)
        write_table(confusion_table(scores), folder / "tables" / "confusion.csv")
        write_findings(findings, folder / "findings.csv")
    return Results(folder)


def _holds_scores(folder: Path) -> bool:
    return (folder / "results.json").is_file() and read_json(folder / "results.json").get("job") == "score"


def _summary(
    scores: Mapping[str, Scores], positive: str, group: str, findings: Sequence[Finding]
) -> list[Block]:
    lead = next((name for name in scores if name != BASELINE), BASELINE)
    figures = scores[lead].cases
    text = (
        f"Cases that share a '{group}' count as one patient."
        if group
        else "Every case counts as one patient."
    )
    text += f" The positive class is '{positive}'. The figures are fair only if no model saw these cases in training."
    if np.isnan(figures.overall["auc"].value):
        text += " There is no AUC without a column of probabilities, p_<class>, for each class."
    return [*headline(lead, figures, positive), Text(text), *doubts(figures), *worries(findings)]
