"""The `predict` job: a run's model, applied to new cases with that run's settings."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.progress import log
from lesionlab.io.cohort import read_cohort
from lesionlab.io.cohort_options import CohortOptions
from lesionlab.io.files import IMAGE_SUFFIXES
from lesionlab.io.tables import find_column, read_table
from lesionlab.io.write import refuse_overwrite
from lesionlab.io.write_tables import check_table_path, write_table
from lesionlab.study.answers import Answers, answer
from lesionlab.study.cache import Cache, until_written
from lesionlab.study.cluster import on_cluster
from lesionlab.study.configure import TableOptions, configure
from lesionlab.study.extract import Table, announce, input_files, one_case, scratch_masks
from lesionlab.study.extraction import extract_cohort
from lesionlab.study.feature_table import settings_beside, to_dataset
from lesionlab.study.pixels import inputs_of_model, stored_pixels
from lesionlab.study.run_folder import SEGMENTER, RunFolder
from lesionlab.study.run_record import refuse_run_file
from lesionlab.study.settings import StudySettings
from lesionlab.study.sites import SOURCES, with_sites


def predict(
    run: str | Path | RunFolder,
    cohort: Table | None = None,
    out: str | Path | None = None,
    *,
    model: str | None = None,
    explain: bool = False,
    report: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Unpack[TableOptions],
) -> pd.DataFrame:
    """Predict a cohort table, a feature table, a folder of photographs, or the case in `image` and `mask`.

    The table is read as the run's was, unless options say otherwise. Labelled cases also get a report, in the
    folder `report` or beside `out`. Each case left out is logged as a warning, and `table.attrs["findings"]`
    holds every finding.
    """
    table, findings = predict_with_findings(
        run,
        cohort,
        out,
        model=model,
        explain=explain,
        report=report,
        jobs=jobs,
        scheduler=scheduler,
        **options,
    )
    table.attrs["findings"] = announce(findings)
    return table


def predict_with_findings(
    run: str | Path | RunFolder,
    source: Table | None,
    out: str | Path | None,
    *,
    model: str | None,
    explain: bool,
    report: str | Path | None,
    jobs: int | None,
    scheduler: str | None,
    **options: Unpack[TableOptions],
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    run = run if isinstance(run, RunFolder) else RunFolder(run)
    name = run.model_name(model)
    fitted = run.model(name)
    if source is None:
        source, options = one_case(options), options | {"image": None, "mask": None}
    table_options = _table_options(run, source, options)
    cohort = read_cohort(source, table_options, need_labels=False)
    if out is not None:
        suffix = check_table_path(Path(out))
        refuse_run_file(Path(out))
        refuse_overwrite(
            [Path(out)], [*input_files(cohort), *(run.folder / file for file in run.record["files"])]
        )
        report = report or f"{str(out)[: -len(suffix)]}-report"
    with on_cluster(scheduler), scratch_masks(scheduler) as masks, until_written(out) as cache:
        if cohort.cases:
            cohort = _measured(run, cohort, table_options, Path(masks), cache, jobs)
        else:
            _refuse_other_settings(run, cohort)
        cohort = _with_gaps(run, cohort)
        with stored_pixels(
            cohort.cases, inputs_of_model(fitted) if cohort.cases else [], jobs=jobs
        ) as pixels:
            answers = answer(run, name, fitted, to_dataset(cohort, pixels), explain=explain)
        if out is not None:
            write_table(answers.table, out)
    cohort = replace(cohort, findings=(*cohort.findings, *answers.findings))
    found = _validate(Path(report), run, name, cohort, answers) if report and "label" in cohort.table else []
    return answers.table, (*cohort.findings, *found)


def _validate(folder: Path, run: RunFolder, name: str, cohort: Cohort, answers: Answers) -> list[Finding]:
    from lesionlab.study.external import known_labels, write_validation

    if known_labels(run, cohort).nunique() < 2:
        problem = f"There is no report, since the labels hold fewer than two of {', '.join(run.classes)}."
        return [Finding("note", "not-scored", problem)]
    try:
        findings = write_validation(folder, run, name, cohort, answers.table, answers.z_scores)
    except InputError as error:  # the predictions stand, even where their report has no place
        return [
            replace(error.finding, severity="warning", fix="There is no report. Name a folder with --report.")
        ]
    log.info("The cases have labels, so they were scored too: %s", folder / "report.html")
    return findings


def _table_options(run: RunFolder, source: Table, options: TableOptions) -> CohortOptions:
    """The run's options, as far as the new table has the columns that they name; then those given."""
    inherited: dict[str, Any] = run.settings.table.model_dump(exclude_none=True, exclude={"classes"})
    roles: list[str] = [role for role in ("id", "label", "group", "site") if role in inherited]
    if isinstance(source, pd.DataFrame):
        frame = source
    elif Path(source).is_dir() or str(source).lower().endswith(IMAGE_SUFFIXES):
        frame = pd.DataFrame()
    else:
        frame = read_table(
            source, expect=["id", "label", "image", "mask", *(inherited[role] for role in roles)]
        )
    if absent := [
        name
        for name in run.settings.table.clinical
        if not (find_column(frame, name) or f"clinical_{name}" in frame)
    ]:
        problem = f"This run's models also read {', '.join(absent)}, which these cases lack."
        raise InputError(problem, "Give a table with those columns beside the images or features.")
    for role in roles:
        if not find_column(frame, inherited[role]):
            del inherited[role]
    for role in {"image", "mask"} & set(inherited):
        fields = re.findall(r"\{([^{}]+)\}", inherited[role])
        has_fields = all(find_column(frame, field) for field in fields)
        is_feature_table = any(name in frame for name in run.record["features"][:1])
        if not fields or not has_fields or is_feature_table or find_column(frame, role):
            del inherited[role]
    return configure({"settings": {"table": inherited}, **options}).table


