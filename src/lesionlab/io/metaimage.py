"""MetaImage (.mha, .mhd), through SimpleITK."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from lesionlab.core.errors import require
from lesionlab.io.files import reading
from lesionlab.io.limits import check_volume
from lesionlab.io.voxels import Stored, drop_equal_channels, placed_grid


def read_metaimage(path: Path) -> Stored:
    itk = require("SimpleITK", extra="itk")
    reader = itk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    with reading(path, RuntimeError):
        reader.ReadImageInformation()
        channels = reader.GetNumberOfComponents()
        voxel = itk.Image([1, 1], reader.GetPixelID())
        check_volume((*reader.GetSize(), channels), voxel.GetSizeOfPixelComponent(), path)
        image = reader.Execute()
        data = itk.GetArrayFromImage(image)
    shape = (*image.GetSize(), 1)[2::-1]
    voxels = data.reshape(-1, *shape, channels)
    if channels in (3, 4) and data.dtype == np.uint8 and shape[0] == 1:
        volumes = drop_equal_channels(voxels)
    else:
        volumes = np.moveaxis(voxels, -1, 0).reshape(-1, *shape)
    dimension = image.GetDimension()
    used = min(dimension, 3)
    affine = np.eye(4)
    axes = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    affine[:used, :used] = axes[:used, :used]
    affine[:used, 3] = image.GetOrigin()[:used]
    return Stored(volumes, placed_grid(shape, affine, path))
