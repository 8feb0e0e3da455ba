"""Our nets against a plain PyTorch loop with the same network and batches, and the CNN's peak memory.

The MLP trains on synthetic rows, and the CNN on full-size HAM10000 masks.
"""

from __future__ import annotations

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import psutil
import torch
from common import DATA, print_table, race
from PIL import Image
from torch import nn

from lesionlab.evaluation.cost import measure_cost
from lesionlab.models.nets.classifier import dense_layers
from lesionlab.models.nets.cnn import CNNClassifier
from lesionlab.models.nets.mlp import MLPClassifier
from lesionlab.models.nets.training import batches, seeded


def plain_loop(build: Callable[[], nn.Module], X: np.ndarray, y: np.ndarray, epochs: int) -> None:
    module, inputs, truth = build(), torch.from_numpy(X), torch.from_numpy(y)
    optimiser = torch.optim.Adam(module.parameters(), weight_decay=2e-3)
    loss = nn.CrossEntropyLoss(weight=torch.ones(2))
    for epoch in range(epochs):
        for rows in batches(np.random.default_rng(epoch).permutation(len(y)), 32):
            optimiser.zero_grad()
            loss(module(inputs[rows].float()), truth[rows]).backward()
            optimiser.step()


def mlp_row(units: tuple[int, ...]) -> list[Any]:
    X, y, epochs = (
        np.random.default_rng(0).normal(size=(6400, 206)).astype(np.float32),
        np.arange(6400) % 2,
        5,
    )
    # With one group a class nothing is held out, so both sides take the same steps.
    contenders = {
        "ours": lambda: MLPClassifier(units, epochs=epochs).fit(X, y, groups=y),
        "plain": lambda: plain_loop(lambda: dense_layers(206, units, 0.2, 2), X, y, epochs),
    }
    ours, plain = (1000 * seconds / epochs / 200 for seconds in race(contenders, rounds=3).values())
    return [f"MLP {units}", ours, plain, plain / ours]


def masks(count: int) -> tuple[np.ndarray, np.ndarray]:
    paths = sorted((DATA / "ham10000" / "masks").glob("*.png"))[:count]
    pictures = np.array([np.array(Image.open(path).convert("L")) > 127 for path in paths])
    return pictures[:, None] * np.uint8(255), np.arange(count) % 2


def plain_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (1, 32, 32):
        convolution = nn.Conv2d(channels, 32, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
    return nn.Sequential(*layers, nn.Flatten(), dense_layers(57 * 75 * 32, (64,), 0.2, 2))


def cnn_row() -> list[Any]:
    X, y = masks(64)
    contenders = {
        "ours": lambda: CNNClassifier((32, 32, 32), (64,), epochs=1, masks=True, device="cpu").fit(
            X, y, groups=y
        ),
        "plain": lambda: plain_loop(plain_cnn, X, y, 1),
    }
    ours, plain = (1000 * seconds / 2 for seconds in race(contenders, rounds=1).values())
    return ["CNN (32, 32, 32), 450 × 600", ours, plain, plain / ours]


def largest(filters: tuple[int, ...]) -> list[Any]:
    X, y = masks(110)  # three batches, and 14 masks to stop on
    net = CNNClassifier(filters, (128, 128, 128), epochs=2, masks=True, device="cpu")
    before = psutil.Process().memory_info().rss
    with measure_cost() as cost:
        net.fit(X, y).predict_proba(X[:32])
    weights = sum(array.size for array in net.weights_.values())
    return [f"CNN {filters}, dense (128, 128, 128)", weights / 1e6, before / 1e9 + cost.memory_mb / 1000]


def main() -> None:
    with seeded(0):
        rows = [*map(mlp_row, [(16,), (64, 32), (128, 128, 128)]), cnn_row()]
    print_table(["Net", "Ours (ms a batch)", "Plain loop (ms a batch)", "Ratio"], rows)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = list(fresh.map(largest, [(64, 64), (64, 64, 64, 64)]))
    print_table(["Net on full-size masks, batches of 32", "Million weights", "Whole process (GB)"], rows)


if __name__ == "__main__":
    main()
