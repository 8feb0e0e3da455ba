"""Grows decision trees, for forests and for boosting alike.

Each row has a vector of weighted targets and a weight. A node's value is their ratio. With class indicators
that is a classification tree, and with gradients and curvatures it is a Newton step.

Each tree, and each node in it, draws from a random stream of its own. So a forest with fewer trees, less
depth or a larger `min_split` is exactly a part of a fuller one, and a search grows only the fullest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numba
import numpy as np

from lesionlab.models.trees import Binned, Trees


class Growth(NamedTuple):
    """A tree learns from `draws` rows drawn with replacement, or from all if that is 0. Each node tries
    `tried` columns, at their best cut or at a random one. `damping` joins every node's weight."""

    tried: int
    max_depth: int
    min_leaf: int
    min_split: int
    draws: int
    random_cuts: bool
    entropy: bool = False
    damping: float = 0.0


def grow_trees(
    binned: Binned, targets: np.ndarray, weights: np.ndarray, growth: Growth, n_trees: int, seed: int
) -> tuple[Trees, np.ndarray]:
    """Trees for weighted `targets[output, row]`, and what each column's cuts gained."""
    leaves = min(len(weights) // growth.min_leaf + 1, 2 ** min(growth.max_depth, 30))
    nodes = np.empty((2 * leaves * n_trees, 4), np.int32)
    value = np.empty((len(nodes), len(targets)), np.float32)
    roots, gains = np.empty(n_trees, np.int32), np.zeros(len(binned.codes))
    sums = np.vstack([targets, weights]).astype(np.float64, order="C")
    count = _grow(binned.codes, sums, growth, seed, roots, nodes, value, gains)
    return Trees.from_nodes(roots, nodes[:count], value[:count], binned), gains


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    codes: np.ndarray,
    sums: np.ndarray,
    growth: Growth,
    seed: int,
    roots: np.ndarray,
    nodes: np.ndarray,
    value: np.ndarray,
    gains: np.ndarray,
) -> int:
    """Fill `roots`, `nodes`, `value` and `gains` breadth first, and count the nodes."""
    n_sums, n_rows = sums.shape
    rows, drawn, local = np.empty(n_rows, np.uint32), np.empty(n_rows), np.empty((n_sums, n_rows))
    sides, histogram = np.empty((2, n_sums)), np.zeros((256, n_sums + 1))
    scratch = sides, histogram, np.empty(n_rows, np.uint8), np.full(len(codes), -1, np.int64)
    pending = np.empty((2 * n_rows, 3), np.int64)
    count = 0
    for tree in range(len(roots)):
        state = _scramble(_scramble(seed) + tree)
        root = roots[tree] = count
        nodes[root, 3] = _sample(growth.draws, _scramble(state + 3), rows, drawn)
        pending[0, 0], pending[0, 1], pending[0, 2] = 0, 0, state
        node, count = root, count + 1
        while node < count:
            start, depth, state = pending[node - root, 0], pending[node - root, 1], pending[node - root, 2]
            size = nodes[node, 3]
            members = rows[start : start + size]
            pure = _gather(members, sums, drawn, local, sides) and growth.damping == 0
            for k in range(n_sums - 1):
                value[node, k] = sides[0, k] / (sides[0, n_sums - 1] + growth.damping)
            column, cut, gain = -1, 0, 0.0
            if not pure and depth < growth.max_depth and size >= max(growth.min_split, 2 * growth.min_leaf):
                column, cut, gain = _split(codes, members, local, growth, state, scratch)
            nodes[node, 0], nodes[node, 1], nodes[node, 2] = column, cut, count
            if column >= 0:
                gains[column] += max(gain, 0.0)
                front = _partition(members, codes, column, cut)
                for side in range(2):
                    nodes[count, 3] = size - front if side else front
                    pending[count - root, 0], pending[count - root, 1] = start + side * front, depth + 1
                    pending[count - root, 2] = _scramble(state + 1 + side)
                    count += 1
            node += 1
    return count


@numba.njit(nogil=True)
def _sample(draws: int, state: int, rows: np.ndarray, drawn: np.ndarray) -> int:
    """Note how often each row is drawn, list those that are, and count them."""
    for row in range(len(rows)):
        drawn[row] = draws == 0
    for _ in range(draws):
        state = _scramble(state)
        drawn[_below(state, len(rows))] += 1
    count = 0
    for row in range(len(rows)):
        rows[count] = row
        count += drawn[row] > 0
    return count


@numba.njit(nogil=True, forceinline=True)
def _gather(
    members: np.ndarray, sums: np.ndarray, drawn: np.ndarray, local: np.ndarray, sides: np.ndarray
) -> bool:
    """Copy a node's rows side by side, total them in `sides[0]`, and say whether one class has them all."""
    largest = total = 0.0
    for k in range(len(sums)):
        largest, total = max(largest, total), 0.0
        for position in range(len(members)):
            amount = sums[k, members[position]] * drawn[members[position]]
            local[k, position] = amount
            total += amount
        sides[0, k] = total
    return largest >= 0.9999 * total


