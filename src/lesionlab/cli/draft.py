"""`lesionlab draft`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lesionlab.cli import options as opt
from lesionlab.cli.console import finish


def draft(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder of scans or photographs.")],
    out: opt.OutFile,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="SHEET", help="Your own sheet of diagnoses, to join.", show_default=False),
    ] = None,
    id: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The sheet's column of patient numbers or file names.", show_default=False
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The sheet's column of diagnoses.", show_default=False),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", metavar=opt.FLAG, help="Replace a table that is already there.")
    ] = False,
) -> None:
    """Draft the cohort table from a folder, and join your own sheet to it."""
    arguments = dict(locals())
    from lesionlab.study.draft import draft_with_findings

    table, findings = draft_with_findings(**arguments)
    finish(
        findings, f'Wrote {len(table):,} cases to {out}. Look it over, then: lesionlab check "{out}" -o check'
    )
