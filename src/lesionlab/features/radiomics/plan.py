"""Deciding what the settings leave to "auto": once for each sequence, from a few unlabelled cases."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low
from typing import Any

import numpy as np

from lesionlab.core.errors import Finding
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.features.radiomics.settings import Modality, RadiomicsSettings
from lesionlab.imaging.boxes import Box, bounding_box
from lesionlab.imaging.normalise import body_level, regular_sample
from lesionlab.imaging.orient import drawn_axis, stacking_axis

MAX_SAMPLES = 24
# Slices this many times thicker than a pixel is wide are not interpolated, and texture stays within them.
_THICK = 2.0

_BY_DICOM_CODE: dict[str, Modality] = {"MR": "mr", "CT": "ct", "PT": "pet", "RTDOSE": "map"}
_BY_SEQUENCE_WORD: dict[str, Modality] = {
    "ct": "ct",
    "pet": "pet",
    "suv": "pet",
    "adc": "map",
    "ktrans": "map",
    "t1map": "map",
    "t2map": "map",
    "dose": "map",
}
_DESCRIPTIONS = {
    "mr": "MRI in arbitrary units",
    "ct": "CT",
    "pet": "PET",
    "map": "a quantitative map",
    "photo": "photographs",
    "other": "images in arbitrary units",
}
_FORCED_FLAT = Finding(
    "warning",
    "force2d-on-pictures",
    "Texture and wavelets are measured in the picture's plane. Given force2D and a 2D file such as a PNG, "
    "PyRadiomics measures them along one axis only, so its values for them differ.",
    "Without force2D, the two agree on such files.",
)


@dataclass(frozen=True)
class _Glance:
    """What one case shows. `spacing` is in-plane, then across slices; None for a file that has none."""

    modality: Modality
    evidence: str
    is_picture: bool
    flat: bool
    spacing: tuple[float, float] | None


def slice_axis(grid: Grid, box: Box | None, settings: RadiomicsSettings) -> int:
    """The axis along which a region in `box` is taken to be sliced."""
    if box is None or drawn_axis(grid, box) is None:
        if settings.region == "largest_axial_slice":
            return grid.axial_axis
        if settings.orientation == "file" or settings.pyradiomics:
            return 0
    return stacking_axis(grid, box)


def needs_samples(settings: RadiomicsSettings) -> bool:
    return "auto" in (
        settings.rim.surface and settings.modality,
        settings.region,
        settings.resampling.spacing,
        settings.texture.aggregations,
        settings.normalisation.method,
        settings.pyradiomics and settings.pyradiomics.dimensions,
    )


def resolve(
    settings: RadiomicsSettings, samples: Iterable[tuple[Image, Mask]], *, sequence: str = ""
) -> tuple[RadiomicsSettings, tuple[Finding, ...]]:
    """Fixed settings, and a note on each choice. A `sequence` such as "adc" tells the modality."""
    if not needs_samples(settings):
        return settings, ()
    glances = [_glance(image, mask, sequence, settings) for image, mask in islice(samples, MAX_SAMPLES)]
    if not glances:
        # No case can be read, so none will be measured. Trying each one names its own cause.
        return settings, ()
    changes: dict[str, Any] = {}
    findings = []
    if "auto" in (settings.normalisation.method, settings.rim.surface and settings.modality):
        findings += _choose_modality(settings, glances, changes)
    findings += _choose_geometry(settings, glances, changes)
    if settings.pyradiomics and settings.pyradiomics.dimensions == "auto":
        dimensions = 2 if all(glance.is_picture for glance in glances) else 3
        changes["pyradiomics"] = settings.pyradiomics.model_copy(update={"dimensions": dimensions})
        problem = "Features follow PyRadiomics' conventions. Its diagnostics_ columns are not written."
        findings.append(Finding("note", "pyradiomics", problem))
        if dimensions == 2 and settings.texture.aggregations[0].startswith("2"):
            findings.append(_FORCED_FLAT)
    return settings.model_copy(update=changes), tuple(findings)


def _choose_modality(
    settings: RadiomicsSettings, glances: Sequence[_Glance], changes: dict[str, Any]
) -> list[Finding]:
    modality, evidence, findings = settings.modality, "as the settings say", []
    if modality == "auto":
        votes = Counter(glance.modality for glance in glances)
        modality = max(sorted(votes), key=votes.__getitem__)
        evidence = next(glance.evidence for glance in glances if glance.modality == modality)
        if len(votes) > 1:
            seen = "; ".join(f"{count} like {_DESCRIPTIONS[kind]}" for kind, count in votes.most_common())
            problem = f"The images do not all look alike: {seen}."
            findings.append(
                Finding("warning", "mixed-modalities", problem, "Give each modality its own column.")
            )
    changes["modality"] = modality
    problem = f"The images are taken as {_DESCRIPTIONS[modality]}, {evidence}."
    if settings.normalisation.method == "auto":
        is_arbitrary = modality in ("mr", "other")
        method = "body" if is_arbitrary else "none"
        changes["normalisation"] = settings.normalisation.model_copy(update={"method": method})
        problem += (
            " Each is normalised by the body outside the lesion."
            if is_arbitrary
            else " They keep their units."
        )
    fix = "If that is wrong, give --modality." if settings.modality == "auto" else ""
    return [Finding("note", "modality", problem, fix), *findings]


def _choose_geometry(
    settings: RadiomicsSettings, glances: Sequence[_Glance], changes: dict[str, Any]
) -> list[Finding]:
    said = []
    flat = settings.region != "whole"
    if settings.region == "auto":
        flat = 2 * sum(glance.flat for glance in glances) > len(glances)
        changes["region"] = "largest_slice" if flat else "whole"
        if not all(glance.is_picture for glance in glances):
            said.append(
                "Each lesion is measured in one slice, its largest."
                if flat
                else "Lesions are measured whole."
            )
    spacings = [glance.spacing for glance in glances if glance.spacing]
    pixel, gap = (float(f"{median_low(sides):.6g}") for sides in zip(*spacings or [(0, 0)], strict=True))
    thick = gap > _THICK * pixel
    if settings.resampling.spacing == "auto":
        spacing = (pixel, pixel, gap if thick or flat else pixel)
        changes["resampling"] = settings.resampling.model_copy(update={"spacing": spacing})
        sides = " × ".join(f"{side:.3g}" for side in spacing[: 2 if flat else 3])
        said.append(f"Images are resampled to {sides} mm." if spacings else "Lengths are in pixels.")
    elif any(settings.resampling.spacing):
        across, _, between = settings.resampling.spacing
        thick = (between or gap) > _THICK * (across or pixel)
    if settings.texture.aggregations == "auto":
        changes["texture"] = settings.texture.model_copy(
            update={"aggregations": ("2.5d" if thick or flat else "3d",)}
        )
        if not flat:
            said.append(
                "Slices are thick, so texture is measured within them." if thick else "Texture is 3D."
            )
    return [Finding("note", "geometry", " ".join(said))] if said else []


def _glance(image: Image, mask: Mask, sequence: str, settings: RadiomicsSettings) -> _Glance:
    grid, box = image.grid, bounding_box(mask.data)
    drawn = drawn_axis(grid, box) if box else None
    across = slice_axis(grid, box, settings)
    in_plane = min(side for axis, side in enumerate(grid.spacing) if axis != across)
    spacing = (in_plane, grid.spacing[across]) if grid.unit == "mm" else None
    # A 2D file has no thickness, which reads as 1. To PyRadiomics, one slice of a scan is a volume.
    is_picture = grid.shape[0] == 1 and grid.spacing[0] == 1 and not image.acquisition.modality
    return _Glance(*_modality(image, sequence), is_picture, drawn is not None, spacing)


def _modality(image: Image, sequence: str) -> tuple[Modality, str]:
    if image.is_colour:
        return "photo", "since they are in colour"
    stated = _BY_DICOM_CODE.get(image.acquisition.modality.upper())
    if stated and stated != "mr":
        return stated, "as their headers say"
    for word in re.split("[^a-z0-9]+", f"{sequence} {image.acquisition.sequence}".lower()):
        if (named := _BY_SEQUENCE_WORD.get(word)) and (stated is None or named == "map"):
            return named, "by the sequence's name"
    if image.acquisition.modality:
        return stated or "other", "as their headers say"
    return _modality_of_values(image.data[regular_sample(image.data.shape)]), "judging by their values"


def _modality_of_values(sample: np.ndarray) -> Modality:
    values = np.sort(sample[np.isfinite(sample)].astype(np.float64))
    if not len(values):
        return "mr"
    low, high = values[len(values) // 200], values[-1]
    body = values[min(np.searchsorted(values, body_level(values), side="right"), len(values) - 1) :]
    typical = body[len(body) // 2]
    # Air is at -1000 and fat at -100, and soft tissue just above zero. An MR magnitude is never negative.
    if low < -50 and (low < -800 or typical < 150) and typical < 400:
        return "ct"
    if low < 0 or np.array_equal(values, np.rint(values)):
        return "mr"
    # ADC in mm²/s, then in thousandths of that: free water is at 3, and tissue near 1.
    if 1e-3 < high < 1e-2 or (1.5 < high < 5 and 0.5 < typical < 2):
        return "map"
    # Standardised uptake is near 1 in most tissue, and several times that in a few places.
    return "pet" if 0.1 < typical < 4 and 2 < high < 200 else "mr"
