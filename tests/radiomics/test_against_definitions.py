import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.distance import pdist, squareform
from skimage.measure import marching_cubes, mesh_surface_area
from support.radiomics import (
    half_steps,
    head,
    measure,
    slow_dependence,
    slow_glcm,
    slow_runs,
    slow_size_features,
    slow_zones,
)

from lesionlab.imaging.distance import distance_to
from lesionlab.imaging.resample import Regrid
from lesionlab.imaging.separable import AxisMap, apply_maps

SIZE_FEATURES = {
    "glrlm": [
        "long_run_high_gray_level_emphasis",
        "run_length_non_uniformity",
        "run_variance",
        "run_entropy",
    ],
    "glszm": [
        "large_area_high_gray_level_emphasis",
        "size_zone_non_uniformity",
        "zone_variance",
        "zone_entropy",
    ],
    "gldm": [
        "large_dependence_high_gray_level_emphasis",
        *("dependence_non_uniformity", "dependence_variance", "dependence_entropy"),
    ],
}


@pytest.mark.parametrize("seed", range(12))
def test_textures_of_ragged_regions(seed):
    rng = np.random.default_rng(seed)
    shape, top = rng.integers(5, 10, 3), [2, 3, 7, 300][seed % 4]
    region = rng.random(shape) < rng.uniform(0.5, 1)
    array = rng.integers(1, top + 1, shape) * region
    distance, symmetric, tolerance = 1 + seed % 2, seed % 3 > 0, seed % 3
    texture = {"distances": [distance], "symmetric": symmetric, "dependence_tolerance": tolerance}
    ours, _ = measure(array, region, binning={"width": 1, "start": 1}, texture=texture)

    levels = {tuple(voxel): int(array[tuple(voxel)]) for voxel in np.argwhere(region).tolist()}
    by_step = [slow_glcm(levels, step, symmetric) for step in half_steps(distance)]
    for name in by_step[0]:
        assert ours[name] == pytest.approx(np.mean([each[name] for each in by_step]), abs=1e-9), name
    expected = {
        "glrlm": np.mean([slow_size_features(slow_runs(levels, step)) for step in half_steps()], axis=0),
        "glszm": slow_size_features(slow_zones(array)),
        "gldm": slow_size_features(slow_dependence(levels, half_steps(distance), tolerance)),
    }
    for family, names in SIZE_FEATURES.items():
        assert [ours[f"{family}_{name}"] for name in names] == pytest.approx(list(expected[family])), family


