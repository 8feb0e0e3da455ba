"""What a filter is given."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lesionlab.imaging.boxes import Box


@dataclass(frozen=True, eq=False)
class Window:
    """A filter works along `axes` and returns only `box`.

    Around `box`, `data` holds as much as the filter said that it reaches, or all up to the image's edge.
    """

    data: np.ndarray
    spacing: tuple[float, ...]
    box: Box
    axes: tuple[int, ...] = (0, 1, 2)
