"""Progress and status messages. The library reports them here, and the command line decides how they look."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

log = logging.getLogger("lesionlab")

Display = Callable[[Iterable[Any], int, str], Iterator[Any]]
display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """Yield `items`, behind a progress bar where one is installed."""
    show = display.get()
    return show(items, total, label) if show else iter(items)
