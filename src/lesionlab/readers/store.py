"""Readers, their links and their answers, in one SQLite file.

Every change is one transaction, flushed to the disk before its method returns. The journal is the rollback
kind and not a write-ahead log, so that the one file is always the whole record: it can be copied as a
backup, and it can lie on a network drive.
"""

from __future__ import annotations

import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from lesionlab.core.errors import InputError, suggest
from lesionlab.readers.design import reading_order
from lesionlab.readers.folder import READS, Manifest, connect, read_manifest
from lesionlab.readers.settings import Mode, Participant

Stage = Literal["first", "final"]
SECONDS_A_DAY = 86_400

_SCHEMA = """
CREATE TABLE organiser (token TEXT NOT NULL);
CREATE TABLE readers (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, experience TEXT NOT NULL, mode TEXT NOT NULL,
    token TEXT UNIQUE
);
CREATE TABLE steps (
    reader INTEGER NOT NULL REFERENCES readers, number INTEGER NOT NULL, case_number INTEGER NOT NULL,
    session INTEGER NOT NULL, aided INTEGER NOT NULL, done INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (reader, number)
) WITHOUT ROWID;
CREATE TABLE answers (
    reader INTEGER NOT NULL, step INTEGER NOT NULL, stage TEXT NOT NULL, answer TEXT NOT NULL,
    confidence INTEGER NOT NULL, comment TEXT NOT NULL, seconds REAL NOT NULL, saved_at REAL NOT NULL,
    PRIMARY KEY (reader, step, stage), FOREIGN KEY (reader, step) REFERENCES steps
) WITHOUT ROWID;
CREATE TRIGGER answers_never_change BEFORE UPDATE ON answers
    BEGIN SELECT RAISE(ABORT, 'an answer cannot be changed'); END;
CREATE TRIGGER answers_never_go BEFORE DELETE ON answers
    BEGIN SELECT RAISE(ABORT, 'an answer cannot be removed'); END;
"""


class OutOfTurn(Exception):
    """A request that the study's order forbids. Its message is for the reader."""


@dataclass(frozen=True)
class Reader:
    """`token` is the secret part of the reader's link, or None once it is revoked."""

    id: int
    name: str
    experience: str
    mode: Mode
    token: str | None


@dataclass(frozen=True)
class Answer:
    answer: str
    confidence: int
    comment: str
    seconds: float

    def says_the_same_as(self, other: Answer) -> bool:
        return (self.answer, self.confidence, self.comment) == (other.answer, other.confidence, other.comment)


@dataclass(frozen=True)
class Turn:
    """The step that a reader has reached. `opens_at` is set while the washout keeps it shut."""

    number: int
    case: int
    session: int
    aided: bool
    answers: dict[Stage, Answer]
    opens_at: float | None

    @property
    def stage(self) -> Stage | None:
        """The answer that is due, or None when a trainee has only the true answer left to see."""
        if "first" not in self.answers:
            return "first"
        return "final" if self.aided and "final" not in self.answers else None


@dataclass(frozen=True)
class Progress:
    reader: Reader
    done: int
    total: int
    last_saved_at: float | None
    opens_at: float | None


