"""Turning and restarting outlines to match a template, a whole cohort at a time.

Turning a curve by an angle a multiplies each coefficient by `exp(i a)`, and delaying its start by d
multiplies coefficient k by `exp(-2 pi i k d)`. So with `s(d) = sum of c[k] conj(u[k]) exp(2 pi i k d)`, the
best start maximises |s|, and the best angle is the argument of s there.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lesionlab.curves.fourier import orders

GRID_STEPS = 100
_NEWTON_STEPS = 6
_BLOCK = 256
_MEAN_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class Alignment:
    """Each curve is `exp(i angle) shape(t - start)`. `distances` are squared, from shape to template."""

    shapes: np.ndarray
    angles: np.ndarray
    starts: np.ndarray
    distances: np.ndarray


def align(curves: np.ndarray, template: np.ndarray, *, exact: bool = True) -> Alignment:
    """Align rows of centred coefficients. Without `exact`, starts are the best of 100 even steps."""
    steps = GRID_STEPS * (2 if exact else 1)
    waves = _waves(np.arange(steps) / steps, orders(template))
    # A block's tables fit in the processor's cache.
    blocks = [
        _align_block(curves[row : row + _BLOCK], template, waves, exact)
        for row in range(0, len(curves), _BLOCK)
    ]
    return Alignment(*map(np.concatenate, zip(*blocks, strict=True)))


def _align_block(
    curves: np.ndarray, template: np.ndarray, waves: np.ndarray, exact: bool
) -> tuple[np.ndarray, ...]:
    products = curves * template.conj()
    match = np.abs(products @ waves.T)
    if exact:
        starts = _best_peak(products, match)
        shapes = curves * _waves(starts, orders(template))
    else:
        best = match.argmax(axis=1)
        starts, shapes = best / len(waves), curves * waves[best]
    overlap = shapes @ template.conj()
    angles = np.angle(overlap)
    shapes *= np.exp(-1j * angles)[:, None]
    distances = np.vecdot(curves, curves).real + np.vdot(template, template).real - 2 * np.abs(overlap)
    return shapes, angles % (2 * np.pi), starts % 1, distances.clip(0)


def _waves(starts: np.ndarray, k: np.ndarray) -> np.ndarray:
    """`exp(2 pi i k start)`, by repeated products, which cost far less than exponentials."""
    factors = np.empty((len(starts), len(k)), complex)
    factors[:] = np.exp(2j * np.pi * starts)[:, None]
    factors[:, 0] = np.exp(2j * np.pi * k[0] * starts)
    return np.cumprod(factors, axis=1, out=factors)


def _best_peak(products: np.ndarray, match: np.ndarray) -> np.ndarray:
    """Climb every peak of the grid that could be the highest, and keep the one that is.

    A nearly symmetric outline has peaks so alike that the grid alone ranks them wrongly.
    """
    steps = match.shape[1]
    # Between grid points, |s| can rise by no more than its curvature allows. Taking k from 1 leaves |s| as
    # it is, and leaves the large first harmonic out of the bound.
    rise = np.abs(products) @ (np.pi * (orders(products) - 1) / steps) ** 2 / 2
    rows, peaks = np.nonzero(match >= (match.max(axis=1) - rise)[:, None])
    before, height, after = (match[rows, (peaks + step) % steps] for step in (-1, 0, 1))
    is_peak = (height >= before) & (height >= after)
    vertices = peaks + (after - before) / np.maximum(4 * height - 2 * (before + after), 1e-12)
    rows = rows[is_peak]
    starts, heights = _climb(products[rows], vertices[is_peak] / steps, 1 / steps)
    by_row_then_height = np.lexsort((-heights, rows))
    return starts[by_row_then_height[np.searchsorted(rows, np.arange(len(products)))]]


def _climb(products: np.ndarray, starts: np.ndarray, longest_step: float) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method on |s|²."""
    k = orders(products)
    derivatives = (2j * np.pi * (k - 1)[:, None]) ** np.arange(3)
    heights = np.empty(len(starts))
    moving = np.arange(len(starts))
    for _ in range(_NEWTON_STEPS):
        value, first, second = ((products[moving] * _waves(starts[moving], k)) @ derivatives).T
        slope = (value.conj() * first).real
        bend = np.abs(first) ** 2 + (value.conj() * second).real
        step = (slope / np.maximum(-bend, 1e-12)).clip(-longest_step, longest_step)
        starts[moving] += step
        heights[moving] = np.abs(value) ** 2 + slope * step
        moving = moving[np.abs(step) > 1e-5]
        if not len(moving):
            break
    return starts, heights


def mean_shape(curves: np.ndarray) -> np.ndarray:
    """The unit curve nearest to all the given unit curves, by aligning and averaging in turn.

    It depends on neither the curves' order nor their poses.
    """
    mean = upright(curves[_most_typical(curves)])
    for _ in range(_MEAN_ROUNDS):
        previous, mean = mean, align(curves, mean).shapes.mean(axis=0)
        mean = upright(mean / np.linalg.norm(mean))
        if np.linalg.norm(mean - previous) < 1e-4:
            break
    return mean


def _most_typical(curves: np.ndarray) -> int:
    sizes = np.abs(curves)
    return int(np.linalg.norm(sizes - sizes.mean(axis=0), axis=1).argmin())


def upright(curve: np.ndarray) -> np.ndarray:
    """The curve with its long axis along x, starting from its more pointed end."""
    middle = len(curve) // 2
    ahead, behind = np.angle(curve[middle + 1]), np.angle(curve[middle - 1])
    k = orders(curve)
    turned = curve * np.exp(-0.5j * (ahead + behind + k * (ahead - behind)))
    half_turn = np.where(k % 2, 1, -1)
    return turned if turned[k % 2 == 0].real.sum() >= 0 else turned * half_turn
