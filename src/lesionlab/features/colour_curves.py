"""Colour as closed curves along the outline and its offsets, in the outline's own Fourier basis."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.curves import fourier
from lesionlab.curves.contour import trace
from lesionlab.curves.offsets import outward_normals, sample
from lesionlab.features.colour_spread import CHANNELS
from lesionlab.features.colour_zones import Patch, percentiles

# Outward from the outline, as shares of the lesion's radius.
OFFSETS = {"inner": -0.2, "outline": 0.0, "outer": 0.15}
_POINTS = 256
_BANDS = ((1, 1), (2, 4), (5, 16), (17, 50))


def colour_curves(patch: Patch) -> dict[str, float]:
    """Each curve's mean and the amplitude in each band of harmonics, none of which depends on the start."""
    points, normals = _outline(patch)
    lab = cv2.GaussianBlur(patch.half, (0, 0), max(patch.radius / 100, 0.5))
    offsets = np.array(list(OFFSETS.values()))[:, None] * patch.radius
    curves = sample(lab, (points + offsets * normals - 0.5 - 0.5j) / 2)
    spectra = np.fft.rfft(curves.astype(float), axis=1, norm="forward")
    values = {}
    for name, spectrum in zip(OFFSETS, spectra, strict=True):
        for channel, coefficients in zip(CHANNELS, spectrum.T, strict=True):
            values[f"curve_{name}_{channel}_mean"] = coefficients[0].real
        for part, power in (
            ("l", np.abs(spectrum[:, 0]) ** 2),
            ("ab", (np.abs(spectrum[:, 1:]) ** 2).sum(axis=1)),
        ):
            for low, high in _BANDS:
                values[f"curve_{name}_{part}_{low}_{high}"] = np.log10(2 * power[low : high + 1].sum() + 1e-4)
    across = np.linspace(-0.35, 0.1, 19)[:, None] * patch.radius
    profiles = sample(lab, (points + across * normals - 0.5 - 0.5j) / 2)[..., 0]
    steepest = (profiles[2:] - profiles[:-2]).max(axis=0)
    for rank, value in zip((10, 50, 90), percentiles(steepest, (10, 50, 90)), strict=True):
        values[f"curve_edge_p{rank}"] = value
    values["curve_edge_variation"] = steepest.std() / (np.abs(steepest).mean() + 1e-3)
    return values


def _outline(patch: Patch) -> tuple[np.ndarray, np.ndarray]:
    """Points along the outline, and the normals of a smoother one, along which offsets seldom cross."""
    coefficients = fourier.fit(trace(patch.lesion).points, staircase=fourier.STAIRCASE)
    smoother = fourier.evaluate(fourier.blur(coefficients, 4), _POINTS)
    return fourier.evaluate(coefficients, _POINTS), outward_normals(smoother)
