"""The grey level co-occurrence matrix."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from functools import lru_cache, reduce

import numpy as np

from lesionlab.features.radiomics.cells import add_to_pool, drain_pool, information
from lesionlab.features.radiomics.lattice import Lattice
from lesionlab.imaging.kernels import at, kernel, signed, step

FORMULAS = 25
_LARGEST_DECOMPOSED = 300

# Each feature reads some of: the matrix itself, and the distributions of i and j, of i + j, and of |i - j|.
# A map of one feature saves most of its time by building only those.
_JOINT, _MARGINAL, _SUM, _DIFFERENCE = 1, 2, 4, 8
_READS = {
    **dict.fromkeys(("maximum_probability", "joint_entropy", "joint_energy"), _JOINT),
    **dict.fromkeys(("joint_average", "sum_squares"), _MARGINAL),
    **dict.fromkeys(("sum_average", "sum_variance", "sum_entropy"), _SUM),
    **dict.fromkeys(("cluster_tendency", "cluster_shade", "cluster_prominence"), _SUM),
    **dict.fromkeys(("difference_average", "difference_variance", "difference_entropy"), _DIFFERENCE),
    **dict.fromkeys(
        ("contrast", "dissimilarity", "id", "idn", "idm", "idmn", "inverse_variance"), _DIFFERENCE
    ),
    **dict.fromkeys(("correlation", "autocorrelation"), _MARGINAL | _SUM),
    **dict.fromkeys(("imc1", "imc2"), _MARGINAL | _JOINT),
    "mcc": 0,
}


def cooccurrence_features(
    lattice: Lattice,
    offsets: np.ndarray,
    merge_weights: np.ndarray | None,
    symmetric: bool,
    flat_value: float,
    wanted: tuple[str, ...],
) -> np.ndarray:
    """[part, matrix, feature], with one matrix for each offset unless they are merged.

    Features that are not `wanted` may be left NaN. Where a matrix holds one grey level, correlation is
    `flat_value`, and IMC 1 is 0 unless that is NaN.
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
        _reads(wanted),
        shift,
        np.zeros(rows << shift, np.uint32),
        np.zeros(rows << shift if merging else 0),
        np.empty((4, capacity), np.uint32),
        np.empty(capacity),
        np.zeros(2 * rows),
        _closeness(lattice.top_level),
        features,
    )
    return features


@lru_cache(maxsize=16)
def _reads(wanted: tuple[str, ...]) -> int:
    return reduce(operator.or_, (_READS[name] for name in wanted))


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
    reads: int,
    shift: int,
    table: np.ndarray,
    pool: np.ndarray,
    lists: np.ndarray,
    counts: np.ndarray,
    histogram: np.ndarray,
    closeness: np.ndarray,
    features: np.ndarray,
) -> None:
    keys, pooled, firsts, seconds = lists[0], lists[1], lists[2], lists[3]
    for part in range(len(bounds) - 1):
        voxels = positions[bounds[part] : bounds[part + 1]]
        used = signed(0)
        for direction in range(len(offsets)):
            if len(voxels) > len(table) // 2:
                cells = _count_many_pairs(
                    levels, voxels, offsets[direction], symmetric, shift, table, keys, counts
                )
            else:
                cells = _count_few_pairs(
                    levels, voxels, offsets[direction], symmetric, shift, table, keys, counts
                )
            matrix = direction
            if len(weights):
                used = add_to_pool(keys, counts, cells, weights[direction], pool, pooled, used)
                if direction + 1 < len(offsets):
                    continue
                drain_pool(pool, pooled, used, keys, counts)
                cells, matrix = used, 0
            if cells:
                listed, out = (keys[:cells], counts, shift), features[part, matrix]
                _formulas(listed, symmetric, flat_value, reads, firsts, seconds, histogram, closeness, out)


@step
def _count_few_pairs(
    levels: np.ndarray,
    voxels: np.ndarray,
    offset: int,
    symmetric: bool,
    shift: int,
    table: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
) -> int:
    """List cells as they are first met. A symmetric matrix keeps its upper triangle."""
    cells = 0
    for voxel in range(len(voxels)):
        position = voxels[at(voxel)]
        own, other = signed(levels[position]), signed(levels[at(position + offset)])
        key = at(min(own, other) << shift | max(own, other) if symmetric else own << shift | other)
        keys[at(cells)] = key
        cells += (table[key] == 0) & (other != 0)
        table[key] += other != 0
    for cell in range(cells):
        counts[at(cell)] = table[keys[at(cell)]]
        table[keys[at(cell)]] = 0
    return cells


