"""The `segment` job: a mask for each photograph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.core.errors import Finding, InputError
from lesionlab.io.cohort import read_cohort
from lesionlab.io.cohort_options import CohortOptions
from lesionlab.report.contact_sheet import SHEET
from lesionlab.segmentation.segmenter import load_segmenter
from lesionlab.study.output import locked, write_findings
from lesionlab.study.photos import make_masks, mask_table
from lesionlab.study.photos_masks import MaskJob


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`masks` has a row for each photograph: `id`, `mask`, `origin`, `confidence` and `photograph`."""

    masks: pd.DataFrame
    sheet: Path
    findings: tuple[Finding, ...]


def segment(
    source: str | Path | pd.DataFrame,
    out: str | Path,
    *,
    method: str | Path = "auto",
    id: str | None = None,
    image: str | None = None,
    stages: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
) -> Segmentation:
    """Write `out/<id>.png` for each photograph of a cohort table or a folder, and a contact sheet.

    A file there that a person made or edited is kept, unless `overwrite`. `stages` also draws the
    segmenter's steps, in `out/stages`.
    """
    folder, method = Path(out), str(method)
    load_segmenter(method)
    cohort = read_cohort(source, CohortOptions(id=id, image=image), need_labels=False)
    wanted = [
        MaskJob(case, sequence, folder, method, overwrite, stages)
        for case in cohort.cases
        for sequence in case.images
    ]
    if not wanted:
        raise InputError(
            "The table names no photographs.",
            'Add an `image` column, or give a template such as --image "images/{id}.jpg".',
            cohort.path or "",
        )
    _protect_inputs(cohort, wanted)
    with locked(folder):
        made = make_masks(wanted, jobs=jobs)
        findings = (
            *cohort.findings,
            *(each for result in made for each in (*result.findings, *result.flags)),
        )
        if kept := sum(result.origin == "corrected" for result in made):
            problem = f"Masks in the folder that you drew or corrected were kept: {kept:,}."
            findings += (Finding("note", "masks-kept", problem, "--overwrite replaces them."),)
        if isinstance(source, str | Path) and Path(source).is_dir() and _share_names(wanted):
            problem = "Some photographs share a name, so the masks are numbered."
            findings += (
                Finding("note", "masks-numbered", problem, "masks.csv gives each one's photograph."),
            )
        write_findings(findings, folder / "findings.csv")
    return Segmentation(mask_table(wanted, made), folder / SHEET, findings)


def _share_names(wanted: Sequence[MaskJob]) -> bool:
    return len({job.case.images[job.sequence].path.stem.casefold() for job in wanted}) < len(wanted)


def _protect_inputs(cohort: Cohort, wanted: Sequence[MaskJob]) -> None:
    folder = wanted[0].folder
    photographs = {source.path.parent.resolve() for case in cohort.cases for source in case.images.values()}
    given = {source.path.resolve() for case in cohort.cases for source in case.masks.values()}
    written = {(folder / name).resolve() for name in ("masks.csv", "findings.csv")}
    if folder.resolve() in photographs:
        raise InputError(
            "The masks would be written among the photographs.", "Give -o another folder.", folder
        )
    replaces_mask = any(job.overwrite and job.path.resolve() in given for job in wanted)
    if replaces_mask or (cohort.path and cohort.path.resolve() in written):
        raise InputError("The output would replace one of the inputs.", "Give -o another folder.", folder)
