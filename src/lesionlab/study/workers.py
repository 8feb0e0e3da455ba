"""Runs independent tasks on several cores. This is the only level at which work is parallel."""

from __future__ import annotations

import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cv2

from lesionlab.core.errors import InputError
from lesionlab.core.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

Remote = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
remote: ContextVar[Remote | None] = ContextVar("remote", default=None)

# Starting worker processes costs about this long, so shorter jobs finish sooner without them.
_WORKER_START_SECONDS = 2.5
_TRIAL_SECONDS = 0.3
# With more, the threads queue for Python's lock.
_MOST_THREADS = 4


def run_tasks(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    label: str,
    threads: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order.

    `jobs=None` uses every core where the job is long enough to gain by it. Each task gets one thread, in a
    worker or not, so that its arithmetic does not depend on `jobs`. `threads` says that the tasks spend their
    time outside Python's lock, so that a few of them can share this process and need no start-up.
    """
    elsewhere = remote.get()
    results = (
        elsewhere(partial(_in_folder, Path.cwd(), function), items)
        if elsewhere
        else _results(function, items, jobs, threads)
    )
    return track(results, len(items), label)


def worker_died() -> InputError:
    fix = (
        "If memory ran out, use fewer workers, as with -j 1. The same command goes on where this one stopped."
    )
    return InputError("A worker was stopped from outside, or crashed.", fix, kind="worker-died")


def _in_folder(folder: Path, function: Callable[[Item], Result], item: Item) -> Result:
    """Workers outlive a job, and its paths may be relative to a working folder that has changed since."""
    if not folder.is_dir():
        raise InputError(
            "A worker cannot see the working folder.", "Work in one that all machines share.", folder
        )
    os.chdir(folder)
    cv2.setNumThreads(1)
    return function(item)


@contextmanager
def _one_thread() -> Iterator[None]:
    """OpenCV has a pool of its own, which neither threadpoolctl nor joblib limits."""
    from threadpoolctl import threadpool_limits

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(before)


def _cores() -> int:
    """joblib's count allows for a container's or a cluster's limits. It is slow to import."""
    from joblib import cpu_count

    return cpu_count()


def workers_for(seconds: float, jobs: int | None) -> int | None:
    """Where a job's length on one core is known to be long, it needs no trial before workers start."""
    return jobs or (_cores() if seconds > 2 * _WORKER_START_SECONDS else None)


def _results(
    function: Callable[[Item], Result], items: Sequence[Item], jobs: int | None, threads: bool
) -> Iterator[Result]:
    workers = min(jobs or _cores(), len(items))
    if threads and 1 < workers <= _MOST_THREADS:
        with _one_thread():
            yield from _in_threads(function, items, workers)
        return
    done = 0
    if workers <= 1 or jobs is None:
        with _one_thread():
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


def _in_threads(function: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Result]:
    pool, waiting = ThreadPoolExecutor(workers), deque[Future[Result]]()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 4 * workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
    finally:
        pool.shutdown(cancel_futures=True)


def _in_workers(function: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Result]:
    from joblib import Parallel, delayed, parallel_config

    # joblib replaces a worker whose memory has grown, and warns of it, though no work is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    with parallel_config(backend="loky", inner_max_num_threads=1):
        parallel = Parallel(n_jobs=workers, return_as="generator", mmap_mode="c")
    try:
        yield from parallel(delayed(_in_folder)(Path.cwd(), function, item) for item in items)
    except BrokenExecutor as error:
        raise worker_died() from error