@numba.njit(nogil=True, error_model="numpy")
def _split(
    codes: np.ndarray,
    members: np.ndarray,
    local: np.ndarray,
    growth: Growth,
    state: int,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> tuple[int, int, float]:
    """The best (column, cut, gain) among random columns that vary here. Column -1 means none."""
    sides, histogram, ranks, visited = scratch
    size, best_column, best_cut, best = len(members), -1, 0, -np.inf
    stamp, seen, tried = state, 0, 0
    while tried < growth.tried and seen < len(codes):
        state = _scramble(state)
        column = _below(state, len(codes))
        if visited[column] == stamp:
            continue
        visited[column] = stamp
        seen += 1
        low, high = 255, 0
        for position in range(size):
            rank = ranks[position] = codes[column, members[position]]
            low, high = min(low, int(rank)), max(high, int(rank))
        if low == high:
            continue
        tried += 1
        if growth.random_cuts:
            cut = low + _below(_scramble(state + 4), high - low)
            purity = _try_cut(ranks, size, local, cut, growth, sides)
        else:
            cut, purity = _best_cut(ranks, size, local, low, high, growth, sides, histogram)
        if purity > best:
            best_column, best_cut, best = column, cut, purity
    for k in range(len(local)):
        sides[1, k] = 0
    return best_column, best_cut, best - _purity(sides, growth)


@numba.njit(nogil=True, forceinline=True, fastmath={"reassoc", "nsz"})
def _try_cut(
    ranks: np.ndarray, size: int, local: np.ndarray, cut: int, growth: Growth, sides: np.ndarray
) -> float:
    front = 0
    for position in range(size):
        front += ranks[position] <= cut
    if min(front, size - front) < growth.min_leaf:
        return -np.inf
    for k in range(len(local)):
        total = 0.0
        for position in range(size):
            total += local[k, position] * (ranks[position] <= cut)
        sides[1, k] = total
    return _purity(sides, growth)


@numba.njit(nogil=True, forceinline=True)
def _best_cut(
    ranks: np.ndarray,
    size: int,
    local: np.ndarray,
    low: int,
    high: int,
    growth: Growth,
    sides: np.ndarray,
    histogram: np.ndarray,
) -> tuple[int, float]:
    """The histogram's last column counts rows. It is left empty, as it was found."""
    last = len(local)
    for k in range(last):
        sides[1, k] = 0
        for position in range(size):
            histogram[ranks[position], k] += local[k, position]
    for position in range(size):
        histogram[ranks[position], last] += 1
    front, previous, best_cut, best = 0, low, 0, -np.inf
    for rank in range(low, high + 1):
        if histogram[rank, last] == 0:
            continue
        if min(front, size - front) >= growth.min_leaf:
            purity = _purity(sides, growth)
            if purity > best:
                best_cut, best = (previous + rank - 1) // 2, purity
        front, previous = front + int(histogram[rank, last]), rank
        histogram[rank, last] = 0
        for k in range(last):
            sides[1, k] += histogram[rank, k]
            histogram[rank, k] = 0
    return best_cut, best


@numba.njit(nogil=True, error_model="numpy", forceinline=True)
def _purity(sides: np.ndarray, growth: Growth) -> float:
    """Minus the impurity after a cut, up to a constant. `sides` holds the node's sums and its left side's."""
    last = sides.shape[1] - 1
    left_weight = max(sides[1, last] + growth.damping, 1e-12)
    right_weight = max(sides[0, last] - sides[1, last] + growth.damping, 1e-12)
    left_sum = right_sum = 0.0
    for k in range(last):
        left, right = sides[1, k], sides[0, k] - sides[1, k]
        if not growth.entropy:
            left_sum += left * left
            right_sum += right * right
            continue
        if left > 1e-9:
            left_sum += left * math.log(left / left_weight)
        if right > 1e-9:
            right_sum += right * math.log(right / right_weight)
    return left_sum + right_sum if growth.entropy else left_sum / left_weight + right_sum / right_weight


@numba.njit(nogil=True, forceinline=True)
def _partition(rows: np.ndarray, codes: np.ndarray, column: int, cut: int) -> int:
    """Move the rows whose code is at most `cut` to the front, and count them."""
    front = 0
    for position in range(len(rows)):
        row = rows[position]
        rows[position] = rows[front]
        rows[front] = row
        front += codes[column, row] <= cut
    return front


@numba.njit(nogil=True)
def _scramble(state: int) -> int:
    """The next of a stream of random 62-bit numbers (the SplitMix64 hash), the same on every platform."""
    bits = np.uint64(state) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(2))  # type: ignore[return-value]


@numba.njit(nogil=True)
def _below(state: int, limit: int) -> int:
    return ((state >> 31) * limit) >> 31
