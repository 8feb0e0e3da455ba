"""The rim: the tissue around the lesion, and the border between the two."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lesionlab.features.radiomics.scene import Scene
from lesionlab.imaging.boxes import embed

_OF_EACH_SHELL = ("mean", "standard_deviation", "gradient_mean")


def rim_names(shells: int) -> list[str]:
    return [f"rim_{shell + 1}_{name}" for shell in range(shells) for name in _OF_EACH_SHELL]


def rim_features(scene: Scene, depths: Sequence[float]) -> list[float]:
    from scipy import ndimage

    distance = ndimage.distance_transform_edt(
        ~embed(scene.region, scene.box, scene.data.shape), scene.spacing
    )
    data = scene.data.astype(float)
    slope = np.sqrt(sum(np.gradient(data, axis=axis) ** 2 for axis in range(3) if data.shape[axis] > 1))
    mean, values = data[scene.box][scene.measured].mean(), []
    for near, far in zip((0, *depths), depths, strict=False):
        shell = (distance > near) & (distance <= far)
        values += (
            [data[shell].mean() - mean, data[shell].std(), slope[shell].mean()]
            if shell.any()
            else [np.nan] * 3
        )
    return values
