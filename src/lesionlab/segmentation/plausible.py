"""Refusing pictures that show no lesion on skin. Colours and slopes are in CIELAB units."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.segmentation.regions import depth, grow, shrink
from lesionlab.segmentation.result import no_lesion
from lesionlab.segmentation.skin import contrast, fit_skin, foreign_marks
from lesionlab.segmentation.view import View, make_view, rank, shrink_picture

_LEAST_CONTRAST = 5.0
_FAIR_LIGHTNESS = 70.0
# Wide enough for dark skin, and for dermoscopes that show skin as grey, lilac or salmon.
_SKIN_COLOURS = ((15, 101), (-10, 55), (-40, 48))
_MOST_BLOTCHES, _MOST_SLOPE = 20.0, 3.0
_LEAST_SKIN = 50
_FRECKLE = 0.05
_WIDEST_LINE = 14
_BUSY = "the picture is too busy to be a close view of skin"


class TooFaint(InputError):
    """This patch is too like the skin, though another in the picture may not be."""


def require_contrast(difference: float, skin: np.ndarray, doubt: float = 0.0) -> None:
    """On dark skin and in dim light, every difference in colour is smaller."""
    lightness = min(cv2.mean(skin)[0], _FAIR_LIGHTNESS)
    if difference < _LEAST_CONTRAST * (1 + doubt) * max(lightness / _FAIR_LIGHTNESS, 0.5):
        raise TooFaint(*no_lesion("nothing stands out from the skin").args)


def require_lesion(
    view: View, region: np.ndarray, skin: np.ndarray, usable: np.ndarray, difference: float
) -> None:
    border = region & ~_interior(region)
    cut_off = 1 - _interior(view.field)[border].mean()
    area = np.count_nonzero(region)
    # Freckles are small, and shadows lie at the side or run off the picture, so such a patch must be clearer.
    smallness = max(1 - area / (_FRECKLE * view.field.size), 0)
    require_contrast(difference, skin, smallness + 1.5 * cut_off + float(abs(view.positions[region].mean())))
    if (half_width := depth(region).max()) < _WIDEST_LINE / 2 and area > 20 * half_width**2:
        raise no_lesion("what stands out is a line, such as a hair")
    lightness = np.ascontiguousarray(view.lab[..., 0])
    if rank((lightness - skin[..., 0])[region], 0.5) > _LEAST_CONTRAST:
        raise no_lesion("what stands out is lighter than its surroundings")
    slopes = cv2.magnitude(cv2.Sobel(lightness, -1, 1, 0), cv2.Sobel(lightness, -1, 0, 1)) / 8
    # The dark part of an everyday scene runs off the picture and is full of hard edges.
    if cut_off > 0.15 and rank(slopes[region & shrink(usable, 1) | border], 0.9) > max(6, difference / 4.5):
        raise no_lesion(_BUSY)
    _require_skin(view, usable & ~grow(region, 3), skin, slopes)


def require_lesion_at(rgb: np.ndarray, mask: np.ndarray) -> None:
    """The same tests for a mask from elsewhere, which may take in parts as pale as the skin."""
    view = make_view(rgb)
    region = (shrink_picture(mask[view.box] * np.uint8(255), view.field.shape[::-1]) > 127) & view.field
    if not region.any():
        raise no_lesion("what stands out is a speck, or part of the frame")
    usable = view.field & ~foreign_marks(view)
    around = usable & ~grow(region, 3)
    if np.count_nonzero(around) < _LEAST_SKIN:
        around = usable & view.rim
    skin = fit_skin(view, around)
    differences = contrast(view.lab, skin)
    require_lesion(
        view, region, skin, usable, rank(differences[region], 0.9) - rank(differences[around], 0.5)
    )


def _interior(region: np.ndarray) -> np.ndarray:
    return shrink(np.pad(region, 1), 1)[1:-1, 1:-1]


def _require_skin(view: View, where: np.ndarray, skin: np.ndarray, slopes: np.ndarray) -> None:
    chosen = np.flatnonzero(where)
    if len(chosen) < _LEAST_SKIN:
        raise no_lesion("no skin shows round the darker part")
    # Beside a lesion that nearly fills the picture, what is left is its fringe, which is never even.
    is_wide = len(chosen) > np.count_nonzero(view.field) / 5
    chosen = chosen[:: len(chosen) // 1500 + 1]
    colours = view.lab.reshape(-1, 3).take(chosen, axis=0)
    if not all(
        low < rank(values, 0.5) < high for values, (low, high) in zip(colours.T, _SKIN_COLOURS, strict=True)
    ):
        raise no_lesion("the picture does not have the colour of skin")
    blotches = np.linalg.norm(colours - skin.reshape(-1, 3).take(chosen, axis=0), axis=1)
    if is_wide and (rank(blotches, 0.75) > _MOST_BLOTCHES or rank(slopes.take(chosen), 0.7) > _MOST_SLOPE):
        raise no_lesion(_BUSY)