def _measured(
    run: RunFolder, cohort: Cohort, table_options: CohortOptions, masks: Path, cache: Cache, jobs: int | None
) -> Cohort:
    plans = run.settings.plans
    if not run.settings.is_planned:
        raise InputError(
            "This run learnt from a feature table, so it cannot tell how to measure images.",
            "Measure the new cases as that table's were, and predict from their feature table.",
            cohort.path or "",
        )
    if not set(plans) & set(cohort.sequences):
        columns = ", ".join(f"image_{name}" if name else "image" for name in plans)
        raise InputError(
            "The table has none of the run's sequences.", f"Head them: {columns}.", cohort.path or ""
        )
    if (run.folder / SEGMENTER).is_file():
        plans = {
            name: plan.model_copy(update={"segmenter": str(run.folder / SEGMENTER)})
            for name, plan in plans.items()
        }
    settings = run.settings.with_plans(plans).model_copy(update={"table": table_options})
    cohort = replace(cohort, sequences=tuple(plans))
    extraction = extract_cohort(cohort, settings, masks=masks, cache=cache, jobs=jobs)
    findings = list(extraction.cohort.findings)
    if extraction.origins and run.record["mask_makers"]:
        from lesionlab.study.photos import maker_findings

        findings += maker_findings(run.record["mask_makers"], extraction.origins.makers())
    measured = extraction.cohort
    if "site" not in measured.table and run.record["site"] in SOURCES:
        measured = with_sites(measured, extraction.acquisitions, run.record["site"])
    return replace(measured, findings=tuple(findings))


def _with_gaps(run: RunFolder, cohort: Cohort) -> Cohort:
    """A sequence that every new case lacks is a gap like any other.

    A case with no value at all is left out.
    """
    absent = tuple(
        f"{name}_"
        for name in run.settings.sequences
        if not any(c.startswith(f"{name}_") for c in cohort.features)
    )
    gaps = [name for name in run.record["features"] if name.startswith(absent)]
    table = cohort.table.reindex(columns=[*cohort.table.columns, *gaps])
    used = [name for name in (*run.record["features"], *cohort.clinical) if name in table]
    empty = table[used].isna().all(axis=1).to_numpy() & bool(used)
    if empty.all():
        raise InputError("No case has a value in the model's columns.", "Check the table.", cohort.path or "")
    left_out = (
        Finding("error", "no-values", "It has no value in any of the model's columns.", "Fill them in.", case)
        for case in table["id"][empty]
    )
    return replace(
        cohort,
        table=table[~empty].reset_index(drop=True),
        cases=tuple(case for case, is_empty in zip(cohort.cases, empty, strict=False) if not is_empty),
        features=(*cohort.features, *gaps),
        findings=(*cohort.findings, *left_out),
    )


def _refuse_other_settings(run: RunFolder, cohort: Cohort) -> None:
    """Refuse a feature table that we know to have been measured otherwise than the run's."""
    measured_by = settings_beside(cohort.path) if cohort.path else None
    if measured_by and run.settings.is_planned:
        ours, theirs = _ways(run.settings), _ways(measured_by)
        if any(theirs[key] != ours[key] for key in ours.keys() & theirs.keys()):
            raise InputError(
                "These features were measured with other settings than the run's, so its model would "
                "misread them.",
                "Predict from the cohort table, or extract with --settings and the run's study.toml.",
                cohort.path or "",
            )


def _ways(settings: StudySettings) -> dict[tuple[str, str], object]:
    return {
        (sequence, name): (plan.scale, getattr(plan.without_paths(), name))
        for sequence, plan in settings.plans.items()
        for name in plan.sets
    }
