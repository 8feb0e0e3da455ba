"""What every model's search shares: its inner splits, its scores and its result."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from lesionlab.core.errors import Finding
from lesionlab.evaluation.arms import ModelOptions
from lesionlab.models.base import Classifier

Settings = dict[str, Any]
METRICS = ("auc", "balanced_accuracy", "accuracy", "sensitivity", "specificity")


@dataclass(frozen=True, eq=False)
class Training:
    """Training rows, as a model reads them. `clinical` numbers the columns that the user named."""

    values: Any
    y: np.ndarray
    groups: np.ndarray
    clinical: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class InnerSplit:
    """`held_out` holds the values of the outer training rows numbered in `rows`."""

    training: Training
    held_out: Any
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class Task:
    """One outer fold's training side. Nothing of its test side is here."""

    training: Training
    splits: Sequence[InnerSplit]
    options: ModelOptions
    n_classes: int
    positive: int | None
    seed: int


@dataclass(frozen=True, eq=False)
class Found:
    """A search's choice, that choice's out-of-fold probabilities, and a row for each setting tried."""

    chosen: Settings
    probabilities: np.ndarray
    trials: pd.DataFrame | None = None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Family:
    """A kind of model. `search(task, chosen)` tries only `chosen` where that is given.

    `build(chosen, training, options, seed)` gives the unfitted transformers and classifier.
    """

    search: Callable[[Task, Settings | None], Found]
    build: Callable[[Settings, Training, ModelOptions, int], tuple[list[Any], Classifier]]

    def fit(
        self, chosen: Settings, training: Training, options: ModelOptions, seed: int
    ) -> tuple[list[Any], Classifier]:
        steps, classifier = self.build(chosen, training, options, seed)
        values = training.values
        for step in steps:
            values = step.fit_transform(values, training.y)
        with warnings.catch_warnings():
            # A net that diverges says so in `diverged_`, which becomes a finding.
            warnings.simplefilter("ignore", ConvergenceWarning)
            return steps, classifier.fit(values, training.y, training.groups)


def out_of_fold(task: Task, by_split: Iterable[np.ndarray]) -> np.ndarray:
    """Join each split's [..., held-out row, class] into [..., training row, class]."""
    joined = np.concatenate(list(by_split), axis=-2)
    return joined[..., np.argsort(np.concatenate([split.rows for split in task.splits])), :]


def score_candidates(task: Task, probabilities: np.ndarray) -> pd.DataFrame:
    """The `METRICS` of each of [candidate, training row, class], as means over the inner folds."""
    by_split = [
        _metrics(task.training.y[split.rows], probabilities[:, split.rows], task.positive)
        for split in task.splits
    ]
    return pd.DataFrame(np.mean(by_split, axis=0).T, columns=list(METRICS))


def _metrics(y: np.ndarray, probabilities: np.ndarray, positive: int | None) -> np.ndarray:
    """[metric, candidate], for thousands of candidates at once. Classes absent from `y` do not count."""
    classes = np.unique(y)
    truth = y[:, None] == classes
    cases = truth.sum(axis=0)
    others = np.maximum(len(y) - cases, 1)
    # Rounding keeps ties as ties, whatever order a sum was taken in.
    probabilities = probabilities.round(12)
    ranks = rankdata(probabilities[..., classes], axis=1)
    auc = ((ranks * truth).sum(axis=1) - cases * (cases + 1) / 2) / (cases * others)
    answers = probabilities.argmax(axis=-1)[..., None] == classes
    hits = (answers & truth).sum(axis=1)
    recall, specificity = hits / cases, (~answers & ~truth).sum(axis=1) / others
    of_interest = classes == positive if positive in classes else slice(None)
    columns = auc, recall, hits.sum(axis=1, keepdims=True) / len(y), recall[:, of_interest]
    return np.array([column.mean(axis=1) for column in (*columns, specificity[:, of_interest])])
