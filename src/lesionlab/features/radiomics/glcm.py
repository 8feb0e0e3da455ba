"""The grey level co-occurrence matrix."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from lesionlab.features.radiomics.cells import add_to_pool, drain_pool, information
from lesionlab.features.radiomics.lattice import Lattice
from lesionlab.imaging.kernels import at, kernel, step

FORMULAS = 25
# Rows of the scratch array: the distributions of i, of j, of i + j and of |i - j|.
_FIRST, _SECOND, _SUM, _DIFFERENCE = range(4)


def cooccurrence_features(
    lattice: Lattice,
    offsets: np.ndarray,
    merge_weights: np.ndarray | None,
    symmetric: bool,
    flat_value: float,
) -> np.ndarray:
    """[part, matrix, feature], with one matrix for each offset unless they are merged.

    Where a matrix holds one grey level, correlation is `flat_value`, and IMC 1 is 0 unless that is NaN.
    """
    rows, shift = lattice.top_level + 1, lattice.top_level.bit_length()
    merging = merge_weights is not None
    capacity = min(len(lattice.positions) * (len(offsets) if merging else 1), rows * rows) + 1
    features = np.full((lattice.parts, 1 if merging else len(offsets), FORMULAS), np.nan)
    _features_by_part(
        lattice.levels,
        lattice.positions,
        lattice.bounds,
        offsets,
        np.empty(0) if merge_weights is None else merge_weights,
        symmetric,
        flat_value,
        shift,
        np.zeros(rows << shift, np.uint32),
        np.zeros(rows << shift if merging else 0),
        np.empty((2, capacity), np.uint32),
        np.empty(capacity),
        np.zeros((4, 2 * rows)),
        _closeness(lattice.top_level),
        features,
    )
    return features


@lru_cache(maxsize=16)
def _closeness(top_level: int) -> np.ndarray:
    """The weight of each difference in the five inverse-difference features."""
    gap = np.arange(top_level + 1.0)
    share = gap / top_level
    inverse_square = np.append(0, gap[1:] ** -2)
    return np.stack([1 / (1 + gap), 1 / (1 + share), 1 / (1 + gap**2), 1 / (1 + share**2), inverse_square], 1)


@kernel
def _features_by_part(
    levels: np.ndarray,
    positions: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    symmetric: bool,
    flat_value: float,
    shift: int,
    table: np.ndarray,
    pool: np.ndarray,
    key_lists: np.ndarray,
    counts: np.ndarray,
    margins: np.ndarray,
    closeness: np.ndarray,
    features: np.ndarray,
) -> None:
    keys, pooled = key_lists[0], key_lists[1]
    for part in range(len(bounds) - 1):
        voxels = positions[bounds[part] : bounds[part + 1]]
        used = np.int64(0)
        for direction in range(len(offsets)):
            cells = _count_pairs(levels, voxels, offsets[direction], symmetric, shift, table, keys, counts)
            matrix = direction
            if len(weights):
                used = add_to_pool(keys, counts, cells, weights[direction], pool, pooled, used)
                if direction + 1 < len(offsets):
                    continue
                drain_pool(pool, pooled, used, keys, counts)
                cells, matrix = used, 0
            if cells:
                out = features[part, matrix]
                _formulas(keys, counts, cells, shift, symmetric, flat_value, margins, closeness, out)


@step
def _count_pairs(
    levels: np.ndarray,
    voxels: np.ndarray,
    offset: int,
    symmetric: bool,
    shift: int,
    table: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
) -> int:
    """List the matrix's cells. A symmetric one keeps its upper triangle."""
    touched = 0
    for voxel in range(len(voxels)):
        position = voxels[at(voxel)]
        own, other = np.int64(levels[position]), np.int64(levels[at(position + offset)])
        key = at(min(own, other) << shift | max(own, other) if symmetric else own << shift | other)
        keys[at(touched)] = key
        touched += table[key] == 0
        table[key] += 1
    cells = 0
    for cell in range(touched):
        key = keys[at(cell)]
        keys[at(cells)], counts[at(cells)] = key, table[key]
        table[key] = 0
        cells += (np.int64(key) >> shift != 0) & (np.int64(key) & ((1 << shift) - 1) != 0)
    return cells


