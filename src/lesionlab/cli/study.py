"""`lesionlab demo`, `extract`, `run`, `predict` and `score`.

The options carry the names that the Python functions take, so each command hands its own on as they are.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lesionlab.cli import options as opt
from lesionlab.cli.console import finish, resumable
from lesionlab.core.text import counted

if TYPE_CHECKING:
    from lesionlab.study.run_folder import Results


def demo(out: opt.OutFolder = Path("demo"), jobs: opt.Jobs = None) -> None:
    """Make a small synthetic cohort, and run a study on it."""
    from lesionlab.study import demo as job

    _show(job.demo(out, jobs=jobs))


@opt.also(**opt.WORKERS, **opt.FEATURES, **opt.TABLE)
def extract(
    out: opt.OutFile,
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[COHORT]", help="With no table, --image and --mask give one case."),
    ] = None,
    **options: Any,
) -> None:
    """Measure every case, and write a feature table."""
    from lesionlab.study.extract import extract_with_findings

    with resumable():
        table, findings = extract_with_findings(source, out, **options)
    finish(findings, f"Wrote {counted(len(table), 'row')} and {table.shape[1]:,} columns to {out}")


@opt.also(**opt.WORKERS, **opt.MODELS, **opt.REVIEW, **opt.FEATURES, positive=opt.Positive, **opt.TABLE)
def run(
    source: Annotated[
        Path,
        typer.Argument(metavar="COHORT|FEATURES|STUDY.toml", help="A table of cases, or a study's settings."),
    ],
    out: opt.OutFolder,
    overwrite: opt.Overwrite = False,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The report's title.", show_default=False)
    ] = None,
    **options: Any,
) -> None:
    """The main job: measure, validate, fit and report. The same command resumes an interrupted run."""
    from lesionlab.study.run import run_quietly

    with resumable():
        results = run_quietly(source, out, overwrite=overwrite, title=title, **options)
    _show(results)


@opt.also(**opt.WORKERS, **opt.COLUMNS, **opt.PATHS, **opt.WITHIN_FILES)
def predict(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="The folder that `run` wrote.")],
    out: opt.OutFile,
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[COHORT|FEATURES]", help="With no table, --image and --mask give one case."),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the run's first.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", metavar=opt.FLAG, help="Add the features that drove each answer.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where labelled cases' report goes. By default, beside FILE."),
    ] = None,
    **options: Any,
) -> None:
    """Apply a run's model to new cases, with that run's settings."""
    from lesionlab.study.predict import predict_with_findings

    with resumable():
        table, findings = predict_with_findings(
            run, source, out, model=model, explain=explain, report=report, **options
        )
    finish(findings, f"Wrote {counted(len(table), 'prediction')} to {out}")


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
