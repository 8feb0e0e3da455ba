"""Small random changes to a mask and an image, as another observer and another scan would bring."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lesionlab.core.images import Image, Mask
from lesionlab.imaging.boxes import extent, grow, occupied_box
from lesionlab.imaging.orient import Arrangement, stacking_axis

# The border moves by about this share of the lesion's radius, and by at least this many voxels.
_SHARE_OF_RADIUS, _LEAST_VOXELS = 0.05, 0.7


def perturb_mask(mask: Mask, generator: np.random.Generator) -> Mask:
    """Move the border in and out along a smooth random field, within the slices on which it was drawn."""
    box = occupied_box(mask.data)
    across = stacking_axis(mask.grid, box)
    steps = np.array(mask.grid.spacing)
    in_plane = np.delete(steps, across)
    radius = np.sqrt(np.count_nonzero(mask.data) / extent(box)[across] * in_plane.prod() / np.pi)
    size = max(_SHARE_OF_RADIUS * radius, _LEAST_VOXELS * in_plane.min())
    margins = np.ceil(4 * size / steps).astype(int) * (np.arange(3) != across)
    box = grow(box, margins.tolist(), mask.data.shape)
    region = np.moveaxis(mask.data[box], across, 0)
    depth = np.stack([_signed_distance(plane, in_plane) for plane in region])
    smoothing = radius / 2 / np.r_[steps[across], in_plane]
    noise = np.fft.fftn(generator.normal(size=region.shape))
    field = np.fft.ifftn(ndimage.fourier_gaussian(noise, smoothing)).real
    field -= field.mean()
    shift = size * np.clip((field / (field.std() or 1) + generator.normal()) / np.sqrt(2), -3, 3)
    moved = depth + shift > 0
    data = np.zeros_like(mask.data)
    data[box] = np.moveaxis(moved if moved.any() else region, 0, across)
    return replace(mask, data=data)


def _signed_distance(plane: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From the border, which runs half a voxel beyond the outermost centres; positive inside."""
    if plane.all() or not plane.any():
        return np.where(plane, np.inf, -np.inf)
    inside, outside = (
        ndimage.distance_transform_edt(side, steps) - steps.min() / 2 for side in (plane, ~plane)
    )
    return np.where(plane, inside, -outside)


def add_noise(image: Image, mask: Mask, generator: np.random.Generator) -> Image:
    """Add as much white noise as the lesion's voxels already show."""
    # Within a slice: from one thick slice to the next, anatomy would pass for noise.
    across = stacking_axis(image.grid, occupied_box(mask.data))
    axis = Arrangement.as_viewed(image.grid, across).order[2]
    values = np.moveaxis(image.data, axis, 0).astype(np.float32)
    inside = np.moveaxis(mask.data, axis, 0)[1:-1]
    # A second difference cancels smooth anatomy, and has six times the noise's variance.
    ripple = np.abs(values[2:][inside] - 2 * values[1:-1][inside] + values[:-2][inside])
    ripple = ripple[np.isfinite(ripple)]
    level = 1.4826 * np.median(ripple) / np.sqrt(6) if ripple.size else 0.0
    noisy = image.data + np.float32(level) * generator.standard_normal(image.data.shape, np.float32)
    if image.data.dtype.kind in "iu":
        limits = np.iinfo(image.data.dtype)
        noisy = np.clip(np.rint(noisy), limits.min, limits.max).astype(image.data.dtype)
    # Padding outside the field of view has no noise in any scan.
    return replace(image, data=np.where(image.data == np.nanmin(image.data), image.data, noisy))
