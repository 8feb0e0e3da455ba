"""The main job: extract, validate, fit, report."""

from __future__ import annotations

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.core.dataset import Dataset, SplitPlan
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Source
from lesionlab.core.progress import log
from lesionlab.evaluation.arms import check_models, make_arms
from lesionlab.io.cohort import choose_positive, read_cohort
from lesionlab.io.fingerprint import fingerprint
from lesionlab.io.write import refuse_overwrite
from lesionlab.stats.splits import make_split_plan
from lesionlab.study.cache import Cache, code_digest, digest, frame_digest
from lesionlab.study.configure import RunOptions, configure
from lesionlab.study.extract import Table, announce, input_files
from lesionlab.study.extraction import Extraction, extract_cohort, files_digest
from lesionlab.study.feature_table import block_of, settings_beside, to_dataset
from lesionlab.study.output import locked
from lesionlab.study.planning import plan_cohort
from lesionlab.study.run_folder import RunFolder, claim
from lesionlab.study.settings import StudySettings
from lesionlab.study.sites import with_sites


def run(
    cohort: Table,
    out: str | Path = "study",
    *,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> RunFolder:
    """Run a study on a cohort table, a feature table or a study.toml, and write its folder.

    The options are those of `lesionlab run`. Finished work in `out` is reused, so the same call resumes a run
    that was interrupted.
    """
    results = run_quietly(cohort, out, jobs=jobs, overwrite=overwrite, **options)
    announce(results.findings)
    return results


def run_quietly(
    source: Table, out: str | Path, *, jobs: int | None, overwrite: bool, **options: Unpack[RunOptions]
) -> RunFolder:
    folder = Path(out)
    cohort, settings = _open(source, options)
    check_models(settings.validation.models, settings.model, has_pixels=bool(cohort.cases))
    choose_positive(cohort.table["label"], settings.positive)
    _split(cohort, settings)  # one class or too few groups is refused before any long work
    written = [folder / name for name in ("features.csv", "predictions.csv", "findings.csv")]
    refuse_overwrite([*written, *folder.glob("tables/*")], input_files(cohort))
    with locked(folder):
        record = claim(folder, _identities(cohort, folder), overwrite=overwrite)
        if _is_up_to_date(record, folder, _inputs_digest(cohort, settings, folder)):
            log.info("Nothing has changed since this folder's run finished.")
        else:
            _work(cohort, settings, folder, record, jobs)
    return RunFolder(folder)


def _work(
    cohort: Cohort, settings: StudySettings, folder: Path, record: dict[str, Any], jobs: int | None
) -> None:
    from lesionlab.evaluation.comparison import BASELINE
    from lesionlab.study.folds import Problem, fit_arms
    from lesionlab.study.pixels import inputs_of_arms, stored_pixels
    from lesionlab.study.run_outputs import write_run

    cache = Cache(folder / "cache")
    extraction = _features(cohort, settings, folder, cache, jobs)
    kept = extraction.cohort
    plan, findings = _split(kept, settings)
    classes, y = np.unique(kept.table["label"].to_numpy(dtype=str), return_inverse=True)
    positive = choose_positive(kept.table["label"], settings.positive)
    models, options, seed = [*settings.validation.models, BASELINE], settings.model, settings.validation.seed
    pictures = inputs_of_arms(check_models(models, options, has_pixels=True), kept.cases, options)
    (folder / "cache").mkdir(exist_ok=True)
    with stored_pixels(kept.cases, pictures, folder=folder / "cache", jobs=jobs) as pixels:
        dataset = to_dataset(kept, pixels)
        files = digest(_files_digests(kept)) if pictures else ""
        problem = Problem(dataset, y, tuple(classes.tolist()), positive, plan, options, seed, files)
        results = fit_arms(problem, make_arms(models, dataset, options), cache=cache, jobs=jobs)
    extraction = replace(extraction, cohort=replace(kept, findings=(*kept.findings, *findings)))
    log.info("Writing the report.")
    write_run(
        folder, extraction, problem, results, record | {"inputs": _inputs_digest(cohort, settings, folder)}
    )


def _open(source: Table, options: RunOptions) -> tuple[Cohort, StudySettings]:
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
        table = table.model_copy(update={"clinical": measured_by.table.clinical})
    settings = settings.model_copy(update={"cohort": path and str(path), "table": table})
    cohort = read_cohort(source, table)
    if cohort.cases:
        return cohort, settings
    return _chosen_features(cohort, settings, measured_by, is_asked=options.get("features") is not None)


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
        dropped = (
            [name for name in cohort.features if name not in set(chosen)] if chosen != cohort.features else []
        )
        cohort = replace(cohort, features=chosen, table=cohort.table.drop(columns=dropped))
    if measured_by:
        plans = {
            name: plan.model_copy(update={"sets": tuple(s for s in plan.sets if s in sets or not chosen)})
            for name, plan in measured_by.plans.items()
        }
        settings = settings.with_plans(plans)
    return cohort, settings


def _features(
    cohort: Cohort, settings: StudySettings, folder: Path, cache: Cache, jobs: int | None
) -> Extraction:
    if not cohort.cases:
        return Extraction(cohort, settings)
    settings = plan_cohort(cohort, settings)
    _refuse_absent_blocks(cohort, settings)
    extraction = extract_cohort(cohort, settings, masks=folder / "masks", cache=cache, jobs=jobs)
    return replace(extraction, cohort=with_sites(extraction.cohort, extraction.acquisitions))


def _refuse_absent_blocks(cohort: Cohort, settings: StudySettings) -> None:
    """Try the arms on the blocks that are planned, so that a refusal comes before the measuring."""
    blocks = {name: (name,) for plan in settings.plans.values() for name in plan.sets}
    planned: dict[str, tuple[str, ...]] = {
        **blocks,
        "clinical": cohort.clinical,
        "pose": blocks.get("outline", ()),
    }
    nothing = np.empty(0)
    dataset = Dataset(pd.DataFrame(), planned, nothing, nothing, pixels=lambda *_: nothing)
    make_arms(settings.validation.models, dataset, settings.model)


def _split(cohort: Cohort, settings: StudySettings) -> tuple[SplitPlan, tuple[Finding, ...]]:
    table, validation = cohort.table, settings.validation
    try:
        return make_split_plan(
            table["label"].to_numpy(dtype=str),
            table["group" if "group" in table else "id"].to_numpy(dtype=str),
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


def _identities(cohort: Cohort, folder: Path) -> list[str]:
    if cohort.path is None:
        return [digest(list(cohort.table.columns)), frame_digest(cohort.table)]
    path = cohort.path.resolve()
    same_drive = path.anchor == folder.resolve().anchor
    relative = os.path.relpath(path, folder.resolve()) if same_drive else path
    content = fingerprint(Source(path)) if path.is_file() else path
    return [digest(each) for each in (path, relative, content)]


def _inputs_digest(cohort: Cohort, settings: StudySettings, folder: Path) -> str:
    """Everything that a run's results depend on, masks corrected in its folder included."""
    segmenters = [Path(plan.segmenter) for plan in settings.plans.values()]
    others = [*sorted(folder.glob("masks/*.png")), *(path for path in segmenters if path.is_file())]
    return digest(
        code_digest(""),
        settings.model_dump(),
        frame_digest(cohort.table),
        [asdict(finding) for finding in cohort.findings],
        (cohort.rows_read, dict(cohort.headings), cohort.sequences),
        _files_digests(cohort),
        [(path.name, fingerprint(Source(path))) for path in others],
    )


def _files_digests(cohort: Cohort) -> list[str]:
    return [files_digest(case, sequence) for case in cohort.cases for sequence in cohort.sequences]


def _is_up_to_date(record: dict[str, Any], folder: Path, inputs: str) -> bool:
    if not record.get("finished") or record.get("inputs") != inputs:
        return False
    return all(fingerprint(Source(folder / name)) == content for name, content in record["files"].items())
