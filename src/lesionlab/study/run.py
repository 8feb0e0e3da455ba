"""The main job: extract, validate, fit, report."""

from __future__ import annotations

import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.core.images import Source
from lesionlab.core.progress import log
from lesionlab.evaluation.arms import check_models
from lesionlab.io.fingerprint import fingerprint
from lesionlab.io.labels import choose_positive
from lesionlab.io.write import refuse_overwrite
from lesionlab.study.cache import code_digest, digest, frame_digest
from lesionlab.study.cluster import on_cluster
from lesionlab.study.configure import RunOptions
from lesionlab.study.extract import Table, announce, input_files
from lesionlab.study.extraction import cohort_digest
from lesionlab.study.opening import open_study, plan_splits
from lesionlab.study.output import locked
from lesionlab.study.run_folder import RunFolder
from lesionlab.study.run_record import RECORD, claim
from lesionlab.study.settings import StudySettings


def run(
    cohort: Table,
    out: str | Path = "study",
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> RunFolder:
    """Run a study on a cohort table, a feature table or a study.toml, and write its folder.

    The options are those of `lesionlab run`. Finished work in `out` is reused, so the same call resumes a run
    that was interrupted.
    """
    results = run_quietly(cohort, out, jobs=jobs, scheduler=scheduler, overwrite=overwrite, **options)
    announce(results.findings)
    return results


def run_quietly(
    source: Table,
    out: str | Path,
    *,
    jobs: int | None,
    scheduler: str | None,
    overwrite: bool,
    **options: Unpack[RunOptions],
) -> RunFolder:
    folder = Path(out)
    cohort, settings = open_study(source, options)
    check_models(settings.validation.models, settings.model, has_pixels=bool(cohort.cases))
    choose_positive(cohort.table["label"], settings.positive)
    plan_splits(cohort, settings)  # one class or too few groups is refused before any long work
    written = [folder / name for name in ("features.csv", "predictions.csv", "findings.csv")]
    refuse_overwrite([*written, *folder.glob("tables/*")], input_files(cohort))
    with locked(folder):
        record = claim(folder, _identities(cohort, folder), overwrite=overwrite)
        if not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() == ".toml":
            _copy_masks(Path(source).parent, folder)
        # Taken before the work, so that a file which changes during it counts as changed next time.
        given = _given_digest(cohort, settings)
        if _is_up_to_date(record, folder, _with_masks(given, folder)):
            log.info("Nothing has changed since this folder's run finished.")
        else:
            with on_cluster(scheduler):
                _work(cohort, settings, folder, record, given, jobs)
    return RunFolder(folder)


def _work(
    cohort: Cohort,
    settings: StudySettings,
    folder: Path,
    record: dict[str, Any],
    given: str,
    jobs: int | None,
) -> None:
    from lesionlab.study.conduct import conduct
    from lesionlab.study.run_outputs import write_run

    outcome = conduct(cohort, settings, folder, jobs)
    log.info("Writing the report.")
    write_run(folder, outcome, record | {"inputs": _with_masks(given, folder)})


def _copy_masks(earlier: Path, folder: Path) -> None:
    """A run's study.toml gives the same results only with the masks that were corrected in its folder."""
    if (earlier / RECORD).is_file() and (earlier / "masks").is_dir() and not (folder / "masks").exists():
        shutil.copytree(earlier / "masks", folder / "masks")


def _identities(cohort: Cohort, folder: Path) -> list[str]:
    if cohort.path is None:
        # A frame has no place to be known by. Its first rows stay the same when it grows.
        return [frame_digest(cohort.table.head(10))]
    path = cohort.path.resolve()
    same_drive = path.anchor == folder.resolve().anchor
    relative = os.path.relpath(path, folder.resolve()) if same_drive else path
    content = fingerprint(Source(path)) if path.is_file() else path
    return [digest(each) for each in (path, relative, content)]


def _given_digest(cohort: Cohort, settings: StudySettings) -> str:
    """Everything that a run's results depend on, but for the masks in its folder."""
    segmenters = [Path(plan.segmenter) for plan in settings.plans.values()]
    return digest(
        code_digest(""),
        settings.model_dump(),
        frame_digest(cohort.table),
        [asdict(finding) for finding in cohort.findings],
        (cohort.rows_read, dict(cohort.headings), cohort.sequences),
        cohort_digest(cohort),
        [fingerprint(Source(path)) for path in segmenters if path.is_file()],
    )


def _with_masks(given: str, folder: Path) -> str:
    masks = sorted(folder.glob("masks/*.png"))
    return digest(given, [(path.name, fingerprint(Source(path))) for path in masks])


def _is_up_to_date(record: dict[str, Any], folder: Path, inputs: str) -> bool:
    if not record.get("finished") or record.get("inputs") != inputs:
        return False
    return all(fingerprint(Source(folder / name)) == content for name, content in record["files"].items())
