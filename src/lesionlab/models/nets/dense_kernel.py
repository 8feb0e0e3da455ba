"""An epoch of Adam on `dense_layers`, with the gradients written out. It follows torch's arithmetic.

Parameters lie in one array in the module's order: each hidden layer's weights, scales and shifts, then the
last layer's weights and biases. `running` holds each hidden layer's running means, then its variances.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numba
import numpy as np

_BETA1, _BETA2, _ADAM_EPSILON = 0.9, 0.999, 1e-8
_MOMENTUM, _NORM_EPSILON = 0.1, 1e-5
# Everything but the promise that there is no NaN: divergence has to show.
_FAST = {"reassoc", "contract", "arcp", "nsz", "afn"}
# Inlined, or the process that compiles them would run other machine code than those that load the cache.
_helper = numba.njit(nogil=True, forceinline=True, fastmath=_FAST, error_model="numpy")
f32 = np.float32


class Tuning(NamedTuple):
    learning_rate: float
    l2: float
    dropout: float
    steps_so_far: int


@numba.njit(cache=True, nogil=True, error_model="numpy")
def run_batches(
    X: np.ndarray,
    y: np.ndarray,
    class_weight: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    sizes: np.ndarray,
    state: tuple[np.ndarray, np.ndarray, np.ndarray],
    dice: np.ndarray,
    tuning: Tuning,
) -> float:
    """One step for each batch of `order`, and the mean loss. `dice` holds 16 random bits a unit and row."""
    parameters, moments, running = state
    gradients, hidden = moments[0], len(sizes) - 2
    total, start, thrown = 0.0, 0, 0
    for step in range(len(ends)):
        rows = order[start : ends[step]]
        start = ends[step]
        outputs, scores, spreads = [_take(X, rows)], [], []
        at = norm_at = 0
        for layer in range(hidden):
            units = sizes[layer + 1]
            score = outputs[layer] @ _matrix(parameters, at, sizes, layer).T
            at += units * sizes[layer]
            spreads.append(_normalise(score, running[norm_at:]))
            outputs.append(_activate(score, parameters[at:], dice[thrown:], tuning.dropout))
            scores.append(score)
            at, norm_at, thrown = at + 2 * units, norm_at + 2 * units, thrown + score.size
        errors = outputs[hidden] @ _matrix(parameters, at, sizes, hidden).T
        at += sizes[hidden] * sizes[hidden + 1]
        total += _cross_entropy(errors, parameters[at:], gradients[at:], y, rows, class_weight)
        number = tuning.steps_so_far + step + 1
        _adam(parameters, moments, at, len(parameters), 0.0, tuning.learning_rate, number)
        for layer in range(hidden, -1, -1):
            end, at = at, at - sizes[layer] * sizes[layer + 1]
            np.dot(errors.T, outputs[layer], _matrix(gradients, at, sizes, layer))
            if layer:
                errors = errors @ _matrix(parameters, at, sizes, layer)
            _adam(parameters, moments, at, end, 2 * tuning.l2, tuning.learning_rate, number)
            if layer:
                end, at = at, at - 2 * sizes[layer]
                passed = outputs[layer], scores[layer - 1], spreads[layer - 1]
                _back(errors, passed, parameters[at:], gradients[at:], tuning.dropout)
                _adam(parameters, moments, at, end, 0.0, tuning.learning_rate, number)
    return total / len(ends)


@_helper
def _matrix(flat: np.ndarray, at: int, sizes: np.ndarray, layer: int) -> np.ndarray:
    return flat[at : at + sizes[layer + 1] * sizes[layer]].reshape((sizes[layer + 1], sizes[layer]))


@_helper
def _take(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = np.empty((len(rows), X.shape[1]), f32)
    for row in range(len(rows)):
        source = X[rows[row]]
        for column in range(len(source)):
            taken[row, column] = source[column]
    return taken


@_helper
def _normalise(values: np.ndarray, running: np.ndarray) -> np.ndarray:
    """Turn each column into z-scores, update the running moments, and give 1 / standard deviation."""
    rows, units = values.shape
    mean, spread, share = np.zeros(units, f32), np.zeros(units, f32), f32(1 / rows)
    for row in range(rows):
        for unit in range(units):
            mean[unit] += values[row, unit] * share
    for row in range(rows):
        for unit in range(units):
            values[row, unit] -= mean[unit]
            spread[unit] += values[row, unit] * values[row, unit] * share
    for unit in range(units):
        running[unit] += _MOMENTUM * (mean[unit] - running[unit])
        running[units + unit] += _MOMENTUM * (spread[unit] * rows / (rows - 1) - running[units + unit])
        spread[unit] = 1 / math.sqrt(spread[unit] + _NORM_EPSILON)
    for row in range(rows):
        for unit in range(units):
            values[row, unit] *= spread[unit]
    return spread


@_helper
def _activate(scores: np.ndarray, affine: np.ndarray, dice: np.ndarray, dropout: float) -> np.ndarray:
    """Scale and shift, ReLU, dropout."""
    rows, units = scores.shape
    outputs, shifts = np.empty((rows, units), f32), affine[units:]
    lowest, boost = int(dropout * 65536), f32(1 / (1 - dropout))
    for row in range(rows):
        throws = dice[row * units :]
        for unit in range(units):
            value = (scores[row, unit] * affine[unit] + shifts[unit]) * boost
            outputs[row, unit] = f32(0) if (value <= 0) | (throws[unit] < lowest) else value
    return outputs


@_helper
def _cross_entropy(
    logits: np.ndarray,
    biases: np.ndarray,
    bias_gradients: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    class_weight: np.ndarray,
) -> float:
    """The batch's loss. `logits`, which lack their biases, become its gradients."""
    loss = 0.0
    for k in range(len(biases)):
        bias_gradients[k] = 0
    for row in range(len(rows)):
        truth, top, total = y[rows[row]], -np.inf, 0.0
        for k in range(len(biases)):
            logits[row, k] += biases[k]
            top = max(top, logits[row, k])
        for k in range(len(biases)):
            total += math.exp(logits[row, k] - top)
        weight = class_weight[truth] / len(rows)
        loss += weight * (math.log(total) + top - logits[row, truth])
        for k in range(len(biases)):
            logits[row, k] = weight * (math.exp(logits[row, k] - top) / total - (k == truth))
            bias_gradients[k] += logits[row, k]
    return loss


