"""Every slice that a file holds, with its place: classic, enhanced, mosaic, dose and SPECT files."""

from __future__ import annotations

import math
import struct
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from lesionlab.io.dicom.header import Fields, Instance
from lesionlab.io.files import damaged
from lesionlab.io.limits import check_volume

_CENTIMETRES = 3


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. `position` is its first pixel's centre, and `corner` that pixel's place in a mosaic."""

    instance: Instance
    index: int
    fields: Fields
    shape: tuple[int, int]
    spacing: tuple[float, ...]
    orientation: tuple[float, ...]
    position: tuple[float, ...]
    corner: tuple[int, int] = (0, 0)

    @property
    def is_placed(self) -> bool:
        is_finite = math.isfinite(sum(self.position) + sum(self.orientation))
        return (len(self.position), len(self.orientation), len(self.spacing)) == (3, 6, 2) and is_finite

    @property
    def normal(self) -> np.ndarray:
        return _normal(self.orientation)

    @property
    def in_plane(self) -> np.ndarray:
        """The steps in the world to the next row and to the next column, as two columns."""
        return np.array([self.orientation[3:], self.orientation[:3]]).T * self.spacing

    @property
    def nominal_step(self) -> float:
        return abs(self.fields.number("SpacingBetweenSlices") or self.fields.number("SliceThickness") or 0.0)


@lru_cache(maxsize=64)
def _normal(orientation: tuple[float, ...]) -> np.ndarray:
    normal = np.cross(orientation[:3], orientation[3:])
    return normal / (np.linalg.norm(normal) or 1.0)


def list_frames(instance: Instance) -> list[Frame]:
    check_volume((1, *instance.shape), 1, instance.path)
    # A segmentation packs eight voxels to a byte, and repeats the volume for each segment.
    check_volume(
        (-(-instance.frame_count // (8 if instance.is_mask else 1)), *instance.shape), 1, instance.path
    )
    if instance.frame_count > instance.path.stat().st_size:
        raise damaged(instance.path)
    frames = [_frame(instance, index, fields) for index, fields in enumerate(instance.frame_fields())]
    if len(frames) != instance.frame_count:
        raise damaged(instance.path, "Its list of frames does not match their number.")
    if "MOSAIC" in instance.fields.text("ImageType") and len(frames) == 1:
        return _tiles(frames[0])
    if len(frames) > 1 and "PerFrameFunctionalGroupsSequence" not in instance.fields:
        return _stack_by_offsets(frames)
    return frames


def _frame(instance: Instance, index: int, fields: Fields) -> Frame:
    orientation, position = fields.numbers("ImageOrientationPatient"), fields.numbers("ImagePositionPatient")
    return Frame(instance, index, fields, instance.shape, _pixel_spacing(fields), orientation, position)


def _pixel_spacing(fields: Fields) -> tuple[float, ...]:
    """Between rows, then between columns, in mm."""
    spacing = fields.numbers("PixelSpacing") or fields.numbers("ImagerPixelSpacing")
    if not spacing:
        scales = {
            (abs(region.number("PhysicalDeltaY") or 0) * 10, abs(region.number("PhysicalDeltaX") or 0) * 10)
            for region in fields.items("SequenceOfUltrasoundRegions")
            if region.number("PhysicalUnitsXDirection")
            == region.number("PhysicalUnitsYDirection")
            == _CENTIMETRES
        }
        spacing = scales.pop() if len(scales) == 1 else ()
    return spacing if len(spacing) == 2 and all(0 < step < math.inf for step in spacing) else ()


def _moved(frame: Frame, shift: np.ndarray) -> tuple[float, ...]:
    return tuple((frame.position + shift).tolist())


def _stack_by_offsets(frames: list[Frame]) -> list[Frame]:
    """Dose and SPECT files give one position and then offsets. In any other such file, frames are moments."""
    first, fields = frames[0], frames[0].fields
    offsets = fields.numbers("GridFrameOffsetVector")
    if "RECON TOMO" in fields.text("ImageType") and (
        detectors := fields.items("DetectorInformationSequence")
    ):
        place = _frame(first.instance, 0, detectors[0])
        first = replace(first, orientation=place.orientation, position=place.position)
        step = fields.number("SpacingBetweenSlices") or 0.0
        offsets = tuple(step * index for index in range(len(frames)))
    if len(offsets) != len(frames) or not first.is_placed:
        return frames
    return [
        replace(first, index=index, position=_moved(first, first.normal * (offset - offsets[0])))
        for index, offset in enumerate(offsets)
    ]


def _tiles(mosaic: Frame) -> list[Frame]:
    """Siemens tiles a volume into one picture, and gives its position as that of one wide slice."""
    count, direction = _mosaic_layout(mosaic)
    across = math.ceil(math.sqrt(count))
    shape = (mosaic.shape[0] // across, mosaic.shape[1] // across)
    start = mosaic.in_plane @ (np.subtract(mosaic.shape, shape) / 2)
    return [
        replace(
            mosaic,
            shape=shape,
            position=_moved(mosaic, start + direction * mosaic.nominal_step * tile),
            corner=(tile // across * shape[0], tile % across * shape[1]),
        )
        for tile in range(count)
    ]


def _mosaic_layout(mosaic: Frame) -> tuple[int, np.ndarray]:
    """The number of slices, and the way they run, which only Siemens' own header says."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from nibabel.nicom import csareader

    try:
        header = csareader.read(mosaic.fields.raw("SiemensImageHeader") or b"")
        count, normal = csareader.get_n_mosaic(header), csareader.get_slice_normal(header)
    except (csareader.CSAError, ValueError, struct.error):
        count = normal = None
    if not count or normal is None or not mosaic.is_placed or count > min(mosaic.shape) ** 2:
        problem = "It is a Siemens mosaic, but the private header that says how its slices lie is gone."
        raise damaged(mosaic.instance.path, problem)
    return int(count), mosaic.normal * np.sign(mosaic.normal @ normal)
