"""What models learn from, and how it is split."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

PixelKind = Literal["mask", "image"]

# (case ids, kind, longer side or None for full size) -> uint8 array [case, channel, row, column]
PixelLoader = Callable[[np.ndarray, PixelKind, int | None], np.ndarray]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Predictors for some cases. Labels travel beside it, as `y` does in scikit-learn.

    `blocks` names sets of `table`'s columns: `radiomics`, `outline`, `pose`, `colour`, `embedding` and
    `clinical`. Only clinical columns may hold text. Cases with one
    value in `groups` are never on both sides of a split. `repeats` holds further measurements of the same
    rows, such as a second observer's.
    """

    table: pd.DataFrame
    blocks: Mapping[str, tuple[str, ...]]
    ids: np.ndarray
    groups: np.ndarray
    sites: np.ndarray | None = None
    repeats: tuple[pd.DataFrame, ...] = ()
    pixels: PixelLoader | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Dataset:
        return replace(
            self,
            table=self.table.iloc[rows],
            ids=self.ids[rows],
            groups=self.groups[rows],
            sites=None if self.sites is None else self.sites[rows],
            repeats=tuple(repeat.iloc[rows] for repeat in self.repeats),
        )


@dataclass(frozen=True, eq=False)
class Fold:
    """One outer split, as row numbers. The `inner` (train, test) pairs are positions within `train`."""

    repeat: int
    number: int
    train: np.ndarray
    test: np.ndarray
    inner: tuple[tuple[np.ndarray, np.ndarray], ...]


@dataclass(frozen=True, eq=False)
class SplitPlan:
    """The splits that all models share.

    `final` trains the model that is saved. It has no test rows under cross-validation; with a fixed test
    set it is the one fold itself, so the saved model is the one that was tested.
    """

    folds: tuple[Fold, ...]
    final: Fold
