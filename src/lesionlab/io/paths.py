"""Paths as they are typed into a table, on this machine or another."""

from __future__ import annotations

import os
import re
import unicodedata
from functools import cache
from pathlib import Path

from lesionlab.io.files import IMAGE_SUFFIXES

_ABSOLUTE = re.compile(r"[A-Za-z]:/|/")


def _tidy(text: str) -> str:
    """Without the quotation marks of Windows' "Copy as path", and with forward slashes."""
    return text.strip().strip('"').removeprefix("file://").replace("\\", "/")


def is_file_name(text: str) -> bool:
    return _tidy(text).lower().endswith(IMAGE_SUFFIXES)


class PathFinder:
    """Resolves a table's paths against its folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.abspath(folder))  # noqa: PTH100 - unlike resolve, it leaves links alone
        self._moved: str | None = None
        self._listing = cache(_listing)

    def exists(self, text: str) -> bool:
        return os.path.exists(self.find(text))  # noqa: PTH110 - Path.exists raises on a name that is too long

    def find(self, text: str) -> Path:
        """The file that a cell means. If there is none, the path as written, to be named in the refusal."""
        text = _tidy(text).replace("\0", "")
        path = self.folder / os.path.expanduser(text)  # noqa: PTH111
        if os.path.exists(path):  # noqa: PTH110
            return path
        found = self._after_move(text) if _ABSOLUTE.match(text) else self._ignoring_case(text)
        return found or path

    def _after_move(self, text: str) -> Path | None:
        """A full path from another machine, whose files now lie beside the table.

        The moved folder is settled once, so that one patient's `t1.nii` is never taken for another's.
        """
        if self._moved is None:
            for slash in re.finditer("/", text):
                if text[slash.end() :] and self._ignoring_case(text[slash.end() :]):
                    self._moved = text[: slash.end()].lower()
                    break
        if self._moved is None or not text.lower().startswith(self._moved):
            return None
        return self._ignoring_case(text[len(self._moved) :])

    def _ignoring_case(self, text: str) -> Path | None:
        path = self.folder
        for part in filter(None, text.split("/")):
            names = [part] if part in (".", "..") else self._listing(path).get(_fold(part), [])
            if part not in names and len(names) != 1:
                return None
            path /= part if part in names else names[0]
        return path


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _listing(folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name in os.listdir(folder) if os.access(folder, os.R_OK) and folder.is_dir() else ():  # noqa: PTH208
        names.setdefault(_fold(name), []).append(name)
    return names
