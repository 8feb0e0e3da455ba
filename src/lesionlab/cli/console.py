"""What the terminal shows: progress bars, messages, findings, and the exit status."""

from __future__ import annotations

import io
import logging
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from lesionlab.core import progress
from lesionlab.core.errors import Finding

REFUSED, CASES_LEFT_OUT, INTERRUPTED = 2, 3, 130
_SHOWN_OF_A_KIND = 3


def say(text: str, colour: str | None = None) -> None:
    """Status goes to standard error, so that standard output holds results alone."""
    typer.secho(text, fg=colour, err=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)


def _bar(items: Iterable[Any], total: int, label: str) -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, TimeRemainingColumn(elapsed_when_finished=True), console=Console(stderr=True)
    ) as bars:
        yield from bars.track(items, total=total, description=label)


def install() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Piped output on Windows has a narrow encoding, and a class may be named in any script.
        sys.stdout.reconfigure(errors="backslashreplace")
    progress.display.set(_bar)
    progress.log.handlers = [_Messages()]
    progress.log.setLevel(logging.INFO)
    progress.log.propagate = False


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. Finished work is kept, and the same command goes on from here.", "yellow")
        raise typer.Exit(INTERRUPTED) from None


def finish(findings: Iterable[Finding], result: str = "") -> None:
    """Print the findings, the gravest last, and the result. Exit with status 3 if cases were left out."""
    findings = list(findings)
    for severity, colour in (("note", None), ("warning", "yellow")):
        kinds: dict[str, list[Finding]] = defaultdict(list)
        for finding in (finding for finding in findings if finding.severity == severity):
            kinds[finding.kind if finding.case else str(finding)].append(finding)
        for same in kinds.values():
            for finding in same[:_SHOWN_OF_A_KIND]:
                say(f"{severity.capitalize()}. {finding}", colour)
            if len(same) > _SHOWN_OF_A_KIND:
                say(f"... and {len(same) - _SHOWN_OF_A_KIND:,} more like that.", colour)
    for finding in (finding for finding in findings if finding.severity == "error"):
        say(f"{'Left out' if finding.case else 'Error'}. {finding}", "red")
    if result:
        typer.echo(f"\n{result}" if findings else result)
    if any(finding.leaves_case_out for finding in findings):
        raise typer.Exit(CASES_LEFT_OUT)
