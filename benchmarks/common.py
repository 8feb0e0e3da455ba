"""What every benchmark shares: the data folder, fair timing and the table that it prints."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

DATA = Path(os.environ.get("LESIONLAB_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


def race(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Each contender's best time in seconds, after a warm-up. They take turns, so load hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            started = clock()
            contender()
            times[name].append(clock() - started)
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(_format(cell) for cell in row) + " |")
    print(f"\n{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")


def _format(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.3g}" if abs(cell) < 1000 else f"{cell:,.0f}"
    return str(cell)
