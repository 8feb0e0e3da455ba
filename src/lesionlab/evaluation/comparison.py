"""Whether one model is better than another, from a table of held-out predictions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.evaluation.scores import Predictions, weighted_metrics
from lesionlab.stats.bootstrap import DRAWS, group_weights
from lesionlab.stats.compare import bootstrap_difference, effective_groups, fold_bootstrap, holm
from lesionlab.stats.delong import Difference, paired_delong

COMPARED = ("auc", "balanced_accuracy", "f1_weighted")
BASELINE = "naive"
ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Comparison:
    """`first` minus `second`.

    The verdict rests on `by_group[metric]`, with `p_adjusted` corrected for all the pairs by Holm's method.
    `metric` is the AUC, or balanced accuracy where there are no probabilities. `by_fold` holds the melanoma
    paper's (mean, low, high) over folds. `delong` exists only for independent cases of two classes.
    """

    first: str
    second: str
    metric: str
    by_group: dict[str, Difference]
    by_fold: dict[str, tuple[float, float, float]]
    delong: Difference | None
    cross_validated: bool
    p_adjusted: float = np.nan
    delong_p_adjusted: float = np.nan

    @property
    def difference(self) -> Difference:
        return self.by_group[self.metric]

    @property
    def better(self) -> str | None:
        if not self.p_adjusted < ALPHA:
            return None
        return self.first if self.difference.value > 0 else self.second

    def to_json(self) -> dict[str, Any]:
        return {
            "models": [self.first, self.second],
            "metric": self.metric,
            **_as_json(self.difference),
            "p_adjusted": self.p_adjusted,
            "different": self.better is not None,
            "better": self.better,
            "by_group": {name: _as_json(each) for name, each in self.by_group.items()},
            "by_fold": {name: {"difference": mean, "ci": ci} for name, (mean, *ci) in self.by_fold.items()},
            "delong": self.delong
            and {**_as_json(self.delong), "z": self.delong.statistic, "p_adjusted": self.delong_p_adjusted},
        }


def compare_models(
    frame: pd.DataFrame, classes: Sequence[str], seed: int = 0, draws: int = DRAWS
) -> list[Comparison]:
    """Every pair of models but the baseline. `frame` is laid out as predictions.csv; `fold` is optional."""
    frame = frame[frame["model"] != BASELINE]
    if frame["model"].nunique() < 2:
        return []
    # One numbering of the groups serves all models, which is what pairs their draws.
    frame = frame.assign(group=pd.factorize(frame["group"], sort=True)[0])
    models = {
        str(name): replace(Predictions.from_frame(rows, classes), groups=rows["group"].to_numpy())
        for name, rows in frame.groupby("model", sort=False)
    }
    n_groups = int(frame["group"].max()) + 1
    drawn = {name: _point_and_draws(each, n_groups, seed, draws) for name, each in models.items()}
    folds = fold_metrics(frame, classes)
    cross_validated = folds["fold"].nunique() > 1
    pairs = [
        Comparison(
            first,
            second,
            "auc" if np.isfinite(drawn[first][0, 0] - drawn[second][0, 0]) else "balanced_accuracy",
            _by_group(drawn[first] - drawn[second], cross_validated, models[first], models[second]),
            dict(_by_fold(folds, first, second, seed)),
            _delong(models[first], models[second]),
            cross_validated,
        )
        for first, second in combinations(models, 2)
    ]
    adjusted = holm(np.array([pair.difference.p for pair in pairs])).tolist()
    delong = holm(np.array([pair.delong.p if pair.delong else np.nan for pair in pairs])).tolist()
    return [
        replace(pair, p_adjusted=p, delong_p_adjusted=delong_p)
        for pair, p, delong_p in zip(pairs, adjusted, delong, strict=True)
    ]


def fold_metrics(frame: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """The `COMPARED` metrics of each `model`, `repeat` and `fold`. It is empty where there are no folds."""
    keys, rows = ["model", "repeat", "fold"], []
    for key, part in frame.groupby(keys, sort=False) if "fold" in frame else ():
        predictions = Predictions.from_frame(part, classes)
        rows.append([*key, *_measure(predictions, np.ones((1, predictions.groups.max() + 1)))[0]])
    return pd.DataFrame(rows, columns=[*keys, *COMPARED])


def _measure(predictions: Predictions, weights: np.ndarray) -> np.ndarray:
    """[draw, metric] for group weights [draw, group]. None of these depends on the positive class."""
    values = weighted_metrics(predictions, weights, positive=0)
    return np.column_stack([values[name, False] for name in COMPARED])


def _point_and_draws(predictions: Predictions, n_groups: int, seed: int, draws: int) -> np.ndarray:
    batches = group_weights(n_groups, draws=draws, seed=seed, n_cases=len(predictions.truth))
    point = _measure(predictions, np.ones((1, n_groups)))
    return np.concatenate([point, *(_measure(predictions, weights) for weights in batches)])


def _by_group(differences: np.ndarray, cross_validated: bool, *models: Predictions) -> dict[str, Difference]:
    n_groups = min(effective_groups(each.truth, each.groups) for each in models)
    return {
        name: bootstrap_difference(float(column[0]), column[1:], n_groups, cross_validated=cross_validated)
        for name, column in zip(COMPARED, differences.T, strict=True)
    }


def _by_fold(
    folds: pd.DataFrame, first: str, second: str, seed: int
) -> Iterator[tuple[str, tuple[float, float, float]]]:
    ours, theirs = (folds[folds["model"] == name].set_index(["repeat", "fold"]) for name in (first, second))
    for name in COMPARED:
        differences = (ours[name] - theirs[name]).dropna().to_numpy(float)
        if len(differences) > 1:
            low, high = fold_bootstrap(differences, seed).tolist()
            yield name, (float(differences.mean()), low, high)


def _delong(first: Predictions, second: Predictions) -> Difference | None:
    if first.probabilities is None or second.probabilities is None or len(first.classes) != 2:
        return None
    order, other_order = np.argsort(first.groups), np.argsort(second.groups)
    independent = len(np.unique(first.groups)) == len(first.groups)
    same_cases = np.array_equal(first.groups[order], second.groups[other_order])
    if not (independent and same_cases) or np.bincount(first.truth, minlength=2).min() < 2:
        return None
    return paired_delong(
        first.truth[order] == 1, first.probabilities[order, 1], second.probabilities[other_order, 1]
    )


def _as_json(difference: Difference) -> dict[str, Any]:
    return {"difference": difference.value, "ci": [difference.low, difference.high], "p": difference.p}
