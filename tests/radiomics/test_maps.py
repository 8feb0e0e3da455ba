import subprocess
import sys

import numpy as np
import pytest
from PIL import Image as Picture
from scipy import ndimage
from support.radiomics import head, measure

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.io.images import read_image
from lesionlab.io.write_images import write_image
from lesionlab.study.maps import map_features

FAMILIES = ["firstorder", "glcm", "glrlm", "glszm", "gldzm", "ngtdm", "gldm"]
TURNED = np.array([[0, -2.0, 0, 30], [0, 0, 1, -7], [-1, 0, 0, 11], [0, 0, 0, 1]])


def radiomics(**changes):
    return {"preset": "native", "features": {"radiomics": changes}}


@pytest.mark.parametrize(
    ("radius", "aggregation", "distance"), [(1, "3d", 1), (2, "3d_merged", 2), (2, "2.5d", 1)]
)
def test_each_voxel_has_the_features_of_its_window(radius, aggregation, distance):
    rng = np.random.default_rng(0)
    data, region = rng.integers(1, 5, (5, 7, 6)), rng.random((5, 7, 6)) < 0.85
    changes = {
        "binning": {"width": 1, "start": 1},
        "families": FAMILIES,
        "texture": {"aggregations": [aggregation], "distances": [distance]},
    }
    maps = map_features(data, region, radius=radius, settings=radiomics(**changes), spacing=1)
    for voxel in np.argwhere(region)[::9]:
        reach = np.array([radius * aggregation.startswith("3d"), radius, radius])
        window = region & (np.abs(np.indices(data.shape).T - voxel) <= reach).all(axis=-1).T
        expected, _ = measure(data, window, **changes)
        if data[window].max() < data[region].max():
            del expected["glcm_idn"], expected["glcm_idmn"]
        found = {name: maps[name].data[tuple(voxel)] for name in expected}
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-6, nan_ok=True)
    assert np.isnan(maps["glcm_contrast"].data[~region]).all()


def test_a_feature_mapped_alone_is_the_same_as_among_all():
    data, region = head()
    together = map_features(data, region, features="glcm")
    for name in together.names:
        np.testing.assert_array_equal(
            map_features(data, region, features=name)[name].data, together[name].data
        )


def test_unmasked_windows_reach_outside_the_region():
    data, region = head()
    maps = map_features(data, region, features="firstorder_mean", settings=radiomics(maps={"masked": False}))
    expected = ndimage.uniform_filter(data, 3)
    np.testing.assert_allclose(maps["firstorder_mean"].data[region], expected[region], rtol=1e-6)


@pytest.mark.parametrize("spacing", [0, 0.7])
def test_maps_lie_on_the_image_however_it_is_stored_or_resampled(spacing):
    _, region = head()
    ramp = np.tensordot([1.0, 2.0, 3.0], np.indices(region.shape), 1)
    grid = Grid(region.shape, TURNED)
    settings = radiomics(resampling={"spacing": spacing})
    maps = map_features(Image(ramp, grid), Mask(region, grid), features="firstorder_mean", settings=settings)
    inner = ndimage.binary_erosion(region, np.ones((3, 3, 3)))
    np.testing.assert_allclose(
        maps["firstorder_mean"].data[inner], ramp[inner], atol=2.5 if spacing else 1e-4
    )


def test_the_command_writes_maps_and_a_preview_and_keeps_what_is_there(tmp_path):
    data, region = head()
    write_image(data, Grid(data.shape, TURNED), tmp_path / "image.nrrd")
    write_image(region, Grid(data.shape, TURNED), tmp_path / "mask.nrrd")
    arguments = [
        "map",
        "--image=image.nrrd",
        "--mask=mask.nrrd",
        "--features=ngtdm_busyness,glcm_id",
        "-oout",
    ]
    subprocess.run([sys.executable, "-m", "lesionlab", *arguments], cwd=tmp_path, check=True)
    written = read_image(tmp_path / "out" / "glcm_id.nii.gz")
    np.testing.assert_allclose(written.grid.affine, TURNED, atol=1e-5)
    np.testing.assert_array_equal(np.isfinite(written.data), region)
    assert Picture.open(tmp_path / "out" / "preview.png").width > 500
    with pytest.raises(InputError, match="--overwrite"):
        map_features(tmp_path / "image.nrrd", tmp_path / "mask.nrrd", tmp_path / "out")


def test_an_unknown_feature_names_the_nearest():
    with pytest.raises(InputError, match="glcm_contrast"):
        map_features(*head(), features="glcm_contrats")


def test_voxels_with_no_value_are_counted_and_a_misspelt_map_is_named():
    data, region = np.random.default_rng(0).normal(size=(5, 8, 8)), np.zeros((5, 8, 8), bool)
    region[1:4, 2:6, 2:6] = True
    assert not map_features(data, region, features="glcm_contrast").findings
    maps = map_features(data, region, features="glcm_contrast", settings=radiomics(region="largest_slice"))
    (gap,) = [finding for finding in maps.findings if finding.kind == "unmapped-voxels"]
    assert "32 of the mask's 48 voxels" in gap.problem
    assert "largest slice" in gap.problem
    with pytest.raises(InputError, match="Did you mean 'glcm_contrast'"):
        maps["glcm_contrst"]
