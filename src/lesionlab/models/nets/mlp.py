"""The multilayer perceptron."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from lesionlab.models.base import class_weights
from lesionlab.models.nets.classifier import NetClassifier, dense_layers
from lesionlab.models.nets.dense_kernel import Tuning, run_batches
from lesionlab.models.nets.training import Epoch


class MLPClassifier(NetClassifier):
    """Dense layers of `units`, each with batch normalisation, ReLU and dropout. It expects z-scores.

    A net this small trains faster in our compiled epoch than on a GPU, so `device` is "cpu" unless set.
    """

    _rows_at_once = 4096

    def __init__(
        self,
        units: Sequence[int] = (64, 32),
        dropout: float = 0.2,
        l2: float = 1e-3,
        learning_rate: float = 1e-3,
        epochs: int = 50,
        patience: int = 5,
        batch_size: int = 32,
        device: str = "cpu",
        random_state: int | None = 0,
    ) -> None:
        self.units = units
        self.dropout = dropout
        self.l2 = l2
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.device = device
        self.random_state = random_state

    def _network(self) -> nn.Module:
        return dense_layers(self.n_features_in_, self.units, self.dropout, len(self.classes_))

    def _epoch(self, module: nn.Module, X: np.ndarray, y: np.ndarray, learn: np.ndarray, seed: int) -> Epoch:
        if next(module.parameters()).is_cuda:
            return super()._epoch(module, X, y, learn, seed)
        return compiled_descent(module, X[learn], y[learn], dropout=self.dropout, l2=self.l2, seed=seed)


def compiled_descent(
    module: nn.Module, X: np.ndarray, y: np.ndarray, *, dropout: float, l2: float, seed: int
) -> Epoch:
    """The steps of `gradient_descent` for `dense_layers`, in one compiled call an epoch.

    On so small a net, torch spends most of a step on dispatch and autograd, not on arithmetic. The kernel
    writes straight into the module's own tensors.
    """
    sizes = np.array([X.shape[1], *(layer.out_features for layer in module if isinstance(layer, nn.Linear))])
    parameters = _share_memory(list(module.parameters()))
    running = _share_memory([buffer for buffer in module.buffers() if buffer.is_floating_point()])
    moments = np.zeros((3, len(parameters)), np.float32)
    rows, weights = X.astype(np.float32, order="C"), class_weights(y, "balanced")
    random = np.random.default_rng([seed, 1])
    steps = 0

    def run_epoch(batches: list[np.ndarray], learning_rate: float) -> float:
        nonlocal steps
        order, ends = np.concatenate(batches), np.cumsum([len(batch) for batch in batches])
        dice = random.bit_generator.random_raw(len(order) * int(sizes[1:-1].sum()) // 4 + 1).view(np.uint16)
        tuning = Tuning(float(learning_rate), float(l2), float(dropout), steps)
        steps += len(batches)
        state = parameters, moments, running
        return run_batches(rows, y, weights, order, ends, sizes, state, dice, tuning)

    return run_epoch


def _share_memory(tensors: list[torch.Tensor]) -> np.ndarray:
    """One array, of which the tensors become consecutive views."""
    flat = torch.cat([torch.zeros(0), *(tensor.detach().ravel() for tensor in tensors)])
    start = 0
    for tensor in tensors:
        tensor.data = flat[start : start + tensor.numel()].view_as(tensor)
        start += tensor.numel()
    return flat.numpy()
