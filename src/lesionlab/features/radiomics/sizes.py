"""Matrices of grey level against a size: run length, zone size, zone distance or dependence.

The four families share their formulas.
"""

from __future__ import annotations

import math

import numpy as np

from lesionlab.features.radiomics.cells import add_to_pool, drain_pool, information
from lesionlab.features.radiomics.lattice import Lattice
from lesionlab.imaging.kernels import at, kernel, signed, step

FORMULAS = 17
_BY_LEVEL, _BY_SIZE = range(2)


def run_features(lattice: Lattice, offsets: np.ndarray, merge_weights: np.ndarray | None) -> np.ndarray:
    """[part, matrix, feature], with one matrix for each offset unless they are merged."""
    shift = lattice.top_level.bit_length()
    rows = min(max(lattice.shape), len(lattice.positions)) + 2
    merging = merge_weights is not None
    capacity = min(len(lattice.positions) * (len(offsets) if merging else 1), rows << shift) + 1
    features = np.full((lattice.parts, 1 if merging else len(offsets), FORMULAS), np.nan)
    _runs_by_part(
        lattice.levels,
        lattice.positions,
        lattice.bounds,
        offsets,
        np.empty(0) if merge_weights is None else merge_weights,
        shift,
        lattice.top_level,
        np.zeros(len(lattice.levels), np.uint32),
        np.zeros(rows << shift, np.uint32),
        np.zeros(rows << shift if merging else 0),
        np.empty((2, capacity), np.uint32),
        np.empty(capacity),
        np.arange(rows, dtype=np.uint32),
        np.zeros((2, max(rows, 1 << shift))),
        features,
    )
    return features


