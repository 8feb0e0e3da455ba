"""Small synthetic scans, and texture features worked out the slow way, straight from their definitions."""

from collections import Counter
from itertools import product

import numpy as np
from scipy import ndimage

from lesionlab.core.images import Grid, Image, Mask
from lesionlab.features.radiomics.engine import measure_radiomics
from lesionlab.features.radiomics.presets import PRESETS
from lesionlab.features.radiomics.settings import RadiomicsSettings


def settings_like(preset="native", **changes):
    return RadiomicsSettings.parse(PRESETS[preset].model_dump() | changes)


def measure(data, region, /, preset="native", *, spacing=(1.0, 1.0, 1.0), grid=None, **changes):
    """The features by name, and the findings by kind."""
    grid = grid or Grid.regular(region.shape, spacing)
    result = measure_radiomics(Image(data, grid), Mask(region, grid), settings_like(preset, **changes))
    values = dict(zip(result.names, result.values.tolist(), strict=True))
    return values, {finding.kind: finding for finding in result.findings}


def head(shape=(22, 46, 50), seed=0):
    """A body in air, and a lopsided, textured lesion within it."""
    rng = np.random.default_rng(seed)
    z, y, x = np.ix_(*(np.linspace(-1, 1, size) if size > 1 else np.zeros(1) for size in shape))
    body = z**2 / 2 + y**2 + x**2 < 0.85
    lesion = (z - 0.05) ** 2 + 2 * (y - 0.1 + x / 3) ** 2 + (x + 0.15) ** 2 < 0.12
    texture = ndimage.gaussian_filter(rng.normal(size=shape), 1) * 80
    return (300 + texture + 200 * lesion) * body + rng.uniform(0, 10, shape), lesion


def half_steps(distance=1, in_plane=False):
    steps = product(range(-distance, distance + 1), repeat=3)
    return [s for s in steps if s > (0, 0, 0) and max(map(abs, s)) == distance and not (in_plane and s[0])]


def _moved(voxel, step, times=1):
    return tuple(a + times * b for a, b in zip(voxel, step, strict=True))


def _entropy(p):
    return -(p[p > 0] * np.log2(p[p > 0])).sum()


def slow_glcm(levels, step, symmetric):
    top = max(levels.values())
    matrix = np.zeros((top, top))
    for voxel, level in levels.items():
        if _moved(voxel, step) in levels:
            matrix[level - 1, levels[_moved(voxel, step)] - 1] += 1
    p = matrix + matrix.T * symmetric
    p /= p.sum()
    i, j = np.indices(p.shape) + 1
    di, dj = i - (p * i).sum(), j - (p * j).sum()
    hx, hy = _entropy(p.sum(axis=1)), _entropy(p.sum(axis=0))
    return {
        "glcm_contrast": (p * (i - j) ** 2).sum(),
        "glcm_correlation": (p * di * dj).sum() / np.sqrt((p * di**2).sum() * (p * dj**2).sum()),
        "glcm_autocorrelation": (p * i * j).sum(),
        "glcm_cluster_shade": (p * (di + dj) ** 3).sum(),
        "glcm_idmn": (p / (1 + (i - j) ** 2 / top**2)).sum(),
        "glcm_joint_energy": (p**2).sum(),
        "glcm_sum_entropy": _entropy(np.bincount((i + j).ravel(), p.ravel())),
        "glcm_imc1": (_entropy(p) - hx - hy) / max(hx, hy),
    }


def slow_runs(levels, step):
    runs = []
    for voxel, level in levels.items():
        if levels.get(_moved(voxel, step, -1)) != level:
            length = 1
            while levels.get(_moved(voxel, step, length)) == level:
                length += 1
            runs.append((level, length))
    return runs


def slow_zones(array):
    zones = []
    for level in np.unique(array[array > 0]):
        labels, _ = ndimage.label(array == level, np.ones((3, 3, 3)))
        zones += [(int(level), size) for size in np.bincount(labels.ravel())[1:].tolist()]
    return zones


def slow_dependence(levels, steps, tolerance):
    def alike(voxel, level):
        around = (levels.get(_moved(voxel, step, sign)) for step in steps for sign in (1, -1))
        return sum(other is not None and abs(other - level) <= tolerance for other in around)

    return [(level, alike(voxel, level) + 1) for voxel, level in levels.items()]


def slow_size_features(items):
    """Large-size high-level emphasis, size non-uniformity, size variance and entropy."""
    level, size = np.array(items, float).T
    non_uniformity = sum(count**2 for count in Counter(size).values()) / len(size)
    entropy = _entropy(np.array(list(Counter(items).values())) / len(size))
    return [np.mean(level**2 * size**2), non_uniformity, size.var(), entropy]
