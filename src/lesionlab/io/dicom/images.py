"""Read a DICOM file or folder as an image."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lesionlab.core.errors import InputError
from lesionlab.core.images import Image
from lesionlab.io.dicom.frames import list_frames
from lesionlab.io.dicom.header import reading_dicom
from lesionlab.io.dicom.pixels import read_values
from lesionlab.io.dicom.references import Identity, identity_of, references_of
from lesionlab.io.dicom.series import choose_series, describe_acquisition, scan
from lesionlab.io.dicom.stacks import check_complete, describe_volumes, split_volumes, volume_grid
from lesionlab.io.voxels import choose_volume, native


@dataclass(frozen=True, eq=False)
class DicomImage(Image):
    """An image that remembers its series, so that a mask's references can be checked."""

    identity: Identity = field(default_factory=Identity)


def read_dicom_image(
    path: Path, series: Sequence[str], volume: int | None, drawn_in: Path | None
) -> DicomImage:
    """A folder's series, or one file by itself."""
    with reading_dicom(path):
        contents = scan(path)
        referenced = _referenced_series(drawn_in) if drawn_in and len(contents.series) > 1 else set()
        instances, findings = choose_series(contents, series, referenced, path)
        volumes, strays = split_volumes(frame for instance in instances for frame in list_frames(instance))
        frames = volumes[choose_volume(describe_volumes(volumes), volume, path)]
        check_complete(frames, volumes, path)
        grid, tilt = volume_grid(frames, path, is_alone=len(volumes) == 1)
        data, scaling = read_values(frames)
        acquisition, identity = describe_acquisition(frames[0].fields), identity_of(instances)
    if data.ndim == 4 and len(data) > 1:
        fix = "Choose the series that the scanner made, not a coloured picture of it."
        raise InputError("It is a colour stack, not a scan or a photograph.", fix, path, "unsupported-file")
    return DicomImage(native(data), grid, acquisition, (*findings, *strays, *tilt, *scaling), identity)


def _referenced_series(mask: Path) -> set[str]:
    with suppress(InputError):  # A mask that cannot be read says so when its own turn comes.
        return {series for instance in scan(mask).masks for series in references_of(instance).series}
    return set()
