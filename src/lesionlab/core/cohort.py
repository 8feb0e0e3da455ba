"""A study's cases, as its table describes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from lesionlab.core.errors import Finding
from lesionlab.core.images import Source

if TYPE_CHECKING:
    import pandas as pd

ROLES = ("id", "label", "group", "site", "split")


@dataclass(frozen=True)
class Case:
    """One row's files, by sequence. A lone sequence is named `""`, and an absent one has no entry.

    It holds no label, so nothing that measures a case can see one.
    """

    id: str
    images: Mapping[str, Source]
    masks: Mapping[str, Source]
    spacing: tuple[float, ...] | None = None
    second_masks: Mapping[str, Source] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Cohort:
    """A cohort table or a feature table, cleaned.

    `table` has a default index and one row for each kept case: `id`, then those of `label`, `group`, `site`
    and `split` that exist, as text with no gaps; then `clinical` (float, or text with NaN for a gap); then
    `features` (float). A cohort table has `cases` in the same order, and no `features`. A feature table has
    no `cases`. `headings` maps each role to the user's own heading. `rows_read` counts the rows before
    any were left out.
    """

    path: Path | None
    table: pd.DataFrame
    cases: tuple[Case, ...] = ()
    sequences: tuple[str, ...] = ()
    clinical: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    headings: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    rows_read: int = 0

    def heading(self, role: str) -> str:
        """The user's own name for the group or site column, or "" where there is none."""
        return self.headings.get(role, role) if role in self.table else ""


def groups_of(table: pd.DataFrame) -> pd.Series:
    """Each row's group. With no group column, a case is a group of its own."""
    return table["group" if "group" in table else "id"]
