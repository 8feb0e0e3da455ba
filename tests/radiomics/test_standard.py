import numpy as np
import pytest
from scipy import ndimage
from support.radiomics import head, measure, settings_like

import lesionlab as ll
from lesionlab.core.errors import InputError
from lesionlab.core.images import Acquisition, Grid, Image, Mask
from lesionlab.features.radiomics.methods import methods
from lesionlab.features.radiomics.plan import needs_samples, resolve
from lesionlab.features.radiomics.presets import PRESETS
from lesionlab.imaging.itk import correct_bias
from lesionlab.io.write_images import write_image


def sample(data, region, spacing=(1, 1, 1), modality=""):
    grid = Grid.regular(region.shape, spacing)
    return Image(data, grid, Acquisition(modality)), Mask(region, grid)


@pytest.mark.parametrize(
    ("convert", "modality"),
    [
        (lambda data: data.round(), "mr"),
        (lambda data: data / data.max(), "mr"),
        (lambda data: (data - data.mean()) / data.std(), "mr"),
        (lambda data: np.where(data > 20, data - 260, -1000).round(), "ct"),
        (lambda data: (data / 300) ** 4, "pet"),
        (lambda data: data * 3e-6, "map"),
    ],
)
def test_the_modality_is_told_from_the_values_and_stated(convert, modality):
    data, region = head()
    settings, notes = resolve(PRESETS["standard"], [sample(convert(data), region)])
    assert settings.modality == modality
    assert settings.normalisation.method == ("body" if modality == "mr" else "none")
    assert not needs_samples(settings)
    assert "judging by their values" in notes[0].problem


def test_a_header_a_name_or_a_setting_outranks_the_values():
    data, region = head()
    assert resolve(PRESETS["standard"], [sample(data, region, modality="CT")])[0].modality == "ct"
    assert (
        resolve(PRESETS["standard"], [sample(data, region, modality="MR")], sequence="ADC")[0].modality
        == "map"
    )
    ours, _ = measure(data, region, "standard", modality="ct")
    assert ours["firstorder_mean"] == pytest.approx(data[region].mean())


def test_a_cohort_gets_its_median_spacing_and_thick_slices_keep_texture_in_plane():
    data, region = head()
    thick, _ = resolve(PRESETS["standard"], [sample(data, region, (5, side, side)) for side in (0.5, 0.7, 2)])
    assert (thick.resampling.spacing, thick.texture.aggregations) == ((0.7, 0.7, 5), ("2.5d",))
    thin, _ = resolve(PRESETS["standard"], [sample(data, region, (1.25, 0.8, 0.8))])
    assert (thin.resampling.spacing, thin.texture.aggregations) == ((0.8, 0.8, 0.8), ("3d",))


def test_fixed_settings_read_no_samples():
    assert resolve(PRESETS["parotid"], (1 / 0 for _ in "x")) == (PRESETS["parotid"], ())


def test_the_lesion_does_not_set_its_own_scale():
    data, region = head()
    before, after = (measure(data + step * region, region, "standard")[0] for step in (0, 5000))
    assert after["rim_shell2_mean"] == pytest.approx(before["rim_shell2_mean"])
    assert after["firstorder_variance"] == pytest.approx(before["firstorder_variance"])
    assert after["firstorder_mean"] > before["firstorder_mean"] + 10


def test_shells_hold_the_voxels_at_their_depths():
    data, region = head()
    ours, _ = measure(data, region, spacing=(1.5, 1, 1), rim={"depths": [2, 6]})
    distance = ndimage.distance_transform_edt(~region, (1.5, 1, 1))
    shell = (distance > 2) & (distance <= 6)
    assert ours["rim_shell2_contrast"] == pytest.approx(data[shell].mean() - data[region].mean())
    assert ours["rim_shell2_median"] == pytest.approx(np.median(data[shell]))
    slope = np.linalg.norm(np.gradient(np.pad(data, 1, "edge"), 1.5, 1, 1), axis=0)[1:-1, 1:-1, 1:-1]
    assert ours["rim_shell2_gradient_mean"] == pytest.approx(slope[shell].mean())


def test_a_cone_falls_straight_outward_and_a_ramp_is_lopsided():
    _, y, x = np.mgrid[0:1, -50:51, -50:51]
    radius = np.hypot(y, x)
    cone, _ = measure(-3 * radius, radius < 20, rim={"depths": [4, 12]})
    assert cone["rim_shell2_outward_gradient"] == pytest.approx(-3, rel=0.02)
    assert cone["rim_shell2_lopsidedness"] == pytest.approx(0, abs=1e-9)
    ramp, _ = measure(1.0 * x, radius < 20, rim={"depths": [4, 12]})
    assert ramp["rim_shell2_lopsidedness"] == pytest.approx(0.5**0.5, rel=0.02)
    assert ramp["rim_shell2_alignment"] == pytest.approx(0.5, rel=0.02)


def test_the_distance_from_the_surface_ignores_cavities_and_the_air_around():
    _, y, x = np.mgrid[0:1, -60:61, -60:61]
    data = 100.0 * (np.hypot(y, x) < 45) * (np.hypot(y - 12, x - 20) > 5)
    ours, _ = measure(data, np.hypot(y, x - 20) < 5, spacing=(1, 2, 2), rim={"surface": True})
    assert ours["rim_surface_distance_minimum"] == pytest.approx(2 * 20, abs=2.5)
    assert ours["rim_surface_distance_relative"] == pytest.approx(25 / 45, abs=0.02)


