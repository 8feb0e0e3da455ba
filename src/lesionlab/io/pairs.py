"""Read one sequence of a case: its image and its mask, each helping to settle the other."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from lesionlab.core.cohort import Case
from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask


def read_pair(case: Case, sequence: str = "") -> tuple[Image | None, Mask | None]:
    """The image and the mask on its grid. Either is None where the case names no file for it."""
    image = read_case_image(case, sequence)
    return image, read_case_mask(case, sequence, image)


def read_case_mask(case: Case, sequence: str, image: Image | None) -> Mask | None:
    if sequence not in case.masks:
        return None
    siblings = _sibling_grids(case, sequence)
    try:
        return read_mask(case.masks[sequence], like=image, spacing=case.spacing, siblings=siblings)
    except InputError as error:
        found = error.finding
        is_slice = image and image.acquisition.modality and len(image.data) == 1
        if found.kind != "mask-elsewhere" or not is_slice or case.images[sequence].path.is_dir():
            raise
        fix = "The image is one DICOM slice. If the mask was drawn on the series, name the series' folder."
        raise InputError(found.problem, fix, found.file, found.kind) from None


def read_case_image(case: Case, sequence: str = "") -> Image | None:
    if sequence not in case.images:
        return None
    mask = case.masks.get(sequence)
    return read_image(case.images[sequence], spacing=case.spacing, drawn_in=mask.path if mask else None)


def _sibling_grids(case: Case, sequence: str) -> Iterator[Grid]:
    """The grids of the other sequences that share this mask, read only if they are asked for."""
    for other, mask in case.masks.items():
        if other != sequence and mask.path == case.masks[sequence].path:
            with suppress(InputError):  # That sequence reports its own fault.
                if image := read_case_image(case, other):
                    yield image.grid
