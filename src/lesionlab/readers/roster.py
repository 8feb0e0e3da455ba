"""Who takes part, from a list of names or from a table."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lesionlab.core.errors import InputError
from lesionlab.io.tables import find_column, read_table, require_column, tidy_labels
from lesionlab.readers.settings import Mode, Participant

MOST_PARTICIPANTS = 1000
Roster = str | Path | int | Sequence[str] | None


def read_roster(roster: Roster, mode: Mode) -> list[Participant]:
    """From `Ana:senior,Ben:junior`, a list of those, a count, or a table of `reader` and `experience`."""
    if roster is None:
        return []
    if isinstance(roster, Path) or str(roster).lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".xls")):
        entries = _from_table(Path(str(roster)))
    elif isinstance(roster, int) or str(roster).isdecimal():
        count = min(int(str(roster)), MOST_PARTICIPANTS + 1)
        entries = [(f"{'R' if mode == 'study' else 'T'}{number}", "") for number in range(1, count + 1)]
    else:
        items = roster.split(",") if isinstance(roster, str) else roster
        entries = [_split(item) for item in items if item.strip()]
    if len(entries) > MOST_PARTICIPANTS:
        raise InputError(
            f"A study takes at most {MOST_PARTICIPANTS:,} people.", "List fewer.", kind="too-large"
        )
    return [
        Participant.parse({"name": " ".join(name.split()), "experience": group.strip(), "mode": mode})
        for name, group in entries
    ]


def _split(entry: str) -> tuple[str, str]:
    name, colon, experience = entry.rpartition(":")
    return (name, experience) if colon else (entry, "")


def _from_table(path: Path) -> list[tuple[str, str]]:
    table = read_table(path, expect=("reader", "name", "experience"))
    names = table[
        find_column(table, "reader") or find_column(table, "name") or require_column(table, "reader", path)
    ]
    if names.isna().any():
        problem = f"Row {int(names.isna().argmax()) + 1} below the headings has no reader."
        raise InputError(problem, "Give each row a name. The letters NA count as empty.", path)
    heading = find_column(table, "experience")
    if heading is None and table.shape[1] > 1:
        raise InputError("The table has no column 'experience'.", "Add it, or keep only the names.", path)
    groups = tidy_labels(table[heading]).fillna("") if heading else [""] * len(table)
    return list(zip(names, groups, strict=True))
