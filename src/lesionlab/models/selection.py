"""Feature selection by the F-test."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lesionlab.models.base import table_of


class FTestSelector(TransformerMixin, BaseEstimator):
    """Keeps the `k` columns with the highest F, and beside them the columns numbered in `keep`."""

    def __init__(self, k: int = 10, keep: Sequence[int] = ()) -> None:
        self.k = k
        self.keep = keep

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, table_of(X), y, dtype=np.float64)
        self.columns_ = best_columns(f_statistics(X, y)[0], self.k, self.keep)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, table_of(X), reset=False, dtype=np.float64)[:, self.columns_]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def best_columns(scores: np.ndarray, k: int, keep: Sequence[int] = ()) -> np.ndarray:
    """The column numbers that `FTestSelector` keeps, best first. NaN ranks last."""
    order = np.argsort(-scores, kind="stable")
    kept = np.isin(order, keep)
    return order[kept | (np.cumsum(~kept) <= k)]


def f_statistics(values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's one-way ANOVA F and its two degrees of freedom, leaving gaps out.

    F is NaN for a column that is constant, or known in only one class.
    """
    known = np.isfinite(values)
    members = (np.asarray(y) == np.unique(y)[:, None]).astype(np.float64)
    counts = members @ known
    total = counts.sum(axis=0)
    mean = np.where(known, values, 0).sum(axis=0) / np.maximum(total, 1)
    centred = np.where(known, values - mean, 0)
    squares = np.square(centred).sum(axis=0)
    between = (np.square(members @ centred) / np.maximum(counts, 1)).sum(axis=0)
    df_between = (counts > 0).sum(axis=0) - 1
    df_within = total - df_between - 1
    defined = (df_between > 0) & (df_within > 0) & (squares > total * np.square(1e-12 * mean))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (between / df_between) / (np.maximum(squares - between, 0) / df_within)
    return np.where(defined, ratio, np.nan), df_between, df_within
