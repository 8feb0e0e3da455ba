"""Runs independent tasks on several cores. This is the only level at which work is parallel."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from lesionlab.core.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting worker processes costs about this long, so shorter jobs finish sooner without them.
_WORKER_START_SECONDS = 2.5
_TRIAL_SECONDS = 0.3


def run_tasks(
    function: Callable[[Item], Result], items: Sequence[Item], *, jobs: int | None = None, label: str
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order.

    `jobs=None` uses every core where the job is long enough to gain by it. Each task gets one thread, in a
    worker or not, so that its arithmetic does not depend on `jobs`.
    """
    return track(_results(function, items, jobs), len(items), label)


def workers_for(seconds: float, jobs: int | None) -> int | None:
    """Where a job's length on one core is known to be long, it needs no trial before workers start."""
    from joblib import cpu_count

    return jobs or (cpu_count() if seconds > 2 * _WORKER_START_SECONDS else None)


def _results(function: Callable[[Item], Result], items: Sequence[Item], jobs: int | None) -> Iterator[Result]:
    from joblib import cpu_count
    from threadpoolctl import threadpool_limits

    workers = min(jobs or cpu_count(), len(items))
    done = 0
    if workers <= 1 or jobs is None:
        with threadpool_limits(1):
            for result in _until_workers_pay(function, items, workers):
                done += 1
                yield result
    if done < len(items):
        yield from _in_workers(function, items[done:], workers)


def _until_workers_pay(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    spent = 0.0
    for number, item in enumerate(items):
        started = time.perf_counter()
        result = function(item)
        seconds = time.perf_counter() - started
        yield result
        # The first task also pays for imports and compiling, so it counts only where it is very long.
        if number == 0 and seconds < 4 * _WORKER_START_SECONDS:
            continue
        spent += seconds
        remaining = spent / max(number, 1) * (len(items) - number - 1)
        if spent > _TRIAL_SECONDS and remaining * (1 - 1 / workers) > _WORKER_START_SECONDS:
            return


def _in_workers(function: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Result]:
    from joblib import Parallel, delayed, parallel_config

    with parallel_config(backend="loky", inner_max_num_threads=1):
        parallel = Parallel(n_jobs=workers, return_as="generator", mmap_mode="c")
    return parallel(delayed(function)(item) for item in items)
