"""ComBat as a step of a model's input, which reads each case's site and covariates from its dataset."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionlab.core.dataset import Dataset
from lesionlab.models.combat import ComBat
from lesionlab.models.encoding import TableEncoder


@dataclass(frozen=True, eq=False)
class Harmoniser:
    """Adjusts `columns`, and keeps the effects of the clinical columns in `covariates`."""

    columns: list[str]
    covariates: list[str]
    combat: ComBat
    encoder: TableEncoder

    def fit(self, dataset: Dataset) -> Harmoniser:
        if self.covariates:
            self.encoder.fit(dataset.table[self.covariates])
        self.combat.fit(
            dataset.table[self.columns].to_numpy(), None, dataset.sites, self._covariates(dataset)
        )
        return self

    def adjust(self, dataset: Dataset) -> pd.DataFrame:
        """The adjusted columns. Cases with no site are as those of an unseen one."""
        sites = np.full(len(dataset), "") if dataset.sites is None else dataset.sites
        values = self.combat.transform(
            dataset.table[self.columns].to_numpy(), sites, self._covariates(dataset)
        )
        return pd.DataFrame(values, dataset.table.index, self.columns)

    def _covariates(self, dataset: Dataset) -> np.ndarray | None:
        return self.encoder.transform(dataset.table[self.covariates]) if self.covariates else None
