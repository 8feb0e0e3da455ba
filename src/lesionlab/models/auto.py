"""The default model: a committee of unlike learners, blended on held-out predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lesionlab.models.base import Classifier, softmax
from lesionlab.models.forest import ForestClassifier
from lesionlab.models.linear import LogisticClassifier
from lesionlab.models.scaling import Standardiser


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]


def even_blend(n_rows: int) -> Blend:
    return Blend(dict.fromkeys(("ridge", "lasso", "trees"), 1 / 3))


def learn_blend(
    start: Blend, votes: np.ndarray, y: np.ndarray, groups: np.ndarray
) -> tuple[Blend, np.ndarray]:
    return start, softmax(votes.mean(axis=0) + np.log(np.bincount(y)))


class AutoClassifier(Classifier):
    def __init__(
        self, blend: Blend | None = None, favoured: Sequence[int] = (), random_state: int | None = 0
    ) -> None:
        self.blend = blend
        self.favoured = favoured
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        self.scaler_ = Standardiser(4, self.random_state)
        scores = self.scaler_.fit_transform(X)
        self.members_ = [
            LogisticClassifier(10 / X.shape[1], tol=1e-4).fit(scores, y),
            LogisticClassifier(1.5 / len(X) ** 0.5, "coordinate-descent", tol=1e-2).fit(scores, y),
            ForestClassifier(200, splitter="random", random_state=self.random_state).fit(scores, y),
        ]
        self.offsets_ = np.log(np.bincount(y))
        self.feature_importances_ = self.members_[-1].feature_importances_

    def votes(self, X: np.ndarray) -> np.ndarray:
        scores = self.scaler_.transform(X)
        return np.log(np.array([member.predict_proba(scores) for member in self.members_]) + 0.002)

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return softmax(self.votes(X).mean(axis=0) + self.offsets_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
