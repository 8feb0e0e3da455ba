"""Gathers a run's report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from lesionlab.core.cohort import Case, Cohort, groups_of
from lesionlab.core.errors import InputError
from lesionlab.evaluation.comparison import BASELINE
from lesionlab.evaluation.scores import Scores
from lesionlab.evaluation.selection import f_test, model_features
from lesionlab.io.pairs import read_pair
from lesionlab.report.cohort import acquisition_table, cohort_table, flow_chart
from lesionlab.report.comparison import Spent, comparison_section, verdicts
from lesionlab.report.confounders import confounder_section, verdict
from lesionlab.report.features import feature_blocks, formula_blocks, importance_blocks, settings_table
from lesionlab.report.findings import findings_section, worries
from lesionlab.report.page import Block, Gallery, Notice, Page, Section, Table, Text
from lesionlab.report.performance import doubts, headline, performance_section
from lesionlab.report.pictures import overlay
from lesionlab.report.screening import combat_blocks, filter_blocks
from lesionlab.report.uncertainty import set_table, uncertainty_section
from lesionlab.study.folds import ArmResult, Problem
from lesionlab.study.limits import small_classes
from lesionlab.study.manuscript import manuscript_section
from lesionlab.study.outcome import Outcome

_PICTURES = 10
_MOST_WORRIES = 6


def run_page(outcome: Outcome) -> Page:
    cohort, problem, scores, lead = outcome.cohort, outcome.problem, outcome.scores, outcome.lead.arm.name
    group, predictions, origins = (
        outcome.cohort.heading("group"),
        outcome.predictions,
        outcome.extraction.origins,
    )
    summary: list[Block] = [
        *headline(lead, scores[lead].cases, problem.positive, scores[BASELINE].cases),
        Text(_how_tested(cohort, problem, group, others=len(outcome.learners) - 1)),
        *verdicts(outcome.comparisons)[:1],
        Text("What to worry about", "heading"),
        *([verdict(outcome.review, outcome.cohort.heading("site"))] if outcome.review else []),
        *_worries(cohort, scores[lead], group),
    ]
    people: list[Block] = [flow_chart(cohort, cohort.findings), cohort_table(cohort)]
    sections = [
        performance_section(scores, problem.positive, group),
        comparison_section(
            outcome.comparisons, predictions, scores, problem.positive, _spent(outcome.results)
        ),
        confounder_section(lead, outcome.review, list(_combat_blocks(outcome))),
        uncertainty_section(scores, problem.positive, list(_set_blocks(outcome))),
        Section("Features", list(_feature_blocks(outcome))),
        Section("Models", list(_model_blocks(problem, outcome.learners))),
        *_outline_sections(cohort, problem.seed),
        Section("Cohort", [*people, *acquisition_table(outcome.extraction.acquisitions)]),
        Section("Images", list(_galleries(cohort, predictions[predictions["model"] == lead]))),
        *([origins.section()] if origins and len(origins.table) else []),
        findings_section(cohort.findings),
        manuscript_section(outcome),
    ]
    counts = ", ".join(
        f"{n:,} {name}" for name, n in zip(problem.classes, np.bincount(problem.y), strict=True)
    )
    subtitle = f"{len(problem.y):,} cases ({counts}) and {len(cohort.features):,} features"
    return Page(outcome.settings.title or "Diagnostic model report", subtitle, summary, sections)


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
        text = (
            f"It was trained on {len(folds[0].train):,} cases, and tested once on {len(folds[0].test):,} "
            "others."
        )
    else:
        repeats = folds[-1].repeat + 1
        text = f"Every case was tested by a model that never saw it, in {len(folds) // repeats}-fold nested"
        text += f" cross-validation{f', repeated {repeats} times' if repeats > 1 else ''}."
    if group:
        text += (
            f" Cases with the same '{group}' were kept together ({cohort.table['group'].nunique():,} groups)."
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


def _combat_blocks(outcome: Outcome) -> Iterator[Block]:
    if harmoniser := getattr(outcome.lead.final.model.input, "harmoniser", None):
        yield from combat_blocks(outcome.problem.dataset.take(outcome.problem.plan.final.train), harmoniser)


def _set_blocks(outcome: Outcome) -> Iterator[Block]:
    coverage = outcome.settings.review.coverage
    too_small = {
        name: f"none: only {n} training groups"
        for name, n in small_classes(outcome.problem, coverage).items()
    }
    if outcome.sets:
        yield set_table(outcome.sets, coverage, too_small)


def _feature_blocks(outcome: Outcome) -> Iterator[Block]:
    problem, review, lead = outcome.problem, outcome.review, outcome.lead
    train, y = problem.dataset.take(problem.plan.final.train), problem.y[problem.plan.final.train]
    if review and review.importance is not None:
        yield from importance_blocks(lead.arm.name, review.clusters, review.importance)
    for result in (each for each in outcome.results if each.final.selected):
        model = result.final.model
        yield from feature_blocks(
            result.arm.name,
            result.final.selected,
            [fold.selected for fold in result.folds] if len(result.folds) > 1 else [],
            f_test(train, y, model),
            model_features(train, model),
            np.array(problem.classes)[y],
        )
    if kept := getattr(lead.final.model.input, "columns", None):
        offered = [name for block in lead.arm.blocks for name in train.blocks[block]]
        yield from filter_blocks(train, offered, kept, problem.options)


def _model_blocks(problem: Problem, results: Sequence[ArmResult]) -> Iterator[Block]:
    finals = {result.arm.name: result.final for result in results}
    if finals:
        yield settings_table(finals, problem.positive)
    for name, final in finals.items():
        yield from formula_blocks(name, final.model, problem.classes, problem.positive)
        if final.trials is not None:
            caption = (
                f"The {len(final.trials):,} settings that '{name}' tried, with their inner folds' figures."
            )
            yield Table(f"search_{name}", caption, final.trials, most_rows=0)


def _outline_sections(cohort: Cohort, seed: int) -> list[Section]:
    if not any("outline_raw_" in name for name in cohort.features):
        return []
    from lesionlab.report.outlines import outline_sections

    return outline_sections(cohort.table, seed=seed)


def _galleries(cohort: Cohort, predictions: pd.DataFrame) -> Iterator[Gallery]:
    if not cohort.cases:
        return
    cases = {case.id: case for case in cohort.cases}
    table = cohort.table[~groups_of(cohort.table).duplicated()]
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


def _pictures(cases: Mapping[str, Case], captions: Mapping[str, str]) -> list[tuple[str, bytes]]:
    pictures = []
    for name, caption in captions.items():
        case = cases[name]
        for sequence in case.images or case.masks:
            with suppress(InputError):  # one bad sequence of several, which is among the findings
                where = f" ({sequence})" if sequence else ""
                pictures.append((f"{name}{where}: {caption}", overlay(*read_pair(case, sequence))))
                break
    return pictures
