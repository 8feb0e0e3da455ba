"""The pictures that a CNN reads: made once at one size, kept on disk, and loaded a batch at a time."""

from __future__ import annotations

import math
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lesionlab.core.cohort import Case
from lesionlab.core.dataset import PixelKind
from lesionlab.core.errors import InputError
from lesionlab.curves.raster import resize, resize_mask
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.imaging.view import best_slice, to_rgb, upright
from lesionlab.io.pairs import read_pair
from lesionlab.models.pipeline import Model, PixelInput
from lesionlab.study.workers import run_tasks

# "Full size" stops here. A flattening CNN on a phone's 12 megapixels would need billions of weights.
LONGEST_SIDE = 640
_CASES_SAMPLED = 24


@dataclass(frozen=True, eq=False)
class PixelStore:
    """A `PixelLoader` over files of fixed-length records. It holds only paths, so workers can be sent it."""

    files: Mapping[PixelInput, Path]
    positions: Mapping[str, int]

    def __call__(self, ids: np.ndarray, kind: PixelKind, side: int | None) -> np.ndarray:
        """The pictures at the one size that they were made in, whatever `side` is."""
        wanted = next(each for each in self.files if each.kind == kind)
        records = np.empty((len(ids), _record_bytes(wanted)), np.uint8)
        with self.files[wanted].open("rb", buffering=0) as file:
            for record, case_id in zip(records, ids, strict=True):
                file.seek(self.positions[case_id] * len(record))
                file.readinto(record.data)
        if kind == "mask":
            records = np.unpackbits(records, axis=1, count=math.prod(wanted.shape))
            records *= 255
        return records.reshape(len(ids), *wanted.shape)


def inputs_of_arms(arms: Sequence[Arm], cases: Sequence[Case], options: ModelOptions) -> list[PixelInput]:
    """What the CNNs among `arms` will read: the commonest shape of picture, at the size that is asked for."""
    kinds = dict.fromkeys(arm.pixel_kind for arm in arms if arm.model == "cnn")
    return [_common_input(cases, kind, options.cnn_side) for kind in kinds]


def inputs_of_model(model: Model) -> list[PixelInput]:
    return [model.input] if isinstance(model.input, PixelInput) else []


@contextmanager
def stored_pixels(
    cases: Sequence[Case],
    inputs: Sequence[PixelInput],
    *,
    folder: Path | None = None,
    jobs: int | None = None,
) -> Iterator[PixelStore | None]:
    """A loader for `Dataset.pixels`, or None for no `inputs`. Its files last until the block ends."""
    if not inputs:
        yield None
        return
    with TemporaryDirectory(prefix="pixels-", dir=folder) as temporary:
        _require_space(Path(temporary), len(cases) * sum(map(_record_bytes, inputs)))
        files = {wanted: Path(temporary) / wanted.kind for wanted in inputs}
        for wanted, path in files.items():
            make = partial(_record, _sequence(cases, wanted.kind), wanted)
            with path.open("wb") as file:
                file.writelines(run_tasks(make, cases, jobs=jobs, label=f"Reading {wanted.kind}s"))
        yield PixelStore(files, {case.id: number for number, case in enumerate(cases)})


def _record_bytes(wanted: PixelInput) -> int:
    return -(-math.prod(wanted.shape) // 8) if wanted.kind == "mask" else math.prod(wanted.shape)


def _require_space(folder: Path, needed: int) -> None:
    if needed > shutil.disk_usage(folder).free:
        raise InputError(
            f"The CNN's pictures need {needed / 1e9:.1f} GB of disk space, which is more than is free.",
            "Free some space, or lower --cnn-size.",
            folder.parent,
            "disk-full",
        )


def _sequence(cases: Sequence[Case], kind: PixelKind) -> str:
    """The first sequence that every case has. A blank in its place would let the net predict from the gap."""
    having = [case.masks if kind == "mask" else case.images for case in cases]
    for name in having[0]:
        if all(name in each for each in having):
            return name
    raise InputError(
        f"The CNN needs the {kind} of one sequence for every case, and no sequence has them all.",
        f"Name the missing {kind}s in the table, or choose another model.",
        kind="bad-model",
    )


def _common_input(cases: Sequence[Case], kind: PixelKind, side: int | None) -> PixelInput:
    sequence = _sequence(cases, kind)
    sample = cases[:: max(1, len(cases) // _CASES_SAMPLED)]
    planes = (_plane(case, sequence, kind) for case in sample)
    shapes = Counter((colour, *sorted(_square_pixels(plane, steps))) for plane, steps, colour in planes)
    colour, rows, columns = shapes.most_common(1)[0][0]
    side = side or min(columns, LONGEST_SIDE)
    return PixelInput(kind, (3 if colour else 1, max(1, round(rows * side / columns)), side))


def _plane(case: Case, sequence: str, kind: PixelKind) -> tuple[np.ndarray, list[float], bool]:
    """The slice on which the lesion is largest, its pixel size, and whether it is in colour."""
    image, mask = read_pair(case, sequence)
    shown = mask if kind == "mask" else image
    assert shown is not None
    plane, steps = upright(shown.data, shown.grid, *best_slice(shown.grid, mask))
    return (plane if kind == "mask" else to_rgb(plane)), steps, plane.ndim == 3


def _square_pixels(plane: np.ndarray, steps: list[float]) -> list[int]:
    return [round(count * step / min(steps)) for count, step in zip(plane.shape, steps, strict=False)]


def _record(sequence: str, wanted: PixelInput, case: Case) -> bytes:
    """The picture, turned to landscape, scaled to fit without distortion, and centred on black."""
    plane, steps, _ = _plane(case, sequence, wanted.kind)
    extent = np.array(_square_pixels(plane, steps))
    if extent[0] > extent[1]:
        plane, extent = np.rot90(plane), extent[::-1]
    channels, *frame = wanted.shape
    rows, columns = np.maximum(np.round(extent * min(frame / extent)), 1).astype(int).tolist()
    top, left = (frame[0] - rows) // 2, (frame[1] - columns) // 2
    canvas = np.zeros(wanted.shape, np.uint8)
    window = canvas[:, top : top + rows, left : left + columns]
    if wanted.kind == "mask":
        window[0] = resize_mask(np.ascontiguousarray(plane), (rows, columns))
        return np.packbits(canvas).tobytes()
    scaled = resize(np.ascontiguousarray(plane), (rows, columns)).transpose(2, 0, 1)
    window[:] = scaled if channels == 3 else scaled.mean(axis=0)
    return canvas.tobytes()
