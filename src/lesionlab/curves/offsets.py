"""Reading a picture along an outline and its inner and outer offsets."""

from __future__ import annotations

import cv2
import numpy as np


def outward_normals(points: np.ndarray) -> np.ndarray:
    """Unit normals of an outline that runs in the positive direction."""
    tangents = np.roll(points, -1) - np.roll(points, 1)
    return -1j * np.exp(1j * np.angle(tangents))


def sample(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate a picture at a 2D array of points. Beyond its edge, the nearest pixel serves."""
    x, y = points.real.astype(np.float32), points.imag.astype(np.float32)
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def inside(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return (np.abs(2 * points.real + 1 - shape[1]) <= shape[1]) & (
        np.abs(2 * points.imag + 1 - shape[0]) <= shape[0]
    )


def respace(points: np.ndarray, count: int) -> np.ndarray:
    """`count` points at even steps of arc length, from the same start."""
    closed = np.append(points, points[0])
    travelled = np.concatenate([[0], np.cumsum(np.abs(np.diff(closed)))])
    return np.interp(np.arange(count) * travelled[-1] / count, travelled, closed)
