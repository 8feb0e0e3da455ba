"""Flat pictures and masks, resized; and outlines, filled."""

from __future__ import annotations

import cv2
import numpy as np


def resize(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Average when shrinking, and interpolate when enlarging."""
    if pixels.shape[:2] == shape:
        return pixels
    if pixels.dtype not in (np.uint8, np.uint16, np.int16, np.float64):
        pixels = pixels.astype(np.float32, copy=False)
    method = cv2.INTER_AREA if shape[0] < pixels.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(pixels, shape[::-1], interpolation=method)


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return mask if mask.shape == shape else resize(mask * np.uint8(255), shape) > 127


def fill_outline(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels that an outline encloses or passes through."""
    corners = np.rint(16 * np.column_stack([points.real, points.imag])).astype(np.int32)
    return cv2.fillPoly(np.zeros(shape, np.uint8), [corners], 1, shift=4).view(bool)
