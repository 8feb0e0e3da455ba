"""A lesion's colour and texture in a photograph."""

from __future__ import annotations

import numpy as np

from lesionlab.core.errors import Finding, InputError, empty_mask
from lesionlab.core.images import Image, Mask, Measurement
from lesionlab.core.options import Options
from lesionlab.features.colour_curves import colour_curves
from lesionlab.features.colour_spread import asymmetry, statistics, variegation
from lesionlab.features.colour_texture import texture
from lesionlab.features.colour_zones import cut_patch


class ColourSettings(Options):
    """The statistics by zone, variegation and asymmetry are always measured."""

    texture: bool = True
    curves: bool = True


def measure_colour(image: Image, mask: Mask, settings: ColourSettings | None = None) -> Measurement:
    """Measure a flat sRGB photograph under a mask on its grid."""
    settings = settings or ColourSettings()
    if not image.is_colour or len(image.data) != 1:
        raise InputError(
            "Colour features need a colour photograph, and this image is not one.",
            "Give the original photograph, or leave `colour` out of --features.",
            kind="not-colour",
        )
    if not mask.data.any():
        raise empty_mask()
    patch = cut_patch(image.data[0], mask.data[0])
    values = statistics(patch) | variegation(patch) | asymmetry(patch)
    if settings.texture:
        values |= texture(patch)
    if settings.curves:
        values |= colour_curves(patch)
    findings = []
    if not len(patch.zones["skin"]):
        problem = (
            "No skin shows round the lesion, so the colour features that compare it with skin are empty."
        )
        findings.append(Finding("warning", "no-skin", problem, "Use a wider view if there is one."))
    names = tuple(f"colour_{name}" for name in values)
    return Measurement(names, np.array(list(values.values()), float), tuple(findings))
