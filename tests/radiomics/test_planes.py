"""What is shown of a lesion, and how it is perturbed, follow the scan and not its file's axes."""

from itertools import permutations, product

import numpy as np
import pytest

from lesionlab.core.images import Grid, Image, Mask
from lesionlab.imaging.orient import Arrangement
from lesionlab.imaging.perturb import add_noise, perturb_mask
from lesionlab.imaging.view import best_slice, upright

STORAGES = [Arrangement(*way) for way in product(permutations(range(3)), product((False, True), repeat=3))]


def sagittal_scan(storage):
    """Thick sagittal slices of very different brightness, and a lesion that is equally large on four."""
    grid = Grid.regular((40, 44, 8), (1, 1, 5))
    data = np.random.default_rng(0).normal(500, 2, grid.shape) + 100 * (np.arange(8) % 2)
    region = np.zeros(grid.shape, bool)
    region[10:30, 12:30, 2:6] = True
    stored = Grid(storage.view(data).shape, storage.affine(grid))
    return Image(storage.view(data).copy(), stored), Mask(storage.view(region).copy(), stored)


def test_the_same_slice_is_shown_however_the_scan_is_stored():
    expected = sagittal_scan(Arrangement())[0].data[::-1, :, 2]
    for image, mask in map(sagittal_scan, STORAGES):
        np.testing.assert_array_equal(
            upright(image.data, image.grid, *best_slice(image.grid, mask))[0], expected
        )


@pytest.mark.parametrize("storage", STORAGES[::7])
def test_perturbations_keep_to_the_acquired_slices(storage):
    image, mask = sagittal_scan(storage)
    generator = np.random.default_rng(1)
    assert (add_noise(image, mask, generator).data - image.data).std() == pytest.approx(2, rel=0.15)
    moved = perturb_mask(mask, generator).data
    in_plane = tuple(axis for axis in range(3) if storage.order[axis] != 2)
    assert (moved != mask.data).any() and (moved.any(axis=in_plane) == mask.data.any(axis=in_plane)).all()
