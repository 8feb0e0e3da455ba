"""Rows that are linked, directly or through others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

Pair = tuple[int, int]


def sharing(keys: Iterable[tuple[int, Hashable]]) -> Iterator[Pair]:
    first: dict[Hashable, int] = {}
    return ((first[key], row) for row, key in keys if first.setdefault(key, row) != row)


def clusters(count: int, pairs: Iterable[Pair]) -> list[list[int]]:
    """The sets of two or more rows that the pairs link."""
    parents = list(range(count))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for one, other in pairs:
        parents[root(one)] = root(other)
    members = defaultdict(list)
    for row in range(count):
        members[root(row)].append(row)
    return [rows for rows in members.values() if len(rows) > 1]
