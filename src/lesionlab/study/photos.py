"""Masks in a study: making those that are missing, and accounting for where each one came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.cohort import Case, Cohort
from lesionlab.core.errors import Finding
from lesionlab.core.images import Source
from lesionlab.io.write_tables import write_table
from lesionlab.report.contact_sheet import SHEET, write_contact_sheet
from lesionlab.report.page import Block, Section, Table, Text
from lesionlab.segmentation.mask_files import made_by
from lesionlab.segmentation.segmenter import load_segmenter, segmenter_name
from lesionlab.study.cache import Cache
from lesionlab.study.photos_masks import ORIGINS, MadeMask, MaskJob, write_masks

_BY_HAND = "by hand"
_RARE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class MaskOrigins:
    """A row for each mask: `id`, `label`, `origin`, `made_by` (a segmenter or "by hand"), `confidence`."""

    table: pd.DataFrame
    has_sheet: bool = False

    def makers(self) -> dict[str, int]:
        """What a run stores, for `maker_findings`."""
        return dict(Counter(self.table["made_by"][self.table["origin"] != "failed"]))

    def by_class(self) -> pd.DataFrame:
        counts = pd.crosstab(self.table["label"], self.table["origin"])
        return counts.reindex(columns=ORIGINS, fill_value=0)

    def section(self) -> Section:
        counts = self.by_class().rename(columns=str.capitalize).reset_index(names="Class")
        blocks: list[Block] = [Table("mask_origins", "Where the masks came from, by class.", counts)]
        if self.has_sheet:
            where = f"The masks that this run made are in the masks folder. Check them on its {SHEET}"
            blocks.append(Text(f"{where}, correct any that are wrong, and run again."))
        return Section("Masks", blocks)


def supply_masks(
    cohort: Cohort,
    sequences: Collection[str],
    folder: Path,
    method: str,
    *,
    from_template: bool = False,
    sheet: bool = True,
    cache: Cache | None = None,
    jobs: int | None = None,
) -> tuple[Cohort, MaskOrigins]:
    """Give every photograph in `sequences` a mask file. Given masks win, and then corrected ones in `folder`.

    A case in which no lesion is found leaves the cohort, with a finding. `from_template` says that the masks'
    paths came from a template, which names a file for every case, whether one was drawn or not.
    """
    cases = _without_absent_masks(cohort.cases, sequences) if from_template else cohort.cases
    pairs = [(case, sequence) for case in cases for sequence in sequences if sequence in case.images]
    wanted = [
        MaskJob(case, sequence, folder, method) for case, sequence in pairs if sequence not in case.masks
    ]
    made = make_masks(wanted, jobs=jobs, sheet=sheet, cache=cache) if wanted else []
    rows = [_given_row(case, sequence) for case, sequence in pairs if sequence in case.masks]
    name = segmenter_name(method) if wanted else ""
    masks = {case.id: dict(case.masks) for case in cases}
    for job, result in zip(wanted, made, strict=True):
        masks[job.case.id][job.sequence] = Source(job.path)
        rows.append(
            (
                job.case.id,
                result.origin,
                _BY_HAND if result.origin == "corrected" else name,
                result.confidence,
            )
        )
    table = pd.DataFrame(rows, columns=["id", "origin", "made_by", "confidence"])
    labels = cohort.table.set_index("id").get("label", {})
    origins = MaskOrigins(table.assign(label=table["id"].map(labels).fillna("")), sheet and bool(wanted))
    kept = ~cohort.table["id"].isin(table["id"][table["origin"] == "failed"]).to_numpy()
    findings = [finding for result in made for finding in result.findings]
    findings += _made_note(made, name) + _uneven_origins(origins)
    return replace(
        cohort,
        table=cohort.table[kept].reset_index(drop=True),
        cases=tuple(
            replace(case, masks=masks[case.id]) for case, keep in zip(cases, kept, strict=True) if keep
        ),
        findings=(*cohort.findings, *findings),
    ), origins


def make_masks(
    wanted: Sequence[MaskJob], *, jobs: int | None, sheet: bool = True, cache: Cache | None = None
) -> list[MadeMask]:
    """Write the masks of jobs that share a folder and a method, with their contact sheet and table."""
    folder, method = wanted[0].folder, wanted[0].method
    load_segmenter(method)  # a bad method is one refusal, not a failure of every case
    folder.mkdir(parents=True, exist_ok=True)
    made = write_masks(wanted, cache or Cache(), jobs)
    if sheet:
        counts = Counter(result.origin for result in made)
        figures = [
            ("Automatic", f"{counts['automatic']:,}", f"by {segmenter_name(method)}"),
            ("Corrected", f"{counts['corrected']:,}", "by you"),
            ("Failed", f"{counts['failed']:,}", "no mask was written"),
        ]
        ranked = sorted(
            made, key=lambda each: {"failed": -1, "corrected": 2}.get(each.origin, each.confidence)
        )
        write_contact_sheet(folder, [each.thumbnail for each in ranked if each.thumbnail], figures)
        write_table(mask_table(wanted, made), folder / "masks.csv")
    return made


def mask_table(wanted: Sequence[MaskJob], made: Sequence[MadeMask]) -> pd.DataFrame:
    rows = [
        (
            job.case.id,
            "" if result.origin == "failed" else job.path.name,
            result.origin,
            result.confidence,
            job.case.images[job.sequence].path.name,
        )
        for job, result in zip(wanted, made, strict=True)
    ]
    return pd.DataFrame(rows, columns=["id", "mask", "origin", "confidence", "photograph"])


def _without_absent_masks(cases: Sequence[Case], sequences: Collection[str]) -> Sequence[Case]:
    """A template that finds no file at all is a mistake, which loading the cases will name."""

    def present(case: Case) -> dict[str, Source]:
        return {key: mask for key, mask in case.masks.items() if key not in sequences or mask.path.exists()}

    trimmed = [replace(case, masks=present(case)) for case in cases]
    return trimmed if any(case.masks for case in trimmed) else cases


def _given_row(case: Case, sequence: str) -> tuple[str, str, str, float]:
    segmenter = made_by(case.masks[sequence].path)
    return case.id, "automatic" if segmenter else "drawn", segmenter or _BY_HAND, np.nan


def _made_note(made: Sequence[MadeMask], segmenter: str) -> list[Finding]:
    counts = Counter(result.origin for result in made)
    if not counts["automatic"] + counts["corrected"]:
        return []
    problem = f"Masks made by the segmenter '{segmenter}': {counts['automatic']:,}."
    if counts["corrected"]:
        problem += f" Masks that you corrected: {counts['corrected']:,}."
    return [Finding("note", "masks-made", problem)]


def _uneven_origins(origins: MaskOrigins) -> list[Finding]:
    """People and segmenters draw differently, so a model can learn who drew a mask."""
    from scipy.stats import chi2_contingency

    table = origins.table[origins.table["label"] != ""]
    usable = table[table["origin"] != "failed"]
    counts = pd.crosstab(usable["label"], usable["made_by"] == _BY_HAND)
    if min(counts.shape) < 2 or chi2_contingency(counts).pvalue >= 0.05:
        return []
    shares = ", ".join(
        f"{share:.0%} of {name}" for name, share in (counts[True] / counts.sum(axis=1)).items()
    )
    problem = f"Masks were drawn by hand for {shares}. A model can learn that in place of the diagnosis."
    return [Finding("warning", "mask-origin-by-class", problem, "Get every class's masks in the same way.")]


def maker_findings(trained_on: Mapping[str, int], given: Mapping[str, int]) -> list[Finding]:
    """Warn where new cases' masks were made in a way that few or none of the training masks were."""
    total = sum(trained_on.values())
    new = [maker for maker in given if trained_on.get(maker, 0) < _RARE_SHARE * total]
    if not new:
        return []

    def describe(makers: Mapping[str, int]) -> str:
        return " and ".join(
            f"{count:,} {'drawn by hand' if maker == _BY_HAND else f'made by {maker}'}"
            for maker, count in makers.items()
        )

    return [
        Finding(
            "warning",
            "mask-origin-changed",
            f"The model learnt from other masks ({describe(trained_on)}) than these cases have "
            f"({describe(given)}), so its figures may not hold for them.",
            "Get the masks in the same way for both.",
        )
    ]


def template_findings(template: str | None, ids: Collection[str]) -> list[Finding]:
    """Say what the outlines are aligned to, where a template is named."""
    if not template:
        return []
    if template in set(ids):
        problem = f"Outlines are aligned to case {template}, or to the mean shape where it is held out."
    else:
        problem = f"The template, case {template}, is not in the cohort, so the mean shape stands in for it."
    return [Finding("note", "outline-template", problem)]
