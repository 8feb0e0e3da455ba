import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from support.radiomics import head, measure, settings_like

import lesionlab as ll
from lesionlab.core.errors import InputError
from lesionlab.features.radiomics.catalogue import all_features
from lesionlab.features.radiomics.columns import columns_for
from lesionlab.features.radiomics.presets import PRESETS
from lesionlab.features.radiomics.pyradiomics import from_parameter_file, from_parameters
from lesionlab.features.radiomics.settings import RadiomicsSettings


def test_settings_survive_a_file(shared):
    translated = [from_parameter_file(path) for path in (shared / "pyradiomics" / "settings").glob("*.yaml")]
    assert len(translated) == 6
    for settings in [*PRESETS.values(), *translated]:
        text = tomli_w.dumps(settings.model_dump(mode="json", exclude_none=True))
        assert RadiomicsSettings.parse(tomllib.loads(text)) == settings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"binning": {"cuont": 3}}, "'count'"),
        ({"binning": {"count": 3, "width": 2}}, "not both"),
        ({"families": ["glcmm"]}, "'glcm'"),
        ({"features": ["glcm_entropy"]}, "Did you mean 'glcm_"),
        ({"features": ["ivh_volume_at_10"]}, "needs 'ivh'"),
        ({"filters": [{"kind": "wavlet"}]}, "'wavelet'"),
        ({"filters": [{"kind": "wavelet", "wavelet": "coiff1"}]}, "'coif1'"),
        ({"filters": [{"kind": "log", "sgima": 2}]}, "'sigma'"),
        ({"filters": [{"kind": "log", "sigma": 2}] * 2}, "Two filters"),
        ({"original": False, "families": ["glcm"]}, "measure nothing"),
    ],
)
def test_a_bad_setting_is_refused_with_the_nearest_good_one(changes, message):
    with pytest.raises(InputError, match=message):
        columns_for(settings_like(**changes))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"setting": {"binwidth": 5}}, "'binWidth'"),
        ({"settings": {}}, "'setting'"),
        ({"setting": {"label_channel": 1}}, "label_channel"),
        ({"setting": {"interpolator": "sitkBspline"}}, "'sitkBSpline'"),
        ({"imageType": {"Wavelets": {}}}, "'Wavelet'"),
        ({"imageType": {"Wavelet": {"distances": [2]}}}, "'distances' is not supported"),
        ({"imageType": {"LoG": {}}}, "sigma"),
        ({"featureClass": {"glcm": ["Homogeneity1"]}}, "Homogeneity1"),
        ({"featureClass": {"GLCM": None}}, "'glcm'"),
        (["not", "a", "mapping"], "not a PyRadiomics parameter file"),
    ],
)
def test_what_a_parameter_file_cannot_have_is_refused_by_name(parameters, message):
    with pytest.raises(InputError, match=message):
        from_parameters(parameters)


@pytest.mark.parametrize("line", ["\tlabel: 1", "  binWidth: 6"])
def test_broken_yaml_names_its_line(tmp_path, line):
    (tmp_path / "Params.yaml").write_text(f"setting:\n  binWidth: 5\n{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match="line 3"):
        from_parameter_file(tmp_path / "Params.yaml")


def test_a_parameter_file_gives_its_own_column_names_for_volumes_and_pictures():
    parameters = {
        "imageType": {"LoG": {"sigma": [1, 2.0]}, "Wavelet": {}},
        "featureClass": {"firstorder": ["Mean"], "shape": ["Sphericity"], "shape2D": ["Perimeter"]},
    }
    changes = from_parameters(parameters).model_dump()
    logs = ["log-sigma-1-mm-3D_firstorder_Mean", "log-sigma-2-0-mm-3D_firstorder_Mean"]
    volume, picture = (list(measure(*head(shape), **changes)[0]) for shape in [(22, 46, 50), (1, 46, 50)])
    assert volume[:4] == ["original_shape_Sphericity", *logs, "wavelet-LLH_firstorder_Mean"]
    bands = [f"wavelet-{band}_firstorder_Mean" for band in ("LH", "HL", "HH", "LL")]
    assert picture == ["original_shape2D_Perimeter", *logs, *bands]


def test_the_manual_lists_every_feature_with_its_code():
    lines = (Path(__file__).parents[2] / "docs" / "features.md").read_text(encoding="utf-8").splitlines()
    for feature in all_features():
        assert any(f"`{feature.key}`" in line and feature.ibsi_code in line for line in lines), feature.key


def test_pyradiomics_measures_shape_in_the_box_of_the_resegmented_region():
    data, region = head()
    data[:, :, 20:] = 5
    setting = {"resegmentRange": [100]}
    ours, _ = measure(data, region, **from_parameters({"setting": setting}).model_dump())
    assert ours["original_shape_VoxelVolume"] == region[:, :, :20].sum() < region.sum()


def test_measure_takes_the_label_and_spacing_that_its_settings_name(tmp_path):
    data, labels = np.arange(256.0).reshape(4, 8, 8), np.zeros((4, 8, 8), np.uint8)
    labels[:2, :2, :2], labels[1:4, 4:7, 4:7] = 1, 2
    file = tmp_path / "Params.yaml"
    file.write_text("setting: {label: 2}\nfeatureClass: {firstorder: [Mean]}", encoding="utf-8")
    assert ll.measure(data, labels, settings=file).item() == pytest.approx(data[labels == 2].mean())
    assert ll.measure(data, labels, settings=file, segment=1).item() == pytest.approx(
        data[labels == 1].mean()
    )
    with pytest.raises(InputError, match="no segment '2'"):
        ll.measure(data, labels * (labels == 1), settings=file)
    in_mm = ll.measure(data, labels, settings={"preset": "native", "table": {"spacing": 2, "segment": "2"}})
    assert in_mm["shape_voxel_volume"] == pytest.approx(27 * 8)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"binWidth": None, "binCount": 32}, {"binCount": 32}),
        ({"normalize": None, "force2D": None}, {}),
        ({"resegmentRange": [0, np.inf]}, {"resegmentRange": [0]}),
    ],
)
def test_blanks_and_open_ranges_mean_what_they_do_in_pyradiomics(written, meant):
    assert from_parameters({"setting": written}) == from_parameters({"setting": meant})


