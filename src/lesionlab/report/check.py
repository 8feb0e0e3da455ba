"""The pages of `lesionlab check`: what is wrong, then every mask drawn on its image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lesionlab.core.cohort import Cohort, groups_of
from lesionlab.core.errors import Finding
from lesionlab.report.cohort import acquisition_table
from lesionlab.report.findings import findings_section, worries
from lesionlab.report.page import Block, Gallery, Notice, Page, Section, Table, Text, Tiles, write_page

# A browser stays quick up to about this many pictures.
_PICTURES_A_PAGE = 1000
_ROWS_SHOWN = 2000


@dataclass(frozen=True)
class MaskPicture:
    case: str
    sequence: str
    packed: bytes


def write_check_pages(
    usable: Cohort,
    findings: Sequence[Finding],
    pictures: Sequence[MaskPicture],
    acquisitions: pd.DataFrame,
    folder: Path,
) -> Path:
    flagged = {finding.case for finding in findings if finding.severity != "note"}
    ordered = sorted(pictures, key=lambda picture: picture.case not in flagged)
    pages = [ordered[start : start + _PICTURES_A_PAGE] for start in range(0, len(ordered), _PICTURES_A_PAGE)]
    table = usable.table
    labels = dict(zip(table["id"], table["label"], strict=True)) if "label" in table else {}
    for stale in folder.glob("check-masks-*.html"):
        stale.unlink()
    for number, shown in enumerate(pages[1:], 2):
        page = Page(
            "Cohort check", f"Masks, page {number} of {len(pages)}", [_gallery(shown, labels, flagged)]
        )
        write_page(page, folder, f"check-masks-{number}.html")
    masks: list[Block] = [_gallery(shown, labels, flagged) for shown in pages[:1]]
    if len(pages) > 1:
        masks.insert(
            0, Text(f"The other masks are in check-masks-2.html to check-masks-{len(pages)}.html.", "small")
        )
    sections = [
        _findings(findings),
        Section("Cohort", [*_classes(table), *acquisition_table(acquisitions)]),
        Section("Masks", masks),
    ]
    return write_page(
        Page("Cohort check", "Files are named in findings.csv.", _summary(usable, findings), sections), folder
    )


def _summary(usable: Cohort, findings: Sequence[Finding]) -> list[Block]:
    table = usable.table
    stoppers = [finding for finding in findings if finding.severity == "error" and not finding.case]
    left_out = {finding.case for finding in findings if finding.leaves_case_out}
    warnings = sum(finding.severity == "warning" for finding in findings)
    group = usable.headings.get("group")
    tiles = Tiles(
        [
            ("Usable cases", f"{len(table):,}", f"of {usable.rows_read:,} rows"),
            (
                "Groups",
                f"{groups_of(table).nunique():,}",
                f"by '{group}'" if group else "no group column",
            ),
            ("Left out", f"{len(left_out):,}", "cases that cannot be used"),
            ("Warnings", f"{warnings:,}", "worth a look"),
        ]
    )
    notices = [Notice(f"A run would stop. {f.problem} {f.fix}", "error") for f in stoppers[:5]] + list(
        worries(findings)
    )
    return [
        tiles,
        *(notices or [Notice("Every file was read, and nothing is wrong. Now look over the masks.", "good")]),
    ]


def _findings(findings: Sequence[Finding]) -> Section:
    """As in a run's report, but with every row shown: this page is where they are put right."""
    section = findings_section(findings)
    blocks = [
        Table(b.name, b.caption, b.frame, _ROWS_SHOWN) if isinstance(b, Table) else b for b in section.blocks
    ]
    return Section(section.title, blocks)


def _classes(table: pd.DataFrame) -> list[Table]:
    if "label" not in table or table.empty:
        return []
    by_label = groups_of(table).groupby(table["label"])
    counts = pd.DataFrame({"Cases": by_label.size(), "Groups": by_label.nunique()})
    for role in (role for role in ("split", "site") if role in table and table[role].nunique() <= 8):
        counts = counts.join(pd.crosstab(table["label"], table[role]).add_prefix(f"{role.capitalize()} "))
    return [Table("classes", "Usable cases by class.", counts.rename_axis("Class").reset_index())]


def _gallery(pictures: Sequence[MaskPicture], labels: dict[str, str], flagged: set[str]) -> Gallery:
    def caption(picture: MaskPicture) -> str:
        parts = (
            picture.case,
            picture.sequence,
            labels.get(picture.case),
            "see Findings" if picture.case in flagged else "",
        )
        return " · ".join(filter(None, parts))

    shown = [(caption(picture), picture.packed) for picture in pictures]
    return Gallery(
        "Each mask on the slice where it is largest. Cases with a finding come first.", shown, width=150
    )
