"""A lesion cut out of its photograph, in CIELAB, and the zones in which its colour is measured."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

# Lengths are shares of the lesion's radius, the radius of a disc of its area.
SKIN_FROM, SKIN_TO = 0.08, 0.45
_BORDER_DEPTH = 0.3
_LEAST_SKIN_PIXELS = 10


@dataclass(frozen=True, eq=False)
class Patch:
    """`lab` and `lesion` have the picture's pixels. The rest is at half that size, which is all that JPEG
    keeps of colour. `zones` holds flat indexes into `half`; the skin's is empty if there is none to see.
    """

    lab: np.ndarray
    lesion: np.ndarray
    radius: float
    half: np.ndarray
    half_lesion: np.ndarray
    zones: dict[str, np.ndarray]

    def colours(self, zone: str) -> np.ndarray:
        """Rows of L, a and b."""
        return np.ascontiguousarray(self.half.reshape(-1, 3).take(self.zones[zone], axis=0).T)

    def zones_at(self, size: tuple[int, int]) -> dict[str, np.ndarray]:
        """The zones on a grid of another (width, height). One that has any pixel keeps at least one."""
        zones = {}
        height, width = self.half.shape[:2]
        for name, indexes in self.zones.items():
            flags = np.zeros(self.half_lesion.shape, np.uint8)
            flags.ravel()[indexes] = 255
            cover = cv2.resize(flags, size, interpolation=cv2.INTER_LINEAR)
            zones[name] = np.flatnonzero(cover > 127)
            if len(indexes) and not len(zones[name]):
                row, column = np.divmod(indexes[len(indexes) // 2], width)
                zones[name] = np.array([row * size[1] // height * size[0] + column * size[0] // width])
        return zones


def cut_patch(rgb: np.ndarray, mask: np.ndarray) -> Patch:
    radius = float(np.sqrt(np.count_nonzero(mask) / np.pi))
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    margin = int(SKIN_TO * radius) + 16
    box = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    lesion = np.ascontiguousarray(mask[box])
    lab = cv2.cvtColor(np.multiply(rgb[box], 1 / 255, dtype=np.float32), cv2.COLOR_RGB2Lab)
    half = halve(lab)
    cover = cv2.resize(lesion.astype(np.float32), half.shape[1::-1], interpolation=cv2.INTER_AREA)
    half_lesion = cover >= min(0.5, cover.max())
    return Patch(lab, lesion, radius, half, half_lesion, _zones(half, half_lesion, radius / 2))


def halve(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(
        pixels, (-(-pixels.shape[1] // 2), -(-pixels.shape[0] // 2)), interpolation=cv2.INTER_LINEAR
    )


def _zones(lab: np.ndarray, lesion: np.ndarray, radius: float) -> dict[str, np.ndarray]:
    inward = cv2.distanceTransform(np.pad(lesion, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    outward = cv2.distanceTransform((~lesion).view(np.uint8), cv2.DIST_L2, 5)
    reach = max(_BORDER_DEPTH * inward.max(), 1)
    skin = (outward > SKIN_FROM * radius) & (outward <= max(SKIN_TO * radius, 4))
    if np.count_nonzero(skin) >= _LEAST_SKIN_PIXELS:
        # A lens's dark frame is not skin.
        lightness = lab[..., 0]
        skin &= lightness > 0.6 * np.percentile(lightness[skin], 90)
    if np.count_nonzero(skin) < _LEAST_SKIN_PIXELS:
        skin[:] = False
    return {
        "lesion": np.flatnonzero(lesion),
        "core": np.flatnonzero(inward >= min(reach, inward.max())),
        "border": np.flatnonzero(lesion & (inward <= max(reach, 1.5))),
        "skin": np.flatnonzero(skin),
    }


def percentiles(values: np.ndarray, ranks: tuple[int, ...]) -> np.ndarray:
    """The nearest-rank percentiles along the last axis, or NaN for no values. Sorting is the quick way."""
    if not values.shape[-1]:
        return np.full((*values.shape[:-1], len(ranks)), np.nan)
    return np.sort(values)[..., np.rint(np.multiply(ranks, (values.shape[-1] - 1) / 100)).astype(int)]


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's, fading to 0 where either does not vary visibly."""
    first, second = first - first.mean(), second - second.mean()
    floor = 1e-4 * len(first)
    return float(first @ second / np.sqrt((first @ first + floor) * (second @ second + floor)))
