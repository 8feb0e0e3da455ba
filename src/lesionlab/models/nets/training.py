"""The one training loop: shuffled batches, Adam, mixed precision and early stopping.

with seeded(schedule.seed):
    module = build().to(device)
    history = train(module, gradient_descent(module, loss, batch), n_rows, schedule, score)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from lesionlab.core.progress import track

# (batches of row numbers, learning rate) -> the mean loss over one pass
Epoch = Callable[[list[np.ndarray], float], float]


class Diverged(ArithmeticError):
    """The loss stopped being a number before any epoch had given usable weights."""


@dataclass(frozen=True)
class Schedule:
    """With `anneal`, the learning rate falls along half a cosine. With a `label`, there is a progress bar."""

    epochs: int = 50
    patience: int = 5
    batch_size: int = 32
    learning_rate: float = 1e-3
    anneal: bool = False
    seed: int = 0
    label: str = ""

    def rate(self, epoch: int) -> float:
        return self.learning_rate * ((1 + math.cos(math.pi * epoch / self.epochs)) / 2 if self.anneal else 1)


@dataclass(frozen=True)
class History:
    """Each epoch's training loss and held-out score, and the epoch (from 0) whose weights were kept."""

    losses: list[float]
    scores: list[float]
    best_epoch: int


def train(
    module: nn.Module,
    run_epoch: Epoch,
    n_rows: int,
    schedule: Schedule,
    score: Callable[[], float] | None = None,
) -> History:
    """Train until `score` (higher is better) has not risen for `patience` epochs, and restore the best.

    `score` must use rows held out of the training rows. It is called in evaluation mode, without gradients.
    Without it every epoch runs. The module is left in evaluation mode.
    """
    random = np.random.default_rng(schedule.seed)
    losses: list[float] = []
    scores: list[float] = []
    best: dict[str, torch.Tensor] = {}
    best_epoch = -1
    epochs = range(schedule.epochs)
    for epoch in track(epochs, len(epochs), schedule.label) if schedule.label else epochs:
        module.train()
        loss = run_epoch(batches(random.permutation(n_rows), schedule.batch_size), schedule.rate(epoch))
        module.eval()
        with torch.no_grad():
            merit = score() if score and math.isfinite(loss) else float(epoch)
        if not math.isfinite(loss + merit):
            break
        losses.append(loss)
        scores.append(merit)
        if not best or merit > scores[best_epoch]:
            best.clear()  # Two copies of a large net need not be held at once.
            best.update({name: tensor.clone() for name, tensor in module.state_dict().items()})
            best_epoch = epoch
        elif epoch - best_epoch >= schedule.patience:
            break
    if not best:
        raise Diverged("The loss is not finite.")
    module.load_state_dict(best)
    return History(losses, scores if score else [], best_epoch)


def batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """A last batch of under half the size joins the one before: batch normalisation needs several rows."""
    return np.split(rows, range(size, len(rows) - max(size // 2, 2) + 1, size))


def gradient_descent(
    module: nn.Module,
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    batch: Callable[[np.ndarray], tuple[torch.Tensor, torch.Tensor]],
    *,
    l2: float = 0.0,
    mixed: bool = True,
) -> Epoch:
    """Adam on `loss(module(inputs), targets)`, where `batch(rows)` gives the inputs and targets.

    `l2` times the sum of the squared weights joins the loss; biases and normalisation are free of it.
    """
    device = next(module.parameters()).device
    weights = [parameter for parameter in module.parameters() if parameter.ndim > 1]
    others = [parameter for parameter in module.parameters() if parameter.ndim <= 1]
    optimiser = torch.optim.Adam(
        [{"params": weights, "weight_decay": 2 * l2}, {"params": others}], fused=True
    )
    # Only float16 has too little range for small gradients.
    scaler = torch.amp.GradScaler(device.type, enabled=mixed and _half_type(device) == torch.float16)

    def run_epoch(row_batches: list[np.ndarray], learning_rate: float) -> float:
        for group in optimiser.param_groups:
            group["lr"] = learning_rate
        total = torch.zeros((), device=device)
        for rows in row_batches:
            inputs, targets = batch(rows)
            with precision(device, mixed=mixed):
                outputs = module(inputs.to(device))
            value = loss(outputs.float(), targets.to(device))
            scaler.scale(value).backward()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            total += value.detach()
        return total.item() / len(row_batches)

    return run_epoch


def pick_device(name: str = "auto") -> torch.device:
    return torch.device("cuda" if name == "auto" and torch.cuda.is_available() else "cpu")


def precision(device: torch.device, *, mixed: bool = True) -> AbstractContextManager[Any]:
    """Sixteen-bit arithmetic where the hardware has it."""
    half = _half_type(device) if mixed else None
    return torch.autocast(device.type, dtype=half, enabled=half is not None)


def _half_type(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


@contextmanager
def seeded(seed: int, *, threads: int | None = 1) -> Iterator[None]:
    """Make torch repeatable within the block, and leave its random state and threads as they were."""
    threads_before, deterministic_before = torch.get_num_threads(), torch.backends.cudnn.deterministic
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=gpus):
        torch.manual_seed(seed)
        torch.set_num_threads(threads or threads_before)
        torch.backends.cudnn.deterministic = True
        # L2 drives the weights of dead units into the denormal range, where a CPU is many times slower.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            torch.backends.cudnn.deterministic = deterministic_before
            torch.set_num_threads(threads_before)


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Mapping[str, np.ndarray]) -> nn.Module:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return module.eval()
