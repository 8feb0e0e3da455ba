"""Each case's id: from its column, its file's name or its row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lesionlab.core.errors import InputError
from lesionlab.io.cohort_cases import CaseBuilder
from lesionlab.io.files import IMAGE_SUFFIXES, stem
from lesionlab.io.tables import as_text


def _own_ids(paths: Sequence[Path | None]) -> list[str]:
    """File stems, or row numbers where the stems cannot serve."""
    stems = [stem(path) if path and path.name.lower().endswith(IMAGE_SUFFIXES) else "" for path in paths]
    named = [name.casefold() for name, path in zip(stems, paths, strict=True) if path]
    is_usable = all(named) and len(set(named)) == len(named)
    return _fill_ids(stems if is_usable else [""] * len(stems))


def _fill_ids(ids: Sequence[str]) -> list[str]:
    taken = set(ids)
    return [name or (f"row-{row}" if str(row) in taken else str(row)) for row, name in enumerate(ids, 1)]


def table_ids(frame: pd.DataFrame, heading: str | None, builder: CaseBuilder | None) -> list[str]:
    if heading is None:
        return _own_ids([builder.first_path(row) if builder else None for row in range(len(frame))])
    return _fill_ids(as_text(frame[heading]).fillna("").tolist())


def numbered_apart(ids: Sequence[str]) -> list[str]:
    counts = Counter(ids)
    return [f"{name} (row {row})" if counts[name] > 1 else name for row, name in enumerate(ids, 1)]


def refuse_repeats(ids: Sequence[str], heading: str) -> None:
    counts = Counter(name.casefold() for name in ids)
    if repeated := [name for name in ids if counts[name.casefold()] > 1]:
        rows = [str(row) for row, name in enumerate(ids, 1) if name.casefold() == repeated[0].casefold()]
        others = sum(count > 1 for count in counts.values()) - 1
        raise InputError(
            f"The id '{repeated[0]}' is in rows {', '.join(rows[:10])} below the headings"
            f"{f', and {others} more ids repeat' if others else ''}.",
            f"Give each row its own id. If '{heading}' holds patients, head it 'group'.",
            kind="repeated-id",
        )


def picture_ids(files: Sequence[Path]) -> list[str]:
    """The stem, else the whole name: in a folder, no table leads from a row number back to its file."""
    stems, names = (
        Counter(stem(file).casefold() for file in files),
        Counter(file.name.casefold() for file in files),
    )
    ids = [
        stem(f) if stems[stem(f).casefold()] == 1 else f.name * (names[f.name.casefold()] == 1) for f in files
    ]
    return _fill_ids(ids)
