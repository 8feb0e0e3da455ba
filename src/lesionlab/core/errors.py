"""Refusals and findings: what is wrong with the user's input, and how to put it right.

Paths often hold patients' names. So `problem` and `fix` never contain a path or a value from a DICOM
header that identifies a person; the path travels in `file`, which reports leave out.
"""

from __future__ import annotations

import difflib
import importlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Literal

Severity = Literal["note", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """Something the user should know. An `error` that names a case means that the case was left out.

    `kind` is a short fixed key, such as `empty-mask`, by which reports count findings of one sort.
    """

    severity: Severity
    kind: str
    problem: str
    fix: str = ""
    case: str = ""
    file: str = ""

    def about(self, case: str) -> Finding:
        return replace(self, case=case)

    def in_sequence(self, *sequences: str) -> Finding:
        """The same, saying which sequences it is about. A lone sequence has no name."""
        named = f"Sequence{'s' * (len(sequences) > 1)} {', '.join(sequences)}: " if any(sequences) else ""
        return replace(self, problem=named + self.problem)

    @property
    def leaves_case_out(self) -> bool:
        return self.severity == "error" and bool(self.case)

    def __str__(self) -> str:
        subject = [part for part in (self.case and f"Case {self.case}", self.file) if part]
        return ": ".join([*subject, f"{self.problem} {self.fix}".strip()])


class InputError(ValueError):
    """Input that cannot be used. `problem` and `fix` are whole sentences."""

    def __init__(self, problem: str, fix: str = "", file: str | Path = "", kind: str = "bad-input") -> None:
        super().__init__(problem, fix, str(file), kind)
        self.finding = Finding("error", kind, problem, fix, file=str(file))

    def __str__(self) -> str:
        return str(self.finding)


def newer_format(file: str | Path) -> InputError:
    return InputError("A newer release of lesionlab wrote this.", "Upgrade lesionlab.", file, "newer-format")


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or refuse with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {module}, which is not installed.",
            f'Run: pip install "lesionlab[{extra}]"',
            kind="missing-extra",
        ) from error


def require_torch() -> ModuleType:
    # torch reads this once, and workers inherit it. Without huge pages, Linux spends up to half of a CNN's
    # time on page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    return require("torch", extra="deep")


def suggest(word: str, choices: Iterable[str]) -> str:
    """The fix for an unknown name: the nearest valid one, or the list of them."""
    names = list(choices)
    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"


def empty_mask(problem: str = "The mask is empty.") -> InputError:
    return InputError(
        problem, "Draw the lesion and save the mask again, or remove the case.", kind="empty-mask"
    )
