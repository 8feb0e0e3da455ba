"""What the skin would look like with no lesion on it, and how far each pixel is from that."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.segmentation.regions import depth, disc, grow, long_and_thin
from lesionlab.segmentation.view import View, rank

_SAMPLES = 600
_STIFFNESS = np.diag([0, 0.01, 0.01, 0.003])
# Redness counts for less, since healthy skin is blotchy in it.
_CHROMA_WEIGHTS = np.array([[0, 0.7**2, 1]])


def fit_skin(view: View, where: np.ndarray) -> np.ndarray:
    """A Lab picture of even skin under uneven light: a slope, and a fall towards the corners.

    The fit starts from the paler half of the pixels in `where` and gives little weight to those far from it,
    so a lesion that covers part of them does not pull it.
    """
    chosen = np.flatnonzero(where)
    chosen = chosen[:: max(len(chosen) // _SAMPLES, 1)]
    colours = view.lab.reshape(-1, 3).take(chosen, axis=0)
    x, y = view.positions.real, view.positions.imag
    outward = x * x + y * y
    # Inside the ring that was sampled there is no evidence, so the light stays as at that ring.
    outward = np.maximum(outward - np.float32(rank(outward.take(chosen), 0.05)), 0)
    terms = np.column_stack([np.ones(len(chosen)), x.take(chosen), y.take(chosen), outward.take(chosen)])
    paleness = colours[:, 0] - colours[:, 2] / 2
    paler = np.sort(colours[paleness >= rank(paleness, 0.5)], axis=0)
    weights = np.zeros((4, 3))
    weights[0] = paler[len(paler) // 2]
    for _ in range(3):
        errors = np.square(colours - terms @ weights) @ np.ones(3)
        trusted = terms.T / (1 + errors / (rank(errors, 0.4) + 1)) ** 2
        weights = _solve(trusted @ terms, trusted @ colours)
    return cv2.transform(cv2.merge([x, y, outward]), weights[[1, 2, 3, 0]].T)


def _solve(moments: np.ndarray, targets: np.ndarray) -> np.ndarray:
    moments = moments + _STIFFNESS * moments[0, 0]
    weights = np.linalg.solve(moments, targets)
    if weights[3, 0] > 0:  # no lens lights its corners more: that is a lesion's fringe in the middle
        weights[3] = 0
        weights[:3] = np.linalg.solve(moments[:3, :3], targets[:3])
    return weights


def contrast(lab: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """Colour distance from the skin. Being lighter is glare more often than lesion, so it counts little."""
    difference = lab - skin
    darker = np.maximum(-difference[..., 0], 0)
    chroma = cv2.transform(difference * difference, _CHROMA_WEIGHTS)
    return np.sqrt(darker * darker + chroma * (np.float32(0.25) + np.float32(0.75) * (darker > 0)))


def foreign_marks(view: View) -> np.ndarray:
    """Coloured ink, pen strokes and a ruler's white body. A blue patch in the middle may be a lesion."""
    rim = view.rim
    lightness, red, yellow = cv2.split(view.lab)
    skin = [rank(plane[rim], 0.5) for plane in (lightness, red, yellow)]
    ink = (yellow < min(skin[2] - 15, -12)) | (red < min(skin[1] - 20, -12))
    white = (lightness > min(skin[0] + 8, 88)) & (
        red * red + yellow * yellow < min(36, (skin[1] ** 2 + skin[2] ** 2) / 9)
    )
    if ink.any():
        ink &= ~_lone_central_patch(ink, view)
    marks = grow(ink | white | _strokes(lightness), 1)
    return marks if np.count_nonzero(rim & ~marks) > np.count_nonzero(rim) / 4 else np.zeros_like(marks)


def _lone_central_patch(ink: np.ndarray, view: View) -> np.ndarray:
    """Ink comes as several dots, or as lines, and is put beside what the picture is of."""
    _, pieces = cv2.connectedComponents(ink.view(np.uint8))
    middle = ink & (np.abs(view.positions) < 0.6)
    if not (middle & (depth(ink) > 1.5) & (np.abs(view.positions) < 0.2)).any():
        return np.zeros_like(ink)
    sizes = np.bincount(pieces[middle])
    return (pieces == sizes.argmax()) & (sizes.max() > 0.7 * sizes.sum())


def _strokes(lightness: np.ndarray) -> np.ndarray:
    """Dark lines too thick to have been shaved off with the hair."""
    return long_and_thin(cv2.morphologyEx(lightness.astype(np.uint8), cv2.MORPH_BLACKHAT, disc(4)) > 20, 40)
