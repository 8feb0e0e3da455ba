"""Boxes: one slice for each of the three axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

Box = tuple[slice, ...]


def bounding_box(region: np.ndarray) -> Box | None:
    """The smallest box that holds every true voxel, or None if there is none."""
    first = int(region.argmax())
    if not region.flat[first]:
        return None
    start = first // (region.shape[1] * region.shape[2])
    slices = _span(region[start:].view(np.uint8).max(axis=(1, 2)), start)
    shadow = region[slices].view(np.uint8).max(axis=0)
    rows = _span(shadow.max(axis=1))
    return slices, rows, _span(shadow[rows].max(axis=0))


def _span(occupied: np.ndarray, offset: int = 0) -> slice:
    found = occupied.nonzero()[0]
    return slice(offset + int(found[0]), offset + int(found[-1]) + 1)


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape[:3])


def extent(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def grow(box: Box, margins: Sequence[int], shape: Sequence[int]) -> Box:
    """`box` with a margin on each side, as far as an array of `shape` reaches."""
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, size))
        for side, margin, size in zip(box, margins, shape, strict=False)
    )


def within(inner: Box, outer: Box) -> Box:
    """Where `inner` lies in the crop `outer`."""
    return tuple(
        slice(side.start - frame.start, side.stop - frame.start)
        for side, frame in zip(inner, outer, strict=True)
    )


def placed(inner: Box, outer: Box) -> Box:
    """Where `inner`, a box of the crop `outer`, lies in the array that was cropped."""
    return tuple(
        slice(side.start + frame.start, side.stop + frame.start)
        for side, frame in zip(inner, outer, strict=True)
    )


def embed(crop: np.ndarray, box: Box, shape: Sequence[int]) -> np.ndarray:
    """Zeros of `shape`, with `crop` at `box`."""
    full = np.zeros(shape, crop.dtype)
    full[box] = crop
    return full


def framed(crop: np.ndarray, margin: int = 1) -> np.ndarray:
    """`crop` with zeros around it."""
    depth, height, width = crop.shape
    full = np.zeros((depth + 2 * margin, height + 2 * margin, width + 2 * margin), crop.dtype)
    full[margin:-margin, margin:-margin, margin:-margin] = crop
    return full


def shifted(affine: np.ndarray, origin: Iterable[float], steps: Iterable[float] = (1, 1, 1)) -> np.ndarray:
    """The affine of a grid that starts at the index `origin`, with voxels `steps` times as large."""
    moved = affine * np.array([*steps, 1.0])
    moved[:, 3] = affine @ np.array([*origin, 1.0])
    return moved


def occupied_box(region: np.ndarray) -> Box:
    return bounding_box(region) or whole(region.shape)