@pytest.mark.parametrize("top", [2, 5, 12])
def test_zones_that_merge_late(top):
    array = np.random.default_rng(top).integers(1, top + 1, (30, 40, 90))
    ours, _ = measure(array, array > 0, binning={"width": 1}, families=["glszm"])
    assert [ours[f"glszm_{name}"] for name in SIZE_FEATURES["glszm"]] == pytest.approx(
        slow_size_features(slow_zones(array))
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_mesh_of_ragged_regions(seed):
    rng = np.random.default_rng(seed)
    region = np.pad(ndimage.gaussian_filter(rng.normal(size=(7, 9, 8)), seed / 4) > 0, 1)
    spacing = (2.5, 0.7, 1.1)
    ours, _ = measure(np.ones(region.shape), region, spacing=spacing, families=["shape"])
    points, faces, _, _ = marching_cubes(~region, 0.5, spacing=spacing, method="lorensen")
    assert ours["shape_surface_area"] == pytest.approx(mesh_surface_area(points, faces))
    assert ours["shape_mesh_volume"] == pytest.approx(abs(np.linalg.det(points[faces]).sum()) / 6)
    distances = squareform(pdist(points))
    assert ours["shape_maximum_3d_diameter"] == pytest.approx(distances.max())
    for axis, name in enumerate(["slice", "column", "row"]):
        in_one_plane = np.isclose(points[:, None, axis], points[:, axis])
        assert ours[f"shape_maximum_2d_diameter_{name}"] == pytest.approx(distances[in_one_plane].max())


def test_maximal_correlation_of_many_levels():
    rng = np.random.default_rng(0)
    line = np.clip(np.linspace(1, 400, 30_000) + rng.normal(0, 40, 30_000), 1, 400).round().astype(int)
    array = line.reshape(1, 1, -1)
    ours, _ = measure(array, array > 0, binning={"width": 1}, families=["glcm"], features=["glcm_mcc"])
    matrix = np.zeros((400, 400))
    np.add.at(matrix, (line[:-1] - 1, line[1:] - 1), 1)
    transitions = (matrix + matrix.T) / (matrix + matrix.T).sum(axis=1)
    assert ours["glcm_mcc"] == pytest.approx(np.sort(np.abs(np.linalg.eigvals(transitions)))[-2])


def test_flat_shape_of_a_rectangle():
    region = np.pad(np.ones((1, 4, 10), bool), [(0, 0), (2, 2), (2, 2)])
    ours, _ = measure(np.ones(region.shape), region, spacing=(1, 2, 0.5), families=["shape2d"])
    # Each of the four corners is cut off across half a pixel.
    assert ours["shape2d_mesh_surface"] == pytest.approx(40 - 4 / 8)
    assert ours["shape2d_perimeter"] == pytest.approx(2 * (3 * 2 + 9 * 0.5) + 2 * np.hypot(2, 0.5))


def test_enclosures_of_a_tilted_ellipsoid():
    z, y, x = np.mgrid[-14:15, -24:25, -24:25]
    region = (z / 12) ** 2 + ((y + x) / 22) ** 2 / 2 + ((y - x) / 10) ** 2 / 2 <= 1
    ours, _ = measure(np.ones(region.shape), region, families=["morphology"])
    assert ours["morphology_volume_density_ombb"] == pytest.approx(np.pi / 6, rel=0.1)
    assert ours["morphology_volume_density_aabb"] < 0.4
    assert 0.88 < ours["morphology_volume_density_mvee"] < ours["morphology_volume_density_convex_hull"]


def test_first_order_keeps_its_precision_far_from_zero():
    data, region = head()
    values = (data + 1e9)[region]
    ours, _ = measure(data + 1e9, region)
    assert ours["firstorder_variance"] == pytest.approx(values.var())
    assert ours["firstorder_kurtosis"] == pytest.approx(stats.kurtosis(values), rel=1e-5)


@pytest.mark.parametrize(("interpolation", "order"), [("linear", 1), ("cubic", 3)])
def test_interpolation_matches_scipy(interpolation, order):
    data = np.random.default_rng(0).normal(size=(9, 40, 23))
    regrid = Regrid(data.shape, (0.4, 1.7, 0.9))
    box = tuple(slice(1, size) for size in regrid.new_shape)
    points = np.mgrid[box] * np.reshape(regrid.steps, (3, 1, 1, 1)) + np.reshape(regrid.origin, (3, 1, 1, 1))
    expected = ndimage.map_coordinates(data, points, order=order, mode="nearest")
    np.testing.assert_allclose(apply_maps(data, regrid.maps(box, interpolation)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("boundary", "mode"),
    [("mirror", "reflect"), ("nearest", "nearest"), ("periodic", "wrap"), ("zero", "constant")],
)
def test_convolution_with_taps_longer_than_the_image(boundary, mode):
    rng = np.random.default_rng(0)
    data, taps = rng.normal(size=(3, 5, 4)), rng.normal(size=13)
    convolution = AxisMap.convolution(taps, slice(0, 5), 5, boundary)
    np.testing.assert_allclose(convolution.apply(data, 1), ndimage.convolve1d(data, taps, axis=1, mode=mode))


def test_distances_match_scipy_up_to_their_limit():
    region = np.random.default_rng(0).random((9, 30, 25)) < 0.002
    expected = ndimage.distance_transform_edt(~region, (3, 0.7, 1)).clip(max=8)
    np.testing.assert_allclose(distance_to(region, (3, 0.7, 1), (0, 1, 2), 8), expected, rtol=1e-6)
