"""Wall time of every command and of its Python twin, on a small and a large input.

Usage: python benchmarks/commands.py [small] [large]
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from common import DATA, print_table

import lesionlab as ll

Job = tuple[str, list[object], Callable[[Path], object]]
SIZES = {"small": (60, 20), "large": (938, 500)}


def jobs(folder: Path, scans: int, photographs: int) -> Iterator[Job]:
    """Each is a name, a command's arguments before -o, and the same in Python.

    Later ones use `folder/run`.
    """
    table = pd.read_csv(DATA / "brain-mri" / "cohort.csv").sample(scans, random_state=0)
    table[["image", "mask"]] = table[["image", "mask"]].map(lambda name: DATA / "brain-mri" / name)
    cohort, run, pictures = folder / "cohort.csv", folder / "run", folder / "photographs"
    table.to_csv(cohort, index=False)
    pictures.mkdir()
    for path in sorted((DATA / "ham10000" / "images").iterdir())[:photographs]:
        shutil.copy(path, pictures)
    image, mask = table.iloc[0][["image", "mask"]]
    features, predictions = run / "features.csv", run / "predictions.csv"
    ll.run(cohort, run)
    yield "run", ["run", cohort], lambda out: ll.run(cohort, out)
    yield "run, on a feature table", ["run", features], lambda out: ll.run(features, out)
    yield (
        "run, with the searches",
        ["run", features, "--models", "forest,logistic"],
        lambda out: ll.run(features, out, models="forest,logistic"),
    )
    yield "extract.csv", ["extract", cohort], lambda out: ll.extract(cohort, out)
    yield "check", ["check", cohort], lambda out: ll.check(cohort, out)
    yield (
        "predict one case.csv",
        ["predict", run, "--image", image, "--mask", mask],
        lambda out: ll.predict(run, out=out, image=image, mask=mask),
    )
    yield "predict, with a report.csv", ["predict", run, cohort], lambda out: ll.predict(run, cohort, out)
    yield "score", ["score", predictions], lambda out: ll.score(predictions, out)
    yield (
        "readers create",
        ["readers", "create", run, "--readers", "3", "--cases", scans // 10],
        lambda out: ll.create_reader_study(run, out, readers=3, cases=scans // 10),
    )
    yield "draft photographs.csv", ["draft", pictures], lambda out: ll.draft(pictures, out)
    yield "segment photographs", ["segment", pictures], lambda out: ll.segment(pictures, out)
    for sets in ("radiomics", "outline", "colour"):
        yield (
            f"extract photographs, {sets}.csv",
            ["extract", pictures, "--features", sets],
            lambda out, sets=sets: ll.extract(pictures, out, features=sets),
        )


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command(*arguments: object) -> float:
    def work() -> None:
        done = subprocess.run([sys.executable, "-m", "lesionlab", *map(str, arguments)], capture_output=True)
        assert done.returncode in (0, 3), done.stderr.decode()

    return seconds(work)


def measure(folder: Path, size: str) -> dict[str, tuple[float, float]]:
    found = {"--help": (command("--help"), float("nan"))}
    for label, arguments, twin in jobs(folder, *SIZES[size]):
        name, ours, theirs = (
            label.removesuffix(".csv"),
            folder / f"command {label}",
            folder / f"python {label}",
        )
        found[name] = command(*arguments, "-o", ours), seconds(lambda: twin(theirs))  # noqa: B023
        if name == "run":
            found["run again, unchanged"] = command(*arguments, "-o", ours), seconds(lambda: twin(theirs))  # noqa: B023
    return found


if __name__ == "__main__":
    columns = {}
    for size in sys.argv[1:] or SIZES:
        with TemporaryDirectory() as folder:
            found = measure(Path(folder), size)
        for place, way in enumerate(("command", "Python")):
            columns[f"{size.capitalize()}, {way}"] = {
                name: f"{pair[place]:.2f}".replace("nan", "-") for name, pair in found.items()
            }
    print_table(["Seconds", *columns], list(pd.DataFrame(columns).itertuples()))
