"""ComBat (Johnson, Li and Rabinovic 2007), fitted on training rows and applied to new ones."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lesionlab.core.dataset import Dataset
from lesionlab.models.base import table_of

_TOLERANCE, _MOST_STEPS = 1e-8, 500
# The priors pool the features, which takes a few of them.
_FEWEST_FEATURES = 3


class ComBat(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Removes each site's shift and scale from every feature. It never reads `y`.

    `fit` and `transform` take each row's `sites`, which a `Dataset` brings along, and optional numeric
    `covariates`, whose effects are kept. With a `reference` site, the others are moved onto it and it stays
    as it is. A site with one training case or none, a feature that does not vary within a site, and NaN all
    pass through unchanged: `sites_` lists the sites that are adjusted.
    """

    __metadata_request__fit = {"sites": True, "covariates": True}  # noqa: RUF012
    __metadata_request__transform = {"sites": True, "covariates": True}  # noqa: RUF012

    def __init__(self, reference: str | None = None, mean_only: bool = False) -> None:
        self.reference = reference
        self.mean_only = mean_only

    def fit(self, X: Any, y: Any = None, sites: Any = None, covariates: Any = None) -> Self:
        values, names = self._read(X, sites, reset=True)
        known, counts = np.unique(names, return_counts=True)
        self.sites_ = known[counts > 1].tolist() if (counts > 1).sum() > 1 else []
        extra = _matrix(covariates, len(values))
        self.covariate_means_ = np.nan_to_num(np.ma.masked_invalid(extra).mean(axis=0).filled(0))
        if self.reference is not None and str(self.reference) not in self.sites_:
            self.sites_ = []
        if self.sites_:
            rows = np.isin(names, self.sites_)
            membership = names[rows, None] == np.array(self.sites_)
            self._fit_pooled(values[rows], membership, self._centred(extra[rows]))
            self._fit_sites(self._standardised(values[rows], extra[rows])[0], membership)
        return self

    def fit_transform(self, X: Any, y: Any = None, sites: Any = None, covariates: Any = None) -> np.ndarray:
        return self.fit(X, y, sites, covariates).transform(X, sites, covariates)

    def transform(self, X: Any, sites: Any = None, covariates: Any = None) -> np.ndarray:
        check_is_fitted(self)
        values, names = self._read(X, sites, reset=False)
        if not self.sites_:
            return values
        if sites is None and not isinstance(X, Dataset):
            raise ValueError("ComBat was fitted with sites, so `transform` needs each row's site too.")
        scores, expected = self._standardised(values, _matrix(covariates, len(values)))
        for site, shift, scale in zip(self.sites_, self.shifts_, self.scales_, strict=True):
            cells = np.ix_(names == site, np.isfinite(shift))
            adjusted = (scores[cells] - shift[cells[1]]) / scale[cells[1]]
            values[cells] = adjusted * self.spread_[cells[1]] + expected[cells]
        return values

    def _read(self, X: Any, sites: Any, *, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        values = validate_data(
            self, table_of(X), reset=reset, dtype=np.float64, copy=True, ensure_all_finite="allow-nan"
        )
        sites = X.sites if sites is None and isinstance(X, Dataset) else sites
        return values, np.full(len(values), "") if sites is None else np.asarray(sites).astype(str)

    def _centred(self, covariates: np.ndarray) -> np.ndarray:
        if covariates.shape[1] != len(self.covariate_means_):
            raise ValueError("`transform` needs the same covariates as `fit` had.")
        return np.nan_to_num(covariates - self.covariate_means_)

    def _fit_pooled(self, values: np.ndarray, membership: np.ndarray, covariates: np.ndarray) -> None:
        """Least squares for each feature over the rows that have it, and the spread that is left."""
        design, present = np.hstack([membership, covariates]), np.isfinite(values)
        width, n_sites = design.shape[1], len(self.sites_)
        gram = (present.T @ (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)).reshape(
            -1, width, width
        )
        moments = np.nan_to_num(values).T @ design
        effects = (np.linalg.pinv(gram, hermitian=True) @ moments[..., None])[..., 0].T
        anchors = (
            membership
            if self.reference is None
            else membership & (np.array(self.sites_) == str(self.reference))
        )
        counts = anchors.T.astype(float) @ present
        total = np.maximum(counts.sum(axis=0), 1)
        squares = np.nan_to_num(values - design @ effects)[anchors.any(axis=1)] ** 2
        self.centre_ = (counts * effects[:n_sites]).sum(axis=0) / total
        self.effects_ = effects[n_sites:]
        spread = np.sqrt(squares.sum(axis=0) / total)
        self.spread_ = np.where(spread > 1e-9 * np.abs(self.centre_), spread, np.nan)

    def _standardised(self, values: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected = self.centre_ + self._centred(covariates) @ self.effects_
        return (values - expected) / self.spread_, expected

    def _fit_sites(self, scores: np.ndarray, membership: np.ndarray) -> None:
        self.shifts_ = np.full((len(self.sites_), scores.shape[1]), np.nan)
        self.scales_ = np.ones_like(self.shifts_)
        for number, site in enumerate(self.sites_):
            own = np.ma.masked_invalid(scores[membership[:, number]])
            counts = own.count(axis=0)
            variances = (own - own.mean(axis=0)).filled(0).var(axis=0) * len(own) / np.maximum(counts - 1, 1)
            usable = (counts > 1) & (variances > 1e-12)
            if usable.any() and (self.reference is None or site != str(self.reference)):
                means = own.mean(axis=0).filled(0)[usable]
                shift, variance = _shrink(means, variances[usable], counts[usable], self.mean_only)
                self.shifts_[number, usable], self.scales_[number, usable] = shift, np.sqrt(variance)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _matrix(covariates: Any, rows: int) -> np.ndarray:
    return np.empty((rows, 0)) if covariates is None else np.asarray(covariates, float).reshape(rows, -1)


def _shrink(
    means: np.ndarray, variances: np.ndarray, counts: np.ndarray, mean_only: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One site's empirical Bayes shifts and variances, under normal and inverse gamma priors."""
    if len(means) < _FEWEST_FEATURES or variances.var() < 1e-12:
        return means, np.ones_like(means) if mean_only else variances
    prior_mean, prior_variance = means.mean(), means.var(ddof=1)
    if mean_only:
        # As in the reference implementation, the site's mean then counts as one observation.
        return (prior_variance * means + prior_mean) / (prior_variance + 1), np.ones_like(means)
    shape = 2 + variances.mean() ** 2 / variances.var(ddof=1)
    rate = variances.mean() * (shape - 1)
    variance = variances
    for _ in range(_MOST_STEPS):
        shift = (prior_variance * counts * means + variance * prior_mean) / (
            prior_variance * counts + variance
        )
        squares = (counts - 1) * variances + counts * (means - shift) ** 2
        earlier, variance = variance, (squares / 2 + rate) / (counts / 2 + shape - 1)
        if np.abs(variance / earlier - 1).max() < _TOLERANCE:
            break
    return shift, variance
