"""A run folder's record: whose the folder is, and which files in it are ours."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lesionlab.core.errors import InputError, newer_format
from lesionlab.core.version import __version__
from lesionlab.study.output import PAGE_ENTRIES, read_json, refuse_occupied, write_json

FORMAT = RESULTS_FORMAT = 1
RECORD = "run.json"
_RESULTS = (
    *PAGE_ENTRIES,
    *(
        "predictions.csv",
        "features.csv",
        "features.csv.toml",
        "findings.csv",
        "study.toml",
        "methods.txt",
        "models",
    ),
)


def read_record(folder: Path) -> dict[str, Any] | None:
    if not (folder / RECORD).is_file():
        return None
    record = read_json(folder / RECORD)
    if not isinstance(record.get("format"), int):
        return None
    if record["format"] > FORMAT:
        raise newer_format(folder)
    return record


def claim(folder: Path, identities: Iterable[str], *, overwrite: bool) -> dict[str, Any]:
    """Refuse a folder that is not this study's, and return its record.

    A study is known by digests of its table's place and content. One match is enough, so the table may grow,
    or move, between runs.
    """
    record, identities = read_record(folder), list(identities)
    if not overwrite and (record is None or "files" not in record):
        refuse_occupied(folder, _RESULTS if record else (*_RESULTS, "masks", "cache", RECORD))
    elif not overwrite and record and not set(identities) & set(record["study"]):
        raise InputError(
            "This folder holds a study of another table.",
            "Give -o another folder, or add --overwrite to replace that study.",
            folder,
            "folder-in-use",
        )
    record = (record or {}) | {"study": identities}
    write_record(folder, record)
    return record


def refuse_run_file(path: Path) -> None:
    """Refuse an output that would replace one of a run's own files."""
    if path.name in _RESULTS and (path.parent / RECORD).is_file():
        raise InputError("The output would replace one of a run's files.", "Give -o another name.", path)


def write_record(folder: Path, record: dict[str, Any]) -> None:
    write_json({**record, "format": FORMAT, "version": __version__}, folder / RECORD)
