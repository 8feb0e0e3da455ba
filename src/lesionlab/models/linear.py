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
        tol: float = 1e-7,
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
    tol: float = 1e-7,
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
    loss, chances = _log_loss(logits, targets, weights)
    loss += (penalties * free**2).sum() / 2
    errors = ((chances - targets) * weights)[-len(free) :]
    return loss, ((errors @ design.T + penalties * free) * scale).ravel()


def _log_loss(logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The weighted loss and the probabilities, for arrays [class, row]."""
    logits = logits - logits.max(axis=0)
    odds = np.exp(logits)
    total = odds.sum(axis=0)
    return weights @ (np.log(total) - (logits * targets).sum(axis=0)), odds / total


def _lasso_path(
    X: np.ndarray, targets: np.ndarray, weights: np.ndarray, inverse_penalties: Sequence[float], tol: float
) -> Path:
    design = np.ascontiguousarray(np.vstack([X.T, np.ones(len(X))]))
    solution = np.zeros((targets.shape[1], len(design)))
    for inverse_penalty in inverse_penalties:
        penalties = np.append(np.full(X.shape[1], 1 / inverse_penalty), 0)
        solution = _lasso(design, np.ascontiguousarray(targets.T), weights, penalties, solution, tol)
        yield solution[:, :-1].copy(), solution[:, -1].copy()


def _lasso(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    solution: np.ndarray,
    tol: float,
) -> np.ndarray:
    """Proximal Newton steps, each on the coefficients that are in the model or pull hard enough to join."""

    def measure(point: np.ndarray) -> tuple[float, np.ndarray]:
        loss, chances = _log_loss(point @ design, targets, weights)
        return loss + (penalties * np.abs(point)).sum(), chances

    loss, chances = measure(solution)
    moved = 1.0
    for _ in range(100):
        pulls = ((targets - chances) * weights) @ design.T
        # In a wide table only the strongest join at once, which keeps the curvature matrix small.
        bar = np.sort(np.abs(pulls) * (solution == 0), axis=None)[-min(pulls.size, 200)]
        active = (solution != 0) | (penalties == 0) | (np.abs(pulls) >= np.maximum(penalties, bar))
        active[0] &= len(targets) > 2
        classes, columns = np.nonzero(active)
        values = design[columns] * np.sqrt(weights)
        shared = values * chances[classes]
        curvature = (shared @ values.T) * (classes[:, None] == classes) - shared @ shared.T
        # Early steps need no precision: the next one changes their problem.
        enough = len(weights) * (max(tol, moved / 100) / 100) ** 2
        step = np.zeros_like(solution)
        step[active] = _descend(curvature, pulls[active], penalties[columns], solution[active], enough)
        while (trial := measure(solution + step))[0] > loss * (1 + 1e-12):
            step /= 2
        moved = np.abs(trial[1] - chances).max()
        solution, (loss, chances) = solution + step, trial
        if moved < tol:
            break
    return solution


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _descend(
    curvature: np.ndarray, pulls: np.ndarray, penalties: np.ndarray, start: np.ndarray, enough: float
) -> np.ndarray:
    """The step from `start` that minimises a quadratic plus the penalty, by coordinate descent."""
    point = start.copy()
    for _ in range(10_000):
        largest = 0.0
        for index in range(len(point)):
            bend = curvature[index, index] + 1e-10
            pull = pulls[index] + bend * point[index]
            new = math.copysign(max(abs(pull) - penalties[index], 0.0), pull) / bend
            change, point[index] = new - point[index], new
            if change != 0:
                for other in range(len(point)):
                    pulls[other] -= change * curvature[index, other]
                largest = max(largest, bend * change * change)
        if largest < enough:
            break
    return point - start
