"""Reads one case's files."""

from __future__ import annotations

from lesionlab.core.cohort import Case
from lesionlab.core.images import Image, Mask
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask


def load_case(case: Case, sequence: str) -> tuple[Image | None, Mask | None]:
    """A sequence's image, and its mask on that image's grid. Each is None where the table names none."""
    image = mask = None
    if sequence in case.images:
        image = read_image(case.images[sequence], spacing=case.spacing)
    if sequence in case.masks:
        mask = read_mask(case.masks[sequence], like=image, spacing=case.spacing)
    return image, mask
