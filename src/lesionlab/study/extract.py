"""The `extract` job: a table of features."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias, Unpack

import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.progress import log
from lesionlab.io.cohort import read_cohort
from lesionlab.io.write import refuse_overwrite
from lesionlab.io.write_tables import check_table_path
from lesionlab.study.cache import until_written
from lesionlab.study.cluster import on_cluster
from lesionlab.study.configure import ExtractOptions, TableOptions, configure
from lesionlab.study.extraction import extract_cohort
from lesionlab.study.feature_table import write_features
from lesionlab.study.planning import plan_cohort
from lesionlab.study.quick_checks import quick_checks
from lesionlab.study.run_record import refuse_run_file
from lesionlab.study.sites import with_sites_and_copies

Table: TypeAlias = str | Path | pd.DataFrame


def extract(
    cohort: Table | None = None,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Unpack[ExtractOptions],
) -> pd.DataFrame:
    """Measure every case of a cohort table or, with no table, the one that `image` and `mask` name.

    The options are those of `lesionlab extract`. Each case left out is logged as a warning, and
    `table.attrs["findings"]` holds every finding. With `out`, the same call resumes one that was interrupted.
    """
    table, findings = extract_with_findings(cohort, out, jobs=jobs, scheduler=scheduler, **options)
    table.attrs["findings"] = announce(findings)
    return table


class _Findings(tuple[Finding, ...]):
    def __deepcopy__(self, memo: object) -> _Findings:
        return self  # pandas copies `attrs` at every step, and findings never change


def announce(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """Python has no exit status, so a case left out is logged, lest it go unnoticed."""
    for finding in findings:
        if finding.leaves_case_out:
            log.warning("Left out. %s", finding)
    return _Findings(findings)


def extract_with_findings(
    source: Table | None,
    out: str | Path | None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Unpack[ExtractOptions],
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    settings = configure(options)
    if out is not None:
        check_table_path(Path(out))
        refuse_run_file(Path(out))
    table_options = settings.table
    if source is None:
        source = one_case(options)
        table_options = table_options.model_copy(update={"image": None, "mask": None})
    cohort = read_cohort(source, table_options, need_labels=False)
    if not cohort.cases:
        fix = 'Add `image` and `mask` columns, or give templates such as --image "images/{id}.jpg".'
        raise InputError("The table names no images or masks to measure.", fix, cohort.path or "")
    if out is not None:
        refuse_overwrite([Path(out)], input_files(cohort))
    cohort = quick_checks(cohort)
    with on_cluster(scheduler), scratch_masks(scheduler) as masks, until_written(out) as cache:
        extraction = extract_cohort(
            cohort, plan_cohort(cohort, settings), masks=Path(masks), cache=cache, jobs=jobs
        )
        measured = with_sites_and_copies(extraction).cohort
        if out is not None:
            write_features(measured, extraction.settings, Path(out))
    return measured.table, measured.findings


def scratch_masks(scheduler: str | None) -> TemporaryDirectory[str]:
    """A folder for masks that are not kept.

    Other machines see the working folder, but not our temporary one.
    """
    return TemporaryDirectory(prefix=".masks-", dir=Path.cwd() if scheduler else None)


def input_files(cohort: Cohort) -> list[Path]:
    files = [source.path for case in cohort.cases for source in (*case.images.values(), *case.masks.values())]
    return [cohort.path, *files] if cohort.path else files


def one_case(options: TableOptions) -> pd.DataFrame:
    files = {"image": options.get("image"), "mask": options.get("mask")}
    if not any(files.values()):
        raise InputError("There is nothing to measure.", "Give a cohort table, or --image and --mask.")
    return pd.DataFrame([{role: str(Path(path).absolute()) for role, path in files.items() if path}])
