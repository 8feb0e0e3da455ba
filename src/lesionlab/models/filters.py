"""Feature filters that need no labels: for stability, and for redundancy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lesionlab.core.dataset import Dataset
from lesionlab.models.base import table_of
from lesionlab.stats.clusters import leaders
from lesionlab.stats.reliability import concordance, icc

FEWEST_REPEATED = 10


class _Filter(SelectorMixin, BaseEstimator):
    kept_: np.ndarray

    def transform(self, X: Any) -> Any:
        return super().transform(table_of(X))

    def _read(self, X: Any) -> np.ndarray:
        return validate_data(self, table_of(X), dtype=np.float64, ensure_all_finite="allow-nan")

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.kept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class StabilityFilter(_Filter):
    """Keeps the features whose repeated measurements agree to at least `threshold`.

    `repeats` are tables laid out as `X`, which a `Dataset` brings along. A feature that was repeated on fewer
    than `FEWEST_REPEATED` cases, or that never varies, has a NaN in `agreement_` and is kept.
    """

    def __init__(self, threshold: float = 0.75, measure: Literal["icc", "concordance"] = "icc") -> None:
        self.threshold = threshold
        self.measure = measure

    def fit(self, X: Any, y: Any = None, repeats: Sequence[Any] = ()) -> Self:
        values = self._read(X)
        repeats = X.repeats if isinstance(X, Dataset) else repeats
        self.agreement_ = np.full(values.shape[1], np.nan)
        if len(repeats):
            ratings = np.stack([values, *(np.asarray(repeat, float) for repeat in repeats)])
            enough = np.isfinite(ratings).all(axis=0).sum(axis=0) >= FEWEST_REPEATED
            self.agreement_[enough] = {"icc": icc, "concordance": concordance}[self.measure](
                ratings[..., enough]
            )
        self.kept_ = ~(self.agreement_ < self.threshold)
        return self


class RedundancyFilter(_Filter):
    """Keeps one of each cluster of features whose Spearman correlation is beyond `threshold`.

    It keeps the one with the highest `priority` or, without that, the first.
    """

    def __init__(self, threshold: float = 0.9) -> None:
        self.threshold = threshold

    def fit(self, X: Any, y: Any = None, priority: Any = None) -> Self:
        values = self._read(X)
        order = None if priority is None else np.argsort(-np.nan_to_num(priority), kind="stable")
        self.leaders_ = leaders(values, self.threshold, order)
        self.kept_ = self.leaders_ == np.arange(values.shape[1])
        return self
