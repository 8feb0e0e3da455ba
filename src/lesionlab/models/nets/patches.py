"""A convolutional net's blocks on masks, computed once for each distinct patch.

Most of a mask is flat, and its border repeats a few patterns. So a batch's feature maps are held as a short
table of distinct vectors, and a map of each position's row in that table. A convolution or a pooling numbers
the distinct windows of that map and works on those alone. Batch normalisation weighs each by how often it
occurs. Outputs and gradients equal those of the dense layers, to rounding.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
import torch
from torch import nn

# Windows gathered at a time, so that they stay in the processor's cache.
_CHUNK = 256
_OUTSIDE = -1


def shared_patch_features(
    pictures: np.ndarray, convolutions: nn.ModuleList, norms: nn.ModuleList
) -> torch.Tensor:
    """The last block's maps for 8-bit [case, row, column], flattened in the order row, column, channel."""
    ids, table = pictures, torch.arange(256, dtype=norms[0].weight.dtype)[:, None] / 255
    for convolution, norm in zip(convolutions, norms, strict=True):
        ids, windows, counts = _distinct_windows(ids, size=3, stride=1)
        table = _Convolve.apply(table, convolution.weight.permute(0, 2, 3, 1).flatten(1), windows)
        table = _normalise(table, counts, norm)
        ids, windows, _ = _distinct_windows(ids, size=2, stride=2)
        table = _PoolAndRectify.apply(table, windows)
    return _Expand.apply(table, ids.reshape(-1, 1)).view(len(ids), -1)


def _normalise(table: torch.Tensor, counts: np.ndarray, norm: nn.BatchNorm2d) -> torch.Tensor:
    if norm.training:
        positions = int(counts.sum())
        shares = torch.from_numpy(counts / positions).to(table.dtype)
        mean = shares @ table
        centred = table - mean
        variance = shares @ (centred * centred)
        with torch.no_grad():
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * positions / (positions - 1), norm.momentum)
    else:
        centred, variance = table - norm.running_mean, norm.running_var
    return torch.addcmul(norm.bias, centred, norm.weight * torch.rsqrt(variance + norm.eps))


class _Expand(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: torch.Tensor, windows: np.ndarray) -> torch.Tensor:
        context.windows, context.like = windows, table
        return _gathered(table, windows)

    @staticmethod
    def backward(context: Any, errors: torch.Tensor) -> tuple[torch.Tensor, None]:
        by_table = torch.zeros_like(context.like)
        _scatter(errors.contiguous().numpy(), context.windows, by_table.numpy())
        return by_table, None


