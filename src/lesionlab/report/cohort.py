"""Who is in the study: the flow of cases, the cohort table and the scanners."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.core.errors import Finding
from lesionlab.report.page import Chart, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LEVELS = 12
_MOST_REASONS = 5


def cohort_table(cohort: Cohort) -> Table:
    table = cohort.table
    parts = [("All", table), *table.groupby("label")]
    described = [name for name in ("site", "split") if name in table] + list(cohort.clinical)
    columns = [dict(_describe(part, table, described)) for _, part in parts]
    rows = [(key, *(column[key] for column in columns)) for key in columns[0]]
    frame = pd.DataFrame(rows, columns=["Characteristic", *(str(name) for name, _ in parts)])
    return Table("cohort", "The cases analysed. Numbers are counts, or medians with their ranges.", frame)


def _describe(part: pd.DataFrame, whole: pd.DataFrame, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    yield "Cases", _share(len(part), len(whole))
    if "group" in part:
        yield "Groups (patients or lesions)", f"{part['group'].nunique():,}"
    for name in names:
        values = part[name].dropna()
        if pd.api.types.is_numeric_dtype(whole[name]) and whole[name].nunique() > 4:
            spread = f"{values.median():.4g} ({values.min():.4g} to {values.max():.4g})"
            yield name, spread if len(values) else "–"
        else:
            levels = whole[name].value_counts().index
            for level in sorted(levels[:_MOST_LEVELS]):
                shown = f"{level:g}" if isinstance(level, float) else level
                yield f"{name}: {shown}", _share((values == level).sum(), len(part))
            if len(levels) > _MOST_LEVELS:
                yield f"{name}: all others", _share(values.isin(levels[_MOST_LEVELS:]).sum(), len(part))
        if whole[name].isna().any():
            yield f"{name}: missing", _share(len(part) - len(values), len(part))


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.0%})"


def flow_chart(cohort: Cohort, findings: Sequence[Finding]) -> Chart:
    """From the table's rows to the classes analysed, with each reason for leaving cases out."""
    table = cohort.table
    kinds = Counter({f.case: f.kind for f in findings if f.leaves_case_out}.values())
    reasons = [f"{count:,} {kind.replace('-', ' ')}" for kind, count in kinds.most_common(_MOST_REASONS)]
    if others := sum(count for _, count in kinds.most_common()[_MOST_REASONS:]):
        reasons.append(f"{others:,} for other reasons")
    read = max(cohort.rows_read, len(table) + kinds.total())
    if unchosen := read - len(table) - kinds.total():
        reasons.insert(0, f"{unchosen:,} of other classes")
    analysed = f"{len(table):,} cases analysed"
    if "split" in table:
        analysed += "\n" + ", ".join(f"{n:,} {name}" for name, n in table["split"].value_counts().items())
    classes = [f"{name}\n{count:,}" for name, count in table["label"].value_counts().sort_index().items()]
    draw = partial(_draw_flow, f"{read:,} cases in the table", reasons, analysed, classes)
    return Chart("flow", "The flow of cases.", draw, (min(10.0, max(6.0, 1.7 * len(classes))), 2.9))


def _draw_flow(read: str, reasons: list[str], analysed: str, classes: list[str], figure: Figure) -> None:
    axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1))
    axes.axis("off")

    def box(x: float, y: float, text: str, fill: str = "#eaf2f8", align: str = "center") -> None:
        frame = {"boxstyle": "round,pad=0.5", "facecolor": fill, "edgecolor": "#5b6672", "linewidth": 0.8}
        axes.text(x, y, text, ha=align, va="center", bbox=frame)

    def join(xs: list[float], ys: list[float]) -> None:
        axes.plot(xs, ys, color="#5b6672", linewidth=0.8)

    join([0.5, 0.5], [0.93, 0.27])
    box(0.5, 0.93, read)
    box(0.5, 0.44, analysed)
    if reasons:
        join([0.5, 0.7], [0.7, 0.7])
        box(0.7, 0.7, "\n".join(["Left out:", *reasons]), "#fff7e8", "left")
    for number, text in enumerate(classes):
        x = (number + 0.5) / len(classes)
        join([0.5, x, x], [0.27, 0.27, 0.1])
        box(x, 0.1, text)


def acquisition_table(acquisitions: pd.DataFrame) -> list[Table]:
    """The protocols that the headers record, if they record any."""
    if acquisitions.empty or not acquisitions["scanner"].any():
        return []
    spans = {
        "field_strength": "Field (T)",
        "repetition_time": "TR (ms)",
        "echo_time": "TE (ms)",
        "slice_thickness": "Slice (mm)",
    }
    rows = [
        {"Device": scanner or "unknown", "Sequence": column, "Images": len(part)}
        | {"Modality": ", ".join(sorted(set(part["modality"]) - {""}))}
        | {"Technique": ", ".join(sorted(set(part["sequence"]) - {""})[:3])}
        | {heading: _span(part[name].dropna()) for name, heading in spans.items()}
        for (scanner, column), part in acquisitions.groupby(["scanner", "column"])
    ]
    frame = pd.DataFrame(rows)
    return [Table("devices", "Devices and protocols, from the headers.", frame.loc[:, (frame != "").any()])]


def _span(values: pd.Series) -> str:
    ends = dict.fromkeys(f"{end:.4g}" for end in (values.min(), values.max())) if len(values) else {}
    return " to ".join(ends)