def test_a_photograph_is_measured_on_its_luminance_and_has_no_surface():
    data, region = head((1, 46, 50))
    grey = (data / 3).astype(np.uint8)
    ours, _ = measure(np.stack([grey, grey // 2, 0 * grey], axis=3), region, "standard", spacing=None)
    assert ours["firstorder_mean"] == pytest.approx((0.299 * grey + 0.587 * (grey // 2))[region].mean())
    assert not any("surface_distance" in name for name in ours)


@pytest.mark.parametrize("shape", [(12, 40, 40), (1, 90, 90)])
def test_n4_removes_most_of_a_smooth_bias(shape):
    data, region = head(shape)
    biased = data * np.exp(np.linspace(-0.4, 0.4, shape[2]))
    body = (data > 100) & ~region
    corrected = correct_bias(biased, (3, 1, 1))
    assert np.log(corrected / data)[body].std() < np.log(biased / data)[body].std() / 3
    assert measure(biased, region, spacing=(3, 1, 1), bias_correction=True)[0][
        "firstorder_mean"
    ] == pytest.approx(corrected[region].mean())


def test_a_filter_gives_the_same_on_its_crop_as_on_the_whole_image():
    data, region = head()
    filters = [{"kind": "mean", "width": 5}, {"kind": "laws", "kernels": "E3L3L3", "energy_distance": 2}]
    ours, _ = measure(data, region, filters=filters)
    assert ours["mean_5_firstorder_mean"] == pytest.approx(ndimage.uniform_filter(data, 5)[region].mean())
    kernel = np.einsum("z,y,x", [1, 2, 1], [1, 2, 1], [-1, 0, 1]).T / (6 * 2**0.5)
    energy = ndimage.uniform_filter(np.abs(ndimage.convolve(data, kernel)), 5)
    assert ours["laws_e3l3l3_energy2_firstorder_mean"] == pytest.approx(energy[region].mean())


@pytest.mark.parametrize("parameters", [None, "setting: {binCount: 8}"])
def test_a_cohort_with_no_usable_case_is_told_the_cause(tmp_path, parameters):
    grid, labels = Grid.regular((4, 8, 8), (1.0, 1.0, 1.0)), np.zeros((4, 8, 8), np.uint8)
    labels[:2, :2, :2], labels[1:4, 4:7, 4:7] = 1, 2
    write_image(np.arange(256.0).reshape(grid.shape), grid, tmp_path / "image.nrrd")
    write_image(labels, grid, tmp_path / "mask.nrrd")
    file = parameters and tmp_path / "Params.yaml"
    if file:
        file.write_text(parameters, encoding="utf-8")
    with pytest.raises(InputError, match="holds 2 segments"):
        ll.extract(image=tmp_path / "image.nrrd", mask=tmp_path / "mask.nrrd", settings=file, jobs=1)


def test_the_modality_is_found_even_where_the_normalisation_is_given():
    data, region = head()
    given = settings_like("standard", normalisation={"method": "none"})
    assert (
        resolve(given, [sample(np.where(data > 20, data - 260, -1000).round(), region)])[0].modality == "ct"
    )
    data, region = head((1, 46, 50))
    photograph = (data[..., None] * (0.4, 0.3, 0.2)).astype(np.uint8)
    assert not resolve(given, [sample(photograph, region)])[0].measures_surface


def test_axes_taken_as_stored_are_never_coarsened_within_the_slices():
    as_stored = settings_like("standard", orientation="file")
    assert resolve(as_stored, [sample(*head(), (0.5, 0.5, 5))])[0].resampling.spacing == (0.5, 0.5, 0.5)


def test_among_whole_lesions_one_in_a_single_slice_is_normalised_by_its_whole_scan():
    data, region = head()
    region[np.arange(len(region)) != 11] = False
    ours, _ = measure(data, region, normalisation={"method": "image"})
    assert ours["firstorder_mean"] == pytest.approx(
        (data[region].mean() - data.mean()) / data.std(), rel=1e-3
    )


def test_values_below_the_start_of_the_bins_are_named():
    data, region = head()
    assert "below-bins" not in measure(data, region, binning={"width": 25, "start": 0})[1]
    _, findings = measure(
        data, region, binning={"width": 1, "start": 0}, filters=[{"kind": "log", "sigma": 1}]
    )
    assert "log" in findings["below-bins"].problem and "original" not in findings["below-bins"].problem


def test_the_methods_tell_only_of_steps_that_ran():
    on_pictures = methods(PRESETS["parotid"], "pixel", is_flat=True)
    assert "resampled" not in on_pictures and "in 2D" in on_pictures and "slice" not in on_pictures
    assert "resampled to 1 × 1 mm" in methods(PRESETS["parotid"], "mm", is_flat=False)
    assert "to 2 × 2 mm, keeping the other axes" in methods(PRESETS["ibsi-b"], "mm", is_flat=False)
    plain = settings_like(families=["firstorder"], normalisation={"method": "image", "clip": 3, "scale": 100})
    text = methods(plain, "mm", is_flat=False)
    assert "Texture" not in text and "clipped at ±3, and multiplied by 100" in text
