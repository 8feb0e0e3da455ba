"""One outer fold of nested validation: search, refit, and only then look at the test rows."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from lesionlab.core.dataset import Dataset, Fold
from lesionlab.core.errors import Finding
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.cost import measure_cost
from lesionlab.evaluation.decision import balanced_threshold, decide
from lesionlab.evaluation.families import FAMILIES, warm_up
from lesionlab.evaluation.inputs import fit_input
from lesionlab.evaluation.nets import divergence
from lesionlab.evaluation.search import InnerSplit, Settings, Task
from lesionlab.models.calibrator import Calibrator
from lesionlab.models.pipeline import Model, TableInput
from lesionlab.stats.conformal import cut_off

MOST_USED = 10
_DOUBT = 0.005


@dataclass(frozen=True, eq=False)
class FoldResult:
    """`inner_probabilities` are out-of-fold, for the fold's training rows; `probabilities` and `predicted`
    are for its test rows.

    `selected` names the features kept, best first, or the most used where the model keeps all. `trials` has
    a row for each setting that was tried. `fit_seconds` covers the search and the last fit, and
    `refit_seconds` that fit alone. `input_size` counts the numbers that describe one case.
    """

    model: Model
    chosen: Settings
    threshold: float | None
    inner_probabilities: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    selected: tuple[str, ...]
    fit_seconds: float
    peak_memory_mb: float
    input_size: int
    findings: tuple[Finding, ...] = ()
    refit_seconds: float = 0.0
    trials: pd.DataFrame | None = None


def fit_fold(
    dataset: Dataset,
    y: np.ndarray,
    fold: Fold,
    arm: Arm,
    options: ModelOptions,
    *,
    n_classes: int,
    positive: int | None,
    seed: int,
    chosen: Settings | None = None,
) -> FoldResult:
    """Fit `arm` to the fold's training rows and predict its test rows. `y` holds class numbers.

    Given an earlier result's `chosen`, it tries those settings alone. It uses one thread, so its result
    does not depend on how many folds run at once.
    """
    train, labels = dataset.take(fold.train), np.asarray(y)[fold.train]
    seed = int(np.random.SeedSequence([seed, fold.repeat, fold.number]).generate_state(1)[0])
    family = FAMILIES[arm.model]
    warm_up(arm)
    with threadpool_limits(1):
        with measure_cost() as cost:
            source, training = fit_input(train, labels, arm, options)
            splits = [_inner_split(train, labels, rows, arm, options) for rows in fold.inner]
            task = Task(training, splits, options, n_classes, positive, seed)
            found = family.search(task, chosen)
            searched = time.perf_counter()
            model = Model(source, *family.fit(found.chosen, training, options, seed), n_classes)
            refit_seconds = time.perf_counter() - searched
        inner = found.probabilities
        if options.calibrates(arm.model):
            # With no doubt added, a logistic model's calibration folds into its formula.
            calibrator = Calibrator.learn(
                inner, labels, train.groups, 0 if arm.model == "logistic" else _DOUBT
            )
            model, inner = replace(model, calibrator=calibrator), calibrator(inner)
        probabilities = model.predict_proba(dataset.take(fold.test))
    threshold = _threshold(labels, train.groups, inner, arm, options, positive)
    return FoldResult(
        model=model,
        chosen=found.chosen,
        threshold=threshold,
        inner_probabilities=inner,
        probabilities=probabilities,
        predicted=decide(probabilities, threshold, positive),
        selected=_selected(model),
        fit_seconds=cost.seconds,
        peak_memory_mb=cost.memory_mb,
        input_size=0 if arm.model == "naive" else math.prod(training.values.shape[1:]),
        findings=(*found.findings, *divergence(model, arm)),
        refit_seconds=refit_seconds,
        trials=found.trials,
    )


def refit(
    train: Dataset,
    y: np.ndarray,
    arm: Arm,
    options: ModelOptions,
    chosen: Settings,
    *,
    n_classes: int,
    seed: int,
) -> Model:
    """One fit of settings chosen earlier to all of `train`, with no inner folds. `y` may lack a class."""
    with threadpool_limits(1):
        source, training = fit_input(train, y, arm, options)
        return Model(source, *FAMILIES[arm.model].fit(chosen, training, options, seed), n_classes)


def _inner_split(
    train: Dataset, y: np.ndarray, rows: tuple[np.ndarray, np.ndarray], arm: Arm, options: ModelOptions
) -> InnerSplit:
    learn, held_out = rows
    source, training = fit_input(train.take(learn), y[learn], arm, options)
    return InnerSplit(training, source.read(train.take(held_out)), held_out)


def _threshold(
    y: np.ndarray,
    groups: np.ndarray,
    probabilities: np.ndarray,
    arm: Arm,
    options: ModelOptions,
    positive: int | None,
) -> float | None:
    if positive is None or probabilities.shape[1] != 2 or arm.model == "naive":
        return None
    if options.sensitivity is not None:
        chances = probabilities[y == positive, positive]
        return cut_off(chances, groups[y == positive], options.sensitivity) or float(chances.min())
    if options.threshold == "balanced":
        return balanced_threshold(y == positive, probabilities[:, positive])
    return options.threshold


def _selected(model: Model) -> tuple[str, ...]:
    if not isinstance(model.input, TableInput) or not hasattr(model.classifier, "feature_importances_"):
        return ()
    columns, use = model.kept_columns, model.classifier.feature_importances_
    if not model.steps:
        order = np.argsort(-use, kind="stable")[:MOST_USED]
        columns, use = columns[order], use[order]
    return tuple(model.input.names[column] for column in columns[use > 0])