class Store:
    """An open study folder. Threads may share it, and other processes may open the folder too."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._lock = threading.RLock()
        self._db = connect(folder / READS)
        # EXTRA also flushes the folder once the journal is gone; macOS flushes for real only with fullfsync.
        self._db.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        return cls(Path(folder), read_manifest(Path(folder)))

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Self:
        store = cls(folder, manifest)
        store._db.executescript(_SCHEMA)
        store._db.execute("INSERT INTO organiser VALUES (?)", (_new_token(),))
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def add_reader(self, person: Participant) -> Reader:
        """Give a person their link and their own order of the cases."""
        from lesionlab.io.tables import label_key  # as the analysis compares names; it imports pandas

        labels = self.manifest.labels(person.mode)
        if not labels:
            who = "readers" if person.mode == "study" else "trainees"
            raise InputError(f"This study was made with no cases for {who}.", f"Create one with --{who}.")
        settings = self.manifest.settings
        with self.transaction():
            others = self.readers()
            if any(label_key(other.name) == label_key(person.name) for other in others):
                raise InputError(f"Two readers are called '{person.name}'.", "Give each a name of their own.")
            alike = (
                each.experience
                for each in others
                if label_key(each.experience) == label_key(person.experience)
            )
            person = person.model_copy(update={"experience": next(alike, person.experience)})
            reader = Reader(len(others) + 1, person.name, person.experience, person.mode, _new_token())
            self._db.execute(
                "INSERT INTO readers VALUES (?, ?, ?, ?, ?)",
                (reader.id, reader.name, reader.experience, reader.mode, reader.token),
            )
            design = settings.design if person.mode == "study" else "sequential"
            swapped = _takes_swapped_order(person, others)
            steps = reading_order(labels, design, seed=settings.seed, reader=reader.id, swapped=swapped)
            self._db.executemany(
                "INSERT INTO steps (reader, number, case_number, session, aided) VALUES (?, ?, ?, ?, ?)",
                [(reader.id, n, step.case, step.session, step.aided) for n, step in enumerate(steps, 1)],
            )
        return reader

    def readers(self) -> list[Reader]:
        return [Reader(*row) for row in self._rows("SELECT * FROM readers ORDER BY id")]

    def reader_named(self, name: str) -> Reader:
        by_name = {reader.name: reader for reader in self.readers()}
        if name not in by_name:
            raise InputError(f"No reader is called '{name}'.", suggest(name, by_name))
        return by_name[name]

    def reader_with(self, token: str) -> Reader | None:
        rows = self._rows("SELECT * FROM readers WHERE token = ?", token)
        return Reader(*rows[0]) if rows else None

    def organiser_token(self) -> str:
        return self._rows("SELECT token FROM organiser")[0][0]

    def revoke(self, reader: Reader) -> None:
        """Shut a reader's link. Their answers stay."""
        self._rows("UPDATE readers SET token = NULL WHERE id = ?", reader.id)

    def renew(self, reader: Reader | None) -> None:
        """Replace a reader's link, or with None the organiser's. The old one stops working."""
        if reader is None:
            self._rows("UPDATE organiser SET token = ?", _new_token())
        else:
            self._rows("UPDATE readers SET token = ? WHERE id = ?", _new_token(), reader.id)

    def turn(self, reader: Reader) -> Turn | None:
        """Where a reader is, or None when they have finished."""
        with self._lock:
            rows = self._rows(
                "SELECT number, case_number, session, aided FROM steps"
                " WHERE reader = ? AND NOT done ORDER BY number LIMIT 1",
                reader.id,
            )
            if not rows:
                return None
            number, case, session, aided = rows[0]
            answers = self._answers(reader, number)
            return Turn(number, case, session, bool(aided), answers, self._washout_end(reader, session))

    def step_count(self, reader: Reader) -> int:
        return self._rows("SELECT count(*) FROM steps WHERE reader = ?", reader.id)[0][0]

    def save(self, reader: Reader, step: int, stage: Stage, answer: Answer) -> None:
        """Store an answer for good. Sending it again changes nothing; sending another one is refused."""
        with self.transaction():
            if stored := self._answers(reader, step).get(stage):
                if stored.says_the_same_as(answer):
                    return
                raise OutOfTurn("Another answer was already saved for that case, and it cannot be changed.")
            turn = self.turn(reader)
            if turn is None or turn.opens_at or (turn.number, turn.stage) != (step, stage):
                raise OutOfTurn("That answer is not the one that is due, so it was not saved.")
            self._db.execute(
                "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    reader.id,
                    step,
                    stage,
                    answer.answer,
                    answer.confidence,
                    answer.comment,
                    answer.seconds,
                    time.time(),
                ),
            )
            if reader.mode == "study" and (stage == "final" or not turn.aided):
                self._finish(reader, step)

    def leave_feedback(self, reader: Reader, step: int) -> None:
        """Move a trainee on from the true answer of `step`. Asking twice moves them once."""
        with self.transaction():
            turn = self.turn(reader)
            if turn is not None and turn.number == step:
                if turn.stage is not None:
                    raise OutOfTurn("This case still needs your answer.")
                self._finish(reader, step)

    def progress(self) -> list[Progress]:
        progress = []
        for reader in self.readers():
            turn, total = self.turn(reader), self.step_count(reader)
            last = self._rows("SELECT max(saved_at) FROM answers WHERE reader = ?", reader.id)[0][0]
            done, opens_at = (turn.number - 1, turn.opens_at) if turn else (total, None)
            progress.append(Progress(reader, done, total, last, opens_at))
        return progress

    def answer_rows(self, mode: Mode) -> list[sqlite3.Row]:
        """Every answer of the study or of teaching, with its reader and step, in the order of reading."""
        with self._lock:
            cursor = self._db.cursor()
            cursor.row_factory = sqlite3.Row  # type: ignore[assignment]
            return cursor.execute(
                "SELECT name, experience, case_number, session, aided, answers.* FROM answers"
                " JOIN readers ON readers.id = answers.reader"
                " JOIN steps ON (steps.reader, steps.number) = (answers.reader, answers.step)"
                " WHERE mode = ? ORDER BY answers.reader, step, stage = 'final'",
                (mode,),
            ).fetchall()

    def _answers(self, reader: Reader, step: int) -> dict[Stage, Answer]:
        query = (
            "SELECT stage, answer, confidence, comment, seconds FROM answers WHERE reader = ? AND step = ?"
        )
        return {stage: Answer(*rest) for stage, *rest in self._rows(query, reader.id, step)}

    def _washout_end(self, reader: Reader, session: int) -> float | None:
        if session == 1:
            return None
        last_saved_at = self._rows(
            "SELECT max(saved_at) FROM answers JOIN steps ON (steps.reader, number) = (answers.reader, step)"
            " WHERE answers.reader = ? AND session < ?",
            reader.id,
            session,
        )[0][0]
        end = last_saved_at + self.manifest.settings.washout_days * SECONDS_A_DAY
        return end if end > time.time() else None

    def _finish(self, reader: Reader, step: int) -> None:
        self._db.execute("UPDATE steps SET done = 1 WHERE reader = ? AND number = ?", (reader.id, step))

    def _rows(self, query: str, *values: object) -> list[tuple]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All the changes inside it are stored, or none. One inside another is part of that one."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield


def _new_token() -> str:
    # 160 random bits, in hexadecimal so that no mail program breaks a link at a dash.
    return secrets.token_hex(20)


def _takes_swapped_order(person: Participant, others: list[Reader]) -> bool:
    """Alternate the crossover's two orders within each experience group, and from group to group."""
    groups = [other.experience for other in others if other.mode == person.mode] + [person.experience]
    return (groups.count(person.experience) + groups.index(person.experience)) % 2 == 0
