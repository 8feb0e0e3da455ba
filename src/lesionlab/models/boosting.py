"""Gradient-boosted trees."""

from __future__ import annotations

import numpy as np

from lesionlab.models.base import Classifier, ClassWeight, class_weights, draw_seed, softmax
from lesionlab.models.growth import Growth, grow_trees
from lesionlab.models.trees import Binned, Trees


class BoostedClassifier(Classifier):
    """Newton boosting of the log loss, with one tree a round for all the classes.

    Each tree sees a random half of the rows, and each node a share `max_features` of the columns. That much
    chance makes it slow to overfit, so it needs no early stopping.
    """

    def __init__(
        self,
        n_estimators: int = 150,
        learning_rate: float = 0.1,
        max_depth: int = 4,
        max_features: float = 0.15,
        random_cuts: bool = True,
        class_weight: ClassWeight = "balanced",
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_features = max_features
        self.random_cuts = random_cuts
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        binned, seed = Binned.of(X, 64), draw_seed(self.random_state)
        weights, truth = class_weights(y, self._by_number(self.class_weight))[y], np.eye(y.max() + 1)[y]
        tried = max(round(self.max_features * X.shape[1]), 3)
        growth = Growth(tried, self.max_depth, 3, 2, round(0.7 * len(y)), self.random_cuts, damping=2.0)
        # With two classes the first one's logit stays 0, which halves the work.
        free = slice(int(truth.shape[1] == 2), None)
        totals, gains, rounds = np.zeros_like(truth[:, free]), np.zeros(X.shape[1]), []
        for number in range(self.n_estimators):
            chances = self._from_totals(totals)
            errors = weights * (truth - chances)[:, free].T
            curvature = weights * (chances * (1 - chances))[:, free].sum(axis=1)
            tree, gained = grow_trees(binned, errors, curvature, growth, 1, seed + number)
            totals += tree.total(X)
            gains += gained
            rounds.append(tree)
        self.trees_, self.feature_importances_ = Trees.joined(rounds), gains / (gains.sum() or 1)

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return self._from_totals(self.trees_.total(X))

    def _from_totals(self, totals: np.ndarray) -> np.ndarray:
        # Sums over a few classes are far quicker when each class lies in one piece.
        logits = np.zeros((len(totals), len(self.classes_)), order="F")
        logits[:, -totals.shape[1] :] = self.learning_rate * totals
        return softmax(logits)
