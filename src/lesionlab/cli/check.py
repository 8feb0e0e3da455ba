"""`lesionlab check`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from lesionlab.cli import options as opt
from lesionlab.cli.console import REFUSED, finish


@opt.also(jobs=opt.Jobs, settings=opt.Settings, **opt.TABLE)
def check(
    cohort: Annotated[Path, typer.Argument(metavar="COHORT", help="A table of cases.")],
    out: opt.OutFolder,
    **options: Any,
) -> None:
    """Read everything, list every problem at once, and draw each mask on its image."""
    from lesionlab.study import check as job

    checked = job.check(cohort, out, **options)
    try:
        finish(
            checked.findings, f"{checked.usable:,} of {checked.rows:,} cases can be used. Open {checked.page}"
        )
    finally:
        if checked.would_be_refused:
            raise typer.Exit(REFUSED)
