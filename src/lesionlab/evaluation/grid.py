"""The parotid paper's grid search, with the work that candidates share done once.

A plain search fits z-scores, the F-test and a classifier for every candidate in every inner fold. Here a
fold has one set of z-scores, F-scores and bins; penalties follow a path; and one full forest answers for
all the smaller and shallower ones. The results are the same.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.evaluation.arms import ModelOptions
from lesionlab.evaluation.search import (
    Found,
    InnerSplit,
    Settings,
    Task,
    Training,
    out_of_fold,
    score_candidates,
)
from lesionlab.models.base import Classifier, softmax
from lesionlab.models.forest import BINS, ForestClassifier, shares
from lesionlab.models.linear import LogisticClassifier, logistic_path
from lesionlab.models.scaling import Standardiser
from lesionlab.models.selection import FTestSelector, best_columns, f_statistics
from lesionlab.models.trees import Binned

Axes = Mapping[str, Sequence[Any]]
FOREST_TRIALS = 12


@dataclass(frozen=True, eq=False)
class _Selected:
    """One inner split, scaled and cut down to the best `k` columns."""

    values: np.ndarray
    y: np.ndarray
    held_out: np.ndarray
    seed: int


@dataclass(frozen=True)
class Grid:
    """Each combination of `fitted` costs a fit, which gives every combination of `shared` almost free.

    Simpler values come first, and win ties. `k` is the number of features kept; the other names are the
    classifier's parameters.
    """

    fitted: Axes
    shared: Axes
    predict: Callable[[_Selected, list[Settings], list[Settings]], Iterator[np.ndarray]]
    classifier: Callable[[Settings, int], Classifier]
    usual_trials: int | None = None

    def fits(self, n_features: int, options: ModelOptions, seed: int) -> list[Settings]:
        """The combinations of `fitted` to try: all, or a random `trials` of them."""
        sizes = sorted({min(k, n_features) for k in self.fitted["k"]})
        fits = _combinations({**self.fitted, "k": sizes})
        trials = options.trials or (None if options.protocol == "parotid" else self.usual_trials)
        return [
            fits[number] for number in sorted(np.random.default_rng(seed).permutation(len(fits))[:trials])
        ]

    def search(self, task: Task, chosen: Settings | None = None) -> Found:
        if chosen:
            fits, variants = ([{name: chosen[name] for name in axes}] for axes in (self.fitted, self.shared))
        else:
            n_features = task.training.values.shape[1] - len(_always_kept(task.training, task.options))
            fits, variants = self.fits(n_features, task.options, task.seed), _combinations(self.shared)
        probabilities = out_of_fold(task, (self._try(split, fits, variants, task) for split in task.splits))
        candidates = [fit | variant for fit in fits for variant in variants]
        scores = score_candidates(task, probabilities)
        # AUC alone is blind to the class weights.
        best = int((scores["auc"] + scores["balanced_accuracy"]).round(9).argmax())
        return Found(candidates[best], probabilities[best].copy(), pd.DataFrame(candidates).join(scores))

    def build(
        self, chosen: Settings, training: Training, options: ModelOptions, seed: int
    ) -> tuple[list[Any], Classifier]:
        steps = [Standardiser(random_state=seed), FTestSelector(chosen["k"], _always_kept(training, options))]
        return steps, self.classifier(chosen, seed)

    def _try(
        self, split: InnerSplit, fits: list[Settings], variants: list[Settings], task: Task
    ) -> np.ndarray:
        scaler = Standardiser(random_state=task.seed)
        values = scaler.fit_transform(split.training.values)
        held_out = scaler.transform(split.held_out)
        scores = f_statistics(values, split.training.y)[0]
        predictions: list[np.ndarray] = []
        for k, same_size in itertools.groupby(fits, key=lambda fit: fit["k"]):
            columns = best_columns(scores, k, _always_kept(split.training, task.options))
            kept, kept_held_out = values.take(columns, axis=1), held_out.take(columns, axis=1)
            selected = _Selected(kept, split.training.y, kept_held_out, task.seed)
            predictions.extend(self.predict(selected, list(same_size), variants))
        return np.array(predictions)


def _always_kept(training: Training, options: ModelOptions) -> tuple[int, ...]:
    """Clinical columns were asked for by name, so only the paper's own protocol may drop them."""
    return () if options.protocol == "parotid" else training.clinical


def _combinations(axes: Axes) -> list[Settings]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _forest(settings: Settings, seed: int) -> ForestClassifier:
    return ForestClassifier(**{name: settings[name] for name in settings if name != "k"}, random_state=seed)


def _forest_predictions(
    data: _Selected, fits: list[Settings], variants: list[Settings]
) -> Iterator[np.ndarray]:
    binned = Binned.of(data.values, BINS)
    limits = [(each["n_estimators"], each["max_depth"], each["min_samples_split"]) for each in variants]
    sizes, depths, splits = zip(*limits, strict=True)
    fullest = {"n_estimators": max(sizes), "max_depth": max(depths), "min_samples_split": min(splits)}
    for fit in fits:
        trees, _ = _forest(fit | fullest, data.seed).grow(binned, data.y)
        for size, depth, split in limits:
            yield shares(trees.total(data.held_out, size, depth, split))


def _logistic(settings: Settings, seed: int) -> LogisticClassifier:
    return LogisticClassifier(settings["C"], settings["solver"], settings["class_weight"])


def _logistic_predictions(
    data: _Selected, fits: list[Settings], variants: list[Settings]
) -> Iterator[np.ndarray]:
    strengths = [variant["C"] for variant in variants]
    for fit in fits:
        path = logistic_path(data.values, data.y, strengths, fit["solver"], fit["class_weight"])
        for coefficients, intercepts in path:
            yield softmax(data.held_out @ coefficients.T + intercepts)


FOREST = Grid(
    fitted={
        "k": (5, 15, 50),
        "criterion": ("gini", "entropy"),
        "splitter": ("random", "best"),
        "max_features": ("sqrt", 0.4),
        "min_samples_leaf": (3, 1),
        "class_weight": ("balanced", "mild"),
    },
    shared={"n_estimators": (100, 43), "max_depth": (3, 6, 22), "min_samples_split": (10, 2)},
    predict=_forest_predictions,
    classifier=_forest,
    usual_trials=FOREST_TRIALS,
)

LOGISTIC = Grid(
    fitted={
        "k": (5, 15, 50),
        "solver": ("lbfgs", "coordinate-descent"),
        "class_weight": ("balanced", "mild"),
    },
    shared={"C": (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)},
    predict=_logistic_predictions,
    classifier=_logistic,
)
