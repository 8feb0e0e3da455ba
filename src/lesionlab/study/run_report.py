"""Gathers a run's report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from lesionlab.core.cohort import Case, Cohort
from lesionlab.core.errors import InputError
from lesionlab.evaluation.comparison import BASELINE, Comparison
from lesionlab.evaluation.scores import Scores
from lesionlab.evaluation.selection import f_test, model_features
from lesionlab.io.pairs import read_pair
from lesionlab.report.cohort import acquisition_table, cohort_table, flow_chart
from lesionlab.report.comparison import Spent, comparison_section, verdicts
from lesionlab.report.features import feature_blocks, formula_blocks, settings_table
from lesionlab.report.findings import findings_section, worries
from lesionlab.report.page import Block, Gallery, Notice, Page, Section, Text
from lesionlab.report.performance import doubts, headline, performance_section
from lesionlab.report.pictures import overlay
from lesionlab.study.extraction import Extraction
from lesionlab.study.folds import ArmResult, Problem

_PICTURES = 10
_MOST_WORRIES = 6


def run_page(
    extraction: Extraction,
    problem: Problem,
    results: Sequence[ArmResult],
    predictions: pd.DataFrame,
    scores: Mapping[str, Scores],
    comparisons: Sequence[Comparison],
) -> Page:
    cohort, lead = extraction.cohort, results[0].arm.name
    group = cohort.headings.get("group", "group") if "group" in cohort.table else ""
    summary = [
        *headline(lead, scores[lead].cases, problem.positive, scores[BASELINE].cases),
        Text(_how_tested(cohort, problem, group, others=len(results) - 2)),
        *verdicts(comparisons)[:1],
        Text("What to worry about", "heading"),
        *_worries(cohort, scores[lead], group),
    ]
    people = [
        flow_chart(cohort, cohort.findings),
        cohort_table(cohort),
        *acquisition_table(extraction.acquisitions),
    ]
    sections = [
        performance_section(scores, problem.positive, group),
        comparison_section(comparisons, predictions, scores, problem.positive, _spent(results)),
        Section("Features", list(_feature_blocks(problem, results))),
        Section("Models", list(_model_blocks(problem, results))),
        *_outline_sections(cohort, problem.seed),
        Section("Cohort", people),
        Section("Images", list(_galleries(cohort, predictions[predictions["model"] == lead]))),
        *([extraction.origins.section()] if extraction.origins and len(extraction.origins.table) else []),
        findings_section(cohort.findings),
    ]
    counts = ", ".join(
        f"{count:,} {name}" for name, count in zip(problem.classes, np.bincount(problem.y), strict=True)
    )
    subtitle = f"{len(problem.y):,} cases ({counts}) and {len(cohort.features):,} features"
    return Page(extraction.settings.title or "Diagnostic model report", subtitle, summary, sections)


def _spent(results: Sequence[ArmResult]) -> dict[str, Spent]:
    return {
        result.arm.name: Spent(
            [fold.fit_seconds for fold in result.folds],
            [fold.refit_seconds for fold in result.folds],
            max(fold.peak_memory_mb for fold in result.folds),
            result.final.input_size,
        )
        for result in results
    }


def _how_tested(cohort: Cohort, problem: Problem, group: str, others: int) -> str:
    folds = problem.plan.folds
    if "split" in cohort.table:
        text = f"It was trained on {len(folds[0].train):,} cases, and tested once on {len(folds[0].test):,} others."
    else:
        repeats = folds[-1].repeat + 1
        text = f"Every case was tested by a model that never saw it, in {len(folds) // repeats}-fold nested"
        text += f" cross-validation{f', repeated {repeats} times' if repeats > 1 else ''}."
    if group:
        text += (
            f" Cases that share a '{group}' were kept together ({cohort.table['group'].nunique():,} groups)."
        )
    text += f" The positive class is '{problem.positive}'."
    return text + (
        " This is the model named first; the others are under 'Performance'." if others > 0 else ""
    )


def _worries(cohort: Cohort, scores: Scores, group: str) -> list[Notice]:
    notices = [*doubts(scores.cases), *worries(cohort.findings)]
    notices.sort(key=lambda notice: notice.tone != "error")
    if len(notices) > _MOST_WORRIES:
        more = Notice(f"{len(notices) - _MOST_WORRIES + 1} more kinds of warning are under 'Findings'.")
        notices = [*notices[: _MOST_WORRIES - 1], more]
    if not group:
        text = "No patient or lesion column was found, so every case counts as a patient of its own."
        notices.append(Notice(f"{text} If patients repeat, these figures are too high: use --group.", "note"))
    if "split" not in cohort.table:
        text = (
            "These figures come from the same cohort as the training cases. Expect less at another hospital."
        )
        notices.append(Notice(text, "note"))
    return notices


def _feature_blocks(problem: Problem, results: Sequence[ArmResult]) -> Iterator[Block]:
    rows = problem.plan.final.train
    train, y = problem.dataset.take(rows), problem.y[rows]
    for result in (each for each in results if each.final.selected):
        model = result.final.model
        yield from feature_blocks(
            result.arm.name,
            result.final.selected,
            [fold.selected for fold in result.folds] if len(result.folds) > 1 else [],
            f_test(train, y, model),
            model_features(train, model),
            np.array(problem.classes)[y],
        )


def _model_blocks(problem: Problem, results: Sequence[ArmResult]) -> Iterator[Block]:
    finals = {result.arm.name: result.final for result in results if result.arm.name != BASELINE}
    if finals:
        yield settings_table(finals, problem.positive)
    for name, final in finals.items():
        yield from formula_blocks(name, final.model, problem.classes, problem.positive)


def _outline_sections(cohort: Cohort, seed: int) -> list[Section]:
    if not any("outline_raw_" in name for name in cohort.features):
        return []
    from lesionlab.report.outlines import outline_sections

    return outline_sections(cohort.table, seed=seed)


def _galleries(cohort: Cohort, predictions: pd.DataFrame) -> Iterator[Gallery]:
    if not cohort.cases:
        return
    cases = {case.id: case for case in cohort.cases}
    table = cohort.table.drop_duplicates("group" if "group" in cohort.table else "id")
    order = table.sample(frac=1, random_state=0).groupby("label").cumcount().sort_values(kind="stable")
    examples = table.loc[order.index[:_PICTURES]].sort_values("label")
    captions = dict(zip(examples["id"], examples["label"], strict=True))
    yield Gallery(
        "Some masks, drawn on their images. Each should follow its lesion.", _pictures(cases, captions)
    )
    wrong = predictions[predictions["label"] != predictions["predicted"]]
    chances = np.array([row[f"p_{row['label']}"] for row in wrong.to_dict("records")])
    worst = wrong.iloc[np.argsort(chances, kind="stable")].drop_duplicates("group").head(_PICTURES)
    captions = {row.id: f"{row.label}, called {row.predicted}" for row in worst.itertuples()}
    if captions:
        caption = "The worst mistakes, one for each patient at most. Look for a wrong label or a poor mask."
        yield Gallery(caption, _pictures(cases, captions))


def _pictures(cases: Mapping[str, Case], captions: Mapping[str, str]) -> list[tuple[str, np.ndarray]]:
    pictures = []
    for name, caption in captions.items():
        case = cases[name]
        for sequence in case.images or case.masks:
            with suppress(InputError):  # one bad sequence of several, which is among the findings
                where = f" ({sequence})" if sequence else ""
                pictures.append((f"{name}{where}: {caption}", overlay(*read_pair(case, sequence))))
                break
    return pictures
