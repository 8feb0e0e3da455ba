"""Findings as a reader sees them: by case id, never by path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from lesionlab.core.errors import Finding
from lesionlab.core.text import listed
from lesionlab.report.page import Block, Notice, Section, Table, Text

_CASES_NAMED = 4


def worries(findings: Sequence[Finding]) -> Iterator[Notice]:
    """The cases left out, then one line for each kind of warning."""
    left_out = [finding for finding in findings if finding.leaves_case_out]
    if left_out:
        yield Notice(f"{_name_cases(left_out)} left out. The reasons are under 'Findings'.", "error")
    for same_kind in _by_kind(finding for finding in findings if finding.severity == "warning"):
        yield Notice(_sum_up(same_kind))


def findings_section(findings: Sequence[Finding]) -> Section:
    blocks: list[Block] = []
    left_out = [finding for finding in findings if finding.leaves_case_out]
    if left_out:
        blocks.append(Table("cases_left_out", "Cases left out.", _table(left_out)))
    warnings = [finding for finding in findings if finding.severity != "note" and not finding.leaves_case_out]
    if warnings:
        blocks.append(Table("warnings", "Warnings. These cases stayed in.", _table(warnings), most_rows=15))
    notes = _by_kind(finding for finding in findings if finding.severity == "note")
    blocks += [Notice(_sum_up(same_kind), "note") for same_kind in notes]
    return Section("Findings", blocks or [Text("No case was left out, and there were no warnings.")])


def _by_kind(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings about cases gather by kind. Each one about the whole study stands alone."""
    kinds: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        kinds[finding.kind, "" if finding.case else finding.problem].append(finding)
    return list(kinds.values())


def _sum_up(same_kind: Sequence[Finding]) -> str:
    first = same_kind[0]
    text = f"{first.problem} {first.fix}".strip()
    if not first.case:
        return text
    example = "" if len({finding.problem for finding in same_kind}) == 1 else "for example, "
    return f"{_name_cases(same_kind)}: {example}{text}"


def _name_cases(findings: Sequence[Finding]) -> str:
    cases = list(dict.fromkeys(finding.case for finding in findings))
    if len(cases) == 1:
        return f"Case {cases[0]}"
    return f"{len(cases):,} cases ({listed(cases, _CASES_NAMED)})"


def _table(findings: Sequence[Finding]) -> pd.DataFrame:
    rows = [(finding.case, finding.problem, finding.fix) for finding in findings]
    return pd.DataFrame(rows, columns=["Case", "Problem", "Fix"])
