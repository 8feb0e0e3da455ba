"""The separate pieces of a region. Voxels that share a face, an edge or a corner are joined.

Every mask that is read is checked for pieces, so this works on runs of voxels and needs only NumPy:
importing SciPy for it would take longer than reading the case.
"""

from __future__ import annotations

import numpy as np

from lesionlab.core.images import Grid
from lesionlab.imaging.boxes import occupied_box


def piece_sizes(region: np.ndarray) -> list[int]:
    """The voxels in each piece of a region that is not empty, largest first."""
    starts, stops, pieces = _label_runs(_padded(region[occupied_box(region)]))
    return sorted(np.bincount(pieces, stops - starts).astype(int).tolist(), reverse=True)


def take_piece(region: np.ndarray, grid: Grid, rank: int) -> np.ndarray:
    """The piece of that rank by size, from 0. Equal sizes go by place in the world, not in the file."""
    box = occupied_box(region)
    padded = _padded(region[box])
    starts, stops, pieces = _label_runs(padded)
    lengths = stops - starts
    sizes = np.bincount(pieces, lengths)
    middles = np.array(np.unravel_index(starts, padded.shape), dtype=float)
    middles[2] += lengths / 2
    centres = [np.bincount(pieces, axis * lengths) / sizes for axis in grid.affine[:3, :3] @ middles]
    chosen = pieces == np.lexsort((*np.round(centres, 2), -sizes))[rank]
    edges = np.zeros(padded.size, dtype=np.int8)
    edges[starts[chosen]], edges[stops[chosen]] = 1, -1
    piece = np.zeros_like(region)
    piece[box] = np.cumsum(edges, dtype=np.int8).reshape(padded.shape)[:, 1:, 1:-1]
    return piece


def _padded(region: np.ndarray) -> np.ndarray:
    """With an empty row and two empty columns, no run or neighbour wraps round in the flat array."""
    slices, rows, columns = region.shape
    padded = np.zeros((slices, rows + 1, columns + 2), dtype=bool)
    padded[:, 1:, 1:-1] = region
    return padded


def _label_runs(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each run's start and stop in the flat array, and the number of its piece."""
    flat = padded.ravel()
    edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    starts, stops = edges[::2], edges[1::2]
    row, plane = padded.shape[2], padded[0].size
    offsets = np.array([row] if len(padded) == 1 else [row, plane - row, plane, plane + row])[:, None]
    first = np.searchsorted(stops, starts + offsets).ravel()
    counts = np.searchsorted(starts, stops + offsets, side="right").ravel() - first
    runs = np.repeat(np.tile(np.arange(len(starts)), len(offsets)), counts)
    neighbours = np.arange(len(runs)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    roots = _join(len(starts), runs, neighbours)
    return starts, stops, (np.cumsum(roots == np.arange(len(roots))) - 1)[roots]


def _join(count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Union-find in bulk: hook each higher root under a lower one, flatten, and repeat."""
    roots = np.arange(count)
    while len(left):
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while ((above := roots[roots]) != roots).any():
            roots = above
        left, right = roots[left], roots[right]
        apart = left != right
        left, right = left[apart], right[apart]
    return roots
