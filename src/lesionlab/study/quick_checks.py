"""The checks that keep one patient or image off both sides of a split. They take seconds."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lesionlab.core.cohort import Cohort, groups_of
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Source
from lesionlab.io.fingerprint import MISSING, fingerprint
from lesionlab.io.likeness import alike_pairs
from lesionlab.study.links import Pair, clusters, sharing

# Rows with fewer fractions than this, such as a few scores, can be equal by chance.
_TELLING_VALUES = 5
# More copies than this of one image are look-alikes, such as a phantom or a blank, and no one patient.
_MOST_COPIES = 20
_NAMED = 10


def quick_checks(cohort: Cohort) -> Cohort:
    """Put the same file, bytes or feature row under two ids in one group. Refuse a group across the split."""
    return _refuse_spanning(join_copies(cohort))


def join_alike(cohort: Cohort, signatures: Iterable[tuple[str, bytes]]) -> Cohort:
    """As `quick_checks`, for resized and recompressed copies, from (case id, `likeness.signature`) pairs."""
    return _refuse_spanning(join_by_signature(cohort, signatures))


def join_copies(cohort: Cohort) -> Cohort:
    if cohort.cases:
        return _join(cohort, _same_files(cohort), "the same image")
    return _join(cohort, _same_rows(cohort.table[list(cohort.features)]), "the same features")


def join_by_signature(cohort: Cohort, signatures: Iterable[tuple[str, bytes]]) -> Cohort:
    row_of = {name: row for row, name in enumerate(cohort.table["id"])}
    known = [(row_of[name], each) for name, each in signatures if name in row_of]
    pairs = [(known[a][0], known[b][0]) for a, b in alike_pairs([each for _, each in known])]
    most = min(_MOST_COPIES, max(4, len(row_of) // 4))
    small = [rows for rows in clusters(len(row_of), pairs) if len(rows) <= most]
    what = "the same image, perhaps resized or saved again"
    return _join(cohort, ((rows[0], row) for rows in small for row in rows[1:]), what)


def _same_files(cohort: Cohort) -> Iterator[Pair]:
    """Only files of equal size are read. A mask may choose a folder's series, so there it counts too."""
    by_size: dict[int, list[tuple[int, Source, Source | None]]] = defaultdict(list)
    for row, case in enumerate(cohort.cases):
        for sequence, source in (case.images or case.masks).items():
            if os.path.isfile(source.path):  # noqa: PTH113 - never raises
                by_size[source.path.stat().st_size].append((row, replace(source, segment=None), None))
            elif os.path.isdir(source.path):  # noqa: PTH112
                by_size[-1].append((row, source, None if source.series else case.masks.get(sequence)))
    candidates = [entry for entries in by_size.values() if len(entries) > 1 for entry in entries]
    sources = {source for _, *both in candidates for source in both if source}
    digests: dict[Source | None, str] = {
        source: fingerprint(replace(source, segment=None)) for source in sources
    }
    return sharing((row, (digests[a], digests.get(b))) for row, a, b in candidates if digests[a] != MISSING)


def _same_rows(features: pd.DataFrame) -> Iterator[Pair]:
    values = np.nan_to_num(features.to_numpy(dtype=float)) + 0.0
    is_telling = (values != values.round()).sum(axis=1) >= _TELLING_VALUES
    return sharing((int(row), values[row].tobytes()) for row in np.flatnonzero(is_telling))


def _join(cohort: Cohort, pairs: Iterable[Pair], what: str) -> Cohort:
    table = cohort.table
    groups = groups_of(table).tolist()
    copies = clusters(len(table), pairs)
    findings = [found for rows in copies if (found := _describe_copies(cohort, rows, groups, what))]
    findings = [finding for finding in findings if finding not in cohort.findings]
    links = [(rows[0], row) for rows in copies for row in rows[1:] if groups[row] != groups[rows[0]]]
    if links:
        for rows in clusters(len(table), [*links, *sharing(enumerate(groups))]):
            for row in rows:
                groups[row] = groups[rows[0]]
        table = table.drop(columns="group", errors="ignore")
        table.insert(2 if "label" in table else 1, "group", pd.Series(groups, dtype=object))
    return replace(cohort, table=table, findings=(*cohort.findings, *findings))


def _describe_copies(cohort: Cohort, rows: Sequence[int], groups: Sequence[str], what: str) -> Finding | None:
    """Two lesions in one image are no fault, so one group's rows count only if their masks agree."""
    table = cohort.table.iloc[list(rows)]
    first, *others = table["id"]
    labels = sorted(set(table["label"]) - {""}) if "label" in table else []
    is_one_group = len({groups[row] for row in rows}) == 1
    if is_one_group and (len(labels) < 2 or _masks_differ(cohort, rows)):
        return None
    problem = f"It has {what} as case {_names(others)}"
    if len(labels) > 1:
        problem += f", but the labels differ ({', '.join(labels)}). They are kept in one group."
        return Finding(
            "warning", "duplicate-labels", problem, "Correct the label, or remove the copy.", first
        )
    return Finding(
        "warning", "duplicate", f"{problem}, so they are one group.", "Remove it if it is a copy.", first
    )


def _masks_differ(cohort: Cohort, rows: Sequence[int]) -> bool:
    masks = (
        {tuple(map(fingerprint, cohort.cases[row].masks.values())) for row in rows} if cohort.cases else ()
    )
    return len(masks) == len(rows)


def _names(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def spanning_groups(table: pd.DataFrame) -> Mapping[str, list[str]]:
    """The case ids of each group that has cases in both train and test."""
    if "split" not in table or "group" not in table:
        return {}
    train, test = (set(table["group"][table["split"] == part]) for part in ("train", "test"))
    return table[table["group"].isin(train & test)].groupby("group", sort=False)["id"].agg(list).to_dict()


def spanning_finding(cases: Sequence[str]) -> Finding:
    problem = f"Cases {_names(cases)} are one patient, lesion or image, but lie in both train and test."
    return Finding("error", "group-spans-split", problem, "Give them all the same split.")


def _refuse_spanning(cohort: Cohort) -> Cohort:
    if spanning := list(spanning_groups(cohort.table).values()):
        first = spanning_finding(spanning[0])
        more = (
            f" So do {len(spanning) - 1:,} more groups, which `lesionlab check` lists."
            if spanning[1:]
            else ""
        )
        raise InputError(first.problem + more, first.fix, cohort.path or "", first.kind)
    return cohort
