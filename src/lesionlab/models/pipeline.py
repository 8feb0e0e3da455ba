"""A fitted model, from a `Dataset` to probabilities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.core.dataset import Dataset, PixelKind
from lesionlab.core.errors import InputError
from lesionlab.models.base import Classifier
from lesionlab.models.calibrator import Calibrator
from lesionlab.models.harmoniser import Harmoniser
from lesionlab.models.linear import LogisticClassifier
from lesionlab.models.scaling import Standardiser
from lesionlab.models.selection import FTestSelector


@dataclass(frozen=True, eq=False)
class TableInput:
    """Reads `columns` of a dataset through `steps`: transformers of DataFrames indexed by case id, the last
    of which is a `TableEncoder`. Whatever else learns across cases before the search belongs among them."""

    columns: list[str]
    steps: list[Any]
    harmoniser: Harmoniser | None = None

    def fit_read(self, dataset: Dataset, y: np.ndarray) -> np.ndarray:
        table = self._table(dataset)
        for step in self.steps:
            table = step.fit_transform(table, y)
        return table

    def read(self, dataset: Dataset) -> np.ndarray:
        return transformed(self._table(dataset), self.steps)

    @property
    def names(self) -> list[str]:
        return self.steps[-1].names_

    def positions(self, columns: tuple[str, ...]) -> tuple[int, ...]:
        """Where the numbers made from these columns of the dataset lie in what is read."""
        return tuple(number for number, source in enumerate(self.steps[-1].sources_) if source in columns)

    def _table(self, dataset: Dataset) -> pd.DataFrame:
        needed = [*self.columns, *(self.harmoniser.covariates if self.harmoniser else ())]
        absent = pd.Index(needed).difference(dataset.table.columns, sort=False)
        if len(absent):
            raise InputError(
                f"The model needs {len(absent)} column(s) that these cases lack, such as '{absent[0]}'.",
                "Give the same clinical columns, sequences and features as in the run.",
                kind="missing-column",
            )
        table = dataset.table
        if self.harmoniser:
            adjusted = self.harmoniser.adjust(dataset)
            table = pd.concat([table.drop(columns=adjusted.columns), adjusted], axis=1)
        return table[self.columns].set_axis(pd.Index(dataset.ids))


@dataclass(frozen=True, eq=False)
class PixelRows:
    """Pictures that are loaded a batch at a time. It stands in for an array [case, channel, row, column]."""

    load: Callable[[np.ndarray], np.ndarray]
    shape: tuple[int, ...]
    kind: PixelKind

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.load(rows)


@dataclass(frozen=True)
class PixelInput:
    """Reads each case's mask or image at a `shape` of (channels, rows, columns)."""

    kind: PixelKind
    shape: tuple[int, int, int]

    def read(self, dataset: Dataset) -> PixelRows:
        pixels = dataset.pixels
        if pixels is None:
            raise InputError(
                "The CNN reads pixels, and a feature table has none.",
                "Give the cohort table that names the images and masks, or choose another --model.",
                kind="bad-model",
            )
        side, shape = max(self.shape[1:]), (len(dataset), *self.shape)
        return PixelRows(lambda rows: pixels(dataset.ids[rows], self.kind, side), shape, self.kind)


@dataclass(frozen=True)
class NoInput:
    """What the naive model reads: a column of zeros."""

    def read(self, dataset: Dataset) -> np.ndarray:
        return np.zeros((len(dataset), 1))


@dataclass(frozen=True, eq=False)
class Model:
    """An input, then transformers of arrays, then a classifier of class numbers below `n_classes`."""

    input: Any
    steps: list[Any]
    classifier: Classifier
    n_classes: int
    calibrator: Calibrator | None = None

    def predict_proba(self, dataset: Dataset) -> np.ndarray:
        return self.probabilities(self.input.read(dataset)) if len(dataset) else np.zeros((0, self.n_classes))

    def probabilities(self, values: Any) -> np.ndarray:
        """From what the input has read."""
        found = np.zeros((len(values), self.n_classes))
        found[:, self.classifier.classes_] = self.classifier.predict_proba(transformed(values, self.steps))
        return self.calibrator(found) if self.calibrator else found

    @property
    def kept_columns(self) -> np.ndarray:
        """Which of the input's columns reach the classifier."""
        columns = np.arange(len(self.input.names))
        for step in self.steps:
            if isinstance(step, FTestSelector):
                columns = columns[step.columns_]
        return columns


def transformed(values: Any, steps: list[Any]) -> Any:
    for step in steps:
        values = step.transform(values)
    return values


def formula(model: Model) -> tuple[np.ndarray, pd.DataFrame] | None:
    """A logistic model in the features' own units: intercepts by class, and coefficients [feature, class].

    The probabilities are the softmax of `intercepts + values @ coefficients`. With two classes, class 0
    has zeros throughout, so class 1's column gives its log-odds. Other models have no formula.
    """
    if not isinstance(model.classifier, LogisticClassifier):
        return None
    scaler = next(step for step in model.steps if isinstance(step, Standardiser))
    columns = model.kept_columns
    coefficients = model.classifier.coef_ * scaler.factor_[columns]
    intercepts = model.classifier.intercept_ - coefficients @ scaler.mean_[columns]
    if model.calibrator:
        coefficients = model.calibrator.scale * coefficients
        intercepts = model.calibrator.scale * intercepts + model.calibrator.offsets
    names = pd.Index([model.input.names[column] for column in columns], name="feature")
    frame = pd.DataFrame(coefficients.T, index=names, columns=model.classifier.classes_)
    return intercepts, frame[coefficients.any(axis=0)]
