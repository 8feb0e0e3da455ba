"""Sort a series' frames into volumes, and find the grid of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Grid
from lesionlab.io.dicom.frames import Frame
from lesionlab.io.dicom.header import Fields
from lesionlab.io.voxels import placed_grid, unplaced_grid

Volume = list[Frame]

_SAME_POSITION_MM = 0.01
_SAME_DIRECTION = 2e-3
# Positions are rounded, some to 0.1 mm. A missing slice moves its neighbours by a third of a step or more.
_STEP_TOLERANCE = 0.15
_COPY_FIX = "Copy the whole series again, or export it again from the archive."


def split_volumes(all_frames: Iterable[Frame]) -> tuple[list[Volume], list[Finding]]:
    """The series' volumes in the order of acquisition, each sorted by position."""
    unique = {
        (f.fields.text("SOPInstanceUID") or f.instance.path, f.index, f.position): f for f in all_frames
    }
    frames = sorted(unique.values(), key=_order)
    stacks = sorted(_by_geometry(frames), key=len, reverse=True)
    # Scanners put a planning picture or two into the series that was planned on them.
    strays = [stack for stack in stacks[1:] if _is_planning_picture(stack, stacks[0])]
    volumes = [volume for stack in stacks if stack not in strays for volume in _split_repeats(stack)]
    volumes.sort(key=lambda volume: min(map(_order, volume)))
    problem = (
        f"{sum(map(len, strays))} planning pictures in the series lie in another plane, and are passed over."
    )
    return volumes, [Finding("note", "planning-pictures", problem)] if strays else []


def _is_planning_picture(stack: Volume, main: Volume) -> bool:
    is_labelled = all("LOCALIZER" in frame.fields.text("ImageType") for frame in stack)
    return len(main) > len(stack) and (is_labelled or (len(stack) == 1 and len(main) > 3))


def _order(frame: Frame) -> tuple[float, int, str, str]:
    fields = frame.fields
    number = fields.number("InstanceNumber") or 0
    return number, frame.index, fields.text("AcquisitionTime"), fields.text("SOPInstanceUID")


def _by_geometry(frames: Sequence[Frame]) -> list[Volume]:
    stacks: list[Volume] = []
    for frame in frames:
        stack = (
            next((stack for stack in stacks if _is_parallel(frame, stack[0])), None)
            if frame.is_placed
            else None
        )
        if stack is None:
            stacks.append([frame])
        else:
            stack.append(frame)
    return stacks


def _is_parallel(frame: Frame, other: Frame) -> bool:
    pairs = zip(frame.orientation + frame.spacing, other.orientation + other.spacing, strict=False)
    return (
        other.is_placed and frame.shape == other.shape and all(abs(a - b) < _SAME_DIRECTION for a, b in pairs)
    )


def heights(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.position for frame in frames]) @ frames[0].normal


def _levels(frames: Sequence[Frame]) -> np.ndarray:
    """Each frame's slice number, counting equal positions once."""
    along = heights(frames)
    ordered = np.sort(along)
    starts = ordered[np.diff(ordered, prepend=-np.inf) > _SAME_POSITION_MM]
    return np.searchsorted(starts, along, side="right") - 1


def _has_repeats(frames: Sequence[Frame]) -> bool:
    return len(frames) > 1 and _levels(frames).max() + 1 < len(frames)


def _grouped(frames: Sequence[Frame], key: Callable[[Frame], Hashable]) -> list[Volume]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _split_repeats(stack: Volume) -> list[Volume]:
    """Frames at one position differ in contrast, in their stated moment, or only in their order."""
    if not _has_repeats(stack):
        return [[stack[index] for index in np.argsort(heights(stack))] if len(stack) > 1 else stack]
    for key in (_contrast, _moment, _acquisition):
        groups = _grouped(stack, key)
        is_whole = key is _contrast or min(map(len, groups)) > (_levels(stack).max() + 1) / 2
        if len(groups) > 1 and is_whole:
            return [volume for group in groups for volume in _split_repeats(group)]
    levels = _levels(stack)
    counts = np.bincount(levels)
    if counts.min() != counts.max():
        problem = (
            f"Some positions have {counts.max()} images and others {counts.min()}, "
            "so slices are missing, or two scans are mixed."
        )
        raise InputError(problem, _COPY_FIX, stack[0].instance.path.parent, "missing-slice")
    return [
        [stack[index] for index in row]
        for row in np.argsort(levels, kind="stable").reshape(len(counts), -1).T
    ]


def _b_value(fields: Fields) -> float | None:
    maker = fields.text("Manufacturer").upper()
    private = next(
        (f"{name}BValue" for name in ("Siemens", "GE", "Philips") if maker.startswith(name.upper())), None
    )
    value = fields.number("DiffusionBValue", *filter(None, [private]))
    return None if value is None else value % 1e9  # GE adds a billion as a flag.


