"""Which features a model's answers rest on.

Correlated features stand in for one another, so one by one none seems to matter. They are taken in clusters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionlab.core.dataset import Dataset, Fold
from lesionlab.models.novelty import NoveltyDetector
from lesionlab.models.pipeline import Model, TableInput
from lesionlab.stats.clusters import leaders

CORRELATION = 0.7
_CLUSTERS = 20
_ROWS_SHUFFLED = 600
_ROWS_LEARNT = 3000
_CELLS_PER_BATCH = 4_000_000
_FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Reference:
    """What a saved model remembers of its training cases.

    Each cluster lists feature names, its leader first.
    """

    novelty: NoveltyDetector
    clusters: list[list[str]]

    def to_state(self) -> dict[str, object]:
        return {"novelty": self.novelty, "clusters": self.clusters}


def learn_reference(model: Model, train: Dataset) -> Reference | None:
    """Only a model that reads features has one."""
    if not isinstance(model.input, TableInput):
        return None
    sample = train.take(np.sort(np.random.default_rng(0).permutation(len(train))[:_ROWS_LEARNT]))
    values, names = model.input.read(sample), np.array(model.input.names, dtype=object)
    used = model.kept_columns
    use = getattr(model.classifier, "feature_importances_", np.ones(len(used)))
    order = used[np.argsort(-use, kind="stable")[: np.count_nonzero(use)]]
    leader_of = leaders(values, CORRELATION, order, _CLUSTERS)
    clusters = [
        names[order[leader_of[order] == first]].tolist() for first in order[leader_of[order] == order]
    ]
    return Reference(NoveltyDetector().fit(values, groups=sample.groups), clusters)


def importance(
    dataset: Dataset,
    y: np.ndarray,
    folds: Sequence[Fold],
    models: Sequence[Model],
    clusters: list[list[str]],
    seed: int,
) -> pd.DataFrame:
    """How much each fold's log loss rises when a cluster's values are shuffled among its held-out cases."""
    generator, rises = np.random.default_rng(seed), []
    for fold, model in zip(folds, models, strict=True):
        count = _ROWS_SHUFFLED // len(folds)
        # A small fold is gone through several times, with other donors each time.
        rows = np.resize(generator.permutation(len(fold.test)), count)
        values, truth = model.input.read(dataset.take(fold.test)), y[fold.test][rows]
        donors = values[generator.integers(len(values), size=count)]
        chances = _with_each_replaced(model, values[rows], donors, clusters)[:, np.arange(count), truth]
        losses = -np.log(chances + _FLOOR).mean(axis=1)
        rises.append(losses[1:] - losses[0])
    return pd.DataFrame(rises)


def drivers(model: Model, reference: Reference, values: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """How far each cluster moves each case's log-odds for its answer, against a typical case's values."""
    typical = np.broadcast_to(reference.novelty.centre_, values.shape)
    chances = _with_each_replaced(model, values, typical, reference.clusters)[
        :, np.arange(len(values)), answers
    ]
    odds = np.log(chances + _FLOOR) - np.log(1 - chances + _FLOOR)
    return (odds[0] - odds[1:]).T


def _with_each_replaced(
    model: Model, values: np.ndarray, donors: np.ndarray, clusters: list[list[str]]
) -> np.ndarray:
    """Probabilities `[version, row, class]`: as they are, then with each cluster from `donors`."""
    replaced = np.array([pd.Index(model.input.names).isin(cluster) for cluster in ([], *clusters)])
    step = max(1, _CELLS_PER_BATCH // replaced.size)
    parts = []
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        versions = np.where(replaced[:, None], donors[rows], values[rows])
        parts.append(
            model.probabilities(versions.reshape(-1, values.shape[1])).reshape(*versions.shape[:2], -1)
        )
    return np.concatenate(parts, axis=1)
