"""Write images as NIfTI, NRRD or PNG."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid
from lesionlab.io.voxels import RAS_TO_LPS
from lesionlab.io.write import atomic


def write_image(data: np.ndarray, grid: Grid, path: str | Path) -> None:
    """Write voxels as NIfTI, NRRD or PNG. A boolean mask is saved as 0 and 1, or in a PNG as 0 and 255."""
    path = Path(path)
    name = path.name.lower()
    if data.dtype == bool:
        data = data.astype(np.uint8) * np.uint8(255 if name.endswith(".png") else 1)
    affine = grid.affine[:, [2, 1, 0, 3]]
    with atomic(path) as temporary:
        if name.endswith((".nii", ".nii.gz")) and data.ndim == 3:
            _write_nifti(data, affine, temporary)
        elif name.endswith(".nrrd") and data.ndim == 3:
            import nrrd

            geometry = {"space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
            header = {"space": "left-posterior-superior", "kinds": ["domain"] * 3, **geometry}
            nrrd.write(str(temporary), data, header, compression_level=1, index_order="C")
        elif name.endswith(".png") and len(data) == 1 and data.dtype in (np.uint8, np.uint16):
            from PIL import Image as Pillow

            Pillow.fromarray(data[0]).save(temporary, compress_level=3)
        else:
            fix = "Use .nii.gz or .nrrd for grey values, and .png for a picture of 8 or 16 bits."
            raise InputError("This image cannot be saved in that format.", fix, path)


def _write_nifti(data: np.ndarray, affine: np.ndarray, path: Path) -> None:
    import nibabel

    image = nibabel.Nifti1Image(data.T, RAS_TO_LPS @ affine, dtype=data.dtype)
    image.set_qform(image.affine, "scanner")
    image.set_sform(image.affine, "scanner")
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)
