"""Decision trees as plain arrays, and the binned columns that they are grown on."""

from __future__ import annotations

from dataclasses import dataclass

import numba
import numpy as np

UNLIMITED = 2**30


@dataclass(frozen=True, eq=False)
class Binned:
    """Columns as ranks: `codes[column, row]` counts the `edges[column]` that lie below the value."""

    codes: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, bins: int) -> Binned:
        """Quantile bins, with edges half way between neighbouring values. `bins` is at most 256."""
        columns = np.ascontiguousarray(X.T)
        codes = np.empty(columns.shape, dtype=np.uint8)
        edges = np.full((len(columns), bins), np.inf)
        _bin(columns, np.argsort(columns, axis=1), codes, edges)
        return cls(codes, edges)


@dataclass(frozen=True, eq=False)
class Trees:
    """The nodes of many trees. A row goes to `left` if `row[feature] <= threshold`, and else to `left + 1`.

    A leaf has feature -1. Every node has a `value` and the `size` of its training rows, so a tree can be
    read as if it had been stopped earlier.
    """

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    size: np.ndarray
    value: np.ndarray

    @classmethod
    def from_nodes(cls, roots: np.ndarray, nodes: np.ndarray, value: np.ndarray, binned: Binned) -> Trees:
        """`nodes` has the columns feature, bin, left and size."""
        feature, cut, left, size = (np.ascontiguousarray(column) for column in nodes.T)
        threshold = np.where(feature >= 0, binned.edges[feature, cut], 0.0)
        return cls(roots, feature, threshold, left, size, value.astype(np.float32))

    @classmethod
    def joined(cls, parts: list[Trees]) -> Trees:
        starts = np.cumsum([0, *(len(part.feature) for part in parts[:-1])], dtype=np.int32)
        shifted = [
            (part.roots + start, part.feature, part.threshold, part.left + start, part.size, part.value)
            for part, start in zip(parts, starts, strict=True)
        ]
        return cls(*(np.concatenate(arrays) for arrays in zip(*shifted, strict=True)))

    def total(
        self, X: np.ndarray, n_trees: int = UNLIMITED, max_depth: int = UNLIMITED, min_split: int = 0
    ) -> np.ndarray:
        """Each row's values, summed over the first `n_trees` trees."""
        totals = np.zeros((len(X), self.value.shape[1]))
        nodes = self.feature, self.threshold, self.left, self.size, self.value
        _add_leaves(
            np.require(X, np.float64, ["C", "W"]), self.roots[:n_trees], *nodes, max_depth, min_split, totals
        )
        return totals

    def is_sound(self, n_features: int) -> bool:
        """Whether every walk stays within the arrays and ends. The compiled walk does not check."""
        count = len(self.feature)
        numbers = self.roots, self.feature, self.left, self.size
        if any(array.dtype != np.int32 or array.ndim != 1 for array in numbers) or self.value.ndim != 2:
            return False
        if {self.threshold.shape, self.left.shape, self.size.shape, self.value.shape[:1]} != {(count,)}:
            return False
        inner = np.flatnonzero(self.feature >= 0)
        return bool(
            np.all((self.roots >= 0) & (self.roots < count))
            and np.all(self.feature < n_features)
            and np.all((self.left[inner] > inner) & (self.left[inner] < count - 1))
        )


@numba.njit(cache=True, nogil=True)
def _bin(columns: np.ndarray, order: np.ndarray, codes: np.ndarray, edges: np.ndarray) -> None:
    rows, bins = columns.shape[1], edges.shape[1]
    for column in range(len(columns)):
        code, previous = 0, columns[column, order[column, 0]]
        for rank in range(rows):
            value = columns[column, order[column, rank]]
            ahead = rank + rows // bins + 1
            # A long run of one value starts a bin however few rows came before, as with a 0/1 column.
            starts_run = ahead < rows and value == columns[column, order[column, ahead]]
            if value > previous and code < bins - 1 and (starts_run or rank * bins >= (code + 1) * rows):
                middle = previous + (value - previous) / 2
                edges[column, code] = middle if middle < value else previous
                code += 1
            codes[column, order[column, rank]] = code
            previous = value


@numba.njit(cache=True, nogil=True)
def _add_leaves(
    X: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    size: np.ndarray,
    value: np.ndarray,
    max_depth: int,
    min_split: int,
    totals: np.ndarray,
) -> None:
    for root in roots:
        for row in range(len(X)):
            node, depth = np.int64(root), 0
            while feature[node] >= 0 and depth < max_depth and size[node] >= min_split:
                node = left[node] + (X[row, feature[node]] > threshold[node])
                depth += 1
            for k in range(value.shape[1]):
                totals[row, k] += value[node, k]