@step
def _count_many_pairs(
    levels: np.ndarray,
    voxels: np.ndarray,
    offset: int,
    symmetric: bool,
    shift: int,
    table: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
) -> int:
    """The same, where the voxels outnumber the cells: count with the least work, then search the table."""
    for voxel in range(len(voxels)):
        position = voxels[at(voxel)]
        table[at(signed(levels[position]) << shift | signed(levels[at(position + offset)]))] += 1
    cells, rows = 0, len(table) >> shift
    for i in range(1, rows):
        table[at(i << shift)] = 0
        for j in range(i if symmetric else 1, rows):
            key = at(i << shift | j)
            count, table[key] = table[key], 0
            if symmetric:
                mirrored = at(j << shift | i)
                count, table[mirrored] = count + table[mirrored], 0
            keys[at(cells)], counts[at(cells)] = key, count
            cells += count != 0
    return cells


@step
def _formulas(
    listed: tuple[np.ndarray, np.ndarray, int],
    symmetric: bool,
    flat_value: float,
    reads: int,
    values: np.ndarray,
    more_values: np.ndarray,
    histogram: np.ndarray,
    closeness: np.ndarray,
    out: np.ndarray,
) -> None:
    keys, counts, shift = listed
    values, more_values, no_values = values[: len(keys)], more_values[: len(keys)], values[:0]
    one = signed(1)
    joint_entropy = sum_variance = math.nan
    if reads & _JOINT:
        largest, joint_entropy, energy = _describe_joint(keys, counts, shift, symmetric)
        out[0], out[3], out[10] = largest, joint_entropy, energy
    if reads & _DIFFERENCE:
        pairs, total = _project(listed, one, -one, values, histogram)
        inverse = inverse_normalised = moment = moment_normalised = inverse_variance = 0.0
        is_dense = len(values) > len(closeness)
        for n in range(len(closeness) if is_dense else len(values)):
            count = histogram[at(n)] if is_dense else counts[at(n)]
            weights = closeness[at(n if is_dense else signed(values[at(n)]))]
            inverse += count * weights[0]
            inverse_normalised += count * weights[1]
            moment += count * weights[2]
            moment_normalised += count * weights[3]
            inverse_variance += count * weights[4]
        mean, variance, _, _, entropy = _describe(values, no_values, histogram, pairs, total)
        out[4], out[5], out[6], out[11], out[12] = mean, variance, entropy, variance + mean * mean, mean
        out[13], out[14], out[15] = inverse / pairs, inverse_normalised / pairs, moment / pairs
        out[16], out[17] = moment_normalised / pairs, inverse_variance / pairs
    if reads & _SUM:
        pairs, total = _project(listed, one, one, values, histogram)
        mean, sum_variance, shade, prominence, entropy = _describe(values, no_values, histogram, pairs, total)
        out[7], out[8], out[9] = mean, sum_variance, entropy
        out[20], out[21], out[22] = sum_variance, shade, prominence
    if reads & _MARGINAL:
        pairs, total = _project(listed, one, one - one, values, histogram)
        if symmetric:
            total += _project(listed, one - one, one, more_values, histogram)[1]
            mean_i, variance_i, _, _, entropy_i = _describe(values, more_values, histogram, 2 * pairs, total)
            mean_j, variance_j, entropy_j = mean_i, variance_i, entropy_i
        else:
            mean_i, variance_i, _, _, entropy_i = _describe(values, no_values, histogram, pairs, total)
            total = _project(listed, one - one, one, values, histogram)[1]
            mean_j, variance_j, _, _, entropy_j = _describe(values, no_values, histogram, pairs, total)
        out[1], out[2] = mean_i, variance_i
        covariance, spread = (sum_variance - variance_i - variance_j) / 2, math.sqrt(variance_i * variance_j)
        out[18] = covariance / spread if spread > 1e-12 else flat_value
        out[19] = covariance + mean_i * mean_j
        if reads & _JOINT:
            shared, larger_entropy = (
                max(entropy_i + entropy_j - joint_entropy, 0.0),
                max(entropy_i, entropy_j),
            )
            out[23] = -shared / larger_entropy if larger_entropy > 1e-12 else flat_value * 0
            out[24] = math.sqrt(1 - math.exp(-2 * shared))