@step
def _formulas(
    keys: np.ndarray,
    counts: np.ndarray,
    cells: int,
    shift: int,
    symmetric: bool,
    flat_value: float,
    margins: np.ndarray,
    closeness: np.ndarray,
    out: np.ndarray,
) -> None:
    pairs = largest = squares = joint_information = 0.0
    low, high = 1 << shift, 0
    for cell in range(cells):
        key, count = np.int64(keys[at(cell)]), counts[at(cell)]
        i, j = key >> shift, key & ((1 << shift) - 1)
        low, high = min(low, i, j), max(high, i, j)
        margins[_FIRST, at(i)] += count
        margins[_SECOND, at(j)] += count
        margins[_SUM, at(i + j)] += count
        margins[_DIFFERENCE, at(abs(i - j))] += count
        # In a symmetric matrix a pair counts twice: in two cells, or in one on the diagonal.
        entry, copies = count * (1 + (symmetric & (i == j))), 1 + (symmetric & (i != j))
        pairs += count
        largest = max(largest, entry)
        squares += copies * entry * entry
        joint_information += copies * information(entry)
    total = pairs * (1 + symmetric)
    joint_entropy = (information(total) - joint_information) / total

    if symmetric:
        for level in range(low, high + 1):
            margins[_FIRST, at(level)] += margins[_SECOND, at(level)]
            margins[_SECOND, at(level)] = 0
    mean_i, variance_i, _, _, entropy_i = _describe(margins[_FIRST], low, high, total)
    mean_j, variance_j, entropy_j = mean_i, variance_i, entropy_i
    if not symmetric:
        mean_j, variance_j, _, _, entropy_j = _describe(margins[_SECOND], low, high, total)
    inverse = inverse_normalised = moment = moment_normalised = inverse_variance = 0.0
    for gap in range(high - low + 1):
        count, weights = margins[_DIFFERENCE, at(gap)], closeness[at(gap)]
        inverse += count * weights[0]
        inverse_normalised += count * weights[1]
        moment += count * weights[2]
        moment_normalised += count * weights[3]
        inverse_variance += count * weights[4]
    sum_mean, sum_variance, shade, prominence, sum_entropy = _describe(
        margins[_SUM], 2 * low, 2 * high, pairs
    )
    gap_mean, gap_variance, _, _, gap_entropy = _describe(margins[_DIFFERENCE], low - low, high - low, pairs)

    covariance = (sum_variance - variance_i - variance_j) / 2
    spread = math.sqrt(variance_i * variance_j)
    shared_information = max(entropy_i + entropy_j - joint_entropy, 0.0)
    larger_entropy = max(entropy_i, entropy_j)
    out[0], out[1], out[2], out[3] = largest / total, mean_i, variance_i, joint_entropy
    out[4], out[5], out[6] = gap_mean, gap_variance, gap_entropy
    out[7], out[8], out[9] = sum_mean, sum_variance, sum_entropy
    out[10], out[11], out[12] = squares / (total * total), gap_variance + gap_mean * gap_mean, gap_mean
    out[13], out[14] = inverse / pairs, inverse_normalised / pairs
    out[15], out[16], out[17] = moment / pairs, moment_normalised / pairs, inverse_variance / pairs
    out[18] = covariance / spread if spread > 1e-12 else flat_value
    out[19] = covariance + mean_i * mean_j
    out[20], out[21], out[22] = sum_variance, shade, prominence
    out[23] = -shared_information / larger_entropy if larger_entropy > 1e-12 else flat_value * 0
    out[24] = math.sqrt(1 - math.exp(-2 * shared_information))


@step
def _describe(
    counts: np.ndarray, low: int, high: int, total: float
) -> tuple[float, float, float, float, float]:
    """The mean, second to fourth central moments and entropy of a distribution, which is then cleared."""
    mean = second = third = fourth = parts = 0.0
    for value in range(low, high + 1):
        mean += value * counts[at(value)]
    mean /= total
    for value in range(low, high + 1):
        count, deviation = counts[at(value)], value - mean
        counts[at(value)] = 0
        square = deviation * deviation
        second += count * square
        third += count * square * deviation
        fourth += count * square * square
        parts += information(count)
    return mean, second / total, third / total, fourth / total, (information(total) - parts) / total


def maximal_correlation(
    lattice: Lattice, offsets: np.ndarray, merge_weights: np.ndarray | None, symmetric: bool
) -> np.ndarray:
    """PyRadiomics' MCC, as [part, matrix, 1]: the second singular value of the matrix scaled by its margins."""
    values = np.full((lattice.parts, len(offsets) if merge_weights is None else 1, 1), np.nan)
    for part in range(lattice.parts):
        voxels = lattice.positions[lattice.bounds[part] : lattice.bounds[part + 1]]
        present = np.union1d(lattice.levels[voxels], [0])
        rank = np.zeros(lattice.top_level + 1, np.int64)
        rank[present] = np.arange(len(present))
        own = rank[lattice.levels[voxels]] * len(present)
        matrices: Iterable[np.ndarray] = (
            np.bincount(own + rank[lattice.levels[voxels + offset]], minlength=len(present) ** 2)
            for offset in offsets
        )
        if merge_weights is not None:
            matrices = [sum(weight * matrix for weight, matrix in zip(merge_weights, matrices, strict=True))]
        for index, flat in enumerate(matrices):
            matrix = flat.reshape(len(present), -1)[1:, 1:]
            values[part, index] = _second_singular_value(matrix + matrix.T if symmetric else matrix)
    return values


def _second_singular_value(matrix: np.ndarray) -> float:
    if not matrix.any():
        return math.nan
    if len(matrix) == 1:
        return 1.0
    scale = np.sqrt(np.outer(matrix.sum(axis=1), matrix.sum(axis=0)))
    return float(np.linalg.svd(matrix / np.where(scale > 0, scale, 1), compute_uv=False)[1])
