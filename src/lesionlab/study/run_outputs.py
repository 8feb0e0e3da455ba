"""Writes what a finished run leaves in its folder."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lesionlab.core.errors import Finding
from lesionlab.core.images import Source
from lesionlab.evaluation.comparison import compare_models
from lesionlab.evaluation.scores import Scores, score_models
from lesionlab.io.fingerprint import fingerprint
from lesionlab.io.write import atomic, safe_name, write_table
from lesionlab.models.store import save_model
from lesionlab.report.page import write_page
from lesionlab.report.performance import confusion_table
from lesionlab.study.configure import write_settings
from lesionlab.study.extraction import Extraction
from lesionlab.study.feature_table import write_features
from lesionlab.study.folds import ArmResult, Problem, held_out_predictions
from lesionlab.study.output import write_findings, write_json
from lesionlab.study.run_folder import SEGMENTER, write_record
from lesionlab.study.run_report import run_page


def write_run(
    folder: Path,
    extraction: Extraction,
    problem: Problem,
    results: Sequence[ArmResult],
    record: dict[str, Any],
) -> None:
    """Everything is written aside first, so a failure leaves an earlier run's files as they were."""
    extraction = _with_all_findings(extraction, results)
    files = {result.arm.name: f"{safe_name(result.arm.name)}.safetensors" for result in results}
    for abandoned in folder.glob("cache/writing-*"):
        shutil.rmtree(abandoned)
    (folder / "cache").mkdir(exist_ok=True)
    with TemporaryDirectory(prefix="writing-", dir=folder / "cache") as name:
        aside = Path(name)
        _write_models(aside, extraction, results, files)
        _write_results(aside, extraction, problem, results)
        written = {
            path.relative_to(aside).as_posix(): fingerprint(Source(path))
            for path in sorted(aside.rglob("*"))
            if path.is_file()
        }
        earlier = record.get("files", {})
        write_record(folder, record | {"finished": False, "files": earlier | written})
        _move_in(aside, folder, written, stale=set(earlier) - set(written))
    models = {r.arm.name: {"file": files[r.arm.name], "threshold": r.final.threshold} for r in results}
    facts = {
        "classes": problem.classes,
        "positive": problem.positive,
        "models": models,
        "features": extraction.cohort.features,
        "mask_makers": extraction.origins.makers() if extraction.origins else {},
    }
    write_record(folder, record | facts | {"finished": True, "files": written})


def _with_all_findings(extraction: Extraction, results: Sequence[ArmResult]) -> Extraction:
    cohort, template = extraction.cohort, extraction.settings.model.template
    findings: list[Finding] = list(cohort.findings)
    findings += (
        each for result in results for fold in (*result.folds, result.final) for each in fold.findings
    )
    if template and any("outline_raw_" in name for name in cohort.features):
        from lesionlab.study.photos import template_findings

        findings += template_findings(template, cohort.table["id"])
    return replace(extraction, cohort=replace(cohort, findings=tuple(dict.fromkeys(findings))))


def _write_models(
    folder: Path, extraction: Extraction, results: Sequence[ArmResult], files: dict[str, str]
) -> None:
    (folder / "models").mkdir()
    for result in results:
        save_model(result.final.model, folder / "models" / files[result.arm.name])
    for plan in extraction.settings.plans.values():
        if Path(plan.segmenter).is_file():
            shutil.copyfile(plan.segmenter, folder / SEGMENTER)


def _write_results(
    folder: Path, extraction: Extraction, problem: Problem, results: Sequence[ArmResult]
) -> None:
    cohort = extraction.cohort
    settings = extraction.settings.model_copy(update={"positive": problem.positive})
    predictions = held_out_predictions(problem, results)
    scores = score_models(predictions, problem.classes, problem.positive, problem.seed)
    comparisons = compare_models(predictions, problem.classes, problem.seed)
    write_table(predictions, folder / "predictions.csv")
    write_features(cohort, settings, folder / "features.csv")
    write_findings(cohort.findings, folder / "findings.csv")
    write_settings(settings, folder / "study.toml")
    write_page(run_page(extraction, problem, results, predictions, scores, comparisons), folder)
    write_table(confusion_table(scores), folder / "tables" / "confusion.csv")
    summary = {
        "format": 1,
        "classes": problem.classes,
        "positive": problem.positive,
        "group": cohort.headings.get("group"),
        "n_cases": len(problem.y),
        "n_groups": len(set(problem.dataset.groups)),
        "n_features": len(cohort.features),
        "models": dict(_model_results(results, scores)),
        "comparisons": [each.to_json() for each in comparisons],
    }
    write_json(summary, folder / "results.json")


def _model_results(results: Sequence[ArmResult], scores: dict[str, Scores]) -> Iterator[tuple[str, Any]]:
    for result in results:
        cost = {
            "fit_seconds": float(np.mean([fold.fit_seconds for fold in result.folds])),
            "peak_memory_mb": max(fold.peak_memory_mb for fold in result.folds),
            "input_size": result.final.input_size,
        }
        final = result.final
        model = {"threshold": final.threshold, "chosen": final.chosen, "selected": final.selected}
        yield result.arm.name, scores[result.arm.name].to_json() | cost | model


def _move_in(aside: Path, folder: Path, written: dict[str, str], stale: set[str]) -> None:
    for name in written:
        with atomic(folder / name) as temporary:
            (aside / name).replace(temporary)
    for name in stale:
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