def item_features(lattice: Lattice, levels: np.ndarray, sizes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """[part, 1, feature], from the level and size of each zone or voxel. `bounds` parts them."""
    shift = lattice.top_level.bit_length()
    # Items of different sizes cannot be many: their sizes would add up to too much.
    largest = int(sizes.max())
    rows = min(largest, math.isqrt(2 * int(sizes.sum(dtype=np.int64)))) + 2
    capacity = min(len(sizes), rows << shift) + 1
    features = np.full((lattice.parts, 1, FORMULAS), np.nan)
    _items_by_part(
        levels,
        sizes,
        bounds,
        lattice.bounds,
        shift,
        np.zeros(largest + 1, np.uint32),
        np.zeros(rows << shift, np.uint32),
        np.empty(capacity, np.uint32),
        np.empty(capacity),
        np.zeros(rows, np.uint32),
        np.zeros((2, max(rows, 1 << shift))),
        features,
    )
    return features


@kernel
def _runs_by_part(
    levels: np.ndarray,
    positions: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    shift: int,
    top_level: int,
    so_far: np.ndarray,
    table: np.ndarray,
    pool: np.ndarray,
    key_lists: np.ndarray,
    counts: np.ndarray,
    size_of_row: np.ndarray,
    margins: np.ndarray,
    features: np.ndarray,
) -> None:
    keys, pooled = key_lists[0], key_lists[1]
    for part in range(len(bounds) - 1):
        voxels = positions[bounds[part] : bounds[part + 1]]
        used, covered = signed(0), 0.0
        for direction in range(len(offsets)):
            cells = _count_runs(
                levels, voxels, offsets[direction], shift, top_level, so_far, table, keys, counts
            )
            matrix, weight = direction, 1.0
            if len(weights):
                used = add_to_pool(keys, counts, cells, weights[direction], pool, pooled, used)
                covered += weights[direction]
                if direction + 1 < len(offsets):
                    continue
                drain_pool(pool, pooled, used, keys, counts)
                cells, matrix, weight = used, 0, covered
            if cells:
                _formulas(
                    keys,
                    counts,
                    cells,
                    shift,
                    size_of_row,
                    weight * len(voxels),
                    margins,
                    features[part, matrix],
                )


@step
def _count_runs(
    levels: np.ndarray,
    voxels: np.ndarray,
    offset: int,
    shift: int,
    top_level: int,
    so_far: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Each voxel notes and counts the cell of its run so far, with no branch and no walk along the run.

    The table then holds the runs of at least each length, and differences give those of exactly that length.
    """
    row = 1 << shift
    for voxel in range(len(voxels)):
        position = voxels[at(voxel)]
        level, earlier = signed(levels[position]), signed(so_far[at(position - offset)])
        # All ones if the levels are equal. A comparison would be compiled to a branch, which noise defeats.
        continues = (((earlier ^ level) & (row - 1)) - 1) >> 32
        key = (earlier & continues | level) + row
        so_far[position] = key
        table[at(key)] += 1
    cells = 0
    for level in range(1, top_level + 1):
        key = row | level
        while table[at(key)]:
            exactly = table[at(key)] - table[at(key + row)]
            keys[at(cells)], counts[at(cells)] = key, exactly
            cells += exactly != 0
            table[at(key)] = 0
            key += row
    return cells


@kernel
def _items_by_part(
    levels: np.ndarray,
    sizes: np.ndarray,
    bounds: np.ndarray,
    voxel_bounds: np.ndarray,
    shift: int,
    row_of_size: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    size_of_row: np.ndarray,
    margins: np.ndarray,
    features: np.ndarray,
) -> None:
    """A size gets a row of the table when it is first seen, since a zone can be as large as the region."""
    rows = 0
    for part in range(len(bounds) - 1):
        cells = signed(0)
        for item in range(bounds[part], bounds[part + 1]):
            size = sizes[at(item)]
            if row_of_size[size] == 0:
                rows += 1
                row_of_size[size], size_of_row[at(rows)] = rows, size
            key = at(signed(row_of_size[size]) << shift | signed(levels[at(item)]))
            if table[key] == 0:
                keys[at(cells)] = key
                cells += 1
            table[key] += 1
        for cell in range(cells):
            counts[at(cell)] = table[keys[at(cell)]]
            table[keys[at(cell)]] = 0
        if cells:
            voxels = float(voxel_bounds[part + 1] - voxel_bounds[part])
            _formulas(keys, counts, cells, shift, size_of_row, voxels, margins, features[part, 0])


@step
def _formulas(
    keys: np.ndarray,
    counts: np.ndarray,
    cells: int,
    shift: int,
    size_of_row: np.ndarray,
    voxels: float,
    margins: np.ndarray,
    out: np.ndarray,
) -> None:
    total = small = large = low = high = small_low = small_high = large_low = large_high = 0.0
    level_sum = size_sum = parts = squares = 0.0
    for cell in range(cells):
        key, count = signed(keys[at(cell)]), counts[at(cell)]
        row, column = at(key >> shift), at(key & ((1 << shift) - 1))
        margins[_BY_SIZE, row] += count
        margins[_BY_LEVEL, column] += count
        level, size = float(column), float(size_of_row[row])
        highness, largeness = level * level, size * size
        lowness, smallness = 1 / highness, 1 / largeness
        total += count
        small += count * smallness
        large += count * largeness
        low += count * lowness
        high += count * highness
        small_low += count * smallness * lowness
        small_high += count * smallness * highness
        large_low += count * largeness * lowness
        large_high += count * largeness * highness
        level_sum += count * level
        size_sum += count * size
        parts += information(count)
        squares += count * count
    level_mean, size_mean = level_sum / total, size_sum / total
    level_squares = size_squares = level_variance = size_variance = 0.0
    for cell in range(cells):
        key = signed(keys[at(cell)])
        row, column = at(key >> shift), at(key & ((1 << shift) - 1))
        # Clearing a margin as it is read makes it count once, however many cells lead to it.
        of_level, of_size = margins[_BY_LEVEL, column], margins[_BY_SIZE, row]
        margins[_BY_LEVEL, column] = margins[_BY_SIZE, row] = 0
        level_gap, size_gap = column - level_mean, size_of_row[row] - size_mean
        level_squares += of_level * of_level
        size_squares += of_size * of_size
        level_variance += of_level * level_gap * level_gap
        size_variance += of_size * size_gap * size_gap
    out[0], out[1], out[2], out[3] = small, large, low, high
    out[4], out[5], out[6], out[7] = small_low, small_high, large_low, large_high
    out[8], out[9], out[10], out[11] = (
        level_squares,
        level_squares / total,
        size_squares,
        size_squares / total,
    )
    out[13], out[14], out[15], out[16] = (
        level_variance,
        size_variance,
        information(total) - parts,
        squares / total,
    )
    for feature in range(FORMULAS):
        out[feature] /= total
    out[12] = total / voxels
