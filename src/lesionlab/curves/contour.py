"""Closed outlines of flat masks.

A point is the complex number `x + iy`. In a picture, x is the column and y the row, and pixel centres are
whole numbers. An outline does not repeat its first point.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

# The eight steps to a neighbour, in the order of turning from x towards y. Even ones cross a pixel's side.
_STEPS = np.array([1, 1 + 1j, 1j, -1 + 1j, -1, -1 - 1j, -1j, 1 - 1j])
_STEP_NUMBERS = np.array([[5, 6, 7], [4, 0, 0], [3, 2, 1]])


@dataclass(frozen=True, eq=False)
class Contour:
    """The outer border of a mask's largest piece, running so that its signed area is positive.

    `pieces` counts the mask's separate pieces, and `frame_share` is the share of the points that lie on the
    picture's edge, which is above 0 for a lesion that is cut off.
    """

    points: np.ndarray
    pieces: int = 1
    frame_share: float = 0.0


def trace(mask: np.ndarray) -> Contour:
    """Marching squares at level 0.5 round the largest piece of a 2D boolean mask.

    Pixels that meet at a corner are joined, holes are ignored, and the world beyond the picture is
    background, so the outline is always closed.
    """
    chains, _ = cv2.findContours(
        np.ascontiguousarray(mask, dtype=bool).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    if not chains:
        raise ValueError("An empty mask has no outline.")
    points = _side_midpoints(max(chains, key=_pixels_enclosed)[::-1, 0])
    height, width = mask.shape
    x, y = points.real, points.imag
    on_frame = (x < 0) | (y < 0) | (x > width - 1) | (y > height - 1)
    return Contour(points, len(chains), np.count_nonzero(on_frame) / len(points))


def _pixels_enclosed(chain: np.ndarray) -> float:
    return cv2.contourArea(chain) + len(chain) / 2 + 1  # Pick's theorem


def _side_midpoints(chain: np.ndarray) -> np.ndarray:
    """The midpoints of the border pixels' outward sides, which are the vertices of marching squares.

    Turning about a border pixel from the previous one to the next sweeps over background only, and each
    even step on the way crosses an outward side.
    """
    centres = chain[:, 0] + 1j * chain[:, 1]
    if len(chain) == 1:
        return centres + _STEPS[::2] / 2
    moves = np.roll(chain, -1, axis=0) - chain
    forward = _STEP_NUMBERS[moves[:, 1] + 1, moves[:, 0] + 1]
    back = np.roll(forward, 1) + 4
    first = back // 2 + 1
    counts = (back + (forward - back - 1) % 8) // 2 + 1 - first
    sides = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    return np.repeat(centres, counts) + _STEPS[2 * sides % 8] / 2


def signed_area(points: np.ndarray) -> float:
    return float(np.vdot(points, np.roll(points, -1)).imag / 2)


def perimeter(points: np.ndarray) -> float:
    return float(np.abs(np.roll(points, -1) - points).sum())


def tidy(points: np.ndarray) -> np.ndarray:
    """The same outline without repeated points, and running in the positive direction."""
    points = points[points != np.roll(points, -1)]
    return points if signed_area(points) >= 0 else np.roll(points[::-1], 1)


def smooth(points: np.ndarray, sigma: float) -> np.ndarray:
    """Average each point with its neighbours round the outline, by a Gaussian `sigma` points wide."""
    reach = int(3 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    wrapped = points.take(np.arange(-reach, len(points) + reach), mode="wrap")
    return np.convolve(wrapped, weights / weights.sum(), mode="valid")


def as_pairs(points: np.ndarray) -> np.ndarray:
    """Rows of (x, y), as OpenCV takes them."""
    return np.column_stack([points.real, points.imag]).astype(np.float32)
