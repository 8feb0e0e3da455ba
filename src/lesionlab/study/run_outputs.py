"""Writes what a finished run leaves in its folder."""

from __future__ import annotations

import itertools
import shutil
from pathlib import Path
from typing import Any

from lesionlab.core.images import Source
from lesionlab.core.progress import log
from lesionlab.io.fingerprint import fingerprint
from lesionlab.io.write import atomic, safe_name
from lesionlab.io.write_tables import write_table
from lesionlab.models.store import save_model
from lesionlab.report.page import write_page
from lesionlab.report.performance import confusion_table
from lesionlab.study.conduct import scratch_folder
from lesionlab.study.configure import write_settings
from lesionlab.study.feature_table import write_features
from lesionlab.study.folds import ArmResult
from lesionlab.study.manuscript import methods
from lesionlab.study.outcome import Outcome
from lesionlab.study.output import write_findings, write_json
from lesionlab.study.run_folder import SEGMENTER
from lesionlab.study.run_record import write_record
from lesionlab.study.run_report import run_page


def write_run(folder: Path, outcome: Outcome, record: dict[str, Any]) -> None:
    """Everything is written aside first, so a failure leaves an earlier run's files as they were."""
    aside, origins = scratch_folder(folder), outcome.extraction.origins
    (aside / "models").mkdir()
    facts = {
        "classes": outcome.problem.classes,
        "positive": outcome.problem.positive,
        "site": outcome.cohort.heading("site"),
        "models": {
            result.arm.name: _write_model(aside / "models", outcome, result) for result in outcome.results
        },
        "settings": outcome.settings.without_paths().model_dump(mode="json", exclude_none=True),
        "features": outcome.cohort.features,
        "mask_makers": origins.makers() if origins else {},
    }
    _write_results(aside, outcome)
    files = sorted(path for path in aside.rglob("*") if path.is_file())
    written = {path.relative_to(aside).as_posix(): fingerprint(Source(path)) for path in files}
    earlier = record.get("files", {})
    if record.get("finished"):
        _keep_edited(folder, earlier, written)
    write_record(folder, record | {"finished": False, "files": earlier | written})
    _move_in(aside, folder, written, stale=set(earlier) - set(written))
    write_record(folder, record | facts | {"finished": True, "files": written})
    shutil.rmtree(aside)


def _write_model(folder: Path, outcome: Outcome, result: ArmResult) -> dict[str, Any]:
    problem, name, reference = (
        outcome.problem,
        safe_name(result.arm.name),
        outcome.references[result.arm.name],
    )
    stored: dict[str, Any] = {
        "file": f"{name}.safetensors",
        "reference": reference and f"{name}.reference.safetensors",
        "threshold": result.final.threshold,
        "cut_offs": problem.cut_offs(problem.plan.final, result.final, outcome.settings.review.coverage),
    }
    save_model(result.final.model, folder / stored["file"])
    if reference:
        save_model(reference.to_state(), folder / stored["reference"])
    return stored


def _write_results(folder: Path, outcome: Outcome) -> None:
    for plan in outcome.settings.plans.values():
        if Path(plan.segmenter).is_file():
            shutil.copyfile(plan.segmenter, folder / SEGMENTER)
    write_table(outcome.predictions, folder / "predictions.csv")
    write_features(outcome.cohort, outcome.settings, folder / "features.csv")
    write_findings(outcome.cohort.findings, folder / "findings.csv")
    write_settings(outcome.settings, folder / "study.toml")
    write_json(outcome.to_json(), folder / "results.json")
    write_page(run_page(outcome), folder)
    write_table(confusion_table(outcome.scores), folder / "tables" / "confusion.csv")
    (folder / "methods.txt").write_text("\n\n".join(methods(outcome)) + "\n", encoding="utf-8")


def _keep_edited(folder: Path, earlier: dict[str, str], written: dict[str, str]) -> None:
    """People work on the draft of the methods and on the tables, so a file that has changed is set aside."""
    for name, content in earlier.items():
        path = folder / name
        if (
            _is_inside(path, folder)
            and path.is_file()
            and fingerprint(Source(path)) not in (content, written.get(name))
        ):
            spares = (path.with_stem(f"{path.stem}-edited-{number}") for number in itertools.count(1))
            spare = next(spare for spare in spares if not spare.exists())
            shutil.copyfile(path, spare)
            log.warning("%s had been edited. That version is kept as %s.", path, spare.name)


def _is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _move_in(aside: Path, folder: Path, written: dict[str, str], stale: set[str]) -> None:
    for name in written:
        with atomic(folder / name) as temporary:
            (aside / name).replace(temporary)
    for name in stale:
        if _is_inside(folder / name, folder):
            (folder / name).unlink(missing_ok=True)
