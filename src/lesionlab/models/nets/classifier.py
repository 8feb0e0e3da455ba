"""What the MLP and the CNN share as scikit-learn estimators."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from torch import nn

from lesionlab.models.base import Classifier, class_weights, draw_seed, softmax
from lesionlab.models.nets.training import (
    Diverged,
    Epoch,
    Schedule,
    gradient_descent,
    load_weights,
    pick_device,
    seeded,
    train,
    weights_of,
)
from lesionlab.stats.splits import fewest_groups, grouped_folds

# One of this many folds of the training groups decides when to stop.
_STOPPING_FOLDS = 8


class NetClassifier(Classifier):
    """Weighted cross-entropy, stopped early on groups that it holds out of the rows it is given.

    `weights_` holds plain arrays. A net that diverges in its first epoch has none: it warns, sets
    `diverged_`, and gives every class the same probability.
    """

    l2: float
    learning_rate: float
    epochs: int
    patience: int
    batch_size: int
    device: str
    random_state: int | None

    _rows_at_once: int

    def _fit(self, X: Any, y: np.ndarray, groups: np.ndarray) -> None:
        seed, device = draw_seed(self.random_state), pick_device(self.device)
        learn, held_out = stopping_split(y, groups, seed)
        schedule = Schedule(self.epochs, self.patience, self.batch_size, self.learning_rate, seed=seed)
        with seeded(seed):
            module = he_normal(self._network()).to(device)

            def score() -> float:
                chances = log_softmax(self._logits(module, X, held_out), axis=1)
                truth = y[held_out]
                return float(
                    np.mean(class_weights(truth, "balanced")[truth] * chances[range(len(truth)), truth])
                )

            try:
                run_epoch = self._epoch(module, X, y, learn, seed)
                history = train(module, run_epoch, len(learn), schedule, score if len(held_out) else None)
            except Diverged:
                warnings.warn(
                    "Training diverged. Try a lower learning rate.", ConvergenceWarning, stacklevel=3
                )
                self.weights_, self.epochs_run_, self.diverged_ = {}, 1, True
            else:
                self.weights_, self.epochs_run_, self.diverged_ = (
                    weights_of(module),
                    len(history.losses),
                    False,
                )

    def _probabilities(self, X: Any) -> np.ndarray:
        if self.diverged_:
            return softmax(np.zeros((len(X), len(self.classes_))))
        with seeded(0), torch.no_grad():
            module = load_weights(self._network(), self.weights_).to(pick_device(self.device))
            return softmax(self._logits(self._for_prediction(module), X, np.arange(len(X))))

    def _logits(self, module: nn.Module, X: Any, rows: np.ndarray) -> np.ndarray:
        like = next(module.parameters())
        chunks = np.split(rows, range(self._rows_at_once, len(rows), self._rows_at_once))
        inputs = (self._inputs(X, chunk).to(like.device) for chunk in chunks)
        logits = [module(batch.to(like.dtype) if batch.is_floating_point() else batch) for batch in inputs]
        return torch.cat(logits).cpu().double().numpy()

    def _epoch(self, module: nn.Module, X: Any, y: np.ndarray, learn: np.ndarray, seed: int) -> Epoch:
        device = next(module.parameters()).device
        weights = torch.tensor(class_weights(y[learn], "balanced"), dtype=torch.float32, device=device)

        def batch(rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
            inputs = self._inputs(X, learn[rows])
            return inputs.float() if inputs.is_floating_point() else inputs, torch.from_numpy(y[learn[rows]])

        def loss(logits: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
            # Dividing by the batch's own weight would undo the weighting in a batch of one class.
            return nn.functional.cross_entropy(logits, truth, weights, reduction="sum") / len(truth)

        return gradient_descent(module, loss, batch, l2=self.l2, mixed=self._mixed(device))

    def _for_prediction(self, module: nn.Module) -> nn.Module:
        """In double precision, a case's answer does not depend on the cases that it is batched with."""
        return module.double()

    def _mixed(self, device: torch.device) -> bool:
        return device.type == "cuda"

    @abstractmethod
    def _network(self) -> nn.Module: ...

    def _inputs(self, X: Any, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(X[rows])


def stopping_split(y: np.ndarray, groups: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to learn from and rows to stop on. A class of under four groups has none to spare."""
    if fewest_groups(y, groups)[1] < 4:
        return np.arange(len(y)), np.arange(0)
    return grouped_folds(y, groups, _STOPPING_FOLDS, seed)[0]


def dense_layers(n_inputs: int, units: Sequence[int], dropout: float, n_classes: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    sizes = [n_inputs, *units]
    for before, after in pairwise(sizes):
        # Batch normalisation would cancel a bias.
        layers += [
            nn.Linear(before, after, bias=False),
            nn.BatchNorm1d(after),
            nn.ReLU(),
            nn.Dropout(dropout),
        ]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], n_classes))


def he_normal(module: nn.Module) -> nn.Module:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return module
