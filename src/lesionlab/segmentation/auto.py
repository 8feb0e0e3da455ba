"""The default segmenter: a lesion is a compact patch that differs from the skin around it.

It learns nothing. The skin's colour is fitted near the picture's edge; the patch with the clearest border is
the seed; the skin is fitted again round the seed; and the lesion is what lies past half-way between the two.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lesionlab.segmentation.border import Rough, refine
from lesionlab.segmentation.plausible import TooFaint, require_contrast, require_lesion
from lesionlab.segmentation.regions import close_gaps, depth, dice, drop_specks, fill_holes, grow, shrink
from lesionlab.segmentation.result import RIVAL_SHARE, Found, no_lesion
from lesionlab.segmentation.skin import contrast, fit_skin, foreign_marks
from lesionlab.segmentation.view import View, make_view, rank

# In pixels of the view.
_NEAR_SKIN = (5, 15, 30)
_BLUR = 2.0
_LEAST_AREA = 12
_LEAST_SKIN = 300
_LEVELS = 10
_MANY_SPOTS = 4
_BORDER_LEVELS = (0.4, 0.55, 0.7)
_FAINTEST = 1.7


@dataclass(frozen=True, eq=False)
class Located:
    """The rough lesion, its seed, and each pixel's level, from 0 for skin to 1 for lesion."""

    rough: Rough
    seed: np.ndarray
    level: np.ndarray

    @cached_property
    def confidence(self) -> float:
        """High where the mask hardly depends on the level chosen, and the skin is plain beside the lesion."""
        tight, loose = (fill_holes(_piece_on(self.seed, self.level > cut)) for cut in (0.7, 0.2))
        return float(dice(tight, loose) * (1 - self.rough.outside / self.rough.inside))


def segment(rgb: np.ndarray) -> Found:
    view = make_view(rgb)
    found = locate(view)
    rough = found.rough
    rivals = _count_rivals(view, rough, found.level)
    if rivals >= _MANY_SPOTS and rough.region.mean() < 0.02:
        raise no_lesion("there are many small spots, and none stands out")
    mask = refine(rgb, view, rough)
    stages = {
        "Original": rgb,
        "Without hair": view.rgb,
        "Without frame, ink or ruler": view.rgb * rough.usable[..., None],
        "Contrast with the skin": found.level,
        "Clearest patch": found.seed,
        "Rough mask": rough.region,
        "Refined mask": mask,
    }
    meets_frame = int(np.count_nonzero(grow(rough.region, 1) & ~view.field)) > _LEAST_AREA
    return Found(mask, found.confidence, stages, rivals > 0, meets_frame)


def locate(view: View) -> Located:
    """Find the lesion at the view's size, or refuse the picture."""
    usable = view.field & ~foreign_marks(view)
    skin = fit_skin(view, view.rim & usable)
    # The root keeps a lesion's darkest part from outshining its true, paler border.
    values = _blur(np.sqrt(contrast(view.lab, skin)), usable)
    seed = _clearest_patch(values, usable, view, _FAINTEST)
    try:
        found, doubt = _grow_seed(view, usable, skin, seed), 0.0
    except TooFaint:
        # A wide blush can win over the lesion within it, so look once more, above the blush's level.
        seed = _clearest_patch(values, usable, view, rank(values[seed], 0.5))
        found, doubt = _grow_seed(view, usable, skin, seed), 1.0
    rough = found.rough
    if found.confidence < 0.5 and rough.region.mean() < 0.15:
        # Small, hazy and not what the camera was aimed at: most likely a blotch of ordinary skin.
        doubt = max(doubt, 4 * float(abs(view.positions[rough.region].mean())))
    require_contrast(rough.inside - rough.outside, rough.skin, doubt)
    return found


