"""Reads what `run` was given, a cohort table, a feature table or a study file, and plans its splits."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import pandas as pd

from lesionlab.core.cohort import Cohort, groups_of
from lesionlab.core.dataset import SplitPlan
from lesionlab.core.errors import Finding, InputError
from lesionlab.io.cohort import read_cohort
from lesionlab.io.tables import find_column, read_table
from lesionlab.stats.splits import make_split_plan
from lesionlab.study.configure import RunOptions, configure
from lesionlab.study.extract import Table
from lesionlab.study.feature_table import block_of, settings_beside
from lesionlab.study.quick_checks import quick_checks
from lesionlab.study.settings import StudySettings


def open_study(source: Table, options: RunOptions) -> tuple[Cohort, StudySettings]:
    is_study = not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() == ".toml"
    if is_study and options.get("settings"):
        raise InputError("A study file is already a settings file.", "Leave --settings out.", str(source))
    settings = configure({**options, "settings": source} if is_study else options)
    if is_study:
        if not settings.cohort:
            raise InputError(
                "The file names no cohort table.", 'Begin it with: cohort = "cohort.csv"', str(source)
            )
        source = settings.cohort
    path = None if isinstance(source, pd.DataFrame) else Path(source).absolute()
    measured_by = settings_beside(path) if path else None
    table = settings.table
    if measured_by and not table.clinical and options.get("clinical") is None:
        table = table.model_copy(update={"clinical": _still_there(measured_by.table.clinical, source)})
    settings = settings.model_copy(update={"cohort": path and str(path), "table": table})
    cohort = quick_checks(read_cohort(source, table))
    if settings.second_mask:
        from lesionlab.study.repeats import with_second_masks

        cohort = with_second_masks(cohort, source, settings)
    if cohort.cases:
        return cohort, settings
    return _chosen_features(cohort, settings, measured_by, is_asked=options.get("features") is not None)


def _still_there(columns: tuple[str, ...], table: Table) -> tuple[str, ...]:
    frame = read_table(table, expect=("id", "label", *columns)) if columns else pd.DataFrame()
    return tuple(name for name in columns if find_column(frame, name))


def _chosen_features(
    cohort: Cohort, settings: StudySettings, measured_by: StudySettings | None, *, is_asked: bool
) -> tuple[Cohort, StudySettings]:
    """In a feature table, the sets of features choose among the columns."""
    sets = {name for plan in settings.plans.values() for name in plan.sets}
    chosen = tuple(name for name in cohort.features if block_of(name).replace("pose", "outline") in sets)
    if is_asked and not chosen:
        problem = f"The table has no {' or '.join(sorted(sets))} features."
        raise InputError(problem, "Leave --features out, or extract them first.", cohort.path or "")
    if chosen:
        dropped = list(set(cohort.features) - set(chosen))
        cohort = replace(cohort, features=chosen, table=cohort.table.drop(columns=dropped))
    if measured_by:
        plans = {
            name: plan.model_copy(update={"sets": tuple(s for s in plan.sets if s in sets or not chosen)})
            for name, plan in measured_by.plans.items()
        }
        settings = settings.with_plans(plans)
    return cohort, settings


def plan_splits(cohort: Cohort, settings: StudySettings) -> tuple[SplitPlan, tuple[Finding, ...]]:
    table, validation = cohort.table, settings.validation
    try:
        return make_split_plan(
            table["label"].to_numpy(dtype=str),
            groups_of(table).to_numpy(dtype=str),
            split=table["split"].to_numpy(dtype=str) if "split" in table else None,
            folds=validation.folds,
            repeats=validation.repeats,
            inner_folds=validation.inner_folds,
            seed=validation.seed,
        )
    except InputError as error:
        left_out = [f"\n  {finding}" for finding in cohort.findings if finding.leaves_case_out]
        fix = error.finding.fix + (f" {len(left_out)} case(s) were left out first:" if left_out else "")
        raise InputError(
            error.finding.problem, fix + "".join(left_out[:10]), cohort.path or "", error.finding.kind
        ) from None
