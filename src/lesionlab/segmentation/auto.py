"""The default segmenter: a lesion is what differs from the skin around it."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.segmentation.regions import depth, fill_holes, grow
from lesionlab.segmentation.result import Found, no_lesion
from lesionlab.segmentation.view import make_view


def segment(rgb: np.ndarray) -> Found:
    view = make_view(rgb)
    rim = view.field & (depth(np.pad(view.field, 1))[1:-1, 1:-1] < 10)
    contrast = np.linalg.norm(view.lab - np.median(view.lab[rim], axis=0), axis=2) * view.field
    contrast = cv2.GaussianBlur(contrast, (0, 0), 1.5)
    if contrast.max() < 4:
        raise no_lesion("nothing stands out from the skin")
    _, found = cv2.threshold(np.uint8(2 * contrast.clip(0, 127)), 0, 1, cv2.THRESH_OTSU)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(found)
    lesion = grow(fill_holes(labels == 1 + boxes[1:, cv2.CC_STAT_AREA].argmax()), 2)
    mask = cv2.resize(lesion * np.uint8(255), rgb.shape[1::-1]) > 127
    return Found(mask, float(1 - contrast[rim].mean() / contrast[lesion].mean()), {"Mask": mask})
