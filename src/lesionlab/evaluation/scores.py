"""Metrics with intervals, from a table of held-out predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lesionlab.stats import metrics
from lesionlab.stats.bootstrap import DRAWS, allow_for_training, group_weights, interval


class Estimate(NamedTuple):
    """A metric and its 95% interval. NaN where it is undefined."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "–"
        return f"{self.value:.3f}" + ("" if np.isnan(self.low) else f" ({self.low:.3f}–{self.high:.3f})")


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's predictions. Classes, groups and repeats are numbers from 0."""

    classes: tuple[str, ...]
    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None
    groups: np.ndarray
    repeats: np.ndarray
    cross_validated: bool = False

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, classes: Sequence[str]) -> Predictions:
        """From the columns `label, predicted, group, repeat` and `p_<class>`, which may be absent or NaN."""
        probabilities = frame.reindex(columns=[f"p_{name}" for name in classes]).to_numpy(float)
        return cls(
            tuple(classes),
            pd.Index(classes).get_indexer(frame["label"]),
            pd.Index(classes).get_indexer(frame["predicted"]),
            probabilities if np.isfinite(probabilities).all() else None,
            pd.factorize(frame["group"], sort=True)[0],
            pd.factorize(frame["repeat"], sort=True)[0],
            "fold" in frame and frame["fold"].nunique() > 1,
        )

    def by_group(self) -> Predictions:
        """One prediction for each group and label: the mean probabilities, and the vote of its cases.

        A patient with a benign and a malignant lesion counts once for each, and is still drawn as one.
        """
        keys = np.column_stack([self.repeats, self.groups, self.truth])
        units, unit_of_row = np.unique(keys, axis=0, return_inverse=True)
        votes = np.zeros((len(units), len(self.classes)))
        np.add.at(votes, (unit_of_row, self.predicted), 1)
        means = None
        if self.probabilities is not None:
            means = np.zeros_like(votes)
            np.add.at(means, unit_of_row, self.probabilities)
            means /= votes.sum(axis=1, keepdims=True)
        tied = votes == votes.max(axis=1, keepdims=True)
        winner = np.where(tied, votes if means is None else means, -np.inf).argmax(axis=1)
        return Predictions(
            self.classes, units[:, 2], winner, means, units[:, 1], units[:, 0], self.cross_validated
        )


@dataclass(frozen=True, eq=False)
class Figures:
    """Metrics at one level, case or group. With repeats, each is the mean over the repeats."""

    predictions: Predictions
    overall: dict[str, Estimate]
    by_class: dict[str, dict[str, Estimate]]
    confusion: np.ndarray

    @property
    def count(self) -> int:
        return round(float(self.confusion.sum()))

    def to_json(self) -> dict[str, Any]:
        return {
            **flatten(self.overall),
            "n": self.count,
            "by_class": {name: flatten(row) for name, row in self.by_class.items()},
            "confusion": self.confusion.tolist(),
        }


@dataclass(frozen=True, eq=False)
class Scores:
    """`groups` is None where every case is a group of its own."""

    cases: Figures
    groups: Figures | None

    def to_json(self) -> dict[str, Any]:
        return {**self.cases.to_json(), "by_group": (self.groups or self.cases).to_json()}


def score_models(
    frame: pd.DataFrame, classes: Sequence[str], positive: str, seed: int = 0
) -> dict[str, Scores]:
    scores = {}
    for name, rows in frame.groupby("model", sort=False):
        cases = Predictions.from_frame(rows, classes)
        groups = cases.by_group()
        repeated = len(groups.truth) < len(cases.truth)
        scores[str(name)] = Scores(
            estimate(cases, positive, seed), estimate(groups, positive, seed) if repeated else None
        )
    return scores


def estimate(predictions: Predictions, positive: str, seed: int = 0, draws: int = DRAWS) -> Figures:
    """Every metric, with its interval from a bootstrap over groups."""
    classes, n_groups = predictions.classes, int(predictions.groups.max()) + 1
    positive_number = classes.index(positive)
    point = weighted_metrics(predictions, np.ones((1, n_groups)), positive_number)
    batches = group_weights(n_groups, draws=draws, seed=seed, n_cases=len(predictions.truth))
    drawn = [weighted_metrics(predictions, weights, positive_number) for weights in batches]
    overall: dict[str, Estimate] = {}
    by_class: dict[str, dict[str, Estimate]] = {name: {} for name in classes}
    for (name, per_class), value in point.items():
        bounds = interval(np.concatenate([batch[name, per_class] for batch in drawn]))
        bounds = allow_for_training(value, bounds) if predictions.cross_validated else bounds
        rows = np.concatenate([value, bounds if n_groups > 1 else bounds * np.nan]).T.tolist()
        if per_class:
            for label, row in zip(classes, rows, strict=True):
                by_class[label][name] = _off_the_bound(
                    Estimate(*row), _evidence(predictions, name, classes.index(label))
                )
        else:
            subject = positive_number if len(classes) == 2 else None
            overall[name] = _off_the_bound(Estimate(*rows), _evidence(predictions, name, subject))
    matrix = metrics.confusion(predictions.truth, predictions.predicted, len(classes))
    return Figures(predictions, overall, by_class, matrix / (predictions.repeats.max() + 1))


