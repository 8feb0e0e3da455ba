"""Outline, pose and colour columns in a dermatologist's words."""

from __future__ import annotations

import re

_WORDS = {
    "l": "lightness",
    "a": "redness",
    "b": "yellowness",
    "ab": "tint",
    "core": "the core",
    "border": "the border zone",
    "skin": "the nearby skin",
    "inner": "just inside the border",
    "outline": "along the border",
    "outer": "just outside the border",
    "long": "about the long axis",
    "short": "about the short axis",
    "turn": "after half a turn",
    "x": "horizontal",
    "y": "vertical",
    "low": "less",
    "high": "more",
    "p2": "lowest values (2nd percentile)",
    "p10": "10th percentile",
    "p50": "median",
    "p90": "90th percentile",
    "p98": "highest values (98th percentile)",
    "range": "spread",
}
_BORDER_SCALES = {"4": "broad", "8": "coarse", "16": "medium", "32": "fine"}
_TEXTURE_SCALES = {"1": "finest", "2": "fine", "4": "medium", "8": "coarse", "16": "coarsest"}
_PATTERNS = {"peak": "light points", "corner": "curved edges", "edge": "straight edges", "pit": "dark points"}

# Each group of a pattern fills the phrase's next gap, in `_WORDS`' words where it has them.
_PHRASES = {
    "outline_area": "area",
    "outline_perimeter": "length of the border",
    "outline_diameter": "longest diameter",
    "outline_width": "narrowest width",
    "outline_scale": "size of the outline",
    "outline_compactness": "roundness",
    "outline_solidity": "share of its convex hull that the lesion fills",
    "outline_convexity": "freedom of the border from notches",
    "outline_notch_depth_max": "depth of the deepest notch",
    "outline_notch_depth_mean": "mean depth of the notches",
    "outline_radius_variation": "unevenness of the radius",
    "outline_radius_min": "nearest approach of the border to the centre",
    "outline_radius_max": "farthest reach of the border from the centre",
    "outline_energy_ellipse": "elongation",
    r"outline_energy_(\d+)": "waviness of the border, harmonic {}",
    r"outline_energy_(\d+)_(\d+)": "waviness of the border, harmonics {} to {}",
    r"outline_notched_to_spiked_(\d+)_(\d+)": "sharp notches as against spikes, at {} to {} lobes",
    "outline_asymmetry_best_axis": "asymmetry of shape about its best axis",
    "outline_asymmetry_cross_axis": "asymmetry of shape about the second axis",
    "outline_asymmetry_half_turn": "asymmetry of shape after half a turn",
    r"outline_mode_(\d+)": "shape mode {}",
    "outline_template_distance": "unlikeness to the reference shape",
    r"outline_(?:raw|aligned)_([xy])_(?:sin|cos)(\d+)": "{} wave of the outline, harmonic {}",
    "pose_([xy])": "{} position in the picture",
    "pose_angle": "how the lesion is turned in the picture",
    "pose_start": "where the traced outline starts",
    "pose_frame_share": "share of the border cut off by the frame",
    r"colour_(core|border|skin)_([lab])_(p\d+|range)": "{1} in {0}, {2}",
    r"colour_(core|border)_([lab])_(p\d+)_from_skin": "{1} in {0} compared with the skin, {2}",
    r"colour_(hue|chroma|saturation)_(p\d+)": "{} of the lesion, {}",
    "colour_(darkest|lightest)_([ab])": "{1} of the {0} tenth",
    "colour_variegation_axis1": "variation in colour",
    "colour_variegation_axis2": "variation in colour, apart from the main trend",
    "colour_variegation_axis3": "variation in colour, apart from the two main trends",
    "colour_variegation_([la])([ab])_correlation": "how closely {} and {} go together",
    "colour_variegation_entropy": "number of colours",
    "colour_variegation_([ab])_stray_(low|high)": "patches with {1} {0} than their pigment explains",
    "colour_asymmetry_(long|short|turn)_([lab])": "asymmetry of {1} {0}",
    "colour_asymmetry_lean_([lab])": "one-sidedness of {}",
    "colour_radial_([lab])": "rise in {} from centre to border",
    "colour_curve_(inner|outline|outer)_([lab])_mean": "mean {1} {0}",
    r"colour_curve_(inner|outline|outer)_(l|ab)_(\d+)_(\d+)": "changes of {1} {0}, {2} to {3} times round",
    r"colour_curve_edge_(p\d+)": "abruptness of the border, {}",
    "colour_curve_edge_variation": "unevenness in the border's abruptness",
}
_BORDER = {
    "length": "extra length",
    "turning": "winding",
    "notches": "sharpness of the notches",
    "tips": "sharpness of the tips",
    "bend_spread": "unevenness in the bend",
    "concave": "hollow share",
}
_TEXTURE = {
    "([lab])_spread": "mottling in {}",
    "([lab])_tails": "patchiness of the mottling in {}",
    "([lab])_skew": "specks of more, as against less, {}",
    "skin_spread": "mottling of the nearby skin",
    "([la])([ab])_correlation": "how closely {} and {} go together",
    "in_light_parts": "detail in the lighter, as against the darker, parts",
    "core_to_border": "detail in the core, as against the border zone",
    "(dark|light)_detail_([ab])": "{1} of the {0} details",
    "(dark|light)_(spot|line|saddle)": "share of {} {}s",
    "coherence": "streakiness",
    "parallel": "parallel streaks",
    "concentric": "concentric, as against radial, streaks",
    r"pattern_([0-8])": "share of points with {} of 8 neighbours lighter",
    "pattern_9": "share of speckled points",
    "(core|border)_pattern_mixed": "share of speckled points in {}",
} | {f"(core|border)_pattern_{name}": f"share of {words} in {{}}" for name, words in _PATTERNS.items()}


def describe(column: str) -> str | None:
    """A short phrase for a column without its sequence's prefix, or None if it is not one of ours."""
    if (match := re.fullmatch(r"outline_border_(\d+)_(.+)", column)) and match[2] in _BORDER:
        return f"{_BORDER[match[2]]} of the border, at a {_BORDER_SCALES.get(match[1], 'further')} scale"
    if (match := re.fullmatch(r"colour_texture_(\d+)_(.+)", column)) and match[1] in _TEXTURE_SCALES:
        phrase = _look_up(match[2], _TEXTURE)
        return phrase and f"{_TEXTURE_SCALES[match[1]]} texture: {phrase}"
    return _look_up(column, _PHRASES)


def _look_up(name: str, phrases: dict[str, str]) -> str | None:
    for pattern, phrase in phrases.items():
        if match := re.fullmatch(pattern, name):
            return phrase.format(*(_WORDS.get(part, part) for part in match.groups()))
    return None