def _grow_seed(view: View, usable: np.ndarray, skin: np.ndarray, seed: np.ndarray) -> Located:
    away = depth(~seed)
    around = usable & (away > _NEAR_SKIN[0]) & (away < _NEAR_SKIN[2])
    if np.count_nonzero(around) > _LEAST_SKIN:
        skin = fit_skin(view, around)
        near = around & (away < _NEAR_SKIN[1])
        around = near if near.any() else around
    else:
        around = view.rim & usable
    differences = contrast(view.lab, skin)
    inside, outside = rank(differences[seed], 0.5), rank(differences[around], 0.5)
    require_contrast(inside - outside, skin)
    level = (_blur(np.minimum(differences, inside), usable) - outside) / (inside - outside)
    region = fill_holes(close_gaps(_contained_piece(seed, level), 4))
    require_lesion(view, region, skin, usable, inside - outside)
    return Located(Rough(region, skin, usable, outside, inside), seed, level)


def _blur(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Pixels that are not usable neither count nor get a value."""
    weights = usable.astype(np.float32)
    total, weight = (cv2.GaussianBlur(each, (11, 11), _BLUR) for each in (values * weights, weights))
    return total / (weight + 1e-3) * weights


def _clearest_patch(values: np.ndarray, usable: np.ndarray, view: View, faintest: float) -> np.ndarray:
    """Of all patches at several levels, the best by border steepness, size, compactness and centrality."""
    slopes = cv2.magnitude(cv2.Sobel(values, -1, 1, 0), cv2.Sobel(values, -1, 0, 1)) * shrink(usable, 1)
    opened = drop_specks(values, 2)
    floor = max(rank(values[usable], 0.1), faintest)
    best, best_score = None, 0.0
    for level in np.geomspace(floor, max(opened.max(), floor), _LEVELS + 2)[1:-1].tolist():
        for border in _solid_patches(opened > level):
            moments = cv2.moments(border)
            area = moments["m00"]
            steepness = slopes[border[:, 0, 1], border[:, 0, 0]].sum() / len(border)
            compactness = area / cv2.arcLength(border, True) ** 2
            distance = abs(view.positions[int(moments["m01"] / area), int(moments["m10"] / area)])
            score = steepness * area**0.6 * compactness * np.exp(-2 * min(distance, 1) ** 2)
            if score > best_score:
                best, best_score = border, score
    if best is None:
        raise no_lesion("nothing stands out from the skin")
    return cv2.drawContours(np.zeros(values.shape, np.uint8), [best], -1, 1, cv2.FILLED).view(bool)


def _solid_patches(region: np.ndarray) -> list[np.ndarray]:
    """The outer borders of pieces that are neither tiny nor hollow, as a vignette or a drawn ring is."""
    borders, tree = cv2.findContours(region.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    if not borders:
        return []
    areas, parents = np.array([cv2.contourArea(border) for border in borders]), tree[0, :, 3]
    holes = np.bincount(parents + 1, areas, len(borders) + 1)[1:]
    return [
        borders[each]
        for each in np.flatnonzero((parents < 0) & (areas >= np.maximum(_LEAST_AREA, 2 * holes)))
    ]


def _contained_piece(seed: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Where the piece leaks into a blush or a shadow, far beyond the seed, a higher level holds it in."""
    for cut in _BORDER_LEVELS:
        piece = _piece_on(seed, level > cut)
        if np.count_nonzero(piece) <= 2 * np.count_nonzero(grow(seed, 1)):
            return piece
    return seed


def _piece_on(seed: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The piece of a region that covers most of the seed, or else the seed."""
    count, pieces = cv2.connectedComponents(drop_specks(region.view(np.uint8), 2))
    overlaps = np.bincount(pieces[seed], minlength=count)[1:]
    return pieces == 1 + overlaps.argmax() if overlaps.any() else seed


def _count_rivals(view: View, rough: Rough, level: np.ndarray) -> int:
    others = drop_specks(((level > 0.7) & ~grow(rough.region, 2)).view(np.uint8), 2)
    _, _, boxes, centres = cv2.connectedComponentsWithStats(others)
    columns, rows = centres[1:].astype(int).T
    is_large = boxes[1:, cv2.CC_STAT_AREA] > RIVAL_SHARE * np.count_nonzero(rough.region)
    return int(np.count_nonzero(is_large & (np.abs(view.positions[rows, columns]) < 0.9)))
