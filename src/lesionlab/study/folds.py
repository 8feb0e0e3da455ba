"""Schedules and caches the folds of every arm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property, partial
from importlib.metadata import version
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.core.dataset import Dataset, Fold, SplitPlan
from lesionlab.core.errors import Finding
from lesionlab.core.progress import log
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.estimate import describe_wait, estimate_seconds
from lesionlab.evaluation.families import warm_up
from lesionlab.evaluation.fold import FoldResult, fit_fold
from lesionlab.evaluation.uncertainty import set_names
from lesionlab.models.store import from_state, to_state
from lesionlab.stats.conformal import class_cut_offs, prediction_sets
from lesionlab.study.cache import Cache, Codec, Record, code_digest, digest, frame_digest
from lesionlab.study.workers import workers_for

_FITTING_CODE = ("core", "curves", "stats", "models", "evaluation", "study")


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be learnt. `y` numbers the cases' `classes`; `pixels_digest` stands for a CNN's input."""

    dataset: Dataset
    y: np.ndarray
    classes: tuple[str, ...]
    positive: str
    plan: SplitPlan
    options: ModelOptions
    seed: int
    pixels_digest: str = ""

    @property
    def positive_number(self) -> int | None:
        return self.classes.index(self.positive) if len(self.classes) == 2 else None

    @cached_property
    def digest(self) -> str:
        """Stands for all that a fit depends on, but for its arm and its rows."""
        dataset = self.dataset
        return digest(
            code_digest(*_FITTING_CODE),
            [version(name) for name in ("numpy", "scikit-learn")],
            [frame_digest(table) for table in (dataset.table, *dataset.repeats)],
            [
                array.tolist()
                for array in (dataset.ids, dataset.groups, self.y, dataset.sites)
                if array is not None
            ],
            (dataset.blocks, self.classes, self.positive, self.options.model_dump(), self.seed),
        )

    def cut_offs(self, fold: Fold, fitted: FoldResult, coverage: float) -> list[float]:
        """For the prediction sets of a fold's model, from its training cases alone."""
        groups = self.dataset.groups[fold.train]
        return class_cut_offs(self.y[fold.train], fitted.inner_probabilities, groups, coverage)


@dataclass(frozen=True, eq=False)
class ArmResult:
    """`folds` follows the plan's. `final` is the model to keep."""

    arm: Arm
    folds: tuple[FoldResult, ...]
    final: FoldResult


def fit_arms(
    problem: Problem, arms: Sequence[Arm], *, cache: Cache, jobs: int | None, label: str = "Validating"
) -> list[ArmResult]:
    plan = problem.plan
    folds = list(dict.fromkeys([*plan.folds, plan.final]))
    tasks = [(arm, fold) for arm in arms for fold in folds]

    def key(task: tuple[Arm, Fold]) -> str:
        arm, fold = task
        rows = [part.tolist() for part in (fold.train, fold.test, *(held_out for _, held_out in fold.inner))]
        pixels = problem.pixels_digest if arm.model == "cnn" else ""
        return digest(problem.digest, arm.model, arm.blocks, fold.repeat, fold.number, rows, pixels)

    def before(remaining: Sequence[tuple[Arm, Fold]]) -> None:
        unfinished = list(dict.fromkeys(arm for arm, _ in remaining))
        if wait := describe_wait(problem.dataset, plan, unfinished, problem.options, jobs=jobs):
            log.info(wait)
        for arm in unfinished:
            warm_up(arm)

    seconds = sum(estimate_seconds(problem.dataset, plan, arms, problem.options, jobs=1).values())
    fit, workers = partial(_fit, problem), workers_for(seconds, jobs)
    results = cache.run(fit, tasks, key=key, codec=_CODEC, jobs=workers, label=label, before=before)
    done = dict(zip(tasks, results, strict=True))
    return [
        ArmResult(arm, tuple(done[arm, fold] for fold in plan.folds), done[arm, plan.final]) for arm in arms
    ]


def _fit(problem: Problem, task: tuple[Arm, Fold]) -> FoldResult:
    arm, fold = task
    # Between classes of about one size, a fold's own commonest is the rarer in its test rows. A baseline
    # that did worse than chance would flatter every model, so all folds give one answer.
    commonest = int(np.bincount(problem.y[problem.plan.final.train]).argmax())
    return fit_fold(
        problem.dataset,
        problem.y,
        fold,
        arm,
        problem.options,
        n_classes=len(problem.classes),
        positive=problem.positive_number,
        seed=problem.seed,
        chosen={"commonest": commonest} if arm.model == "naive" else None,
    )


def held_out_predictions(problem: Problem, results: Sequence[ArmResult], coverage: float) -> pd.DataFrame:
    """The rows of predictions.csv, in the table's order. Repeats and folds count from 1."""
    frames = []
    for result in results:
        pairs = zip(problem.plan.folds, result.folds, strict=True)
        rows = pd.concat(_fold_rows(problem, result.arm, fold, fitted, coverage) for fold, fitted in pairs)
        frames.append(rows.sort_index(kind="stable").sort_values("repeat", kind="stable"))
    return pd.concat(frames, ignore_index=True)


def _fold_rows(problem: Problem, arm: Arm, fold: Fold, fitted: FoldResult, coverage: float) -> pd.DataFrame:
    names = np.array(problem.classes)
    members = prediction_sets(
        fitted.probabilities, problem.cut_offs(fold, fitted, coverage), fitted.predicted
    )
    columns = {
        "id": problem.dataset.ids[fold.test],
        "group": problem.dataset.groups[fold.test],
        "model": arm.name,
        "repeat": fold.repeat + 1,
        "fold": fold.number + 1,
        "label": names[problem.y[fold.test]],
        "predicted": names[fitted.predicted],
        **{f"p_{name}": column for name, column in zip(names, fitted.probabilities.T, strict=True)},
        "prediction_set": set_names(members, problem.classes),
    }
    return pd.DataFrame(columns, index=fold.test)


def _encode(result: FoldResult) -> Record:
    values = {field.name: getattr(result, field.name) for field in fields(result)}
    facts = {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}
    facts["model"], arrays = to_state(result.model)
    facts["findings"] = [asdict(finding) for finding in result.findings]
    facts["trials"] = (
        None if result.trials is None else result.trials.to_json(orient="split", double_precision=15)
    )
    return facts, arrays | {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _decode(facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> FoldResult:
    rebuilt: dict[str, Any] = {name: array for name, array in arrays.items() if "/" not in name}
    rebuilt["model"] = from_state(facts["model"], arrays)
    rebuilt["selected"] = tuple(facts["selected"])
    rebuilt["findings"] = tuple(Finding(**finding) for finding in facts["findings"])
    rebuilt["trials"] = facts["trials"] and pd.read_json(
        StringIO(facts["trials"]), orient="split", dtype=False
    )
    return FoldResult(**facts | rebuilt)


_CODEC = Codec(_encode, _decode)
