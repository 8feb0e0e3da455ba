"""Read a DICOM file or folder as a mask."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lesionlab.core.errors import InputError
from lesionlab.core.images import Image
from lesionlab.io.dicom.header import Instance, reading_dicom
from lesionlab.io.dicom.images import DicomImage, read_dicom_image
from lesionlab.io.dicom.references import Identity, check_belongs, references_of
from lesionlab.io.dicom.rtstruct import contour_references, fill_structures, read_structures
from lesionlab.io.dicom.seg import read_seg
from lesionlab.io.dicom.series import scan
from lesionlab.io.mask_values import find_segments
from lesionlab.io.segments import Segmentation


def read_dicom_segmentation(path: Path, like: Image | None) -> Segmentation:
    """A SEG or RTSTRUCT, by itself or in a folder; failing that, a series whose values are a mask."""
    identity = like.identity if isinstance(like, DicomImage) else None
    with reading_dicom(path):
        masks = scan(path).masks
    if not masks:
        series = read_dicom_image(path, (), None, None)
        segments, findings = find_segments(series.data)
        return Segmentation(segments, series.grid, findings)
    with reading_dicom(path):
        instance = _choose(masks, identity, path)
    with reading_dicom(instance.path):
        if instance.fields.text("Modality") != "RTSTRUCT":
            warnings = check_belongs(references_of(instance), identity) if identity else []
            segments, grid = read_seg(instance, like.grid if like else None)
            return Segmentation(segments, grid, tuple(warnings), is_vouched=identity is not None)
        if like is None or like.grid.unit == "pixel":
            problem = "An RTSTRUCT holds contours in space, so it needs the scan that they were drawn on."
            raise InputError(problem, "Give that scan as the image.", path, "needs-image")
        structures = read_structures(instance)
        warnings = check_belongs(contour_references(instance, structures), identity) if identity else []
        segments, grid = fill_structures(structures, like.grid, identity or Identity(), instance)
        return Segmentation(segments, grid, tuple(warnings), is_vouched=True)


def _choose(masks: Sequence[Instance], identity: Identity | None, path: Path) -> Instance:
    unique = list({mask.fields.text("SOPInstanceUID") or mask.path: mask for mask in masks}.values())
    if len(unique) > 1 and identity:
        unique = [mask for mask in unique if references_of(mask).is_same_series(identity)] or unique
    if len(unique) > 1:
        problem = f"The folder holds {len(unique)} SEG or RTSTRUCT files that could be meant."
        raise InputError(problem, "Name the file itself in the mask column.", path, "several-segments")
    return unique[0]
