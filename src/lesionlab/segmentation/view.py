"""A photograph at a fixed small size, without its hair, and the part of it that shows skin."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lesionlab.segmentation.regions import convex_hull, depth, disc, grow, shrink
from lesionlab.segmentation.result import no_lesion

# Lengths in `auto` are in pixels of a view of this area, so the picture's own size makes no difference.
VIEW_PIXELS = 150 * 112
_LAB_FROM_BYTES = np.array([[100 / 255, 0, 0, 0], [0, 1, 0, -128], [0, 0, 1, -128]])
_RIM_WIDTH = 12
_BLACK, _WHITE = 20, 248


@dataclass(frozen=True, eq=False)
class View:
    """`box` is the part of the photograph that is shown. `field` is false on a lens's frame or a margin."""

    box: tuple[slice, slice]
    rgb: np.ndarray
    lab: np.ndarray
    field: np.ndarray

    @cached_property
    def rim(self) -> np.ndarray:
        """The field's outer band, which is mostly skin."""
        return self.field & (depth(np.pad(self.field, 1))[1:-1, 1:-1] < _RIM_WIDTH)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each pixel's x + iy from the middle of the field, where 1 is half the side of a square view."""
        moments = cv2.moments(self.field.view(np.uint8))
        x = np.arange(self.field.shape[1]) - moments["m10"] / moments["m00"]
        y = np.arange(self.field.shape[0]) - moments["m01"] / moments["m00"]
        return ((x + 1j * y[:, None]) / (VIEW_PIXELS**0.5 / 2)).astype(np.complex64)


def to_lab(rgb: np.ndarray) -> np.ndarray:
    return cv2.transform(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab).astype(np.float32), _LAB_FROM_BYTES)


def shrink_picture(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (width, height). Halving is OpenCV's quick way to average, so do most of it that way."""
    while rgb.shape[1] >= 2 * size[0] and rgb.shape[0] >= 2 * size[1]:
        rgb = cv2.resize(rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(rgb, size, interpolation=cv2.INTER_LINEAR)


def make_view(rgb: np.ndarray) -> View:
    """Where a frame takes up much of the picture, the view is of what lies within it."""
    view = _view_of(rgb, np.s_[0 : rgb.shape[0], 0 : rgb.shape[1]])
    left, top, width, height = cv2.boundingRect(grow(view.field, 2).view(np.uint8))
    if width * height > 0.85 * view.field.size:
        return view
    down, across = np.divide(rgb.shape[:2], view.field.shape)
    rows = slice(int(top * down), round((top + height) * down))
    return _view_of(rgb, (rows, slice(int(left * across), round((left + width) * across))))


def _view_of(rgb: np.ndarray, box: tuple[slice, slice]) -> View:
    shown = rgb[box]
    zoom = np.sqrt(VIEW_PIXELS / (shown.shape[0] * shown.shape[1]))
    width, height = (round(side * zoom) for side in shown.shape[1::-1])
    double = shrink_picture(shown, (2 * width, 2 * height))
    # A closing wipes out whatever is dark and thin: hairs, and a ruler's ticks.
    shaved = shrink_picture(cv2.morphologyEx(double, cv2.MORPH_CLOSE, disc(2)), (width, height))
    red, green, blue = cv2.split(shaved)
    brightness, whiteness = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    frame = _dark_frame(brightness, brightness - whiteness) | _white_margin(whiteness)
    field = shrink(~frame, 2)
    if field.mean() < 0.05:
        raise no_lesion("the picture is dark")
    return View(box, shaved, to_lab(shaved), field)


def _dark_frame(brightness: np.ndarray, tint: np.ndarray) -> np.ndarray:
    """A lens shows a convex patch, so its frame lies outside the hull of what is lit.

    So does a lesion that covers a corner, but that is brown where a frame is grey or black.
    """
    full = rank(brightness[::2, ::2], 0.9)
    outside = ~convex_hull(shrink(brightness > max(0.45 * full, _BLACK), 1))
    count, pieces = cv2.connectedComponents(outside.view(np.uint8))
    is_black = (brightness <= max(0.25 * full, _BLACK)) | (tint < brightness // 6)
    black = np.bincount(pieces[is_black], minlength=count)
    return outside & (black > 0.1 * np.bincount(pieces[outside], minlength=count)).take(pieces)


def _white_margin(whiteness: np.ndarray) -> np.ndarray:
    """Paper round a scanned or padded photograph, which unlike a lesion is a box or spans the picture."""
    printed = convex_hull(shrink(whiteness < _WHITE, 1))
    _, _, width, height = cv2.boundingRect(printed.view(np.uint8))
    spans = max(width / printed.shape[1], height / printed.shape[0]) > 0.9
    return ~printed & (spans or np.count_nonzero(printed) > 0.95 * width * height)


def rank(values: np.ndarray, share: float) -> float:
    """The value that this share of the values lies below. NumPy's quantile costs several times as much."""
    position = int(share * (values.size - 1))
    return float(np.partition(values, position, axis=None)[position])
