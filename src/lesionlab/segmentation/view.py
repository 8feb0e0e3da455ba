"""A photograph at a fixed small size, without its hair, and with the part of it that shows skin."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from lesionlab.segmentation.regions import convex_hull, disc, shrink
from lesionlab.segmentation.result import no_lesion

# Every length in this package's unlearnt steps is in pixels of a view of this area, whatever the picture's.
VIEW_PIXELS = 150 * 112
LAB_OFFSET = np.float32([0, 128, 128])
LAB_SCALE = np.float32([100 / 255, 1, 1])


@dataclass(frozen=True, eq=False)
class View:
    """`field` is false on a lens's dark frame and on a plain margin."""

    rgb: np.ndarray
    lab: np.ndarray
    field: np.ndarray


def to_lab(rgb: np.ndarray) -> np.ndarray:
    return (cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab) - LAB_OFFSET) * LAB_SCALE


def shrink_picture(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (width, height). Halving is OpenCV's quick way to average, so do most of it that way."""
    while rgb.shape[1] >= 2 * size[0] and rgb.shape[0] >= 2 * size[1]:
        rgb = cv2.resize(rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(rgb, size, interpolation=cv2.INTER_LINEAR)


def make_view(rgb: np.ndarray) -> View:
    zoom = np.sqrt(VIEW_PIXELS / (rgb.shape[0] * rgb.shape[1]))
    width, height = (max(1, round(side * zoom)) for side in rgb.shape[1::-1])
    double = shrink_picture(rgb, (2 * width, 2 * height))
    shaved = shrink_picture(cv2.morphologyEx(double, cv2.MORPH_CLOSE, disc(2)), (width, height))
    return View(shaved, to_lab(shaved), _field(shaved))


def _field(rgb: np.ndarray) -> np.ndarray:
    """A lens shows a convex patch, so the hull of what is lit keeps a dark lesion at the patch's edge."""
    brightness = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    lit = brightness > max(0.45 * np.percentile(brightness[::2, ::2], 90), 20)
    field = shrink(convex_hull(shrink(lit, 1)), 2)
    if field.mean() < 0.05:
        raise no_lesion("the picture is dark")
    return field
