"""Whether a SEG or RTSTRUCT was drawn on a series, by the identifiers in both."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.dicom.header import Fields, Instance


@dataclass(frozen=True)
class Identity:
    """The UIDs that a series has, or that a mask refers to."""

    series: frozenset[str] = frozenset()
    spaces: frozenset[str] = frozenset()
    instances: frozenset[str] = frozenset()

    def is_same_series(self, other: Identity) -> bool:
        return bool(self.series & other.series or self.instances & other.instances)


def uids(items: Iterable[Fields], keyword: str) -> frozenset[str]:
    return frozenset(item.text(keyword) for item in items) - {""}


def _below(items: Iterable[Fields], keyword: str) -> list[Fields]:
    return [child for item in items for child in item.items(keyword)]


def identity_of(instances: Sequence[Instance]) -> Identity:
    files = [instance.fields for instance in instances]
    return Identity(
        uids(files[:1], "SeriesInstanceUID"),
        uids(files[:1], "FrameOfReferenceUID"),
        uids(files, "SOPInstanceUID"),
    )


def references_of(mask: Instance) -> Identity:
    fields = mask.fields
    spaces = fields.items("ReferencedFrameOfReferenceSequence")
    studies = fields.items("StudiesContainingOtherReferencedInstancesSequence")
    series = _below([fields, *studies], "ReferencedSeriesSequence")
    series += _below(_below(spaces, "RTReferencedStudySequence"), "RTReferencedSeriesSequence")
    slices = _below(series, "ReferencedInstanceSequence") + _below(series, "ContourImageSequence")
    return Identity(
        uids(series, "SeriesInstanceUID"),
        uids(spaces or [fields], "FrameOfReferenceUID")
        | uids(fields.items("StructureSetROISequence"), "ReferencedFrameOfReferenceUID"),
        uids(slices, "ReferencedSOPInstanceUID"),
    )


def check_belongs(mask: Identity, image: Identity) -> list[Finding]:
    """Refuse a mask that shares neither the series nor its frame of reference. Warn if only one."""
    look = "Look at it with: lesionlab check"
    shares_space = bool(mask.spaces & image.spaces)
    if mask.is_same_series(image):
        problem = (
            "The mask names this series, but another frame of reference. It is placed by its coordinates."
        )
        differs = mask.spaces and image.spaces and not shares_space
        return [Finding("warning", "mask-reference", problem, look)] if differs else []
    if shares_space:
        problem = (
            "The mask was drawn on another series in the same frame of reference. "
            "It is placed by its coordinates."
        )
        return [Finding("warning", "mask-reference", problem, look)] if mask.series else []
    raise InputError(
        "The mask was drawn on another series, in another frame of reference.",
        "Pair it with the series that it was drawn on. If the files were anonymised, do both in one go.",
        kind="mask-elsewhere",
    )
