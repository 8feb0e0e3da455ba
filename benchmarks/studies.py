"""What the default run achieves on public cohorts, and what each of its checks costs.

Usage: python benchmarks/studies.py [brain] [cost] [coverage]
"""

from __future__ import annotations

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import DATA, print_table

import lesionlab as ll

BRAIN = DATA / "brain-mri" / "cohort.csv"
HAM = DATA / "ham10000" / "metadata.csv"
HAM_OPTIONS = {
    "id": "image_id",
    "label": "dx",
    "group": "lesion_id",
    "site": "dataset",
    "image": "images/{image_id}.jpg",
    "mask": "masks/{image_id}_segmentation.png",
}


def brain(scratch: Path) -> None:
    rows = []
    for seed in range(3):
        found = ll.run(BRAIN, scratch / "brain", seed=seed, checks=False).models["auto"]
        sets = found["prediction_sets"]
        figures = [
            found["auc"],
            found["accuracy"],
            found["by_group"]["accuracy"],
            found["calibration"]["ece"],
        ]
        rows.append([*figures, *sets["coverage"].values(), sets["mean_size"]])
    covered = [f"Sets hold {name}" for name in sets["coverage"]]
    headings = ["Seed", "AUC", "Accuracy", "By patient", "ECE", *covered, "Set size"]
    named = zip([0, 1, 2, "Mean"], [*rows, np.mean(rows, axis=0)], strict=True)
    print_table(headings, [[name, *(f"{value:.3f}" for value in row)] for name, row in named])


def cost(scratch: Path) -> None:
    """Each optional step is timed as a whole run on cached features, against the same run without it."""
    columns = {}
    for name, table, options in (
        ("brain-mri", BRAIN, {}),
        ("ham10000", HAM, HAM_OPTIONS | {"clinical": "age,sex"}),
    ):
        seconds: dict[str, float | str] = {}

        def timed(**more: object) -> float:
            started = time.perf_counter()
            ll.run(table, scratch / f"cost-{name}", **options, **more)  # noqa: B023
            return time.perf_counter() - started

        seconds["The whole default run"] = timed()
        run = ll.RunFolder(scratch / f"cost-{name}")
        seconds |= {
            f"Check: {key.replace('_', ' ')}": each for key, each in run["confounders"]["seconds"].items()
        }
        seconds |= _uncertainty_cost(run)
        plain = timed(seed=1, checks=False)
        steps = {"--redundancy 0.9": {"redundancy": 0.9}, "--stability 0.75": {"stability": 0.75}}
        for label, step in (steps | ({"--combat": {"combat": True}} if options else {})).items():
            seconds[label] = f"{timed(seed=1, checks=False, **step) - plain:+.1f}"
        columns[name] = seconds
    frame = pd.DataFrame(columns).fillna("-")
    print_table(["Seconds", *frame.columns], list(frame.itertuples()))


def _uncertainty_cost(run: ll.RunFolder) -> dict[str, float]:
    from lesionlab.evaluation.explanation import learn_reference
    from lesionlab.evaluation.scores import Predictions
    from lesionlab.evaluation.uncertainty import calibration_summary
    from lesionlab.io.cohort import read_cohort
    from lesionlab.stats.conformal import class_cut_offs
    from lesionlab.study.feature_table import to_dataset

    held_out = Predictions.from_frame(run.predictions().query("model == 'auto'"), run.classes)
    dataset, model = (
        to_dataset(
            read_cohort(
                run.folder / "features.csv",
                run.settings.table.model_copy(update={"image": None, "mask": None}),
            )
        ),
        run.model(),
    )
    started = time.perf_counter()
    calibration_summary(held_out)
    for _ in range(6):
        class_cut_offs(held_out.truth, held_out.probabilities, held_out.groups, 0.9)
    middle = time.perf_counter()
    learn_reference(model, dataset)
    return {"Calibration and sets": middle - started, "Novelty and clusters": time.perf_counter() - middle}


def coverage(_: Path, studies: int = 200) -> None:
    """Synthetic studies through the nested validation.

    The truth is the saved model's AUC on 4,000 new cases.
    """
    from joblib import Parallel, delayed

    rows = []
    for patients, signal in ((60, 0.6), (60, 1.2), (120, 0.6)):
        found = np.array(Parallel(-1)(delayed(_study)(patients, signal, seed) for seed in range(studies)))
        truth, low, high = found.T
        rows.append(
            [patients, f"{truth.mean():.2f}", studies, f"{np.mean((low <= truth) & (truth <= high)):.1%}"]
        )
    print_table(["Patients", "Mean true AUC", "Studies", "Interval covers it"], rows)


def _study(patients: int, signal: float, seed: int) -> tuple[float, float, float]:
    from lesionlab.core.dataset import Dataset
    from lesionlab.evaluation.arms import Arm, ModelOptions
    from lesionlab.evaluation.fold import fit_fold
    from lesionlab.evaluation.scores import auc_estimate
    from lesionlab.stats.metrics import class_aucs
    from lesionlab.stats.splits import make_split_plan

    generator = np.random.default_rng(seed)

    def draw(count: int) -> tuple[Dataset, np.ndarray]:
        groups = np.repeat(np.arange(count), generator.integers(1, 6, count))
        values = np.sqrt(0.7) * generator.normal(size=(count, 20))[groups]
        values += np.sqrt(0.3) * generator.normal(size=values.shape)
        values[:, :3] += signal * (groups % 2)[:, None]
        table = pd.DataFrame(values).add_prefix("f")
        return Dataset(table, {"radiomics": tuple(table)}, np.arange(len(groups)), groups), groups % 2

    (dataset, y), (new, new_y) = draw(patients), draw(1333)
    plan, _ = make_split_plan(y, dataset.groups, seed=seed)
    arm, held_out = Arm("auto", "auto", ("radiomics",)), np.empty((len(y), 2))
    for fold in (*plan.folds, plan.final):
        fitted = fit_fold(dataset, y, fold, arm, ModelOptions(), n_classes=2, positive=1, seed=seed)
        held_out[fold.test] = fitted.probabilities
    _, low, high = auc_estimate(y, held_out, dataset.groups, seed, cross_validated=True)
    return float(class_aucs(new_y, fitted.model.predict_proba(new)).mean()), low, high


if __name__ == "__main__":
    parts = {part.__name__: part for part in (brain, cost, coverage)}
    with TemporaryDirectory() as folder:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](Path(folder))
