"""`lesionlab segment` and `lesionlab train-segmenter`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lesionlab.cli import options
from lesionlab.cli.console import finish, say


def segment(
    source: Annotated[Path, typer.Argument(metavar="COHORT|FOLDER", help="A cohort table, or photographs.")],
    out: options.OutFolder,
    method: Annotated[str, typer.Option(help="auto, pca-otsu, or a file from train-segmenter.")] = "auto",
    stages: Annotated[bool, typer.Option("--stages", help="Also draw each step, in DIR/stages.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace masks that you edited.")] = False,
    id: options.Id = None,
    image: options.ImagePath = None,
    jobs: options.Jobs = None,
) -> None:
    """Make a mask for each photograph, and a contact sheet on which to check them."""
    from lesionlab.study import segment as job

    result = job.segment(
        source, out, method=method, id=id, image=image, stages=stages, overwrite=overwrite, jobs=jobs
    )
    made = (result.masks["origin"] != "failed").sum()
    say(f"{made:,} of {len(result.masks):,} photographs have a mask. Check them on {result.sheet}")
    finish(result.findings)
