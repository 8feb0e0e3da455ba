"""Where the table names no site, the scanner or the picture's size stands in for it."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from lesionlab.core.cohort import ROLES, Cohort
from lesionlab.core.errors import Finding

# Pictures cropped one by one all differ in size, which says nothing about where they came from.
_FEWEST_CASES_PER_SITE = 5


def with_sites(cohort: Cohort, acquisitions: pd.DataFrame) -> Cohort:
    if "site" in cohort.table or acquisitions.empty:
        return cohort
    first = acquisitions.drop_duplicates("id").set_index("id").reindex(cohort.table["id"])
    scanners = first["scanner"].where(first["scanner"] != "")
    sizes = first["size"].where(first["is_picture"].astype(bool))
    for source, sites in (
        (
            "scanner or camera",
            scanners if sizes.isna().all() else (scanners.fillna("") + " " + sizes).str.strip(),
        ),
        ("scanner or camera", scanners),
    ):
        if 1 < sites.nunique() <= len(sites) / _FEWEST_CASES_PER_SITE:
            source = source if scanners.notna().any() else "picture size"
            return _with_column(cohort, sites.fillna("unknown").tolist(), source)
    return cohort


def _with_column(cohort: Cohort, sites: list[str], source: str) -> Cohort:
    table = cohort.table.copy()
    table.insert(sum(role in table for role in ROLES[: ROLES.index("site")]), "site", sites)
    note = Finding("note", "site-inferred", f"The table names no site, so the {source} serves as the site.")
    return replace(
        cohort, table=table, headings={**cohort.headings, "site": source}, findings=(*cohort.findings, note)
    )
