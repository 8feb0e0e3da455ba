"""From a mask at the view's size to a border placed on the photograph's own pixels."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from lesionlab.curves.contour import perimeter, signed_area, smooth, trace
from lesionlab.curves.offsets import outward_normals, respace, sample
from lesionlab.curves.raster import fill_outline
from lesionlab.segmentation.skin import contrast
from lesionlab.segmentation.view import View, rank, to_lab

# In pixels of the view.
_REACH = 3.0
_HAIR_WIDTH = 2.5
_SMOOTHING = 0.75
_MOST_POINTS, _MOST_STEPS = 4096, 96


@dataclass(frozen=True, eq=False)
class Rough:
    """A lesion in the view. Contrast with `skin` is about `outside` round it and `inside` within it."""

    region: np.ndarray
    skin: np.ndarray
    usable: np.ndarray
    outside: float
    inside: float


def refine(rgb: np.ndarray, view: View, rough: Rough) -> np.ndarray:
    """Slide each point of the rough outline along its normal, to where the lesion gives way to skin.

    Only a band round the outline is read, so a large photograph costs little more than a small one.
    """
    shown = rgb[view.box]
    down, across = np.divide(shown.shape[:2], view.field.shape)

    def enlarge(points: np.ndarray) -> np.ndarray:
        return (points.real + 0.5) * across - 0.5 + 1j * ((points.imag + 0.5) * down - 0.5)

    traced = smooth(trace(rough.region).points, 1.5)
    length = perimeter(traced)
    points = respace(traced, int(np.clip(length * across / 2, 2 * length, _MOST_POINTS)))
    per_pixel = len(points) / length
    normals = outward_normals(smooth(points, 2 * per_pixel))
    steps = int(np.clip(2 * _REACH * across, 12, _MOST_STEPS))
    band = points + ((np.arange(steps) + 0.5) * 2 / steps - 1)[:, None] * _REACH * normals
    colours = _shave(sample(shown, enlarge(band)), int(_HAIR_WIDTH * per_pixel / 2))
    differences = contrast(to_lab(colours), sample(rough.skin, band))
    share = (differences - rough.outside) / (rough.inside - rough.outside)
    shifts, softness = _edge(share)
    known = sample(rough.usable.astype(np.float32), band).min(axis=0)
    radius = np.sqrt(abs(signed_area(points)) / np.pi)
    # Pigment fades out beyond its half-way line, and people draw round all of it. A sharp edge has no fringe.
    fringe = min(softness, 0.5 + 0.05 * radius)
    moved = points + (smooth(shifts * known, _SMOOTHING * per_pixel) + fringe - 0.5 / across) * normals
    mask = np.zeros(rgb.shape[:2], bool)
    mask[view.box] = fill_outline(enlarge(moved), shown.shape[:2])
    return mask


def _shave(band: np.ndarray, reach: int) -> np.ndarray:
    """Wipe out the hairs that cross the border, by a closing along it."""
    wrapped = cv2.copyMakeBorder(band, 0, 0, 2 * reach, 2 * reach, cv2.BORDER_WRAP)
    closed = cv2.morphologyEx(wrapped, cv2.MORPH_CLOSE, np.ones((1, 2 * reach + 1), np.uint8))
    return closed[:, 2 * reach : 2 * reach + band.shape[1]]


def _edge(share: np.ndarray) -> tuple[np.ndarray, float]:
    """Where each column of the band crosses half-way, and how wide that crossing typically is.

    Counting how much of a column is lesion, in place of seeking one crossing, shrugs off specks.
    """
    is_lesion = ((share - 0.45) * 3 + 0.5).clip(0, 1)
    fading = (share > 0.2) & (share < 0.8)
    return _REACH * (2 * is_lesion.mean(axis=0) - 1), 2 * _REACH * rank(fading.mean(axis=0), 0.5)
