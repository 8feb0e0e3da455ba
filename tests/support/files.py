"""Small synthetic scans and masks, written by other libraries than the ones under test."""

import nibabel
import numpy as np
from PIL import Image

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def in_world_order(values, affine):
    """An array turned so that its axes run along x, y and z, with its affine."""
    turn = nibabel.orientations.io_orientation(affine)
    moved = affine @ nibabel.orientations.inv_ornt_aff(turn, values.shape)
    return nibabel.orientations.apply_orientation(values, turn), moved


def oblique_affine(spacing=(3.0, 0.8, 0.7), origin=(-20.0, 31.5, 7.0), angles=(0.2, -0.1, 0.3)):
    """An affine for [slice, row, column], in DICOM's world."""
    affine = np.eye(4)
    affine[:3, :3] = nibabel.eulerangles.euler2mat(*angles)[:, ::-1] * spacing
    affine[:3, 3] = origin
    return affine


def ball(shape=(8, 24, 20), centre=(3.3, 13, 8), radii=(2.2, 6, 4.5)):
    axes = np.ogrid[tuple(slice(length) for length in shape)]
    return sum(((axis - at) / radius) ** 2 for axis, at, radius in zip(axes, centre, radii, strict=True)) <= 1


def texture(shape=(8, 24, 20), seed=0):
    return np.random.default_rng(seed).integers(0, 900, shape).astype(np.int16)


def save_nifti(path, values, affine=None):
    affine = oblique_affine() if affine is None else affine
    values = values.astype(np.uint8) if values.dtype == bool else values
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values.T, LPS @ affine[:, [2, 1, 0, 3]], dtype=values.dtype), path)
    return path


def save_picture(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels).save(path, **options)
    return path
