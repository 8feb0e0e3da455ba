"""Choosing a segmenter, and what all of them share."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from lesionlab.core.errors import Finding, InputError, require_torch, suggest
from lesionlab.core.images import Image, Mask
from lesionlab.segmentation import auto, pca_otsu
from lesionlab.segmentation.result import Found, Segmented, no_lesion
from lesionlab.segmentation.view import make_view

METHODS = ("auto", "pca-otsu")
_SHORTEST_SIDE, _LONGEST_RATIO = 24, 8

Method = Callable[[np.ndarray], Found]


def load_segmenter(method: str = "auto") -> Callable[[Image], Segmented]:
    """`auto`, `pca-otsu`, or the path of a file that `train-segmenter` wrote."""
    if method in METHODS:
        return partial(_apply, auto.segment if method == "auto" else _paper, False)
    return partial(_apply, _trained(*_version(method)), True)


def segmenter_name(method: str) -> str:
    """A name that tells segmenters apart, and gives no path away."""
    return method if method in METHODS else _trained_name(*_version(method))


def _version(method: str) -> tuple[Path, int]:
    path = Path(method)
    if not path.is_file():
        fix = f"{suggest(method, METHODS)} Or give a file that `lesionlab train-segmenter` wrote."
        raise InputError("There is no such segmenter.", fix, method, "bad-setting")
    return path.resolve(), path.stat().st_mtime_ns


@lru_cache(maxsize=2)
def _trained(path: Path, _modified: int) -> Method:
    require_torch()
    from lesionlab.segmentation.trained import TrainedSegmenter

    return TrainedSegmenter.load(path).segment


@lru_cache(maxsize=2)
def _trained_name(path: Path, _modified: int) -> str:
    return f"trained-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}"


def _paper(rgb: np.ndarray) -> Found:
    # Otsu's threshold splits any picture in two, so first make sure that there is a lesion to find.
    auto.locate(make_view(rgb))
    return pca_otsu.segment(rgb)


def _apply(method: Method, takes_grey: bool, image: Image) -> Segmented:
    found = method(photograph(image, takes_grey=takes_grey))
    findings: tuple[Finding, ...] = ()
    if found.has_rival:
        problem = "The lesion is in several pieces, or there is more than one. The mask holds the main piece."
        findings = (Finding("warning", "lesion-pieces", problem, "Look at it on the contact sheet."),)
    if found.meets_frame:
        problem = "The lesion touches the edge of the lens's view, so its outline is closed along that edge."
        findings += (Finding("warning", "cut-off", problem, "Use a wider view if there is one."),)
    mask = Mask(found.region[None], image.grid, findings)
    return Segmented(mask, float(np.clip(found.confidence, 0, 1)), found.stages)


def photograph(image: Image, *, takes_grey: bool = False) -> np.ndarray:
    """A flat image as 8-bit RGB."""
    pixels = image.data[0]
    if len(image.data) > 1:
        raise no_lesion("only flat photographs can be segmented, and this is a volume")
    if min(pixels.shape[:2]) < max(_SHORTEST_SIDE, max(pixels.shape[:2]) / _LONGEST_RATIO):
        raise no_lesion(f"a picture of {pixels.shape[1]} by {pixels.shape[0]} pixels is too small or narrow")
    if image.is_colour:
        return np.ascontiguousarray(pixels)
    if not takes_grey:
        raise no_lesion("the picture is blank or grey, and not a colour photograph")
    if pixels.dtype != np.uint8:
        pixels = cv2.normalize(
            np.nan_to_num(pixels.astype(np.float32)), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U
        )
    return np.dstack([pixels] * 3)
