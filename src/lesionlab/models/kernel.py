"""Ridge regression on class indicators, with each column weighted by how well it separates the classes.

It has a closed form, which costs about as much for 10,000 columns as for as many as there are rows.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from lesionlab.models.base import Classifier, class_weights, draw_seed, softmax
from lesionlab.models.selection import f_statistics

# One column that all but gives the label away should not silence the rest.
_HIGHEST_F = 1000.0


class RelevanceRidgeClassifier(Classifier):
    """Columns, which should be z-scores, get the weight F ** `relevance`: a soft kind of selection.

    With `gamma` 0 the model is linear. Otherwise it is a sum of Gaussians, with squared distances measured
    in units of the rows' mean squared length, around `n_landmarks` points. Each landmark is a random mixture
    of all the training rows, so a saved model holds no patient's row.
    """

    def __init__(
        self,
        alpha: float = 0.3,
        relevance: float = 1.0,
        gamma: float = 0.0,
        n_landmarks: int = 400,
        random_state: int | None = 0,
    ) -> None:
        self.alpha = alpha
        self.relevance = relevance
        self.gamma = gamma
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        weights = np.minimum(np.nan_to_num(f_statistics(X, y)[0]), _HIGHEST_F) ** self.relevance
        self.stretch_ = np.sqrt(weights / (weights @ X.var(axis=0) or 1))
        rows = X * self.stretch_
        if not self.gamma:
            coefficients, self.intercept_ = _ridge(rows, y, self.alpha)
            self.coef_ = coefficients * self.stretch_[:, None]
            return
        random = np.random.default_rng(draw_seed(self.random_state))
        mixtures = random.standard_normal((min(self.n_landmarks, 2 * len(X)), len(X)))
        centre = rows.mean(axis=0)
        self.landmarks_ = (centre + mixtures @ (rows - centre) / np.sqrt(len(X))).astype(np.float32)
        # Nystrom's map: in these coordinates, a plain ridge penalty is the kernel's own.
        among = self._closeness(self.landmarks_.astype(np.float64)) + 1e-6 * np.eye(len(mixtures))
        whiten = solve_triangular(np.linalg.cholesky(among), np.eye(len(among)), lower=True).T
        coefficients, self.intercept_ = _ridge(self._closeness(rows) @ whiten, y, self.alpha)
        self.coef_ = whiten @ coefficients

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        features = self._closeness(X * self.stretch_) if self.gamma else X
        # Near even odds, this factor makes the softmax return the fitted indicators.
        return softmax(len(self.classes_) * (features @ self.coef_ + self.intercept_))

    @property
    def feature_importances_(self) -> np.ndarray:
        use = np.square(self.stretch_) if self.gamma else np.ptp(self.coef_, axis=1)
        return use / (use.sum() or 1)

    def _closeness(self, rows: np.ndarray) -> np.ndarray:
        landmarks = self.landmarks_.astype(np.float64)
        exponents = rows @ (2 * self.gamma * landmarks.T)
        exponents -= self.gamma * np.square(rows).sum(axis=1, keepdims=True)
        exponents -= self.gamma * np.square(landmarks).sum(axis=1)
        return np.exp(exponents, out=exponents)


def _ridge(rows: np.ndarray, y: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients [column, class] and intercepts, with every class given the same weight."""
    weights = class_weights(y, "balanced")[y]
    mean, root = weights @ rows / len(y), np.sqrt(weights)[:, None]
    design = (rows - mean) * root
    targets = (np.eye(y.max() + 1)[y] - 1 / (y.max() + 1)) * root
    wide = design.shape[1] > len(design)
    gram = design @ design.T if wide else design.T @ design
    factor = cho_factor(gram + alpha * np.eye(len(gram)), check_finite=False)
    coefficients = design.T @ cho_solve(factor, targets) if wide else cho_solve(factor, design.T @ targets)
    return coefficients, -mean @ coefficients
