"""Bringing arbitrary intensity units to a common scale."""

from __future__ import annotations

import math

import numpy as np

_SAMPLE_SIZE = 60_000
# The body is what stands above this share of the image's robust range.
_BODY_THRESHOLD = 0.1
_FEWEST_BODY_VOXELS = 16
_LUMINANCE = np.array([0.299, 0.587, 0.114])


def luminance(rgb: np.ndarray) -> np.ndarray:
    """Rec. 601 luma."""
    return rgb @ _LUMINANCE


def regular_sample(shape: tuple[int, ...]) -> tuple[slice, ...]:
    """An index that takes evenly spread voxels, enough for a percentile."""
    long_axes = max(sum(size > 1 for size in shape), 1)
    stride = max(int((math.prod(shape) / _SAMPLE_SIZE) ** (1 / long_axes)), 1)
    return tuple(slice(min(stride, size) // 2, None, stride) for size in shape)


def body_level(values: np.ndarray) -> float:
    """The value that parts the body from the air around it. `values` is sorted."""
    low, high = float(values[len(values) // 50]), float(values[-1 - len(values) // 50])
    return low + _BODY_THRESHOLD * (high - low)


def body_statistics(data: np.ndarray, lesion: np.ndarray) -> tuple[float, float] | None:
    """The mean and standard deviation of the body outside the lesion, or None if the image shows none.

    The brightest and darkest hundredth are clipped, so that a few wild voxels cannot set the scale.
    """
    for sample in (regular_sample(data.shape), ...):
        values = data[sample][~lesion[sample]]
        values = values.astype(np.result_type(values.dtype, np.float32))
        values = np.sort(values[np.isfinite(values)])
        if len(values) >= _FEWEST_BODY_VOXELS:
            body = values[np.searchsorted(values, body_level(values), side="right") :].astype(np.float64)
            if len(body) >= _FEWEST_BODY_VOXELS:
                body = body.clip(body[len(body) // 100], body[-1 - len(body) // 100])
                if body[-1] > body[0]:
                    return float(body.mean()), float(body.std())
    return None


def image_statistics(data: np.ndarray) -> tuple[float, float] | None:
    """The mean and standard deviation of every voxel, or None if they are all alike."""
    values = data[np.isfinite(data)] if data.dtype.kind == "f" else data
    if values.size < 2 or values.min() == values.max():
        return None
    return float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64, ddof=1))


def fill_gaps(data: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Give each voxel in `gaps` its nearest neighbour's value, so that filters do not spread the gap."""
    from scipy import ndimage

    if gaps.all():
        return np.zeros_like(data)
    return data[tuple(ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True))]
