"""Random forests and extra trees.

Each tree, and each node in it, draws from a random stream of its own. So a forest with fewer trees, less
depth or a larger `min_samples_split` is exactly a part of a fuller one, and a search grows only the fullest.
"""

from __future__ import annotations

import math
from typing import Literal

import numba
import numpy as np

from lesionlab.models.base import Classifier, ClassWeight, class_weights, draw_seed
from lesionlab.models.trees import UNLIMITED, Binned, Trees, below, partition, scramble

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
        limits = (
            max(int(tried), 1),
            self.max_depth or UNLIMITED,
            self.min_samples_leaf,
            self.min_samples_split,
        )
        entropy = {"gini": False, "entropy": True}[self.criterion]
        extra = {"best": False, "random": True}[self.splitter]
        weights = class_weights(y, self.class_weight)
        most = self.n_estimators * (2 * (rows // self.min_samples_leaf) + 1)
        nodes, value = np.empty((most, 4), np.int32), np.empty((most, len(weights)), np.float32)
        roots, gains = np.empty(self.n_estimators, np.int32), np.zeros(columns)
        seed = draw_seed(self.random_state)
        labels = y.astype(np.uint32)
        count = _grow(binned.codes, labels, weights, limits, entropy, extra, seed, roots, nodes, value, gains)
        return Trees.from_nodes(roots, nodes[:count], value[:count], binned), gains / (gains.sum() or 1)


def shares(totals: np.ndarray) -> np.ndarray:
    return totals / totals.sum(axis=1, keepdims=True)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    codes: np.ndarray,
    y: np.ndarray,
    class_weight: np.ndarray,
    limits: tuple[int, int, int, int],
    entropy: bool,
    extra: bool,
    seed: int,
    roots: np.ndarray,
    nodes: np.ndarray,
    value: np.ndarray,
    gains: np.ndarray,
) -> int:
    """Fill `roots`, `nodes`, `value` and `gains`, and count the nodes."""
    tried, max_depth, min_leaf, min_split = limits
    n_rows, n_classes = len(y), len(class_weight)
    rows, weight = np.empty(n_rows, np.uint32), np.empty(n_rows)
    # The last column counts rows. The two rows after the bins hold the node's totals and a cut's left side.
    histogram = np.zeros((BINS + 2, n_classes + 1))
    totals = histogram[BINS]
    pending = np.empty((2 * n_rows, 3), np.int64)
    visited = np.full(len(codes), -1, np.int64)
    count = 0
    for tree in range(len(roots)):
        state = scramble(scramble(seed) + tree)
        root = roots[tree] = count
        nodes[root, 3] = _sample(y, class_weight, extra, scramble(state + 3), rows, weight)
        pending[0, 0], pending[0, 1], pending[0, 2] = 0, 0, state
        node, count = root, count + 1
        while node < count:
            start, depth, state = pending[node - root, 0], pending[node - root, 1], pending[node - root, 2]
            members = rows[start : start + nodes[node, 3]]
            mixed = _describe(members, y, weight, totals, value[node])
            nodes[node, 0], nodes[node, 1], nodes[node, 2] = -1, 0, 0
            if mixed and depth < max_depth and len(members) >= max(min_split, 2 * min_leaf):
                column, cut, gain = _split(
                    codes, members, y, weight, tried, min_leaf, entropy, extra, state, histogram, visited
                )
                if column >= 0:
                    gains[column] += gain
                    front = partition(members, codes[column], cut)
                    nodes[node, 0], nodes[node, 1], nodes[node, 2] = column, cut, count
                    for side in range(2):
                        nodes[count, 3] = len(members) - front if side else front
                        slot = count - root
                        pending[slot, 0], pending[slot, 1] = start + side * front, depth + 1
                        pending[slot, 2] = scramble(state + 1 + side)
                        count += 1
            node += 1
    return count


@numba.njit(nogil=True)
def _sample(
    y: np.ndarray, class_weight: np.ndarray, everyone: bool, state: int, rows: np.ndarray, weight: np.ndarray
) -> int:
    """List a tree's rows, weigh them by class and by how often they were drawn, and count them."""
    for row in range(len(y)):
        weight[row] = 0
    for draw in range(len(y)):
        state = scramble(state)
        row = draw if everyone else below(state, len(y))
        weight[row] += class_weight[y[row]]
    count = 0
    for row in range(len(y)):
        rows[count] = row
        count += weight[row] > 0
    return count


@numba.njit(nogil=True, error_model="numpy")
def _describe(
    members: np.ndarray, y: np.ndarray, weight: np.ndarray, totals: np.ndarray, shares: np.ndarray
) -> bool:
    """Sum a node's classes, and say whether it holds more than one."""
    for k in range(len(shares)):
        totals[k] = 0
    whole = 0.0
    for row in members:
        totals[y[row]] += weight[row]
        whole += weight[row]
    present = 0
    for k in range(len(shares)):
        shares[k] = totals[k] / whole
        present += totals[k] > 0
    return present > 1


@numba.njit(nogil=True, error_model="numpy")
def _split(
    codes: np.ndarray,
    members: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    tried: int,
    min_leaf: int,
    entropy: bool,
    extra: bool,
    state: int,
    histogram: np.ndarray,
    visited: np.ndarray,
) -> tuple[int, int, float]:
    """The best (column, cut, gain) among `tried` random columns that vary here. Column -1 means none."""
    last = histogram.shape[1] - 1
    best_column, best_cut, best = -1, 0, -np.inf
    stamp, seen = state, 0
    while tried > 0 and seen < len(codes):
        state = scramble(state)
        column = below(state, len(codes))
        if visited[column] == stamp:
            continue
        visited[column] = stamp
        seen += 1
        low, high = BINS, 0
        for row in members:
            code = np.int64(codes[column, row])
            low, high = min(low, code), max(high, code)
        if low == high:
            continue
        tried -= 1
        for k in range(last + 1):
            histogram[BINS + 1, k] = 0
        if extra:
            cut = low + below(scramble(state + 4), high - low)
            front = 0
            for row in members:
                goes_left = codes[column, row] <= cut
                histogram[BINS + 1, y[row]] += weight[row] * goes_left
                front += goes_left
            purity = _purity(histogram, entropy)
            if purity > best and min_leaf <= front <= len(members) - min_leaf:
                best_column, best_cut, best = column, cut, purity
            continue
        for row in members:
            histogram[codes[column, row], y[row]] += weight[row]
            histogram[codes[column, row], last] += 1
        front, previous = 0, low
        for code in range(low, high + 1):
            if histogram[code, last] == 0:
                continue
            purity = _purity(histogram, entropy)
            if purity > best and min_leaf <= front <= len(members) - min_leaf:
                best_column, best_cut, best = column, (previous + code - 1) // 2, purity
            front, previous = front + int(histogram[code, last]), code
            for k in range(last + 1):
                histogram[BINS + 1, k] += histogram[code, k]
                histogram[code, k] = 0
    for k in range(last):
        histogram[BINS + 1, k] = 0
    return best_column, best_cut, best - _purity(histogram, entropy)


@numba.njit(nogil=True, error_model="numpy", forceinline=True)
def _purity(histogram: np.ndarray, entropy: bool) -> float:
    """Minus the weighted impurity of a cut's two sides, up to a constant."""
    left_weight = right_weight = 1e-12
    left_sum = right_sum = 0.0
    for k in range(histogram.shape[1] - 1):
        left = histogram[BINS + 1, k]
        right = histogram[BINS, k] - left
        left_weight += left
        right_weight += right
        left_sum += left * (math.log(max(left, 1e-12)) if entropy else left)
        right_sum += right * (math.log(max(right, 1e-12)) if entropy else right)
    if entropy:
        return (
            left_sum + right_sum - left_weight * math.log(left_weight) - right_weight * math.log(right_weight)
        )
    return left_sum / left_weight + right_sum / right_weight
