"""Texture at scales an octave apart, each named by the size of its pixels.

Pigment networks, dots, streaks and veils differ in their strength, in their local form and in their colour.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from lesionlab.features.colour_zones import Patch, correlation, percentiles

_SCALES = (1, 2, 4, 8, 16)
# Coarser than this, a lesion has too few pixels for histograms of local forms.
_COARSEST_FORMS = 8
_FORMS = ("light_spot", "light_line", "light_saddle", "dark_saddle", "dark_line", "dark_spot")
_NEIGHBOURS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))
# Ojala's uniform patterns: how many of the eight neighbours are lighter, or 9 if they are not in one run.
_PATTERNS = np.array(
    [
        code.bit_count() if (code ^ (code << 1 & 255 | code >> 7)).bit_count() <= 2 else 9
        for code in range(256)
    ]
)
_PATTERN_GROUPS = {"peak": [0, 1], "corner": [2, 3, 5], "edge": [4], "pit": [6, 7, 8], "mixed": [9]}


@dataclass(frozen=True, eq=False)
class _Level:
    """One scale's lightness; its band of L, a and b; and each zone's flat indexes."""

    lightness: np.ndarray
    band: np.ndarray
    zones: dict[str, np.ndarray]


def texture(patch: Patch) -> dict[str, float]:
    values: dict[str, float] = {}
    lab = patch.lab
    for scale in _SCALES:
        coarser = cv2.pyrDown(lab)
        size = lab.shape[1::-1]
        level = _Level(
            cv2.extractChannel(lab, 0), lab - cv2.pyrUp(coarser, dstsize=size), patch.zones_at(size)
        )
        found = _strength(level)
        if scale <= _COARSEST_FORMS:
            found |= _tints(level) | _forms(level) | _patterns(level)
        values |= {f"texture_{scale}_{name}": value for name, value in found.items()}
        lab = coarser
    return values


def _in_zone(level: _Level, zone: str) -> np.ndarray:
    return np.ascontiguousarray(level.band.reshape(-1, 3).take(level.zones[zone], axis=0).T)


def _strength(level: _Level) -> dict[str, float]:
    """Percentiles, unlike moments, are not swayed by a stray hair or bubble."""
    values = {}
    ranks = percentiles(_in_zone(level, "lesion"), (1, 25, 75, 99))
    for channel, (lowest, low, high, highest) in zip("lab", ranks, strict=True):
        values[f"{channel}_spread"] = np.log(high - low + 0.01)
        values[f"{channel}_tails"] = np.log(highest - lowest + 0.01) - values[f"{channel}_spread"]
        values[f"{channel}_skew"] = (highest + lowest) / (highest - lowest + 0.01)
    low, high = percentiles(_in_zone(level, "skin")[0], (25, 75))
    return values | {"skin_spread": np.log(high - low + 0.01)}


def _tints(level: _Level) -> dict[str, float]:
    """The colour of the detail: brown dots and grey ones are equally dark."""
    band = _in_zone(level, "lesion")
    strength = np.abs(band[0])
    core, border = (np.abs(_in_zone(level, zone)[0]).mean() for zone in ("core", "border"))
    values = {
        "la_correlation": correlation(band[0], band[1]),
        "lb_correlation": correlation(band[0], band[2]),
        "ab_correlation": correlation(band[1], band[2]),
        "in_light_parts": correlation(strength, level.lightness.take(level.zones["lesion"])),
        "core_to_border": np.log((core + 0.01) / (border + 0.01)),
    }
    low, high = percentiles(band[0], (5, 95))
    for name, chosen in (("dark", band[0] <= low), ("light", band[0] >= high)):
        lightness, red, yellow = band.compress(chosen, axis=1).mean(axis=1)
        values |= {
            f"{name}_detail_a": red / (abs(lightness) + 0.1),
            f"{name}_detail_b": yellow / (abs(lightness) + 0.1),
        }
    return values


def _forms(level: _Level) -> dict[str, float]:
    """Spots against lines, by Koenderink's shape index; and which way the lines run."""
    inside = level.zones["lesion"]
    smooth = cv2.GaussianBlur(level.lightness, (7, 7), 1)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *order).take(inside) for order in ((2, 0), (0, 2), (1, 1)))
    bowl, twist = xx + yy, np.sqrt((xx - yy) ** 2 + 4 * xy**2)
    forms = ((np.arctan2(bowl, twist) / np.pi + 0.5) * len(_FORMS)).astype(int).clip(0, len(_FORMS) - 1)
    weights = np.bincount(forms, np.sqrt(bowl**2 + twist**2), len(_FORMS)) + 1e-3
    x, y = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    level_part, slant_part, energy = (
        cv2.GaussianBlur(product, (15, 15), 3).take(inside)
        for product in (x * x - y * y, 2 * x * y, x * x + y * y)
    )
    # Angles are doubled, since a line has no head or tail.
    direction = (level_part + 1j * slant_part) / (energy + 1e-3)
    rows, columns = np.divmod(inside, smooth.shape[1])
    outward = (columns - columns.mean() + 1j * (rows - rows.mean())) ** 2
    return dict(zip(_FORMS, weights / weights.sum(), strict=True)) | {
        "coherence": np.abs(direction).mean(),
        "parallel": abs(direction.mean()),
        "concentric": np.vdot(outward / (np.abs(outward) + 1e-6), direction).real / len(inside),
    }


def _patterns(level: _Level) -> dict[str, float]:
    """The shares of local binary patterns, which no change of exposure or contrast alters."""
    height, width = level.lightness.shape
    padded = cv2.copyMakeBorder(level.lightness, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    codes = np.zeros((height, width), np.uint8)
    for bit, (down, across) in enumerate(_NEIGHBOURS):
        neighbour = padded[1 + down : 1 + down + height, 1 + across : 1 + across + width]
        codes += (neighbour > level.lightness) * np.uint8(1 << bit)

    def shares(zone: str) -> np.ndarray:
        counts = np.bincount(codes.take(level.zones[zone]), minlength=256)
        return np.bincount(_PATTERNS, counts) / counts.sum()

    values = {f"pattern_{number}": share for number, share in enumerate(shares("lesion"))}
    for zone in ("core", "border"):
        found = shares(zone)
        values |= {
            f"{zone}_pattern_{name}": found[members].sum() for name, members in _PATTERN_GROUPS.items()
        }
    return values
