"""`lesionlab map`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lesionlab.cli import options
from lesionlab.cli.console import finish

_FEATURES_HELP = "Families or features, such as ngtdm,glcm_contrast. By default, firstorder,glcm."


def map_features(
    image: Annotated[Path, typer.Option(help="The scan or picture.", metavar="PATH")],
    mask: Annotated[Path, typer.Option(help="The lesion's mask.", metavar="PATH")],
    out: options.OutFolder,
    features: Annotated[str | None, typer.Option(help=_FEATURES_HELP, metavar="NAMES")] = None,
    radius: Annotated[
        int | None, typer.Option(help="The window's reach in voxels. By default, 1.", metavar="N")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="By default, native.", metavar="NAME")] = None,
    settings: options.Settings = None,
    modality: options.Modality = None,
    series: options.Series = None,
    volume: options.Volume = None,
    segment: options.Segment = None,
    spacing: options.Spacing = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", metavar=options.FLAG, help="Replace maps that are there.")
    ] = False,
) -> None:
    """Write voxel-wise feature maps of one lesion, on its image's grid, and a preview picture."""
    arguments = dict(locals())
    from lesionlab.study import maps as job

    maps = job.map_features(**arguments)
    finish(maps.findings, f"Maps written: {len(maps.names):,}. See them in {out / job.PREVIEW}")
