"""How near a made mask is to a drawn one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from lesionlab.curves.contour import as_pairs, trace
from lesionlab.segmentation.regions import dice


@dataclass(frozen=True)
class Agreement:
    """Distances are in pixels, from each outline's points to the other outline: the mean and the 95th
    percentile. Where no mask was made, Dice is 0 and the distances are NaN.
    """

    dice: float = 0.0
    border_mean: float = float("nan")
    border_95: float = float("nan")


def compare_masks(made: np.ndarray, drawn: np.ndarray) -> Agreement:
    first, second = (as_pairs(trace(mask).points) for mask in (made, drawn))
    distances = np.concatenate([KDTree(first).query(second)[0], KDTree(second).query(first)[0]])
    return Agreement(dice(made, drawn), float(distances.mean()), float(np.percentile(distances, 95)))
