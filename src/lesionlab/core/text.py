"""Lists and counts, as users type and read them."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice


def split_names(names: str | Iterable[str] | None) -> list[str]:
    """`a, b`, or a list of such names, without spaces round them and without empty ones."""
    parts = names.split(",") if isinstance(names, str) else names or ()
    return [part.strip() for part in parts if part.strip()]


def listed(names: Iterable[object], most: int) -> str:
    """The first few names, for a message."""
    first = list(islice(names, most + 1))
    return ", ".join(map(str, first[:most])) + (", ..." if len(first) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
