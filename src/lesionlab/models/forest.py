"""Random forests and extra trees."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from lesionlab.models.base import Classifier, ClassWeight, class_weights, draw_seed
from lesionlab.models.growth import Growth, grow_trees
from lesionlab.models.trees import UNLIMITED, Binned, Trees

BINS = 128


class ForestClassifier(Classifier):
    """Trees on up to 128 quantile bins a column.

    `splitter="best"` is Breiman's random forest, with each tree on a bootstrap sample. `"random"` is extra
    trees: all rows, and one random cut in each column tried. `max_features` is "sqrt" or a share of columns.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        criterion: Literal["gini", "entropy"] = "gini",
        splitter: Literal["best", "random"] = "best",
        max_depth: int | None = None,
        max_features: Literal["sqrt"] | float = "sqrt",
        min_samples_leaf: int = 1,
        min_samples_split: int = 2,
        class_weight: ClassWeight = "balanced",
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        self.trees_, self.feature_importances_ = self.grow(Binned.of(X, BINS), y)

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return shares(self.trees_.total(X))

    def grow(self, binned: Binned, y: np.ndarray) -> tuple[Trees, np.ndarray]:
        """The trees for class numbers `y`, and each column's share of the fall in impurity."""
        columns, rows = binned.codes.shape
        tried = math.sqrt(columns) if self.max_features == "sqrt" else self.max_features * columns
        extra = {"best": False, "random": True}[self.splitter]
        growth = Growth(
            tried=max(int(tried), 1),
            max_depth=self.max_depth or UNLIMITED,
            min_leaf=self.min_samples_leaf,
            min_split=self.min_samples_split,
            draws=0 if extra else rows,
            random_cuts=extra,
            entropy={"gini": False, "entropy": True}[self.criterion],
        )
        weights = class_weights(y, self._by_number(self.class_weight))[y]
        targets = weights * (y == np.arange(y.max() + 1)[:, None])
        seed = draw_seed(self.random_state)
        trees, gains = grow_trees(binned, targets, weights, growth, self.n_estimators, seed)
        return trees, gains / (gains.sum() or 1)


def shares(totals: np.ndarray) -> np.ndarray:
    return totals / totals.sum(axis=1, keepdims=True)
