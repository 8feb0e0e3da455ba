"""Repeated measurements, from which the stability filter learns: a second observer's, or perturbed ones."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.core.errors import Finding, InputError
from lesionlab.io.cohort import read_cohort
from lesionlab.models.filters import FEWEST_REPEATED
from lesionlab.study.cache import Cache
from lesionlab.study.extract import Table
from lesionlab.study.extraction import Extraction, measure_cohort
from lesionlab.study.settings import StudySettings

PERTURBATIONS = 2


def with_second_masks(cohort: Cohort, source: Table, settings: StudySettings) -> Cohort:
    """A second observer often draws only some cases, so a file that is not there is no fault."""
    if not settings.second_mask or not cohort.cases:
        return cohort
    second = read_cohort(source, settings.table.model_copy(update={"mask": settings.second_mask}))
    drawn = {
        case.id: {name: mask for name, mask in case.masks.items() if mask.path.exists()}
        for case in second.cases
    }
    cases = tuple(replace(case, second_masks=drawn.get(case.id, {})) for case in cohort.cases)
    count = sum(bool(case.second_masks) for case in cases)
    # Each inner fold sees about two thirds of the cases.
    if count < 2 * FEWEST_REPEATED:
        problem = (
            f"{count} cases have a second mask, and measuring agreement in each fold needs "
            f"{2 * FEWEST_REPEATED}."
        )
        raise InputError(
            problem, "Check --second-mask, or leave it out to use perturbed masks.", cohort.path or ""
        )
    return replace(cohort, cases=cases)


def measure_repeats(
    extraction: Extraction, cache: Cache, jobs: int | None
) -> tuple[tuple[pd.DataFrame, ...], list[Finding]]:
    """Tables with the cohort's rows and features. A case that has no repeat is a row of NaN."""
    cohort, settings = extraction.cohort, extraction.settings
    if settings.model.stability is None:
        return (), []
    cases = [replace(case, masks=case.second_masks) for case in cohort.cases if case.second_masks]
    cases, rounds = (cases, [0]) if cases else (list(cohort.cases), list(range(1, PERTURBATIONS + 1)))
    again = Cohort(
        cohort.path, pd.DataFrame({"id": [case.id for case in cases]}), tuple(cases), cohort.sequences
    )
    tables, findings = [], []
    for number in rounds:
        measured, _ = measure_cohort(
            again, settings.plans, cache, jobs, perturbation=number, label="Measuring again"
        )
        table = measured.table.set_index("id").reindex(
            index=cohort.table["id"], columns=list(cohort.features)
        )
        tables.append(table.reset_index(drop=True))
        findings += [
            replace(
                each,
                severity="warning",
                kind="no-repeat",
                problem=f"It was not measured again. {each.problem}",
            )
            for each in measured.findings
            if each.leaves_case_out
        ]
    return tuple(tables), findings
