"""Guards an output folder: one writer at a time, and nothing of the user's overwritten unasked."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.write import atomic
from lesionlab.io.write_tables import write_table

PAGE_ENTRIES = ("report.html", "results.json", "figures", "tables")
_LOCK = ".lesionlab.lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process, however that ends."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise InputError("The output must be a folder, but this is a file.", "Give -o another name.", folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            "Another run is writing to this folder.", "Wait for it, or give -o another folder.", folder
        ) from None
    try:
        yield
    finally:
        lock.release()


def refuse_occupied(folder: Path, entries: Iterable[str]) -> None:
    """Refuse a folder that already holds something under a name that we would write."""
    taken = [name for name in entries if (folder / name).exists()]
    if taken:
        raise InputError(
            f"This folder already holds other work: {', '.join(taken)}.",
            "Give -o another folder, or add --overwrite to replace it.",
            folder,
            "folder-in-use",
        )


def write_json(content: Mapping[str, Any], path: Path) -> None:
    """Strict JSON: an undefined number becomes null."""
    with atomic(path) as temporary:
        temporary.write_text(
            json.dumps(_defined(content), indent=2, ensure_ascii=False) + "\n", encoding="utf-8"
        )


def _defined(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_defined(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError("The file is missing.", "Restore it, or run the study again.", path) from None
    except ValueError as error:
        raise InputError(
            f"The file is damaged: {error}.", "Restore it, or run the study again.", path
        ) from None
    if not isinstance(content, dict):
        raise InputError("The file is not one that lesionlab wrote.", "Give another folder.", path)
    return content


def write_findings(findings: Iterable[Finding], path: Path) -> None:
    import pandas as pd

    columns = ["severity", "case", "kind", "problem", "fix", "file"]
    write_table(pd.DataFrame([asdict(finding) for finding in findings], columns=columns), path)


def read_findings(path: Path) -> tuple[Finding, ...]:
    from lesionlab.io.tables import read_table

    if not path.is_file() or len(path.read_bytes().splitlines()) < 2:
        return ()
    rows = read_table(path, expect=("severity", "problem")).fillna("")
    return tuple(Finding(**row) for row in rows.to_dict("records"))