@pytest.mark.parametrize(
    "setting",
    [
        {"binCount": 10_000},
        {"binWidth": None},
        {"distances": [0]},
        {"resampledPixelSpacing": 2},
        {"resampledPixelSpacing": [-1, 1, 1]},
    ],
)
def test_a_bad_value_is_refused_under_the_name_that_the_file_gives_it(setting):
    with pytest.raises(InputError, match=rf"'setting\.{next(iter(setting))}'"):
        from_parameters({"setting": setting})


def test_a_spacing_of_two_numbers_is_told_what_to_write():
    with pytest.raises(InputError, match="one number, or three"):
        RadiomicsSettings.parse({"resampling": {"spacing": [1, 1]}})


def test_force2d_keeps_both_axes_of_a_picture_and_says_that_pyradiomics_does_not(tmp_path):
    data, region = np.random.default_rng(0).integers(0, 255, (12, 12)), np.pad(np.ones((8, 8), bool), 2)
    file, rows = tmp_path / "Params.yaml", []
    for switch in ("true", "false"):
        file.write_text(f"setting: {{force2D: {switch}}}", encoding="utf-8")
        rows.append(ll.measure(data, region, settings=file))
    assert rows[0].to_dict() == pytest.approx(rows[1].to_dict())
    warned = ["force2d-on-pictures" in {finding.kind for finding in row.attrs["findings"]} for row in rows]
    assert warned == [True, False]


def test_one_slice_of_a_scan_is_a_volume_to_a_parameter_file(tmp_path):
    data, region = np.random.default_rng(0).normal(99, 30, (1, 12, 12)), np.zeros((1, 12, 12), bool)
    region[:, 2:10, 2:10] = True
    file = tmp_path / "Params.yaml"
    file.write_text("imageType: {Original: {}, Wavelet: {}, LoG: {sigma: [1]}}", encoding="utf-8")
    row = ll.measure(data, region, settings=file, spacing=(0.5, 0.5, 6))
    assert np.isnan(row["log-sigma-1-mm-3D_firstorder_Mean"])
    assert row["original_shape_VoxelVolume"] == pytest.approx(64 * 1.5)
    assert row["original_firstorder_TotalEnergy"] == pytest.approx(1.5 * (data[region] ** 2).sum())
    assert row["wavelet-LLL_firstorder_Mean"] == pytest.approx(2**1.5 * data[region].mean(), rel=0.1)


@pytest.mark.parametrize("kind", ["gradient", "recursive_log", "lbp_3d"])
def test_a_filter_that_cannot_work_by_slice_says_so(kind):
    with pytest.raises(InputError, match="by_slice"):
        settings_like(filters=[{"kind": kind, "by_slice": True} | ({"sigma": 2} if "log" in kind else {})])


def test_a_sigma_names_its_image_as_it_was_written_whatever_came_before():
    found = [
        columns_for(settings_like(filters=[{"kind": "recursive_log", "sigma": s}])).images[1]
        for s in (2, 2.0)
    ]
    assert found == ["log-sigma-2-mm-3D", "log-sigma-2-0-mm-3D"]
