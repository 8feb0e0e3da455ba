"""Tells whether a case is unlike those that a model was trained on."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data

from lesionlab.models.base import table_of

_CLIP, _COMPONENTS, _FOLDS = 10.0, 20, 5


class NoveltyDetector(BaseEstimator):
    """A Mahalanobis distance on robust z-scores, with a covariance of low rank so that wide tables work.

    Training cases lie closer to their own model than new ones do. So `threshold_` comes from groups that were
    held out, and about `rate` of new cases from the same population lie beyond it.
    """

    def __init__(self, rate: float = 0.01) -> None:
        self.rate = rate

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        values = validate_data(
            self, table_of(X), dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=2
        )
        fold_of = (
            np.unique(np.arange(len(values)) if groups is None else groups, return_inverse=True)[1] % _FOLDS
        )
        held_out = []
        for fold in np.unique(fold_of) if fold_of.any() else ():
            self._fit(values[fold_of != fold])
            held_out += self._distances(values[fold_of == fold]).tolist()
        self._fit(values)
        self.threshold_ = float(
            np.quantile(held_out or self._distances(values), 1 - self.rate, method="higher")
        )
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Each case's distance, as a multiple of the threshold: beyond 1, it is unlike the training cases."""
        return self._distances(self._read(X)) / max(self.threshold_, 1e-12)

    def z_scores(self, X: Any) -> np.ndarray:
        """How many robust standard deviations each value lies from the training median."""
        return (self._read(X) - self.centre_) / self.scale_

    def _read(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, table_of(X), reset=False, dtype=np.float64, ensure_all_finite="allow-nan")

    def _fit(self, values: np.ndarray) -> None:
        ordered, last = np.sort(values, axis=0), np.maximum(np.isfinite(values).sum(axis=0) - 1, 0)
        low, self.centre_, high, least, most = (
            np.nan_to_num(np.take_along_axis(ordered, np.rint(share * last).astype(int)[None], 0)[0])
            for share in (0.16, 0.5, 0.84, 0, 1)
        )
        # A feature that is nearly always one value has no spread, so its range stands in.
        self.scale_ = np.where(
            high > low, (high - low) / 2, np.where(most > least, (most - least) / 2, np.inf)
        )
        scores = self._clipped(values)
        rank = max(1, min(_COMPONENTS, len(values) // 10, values.shape[1] - 1))
        _, singular, self.components_ = randomized_svd(scores, rank, n_iter=2, random_state=0)
        variances = singular**2 / len(values)
        left = ((scores**2).sum() / len(values) - variances.sum()) / max(values.shape[1] - rank, 1)
        self.noise_ = max(float(left), 0.05)
        self.variances_ = np.maximum(variances, self.noise_)

    def _clipped(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.clip((values - self.centre_) / self.scale_, -_CLIP, _CLIP))

    def _distances(self, values: np.ndarray) -> np.ndarray:
        scores = self._clipped(values)
        along = (scores @ self.components_.T) ** 2
        across = np.maximum((scores**2).sum(axis=1) - along.sum(axis=1), 0)
        return np.sqrt((along / self.variances_).sum(axis=1) + across / self.noise_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
