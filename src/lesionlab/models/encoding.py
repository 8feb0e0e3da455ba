"""From a table that may hold text to numbers."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lesionlab.models.base import table_of

MOST_CATEGORIES = 32


class TableEncoder(TransformerMixin, BaseEstimator):
    """Numeric columns pass through. A text column becomes one 0/1 column a category, named `column=category`.

    Of two categories only the second gets a column. Categories are matched whatever their letter case. A
    gap, or a category that training never saw, is NaN in all of the column's indicators, for the next step
    to fill. Only the commonest `MOST_CATEGORIES` get a column.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        table = self._read(X, reset=True)
        is_text = [not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
        self.text_columns_ = np.flatnonzero(is_text)
        self.categories_ = [_categories(table.iloc[:, column]) for column in self.text_columns_]
        names = [str(name) for name in table.columns]
        self.names_ = [name for name, text in zip(names, is_text, strict=True) if not text]
        self.sources_ = list(self.names_)
        for column, categories in zip(self.text_columns_, self.categories_, strict=True):
            self.names_ += [f"{names[column]}={category}" for category in _indicated(categories)]
            self.sources_ += [names[column]] * len(_indicated(categories))
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table = self._read(X, reset=False)
        if not len(self.text_columns_):
            return table.to_numpy(dtype=np.float64, na_value=np.nan)
        numeric = np.delete(np.arange(table.shape[1]), self.text_columns_)
        parts = [table.iloc[:, numeric].to_numpy(dtype=np.float64, na_value=np.nan)]
        for column, categories in zip(self.text_columns_, self.categories_, strict=True):
            parts.append(_indicators(table.iloc[:, column], categories))
        return np.hstack(parts)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.names_, dtype=object)

    def _read(self, X: Any, *, reset: bool) -> pd.DataFrame:
        X = table_of(X)
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return pd.DataFrame(validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _spelling(value: object) -> str:
    """A column of grades 1, 2 and 3a is text, but new cases of grades 1 and 2 alone arrive as numbers."""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def _categories(column: pd.Series) -> list[str]:
    spelt = column.dropna().astype(object).map(_spelling)
    by_key = spelt.groupby([value.casefold() for value in spelt]).agg(["min", "size"])
    return sorted(by_key.nlargest(MOST_CATEGORIES, "size")["min"], key=str.casefold)


def _indicated(categories: list[str]) -> list[str]:
    return categories[1:] if len(categories) == 2 else categories


def _indicators(column: pd.Series, categories: list[str]) -> np.ndarray:
    numbers = {category.casefold(): number for number, category in enumerate(categories)}
    found = [-1 if pd.isna(value) else numbers.get(_spelling(value).casefold(), -1) for value in column]
    rows = np.vstack([np.eye(len(categories)), np.full((1, len(categories)), np.nan)])
    return rows[found][:, len(categories) - len(_indicated(categories)) :]
