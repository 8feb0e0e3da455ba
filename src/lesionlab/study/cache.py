"""Finished work, kept on disk under a key made of everything that it depends on."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
import safetensors.numpy

from lesionlab.core.errors import InputError
from lesionlab.io.write import atomic
from lesionlab.study.workers import run_tasks

Item = TypeVar("Item")
Result = TypeVar("Result")
Record = tuple[dict[str, Any], dict[str, np.ndarray]]

_CHECKSUM_BYTES = 32
# Keeping every case would slow a short job by a fifth, to save no more than this.
_SECONDS_NOT_KEPT = 3.0
# A key, perhaps still under its temporary name, or a file that a file manager left.
_ENTRY = re.compile(r"[0-9a-f]{64}|\..*|(?i:thumbs\.db|desktop\.ini)")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def frame_digest(frame: pd.DataFrame) -> str:
    numbers = frame.select_dtypes("number")
    content = hashlib.sha256(numbers.to_numpy(float).tobytes()).hexdigest()
    return digest(list(frame.columns), content, frame.drop(columns=numbers.columns).to_numpy().tolist())


@cache
def code_digest(*packages: str) -> str:
    """The version of some of our packages, taken from their source so that no edit can go unnoticed."""
    root = Path(__file__).parents[1]
    files = sorted(file for package in packages for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def as_arrays(contents: Mapping[str, bytes]) -> dict[str, np.ndarray]:
    return {name: np.frombuffer(content, np.uint8) for name, content in contents.items()}


@dataclass(frozen=True)
class Codec(Generic[Result]):
    """How a result becomes JSON and arrays, or None if it is not to be kept. Reading never runs code."""

    encode: Callable[[Result], Record | None]
    decode: Callable[[dict[str, Any], dict[str, np.ndarray]], Result]


@dataclass(frozen=True)
class Cache:
    """With no folder, nothing is kept. Nor is what finishes before `keeps_from`, on the monotonic clock."""

    folder: Path | None = None
    keeps_from: float = -math.inf

    def get(self, key: str) -> Record | None:
        """A missing or damaged entry is simply absent, so its work is done again."""
        if self.folder is None or not (self.folder / key).is_file():
            return None
        content = (self.folder / key).read_bytes()
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, payload):
            return None
        arrays = safetensors.numpy.load(payload)
        return json.loads(arrays.pop("__json").tobytes()), arrays

    def put(self, key: str, record: Record) -> None:
        if self.folder is None:
            return
        facts, arrays = record
        tensors = {name: np.require(array, requirements="C") for name, array in arrays.items()}
        tensors |= as_arrays({"__json": json.dumps(facts).encode()})
        payload = safetensors.numpy.save(tensors)
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic(self.folder / key) as temporary:
            temporary.write_bytes(_checksum(key, payload) + payload)

    def run(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        key: Callable[[Item], str],
        codec: Codec[Result],
        jobs: int | None,
        label: str,
        threads: bool = False,
        before: Callable[[Sequence[Item]], None] = lambda items: None,
    ) -> Iterator[Result]:
        """Yield `function(item)` for each item, working out only those that are not kept.

        `before` is called with those items, if there are any.
        """
        keys = [key(item) if self.folder else "" for item in items]
        kept = [self.get(each) is not None for each in keys]
        remaining = [item for item, is_kept in zip(items, kept, strict=True) if not is_kept]
        fresh: Iterator[Result] = iter(())
        if remaining:
            before(remaining)
            fresh = run_tasks(function, remaining, jobs=jobs, label=label, threads=threads)
        for item, item_key, is_kept in zip(items, keys, kept, strict=True):
            if is_kept and (record := self.get(item_key)):
                yield codec.decode(*record)
                continue
            result = function(item) if is_kept else next(fresh)
            if self.folder and time.monotonic() >= self.keeps_from and (record := codec.encode(result)):
                self.put(item_key, record)
            yield result
        next(fresh, None)  # lets the progress bar and the workers finish


@contextmanager
def until_written(out: str | Path | None) -> Iterator[Cache]:
    """A cache beside the file `out`, which is left there only if the block does not finish."""
    if out is None:
        yield Cache()
        return
    folder = Path(f"{out}.unfinished")
    if folder.exists() and not (folder.is_dir() and all(map(_ENTRY.fullmatch, os.listdir(folder)))):  # noqa: PTH208
        problem = "Unfinished work is kept under this name, and something else is there."
        raise InputError(problem, "Move it, or give -o another name.", folder, "folder-in-use")
    yield Cache(folder, time.monotonic() + _SECONDS_NOT_KEPT)
    shutil.rmtree(folder, ignore_errors=True)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
