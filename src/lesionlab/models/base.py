"""What all our scikit-learn estimators share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lesionlab.core.dataset import Dataset

# "balanced" gives every class the same total weight; "mild" goes half way there, on a log scale.
ClassWeight = Literal["balanced", "mild"] | Mapping[Any, float] | None
_POWERS = {"balanced": 1.0, "mild": 0.5, None: 0.0}


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """Checks the input and numbers the classes. `X` is an array, a DataFrame or a `Dataset`."""

    classes_: np.ndarray
    n_features_in_: int

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` matters to the models that hold rows out for themselves. A `Dataset` brings its own."""
        if isinstance(X, Dataset):
            X, groups = X.table, X.groups
        X, y = self._read_training(X, y)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The labels hold only one class, and a classifier needs two or more.")
        self._fit(X, numbers, np.arange(len(y)) if groups is None else np.asarray(groups))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._probabilities(self._read(table_of(X)))

    def predict(self, X: Any) -> np.ndarray:
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _read_training(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        return validate_data(self, X, y, dtype=np.float64, order="C", ensure_all_finite=self._finite())

    def _read(self, X: Any) -> Any:
        return validate_data(
            self, X, reset=False, dtype=np.float64, order="C", ensure_all_finite=self._finite()
        )

    def _by_number(self, kind: ClassWeight) -> ClassWeight:
        """Users key class weights by label."""
        if not isinstance(kind, Mapping):
            return kind
        return {number: kind.get(label, 1.0) for number, label in enumerate(self.classes_)}

    def _finite(self) -> bool:
        return not self.__sklearn_tags__().input_tags.allow_nan

    @abstractmethod
    def _fit(self, X: Any, y: np.ndarray, groups: np.ndarray) -> None: ...

    @abstractmethod
    def _probabilities(self, X: Any) -> np.ndarray: ...


class NaiveClassifier(Classifier):
    """Always answers the commonest class: the baseline that any model has to beat.

    It is sure of every answer. Class shares would differ a little from fold to fold, and pooling those
    gives an AUC that is not 0.5. `commonest` names the class, where the training rows are not to decide it.
    """

    def __init__(self, commonest: Any = None) -> None:
        self.commonest = commonest

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        label = self.classes_[np.bincount(y).argmax()] if self.commonest is None else self.commonest
        self.answer_ = (self.classes_ == label).astype(float)

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return np.tile(self.answer_, (len(X), 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags


def table_of(X: Any) -> Any:
    return X.table if isinstance(X, Dataset) else X


def class_weights(y: np.ndarray, kind: ClassWeight) -> np.ndarray:
    """A weight for each class number, such that the cases' weights average 1."""
    counts = np.bincount(y)
    if isinstance(kind, Mapping):
        weights = np.array([kind.get(number, 1.0) for number in range(len(counts))])
    else:
        weights = np.maximum(counts, 1) ** -_POWERS[kind]
    return weights * len(y) / (weights @ counts)


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
