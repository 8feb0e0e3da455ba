"""Runs the same tasks on a dask.distributed cluster whose workers see the same files."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from lesionlab.core.errors import InputError, require
from lesionlab.core.progress import log
from lesionlab.study import workers
from lesionlab.study.cache import code_digest

_CONNECT_SECONDS = 10
_LARGEST_BATCH = 16


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within the block, tasks go to the scheduler at `address`. With none, nothing changes."""
    if address is None:
        yield
        return
    distributed = require("distributed", extra="cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        fix = "Check that `dask scheduler` runs there, or leave --scheduler out."
        raise InputError(f"No Dask scheduler answered at {address}.", fix, kind="no-scheduler") from None
    with client:
        if not client.nthreads():
            log.info("Waiting for the cluster's first worker.")
            client.wait_for_workers(1)
        token = workers.remote.set(partial(_results, client))
        try:
            yield
        finally:
            workers.remote.reset(token)


def _results(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Only a few batches are under way at a time, so memory stays flat.

    Dask redoes those of a worker that dies.
    """
    import distributed

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Unlike scattered data, a task can be made again if the only worker that holds it dies.
        shared = client.submit(partial(_as_it_is, function), pure=False)
    slots = max(sum(client.nthreads().values()), 1)
    size = min(_LARGEST_BATCH, max(1, len(items) // (8 * slots)))
    waiting: deque[Any] = deque()
    try:
        for start in range(0, len(items), size):
            batch = partial(_run_batch, code_digest(""), items[start : start + size])
            waiting.append(client.submit(batch, shared, pure=False, priority=-start))
            if len(waiting) > 4 * slots:
                yield from waiting.popleft().result()
                slots = max(sum(client.nthreads().values()), slots)
        while waiting:
            yield from waiting.popleft().result()
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise workers.worker_died() from error


def _as_it_is(value: Any) -> Any:
    return value


def _run_batch(code: str, items: Sequence[Any], function: Callable[[Any], Any]) -> list[Any]:
    from threadpoolctl import threadpool_limits

    if code != code_digest(""):
        raise InputError(
            "A worker has another release of lesionlab.", "Install the same one on every machine."
        )
    # Set for good: a worker's threads would otherwise undo one another's limit.
    threadpool_limits(1)
    return [function(item) for item in items]
