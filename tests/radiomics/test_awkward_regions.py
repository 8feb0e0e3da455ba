from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from support.radiomics import head, measure, settings_like

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid
from lesionlab.features.radiomics.columns import columns_for
from lesionlab.features.radiomics.presets import PRESETS

FILTERS = [
    {"kind": "log", "sigma": 2},
    {"kind": "wavelet", "bands": ["LHL", "LLH"]},
    {"kind": "laws", "kernels": "L5E5", "energy_distance": 2},
    {"kind": "gabor", "sigma": 2, "wavelength": 3},
    {"kind": "simoncelli"},
]


def same(first, second, rel=1e-6):
    return first == pytest.approx(second, rel=rel, abs=1e-7, nan_ok=True)


def stored_as(order, flips, data, region, spacing):
    """The same scan in the world, with its axes stored in another order and direction."""
    affine = Grid.regular(data.shape, spacing).affine
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (data.shape[axis] - 1)
        affine[:, axis] *= -1
    data, region = (np.ascontiguousarray(np.flip(array, flips).transpose(order)) for array in (data, region))
    return data, region, Grid(data.shape, affine[:, [*order, 3]])


@pytest.mark.parametrize("preset", ["standard", "native", "parotid"])
@pytest.mark.parametrize("spacing", [(1.5, 1, 0.8), (5, 0.9, 0.9), (1, 1, 4)])
def test_the_order_and_direction_of_the_axes_change_nothing(preset, spacing):
    data, region = head()
    expected, _ = measure(data, region, preset, spacing=spacing, filters=FILTERS[:2])
    for number, order in enumerate(permutations(range(3))):
        flips = tuple(axis for axis in range(3) if number + 1 >> axis & 1)
        *arrays, grid = stored_as(order, flips, data, region, spacing)
        assert same(measure(*arrays, preset, grid=grid, filters=FILTERS[:2])[0], expected)


@pytest.mark.parametrize("preset", ["standard", "native", "parotid"])
@pytest.mark.parametrize("axis", range(3))
def test_one_drawn_slice_is_measured_in_its_plane(preset, axis):
    picture, outline = head((1, 46, 50))
    expected, _ = measure(picture, outline, preset, spacing=(4, 0.8, 0.6), filters=FILTERS)
    volume = np.random.default_rng(1).uniform(0, 900, (7, 46, 50))
    region = np.zeros(volume.shape, bool)
    volume[3], region[3] = picture[0], outline[0]
    spacing = np.insert([0.8, 0.6], axis, 4)
    arrays = (np.ascontiguousarray(np.moveaxis(array, 0, axis)) for array in (volume, region))
    assert same(measure(*arrays, preset, spacing=tuple(spacing), filters=FILTERS)[0], expected)


def test_parotid_takes_the_largest_axial_slice_as_a_slab():
    data, region = head()
    ours, _ = measure(data, region, "parotid", spacing=(5, 1, 1))
    largest = region.sum(axis=(1, 2)).argmax()
    assert len(ours) == 108
    assert ours["shape_voxel_volume"] == region[largest].sum()
    assert ours["firstorder_mean"] == pytest.approx(data[largest][region[largest]].mean())


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "where", [np.s_[5, 20, 20], np.s_[5, 20, 10:30], np.s_[3:12, 20, 20], np.s_[0, 0, 0:2]]
)
def test_points_and_lines_give_every_column_and_a_reason_for_each_gap(preset, where):
    data, _ = head()
    region = np.zeros(data.shape, bool)
    region[where] = True
    ours, findings = measure(data % 300, region, preset, spacing=(1.0, 0.4, 0.4))
    assert tuple(ours) == columns_for(PRESETS[preset]).names
    assert np.isnan(list(ours.values())).any() == ("undefined-features" in findings)
    assert not np.isinf(list(ours.values())).any()


def test_one_voxel_has_an_intensity_and_a_volume_but_no_pairs():
    data, _ = head()
    ours, findings = measure(data, data == data.max(), spacing=(3, 1, 2))
    assert (ours["firstorder_mean"], ours["shape_voxel_volume"]) == (data.max(), 6)
    assert np.isnan(ours["glcm_contrast"])
    assert "single voxel" in findings["undefined-features"].problem


