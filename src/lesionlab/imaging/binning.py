"""Discretisation: from intensities to grey levels 1, 2, 3 and so on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field, model_validator

from lesionlab.core.errors import InputError
from lesionlab.core.options import Options

MAX_LEVELS = 4096

# A value on a bin's edge belongs to the bin above. This keeps it there whatever rounding did to it.
EDGE_SLACK = 1e-9


@dataclass(frozen=True)
class Bins:
    """`count` bins of one `width`, from `start`. The last one holds its upper edge too."""

    start: float
    width: float
    count: int

    def levels(self, values: np.ndarray) -> np.ndarray:
        steps = (np.asarray(values, np.float64) - self.start) * (1 / self.width) + EDGE_SLACK
        return steps.clip(0, self.count - 1).astype(np.int64) + 1


class Binning(Options):
    """A `count` of bins over the region's range, or bins of a fixed `width`.

    Fixed-width bins begin at `start`: a value; "minimum", which is the lower limit of the re-segmentation
    if there is one and else the region's lowest value; or "multiple", the multiple of the width below that.
    """

    count: int | None = Field(default=None, ge=1, le=MAX_LEVELS)
    width: float | None = Field(default=None, gt=0)
    start: float | Literal["minimum", "multiple"] = "minimum"

    @model_validator(mode="after")
    def _need_count_or_width(self) -> Binning:
        if (self.count is None) == (self.width is None):
            raise ValueError("Give a count of bins or their width, but not both.")
        return self

    def bins(
        self, lowest: float, highest: float, floor: float | None = None, limit: int = MAX_LEVELS
    ) -> Bins:
        """The bins for a region whose values span `lowest` to `highest`, and were cut off below `floor`."""
        if self.width is None:
            assert self.count is not None
            return Bins(lowest, (highest - lowest) / self.count, self.count) if highest > lowest else _ONE_BIN
        if self.start == "multiple":
            start = lowest - lowest % self.width
        elif self.start == "minimum":
            start = lowest if floor is None else floor
        else:
            start = self.start
        count = max(math.floor((highest - start) / self.width + EDGE_SLACK), 0) + 1
        if count > limit:
            raise InputError(
                f"Bins of width {self.width:g} would give {count:,} grey levels, and the limit is {limit:,}.",
                "Choose wider bins, or a fixed count of them.",
                kind="too-many-levels",
            )
        return Bins(start, self.width, count)


_ONE_BIN = Bins(0.0, 1.0, 1)
