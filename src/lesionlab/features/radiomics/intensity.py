"""Features of the intensities alone: first order, histogram and intensity-volume histogram."""

from __future__ import annotations

import math

import numpy as np

from lesionlab.features.radiomics.catalogue import names_of
from lesionlab.features.radiomics.cells import information
from lesionlab.imaging.binning import Binning
from lesionlab.imaging.kernels import at, kernel, step

FORMULAS = 22
MAX_IVH_BINS = 1_000_000
_DEFAULT_IVH_BINS = 1000


def statistics(
    ordered: np.ndarray,
    levels: np.ndarray,
    bounds: np.ndarray,
    shift: float = 0.0,
    voxel_volume: float = 1.0,
    normal_kurtosis: float = 0.0,
) -> np.ndarray:
    """First-order features as [part, feature]. Values are sorted within each part, as are their `levels`.

    `shift` is added to the values for energy and root mean square.
    """
    features = np.empty((len(bounds) - 1, FORMULAS))
    _statistics(ordered, levels, bounds, shift, voxel_volume, normal_kurtosis, features)
    return features


def describe(ordered: np.ndarray, levels: np.ndarray | None = None) -> dict[str, float]:
    """The first-order features of sorted values, by name."""
    levels = np.zeros(len(ordered), np.uint16) if levels is None else levels
    features = statistics(ordered, levels, np.array([0, len(ordered)], np.int64))
    return dict(zip(names_of("firstorder"), features[0].tolist(), strict=True))


@step
def _percentile(ordered: np.ndarray, share: float) -> float:
    place = share * (len(ordered) - 1)
    below = int(place)
    low, high = np.float64(ordered[below]), np.float64(ordered[min(below + 1, len(ordered) - 1)])
    return low + (place - below) * (high - low)


@kernel
def _statistics(
    all_values: np.ndarray,
    all_levels: np.ndarray,
    bounds: np.ndarray,
    shift: float,
    voxel_volume: float,
    normal_kurtosis: float,
    features: np.ndarray,
) -> None:
    for part in range(len(bounds) - 1):
        values, levels = (
            all_values[bounds[part] : bounds[part + 1]],
            all_levels[bounds[part] : bounds[part + 1]],
        )
        size, out = len(values), features[part]
        lowest, highest = np.float64(values[0]), np.float64(values[size - 1])
        p10, p25, median = _percentile(values, 0.1), _percentile(values, 0.25), _percentile(values, 0.5)
        p75, p90 = _percentile(values, 0.75), _percentile(values, 0.9)
        total = central_total = central_size = 0.0
        for n in range(size):
            value = np.float64(values[at(n)])
            is_central = (value >= p10) & (value <= p90)
            total += value
            central_total += value if is_central else 0.0
            central_size += 1.0 if is_central else 0.0
        mean, central_mean = total / size if highest > lowest else lowest, central_total / central_size
        second = third = fourth = from_mean = from_central_mean = from_median = energy = 0.0
        for n in range(size):
            value = np.float64(values[at(n)])
            gap = value - mean
            square = gap * gap
            second += square
            third += square * gap
            fourth += square * square
            from_mean += abs(gap)
            from_central_mean += abs(value - central_mean) if (value >= p10) & (value <= p90) else 0.0
            from_median += abs(value - median)
            energy += (value + shift) * (value + shift)
        parts = squares = 0.0
        start = 0
        while start < size:
            # Bisect for the end of this level.
            last, beyond = start, size
            while beyond - last > 1:
                middle = (last + beyond) >> 1
                same = levels[at(middle)] == levels[at(start)]
                last, beyond = (middle if same else last), (beyond if same else middle)
            count = float(beyond - start)
            parts += information(count)
            squares += count * count
            start = beyond
        variance = second / size
        deviation = math.sqrt(variance)
        out[0], out[1] = mean, variance
        out[2] = third / size / (variance * deviation) if variance else 0.0
        out[3] = fourth / size / (variance * variance) - 3 + normal_kurtosis if variance else 0.0
        out[4], out[5], out[6], out[7], out[8] = median, lowest, p10, p90, highest
        out[9], out[10] = p75 - p25, highest - lowest
        out[11], out[12], out[13] = from_mean / size, from_central_mean / central_size, from_median / size
        out[14] = deviation / mean if mean else math.nan
        out[15] = (p75 - p25) / (p75 + p25) if p75 + p25 else math.nan
        out[16], out[17], out[18], out[19] = (
            energy,
            math.sqrt(energy / size),
            deviation,
            energy * voxel_volume,
        )
        out[20], out[21] = (information(float(size)) - parts) / size, squares / size / size


def histogram_shape(levels: np.ndarray, bins: int) -> dict[str, float]:
    """What the intensity histogram adds to the first-order features of the grey levels."""
    counts = np.bincount(levels, minlength=bins + 1)[1:]
    modes = np.flatnonzero(counts == counts.max()) + 1
    gradient = np.gradient(counts) if len(counts) > 1 else np.full(1, np.nan)
    defined = 1 if len(counts) > 1 else math.nan
    return {
        "mode": float(modes[np.abs(modes - levels.mean()).argmin()]),
        "maximum_gradient": float(gradient.max()),
        "maximum_gradient_level": float(gradient.argmax() + defined),
        "minimum_gradient": float(gradient.min()),
        "minimum_gradient_level": float(gradient.argmin() + defined),
    }


def volume_histogram(
    ordered: np.ndarray, binning: Binning | None, low: float | None, high: float | None
) -> dict[str, float]:
    """The intensity-volume histogram. `low` and `high` are the re-segmentation's limits, if it has any.

    With no `binning`, whole numbers are their own bins, and other values get 1,000.
    """
    lowest, highest = float(ordered[0]), float(ordered[-1])
    first, last = lowest if low is None else low, highest if high is None else high
    if binning is None and last - first < MAX_IVH_BINS and np.array_equal(ordered, np.rint(ordered)):
        values, scale = ordered, np.arange(math.ceil(first), math.floor(last) + 1.0)
    elif binning is None or binning.width is None:
        bins = (binning or Binning(count=_DEFAULT_IVH_BINS)).bins(lowest, highest)
        values, scale = bins.levels(ordered), np.arange(1.0, bins.count + 1)
        first, last = 1, bins.count
    else:
        bins = binning.bins(lowest, last, low, MAX_IVH_BINS)
        scale = bins.start + (np.arange(bins.count) + 0.5) * bins.width
        values, first = scale[bins.levels(ordered) - 1], bins.start
        last = last if high is not None else float(scale[-1] + bins.width / 2)
    volume = 1 - np.searchsorted(values, scale) / len(values)
    fraction = (scale - first) / (last - first) if last > first else np.full(len(scale), np.nan)

    def volume_at(share: float) -> float:
        return float(np.max(volume, where=fraction >= share - 1e-12, initial=0)) if last > first else math.nan

    def intensity_at(share: float) -> float:
        beyond = scale[-1] + (scale[1] - scale[0] if len(scale) > 1 else 1)
        return float(np.min(scale, where=volume <= share + 1e-12, initial=beyond))

    return {
        "volume_at_10": volume_at(0.1),
        "volume_at_90": volume_at(0.9),
        "intensity_at_10": intensity_at(0.1),
        "intensity_at_90": intensity_at(0.9),
        "volume_difference": volume_at(0.1) - volume_at(0.9),
        "intensity_difference": intensity_at(0.1) - intensity_at(0.9),
        "area_under_curve": float(np.trapezoid(volume, fraction)),
    }
