"""All that a reader's browser is ever told. Blinding is decided here and nowhere else.

A screen is built up from named parts, and never by removing secrets from a case. A case appears only as a
place in that reader's own order.
"""

from __future__ import annotations

from typing import Any

from lesionlab.readers.folder import Manifest, StudyCase
from lesionlab.readers.settings import CONFIDENCE_LEVELS
from lesionlab.readers.store import Reader, Store, Turn


def reader_screen(store: Store, reader: Reader) -> dict[str, Any]:
    """`kind` is `first`, `final`, `feedback`, `washout` or `finished`."""
    manifest = store.manifest
    screen: dict[str, Any] = {"study": _study(manifest, reader), "total": store.step_count(reader)}
    turn = store.turn(reader)
    if turn is None:
        return screen | {"kind": "finished", "done": screen["total"]}
    screen["done"] = turn.number - 1
    if turn.opens_at:
        return screen | {"kind": "washout", "opens_at": turn.opens_at}
    return screen | _case(manifest, reader, turn)


def _study(manifest: Manifest, reader: Reader) -> dict[str, Any]:
    settings = manifest.settings
    return {
        "title": settings.title,
        "instructions": settings.instructions,
        "reader": reader.name,
        "teaching": reader.mode == "teaching",
        "crossover": reader.mode == "study" and settings.design == "crossover",
        "classes": manifest.classes,
        "class_names": [settings.class_names.get(name, name.replace("_", " ")) for name in manifest.classes],
        "confidence_levels": CONFIDENCE_LEVELS,
        "sequences": manifest.sequences,
        "fixed": settings.display.fixed,
        "zoom": settings.display.zoom,
    }


def _case(manifest: Manifest, reader: Reader, turn: Turn) -> dict[str, Any]:
    case = manifest.cases[turn.case]
    screen: dict[str, Any] = {
        "kind": turn.stage or "feedback",
        "step": turn.number,
        "session": turn.session,
        "aided": turn.aided,
        "views": [view and view.model_dump() for view in case.views],
        "answers": {
            stage: {"answer": given.answer, "confidence": given.confidence}
            for stage, given in turn.answers.items()
        },
    }
    if turn.aided and "first" in turn.answers:
        screen["model"] = _advice(manifest, case)
    if turn.stage is None and reader.mode == case.mode == "teaching":
        screen["truth"] = case.truth
    return screen


def _advice(manifest: Manifest, case: StudyCase) -> dict[str, Any]:
    advice: dict[str, Any] = {"answer": case.model_answer}
    if manifest.settings.show_probabilities:
        advice["probabilities"] = [round(case.probabilities[name], 3) for name in manifest.classes]
    if manifest.settings.show_sets:
        advice["set"] = case.prediction_set
    return advice
