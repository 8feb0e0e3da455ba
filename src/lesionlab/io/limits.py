"""How large an input may be. Each limit is checked from the header, before the content is read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from lesionlab.core.errors import InputError

MAX_VOXELS = 1_000_000_000
MAX_PIXELS = 150_000_000
MAX_UNPACKED_BYTES = 4_000_000_000
MAX_TABLE_BYTES = 1_000_000_000
MAX_SETTINGS_BYTES = 4 << 20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 100_000
MAX_FOLDER_FILES = 1_000_000


def check_limit(count: int, limit: int, what: str, fix: str, path: Path | str) -> None:
    if count > limit:
        raise InputError(f"It holds {count:,} {what}, and the limit is {limit:,}.", fix, path, "too-large")


def check_volume(shape: Sequence[int], bytes_a_voxel: int, path: Path) -> int:
    """Refuse a shape that is absurd or over the limits, and return its size in bytes."""
    if min(shape) < 1:
        raise InputError(
            "Its header gives a size of no voxels.", "Export the file again.", path, "damaged-file"
        )
    fix = "If the header is damaged, export the file again. Otherwise crop the image."
    voxels = math.prod(int(length) for length in shape)
    check_limit(voxels, MAX_VOXELS, "voxels", fix, path)
    check_limit(voxels * bytes_a_voxel, MAX_UNPACKED_BYTES, "bytes when unpacked", fix, path)
    return voxels * bytes_a_voxel
