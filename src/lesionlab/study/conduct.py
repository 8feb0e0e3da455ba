"""The steps of a study, in order."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from lesionlab.core.cohort import Cohort
from lesionlab.core.dataset import Dataset, SplitPlan
from lesionlab.core.errors import Finding
from lesionlab.evaluation.arms import check_models, make_arms
from lesionlab.evaluation.comparison import BASELINE
from lesionlab.evaluation.explanation import learn_reference
from lesionlab.io.labels import choose_positive
from lesionlab.study.cache import Cache
from lesionlab.study.extraction import Extraction, cohort_digest, extract_cohort
from lesionlab.study.feature_table import to_dataset
from lesionlab.study.folds import ArmResult, Problem, fit_arms
from lesionlab.study.limits import limit_findings, refuse_unusable_options
from lesionlab.study.opening import plan_splits
from lesionlab.study.outcome import Outcome
from lesionlab.study.pixels import inputs_of_arms, stored_pixels
from lesionlab.study.planning import plan_cohort
from lesionlab.study.repeats import measure_repeats
from lesionlab.study.review import review_model
from lesionlab.study.settings import StudySettings
from lesionlab.study.sites import with_sites_and_copies


def conduct(cohort: Cohort, settings: StudySettings, folder: Path, jobs: int | None) -> Outcome:
    cache, scratch = Cache(folder / "cache"), scratch_folder(folder)
    refuse_unusable_options(cohort, settings)
    extraction = _features(cohort, settings, folder, cache, jobs)
    cohort, settings = extraction.cohort, extraction.settings
    refuse_unusable_options(cohort, settings)
    plan, split_findings = plan_splits(cohort, settings)
    repeats, repeat_findings = measure_repeats(extraction, cache, jobs)
    models = [*settings.validation.models, BASELINE]
    pictures = inputs_of_arms(
        check_models(models, settings.model, has_pixels=True), cohort.cases, settings.model
    )
    with stored_pixels(cohort.cases, pictures, folder=scratch, jobs=jobs) as pixels:
        problem = _problem(replace(to_dataset(cohort, pixels), repeats=repeats), cohort, settings, plan)
        results = fit_arms(
            problem, make_arms(models, problem.dataset, settings.model), cache=cache, jobs=jobs
        )
    findings = [*split_findings, *repeat_findings, *_model_findings(problem, results, settings)]
    cohort = replace(cohort, findings=tuple(dict.fromkeys([*cohort.findings, *findings])))
    settings = settings.model_copy(update={"positive": problem.positive})
    return _reviewed(replace(extraction, cohort=cohort, settings=settings), problem, results, cache, jobs)


def scratch_folder(folder: Path) -> Path:
    """An empty folder for work in progress. Whatever a killed run left in it goes."""
    scratch = folder / "cache" / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True, exist_ok=True)
    return scratch


def _features(
    cohort: Cohort, settings: StudySettings, folder: Path, cache: Cache, jobs: int | None
) -> Extraction:
    if not cohort.cases:
        return Extraction(cohort, settings)
    settings = plan_cohort(cohort, settings)
    _refuse_absent_blocks(cohort, settings)
    extraction = extract_cohort(cohort, settings, masks=folder / "masks", cache=cache, jobs=jobs, sheet=True)
    return with_sites_and_copies(extraction)


def _refuse_absent_blocks(cohort: Cohort, settings: StudySettings) -> None:
    """Try the arms on the blocks that are planned, so that a refusal comes before the measuring."""
    blocks: dict[str, tuple[str, ...]] = {
        name: (name,) for plan in settings.plans.values() for name in plan.sets
    }
    planned = {
        **blocks,
        "clinical": cohort.clinical,
        "pose": blocks.get("outline", ()),
    }
    nothing = np.empty(0)
    dataset = Dataset(pd.DataFrame(), planned, nothing, nothing, pixels=lambda *_: nothing)
    make_arms(settings.validation.models, dataset, settings.model)


def _problem(dataset: Dataset, cohort: Cohort, settings: StudySettings, plan: SplitPlan) -> Problem:
    labels = cohort.table["label"]
    classes, y = np.unique(labels.to_numpy(dtype=str), return_inverse=True)
    positive, pictures = (
        choose_positive(labels, settings.positive),
        cohort_digest(cohort) if dataset.pixels else "",
    )
    return Problem(
        dataset,
        y,
        tuple(classes.tolist()),
        positive,
        plan,
        settings.model,
        settings.validation.seed,
        pictures,
    )


def _model_findings(
    problem: Problem, results: Sequence[ArmResult], settings: StudySettings
) -> Iterable[Finding]:
    yield from limit_findings(problem, settings.review.coverage)
    yield from (
        each for result in results for fold in (*result.folds, result.final) for each in fold.findings
    )
    if settings.model.template and "outline" in problem.dataset.blocks:
        from lesionlab.study.photos import template_findings

        yield from template_findings(settings.model.template, problem.dataset.ids.tolist())


def _reviewed(
    extraction: Extraction, problem: Problem, results: Sequence[ArmResult], cache: Cache, jobs: int | None
) -> Outcome:
    settings, lead, review = extraction.settings, results[0], None
    train = problem.dataset.take(problem.plan.final.train)
    with threadpool_limits(1):
        references = {result.arm.name: learn_reference(result.final.model, train) for result in results}
        if settings.review.checks and lead.arm.name != BASELINE:
            review = review_model(
                problem, lead, references[lead.arm.name], list(settings.plans), cache=cache, jobs=jobs
            )
    return Outcome(extraction, problem, results, references, review)
