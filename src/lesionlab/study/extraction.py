"""From a cohort's files to its table of features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from lesionlab.core.cohort import Case, Cohort
from lesionlab.core.errors import Finding, InputError
from lesionlab.features.embedding import fetch_model
from lesionlab.features.photo_scale import PictureScale
from lesionlab.io.fingerprint import fingerprint
from lesionlab.study.cache import Cache, code_digest, digest
from lesionlab.study.gathering import Gathered
from lesionlab.study.measuring import CODEC, Job, measure_job
from lesionlab.study.planning import plan_radiomics
from lesionlab.study.settings import FeatureSettings, StudySettings

if TYPE_CHECKING:
    from lesionlab.study.photos import MaskOrigins

_MEASURING_CODE = ("core", "imaging", "curves", "io", "features", "study")
_FAILURES_NAMED = 5


@dataclass(frozen=True, eq=False)
class Extraction:
    """`cohort` holds the cases that were kept, with their features, and `settings` leaves nothing open.

    `acquisitions` has a row for each image measured: `id`, `column` (its sequence), `signature`, its header's
    facts and, if it is flat, `picture` (its size).
    """

    cohort: Cohort
    settings: StudySettings
    acquisitions: pd.DataFrame = field(default_factory=pd.DataFrame)
    origins: MaskOrigins | None = None


def extract_cohort(
    cohort: Cohort,
    settings: StudySettings,
    *,
    masks: Path,
    cache: Cache,
    jobs: int | None,
    sheet: bool = False,
) -> Extraction:
    """Measure every case, once `plan_cohort` has run.

    Masks that have to be made go into the folder `masks`, with a contact `sheet` where they are to stay.
    """
    plans = {name: settings.of(name) for name in cohort.sequences}
    cohort, origins = _with_masks(cohort, plans, settings, masks, cache, jobs, sheet)
    for name in plans:
        plans[name], notes = plan_radiomics(cohort.cases, name, plans[name])
        cohort = replace(cohort, findings=(*cohort.findings, *notes))
    measured, acquisitions = measure_cohort(cohort, plans, cache, jobs)
    if measured.table.empty:
        raise _nothing_left(measured)
    return Extraction(measured, settings.with_plans(plans), acquisitions, origins)


def measure_cohort(
    cohort: Cohort,
    plans: dict[str, FeatureSettings],
    cache: Cache,
    jobs: int | None,
    *,
    perturbation: int = 0,
    label: str = "Measuring",
) -> tuple[Cohort, pd.DataFrame]:
    """The cases that could be measured, with their features, and a row for each image."""
    wanted = [
        Job(case, name, plans[name], perturbation) for case in cohort.cases for name in _present(case, plans)
    ]
    ways = {name: digest(plan.model_dump(exclude={"segmenter"})) for name, plan in plans.items()}

    def key(job: Job) -> str:
        change = (perturbation, job.case.id) if perturbation else None
        return digest(
            code_digest(*_MEASURING_CODE), ways[job.sequence], files_digest(job.case, job.sequence), change
        )

    threads = all(job.runs_outside_python for job in wanted)
    results = cache.run(
        measure_job, wanted, key=key, codec=CODEC, jobs=jobs, label=label, threads=threads, before=_compile
    )
    gathered = Gathered(cohort)
    for job, result in zip(wanted, results, strict=True):
        gathered.add(job, result)
    findings = (
        *cohort.findings,
        *gathered.findings(),
        *gathered.gaps(),
        *_scale_notes(plans, gathered.acquisitions),
    )
    return replace(gathered.kept_cohort(), findings=findings), pd.DataFrame(gathered.acquisitions)


def files_digest(case: Case, sequence: str) -> str:
    sources = case.images.get(sequence), case.masks.get(sequence)
    return digest([source and fingerprint(source) for source in sources], case.spacing)


def cohort_digest(cohort: Cohort) -> str:
    """Stands for the content of every file that the cases name."""
    seconds = [replace(case, masks=case.second_masks) for case in cohort.cases if case.second_masks]
    return digest(
        [
            (case.id, files_digest(case, name))
            for case in (*cohort.cases, *seconds)
            for name in cohort.sequences
        ]
    )


def _present(case: Case, plans: dict[str, FeatureSettings]) -> list[str]:
    """The sequences that a case has. A lone mask stands under every sequence, so it proves none."""
    having = [name for name in plans if name in (case.masks if plans[name].kind == "mask" else case.images)]
    return having or list(plans)[:1]


def _with_masks(
    cohort: Cohort,
    plans: dict[str, FeatureSettings],
    settings: StudySettings,
    folder: Path,
    cache: Cache,
    jobs: int | None,
    sheet: bool,
) -> tuple[Cohort, MaskOrigins | None]:
    pictures = [
        name for name, plan in plans.items() if plan.kind == "photograph" or Path(plan.segmenter).is_file()
    ]
    if not pictures:
        return cohort, None
    from lesionlab.study.photos import supply_masks

    method, from_template = plans[pictures[0]].segmenter, "{" in (settings.table.mask or "")
    return supply_masks(
        cohort,
        pictures,
        folder,
        method,
        from_template=from_template,
        sheet=sheet,
        cache=cache,
        jobs=jobs,
    )


def _compile(remaining: Sequence[Job]) -> None:
    """Compile and download once, here, where the user can be told, and not in every worker."""
    for plan in {job.sequence: job.plan for job in remaining}.values():
        if "radiomics" in plan.sets and plan.kind:
            from lesionlab.features.radiomics.engine import warm_up

            warm_up(plan.radiomics)
        if "embedding" in plan.sets:
            fetch_model(plan.embedding)


def _scale_notes(
    plans: dict[str, FeatureSettings], acquisitions: list[dict[str, object]]
) -> Iterator[Finding]:
    for name, plan in plans.items():
        if isinstance(plan.scale, PictureScale):
            sizes = {str(each["picture"]) for each in acquisitions if each["column"] == name}
            problem = f"Pictures are measured at one scale, {plan.scale}."
            if len(sizes) > 1:
                problem += f" They came in {len(sizes):,} sizes."
            yield Finding("note", "picture-scale", problem).in_sequence(name)


def _nothing_left(cohort: Cohort) -> InputError:
    failures = [finding for finding in cohort.findings if finding.leaves_case_out]
    lines = [f"\n  {finding}" for finding in failures[:_FAILURES_NAMED]]
    if len(failures) > _FAILURES_NAMED:
        lines.append(
            f"\n  ... and {len(failures) - _FAILURES_NAMED:,} more. `lesionlab check` lists them all."
        )
    return InputError("No case could be measured.", "".join(lines), cohort.path or "", "no-cases")
