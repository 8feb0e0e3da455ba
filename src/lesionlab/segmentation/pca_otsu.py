"""The segmentation of Davila, Moindjié and Beaulac (section 2.1), with the constants of their repository."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.curves.raster import resize, resize_mask
from lesionlab.segmentation.regions import close_gaps, dice, drop_specks, fill_holes, long_and_thin
from lesionlab.segmentation.result import RIVAL_SHARE, Found, no_lesion

# The constants in pixels were chosen for pictures with this longer side.
PAPER_SIDE = 600
_SEMI_AXES = (0.52, 0.67)
_AREA_WEIGHT, _CENTRALITY_WEIGHT = 0.35, 0.65
_FAINTEST_HAIR = 4
_SHORTEST_HAIR = 40


def segment(photograph: np.ndarray) -> Found:
    zoom = PAPER_SIDE / max(photograph.shape[:2])
    height, width = (max(round(side * zoom), 1) for side in photograph.shape[:2])
    rgb = resize(photograph, (height, width))
    region = _ellipse(rgb.shape[:2])
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (9, 9))
    top_hat = cv2.morphologyEx(np.ascontiguousarray(rgb[..., 0]), cv2.MORPH_BLACKHAT, cross)
    blurred = cv2.GaussianBlur(top_hat, (3, 3), 0)
    hair = _hair(blurred)
    inpainted = cv2.inpaint(rgb, hair.view(np.uint8), 6, cv2.INPAINT_TELEA) if hair.any() else rgb
    channel = _principal_channel(inpainted, region)
    level = _otsu(channel[region])
    thresholded = (channel <= level) & region
    cleaned, has_rival = _clean(thresholded)
    margin = 0.25 * (np.mean(channel[region & ~thresholded]) - np.mean(channel[thresholded]))
    steadiness = dice(cleaned & (channel <= level - margin), cleaned | (region & (channel <= level + margin)))
    stages = {
        "Original": rgb,
        "Top-hat of the red channel": top_hat,
        "Gaussian blur": blurred,
        "Hair, by Otsu's threshold": hair,
        "Telea inpainting": inpainted,
        "PCA channel": channel,
        "Otsu's threshold in the ellipse": thresholded,
        "Cleaned": cleaned,
    }
    return Found(resize_mask(cleaned, photograph.shape[:2]), steadiness, stages, has_rival)


def _ellipse(shape: tuple[int, ...]) -> np.ndarray:
    """The paper's pictures are wider than tall. An upright one gets the same ellipse, turned with it."""
    across, down = _SEMI_AXES if shape[1] >= shape[0] else _SEMI_AXES[::-1]
    rows, columns = ((np.arange(size) + 0.5) / size - 0.5 for size in shape)
    return (columns / across) ** 2 + (rows[:, None] / down) ** 2 <= 1


def _otsu(values: np.ndarray) -> float:
    return cv2.threshold(values.reshape(1, -1), 0, 255, cv2.THRESH_OTSU)[0]


def _hair(top_hat: np.ndarray) -> np.ndarray:
    """Otsu marks something even where there is no hair, so keep only what is long and thin."""
    return long_and_thin(top_hat > max(_otsu(top_hat), _FAINTEST_HAIR), _SHORTEST_HAIR)


def _principal_channel(rgb: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The region's first principal component, from 0 to 255, signed so that dark stays dark."""
    colours = np.compress(region.ravel(), rgb.reshape(-1, 3), axis=0).astype(np.float32)
    colours -= np.float32(cv2.mean(rgb, region.view(np.uint8))[:3])
    direction = np.linalg.eigh(colours.T @ colours)[1][:, -1]
    channel = rgb.astype(np.float32) @ (direction if direction.sum() >= 0 else -direction)
    low, high, _, _ = cv2.minMaxLoc(channel, region.view(np.uint8))
    if high == low:
        raise no_lesion("the picture is all one colour")
    return np.rint((channel - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


def _clean(thresholded: np.ndarray) -> tuple[np.ndarray, bool]:
    """Drop specks and close gaps, then keep the piece that is best by size and by nearness to the centre."""
    tidied = close_gaps(drop_specks(thresholded.view(np.uint8), 2).view(bool), 7)
    count, labels, boxes, centres = cv2.connectedComponentsWithStats(tidied.view(np.uint8))
    if count == 1:
        raise no_lesion("only specks are darker than the skin")
    areas = boxes[1:, cv2.CC_STAT_AREA]
    middle = np.array(thresholded.shape[::-1]) / 2
    centrality = 1 - np.linalg.norm(centres[1:] - middle, axis=1) / np.linalg.norm(middle)
    scores = _AREA_WEIGHT * areas / areas.max() + _CENTRALITY_WEIGHT * centrality
    best = scores.argmax()
    rivals = (areas > RIVAL_SHARE * areas[best]) & (centrality > 0.4)
    rivals[best] = False
    return fill_holes(labels == 1 + best), bool(rivals.any())
