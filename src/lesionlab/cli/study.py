"""`lesionlab demo`, `extract`, `run`, `predict` and `score`.

The options carry the names that the Python functions take, so each command hands its own on as they are.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lesionlab.cli import options as opt
from lesionlab.cli.console import INTERRUPTED, finish, say

if TYPE_CHECKING:
    from lesionlab.study.run_folder import Results


def demo(out: opt.OutFolder = Path("demo"), jobs: opt.Jobs = None) -> None:
    """Make a small synthetic cohort, and run a study on it."""
    from lesionlab.study import demo as job

    _show(job.demo(out, jobs=jobs))


def extract(
    out: opt.OutFile,
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[COHORT]", help="With no table, --image and --mask give one case."),
    ] = None,
    jobs: opt.Jobs = None,
    scheduler: opt.Scheduler = None,
    preset: opt.Preset = None,
    settings: opt.Settings = None,
    features: opt.Features = None,
    modality: opt.Modality = None,
    segmenter: opt.Segmenter = None,
    embedding_model: opt.EmbeddingModel = None,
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
    """Measure every case, and write a feature table."""
    arguments = dict(locals())
    from lesionlab.study.extract import extract_with_findings

    table, findings = extract_with_findings(**arguments)
    finish(findings, f"Wrote {len(table):,} rows and {table.shape[1]:,} columns to {out}")


def run(
    source: Annotated[
        Path,
        typer.Argument(metavar="COHORT|FEATURES|STUDY.toml", help="A table of cases, or a study's settings."),
    ],
    out: opt.OutFolder,
    jobs: opt.Jobs = None,
    scheduler: opt.Scheduler = None,
    overwrite: opt.Overwrite = False,
    title: Annotated[str | None, typer.Option(help="The report's title.", show_default=False)] = None,
    models: opt.Models = None,
    folds: opt.Folds = None,
    repeats: opt.Repeats = None,
    trials: opt.Trials = None,
    search: opt.Search = None,
    epochs: opt.Epochs = None,
    cnn_size: opt.CnnSize = None,
    seed: opt.Seed = None,
    sensitivity: opt.Sensitivity = None,
    coverage: opt.Coverage = None,
    stability: opt.Stability = None,
    second_mask: opt.SecondMask = None,
    redundancy: opt.Redundancy = None,
    combat: opt.Combat = None,
    combat_reference: opt.CombatReference = None,
    checks: opt.Checks = None,
    preset: opt.Preset = None,
    settings: opt.Settings = None,
    features: opt.Features = None,
    modality: opt.Modality = None,
    segmenter: opt.Segmenter = None,
    embedding_model: opt.EmbeddingModel = None,
    id: opt.Id = None,
    label: opt.Label = None,
    group: opt.Group = None,
    site: opt.Site = None,
    clinical: opt.Clinical = None,
    classes: opt.Classes = None,
    positive: opt.Positive = None,
    image: opt.ImagePath = None,
    mask: opt.MaskPath = None,
    series: opt.Series = None,
    volume: opt.Volume = None,
    segment: opt.Segment = None,
    spacing: opt.Spacing = None,
) -> None:
    """The main job: measure, validate, fit and report. The same command resumes an interrupted run."""
    arguments = dict(locals())
    from lesionlab.study.run import run_quietly

    try:
        results = run_quietly(**arguments)
    except KeyboardInterrupt:
        say("Stopped. Finished work is kept, and the same command goes on from here.", "yellow")
        raise typer.Exit(INTERRUPTED) from None
    _show(results)


def predict(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="The folder that `run` wrote.")],
    out: opt.OutFile,
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[COHORT|FEATURES]", help="With no table, --image and --mask give one case."),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the run's first.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the features that drove each answer.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where labelled cases' report goes. By default, beside FILE."),
    ] = None,
    jobs: opt.Jobs = None,
    scheduler: opt.Scheduler = None,
    id: opt.Id = None,
    label: opt.Label = None,
    group: opt.Group = None,
    site: opt.Site = None,
    classes: opt.Classes = None,
    image: opt.ImagePath = None,
    mask: opt.MaskPath = None,
    series: opt.Series = None,
    volume: opt.Volume = None,
    segment: opt.Segment = None,
    spacing: opt.Spacing = None,
) -> None:
    """Apply a run's model to new cases, with that run's settings."""
    arguments = dict(locals())
    from lesionlab.study.predict import predict_with_findings

    table, findings = predict_with_findings(**arguments)
    finish(findings, f"Wrote {len(table):,} predictions to {out}")


def score(
    predictions: Annotated[Path, typer.Argument(help="A table with `label` and `predicted`.")],
    out: opt.OutFolder,
    overwrite: opt.Overwrite = False,
    label: opt.Label = None,
    group: opt.Group = None,
    positive: opt.Positive = None,
    seed: opt.Seed = 0,
) -> None:
    """Give metrics and a report for predictions that were made anywhere."""
    arguments = dict(locals())
    from lesionlab.study import score as job

    _show(job.score(**arguments))


def _show(results: Results) -> None:
    finish(results.findings, f"{results!r}\n\nOpen the report in a browser: {results.report}")
