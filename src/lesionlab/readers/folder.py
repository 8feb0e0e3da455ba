"""A study folder: `study.json` and `images.sqlite`, which never change, beside the store of reads."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel, ValidationError

from lesionlab.core.errors import InputError, newer_format
from lesionlab.readers.display import View
from lesionlab.readers.settings import Mode, ReaderStudySettings

FORMAT_VERSION = 1
MANIFEST, IMAGES, READS = "study.json", "images.sqlite", "reads.sqlite"
_RESTORE = "Restore the whole study folder from a copy."


class StudyCase(BaseModel):
    """A case with all its secrets. `views` follows the study's sequences, with None for an absent one."""

    id: str
    mode: Mode
    truth: str
    model_answer: str
    probabilities: dict[str, float]
    prediction_set: tuple[str, ...]
    views: tuple[View | None, ...]


class Manifest(BaseModel):
    reader_study_format: int = FORMAT_VERSION
    settings: ReaderStudySettings
    classes: tuple[str, ...]
    positive: str | None
    sequences: tuple[str, ...]
    cases: tuple[StudyCase, ...]

    def labels(self, mode: Mode) -> dict[int, str]:
        return {number: case.truth for number, case in enumerate(self.cases) if case.mode == mode}


def write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    """Open a study folder, or say why it is not one that this release can use."""
    if not (folder / MANIFEST).is_file():
        raise InputError(
            "This is not a reader study's folder.", "Give the folder that `readers create` wrote.", folder
        )
    try:
        content = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        version = content.get("reader_study_format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise newer_format(folder / MANIFEST)
        manifest = Manifest.model_validate(content)
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError):
        raise InputError("The study's description is damaged.", _RESTORE, folder / MANIFEST) from None
    _check_database(folder / IMAGES, "slices")
    _check_database(folder / READS, "answers")
    return manifest


def _check_database(path: Path, table: str) -> None:
    if not path.is_file():
        raise InputError("This part of the reader study is missing.", _RESTORE, path)
    try:
        with closing(connect(path)) as database:
            database.execute(f"SELECT 1 FROM {table} LIMIT 1")
    except sqlite3.DatabaseError as error:
        raise InputError(f"This part of the study cannot be opened: {error}.", _RESTORE, path) from None


def connect(path: Path) -> sqlite3.Connection:
    """A connection with no hidden transactions, which threads may share under their owner's lock."""
    return sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)


def write_slices(folder: Path, case: int, view: int, slices: Iterable[bytes]) -> None:
    with closing(connect(folder / IMAGES)) as images:
        images.execute("BEGIN")
        images.execute(
            "CREATE TABLE IF NOT EXISTS slices"
            " (case_number INTEGER, view INTEGER, number INTEGER, content BLOB NOT NULL,"
            " PRIMARY KEY (case_number, view, number))"
        )
        rows = ((case, view, number, content) for number, content in enumerate(slices))
        images.executemany("INSERT INTO slices VALUES (?, ?, ?, ?)", rows)
        images.execute("COMMIT")


def read_slice(folder: Path, case: int, view: int, number: int) -> bytes:
    with closing(connect(folder / IMAGES)) as images:
        query = "SELECT content FROM slices WHERE case_number = ? AND view = ? AND number = ?"
        return images.execute(query, (case, view, number)).fetchone()[0]
