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
    method: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="auto, pca-otsu, or a file from train-segmenter.")
    ] = "auto",
    stages: Annotated[
        bool, typer.Option("--stages", metavar=options.FLAG, help="Also draw each step, in DIR/stages.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", metavar=options.FLAG, help="Replace masks that you edited.")
    ] = False,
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


def train_segmenter(
    cohort: Annotated[Path, typer.Argument(metavar="COHORT", help="A table of photographs with masks.")],
    out: options.OutFile,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", metavar=options.FLAG, help="Replace the file.")
    ] = False,
    id: options.Id = None,
    group: options.Group = None,
    image: options.ImagePath = None,
    mask: options.MaskPath = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
) -> None:
    """Learn a segmenter from your own masks, for use as --method FILE or --segmenter FILE."""
    from lesionlab.study import train_segmenter as job

    result = job.train_segmenter(
        cohort,
        out,
        id=id,
        group=group,
        image=image,
        mask=mask,
        epochs=epochs,
        seed=seed or 0,
        overwrite=overwrite,
        jobs=jobs,
    )
    say(f"Wrote {out}, trained on {result.trained_on:,} photographs.")
    typer.echo(f"On {result.held_out['id'].nunique():,} photographs that it never saw:")
    for name, scores in result.summary().iterrows():
        typer.echo(f"  {name}: Dice {scores['dice']:.3f}, border distance {scores['border_mean']:.1f} pixels")
    finish(result.findings)
