"""Write files whole or not at all, under safe names, and never over an input."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lesionlab.core.errors import InputError
from lesionlab.core.progress import log

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def safe_name(case_id: str) -> str:
    """A file name for an id, on any system. An id that is already safe stays as it is.

    Any other gets a digest after `~`, which no safe id holds. A cohort's ids never differ by letter case
    alone, so their names stay apart on disks that ignore it.
    """
    is_safe = re.fullmatch(r"\w([\w. -]{0,98}[\w-])?", case_id, re.ASCII) and not _WINDOWS_DEVICE.match(
        case_id
    )
    return case_id if is_safe else _with_digest(case_id)


def _with_digest(case_id: str) -> str:
    digest = hashlib.sha256(case_id.encode("utf-8", "surrogatepass")).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', case_id)[:60]}~{digest}"


def refuse_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse if any output is one of the inputs, under whatever name."""
    existing = {_identity(path): path for path in outputs if path.is_file()}
    for path in inputs if existing else ():
        if os.path.isfile(path) and _identity(path) in existing:  # noqa: PTH113 - never raises
            problem = "The output would overwrite this input."
            raise InputError(problem, "Choose another place with -o.", path, "overwrites-input")


def _identity(path: Path) -> tuple[int, int] | Path:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block succeeds."""
    with staged(Path(path)) as temporary:
        yield temporary
        put_in_place(temporary, Path(path))


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    if path.is_dir():
        raise InputError("The output is a folder, but a file is needed.", "Name a file.", path, "unwritable")
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
    except OSError as error:
        fix = "Choose a folder that you may write to."
        raise InputError(
            f"The output cannot be written: {error.strerror}.", fix, path, "unwritable"
        ) from error
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def put_in_place(temporary: Path, path: Path) -> Path:
    """Windows cannot replace a file that is open in Excel, so the work is then kept beside it."""
    try:
        return temporary.replace(path)
    except PermissionError:
        name, dot, suffix = path.name.partition(".")
        spares = (path.with_name(f"{name} ({number}){dot}{suffix}") for number in itertools.count(2))
        spare = temporary.replace(next(spare for spare in spares if not spare.exists()))
        log.warning("%s is open in another program, so the new one is saved as %s.", path, spare.name)
        return spare
