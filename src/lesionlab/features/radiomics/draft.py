"""A scene on its way, and the steps that IBSI's order of work shares with PyRadiomics'."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from lesionlab.core.errors import Finding, empty_mask
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.imaging.boxes import Box, bounding_box, shifted, whole, within
from lesionlab.imaging.normalise import body_statistics, fill_gaps, image_statistics


@dataclass(eq=False)
class Draft:
    """A scene on its way. `mask` has the shape of `data`, and `box` holds its region."""

    data: np.ndarray
    mask: np.ndarray
    box: Box
    spacing: tuple[float, ...]
    affine: np.ndarray
    flat: bool = False
    gaps: np.ndarray | None = None
    findings: list[Finding] = field(default_factory=list)

    def crop(self, frame: Box) -> None:
        self.data, self.mask, self.box = self.data[frame], self.mask[frame], within(self.box, frame)
        self.gaps = None if self.gaps is None else self.gaps[frame]
        self.affine = shifted(self.affine, [side.start for side in frame])

    def largest_slice(self) -> int:
        return self.box[0].start + int(np.count_nonzero(self.mask[self.box], axis=(1, 2)).argmax())

    def keep_largest_slice(self) -> None:
        chosen = slice(first := self.largest_slice(), first + 1)
        self.box = (chosen, *region_box(self.mask[chosen])[1:])
        self.crop((chosen, *whole(self.mask.shape)[1:]))

    def warn(self, kind: str, problem: str, fix: str = "") -> None:
        self.findings.append(Finding("warning", kind, problem, fix))


def region_box(mask: np.ndarray) -> Box:
    if (box := bounding_box(mask)) is None:
        raise empty_mask()
    return box


def centre_and_spread(draft: Draft, settings: RadiomicsSettings) -> tuple[float, float]:
    method = settings.normalisation.method
    if method == "none":
        return 0.0, 1.0
    found = body_statistics(draft.data, draft.mask) if method == "body" else None
    if found is None and method == "body":
        draft.warn(
            "no-body",
            "The image shows no tissue outside the lesion, so it was normalised by all of its voxels.",
            "Give the whole scan, not a crop of the lesion.",
        )
    return found or image_statistics(draft.data) or (0.0, 1.0)


def scaled(z_scores: np.ndarray, settings: RadiomicsSettings) -> np.ndarray:
    clip, scale = settings.normalisation.clip, settings.normalisation.scale
    return (z_scores if clip is None else z_scores.clip(-clip, clip)) * scale


def without_gaps(data: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    if data.dtype.kind != "f" or (finite := np.isfinite(data)).all():
        return data, None
    return fill_gaps(data, ~finite), ~finite
