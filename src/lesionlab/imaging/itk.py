"""What needs SimpleITK: N4 bias correction, and the steps whose exact numbers PyRadiomics takes from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lesionlab.core.errors import require
from lesionlab.core.images import Grid
from lesionlab.imaging.boxes import Box, extent, shifted
from lesionlab.imaging.normalise import body_level, regular_sample
from lesionlab.imaging.resample import check_size

INTERPOLATORS = {
    "nearest": "sitkNearestNeighbor",
    "linear": "sitkLinear",
    "cubic": "sitkBSpline",
    "gaussian": "sitkGaussian",
    "label_gaussian": "sitkLabelGaussian",
    "hamming_sinc": "sitkHammingWindowedSinc",
    "cosine_sinc": "sitkCosineWindowedSinc",
    "welch_sinc": "sitkWelchWindowedSinc",
    "lanczos_sinc": "sitkLanczosWindowedSinc",
    "blackman_sinc": "sitkBlackmanWindowedSinc",
}

# The bias is smooth, so it is fitted on about this many voxels along each axis.
_BIAS_GRID = 24
_BIAS_ITERATIONS = [50, 40, 30]


def _sitk() -> Any:
    return require("SimpleITK", extra="itk")


def _image(data: np.ndarray, spacing: Sequence[float]) -> Any:
    """A picture, which has one slice, becomes a 2D image."""
    image = _sitk().GetImageFromArray(data[0] if len(data) == 1 else data)
    image.SetSpacing([float(side) for side in spacing[::-1][: image.GetDimension()]])
    return image


def _array(image: Any) -> np.ndarray:
    data = _sitk().GetArrayFromImage(image)
    return data if data.ndim == 3 else data[None]


def correct_bias(data: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Divide out the coil's smooth bias, which N4 fits over the body. The body keeps its brightness."""
    sitk = _sitk()
    values = np.nan_to_num(data.astype(np.float32), nan=0, posinf=0, neginf=0)
    body = values > max(body_level(np.sort(values[regular_sample(values.shape)], axis=None)), 0)
    if not body.any() or min(values.shape[1:]) < 2:
        return data
    image, body_image = _image(values, spacing), _image(body.astype(np.uint8), spacing)
    shrink = [max(size // _BIAS_GRID, 1) for size in image.GetSize()]
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(_BIAS_ITERATIONS)
    # Its sums depend on how the work is divided, and results must not depend on the computer.
    n4.SetNumberOfThreads(1)
    n4.SetNumberOfWorkUnits(1)
    n4.Execute(sitk.Shrink(image, shrink), sitk.Shrink(body_image, shrink))
    log_bias = _array(n4.GetLogBiasFieldAsImage(image))
    return data / np.exp(log_bias - log_bias[body].mean())


def header_spacing(grid: Grid) -> tuple[float, ...]:
    """The spacing as ITK reads it. NIfTI states it apart from the affine, both as 32-bit floats.

    On an oblique grid the affine's column lengths are a rounding away from the stated ones. That is enough to
    move a resampled mask, so of the nearest 32-bit floats this takes the one with the fewest digits.
    """
    if np.count_nonzero(grid.affine[:3, :3]) == 3 or not _is_from_nifti(grid.affine):
        return grid.spacing
    nearby = (
        (side, side - np.spacing(side), side + np.spacing(side))
        for side in np.array(grid.spacing, np.float32)
    )
    return tuple(float(min(sides, key=lambda side: len(str(side)))) for sides in nearby)


def _is_from_nifti(affine: np.ndarray) -> bool:
    return np.array_equal(affine[:3, :3], affine[:3, :3].astype(np.float32))


def _direction(affine: np.ndarray) -> list[float]:
    """The unit axes, rounded as ITK's readers round them: NIfTI's divides, and NRRD's multiplies."""
    axes = affine[:3, 2::-1]
    lengths = np.linalg.norm(axes, axis=0)
    return (axes / lengths if _is_from_nifti(affine) else axes * (1 / lengths)).ravel().tolist()


def z_scores(data: np.ndarray) -> np.ndarray:
    return _array(_sitk().Normalize(_image(data, (1, 1, 1))))


def gradient_magnitude(data: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    return _array(_sitk().GradientMagnitude(_image(data, spacing)))


def recursive_laplacian(data: np.ndarray, spacing: Sequence[float], sigma: float) -> np.ndarray | None:
    """None where the image is too small for the filter."""
    image = _image(data, spacing)
    sides = zip(image.GetSize(), image.GetSpacing(), strict=True)
    if any(size < max(math.ceil(sigma / side) + 1, 4) for size, side in sides):
        return None
    return _array(_sitk().LaplacianRecursiveGaussian(image, float(sigma), True))


def resample_from_corner(
    data: np.ndarray,
    region: np.ndarray,
    box: Box,
    affine: np.ndarray,
    old_spacing: Sequence[float],
    new_spacing: Sequence[float],
    margin: int,
    interpolation: str,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Image, region and affine around `box`, on a grid with the same corner. The image keeps its type."""
    sitk = _sitk()
    spacing = np.array(old_spacing)
    ratio = spacing / new_spacing
    starts = np.array([side.start for side in box])
    first = np.maximum(np.floor((starts - 0.5) * ratio - margin), 0)
    last = np.minimum(np.ceil((starts + extent(box) - 0.5) * ratio + margin), np.ceil(data.shape * ratio) - 1)
    size = (last - first + 1).astype(int).tolist()
    check_size(size)
    image, mask = _image(data, spacing.tolist()), _image(region.astype(np.uint8), spacing.tolist())
    axes = image.GetDimension()
    # Where a new voxel lies midway between two old ones, rounding in world coordinates picks the nearest.
    if axes == 3:
        image.SetDirection(_direction(affine))
    image.SetOrigin(affine[:axes, 3].tolist())
    mask.CopyInformation(image)
    corner = 0.5 * (new_spacing - spacing) / spacing + first / ratio
    origin = image.TransformContinuousIndexToPhysicalPoint(corner[::-1][:axes].tolist())
    grid = (origin, list(new_spacing[::-1][:axes]), image.GetDirection())
    method = getattr(sitk, INTERPOLATORS[interpolation])
    new_image = sitk.Resample(image, size[::-1][:axes], sitk.Transform(), method, *grid)
    new_mask = sitk.Resample(mask, size[::-1][:axes], sitk.Transform(), sitk.sitkNearestNeighbor, *grid)
    return _array(new_image), _array(new_mask).astype(bool), shifted(affine, corner, 1 / ratio)
