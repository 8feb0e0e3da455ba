"""`--segment each`: one case for each segment of a mask, or for each piece of a lone segment."""

from __future__ import annotations

from dataclasses import replace

from lesionlab.core.cohort import Case, Cohort
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.progress import track
from lesionlab.io.files import detect_format
from lesionlab.io.masks import naming, read_segmentation
from lesionlab.io.pairs import read_case_image
from lesionlab.io.pieces import piece_sizes
from lesionlab.io.segments import select_region, split_choice


def wants_each(case: Case) -> bool:
    return any(split_choice(mask.segment or "")[1] == "each" for mask in case.masks.values())


def expand_segments(cohort: Cohort) -> Cohort:
    """Each new case is `<id>_<number>`, keeps its row's columns, and is in one group with its siblings."""
    rows, cases, findings = [], [], list(cohort.findings)
    for row, case in enumerate(track(cohort.cases, len(cohort.cases), "Listing segments")):
        try:
            parts = _split(case) if wants_each(case) else [case]
        except InputError as error:
            findings.append(error.finding.about(case.id))
            continue
        rows += [row] * len(parts)
        cases += parts
    table = cohort.table.iloc[rows].reset_index(drop=True)
    if "group" not in table:
        table.insert(2 if "label" in table else 1, "group", table["id"])
    table["id"] = [case.id for case in cases]
    if table["id"].duplicated().any():
        clash = table["id"][table["id"].duplicated()].iloc[0]
        raise InputError(
            f"One case a segment makes the id '{clash}' twice.", "Rename that case.", kind="bad-table"
        )
    problem = f"Each segment or piece is a case: {len(cases):,} from {len(set(rows)):,} rows, grouped by row."
    findings.append(Finding("note", "each-segment", problem))
    rows_read = cohort.rows_read + len(cases) - len(set(rows))
    return replace(cohort, table=table, cases=tuple(cases), findings=tuple(findings), rows_read=rows_read)


def _split(case: Case) -> list[Case]:
    listed: dict[object, dict[str, str]] = {}
    for sequence, mask in case.masks.items():
        if mask not in listed:
            with naming(mask.path):
                listed[mask] = _choices(case, sequence)
    first, *others = listed.values()
    has_pieces = any("piece" in choice for choice in first.values())
    if any(other != first for other in others) or (others and has_pieces):
        problem = "Its sequences' masks hold different segments or unnamed pieces, which cannot be paired up."
        raise InputError(problem, "Give each lesion the same label in every mask.", kind="several-segments")
    return [
        replace(
            case, id=f"{case.id}_{key}", masks={s: replace(m, segment=choice) for s, m in case.masks.items()}
        )
        for key, choice in first.items()
    ]


def _choices(case: Case, sequence: str) -> dict[str, str]:
    """The choice that selects each part, by the suffix of its id. Names may identify, so ids omit them."""
    mask = case.masks[sequence]
    names, _ = split_choice(mask.segment or "")
    like = read_case_image(case, sequence) if detect_format(mask.path) == "dicom" else None
    segmentation = read_segmentation(mask.path, like)
    if not names and len(segmentation.drawn) > 1:
        return {str(segment.number): f"label {segment.number}" for segment in segmentation.drawn}
    count = len(piece_sizes(select_region(segmentation, names)))
    if count == 1:
        return {"1": names}
    return {str(rank): f"{names}:piece {rank}" for rank in range(1, count + 1)}