@_helper
def _back(
    errors: np.ndarray,
    passed: tuple[np.ndarray, np.ndarray, np.ndarray],
    affine: np.ndarray,
    gradients: np.ndarray,
    dropout: float,
) -> None:
    """Carry `errors` back through `_activate` and `_normalise`, in place."""
    outputs, scores, spread = passed
    rows, units = errors.shape
    by_scale, by_shift = np.zeros(units, f32), np.zeros(units, f32)
    boost, share = f32(1 / (1 - dropout)), f32(1 / rows)
    for row in range(rows):
        for unit in range(units):
            errors[row, unit] *= boost * f32(outputs[row, unit] > 0)
        for unit in range(units):
            by_scale[unit] += errors[row, unit] * scores[row, unit]
            by_shift[unit] += errors[row, unit]
    for row in range(rows):
        for unit in range(units):
            common = (by_shift[unit] + scores[row, unit] * by_scale[unit]) * share
            errors[row, unit] = (errors[row, unit] - common) * affine[unit] * spread[unit]
    for unit in range(units):
        gradients[unit], gradients[units + unit] = by_scale[unit], by_shift[unit]


@_helper
def _adam(
    parameters: np.ndarray, moments: np.ndarray, start: int, end: int, decay: float, rate: float, step: int
) -> None:
    values, gradients = parameters[start:end], moments[0][start:end]
    first, second = moments[1][start:end], moments[2][start:end]
    pace, unbias = f32(rate / (1 - _BETA1**step)), f32(1 / math.sqrt(1 - _BETA2**step))
    for index in range(len(values)):
        gradient = gradients[index] + f32(decay) * values[index]
        mean = f32(_BETA1) * first[index] + f32(1 - _BETA1) * gradient
        square = f32(_BETA2) * second[index] + f32(1 - _BETA2) * gradient * gradient
        first[index], second[index] = mean, square
        values[index] -= pace * mean / (np.sqrt(square) * unbias + f32(_ADAM_EPSILON))