def auc_estimate(
    truth: np.ndarray,
    probabilities: np.ndarray,
    groups: np.ndarray,
    seed: int,
    strata: np.ndarray | None = None,
    *,
    cross_validated: bool = False,
) -> Estimate:
    """The AUC alone. With `strata`, only pairs of cases from one stratum are compared."""
    names, group_of = np.unique(groups, return_inverse=True)
    parts = [np.arange(len(truth))] if strata is None else pd.Series(strata).groupby(strata).indices.values()
    parts = [rows for rows in parts if len(set(truth[rows])) > 1]
    if not parts:
        return Estimate(np.nan, np.nan, np.nan)
    scored = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])

    def measure(weights: np.ndarray) -> np.ndarray:
        wins, pairs = np.zeros((2, len(scored), len(weights)))
        for rows in parts:
            own = weights[:, group_of[rows]]
            for place, number in enumerate(scored):
                inside = truth[rows] == number
                count = own[:, inside].sum(axis=1) * own[:, ~inside].sum(axis=1)
                wins[place] += np.nan_to_num(metrics.auc(inside, probabilities[rows, number], own)) * count
                pairs[place] += count
        return metrics.mean_of_defined(metrics.ratio(wins, pairs), axis=0)

    batches = group_weights(len(names), seed=seed, n_cases=len(truth))
    value = measure(np.ones((1, len(names))))
    bounds = interval(np.concatenate([measure(weights) for weights in batches]))
    low, high = (allow_for_training(value, bounds) if cross_validated else bounds).tolist()
    fewest = min(len(set(group_of[truth == number])) for number in set(truth))
    return _off_the_bound(Estimate(float(value[0]), low, high), fewest)


def _evidence(predictions: Predictions, metric: str, subject: int | None) -> int:
    """The number of groups that a metric of the class `subject`, or of all classes, rests on."""

    def groups(rows: np.ndarray) -> int:
        return len(np.unique(predictions.groups[rows]))

    truth, answers = predictions.truth, predictions.predicted
    if metric == "accuracy" or (subject is None and metric in ("sensitivity", "specificity")):
        return groups(truth >= 0)
    rows = {
        "sensitivity": truth == subject,
        "specificity": truth != subject,
        "ppv": answers == subject,
        "npv": answers != subject,
    }
    return groups(rows[metric]) if metric in rows else min(groups(truth == each) for each in np.unique(truth))


def _off_the_bound(estimate: Estimate, groups: int) -> Estimate:
    """With no error in the data, no draw holds one either. The exact binomial interval then takes over."""
    reach = 0.025 ** (1 / max(groups, 1))
    if estimate.low == 1:
        return estimate._replace(low=reach)
    return estimate._replace(high=1 - reach) if estimate.high == 0 else estimate


def weighted_metrics(
    predictions: Predictions, weights: np.ndarray, positive: int
) -> dict[tuple[str, bool], np.ndarray]:
    """Metrics under each row of group weights, keyed by name and by whether they are per class."""
    repeats = []
    for repeat in range(predictions.repeats.max() + 1):
        rows = predictions.repeats == repeat
        truth, case_weights = predictions.truth[rows], weights[:, predictions.groups[rows]]
        matrix = metrics.confusion(truth, predictions.predicted[rows], len(predictions.classes), case_weights)
        aucs = np.full(matrix.shape[:-1], np.nan)
        if predictions.probabilities is not None:
            aucs = metrics.class_aucs(truth, predictions.probabilities[rows], case_weights)
        overall = {"auc": metrics.mean_of_defined(aucs), **metrics.overall_metrics(matrix, positive)}
        by_class = {"auc": aucs, **metrics.class_metrics(matrix)}
        repeats.append(
            {(name, False): value for name, value in overall.items()}
            | {(name, True): value for name, value in by_class.items()}
        )
    return {key: metrics.mean_of_defined(np.stack([each[key] for each in repeats]), 0) for key in repeats[0]}


def flatten(estimates: dict[str, Estimate]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, (value, low, high) in estimates.items():
        flat[name], flat[f"{name}_ci"] = value, None if np.isnan(low) else [low, high]
    return flat
