"""The `check` job: read everything, and list every problem at once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from lesionlab.core.cohort import Cohort, groups_of
from lesionlab.core.errors import Finding, InputError
from lesionlab.io.cohort import read_cohort
from lesionlab.io.write import refuse_overwrite
from lesionlab.report.check import MaskPicture, write_check_pages
from lesionlab.stats.splits import make_split_plan
from lesionlab.study.check_case import Inspection, inspect_case
from lesionlab.study.configure import TableOptions, configure
from lesionlab.study.extract import Table, input_files
from lesionlab.study.gathering import absent_sequence, of_case
from lesionlab.study.output import locked, write_findings
from lesionlab.study.quick_checks import join_by_signature, join_copies, spanning_finding, spanning_groups
from lesionlab.study.settings import StudySettings
from lesionlab.study.workers import run_tasks

_SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True)
class Checked:
    """What `check` found. `usable` counts the cases that a run would keep."""

    findings: tuple[Finding, ...]
    usable: int
    rows: int
    page: Path

    @property
    def would_be_refused(self) -> bool:
        return any(finding.severity == "error" and not finding.case for finding in self.findings)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([asdict(finding) for finding in self.findings])


def check(
    cohort: Table,
    out: str | Path = "check",
    *,
    jobs: int | None = None,
    settings: str | Path | None = None,
    **options: Unpack[TableOptions],
) -> Checked:
    """Read every file of a cohort, and write `findings.csv` and a page with each mask drawn on its image.

    The options are those of `lesionlab check`. Problems are returned, not raised, unless the table itself
    cannot be read.
    """
    folder = Path(out)
    study = configure({**options, "settings": settings})
    found, findings = _read_leniently(cohort, study)
    _refuse_other_work(folder)
    refuse_overwrite([folder / "findings.csv", *folder.glob("tables/*")], input_files(found))
    with locked(folder):
        inspected = list(run_tasks(inspect_case, found.cases, jobs=jobs, label="Checking"))
        parts = [part for case in inspected for part in case]
        found = join_by_signature(join_copies(found), [(part.case, part.signature) for part in parts])
        findings += [*found.findings, *(finding for case in inspected for finding in _case_findings(case))]
        findings += _unlabelled(found.table)
        left_out = {finding.case for finding in findings if finding.leaves_case_out}
        usable = replace(found, table=found.table[~found.table["id"].isin(left_out)])
        findings += [*_mixed_kinds(parts), *_absent_sequences(usable, parts), *_split_findings(usable, study)]
        findings.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
        write_findings(findings, folder / "findings.csv")
        acquisitions = [{"id": p.case, "column": p.sequence, **p.acquisition} for p in parts if p.acquisition]
        pictures = [MaskPicture(part.case, part.sequence, part.picture) for part in parts if part.picture]
        page = write_check_pages(usable, findings, pictures, pd.DataFrame(acquisitions), folder)
    return Checked(tuple(findings), len(usable.table), found.rows_read, page)


def _read_leniently(source: Table, study: StudySettings) -> tuple[Cohort, list[Finding]]:
    """The cohort with its unlabelled cases, whose files deserve checking too, and what a run would refuse."""
    refusals: list[Finding] = []
    cohort = read_cohort(source, study.table, need_labels=False, refusals=refusals)
    if "label" not in cohort.table or not cohort.table["label"].any():
        cohort = replace(cohort, table=cohort.table.drop(columns="label", errors="ignore"))
        problem = "The table has no labels, so it serves for `extract` and `predict`, but not for `run`."
        refusals.append(Finding("warning", "no-label", problem, "Name the column of diagnoses with --label."))
    return cohort, refusals


def _refuse_other_work(folder: Path) -> None:
    if taken := [name for name in ("results.json", "study.toml", "masks.csv") if (folder / name).exists()]:
        problem = f"This folder holds other work ({taken[0]}), whose report the check would replace."
        raise InputError(problem, "Give -o another folder.", folder, "folder-in-use")


def _case_findings(parts: Sequence[Inspection]) -> Iterator[Finding]:
    sequences: dict[Finding, list[str]] = defaultdict(list)
    for part in parts:
        for finding in part.findings:
            sequences[finding.about(part.case)].append(part.sequence)
    stays_in = any(part.is_usable for part in parts)
    return (of_case(finding, names, stays_in=stays_in) for finding, names in sequences.items())


def _unlabelled(table: pd.DataFrame) -> Iterator[Finding]:
    for role in (role for role in ("label", "split") if role in table):
        for name in table["id"][table[role] == ""]:
            yield Finding("error", f"no-{role}", f"It has no {role}.", "Fill it in, or remove the row.", name)


def _mixed_kinds(parts: Sequence[Inspection]) -> Iterator[Finding]:
    """Cases unlike the rest of their sequence, such as a CT among MR scans."""
    for sequence in dict.fromkeys(part.sequence for part in parts):
        usable = [part for part in parts if part.sequence == sequence and part.is_usable]
        for trait in range(len(usable[0].traits) if usable else 0):
            counts = Counter(part.traits[trait] for part in usable if part.traits[trait])
            usual = max(counts, key=counts.__getitem__, default="")
            for part in (part for part in usable if part.traits[trait] not in ("", usual)):
                problem = (
                    f"It is {part.traits[trait]}, but most cases are {usual}, "
                    "so its features mean something else."
                )
                fix = "Check that it is the right file."
                yield Finding("warning", "unlike-others", problem, fix, part.case).in_sequence(sequence)


def _absent_sequences(cohort: Cohort, parts: Sequence[Inspection]) -> Iterator[Finding]:
    for sequence in cohort.sequences:
        having = {part.case for part in parts if part.sequence == sequence and part.is_usable}
        yield from absent_sequence(cohort.table, sequence, having)


def _split_findings(cohort: Cohort, study: StudySettings) -> Iterator[Finding]:
    table = cohort.table
    spanning = spanning_groups(table)
    yield from map(spanning_finding, spanning.values())
    if table.empty:
        yield Finding("error", "no-cases", "No case can be used.", "Put right the problems of the cases.")
    if table.empty or "label" not in table:
        return
    has_split = "split" in table and not spanning and table["split"].isin(("train", "test")).all()
    try:
        _, findings = make_split_plan(
            table["label"].to_numpy(dtype=str),
            groups_of(table).to_numpy(dtype=str),
            split=table["split"].to_numpy(dtype=str) if has_split else None,
            folds=study.validation.folds,
        )
    except InputError as error:
        # The files may be fine, and enough for `extract` or `predict`.
        findings = (
            replace(error.finding, severity="warning", problem=f"`run` would stop: {error.finding.problem}"),
        )
    yield from findings
