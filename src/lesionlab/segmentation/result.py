"""What every segmenter returns, or raises."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.core.images import Mask

# A separate patch with this share of the lesion's size is worth a look.
RIVAL_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Segmented:
    """A mask on its photograph's grid. `confidence`, from 0 to 1, only ranks masks for review."""

    mask: Mask
    confidence: float
    stages: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Found:
    """One method's flat mask, with a picture of each step by its title.

    `has_rival` says that another patch, apart from the one that was kept, looked much like a lesion too.
    `meets_frame` says that a lens's frame or a margin cuts the lesion off.
    """

    region: np.ndarray
    confidence: float
    stages: Mapping[str, np.ndarray]
    has_rival: bool = False
    meets_frame: bool = False


def no_lesion(reason: str) -> InputError:
    return InputError(
        f"No lesion was found: {reason}.",
        "If there is one, draw its mask and name it in the table's `mask` column.",
        kind="no-lesion",
    )
