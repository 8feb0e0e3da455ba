"""How each kind of model is searched and built."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from lesionlab.evaluation.arms import ModelOptions
from lesionlab.evaluation.grid import FOREST, LOGISTIC
from lesionlab.evaluation.search import Family, Found, Settings, Task, Training, out_of_fold
from lesionlab.models.auto import AutoClassifier, Blend, even_blend, learn_blend
from lesionlab.models.base import Classifier, NaiveClassifier


def _search_auto(task: Task, chosen: Settings | None) -> Found:
    start = even_blend(len(task.training.y))
    votes = out_of_fold(
        task,
        (
            AutoClassifier(start, split.training.clinical, task.seed)
            .fit(split.training.values, split.training.y)
            .votes(split.held_out)
            for split in task.splits
        ),
    )
    blend, probabilities = learn_blend(start, votes, task.training.y, task.training.groups)
    return Found(asdict(blend), probabilities)


def _build_auto(
    chosen: Settings, training: Training, options: ModelOptions, seed: int
) -> tuple[list[Any], Classifier]:
    return [], AutoClassifier(Blend(**chosen), training.clinical, seed)


def _search_naive(task: Task, chosen: Settings | None) -> Found:
    y = task.training.y
    return Found({}, NaiveClassifier().fit(task.training.values, y).predict_proba(task.training.values))


def _build_naive(
    chosen: Settings, training: Training, options: ModelOptions, seed: int
) -> tuple[list[Any], Classifier]:
    return [], NaiveClassifier()


FAMILIES = {
    "auto": Family(_search_auto, _build_auto),
    "forest": Family(FOREST.search, FOREST.build),
    "logistic": Family(LOGISTIC.search, LOGISTIC.build),
    "naive": Family(_search_naive, _build_naive),
}
