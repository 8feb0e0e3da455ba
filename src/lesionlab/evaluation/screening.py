"""The optional steps that come before any model: stable features, distinct features, and ComBat.

None of them reads a label. Each is fitted afresh on the training rows of every inner and outer fold.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lesionlab.core.dataset import Dataset
from lesionlab.core.errors import InputError
from lesionlab.evaluation.arms import ModelOptions
from lesionlab.models.combat import ComBat
from lesionlab.models.encoding import TableEncoder
from lesionlab.models.filters import RedundancyFilter, StabilityFilter
from lesionlab.models.harmoniser import Harmoniser


def measured_columns(dataset: Dataset, columns: Sequence[str]) -> list[str]:
    """Those that the steps act on.

    An outline's coefficients mean nothing one by one until they are aligned.
    """
    exempt = {*dataset.blocks.get("clinical", ()), *dataset.blocks.get("pose", ())}
    return [name for name in columns if name not in exempt and "outline_raw_" not in name]


def stability(
    dataset: Dataset, measured: list[str], threshold: float, options: ModelOptions
) -> StabilityFilter:
    repeats = [repeat[measured] for repeat in dataset.repeats]
    return StabilityFilter(threshold, options.stability_measure).fit(dataset.table[measured], None, repeats)


def screen(dataset: Dataset, columns: list[str], options: ModelOptions) -> list[str]:
    """The columns that pass the filters. Of features that are alike, the most stable one stays."""
    if options.stability is None and options.redundancy is None:
        return columns
    measured = measured_columns(dataset, columns)
    kept, priority = np.array(measured, dtype=object), None
    if options.stability is not None and len(kept):
        stable = stability(dataset, measured, options.stability, options)
        kept, priority = kept[stable.kept_], stable.agreement_[stable.kept_]
        if not len(kept):
            problem = (
                f"No feature's agreement reaches {options.stability}; the best is "
                f"{stable.agreement_.max():.2f}."
            )
            raise InputError(
                problem, "Lower --stability, or check the second masks.", kind="no-stable-feature"
            )
    if options.redundancy is not None and len(kept):
        kept = kept[RedundancyFilter(options.redundancy).fit(dataset.table[kept], None, priority).kept_]
    dropped = set(measured) - set(kept)
    return [name for name in columns if name not in dropped]


def combat_covariates(dataset: Dataset, options: ModelOptions) -> tuple[str, ...]:
    named = options.combat_covariates
    return dataset.blocks.get("clinical", ()) if named is None else named


def fit_harmoniser(dataset: Dataset, columns: list[str], options: ModelOptions) -> Harmoniser | None:
    measured = measured_columns(dataset, columns) if options.combat else []
    if not measured:
        return None
    combat = ComBat(options.combat_reference, options.combat_mean_only)
    return Harmoniser(measured, list(combat_covariates(dataset, options)), combat, TableEncoder()).fit(
        dataset
    )
