"""Small operations on flat boolean regions."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np


@cache
def disc(radius: int) -> np.ndarray:
    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (rows**2 + columns**2 <= (radius + 0.5) ** 2).astype(np.uint8)


def grow(region: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(region.view(np.uint8), disc(radius)).view(bool)


def shrink(region: np.ndarray, radius: int) -> np.ndarray:
    """The picture's own edge does not eat into the region."""
    return cv2.erode(region.view(np.uint8), disc(radius)).view(bool)


def drop_specks(values: np.ndarray, radius: int) -> np.ndarray:
    """An opening, of a region as bytes or of every level of a picture at once."""
    return cv2.morphologyEx(values, cv2.MORPH_OPEN, disc(radius))


def close_gaps(region: np.ndarray, radius: int) -> np.ndarray:
    """A closing that does not join the region to the picture's edge."""
    return shrink(grow(np.pad(region, radius + 1), radius), radius)[
        (slice(radius + 1, -radius - 1),) * 2
    ].copy()


def depth(region: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the nearest pixel outside the region."""
    return cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 5)


def fill_holes(region: np.ndarray) -> np.ndarray:
    borders, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(region.shape, np.uint8), borders, -1, 1, cv2.FILLED).view(bool)


def convex_hull(region: np.ndarray) -> np.ndarray:
    hull = np.zeros(region.shape, np.uint8)
    borders, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if borders:
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(borders)), 1)
    return hull.view(bool)


def long_and_thin(region: np.ndarray, shortest: int) -> np.ndarray:
    """The pieces that reach at least this far and cover little of the box round them."""
    if np.count_nonzero(region) < shortest / 2:
        return np.zeros_like(region)
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    width, height, area = boxes[:, 2:].T
    length = np.hypot(width, height)
    return region & ((length >= shortest) & (area <= 0.12 * length**2)).take(pieces)


def dice(first: np.ndarray, second: np.ndarray) -> float:
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total if total else 1.0
