"""Read one case as a run would, and note all that is wrong with it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field

import numpy as np

from lesionlab.core.cohort import Case
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Image, Mask
from lesionlab.io.likeness import signature
from lesionlab.io.pairs import read_case_image, read_case_mask
from lesionlab.report.pictures import overlay

_FEW_VOXELS = 10
_PICTURE_SIDE = 200


@dataclass(frozen=True)
class Inspection:
    """One sequence of one case. `traits` are what all cases of a sequence should share; "" is unknown."""

    case: str
    sequence: str
    findings: tuple[Finding, ...]
    picture: bytes = b""
    signature: bytes = b""
    traits: tuple[str, ...] = ()
    acquisition: Mapping[str, object] = field(default_factory=dict)

    @property
    def is_usable(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def inspect_case(case: Case) -> list[Inspection]:
    return [_inspect(case, sequence) for sequence in dict.fromkeys([*case.images, *case.masks])]


def _inspect(case: Case, sequence: str) -> Inspection:
    findings: list[Finding] = []
    image = mask = None
    try:
        image = read_case_image(case, sequence)
    except InputError as error:
        findings.append(error.finding)
    try:
        mask = read_case_mask(case, sequence, image)
    except InputError as error:
        # Where the image failed, a mask that only lacks its image has no fault of its own.
        findings += [] if findings and error.finding.kind == "needs-image" else [error.finding]
    shown = image or mask
    if shown is None:
        return Inspection(case.id, sequence, tuple(findings))
    findings += [*(image.findings if image else ()), *(mask.findings if mask else ())]
    if image and mask:
        findings += _region_findings(image, mask)
    elif image and sequence not in case.masks and min(image.grid.shape) > 1:
        findings.append(
            Finding("error", "no-mask", "It is a scan with no mask.", "Name its mask in the table.")
        )
    size = " × ".join(map(str, shown.grid.shape[:0:-1]))
    return Inspection(
        case.id,
        sequence,
        tuple(findings),
        overlay(image, mask, _PICTURE_SIDE),
        signature(image) if image else b"",
        _traits(image, shown),
        {"size": size, "is_picture": shown.grid.shape[0] == 1} | asdict(image.acquisition) if image else {},
    )


def _traits(image: Image | None, shown: Image | Mask) -> tuple[str, ...]:
    return (
        image.acquisition.modality if image else "",
        ("in colour" if image.is_colour else "grey") if image else "",
        "measured in mm" if shown.grid.unit == "mm" else "measured in pixels",
    )


def _region_findings(image: Image, mask: Mask) -> Iterator[Finding]:
    values = image.data[mask.data]
    known = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    misplaced = "Check that the mask belongs to this image."
    if not known.size:
        yield Finding("error", "empty-mask", "The image has no values (NaN) under the mask.", misplaced)
        return
    if known.size < values.size:
        problem = (
            f"{values.size - known.size:,} of the mask's {values.size:,} voxels are NaN, and are excluded."
        )
        yield Finding("warning", "nan-voxels", problem)
    if len(known) < _FEW_VOXELS:
        problem = (
            f"The mask has only {len(known)} voxel{'s' * (len(known) > 1)}, so many features are undefined."
        )
        yield Finding("warning", "tiny-mask", problem, "Check that it was saved whole.")
    elif (known == known[0]).all():
        yield Finding("warning", "constant-region", "The image has one value all over the mask.", misplaced)
    if mask.data.all():
        problem = "The mask covers the whole image, so its shape is the picture's and it has no rim."
        yield Finding("warning", "whole-image", problem, "Check that this is meant.")
