"""Logistic regression with a ridge or a lasso penalty, along a path of strengths."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numba
import numpy as np
from scipy.optimize import minimize

from lesionlab.models.base import Classifier, ClassWeight, class_weights, softmax

# Solvers of one convex problem all reach one answer, so each of ours solves its own:
# L-BFGS the ridge penalty, and coordinate descent the lasso.
Solver = Literal["lbfgs", "coordinate-descent"]
Path = Iterator[tuple[np.ndarray, np.ndarray]]


class LogisticClassifier(Classifier):
    """Multinomial logistic regression. `C` is the inverse of the penalty, as in scikit-learn.

    `coef_` has a row for every class. With two classes the first row is 0.
    """

    def __init__(
        self,
        C: float = 1.0,
        solver: Solver = "lbfgs",
        class_weight: ClassWeight = "balanced",
        tol: float = 1e-8,
    ) -> None:
        self.C = C
        self.solver = solver
        self.class_weight = class_weight
        self.tol = tol

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        path = logistic_path(X, y, [self.C], self.solver, self._by_number(self.class_weight), self.tol)
        self.coef_, self.intercept_ = next(path)

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return softmax(X @ self.coef_.T + self.intercept_)

    @property
    def feature_importances_(self) -> np.ndarray:
        return np.ptp(self.coef_, axis=0)


def logistic_path(
    X: np.ndarray,
    y: np.ndarray,
    inverse_penalties: Sequence[float],
    solver: Solver,
    class_weight: ClassWeight,
    tol: float = 1e-8,
) -> Path:
    """(coefficients, intercepts) for each C in turn. Each fit starts from the last, so let C rise."""
    solve = {"lbfgs": _ridge_path, "coordinate-descent": _lasso_path}[solver]
    mean = X.mean(axis=0)
    targets = np.eye(y.max() + 1)[y]
    weights = class_weights(y, class_weight)[y]
    for coefficients, intercepts in solve(X - mean, targets, weights, inverse_penalties, tol):
        yield coefficients, intercepts - coefficients @ mean


def principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Axes [column, axis] that span the rows, and the sum of squares along each.

    The smaller Gram matrix gives them, so a wide table costs no more than a square one.
    """
    wide = centred.shape[1] > len(centred)
    squares, axes = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    real = squares > 1e-12 * max(squares[-1], 1e-12)
    squares, axes = squares[real], axes[:, real]
    return (centred.T @ (axes / np.sqrt(squares)) if wide else axes), squares


def _ridge_path(
    X: np.ndarray, targets: np.ndarray, weights: np.ndarray, inverse_penalties: Sequence[float], tol: float
) -> Path:
    # The penalty is blind to rotation, and along the principal axes the problem is nearly diagonal.
    axes, squares = principal_axes(X)
    design = np.vstack([(X @ axes).T, np.ones(len(X))])
    by_class = np.ascontiguousarray(targets.T)
    first = int(len(by_class) == 2)
    solution = np.zeros((len(by_class), len(design)))
    for inverse_penalty in inverse_penalties:
        penalties = np.append(np.full(len(squares), 1 / inverse_penalty), 0)
        scale = 1 / np.sqrt(0.1 * np.append(squares, len(X)) + penalties)
        result = minimize(
            _ridge_loss,
            (solution[first:] / scale).ravel(),
            args=(design, by_class, weights, penalties, scale),
            method="L-BFGS-B",
            jac=True,
            options={"gtol": tol * np.sqrt(len(X)), "ftol": 0, "maxiter": 1000},
        )
        solution[first:] = result.x.reshape(-1, len(design)) * scale
        yield solution[:, :-1] @ axes.T, solution[:, -1].copy()


def _ridge_loss(
    flat: np.ndarray,
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    scale: np.ndarray,
) -> tuple[float, np.ndarray]:
    free = flat.reshape(-1, len(design)) * scale
    logits = np.zeros(targets.shape)
    logits[-len(free) :] = free @ design
    logits -= logits.max(axis=0)
    odds = np.exp(logits)
    total = odds.sum(axis=0)
    loss = weights @ (np.log(total) - (logits * targets).sum(axis=0)) + (penalties * free**2).sum() / 2
    errors = ((odds / total - targets) * weights)[-len(free) :]
    return loss, ((errors @ design.T + penalties * free) * scale).ravel()