@step
def _describe_joint(
    keys: np.ndarray, counts: np.ndarray, shift: int, symmetric: bool
) -> tuple[float, float, float]:
    """The largest probability, the entropy and the energy."""
    total = largest = squares = parts = 0.0
    for cell in range(len(keys)):
        key = signed(keys[at(cell)])
        is_diagonal = key >> shift == key & ((1 << shift) - 1)
        # In a symmetric matrix a pair counts twice: in two cells, or in one on the diagonal.
        entry, copies = (
            counts[at(cell)] * (1 + (symmetric & is_diagonal)),
            1 + (symmetric & (not is_diagonal)),
        )
        total += copies * entry
        largest = max(largest, entry)
        squares += copies * entry * entry
        parts += copies * information(entry)
    return largest / total, (information(total) - parts) / total, squares / (total * total)


@step
def _project(
    listed: tuple[np.ndarray, np.ndarray, int],
    of_i: int,
    of_j: int,
    values: np.ndarray,
    histogram: np.ndarray,
) -> tuple[float, float]:
    """Add each cell's |of_i * i + of_j * j| to `histogram`. Gives the pairs and the sum of values."""
    keys, counts, shift = listed
    pairs = total = 0.0
    for cell in range(len(keys)):
        key, count = signed(keys[at(cell)]), counts[at(cell)]
        value = abs(of_i * (key >> shift) + of_j * (key & ((1 << shift) - 1)))
        values[at(cell)] = value
        histogram[at(value)] += count
        pairs += count
        total += count * value
    return pairs, total


@step
def _describe(
    values: np.ndarray, more_values: np.ndarray, histogram: np.ndarray, size: float, total: float
) -> tuple[float, float, float, float, float]:
    """The mean, second to fourth central moments and entropy of `histogram`, which is cleared as it is read.

    The two lists name its occupied bins, perhaps several times each.
    """
    mean, listed = total / size, len(values) + len(more_values)
    second = third = fourth = parts = 0.0
    for n in range(min(listed, len(histogram))):
        value = n
        if listed < len(histogram):
            value = signed(values[at(n)] if n < len(values) else more_values[at(n - len(values))])
        count, deviation = histogram[at(value)], value - mean
        histogram[at(value)] = 0
        square = deviation * deviation
        second += count * square
        third += count * square * deviation
        fourth += count * square * square
        parts += information(count)
    return mean, second / size, third / size, fourth / size, (information(size) - parts) / size


def maximal_correlation(
    lattice: Lattice, offsets: np.ndarray, merge_weights: np.ndarray | None, symmetric: bool
) -> np.ndarray:
    """PyRadiomics' MCC, as [part, matrix, 1]: the second singular value, after scaling by the margins."""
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
            matrices = [reduce(np.add, map(np.multiply, merge_weights, matrices))]
        for index, flat in enumerate(matrices):
            matrix = flat.reshape(len(present), -1)[1:, 1:]
            values[part, index] = _second_singular_value(matrix + matrix.T if symmetric else matrix)
    return values


def _second_singular_value(matrix: np.ndarray) -> float:
    if not matrix.any():
        return math.nan
    if len(matrix) == 1:
        return 1.0
    left, right = (np.sqrt(matrix.sum(axis=axis) / matrix.sum()) for axis in (1, 0))
    scaled = matrix / matrix.sum() / np.where(left, left, 1)[:, None] / np.where(right, right, 1)
    if len(matrix) <= _LARGEST_DECOMPOSED:
        return float(np.linalg.svd(scaled, compute_uv=False)[1])
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import aslinearoperator, svds

    # The first singular vectors are known. Without them, the second value is the largest.
    first = aslinearoperator(left[:, None]) @ aslinearoperator(right[None])
    rest = aslinearoperator(csr_array(scaled)) - first
    return float(svds(rest, 1, tol=1e-6, v0=np.cos(np.arange(len(matrix))), return_singular_vectors=False)[0])
