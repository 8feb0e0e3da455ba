"""`lesionlab check`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lesionlab.cli import options as opt
from lesionlab.cli.console import REFUSED, finish


def check(
    cohort: Annotated[Path, typer.Argument(metavar="COHORT", help="A table of cases.")],
    out: opt.OutFolder,
    jobs: opt.Jobs = None,
    settings: opt.Settings = None,
    id: opt.Id = None,
    label: opt.Label = None,
    group: opt.Group = None,
    site: opt.Site = None,
    clinical: opt.Clinical = None,
    classes: opt.Classes = None,
    image: opt.ImagePath = None,
    mask: opt.MaskPath = None,
    series: opt.Series = None,
    volume: opt.Volume = None,
    segment: opt.Segment = None,
    spacing: opt.Spacing = None,
) -> None:
    """Read everything, list every problem at once, and draw each mask on its image."""
    arguments = dict(locals())
    from lesionlab.study import check as job

    checked = job.check(**arguments)
    try:
        finish(
            checked.findings, f"{checked.usable:,} of {checked.rows:,} cases can be used. Open {checked.page}"
        )
    finally:
        if checked.would_be_refused:
            raise typer.Exit(REFUSED)
