"""DICOM segmentations: binary, fractional and label maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid
from lesionlab.io.dicom.frames import Frame, list_frames
from lesionlab.io.dicom.header import Instance
from lesionlab.io.dicom.pixels import PLAIN_SYNTAXES, decode
from lesionlab.io.dicom.stacks import heights, stack_grid
from lesionlab.io.files import damaged
from lesionlab.io.limits import check_volume
from lesionlab.io.segments import Segment
from lesionlab.io.voxels import unplaced_grid

_STEP_TOLERANCE = 0.1


def read_seg(instance: Instance, like: Grid | None) -> tuple[tuple[Segment, ...], Grid]:
    """Frames are placed by their positions, since empty ones are usually left out."""
    if not instance.pixels:
        raise damaged(instance.path)
    fields = instance.fields
    frames = list_frames(instance)
    grid, levels = _place_frames(frames, like)
    plane = _plane_reader(instance)
    kind = fields.text("SegmentationType")
    background = (fields.number("PixelPaddingValue"), 0) if kind == "LABELMAP" else ()
    threshold = 0.0
    if kind == "FRACTIONAL" and max(plane(frame.index).max() for frame in frames) > 1:
        threshold = (fields.number("MaximumFractionalValue") or 255) / 2

    def region_in(frame: Frame, number: int) -> np.ndarray:
        return plane(frame.index) == number if kind == "LABELMAP" else plane(frame.index) > threshold

    def draw(number: int, own: Sequence[Frame]) -> np.ndarray:
        region = np.zeros(grid.shape, dtype=bool)
        for frame in own:
            region[levels[frame.index]] |= region_in(frame, number)
        return region

    segments = []
    for item in fields.items("SegmentSequence"):
        number = int(item.number("SegmentNumber") or 0)
        own = [
            f
            for f in frames
            if kind == "LABELMAP" or (f.fields.number("ReferencedSegmentNumber") or 1) == number
        ]
        is_drawn = any(region_in(frame, number).any() for frame in own)
        if number not in background:
            name = fields.anonymous(item.text("SegmentLabel"))
            segments.append(Segment(number, name, partial(draw, number, own) if is_drawn else None))
    return tuple(segments), grid


def _plane_reader(instance: Instance) -> Callable[[int], np.ndarray]:
    if instance.fields.number("BitsAllocated") != 1 or instance.syntax not in PLAIN_SYNTAXES:
        return decode(instance).__getitem__
    offset, length = instance.pixels or (0, 0)
    size, count = instance.shape[0] * instance.shape[1], instance.frame_count
    if length * 8 < size * count or offset + length > instance.path.stat().st_size:
        raise damaged(instance.path)
    packed = np.fromfile(instance.path, np.uint8, length, offset=offset)
    # Frames follow each other bit by bit, but some old writers start each one on a new byte.
    is_padded = length - -(-size * count // 8) > 1 and length >= -(-size // 8) * count
    stride = -(-size // 8) * 8 if is_padded else size

    def plane(index: int) -> np.ndarray:
        byte, bit = divmod(index * stride, 8)
        return np.unpackbits(packed[byte:], count=bit + size, bitorder="little")[bit:].reshape(instance.shape)

    return plane


def _place_frames(frames: Sequence[Frame], like: Grid | None) -> tuple[Grid, np.ndarray]:
    """The grid that holds all the frames, and each frame's slice in it."""
    first, path = frames[0], frames[0].instance.path
    if not all(frame.is_placed for frame in frames):
        numbers = [frame.fields.number("ReferencedSegmentNumber") for frame in frames]
        if len(set(numbers)) < len(numbers):
            raise damaged(path, "The segmentation's frames carry no positions.")
        return unplaced_grid((1, *first.shape)), np.zeros(len(frames), dtype=int)
    along = heights(frames)
    lowest, highest = frames[int(along.argmin())], frames[int(along.argmax())]
    levels = np.round((along - along.min()) / (step := _slice_step(along - along.min(), first, like))).astype(
        int
    )
    check_volume((levels.max() + 1, *first.shape), 1, path)
    shift = (
        np.subtract(highest.position, lowest.position) / levels.max() if levels.max() else first.normal * step
    )
    drift = [frame.position for frame in frames] - (lowest.position + levels[:, None] * shift)
    is_parallel = np.ptp([frame.orientation for frame in frames], axis=0).max() < 2e-3
    if not is_parallel or np.abs(np.linalg.pinv(first.in_plane) @ drift.T).max() > 0.5:
        problem = "The segmentation's frames do not form one stack."
        raise InputError(problem, "Export it again on the grid of one series.", path, "unsupported-file")
    return stack_grid(lowest, shift, levels.max() + 1, path), levels


def _slice_step(offsets: np.ndarray, frame: Frame, like: Grid | None) -> float:
    """The first step that fits every frame. Their own gaps come last, as they may span empty slices."""
    gaps = np.diff(np.unique(offsets.round(2)))
    candidates = [abs(frame.fields.number("SpacingBetweenSlices") or 0)]
    if like is not None:
        rises = np.abs(frame.normal @ like.affine[:3, :3])
        candidates += [rises.max()] if np.sort(rises)[1] < 0.01 * rises.max() else []
    candidates.append(frame.nominal_step)
    candidates += [gaps.min() / parts for parts in range(1, 9)] if len(gaps) else [1.0]
    for candidate in filter(None, candidates):
        # The header's step is rounded, and the error would add up along a long stack.
        count = round(offsets.max() / candidate)
        step = offsets.max() / count if count else candidate
        is_close = abs(step / candidate - 1) < 0.02
        if is_close and np.abs(offsets / step - np.round(offsets / step)).max() < _STEP_TOLERANCE:
            return float(step)
    raise InputError(
        "The segmentation's frames are unevenly spaced.", "Export it again.", kind="missing-slice"
    )