def _lasso_path(
    X: np.ndarray, targets: np.ndarray, weights: np.ndarray, inverse_penalties: Sequence[float], tol: float
) -> Path:
    design = np.ascontiguousarray(np.vstack([X.T, np.ones(len(X))]))
    solution = np.zeros((targets.shape[1], len(design)))
    for inverse_penalty in inverse_penalties:
        penalties = np.append(np.full(X.shape[1], 1 / inverse_penalty), 0)
        _lasso(design, targets, weights, penalties, solution, tol)
        yield solution[:, :-1].copy(), solution[:, -1].copy()


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _lasso(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    solution: np.ndarray,
    tol: float,
) -> None:
    """Reweighted least squares, one class at a time (Friedman, Hastie and Tibshirani, 2010), in place."""
    n_rows, n_classes = targets.shape
    odds, curvature, errors = np.empty((n_classes, n_rows)), np.empty(n_rows), np.empty(n_rows)
    moved = float(n_rows)
    for _ in range(2000):
        for k in range(n_classes):
            _odds(design, solution[k], odds[k])
        # Early rounds need no precision: the next one changes their problem.
        enough, moved = moved / 1000, 0.0
        for k in range(int(n_classes == 2), n_classes):
            for row in range(n_rows):
                total = 0.0
                for other in range(n_classes):
                    total += odds[other, row]
                chance = odds[k, row] / total
                curvature[row] = weights[row] * max(chance * (1 - chance), 1e-3)
                errors[row] = weights[row] * (targets[row, k] - chance)
            moved = max(moved, _descend(design, curvature, errors, penalties, solution[k], enough))
            _odds(design, solution[k], odds[k])
        if moved < n_rows * tol**2:
            return
        if n_classes > 2:
            _take_off_medians(solution)


@numba.njit(nogil=True, fastmath=True)
def _odds(design: np.ndarray, coefficients: np.ndarray, odds: np.ndarray) -> None:
    for row in range(len(odds)):
        odds[row] = 0
    for column in range(len(design)):
        if coefficients[column] != 0:
            for row in range(len(odds)):
                odds[row] += coefficients[column] * design[column, row]
    for row in range(len(odds)):
        odds[row] = math.exp(min(max(odds[row], -600.0), 600.0))


@numba.njit(nogil=True)
def _take_off_medians(solution: np.ndarray) -> None:
    """Shifting a column in every class changes no probability, and its median lightens the penalty most.

    Steps in one class at a time would creep towards that.
    """
    n_classes = len(solution)
    for column in range(solution.shape[1]):
        median = np.inf
        for k in range(n_classes):
            at_most = 0
            for other in range(n_classes):
                at_most += solution[other, column] <= solution[k, column]
            if 2 * at_most >= n_classes:
                median = min(median, solution[k, column])
        for k in range(n_classes):
            solution[k, column] -= median


@numba.njit(nogil=True, fastmath=True, error_model="numpy")
def _descend(
    design: np.ndarray,
    curvature: np.ndarray,
    errors: np.ndarray,
    penalties: np.ndarray,
    solution: np.ndarray,
    enough: float,
) -> float:
    """One weighted lasso, in place. It gives its largest step, as a weighted sum of squares.

    Between sweeps of every column, only the non-zero ones are swept.
    """
    everything, moved = True, 0.0
    for _ in range(500):
        largest = 0.0
        for column in range(len(design)):
            old = solution[column]
            if old == 0 and not everything:
                continue
            values = design[column]
            slope, bend = 0.0, 1e-12
            for row in range(len(values)):
                slope += values[row] * errors[row]
                bend += values[row] * values[row] * curvature[row]
            pull = slope + bend * old
            step = math.copysign(max(abs(pull) - penalties[column], 0.0), pull) / bend - old
            if step != 0:
                solution[column] += step
                for row in range(len(values)):
                    errors[row] -= step * values[row] * curvature[row]
                largest = max(largest, bend * step * step)
        moved = max(moved, largest)
        if everything and largest < enough:
            break
        everything = largest < enough
    return moved
