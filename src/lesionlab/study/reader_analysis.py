"""Exports a reader study's reads, and analyses reads from anywhere."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.write import refuse_overwrite
from lesionlab.io.write_tables import write_table
from lesionlab.readers.analysis import Analysis, analyse
from lesionlab.readers.export import reads_frame
from lesionlab.readers.performance import reader_table
from lesionlab.readers.reads import AnalysisOptions, Reads
from lesionlab.readers.results import to_results
from lesionlab.readers.store import Store
from lesionlab.readers.table import read_reads
from lesionlab.report.page import Chart, Page, Table, write_page
from lesionlab.report.readers import reader_page, verdict
from lesionlab.study.output import PAGE_ENTRIES, locked, read_json, refuse_occupied, write_json

_TABLES = ("readers.csv", "classes.csv")


@dataclass(frozen=True, eq=False)
class ReaderResults:
    """`readers` is readers.csv, and `results` is results.json."""

    verdict: str
    readers: pd.DataFrame
    results: dict[str, Any]
    report: Path | None
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        return self.verdict


def export_reads(study: str | Path, out: str | Path | None = None, *, teaching: bool = False) -> pd.DataFrame:
    """The reads so far, also written to any `out`. Those from teaching come only if asked for."""
    with Store.open(study) as store:
        frame = _stored_reads(store, teaching)
    if out is not None:
        write_table(frame, out)
    return frame


def analyse_reads(
    source: str | Path | pd.DataFrame,
    out: str | Path | None = None,
    *,
    positive: str | None = None,
    conditions: Sequence[str] = (),
    threshold: float | None = None,
    other_answers: Sequence[str] = (),
    effect: float = 0.05,
    power: float = 0.8,
    teaching: bool = False,
    overwrite: bool = False,
) -> ReaderResults:
    """Analyse a study's folder or a reads table, and write the report to any folder `out`."""
    options = AnalysisOptions.parse(
        {
            "positive": positive,
            "conditions": conditions,
            "threshold": threshold,
            "other_answers": other_answers,
            "effect": effect,
            "power": power,
        }
    )
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
        title, reads = _from_study(Path(source), options, teaching)
    else:
        title, reads = "Reader study", read_reads(source, options)
    analysis = analyse(reads, options)
    results, report = to_results(analysis), None
    if out is not None:
        inputs = [] if isinstance(source, pd.DataFrame) else [Path(source)]
        refuse_overwrite((Path(out) / name for name in _TABLES), inputs)
        report = _write(analysis, results, reader_page(analysis, title), Path(out), overwrite)
    readers = reader_table(reads, analysis.figures)
    # Plain signs, because not every terminal's code page has the typographic ones.
    summary = verdict(analysis).replace("−", "-").replace("’", "'")
    return ReaderResults(summary, readers, results, report, analysis.findings)


def _stored_reads(store: Store, teaching: bool) -> pd.DataFrame:
    teaching = teaching or not store.manifest.labels("study")
    frame = reads_frame(store, "teaching" if teaching else "study")
    if frame.empty:
        problem = f"No {'trainee' if teaching else 'reader'} has finished a read yet."
        raise InputError(problem, "Start the study with `readers serve`.", store.folder)
    return frame


def _from_study(folder: Path, options: AnalysisOptions, teaching: bool) -> tuple[str, Reads]:
    with Store.open(folder) as store:
        frame, manifest, progress = _stored_reads(store, teaching), store.manifest, store.progress()
    reads = read_reads(frame, options)
    mode = frame["mode"].iloc[0]
    if reading := [one.reader.name for one in progress if one.reader.mode == mode and one.done < one.total]:
        problem = f"These results are not final, because some have not finished: {', '.join(reading)}."
        reads = replace(reads, findings=(Finding("warning", "unfinished", problem), *reads.findings))
    return manifest.settings.title, reads


def _write(analysis: Analysis, results: dict[str, Any], page: Page, out: Path, overwrite: bool) -> Path:
    with locked(out):
        _make_room(out, overwrite)
        reads, figures = analysis.reads, analysis.figures
        by_class = [reader_table(reads, figures, number) for number in range(len(reads.classes))]
        blocks = [*page.summary, *(block for section in page.sections for block in section.blocks)]
        parts = [block.name for block in blocks if isinstance(block, Table | Chart)]
        write_json(results | {"parts": parts}, out / "results.json")
        for name, table in zip(_TABLES, (reader_table(reads, figures), pd.concat(by_class)), strict=True):
            write_table(table, out / name)
        return write_page(page, out)


def _make_room(out: Path, overwrite: bool) -> None:
    """An earlier reader report is replaced, with those of its tables and figures that this one may lack."""
    try:
        earlier = read_json(out / "results.json") if (out / "results.json").is_file() else {}
    except InputError:
        earlier = {}
    if "reader_results_format" in earlier:
        for path in (*out.glob("tables/*.csv"), *out.glob("figures/*.svg")):
            if path.stem in earlier.get("parts", ()):
                with contextlib.suppress(PermissionError):  # open in Excel
                    path.unlink()
    elif not overwrite:
        refuse_occupied(out, (*PAGE_ENTRIES, *_TABLES))
