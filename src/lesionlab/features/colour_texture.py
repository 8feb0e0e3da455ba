"""Texture in bands an octave apart, named by the size of their pixels."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.features.colour_zones import Patch, percentiles

_SCALES = (1, 2, 4, 8, 16)


def texture(patch: Patch) -> dict[str, float]:
    values = {}
    lab = patch.lab
    skin = np.zeros(patch.half_lesion.shape, np.uint8)
    skin.ravel()[patch.zones["skin"]] = 255
    lesion = patch.lesion * np.uint8(255)
    for scale in _SCALES:
        coarser = cv2.pyrDown(lab)
        size = lab.shape[1::-1]
        band = lab - cv2.pyrUp(coarser, dstsize=size)
        cover = cv2.resize(lesion, size, interpolation=cv2.INTER_AREA)
        inside = np.flatnonzero(cover >= min(128, cover.max()))
        around = np.flatnonzero(cv2.resize(skin, size, interpolation=cv2.INTER_NEAREST))
        values |= {f"texture_{scale}_{name}": value for name, value in _band(band, inside, around).items()}
        lab = coarser
    return values


def _band(band: np.ndarray, inside: np.ndarray, around: np.ndarray) -> dict[str, float]:
    values = {}
    for channel, plane in zip("lab", cv2.split(band), strict=True):
        ranks = percentiles(plane.take(inside), (1, 25, 75, 99))
        values[f"{channel}_spread"] = np.log(ranks[2] - ranks[1] + 0.01)
        values[f"{channel}_tails"] = np.log(ranks[3] - ranks[0] + 0.01) - values[f"{channel}_spread"]
        values[f"{channel}_skew"] = (ranks[3] + ranks[0]) / (ranks[3] - ranks[0] + 0.01)
        if channel == "l":
            low, high = percentiles(plane.take(around), (25, 75))
            values["skin_spread"] = np.log(high - low + 0.01)
    return values
