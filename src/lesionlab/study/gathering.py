"""Collects the cases' measurements into a table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import compress

import numpy as np
import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.core.errors import Finding, InputError
from lesionlab.study.measuring import Job, Measured


class Gathered:
    """Collects results as they come, into one array for each sequence."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self.row_of = {case.id: row for row, case in enumerate(cohort.cases)}
        self.names: dict[str, tuple[str, ...]] = {}
        self.values: dict[str, np.ndarray] = {}
        self.kept = np.zeros(len(cohort.cases), dtype=bool)
        self.raised: dict[Finding, list[str]] = {}
        self.acquisitions: list[dict[str, object]] = []

    def add(self, job: Job, result: Measured) -> None:
        sequence, row = job.sequence, self.row_of[job.case.id]
        for finding in result.findings:
            self.raised.setdefault(finding.about(job.case.id), []).append(sequence)
        if not result.names:
            return
        if sequence not in self.names:
            self.names[sequence] = result.names
            self.values[sequence] = np.full((len(self.kept), len(result.names)), np.nan)
        assert result.names == self.names[sequence], "one plan must always give the same features"
        self.values[sequence][row], self.kept[row] = result.values, True
        picture = " × ".join(map(str, result.shape[:0:-1])) if result.shape[0] == 1 else ""
        self.acquisitions.append(
            {"id": job.case.id, "column": sequence, "picture": picture, "signature": result.signature}
            | asdict(result.acquisition)
        )

    def findings(self) -> Iterator[Finding]:
        for finding, sequences in self.raised.items():
            yield of_case(finding, sequences, stays_in=self.kept[self.row_of[finding.case]])

    def gaps(self) -> Iterator[Finding]:
        for sequence in self.cohort.sequences:
            having = {str(each["id"]) for each in self.acquisitions if each["column"] == sequence}
            yield from absent_sequence(self.cohort.table[self.kept], sequence, having)

    def kept_cohort(self) -> Cohort:
        blocks = [
            pd.DataFrame(self._kept_rows(name), columns=_prefixed(name, self.names[name]), copy=False)
            for name in self.cohort.sequences
            if name in self.names
        ]
        features = tuple(column for block in blocks for column in block.columns)
        for name in set(features) & set(self.cohort.clinical):
            raise InputError(f"The clinical column '{name}' has the name of a feature.", "Rename it.")
        table = pd.concat([self.cohort.table[self.kept].reset_index(drop=True), *blocks], axis=1)
        cases = tuple(compress(self.cohort.cases, self.kept))
        return replace(self.cohort, table=table, cases=cases, features=features)

    def _kept_rows(self, sequence: str) -> np.ndarray:
        """Moved up in place, since a copy would double the memory."""
        values, rows = self.values[sequence], np.flatnonzero(self.kept)
        for place, row in enumerate(rows):
            values[place] = values[row]
        return values[: len(rows)]


def _prefixed(sequence: str, names: Iterable[str]) -> list[str]:
    return [f"{sequence}_{name}" if sequence else name for name in names]


def absent_sequence(table: pd.DataFrame, sequence: str, having: Collection[str]) -> Iterator[Finding]:
    """How many cases of each class lack a sequence, if any do. `having` holds the others' ids."""
    lacking = ~table["id"].isin(having)
    if lacking.any():
        by_class = lacking.groupby(table.get("label", pd.Series("", table.index))).agg(["sum", "size"])
        counts = ", ".join(f"{n} of {size} {label or 'cases'}" for label, n, size in by_class.itertuples())
        fix = "They stay in: their features are filled in from training cases, and the gap is no predictor."
        yield Finding("warning", "missing-sequence", f"Sequence {sequence} is absent for {counts}.", fix)


def of_case(finding: Finding, sequences: Sequence[str], *, stays_in: bool) -> Finding:
    """A case stays in as long as one of its sequences can be measured."""
    if finding.severity == "error" and stays_in:
        problem = f"{finding.problem} The case stays in, with its other sequences."
        finding = replace(finding, severity="warning", problem=problem)
    return finding.in_sequence(*sequences)
