"""A digest of what a source holds, which stays the same when its files are moved or renamed."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache
from pathlib import Path

from lesionlab.core.errors import InputError
from lesionlab.core.images import Source
from lesionlab.io.files import list_files

MISSING = "missing"
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile\s*=)\s*(.+?)\s*$", re.MULTILINE)
_PAIR_SUFFIXES = (".hdr", ".img", ".HDR", ".IMG", ".hdr.gz", ".img.gz")


def fingerprint(source: Source) -> str:
    """SHA-256 over every file that reading the source may touch, and over the choices made within them."""
    content = content_digest(source.path)
    if content == MISSING:
        return MISSING
    choices = repr((source.series, source.volume, source.segment))
    return hashlib.sha256(f"{content}{choices}".encode()).hexdigest()


def content_digest(path: Path) -> str:
    try:
        digests = sorted(_file_digest(file) for file in files_behind(path))
    except (OSError, InputError):
        return MISSING
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests else MISSING


def files_behind(path: Path) -> list[Path]:
    """The files that reading a path may touch."""
    if path.is_dir():
        return list_files(path)
    if path.name.lower().endswith(_PAIR_SUFFIXES):
        base = path.with_suffix("") if path.suffix == ".gz" else path
        return [base.with_suffix(suffix) for suffix in _PAIR_SUFFIXES if base.with_suffix(suffix).is_file()]
    if path.suffix.lower() in (".nhdr", ".mhd") and (named := _DATA_FILE.search(path.read_bytes())):
        data = path.parent / named[1].decode("utf-8", "replace")
        # A header may name its slices by a list or a pattern.
        return [path, data] if data.is_file() else [file for file in path.parent.iterdir() if file.is_file()]
    return [path]


def _file_digest(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=200_000)
def _digest(path: Path, *_state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
