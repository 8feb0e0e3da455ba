"""A small U-Net, and how it is trained."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lesionlab.models.nets.training import Schedule, gradient_descent, pick_device, seeded, train

WIDTHS = (16, 24, 32, 48, 64)
# The net halves its input once for each width, so both sides are multiples of this.
STRIDE = 2 ** len(WIDTHS)


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """RGB from 0 to 1 in, logits out. No layer works at the input's full size, which is what costs time."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_layer(inputs, outputs, 2), _layer(outputs, outputs))
            for inputs, outputs in pairwise((6, *WIDTHS))
        )
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(WIDTHS))
        self.up = nn.ModuleList(_layer(width, width) for width in WIDTHS[:-1])
        self.head = nn.Conv2d(WIDTHS[0], 4, 3, padding=1)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        # Standardised colours make a pale lesion as plain as a dark one; the raw ones keep what that loses.
        centred = pictures - pictures.mean(dim=(2, 3), keepdim=True)
        spread = centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt()
        features = torch.cat([4 * pictures - 2, centred / (spread + 0.01)], dim=1)
        features = features.contiguous(memory_format=torch.channels_last)
        skips = []
        for block in self.down:
            features = block(features)
            skips.append(features)
        for skip, narrow, block in reversed(list(zip(skips, self.narrow, self.up, strict=False))):
            features = block(skip + functional.interpolate(narrow(features), scale_factor=2))
        return functional.pixel_shuffle(self.head(features), 2)


def fit_unet(
    pictures: np.ndarray, covers: np.ndarray, *, epochs: int, seed: int, threads: int | None
) -> UNet:
    """Learn from bytes: pictures [case, row, column, RGB], and how much of each pixel is lesion."""
    stacked = torch.from_numpy(np.concatenate([pictures, covers[..., None]], axis=-1)).permute(0, 3, 1, 2)

    def batch(rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        moved = _move(stacked[rows] / 255)
        return _relight(moved[:, :3]), moved[:, 3:]

    schedule = Schedule(epochs, batch_size=16, learning_rate=2.5e-3, anneal=True, seed=seed, label="Training")
    with seeded(seed, threads=threads):
        net = UNet().to(pick_device(), memory_format=torch.channels_last)
        train(net, gradient_descent(net, _loss, batch), len(pictures), schedule)
    return net.cpu()


def _loss(logits: torch.Tensor, covers: torch.Tensor) -> torch.Tensor:
    """Dice by picture gives a small lesion the same weight as a large one."""
    found = logits.sigmoid()
    overlap, total = ((values.sum(dim=(1, 2, 3)) + 1) for values in (2 * found * covers, found + covers))
    return functional.binary_cross_entropy_with_logits(logits, covers) + 1 - (overlap / total).mean()


def _uniform(reach: float, *shape: int) -> torch.Tensor:
    return reach * (2 * torch.rand(shape) - 1)


def _move(batch: torch.Tensor) -> torch.Tensor:
    """Mirror, turn, zoom and shift each picture with its mask."""
    count, _, height, width = batch.shape
    angle, zoom = _uniform(0.2, count), (_uniform(0.14, count) - 0.06).exp()
    cosine, sine = zoom * angle.cos(), zoom * angle.sin()
    turn = torch.stack([cosine, -sine * height / width, sine * width / height, cosine], dim=1).view(-1, 2, 2)
    transform = torch.cat([turn * _uniform(1, count, 1, 2).sign(), _uniform(0.07, count, 2, 1)], dim=2)
    grid = functional.affine_grid(transform, list(batch.shape), align_corners=False)
    return functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)


def _relight(pictures: torch.Tensor) -> torch.Tensor:
    """Another exposure and white balance, and now and then a lens's dark corners."""
    count, _, height, width = pictures.shape
    gains = (_uniform(0.08, count, 1, 1, 1) + _uniform(0.04, count, 3, 1, 1)).exp()
    radii = torch.hypot(torch.linspace(-1, 1, width), torch.linspace(-1, 1, height)[:, None] * height / width)
    lens = torch.where(torch.rand(count, 1, 1, 1) < 0.06, 1.1 + _uniform(0.1, count, 1, 1, 1), 9.0)
    return (pictures * gains * (10 * (lens - radii)).clamp(0.05, 1)).clamp(0, 1)


def probabilities(net: UNet, picture: np.ndarray) -> np.ndarray:
    """Each pixel's probability in the picture and in its three mirror images, mirrored back."""
    flips: tuple[list[int], ...] = ([], [-1], [-2], [-2, -1])
    tensor = torch.from_numpy(picture).permute(2, 0, 1) / 255
    with torch.no_grad(), seeded(0):
        found = net(torch.stack([tensor.flip(axes) for axes in flips])).sigmoid()
    return np.stack([each[0].flip(axes).numpy() for each, axes in zip(found, flips, strict=True)])
