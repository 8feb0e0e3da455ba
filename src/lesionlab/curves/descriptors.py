"""Measures of a closed curve that need no alignment: they ignore its position, rotation and start point."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.curves import fourier
from lesionlab.curves.contour import as_pairs, perimeter, signed_area

SIZES = ("area", "perimeter", "diameter", "width")
_POINTS = 512
_BANDS = ((2, 2), (3, 3), (4, 4), (5, 6), (7, 9), (10, 13), (14, 19), (20, 27), (28, 37), (38, 50))
_LOBES = ((2, 2), (3, 4), (5, 9), (10, 19), (20, 49))
_BORDER_SCALES = (4, 8, 16, 32)
_FLOOR = 1e-10


def describe(coefficients: np.ndarray) -> dict[str, float]:
    """All descriptors by name. Those in `SIZES` have the curve's units, and the others have none."""
    shape, scale = fourier.normalise(coefficients)
    points = fourier.evaluate(shape, _POINTS)
    values = _form(points) | _energies(shape) | _asymmetry(points) | _border(shape)
    for name in SIZES:
        values[name] *= float(scale) ** (2 if name == "area" else 1)
    return values


def _form(points: np.ndarray) -> dict[str, float]:
    area, length = signed_area(points), perimeter(points)
    hull = points[cv2.convexHull(as_pairs(points), returnPoints=False).ravel()]
    sides = np.roll(hull, -1) - hull
    inward = ((points - hull[:, None]) * (sides.conj() / np.abs(sides))[:, None]).imag
    depths = np.abs(inward).min(axis=0)
    radii = np.abs(points)
    return {
        "area": area,
        "perimeter": length,
        "diameter": np.abs(hull - hull[:, None]).max(),
        "width": np.abs(inward).max(axis=1).min(),
        "compactness": 4 * np.pi * area / length**2,
        "solidity": area / abs(signed_area(hull)),
        "convexity": perimeter(hull) / length,
        "notch_depth_max": depths.max(),
        "notch_depth_mean": depths.mean(),
        "radius_variation": radii.std() / radii.mean(),
        "radius_min": radii.min(),
        "radius_max": radii.max(),
    }


def _energies(shape: np.ndarray) -> dict[str, float]:
    """The log share of the curve's energy in each band of harmonics."""
    power = np.abs(shape) ** 2
    k = fourier.orders(shape)
    values = {"energy_ellipse": np.log10(power[k == -1].sum() + _FLOOR)}
    for low, high in _BANDS:
        name = f"energy_{low}" if low == high else f"energy_{low}_{high}"
        values[name] = np.log10(power[(np.abs(k) >= low) & (np.abs(k) <= high)].sum() + _FLOOR)
    # A border with n lobes puts them at k = 1 + n if they are round with sharp notches between, and at
    # k = 1 - n if they are spikes with round bays between.
    for low, high in _LOBES:
        lobes = (np.abs(k - 1) >= low) & (np.abs(k - 1) <= high)
        notched, spiked = (power[lobes & side].sum() + _FLOOR for side in (k > 1, k < 1))
        values[f"notched_to_spiked_{low}_{high}"] = np.log10(notched / spiked)
    return values


def _asymmetry(points: np.ndarray) -> dict[str, float]:
    """How far the curve lies from its own mirror image, and from itself after half a turn.

    Each is a root mean square distance between matching points, in units of the curve's scale.
    """
    spectrum = np.fft.fft(points, norm="forward")
    # The overlap with the mirror image, for every start point, at the best angle of the mirror.
    overlap = _mirror(spectrum)
    best = int(overlap.argmax())
    across = np.roll(overlap, -best - len(overlap) * 3 // 8)[: len(overlap) // 4].max()
    return {
        "asymmetry_best_axis": np.sqrt(max(2 - 2 * overlap[best], 0)),
        "asymmetry_cross_axis": np.sqrt(max(2 - 2 * across, 0)),
        "asymmetry_half_turn": 2 * np.linalg.norm(spectrum[::2]),
    }


def _mirror(spectrum: np.ndarray) -> np.ndarray:
    return np.abs(fourier.evaluate(np.fft.fftshift(spectrum**2)[1:], 4 * _POINTS))


def _border(shape: np.ndarray) -> dict[str, float]:
    """How much longer, and how much more bent, than a circle the border is, at several scales."""
    values = {}
    for harmonic in _BORDER_SCALES:
        first = fourier.derivative(fourier.blur(shape, harmonic))
        velocity = fourier.evaluate(first, _POINTS)
        turns = np.angle(np.roll(velocity, -1) * velocity.conj())
        values[f"border_{harmonic}_length"] = np.abs(velocity).mean() / (2 * np.pi)
        values[f"border_{harmonic}_turning"] = np.abs(turns).sum() / (2 * np.pi)
        # In units of a circle's bend, on a scale that tames sharp corners.
        bends = np.arcsinh(np.sort(turns) * _POINTS / (2 * np.pi))
        values[f"border_{harmonic}_notches"] = -bends[: _POINTS // 20].mean()
        values[f"border_{harmonic}_tips"] = bends[-_POINTS // 20 :].mean()
        values[f"border_{harmonic}_bend_spread"] = bends[_POINTS * 3 // 4] - bends[_POINTS // 4]
        values[f"border_{harmonic}_concave"] = np.mean(turns < -1e-9)
    return values
