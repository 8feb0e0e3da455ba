"""Scaling columns, and filling gaps without letting a model see them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Literal, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lesionlab.models.base import draw_seed, table_of

# A spread this small beside the mean is rounding error.
_CONSTANT = 1e-12
# Further out than any real measurement, and small enough for single precision.
_FAR = 1e6
_KNOTS = 41


class _ColumnScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):
    """A map of each column by itself. NaN and infinity are gaps."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(self._read(X, reset=True))
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._scale(self._read(X, reset=False))

    @abstractmethod
    def _fit(self, values: np.ndarray) -> None: ...

    @abstractmethod
    def _scale(self, values: np.ndarray) -> np.ndarray: ...

    def _read(self, X: Any, *, reset: bool) -> np.ndarray:
        return validate_data(
            self, table_of(X), reset=reset, dtype=np.float64, order="C", ensure_all_finite=False
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Standardiser(_ColumnScaler):
    """Z-scores, cut off at `clip` standard deviations. A constant or empty column becomes 0.

    `transform` fills a gap (NaN or infinity) with the training mean. `fit_transform` fills it from another
    training row, picked at random. Were the training gaps filled with one value too, a tree or a net would
    recognise that value, and predict from which sequences a patient happens to lack.
    """

    def __init__(self, clip: float | None = None, random_state: int | None = 0) -> None:
        self.clip = clip
        self.random_state = random_state

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        values = self._read(X, reset=True)
        self._fit(values)
        return self._scale(borrow_values(values, draw_seed(self.random_state)))

    def _fit(self, values: np.ndarray) -> None:
        known = np.isfinite(values)
        count = np.maximum(known.sum(axis=0), 1)
        self.mean_ = np.where(known, values, 0).sum(axis=0) / count
        spread = np.sqrt(np.square(np.where(known, values - self.mean_, 0)).sum(axis=0) / count)
        varies = spread > _CONSTANT * np.abs(self.mean_)
        self.factor_ = np.divide(1, spread, out=np.zeros_like(spread), where=varies)

    def _scale(self, values: np.ndarray) -> np.ndarray:
        scores = np.where(np.isfinite(values), values - self.mean_, 0)
        scores *= self.factor_
        return np.clip(scores, -(self.clip or _FAR), self.clip or _FAR, out=scores)


class TailTamer(_ColumnScaler):
    """Pulls in the long tails that radiomic features have. Gaps stay NaN.

    "robust" is the inverse hyperbolic sine of the distance from the median, in units of the spread of the
    middle 80%: linear in the bulk and logarithmic beyond. "rank" maps each column to a normal distribution.
    """

    def __init__(self, method: Literal["robust", "rank"] = "robust") -> None:
        self.method = method

    def _fit(self, values: np.ndarray) -> None:
        ordered = np.sort(np.where(np.isfinite(values), values, np.nan).T, axis=1)
        last = np.maximum(np.isfinite(ordered).sum(axis=1, keepdims=True) - 1, 0)
        positions = np.rint(last * np.linspace(0, 1, _KNOTS)).astype(np.intp)
        self.quantiles_ = np.nan_to_num(np.take_along_axis(ordered, positions, axis=1))
        lowest, highest = self.quantiles_[:, 0], self.quantiles_[:, -1]
        self.quantiles_[highest - lowest <= _CONSTANT * np.abs(highest)] = 0

    def _scale(self, values: np.ndarray) -> np.ndarray:
        varies = self.quantiles_[:, -1] > self.quantiles_[:, 0]
        tamed = {"robust": self._robust, "rank": self._ranks}[self.method](values)
        return np.where(np.isfinite(values), np.where(varies, tamed, 0), np.nan)

    def _robust(self, values: np.ndarray) -> np.ndarray:
        lowest, low, median, high, highest = self.quantiles_[:, [0, 4, 20, 36, 40]].T
        spread = np.where(high > low, high - low, highest - lowest) / (2 * ndtri(0.9))
        return np.arcsinh((values - median) / np.where(spread > 0, spread, 1))

    def _ranks(self, values: np.ndarray) -> np.ndarray:
        levels = ndtri((np.arange(_KNOTS) + 0.25) / (_KNOTS - 0.5))
        scores = np.empty(values.shape[::-1])
        # Where quantiles are tied, going up finds the highest level and going down the lowest.
        for score, column, knots in zip(scores, np.ascontiguousarray(values.T), self.quantiles_, strict=True):
            score[:] = np.interp(column, knots, levels) + np.interp(-column, -knots[::-1], levels[::-1])
        return np.ascontiguousarray(scores.T) / 2


def borrow_values(values: np.ndarray, seed: int) -> np.ndarray:
    """Fill gaps from random rows, without regard to labels. One donor gives all that it can of a row's
    gaps, so the columns of an absent sequence keep their correlations."""
    known = np.isfinite(values)
    if known.all():
        return values
    random = np.random.default_rng(seed)
    filled = values.copy()
    for column in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
        rows = np.flatnonzero(~np.isfinite(filled[:, column]))
        if len(rows):
            donors = random.choice(np.flatnonzero(known[:, column]), len(rows))
            filled[rows] = np.where(np.isfinite(filled[rows]), filled[rows], values[donors])
    return filled
