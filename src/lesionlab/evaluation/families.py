"""How each kind of model is searched and built."""

from __future__ import annotations

from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np

from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.grid import FOREST, LOGISTIC
from lesionlab.evaluation.nets import CNN, MLP
from lesionlab.evaluation.search import Family, Found, Settings, Task, Training, out_of_fold
from lesionlab.models.auto import AutoClassifier, first_blend
from lesionlab.models.base import Classifier, NaiveClassifier
from lesionlab.models.blend import Blend
from lesionlab.models.forest import ForestClassifier
from lesionlab.models.linear import LogisticClassifier


def _search_auto(task: Task, chosen: Settings | None) -> Found:
    start = Blend(**chosen) if chosen else first_blend(task.training.y)
    votes = out_of_fold(
        task,
        (
            AutoClassifier(start, split.training.clinical, draft=True, random_state=task.seed)
            .fit(split.training.values, split.training.y)
            .votes(split.held_out)
            for split in task.splits
        ),
    )
    blend = start if chosen else start.tuned(votes, task.training.y, task.training.groups)
    return Found(asdict(blend), blend.probabilities(votes))


def _build_auto(
    chosen: Settings, training: Training, options: ModelOptions, seed: int
) -> tuple[list[Any], Classifier]:
    return [], AutoClassifier(Blend(**chosen), training.clinical, random_state=seed)


def _search_naive(task: Task, chosen: Settings | None) -> Found:
    values, chosen = task.training.values, chosen or {}
    return Found(chosen, NaiveClassifier(**chosen).fit(values, task.training.y).predict_proba(values))


def _build_naive(
    chosen: Settings, training: Training, options: ModelOptions, seed: int
) -> tuple[list[Any], Classifier]:
    return [], NaiveClassifier(**chosen)


FAMILIES = {
    "auto": Family(_search_auto, _build_auto),
    "forest": Family(FOREST.search, FOREST.build),
    "logistic": Family(LOGISTIC.search, LOGISTIC.build),
    "mlp": Family(MLP.search, MLP.build),
    "cnn": Family(CNN.search, CNN.build),
    "naive": Family(_search_naive, _build_naive),
}


@cache
def warm_up(arm: Arm) -> None:
    """Import and compile what the arm needs by fitting a toy, so that neither counts as training time.

    Called before workers start, it also spares each of them the first compilation.
    """
    y = np.arange(16) % 2
    values = np.random.default_rng(0).normal(size=(16, 3))
    if arm.model == "cnn":
        from lesionlab.models.nets.cnn import CNNClassifier

        pictures = (values[:, None, :, None] > values[:, None, None, :]).astype(np.uint8)
        CNNClassifier((2, 2), (2,), epochs=1, masks=arm.pixel_kind == "mask", device="cpu").fit(pictures, y)
    elif arm.model == "mlp":
        from lesionlab.models.nets.mlp import MLPClassifier

        MLPClassifier((2,), epochs=1).fit(values, y)
    elif arm.model == "logistic":
        LogisticClassifier(solver="coordinate-descent").fit(values, y)
    elif arm.model != "naive":
        ForestClassifier(1).fit(values, y).predict_proba(values)
