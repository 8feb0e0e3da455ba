"""How the hot loops are compiled.

Kernels allocate nothing: Python hands them their arrays. That lets numba leave out reference counting, which
shortens both the loops and the compile. They index with `at(...)`, which is unsigned, so that numba does not
test each index for being negative.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event

from lesionlab.core.progress import log

at: Any = np.uint64
# Mixing unsigned and signed integers gives floats, so values are widened before any arithmetic.
signed: Any = np.int64

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Sums may be reordered, so that they can use vector instructions. NaN keeps its meaning.
_ANY_ORDER = {"reassoc", "nsz"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop that Python calls. It is compiled at first use and kept on disk."""
    return numba.njit(cache=True, fastmath=_ANY_ORDER, **_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel, which only kernels can call.

    It is always inlined. Otherwise it would exist twice, each with its sums in another order, and the
    process that compiled a kernel would differ in the last digit from those that load it from disk.
    """
    return numba.njit(no_cpython_wrapper=True, forceinline=True, fastmath=_ANY_ORDER, **_OPTIONS)(function)


class _CompileNotice(event.Listener):
    """Explains the wait. Numba raises its event only for code that it did not find on disk."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("lesionlab."):
            self.given = True
            log.info("Compiling the feature code for this computer. This happens once, and takes seconds.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
