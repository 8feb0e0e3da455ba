"""Choosing a segmenter, and what all of them share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from lesionlab.core.errors import InputError, suggest
from lesionlab.core.images import Image, Mask
from lesionlab.segmentation import auto, pca_otsu
from lesionlab.segmentation.result import Segmented

METHODS = ("auto", "pca-otsu")
Method = Callable[[np.ndarray], tuple[np.ndarray, float]]


def load_segmenter(method: str = "auto") -> Callable[[Image], Segmented]:
    """`auto`, `pca-otsu`, or the path of a file that `train-segmenter` wrote."""
    if method not in METHODS:
        raise InputError("There is no such segmenter.", suggest(method, METHODS), method)
    return partial(_apply, auto.segment if method == "auto" else _pca_otsu)


def _apply(method: Method, image: Image) -> Segmented:
    region, confidence = method(image.data[0])
    return Segmented(Mask(region[None], image.grid), float(np.clip(confidence, 0, 1)))


def _pca_otsu(rgb: np.ndarray) -> tuple[np.ndarray, float]:
    zoom = pca_otsu.PAPER_SIDE / max(rgb.shape[:2])
    stages = pca_otsu.run_stages(cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))
    return cv2.resize(stages.cleaned * np.uint8(255), rgb.shape[1::-1]) > 127, stages.confidence
