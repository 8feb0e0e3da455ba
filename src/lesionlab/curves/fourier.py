"""Closed curves as Fourier series.

A curve is `z(t) = sum of c[k] exp(2 pi i k t)` for k from -H to H, with t from 0 to 1 along its length. The
coefficients lie along an array's last axis, so the constant one, the curve's centre, is in the middle.
"""

from __future__ import annotations

import math

import numpy as np

from lesionlab.curves.contour import smooth, tidy

HARMONICS = 50
# A traced border is a staircase, up to 8% longer in some directions than in others. Measuring its length
# after averaging over this many points removes that, and moves no point.
STAIRCASE = 2.0


def orders(coefficients: np.ndarray) -> np.ndarray:
    """The k of each coefficient."""
    return np.arange(coefficients.shape[-1]) - coefficients.shape[-1] // 2


def fit(points: np.ndarray, harmonics: int = HARMONICS, *, staircase: float = 0.0) -> np.ndarray:
    """The coefficients of a polygon, travelled at constant speed in the positive direction.

    The integral is exact: it is the limit of spacing ever more points by arc length.
    """
    points = tidy(points)
    sides = np.roll(points, -1) - points
    # The floor keeps time moving round the tip of a spur, where the averaged sides cancel.
    lengths = np.maximum(np.abs(smooth(sides, staircase)), np.abs(sides) / 4) if staircase else np.abs(sides)
    durations = lengths / lengths.sum()
    velocities = sides / durations
    turns = np.roll(velocities, 1) - velocities
    coefficients = _transform(turns, np.cumsum(durations) - durations, harmonics)
    coefficients /= (2 * np.pi * np.maximum(np.abs(orders(coefficients)), 1)) ** 2
    coefficients[harmonics] = (points + sides / 2) @ durations
    return coefficients


def _transform(values: np.ndarray, times: np.ndarray, harmonics: int) -> np.ndarray:
    """`sum of values exp(-2 pi i k times)` for each k.

    Splitting k into a coarse and a fine part turns the whole table of exponentials into one small product.
    """
    count = 2 * harmonics + 1
    width = math.isqrt(count) + 1
    step = np.exp(-2j * np.pi * times)
    fine = _powers(np.ones_like(step), step, width)
    coarse = _powers(values * np.exp(2j * np.pi * harmonics * times), fine[-1] * step, width)
    return (coarse @ fine.T).ravel()[:count]


def _powers(first: np.ndarray, ratio: np.ndarray, count: int) -> np.ndarray:
    rows = np.empty((count, len(first)), complex)
    rows[0] = first
    for row in range(1, count):
        np.multiply(rows[row - 1], ratio, out=rows[row])
    return rows


def evaluate(coefficients: np.ndarray, count: int = 256) -> np.ndarray:
    """The curves' points at `count` even steps of t. `count` must be at least the number of coefficients."""
    spectrum = np.zeros((*coefficients.shape[:-1], count), complex)
    spectrum[..., orders(coefficients)] = coefficients
    return np.fft.ifft(spectrum, norm="forward")


def derivative(coefficients: np.ndarray) -> np.ndarray:
    return coefficients * (2j * np.pi * orders(coefficients))


def truncate(coefficients: np.ndarray, harmonics: int) -> np.ndarray:
    """The same curves with no harmonic above the given one."""
    return coefficients * (np.abs(orders(coefficients)) <= harmonics)


def blur(coefficients: np.ndarray, harmonic: float) -> np.ndarray:
    """Fade the harmonics out around the given one. Unlike cutting them off, this adds no ripple."""
    return coefficients * np.exp(-0.5 * ((orders(coefficients) ** 2 - 1).clip(0) / harmonic**2))


def normalise(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curves centred and at unit scale, and their scales: the norm of the non-constant coefficients."""
    centred = coefficients * (orders(coefficients) != 0)
    scales = np.linalg.norm(centred, axis=-1)
    return centred / scales[..., None], scales


def real_names(harmonics: int) -> list[str]:
    """The names of what `to_real` returns."""
    return [f"{axis}_{wave}{k}" for axis in "xy" for k in range(1, harmonics + 1) for wave in ("sin", "cos")]


def to_real(coefficients: np.ndarray) -> np.ndarray:
    """The weights of x and y on the orthonormal `√2 sin 2πkt` and `√2 cos 2πkt`, for k from 1."""
    harmonics = coefficients.shape[-1] // 2
    ahead, behind = coefficients[..., harmonics + 1 :], coefficients[..., harmonics - 1 :: -1]
    waves = np.stack([1j * (ahead - behind), ahead + behind], axis=-1) / math.sqrt(2)
    waves = waves.reshape(*coefficients.shape[:-1], 2 * harmonics)
    return np.concatenate([waves.real, waves.imag], axis=-1)


def from_real(weights: np.ndarray) -> np.ndarray:
    """The centred curves that `to_real` describes."""
    x, y = np.split(weights, 2, axis=-1)
    waves = (x + 1j * y) / math.sqrt(2)
    sines, cosines = waves[..., 0::2], waves[..., 1::2]
    centre = np.zeros((*weights.shape[:-1], 1))
    return np.concatenate([(cosines + 1j * sines)[..., ::-1], centre, cosines - 1j * sines], axis=-1)