class _Convolve(torch.autograd.Function):
    """Gathers the windows again on the way back, rather than keep nine copies of the table."""

    @staticmethod
    def forward(
        context: Any, table: torch.Tensor, kernels: torch.Tensor, windows: np.ndarray
    ) -> torch.Tensor:
        context.save_for_backward(table, kernels)
        context.windows = windows
        outputs = table.new_empty((len(windows), len(kernels)))
        for start in range(0, len(windows), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            torch.mm(_gathered(table, windows[chunk]), kernels.T, out=outputs[chunk])
        return outputs

    @staticmethod
    def backward(context: Any, errors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        table, kernels = context.saved_tensors
        by_table, by_kernels = torch.zeros_like(table), torch.zeros_like(kernels)
        for start in range(0, len(errors), _CHUNK):
            windows, chunk = context.windows[start : start + _CHUNK], errors[start : start + _CHUNK]
            by_kernels.addmm_(chunk.T, _gathered(table, windows))
            _scatter((chunk @ kernels).numpy(), windows, by_table.numpy())
        return by_table, by_kernels, None


class _PoolAndRectify(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: torch.Tensor, windows: np.ndarray) -> torch.Tensor:
        outputs = table.new_zeros((len(windows), table.shape[1]))
        context.winners, context.windows, context.like = np.zeros(outputs.shape, np.uint8), windows, table
        _pool(table.detach().numpy(), windows, outputs.numpy(), context.winners)
        return outputs

    @staticmethod
    def backward(context: Any, errors: torch.Tensor) -> tuple[torch.Tensor, None]:
        by_table = torch.zeros_like(context.like)
        _unpool(errors.contiguous().numpy(), context.windows, context.winners, by_table.numpy())
        return by_table, None


def _gathered(table: torch.Tensor, windows: np.ndarray) -> torch.Tensor:
    """Each window's vectors side by side, with zeros for what lies outside the picture."""
    gathered = table.new_empty((len(windows), windows.shape[1] * table.shape[1]))
    _gather(table.detach().numpy(), windows, gathered.numpy())
    return gathered


def _distinct_windows(
    ids: np.ndarray, *, size: int, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each position's window number, the ids within each window, and how often each occurs."""
    cases, rows, columns = ids.shape
    numbers = np.empty((cases, -(-rows // stride), -(-columns // stride)), np.int32)
    room = 1 << 17
    while True:
        windows, counts = np.empty((room, size * size), np.int32), np.zeros(room, np.int64)
        slots = np.full(2 * room, -1, np.int32)
        found = _number_windows(ids, size, stride, numbers, windows, counts, slots)
        if found < room:
            return numbers, windows[:found], counts[:found]
        room *= 4


@numba.njit(cache=True, nogil=True)
def _number_windows(
    ids: np.ndarray,
    size: int,
    stride: int,
    numbers: np.ndarray,
    windows: np.ndarray,
    counts: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Walk each row in runs of equal windows, and look each run up in a hash table. Stops when it is full."""
    rows, columns, width, pad = ids.shape[1], ids.shape[2], numbers.shape[2], (size - 1) // 2
    changes, found = np.empty(columns + 8, np.uint8), 0
    for case in range(len(ids)):
        for row in range(numbers.shape[1]):
            top = row * stride - pad
            _mark_changes(ids[case], max(top, 0), min(top + size, rows), changes)
            column = 0
            while column < width:
                left = column * stride - pad
                for down in range(size):
                    for across in range(size):
                        inside = 0 <= top + down < rows and 0 <= left + across < columns
                        value = np.int32(ids[case, top + down, left + across]) if inside else _OUTSIDE
                        windows[found, down * size + across] = value
                number = _look_up(windows, found, slots)
                found += number == found
                if found == len(windows):
                    return found
                # The next windows are the same as long as they end before the next change.
                flat_to = _next_change(changes, left) if left >= 0 else left
                end = min(max((flat_to - size + 1 + pad) // stride + 1, column + 1), width)
                run = numbers[case, row, column:end]
                for position in range(len(run)):
                    run[position] = number
                counts[number] += end - column
                column = end
    return found


@numba.njit(nogil=True)
def _mark_changes(ids: np.ndarray, top: int, bottom: int, changes: np.ndarray) -> None:
    """Mark each column that differs from the next in one of these rows, and the last column."""
    last = ids.shape[1] - 1
    for column in range(last):
        changes[column] = 0
    for row in range(top, bottom):
        here, after = ids[row], ids[row][1:]
        for column in range(last):
            changes[column] |= here[column] != after[column]
    changes[last] = 1


@numba.njit(nogil=True, forceinline=True)
def _next_change(changes: np.ndarray, column: int) -> int:
    at = np.uint64(column)
    while not changes[at]:
        at += np.uint64(1)
    return np.int64(at)  # type: ignore[return-value]


@numba.njit(nogil=True, forceinline=True)
def _look_up(windows: np.ndarray, new: int, slots: np.ndarray) -> int:
    """The number of the window that equals `windows[new]`, which is `new` if there was none."""
    code = 0
    for position in range(windows.shape[1]):
        code = (code + windows[new, position] + 2) * 0x2545F4914F6CDD1D
        code ^= code >> 29
    while True:
        slot = code & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = new
        number, same = slots[slot], True
        for position in range(windows.shape[1]):
            same &= windows[number, position] == windows[new, position]
        if same:
            return number
        code += 1


@numba.njit(cache=True, nogil=True)
def _gather(table: np.ndarray, windows: np.ndarray, gathered: np.ndarray) -> None:
    spread = gathered.reshape((len(windows), windows.shape[1], table.shape[1]))
    for window in range(len(windows)):
        for position in range(windows.shape[1]):
            source = windows[window, position]
            if source == _OUTSIDE:
                for channel in range(table.shape[1]):
                    spread[window, position, channel] = 0
            else:
                for channel in range(table.shape[1]):
                    spread[window, position, channel] = table[source, channel]


@numba.njit(cache=True, nogil=True)
def _scatter(gathered: np.ndarray, windows: np.ndarray, table: np.ndarray) -> None:
    spread = gathered.reshape((len(windows), windows.shape[1], table.shape[1]))
    for window in range(len(windows)):
        for position in range(windows.shape[1]):
            target = windows[window, position]
            if target != _OUTSIDE:
                for channel in range(table.shape[1]):
                    table[target, channel] += spread[window, position, channel]


@numba.njit(cache=True, nogil=True)
def _pool(table: np.ndarray, windows: np.ndarray, outputs: np.ndarray, winners: np.ndarray) -> None:
    """`winners` gets the position of each maximum, from 1. It stays 0 where ReLU passes nothing."""
    for window in range(len(windows)):
        for position in range(windows.shape[1]):
            source = windows[window, position]
            if source != _OUTSIDE:
                for channel in range(table.shape[1]):
                    value, best = table[source, channel], outputs[window, channel]
                    winners[window, channel] = position + 1 if value > best else winners[window, channel]
                    outputs[window, channel] = best if value <= best else value


@numba.njit(cache=True, nogil=True)
def _unpool(errors: np.ndarray, windows: np.ndarray, winners: np.ndarray, table: np.ndarray) -> None:
    for window in range(len(windows)):
        for position in range(windows.shape[1]):
            target = windows[window, position]
            if target != _OUTSIDE:
                for channel in range(table.shape[1]):
                    won = winners[window, channel] == position + 1
                    table[target, channel] += errors[window, channel] * np.float32(won)
