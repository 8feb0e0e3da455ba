"""A study's stored answers as a reads table."""

from __future__ import annotations

import sqlite3
from datetime import UTC, datetime
from itertools import groupby

import pandas as pd

from lesionlab.readers.folder import Manifest
from lesionlab.readers.settings import Mode
from lesionlab.readers.store import Store


def reads_frame(store: Store, mode: Mode) -> pd.DataFrame:
    """One row for each reader, case and condition.

    In a crossover the unaided read is the one from the other session. The answer given just before the
    model's appeared is then no read of its own, and stands in the aided row's `first_answer`.
    """
    manifest = store.manifest
    sequential = mode == "teaching" or manifest.settings.design == "sequential"
    reads = []
    for _, answers in groupby(store.answer_rows(mode), key=lambda row: (row["reader"], row["step"])):
        first, *finals = answers
        if sequential or not first["aided"]:
            reads.append(_read(manifest, first, None))
        reads += [_read(manifest, final, first) for final in finals]
    frame = pd.DataFrame(reads)
    return frame.drop(columns=list(frame.filter(regex="^first_"))) if sequential else frame


def _read(manifest: Manifest, row: sqlite3.Row, first: sqlite3.Row | None) -> dict[str, object]:
    case = manifest.cases[row["case_number"]]
    return {
        "reader": row["name"],
        "experience": row["experience"],
        "case": case.id,
        "condition": "unaided" if first is None else "aided",
        "truth": case.truth,
        "answer": row["answer"],
        "confidence": row["confidence"],
        "model_answer": case.model_answer,
        **{f"p_{name}": probability for name, probability in case.probabilities.items()},
        **({"prediction_set": "|".join(case.prediction_set)} if manifest.settings.show_sets else {}),
        "seconds": round(row["seconds"] + (first["seconds"] if first else 0), 2),
        "comment": row["comment"],
        "first_answer": first["answer"] if first else None,
        "first_confidence": first["confidence"] if first else None,
        "first_comment": first["comment"] if first else None,
        **({"positive_class": manifest.positive} if len(manifest.classes) == 2 else {}),
        "mode": case.mode,
        "session": row["session"],
        "order": row["step"],
        "saved_at": datetime.fromtimestamp(row["saved_at"], UTC).isoformat(timespec="seconds"),
    }
