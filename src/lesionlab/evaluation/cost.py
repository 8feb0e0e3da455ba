"""What a fit costs in time and memory."""

from __future__ import annotations

import ctypes
import platform
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

_SAMPLE_SECONDS = 0.02


@dataclass
class Cost:
    seconds: float = 0.0
    memory_mb: float = 0.0


@contextmanager
def measure_cost() -> Iterator[Cost]:
    """Time the block, and find how far it raises the process's memory at its peak, with any on the GPU."""
    _return_free_memory()
    process, done = psutil.Process(), threading.Event()
    peak = before = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(_SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    cost, start = Cost(), time.perf_counter()
    _take_gpu_peak()
    watcher.start()
    try:
        yield cost
    finally:
        done.set()
        watcher.join()
    cost.seconds = time.perf_counter() - start
    cost.memory_mb = (max(peak, process.memory_info().rss) - before + _take_gpu_peak()) / 1e6


def _return_free_memory() -> None:
    """glibc keeps what an earlier fit freed, and a later fit that reused it would seem to need none."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _take_gpu_peak() -> int:
    """The most bytes held on the GPU since the last call."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return 0
    peak = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return peak
