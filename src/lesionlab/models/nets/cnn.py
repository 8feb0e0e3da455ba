"""The convolutional net."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from lesionlab.models.nets.classifier import NetClassifier, dense_layers
from lesionlab.models.nets.patches import shared_patch_features

# Below this many pixels, precision costs nothing that matters.
_SMALL = 256


class ConvNet(nn.Module):
    """Blocks of 3x3 convolution, batch normalisation, 2x2 max pooling and ReLU, flattened into dense layers.

    It reads [case, channel, row, column], with 8-bit values scaled to 0..1. ReLU and max pooling commute,
    and pooling first leaves a quarter of the work. With `share_patches`, 8-bit pictures of one channel take
    the route of `patches` on a CPU.
    """

    def __init__(
        self, shape: Sequence[int], filters: Sequence[int], head: Any, *, share_patches: bool = False
    ) -> None:
        super().__init__()
        widths = list(pairwise([shape[0], *filters]))
        self.convolutions = nn.ModuleList(nn.Conv2d(*pair, 3, padding=1, bias=False) for pair in widths)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in filters)
        self.head = head
        self.share_patches = share_patches

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        if (
            self.share_patches
            and pictures.is_cpu
            and pictures.dtype == torch.uint8
            and pictures.shape[1] == 1
        ):
            # Every batch has new shapes here, and a CPU would compile a sixteen-bit kernel for each.
            with torch.autocast("cpu", enabled=False):
                features = shared_patch_features(pictures[:, 0].numpy(), self.convolutions, self.norms)
            return self.head(features)
        maps = pictures.to(self.norms[0].weight.dtype) / 255 if pictures.dtype == torch.uint8 else pictures
        maps = maps.contiguous(memory_format=torch.channels_last)
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            maps = nn.functional.max_pool2d(norm(convolution(maps)), 2, ceil_mode=True).relu_()
        return self.head(maps.permute(0, 2, 3, 1).flatten(1))


class CNNClassifier(NetClassifier):
    """A `ConvNet` on pictures [case, channel, row, column], as an array or as `PixelRows`.

    A table's rows are read as pictures of `shape`, or else as one line of pixels. Set `masks` for pictures
    made of a few flat regions: the results are the same, and a CPU gets them far sooner.
    """

    _rows_at_once = 32

    def __init__(
        self,
        filters: Sequence[int] = (16, 32, 32),
        units: Sequence[int] = (64,),
        dropout: float = 0.2,
        l2: float = 1e-3,
        learning_rate: float = 1e-3,
        epochs: int = 50,
        patience: int = 5,
        batch_size: int = 32,
        shape: Sequence[int] | None = None,
        masks: bool = False,
        device: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.filters = filters
        self.units = units
        self.dropout = dropout
        self.l2 = l2
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.shape = shape
        self.masks = masks
        self.device = device
        self.random_state = random_state

    def _read_training(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        if _is_pictures(X):
            if len(X) != len(y):
                raise ValueError(f"There are {len(X)} pictures and {len(y)} labels.")
            self.shape_, self.n_features_in_ = tuple(X.shape[1:]), math.prod(X.shape[1:])
            return X, np.asarray(y)
        X, y = super()._read_training(X, y)
        self.shape_ = tuple(self.shape or (1, 1, X.shape[1]))
        return X, y

    def _read(self, X: Any) -> Any:
        if not _is_pictures(X):
            return super()._read(X)
        if tuple(X.shape[1:]) != self.shape_:
            raise ValueError(f"Expected pictures of shape {self.shape_}, not {tuple(X.shape[1:])}.")
        return X

    def _network(self) -> nn.Module:
        rows, columns = (math.ceil(side / 2 ** len(self.filters)) for side in self.shape_[1:])
        head = dense_layers(rows * columns * self.filters[-1], self.units, self.dropout, len(self.classes_))
        return ConvNet(self.shape_, self.filters, head, share_patches=self.masks)

    def _inputs(self, X: Any, rows: np.ndarray) -> torch.Tensor:
        pictures = np.ascontiguousarray(X[rows]).reshape(len(rows), *self.shape_)
        return torch.from_numpy(pictures if pictures.dtype == np.uint8 else pictures.astype(np.float64))

    def _for_prediction(self, module: nn.Module) -> nn.Module:
        return module.double() if self.n_features_in_ < _SMALL else module

    def _mixed(self, device: torch.device) -> bool:
        return device.type == "cuda" or self.n_features_in_ >= _SMALL


def _is_pictures(X: Any) -> bool:
    return len(getattr(X, "shape", ())) == 4