def test_rounding_noise_does_not_give_an_even_region_texture():
    _, region = head()
    resampling = {"spacing": 0.7, "interpolation": "cubic"}
    ours, findings = measure(np.full(region.shape, 0.1), region, resampling=resampling, filters=FILTERS[:3])
    assert {value for name, value in ours.items() if name.endswith(("_contrast", "firstorder_variance"))} == {
        0
    }
    assert np.isnan(ours["glcm_correlation"])
    assert "same value" in findings["undefined-features"].problem


def test_nan_voxels_are_excluded_and_counted():
    data, region = head()
    holes = region & (np.random.default_rng(0).random(region.shape) < 0.05)
    ours, findings = measure(np.where(holes, np.nan, data), region)
    without, whole = measure(data, region & ~holes)[0], measure(data, region)[0]
    assert same(ours, {name: (whole if name.startswith("shape") else without)[name] for name in ours})
    assert findings["nan-voxels"].problem.startswith(f"{holes.sum()} of")


def test_nan_voxels_do_not_spread_through_resampling_filters_or_the_rim():
    data, region = head()
    clean, _ = measure(data, region, "standard", spacing=(1.5, 1, 1), filters=FILTERS)
    data[np.random.default_rng(0).random(data.shape) < 0.02] = np.nan
    data[:, :4] = np.inf
    ours, findings = measure(data, region, "standard", spacing=(1.5, 1, 1), filters=FILTERS)
    assert np.isfinite(list(ours.values())).all()
    assert ours["firstorder_mean"] == pytest.approx(clean["firstorder_mean"], rel=0.03)
    assert "nan-voxels" in findings


@pytest.mark.parametrize(("scale", "offset"), [(1 / 600, 0), (0.01, -3), (37, 1000)])
def test_the_units_of_an_mri_change_nothing(scale, offset):
    data, region = head()
    expected, _ = measure(data.round(), region, "standard", modality="mr")
    assert same(
        measure(data.round() * scale + offset, region, "standard", modality="mr")[0], expected, rel=1e-4
    )
    assert expected["firstorder_entropy"] > 3


def test_bins_too_wide_for_the_values_are_pointed_out():
    data, region = head()
    assert "few-levels" in measure(data / 600, region, binning={"width": 25})[1]


def test_thousands_of_levels_work_up_to_the_limit():
    data, region = head()
    ours, _ = measure(data, region, binning={"count": 4096})
    assert ours["glcm_joint_average"] == pytest.approx(
        64 * measure(data, region)[0]["glcm_joint_average"], rel=0.03
    )
    with pytest.raises(InputError, match="limit is 4,096"):
        measure(data, region, binning={"width": 1e-6})
    with pytest.raises(InputError, match="4096"):
        settings_like(binning={"count": 100_000})


@pytest.mark.parametrize("spacing", [0.01, 1e-9])
@pytest.mark.parametrize("convention", [None, {}])
def test_an_enormous_grid_is_refused(spacing, convention):
    with pytest.raises(InputError, match="limit is 100,000,000"):
        measure(*head(), resampling={"spacing": spacing}, pyradiomics=convention)


@pytest.mark.parametrize(
    ("change", "changes", "message"),
    [
        (lambda data, region: (data, region & False), {}, "empty"),
        (lambda data, region: (np.where(region, np.nan, data), region), {}, "all NaN"),
        (lambda data, region: (data, region), {"resegmentation": {"high": -5}}, "re-segmentation"),
    ],
)
def test_a_region_with_nothing_to_measure_is_refused(change, changes, message):
    with pytest.raises(InputError, match=message):
        measure(*change(*head()), **changes)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", ">i2", "i4", "i8", "f2", "f4"])
def test_the_stored_type_changes_nothing(dtype):
    data, region = head()
    data = (data / 3).round()
    assert same(measure(data.astype(dtype), region, "standard")[0], measure(data, region, "standard")[0])


def test_a_mask_whose_true_is_stored_as_255():
    data, region = head()
    assert measure(data, (region * np.uint8(255)).view(bool))[0] == measure(data, region)[0]


def test_a_lesion_in_one_slice_keeps_its_volume_among_whole_ones():
    data, region = head((1, 46, 50))
    ours, _ = measure(data, region, spacing=(5, 1, 1), resampling={"spacing": 1})
    assert ours["shape_voxel_volume"] == 5 * region.sum()


def test_threads_give_the_same_numbers():
    cases = [head(seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(lambda case: measure(*case, "standard")[0], cases))
    assert together == [measure(*case, "standard")[0] for case in cases]
