"""What measuring reveals about a cohort: its sites, where the table names none, and copies of one image."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from lesionlab.core.cohort import ROLES, Cohort
from lesionlab.core.errors import Finding
from lesionlab.study.extraction import Extraction
from lesionlab.study.quick_checks import join_alike

# Pictures cropped one by one all differ in size, which says nothing about where they came from.
_FEWEST_CASES_PER_SITE = 5
SOURCES = {
    "camera and picture size": ("scanner", "picture"),
    "scanner": ("scanner",),
    "picture size": ("picture",),
}


def with_sites_and_copies(extraction: Extraction) -> Extraction:
    cohort, acquisitions = extraction.cohort, extraction.acquisitions
    cohort = join_alike(cohort, zip(acquisitions["id"], acquisitions["signature"], strict=True))
    source = next((source for source in SOURCES if _tells_sites(cohort, acquisitions, source)), None)
    if source:
        note = Finding(
            "note", "site-inferred", f"The table names no site, so the {source} serves as the site."
        )
        cohort = replace(with_sites(cohort, acquisitions, source), findings=(*cohort.findings, note))
    return replace(extraction, cohort=cohort)


def _tells_sites(cohort: Cohort, acquisitions: pd.DataFrame, source: str) -> bool:
    if "site" in cohort.table or not (acquisitions[list(SOURCES[source])] != "").any().all():
        return False
    return 1 < _sites(cohort, acquisitions, source).nunique() <= len(cohort.table) / _FEWEST_CASES_PER_SITE


def with_sites(cohort: Cohort, acquisitions: pd.DataFrame, source: str) -> Cohort:
    table = cohort.table.copy(deep=False)
    place = sum(role in table for role in ROLES[: ROLES.index("site")])
    table.insert(place, "site", _sites(cohort, acquisitions, source).tolist())
    return replace(cohort, table=table, headings={**cohort.headings, "site": source})


def _sites(cohort: Cohort, acquisitions: pd.DataFrame, source: str) -> pd.Series:
    first = acquisitions.drop_duplicates("id").set_index("id").loc[cohort.table["id"], list(SOURCES[source])]
    return pd.Series([", ".join(filter(None, facts)) or "unknown" for facts in first.to_numpy()])
