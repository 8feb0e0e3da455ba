"""What every segmenter returns, or raises."""

from __future__ import annotations

from dataclasses import dataclass

from lesionlab.core.errors import InputError
from lesionlab.core.images import Mask


@dataclass(frozen=True, eq=False)
class Segmented:
    """A mask on its photograph's grid. `confidence`, from 0 to 1, only ranks masks for review."""

    mask: Mask
    confidence: float


def no_lesion(reason: str) -> InputError:
    return InputError(
        f"No lesion was found: {reason}.",
        "If there is one, draw its mask and name it in the table's `mask` column.",
        kind="no-lesion",
    )