def _contrast(frame: Frame) -> tuple[str, ...]:
    fields = frame.fields
    echo, b_value = fields.number("EffectiveEchoTime", "EchoTime"), _b_value(fields)
    inversion = fields.number("InversionTime")
    return (
        "" if echo is None else f"TE {echo:g} ms",
        "" if b_value is None else f"b {b_value:g}",
        f"TI {inversion:g} ms" if inversion else "",
        " ".join((fields.text("FrameType") or fields.text("ImageType")).split("\\")[2:]),
    )


def _moment(frame: Frame) -> float | None:
    return frame.fields.number("TemporalPositionIndex", "TemporalPositionIdentifier")


def _acquisition(frame: Frame) -> float | None:
    return frame.fields.number("AcquisitionNumber")


def describe_volumes(volumes: Sequence[Volume]) -> list[str]:
    """What tells each volume from the others."""
    traits = [(*_contrast(volume[0]), f"{len(volume)} slices") for volume in volumes]
    varying = [index for index, values in enumerate(zip(*traits, strict=True)) if len(set(values)) > 1]
    return [", ".join(filter(None, (own[index] for index in varying))) for own in traits]


def check_complete(volume: Volume, volumes: Sequence[Volume], path: Path) -> None:
    """A volume that lacks an end slice shows no gap, but the series' other volumes have that slice."""
    if not volume[0].is_placed:
        return
    for other in volumes:
        if len(volume) < len(other) <= len(volume) + 2 and _is_parallel(volume[0], other[0]):
            distances = np.abs(heights(volume)[:, None] - heights(other)).min(axis=1)
            if distances.max() < _SAME_POSITION_MM:
                problem = (
                    f"This volume has {len(volume)} slices and another has {len(other)}, so some are missing."
                )
                raise InputError(problem, _COPY_FIX, path, "missing-slice")


def volume_grid(volume: Volume, path: Path, *, is_alone: bool) -> tuple[Grid, list[Finding]]:
    first = volume[0]
    if not first.is_placed:
        return unplaced_grid((1, *first.shape), first.spacing[::-1] or None), []
    if len(volume) == 1:
        return stack_grid(first, first.normal * (first.nominal_step or 1.0), 1, path), []
    positions = np.array([frame.position for frame in volume])
    step = (positions[-1] - positions[0]) / (len(volume) - 1)
    drift = np.linalg.norm(positions - positions[0] - np.arange(len(volume))[:, None] * step, axis=1)
    if drift.max() > _STEP_TOLERANCE * np.linalg.norm(step) or (is_alone and _skips_evenly(volume, step)):
        raise InputError(_describe_gap(volume), _COPY_FIX, path, "missing-slice")
    tilt = np.degrees(np.arccos(min(step @ first.normal / np.linalg.norm(step), 1.0)))
    problem = (
        f"The gantry was tilted by {tilt:.0f} degrees, so the slices are sheared. They are kept as they lie."
    )
    findings = [Finding("warning", "gantry-tilt", problem)] if tilt > 1 else []
    return stack_grid(first, step, len(volume), path), findings


def stack_grid(first: Frame, step: np.ndarray, count: int, path: Path) -> Grid:
    affine = np.eye(4)
    affine[:3] = np.column_stack([first.in_plane[:, ::-1], step, first.position])
    return placed_grid((count, *first.shape), affine, path)


def _skips_evenly(volume: Volume, step: np.ndarray) -> bool:
    """Whether every other slice is gone, which leaves the rest evenly spaced."""
    numbers = [frame.fields.number("InstanceNumber") or 0 for frame in volume]
    skip, nominal = np.abs(np.diff(numbers)).min(), volume[0].nominal_step
    return bool(skip >= 2 and nominal and abs(np.linalg.norm(step) / nominal - skip) < 0.1)


def _describe_gap(volume: Volume) -> str:
    along = heights(volume)
    steps = np.diff(along)
    usual = steps.min() if np.ptp(steps) > 0.1 * steps.min() else volume[0].nominal_step
    widest = int(steps.argmax())
    if not usual or steps[widest] < 1.1 * usual:
        return "Its slices are shifted against each other within their plane."
    lost = steps[widest] / usual - 1
    cause = "the spacing is uneven"
    if abs(lost - round(lost)) < 0.2 and round(lost):
        cause = "a slice is missing" if round(lost) == 1 else f"{round(lost)} slices are missing"
    return (
        f"There is a gap of {steps[widest]:.4g} mm between the slices at {along[widest]:.1f} and "
        f"{along[widest + 1]:.1f} mm, where the step is {usual:.4g} mm: {cause}."
    )
