"""The `demo` job: a whole study on a small synthetic cohort."""

from __future__ import annotations

from pathlib import Path

from lesionlab.core.progress import log
from lesionlab.study.output import refuse_occupied
from lesionlab.study.run import run
from lesionlab.study.run_folder import RunFolder
from lesionlab.study.synthetic import write_cohort

_DATA = "synthetic-data"


def demo(out: str | Path = "demo", *, jobs: int | None = None) -> RunFolder:
    """Write a synthetic cohort to `out/synthetic-data`, unless it is there, and run a study in `out`."""
    table = Path(out) / _DATA / "cohort.csv"
    if not table.is_file():
        refuse_occupied(Path(out), ["report.html", "run.json"])
        write_cohort(table.parent)
    log.info("The synthetic cohort is %s. Lay out your own table like it.", table)
    return run(
        table, out, jobs=jobs, models="auto,logistic", clinical="age", title="Demo study on synthetic scans"
    )
