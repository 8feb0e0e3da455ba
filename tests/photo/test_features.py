import numpy as np
import pandas as pd
import pytest
from skimage.color import rgb2lab
from sklearn.base import clone
from support.photos import BROWN, SKIN, as_image, as_mask, blob, by_name, fill, lesion_mask, paint, radii

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid, Mask
from lesionlab.features.colour import measure_colour
from lesionlab.features.outline import OutlineSettings, measure_outline
from lesionlab.features.photo_names import describe
from lesionlab.features.photo_scale import PictureScale, common_scale, rescale
from lesionlab.models.outline import OutlineAligner

DISC = radii((240, 320)) < 0.4


def outline(region, settings=None):
    return by_name(measure_outline(as_mask(region), settings))


def colour(rgb, region):
    return by_name(measure_colour(as_image(rgb), as_mask(region)))


def outline_table(count, settings=None):
    rows = [outline(lesion_mask(seed), settings) for seed in range(count)]
    return pd.DataFrame(rows, index=[f"c{seed}" for seed in range(count)])


def test_a_drawn_disc_matches_a_circle():
    found = outline(DISC)
    expected = {"outline_area": np.pi * 64**2, "outline_perimeter": 128 * np.pi, "pose_x": 160, "pose_y": 120}
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=0.005)


def test_the_outline_of_a_scan_is_in_mm_however_it_is_stored():
    volume = np.zeros((5, 240, 320), bool)
    volume[1], volume[3] = lesion_mask(1, radius=0.1), lesion_mask(2)
    grid = Grid.regular(volume.shape, (3.0, 0.5, 0.8))
    expected = by_name(measure_outline(Mask(volume, grid))).filter(regex="^(?!outline_raw)")
    assert expected["outline_area"] == pytest.approx(volume[3].sum() * 0.4, rel=0.002)
    affine = grid.affine @ np.array([[0, 0, 1, 0], [0, -1, 0, 239], [1, 0, 0, 0], [0, 0, 0, 1]])
    stored = Mask(np.ascontiguousarray(volume[:, ::-1].T), Grid((320, 240, 5), affine))
    found = by_name(measure_outline(stored))
    np.testing.assert_allclose(found[expected.index], expected, rtol=1e-3, atol=0.02)
    both = pd.DataFrame([by_name(measure_outline(Mask(volume, grid))), found], index=["a", "b"])
    assert OutlineAligner("a").fit_transform(both)["outline_template_distance"].max() < 1e-9


def test_one_slice_drawn_in_another_plane_is_found():
    volume = np.zeros((240, 4, 320), bool)
    volume[:, 2] = DISC
    found = by_name(measure_outline(Mask(volume, Grid.regular(volume.shape, (1.0, 5.0, 1.0)))))
    assert found["outline_area"] == pytest.approx(DISC.sum(), rel=0.002)


def test_cut_off_and_broken_lesions_are_flagged():
    assert not measure_outline(as_mask(DISC)).findings
    broken = DISC[:, 160:].copy()
    broken[10:20, 100:110] = True
    found = measure_outline(as_mask(broken))
    assert [finding.kind for finding in found.findings] == ["cut-off", "outline-pieces"]
    assert by_name(found)["outline_area"] == pytest.approx(DISC[:, 160:].sum(), rel=0.002)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("box", [np.s_[7, 9], np.s_[0, 0], np.s_[40, 50], np.s_[5, 2:40], np.s_[3:5, 3:5]])
def test_tiny_masks_give_the_same_finite_columns(box):
    region = np.zeros((41, 51), bool)
    region[box] = True
    flat = np.full((41, 51, 3), SKIN, np.uint8)
    for found, usual in ((outline(region), outline(DISC)), (colour(flat, region), colour(paint(DISC), DISC))):
        assert found.index.equals(usual.index)
        assert np.isfinite(found[~found.index.str.contains("skin")]).all()


@pytest.mark.filterwarnings("error")
def test_with_no_skin_in_view_only_comparisons_with_it_are_empty():
    whole = np.ones((60, 80), bool)
    found = measure_colour(as_image(paint(whole)), as_mask(whole))
    assert [finding.kind for finding in found.findings] == ["no-skin"]
    assert np.array_equal(np.isnan(found.values), ["skin" in name for name in found.names])


def test_zone_colours_match_an_independent_conversion():
    rgb = paint(DISC)
    rgb[radii(DISC.shape) < 0.28] = (60, 70, 110)
    rgb[radii(DISC.shape) > 0.52] = 0  # a lens's frame is no skin
    found = colour(rgb, DISC)
    for zone, shade in (("core", (60, 70, 110)), ("border", BROWN), ("skin", SKIN)):
        measured = [found[f"colour_{zone}_{channel}_p50"] for channel in "lab"]
        np.testing.assert_allclose(measured, rgb2lab(np.uint8(shade)), atol=0.7)


def test_a_two_coloured_lesion_is_asymmetric_and_variegated():
    region = fill(160 + 120j + 90 * blob(0, 0).real + 50j * blob(0, 0).imag, (240, 320))
    rgb = paint(region)
    plain = colour(rgb, region)
    rgb[region & (np.arange(320) > 160)] = (60, 70, 110)
    found = colour(rgb, region)
    assert found["colour_asymmetry_short_b"] > 10 * found["colour_asymmetry_long_b"]
    assert found["colour_variegation_axis1"] > 10 * plain["colour_variegation_axis1"]


def test_a_colour_curve_finds_the_planted_harmonic():
    from skimage.color import lab2rgb

    rows, columns = np.indices(DISC.shape)
    lightness = 55 + 10 * np.cos(3 * np.arctan2(rows - 120, columns - 160))
    rgb = np.rint(255 * lab2rgb(np.dstack([lightness, 0 * rows + 10, 0 * rows + 15]))).astype(np.uint8)
    found = colour(rgb, DISC)
    assert found["colour_curve_inner_l_mean"] == pytest.approx(55, abs=0.3)
    assert 10 ** found["colour_curve_inner_l_2_4"] == pytest.approx(10**2 / 2, rel=0.03)
    assert 10 ** found["colour_curve_inner_l_5_16"] < 0.1


def test_texture_peaks_at_the_scale_of_the_pattern_and_tells_its_direction():
    def striped(period):
        waves = 25 * np.sin(2 * np.pi * np.arange(320) / period)[:, None]
        return colour((paint(DISC) + waves).astype(np.uint8), DISC)

    fine, coarse = striped(4), striped(32)
    assert fine.filter(regex="texture_.*_l_spread").idxmax() == "colour_texture_1_l_spread"
    assert coarse.filter(regex="texture_.*_l_spread").idxmax() == "colour_texture_8_l_spread"
    assert (
        coarse["colour_texture_1_parallel"]
        > 0.7
        > 0.2
        > colour(paint(DISC), DISC)["colour_texture_1_parallel"]
    )


def test_every_column_has_a_plain_name():
    table = outline_table(3)
    aligned = [name for paper in (True, False) for name in OutlineAligner(paper=paper).fit_transform(table)]
    assert [name for name in [*table, *aligned, *colour(paint(DISC), DISC).index] if not describe(name)] == []
    assert describe("colour_core_a_p90") == "redness in the core, 90th percentile"
    assert describe("glcm_contrast") is None


def test_the_common_scale_is_the_median_in_mm_or_pixels():
    pixels = [Grid.regular((1, 450, 600)), Grid.regular((1, 600, 450)), Grid.regular((1, 900, 1200))]
    assert common_scale(pixels) == PictureScale(longer_side=600)
    assert common_scale([Grid.regular((1, 6000, 8000))]) == PictureScale(longer_side=1024)
    fine = Grid.regular((1, 240, 320), (1.0, 0.05, 0.05))
    assert common_scale([fine]) == PictureScale(spacing=0.05)
    _, mask = rescale(None, Mask(DISC[None], fine), spacing=0.1)
    assert by_name(measure_outline(mask))["outline_area"] == pytest.approx(DISC.sum() * 0.05**2, rel=0.02)
    with pytest.raises(InputError, match="no pixel size"):
        rescale(None, as_mask(DISC), spacing=0.1)


def test_the_paper_has_206_inputs_and_aligns_to_its_template():
    table = outline_table(6, OutlineSettings(descriptors=False))
    aligner = OutlineAligner("c2", paper=True).fit(table)
    found = aligner.transform(table)
    assert found.shape == (6, 206) and list(found) == list(aligner.get_feature_names_out())
    assert found["outline_template_distance"].idxmin() == "c2"
    assert found.loc["c2", "outline_template_distance"] == pytest.approx(0, abs=1e-12)
    assert aligner.named_template_.all()
    assert not OutlineAligner("absent", paper=True).fit(table).named_template_.any()


def test_a_turned_mask_gets_the_same_aligned_features():
    aligner = OutlineAligner().fit(outline_table(12))
    region = lesion_mask(40)
    found = aligner.transform(pd.DataFrame([outline(region), outline(np.rot90(region))]))
    np.testing.assert_allclose(*found.filter(regex="mode|distance").to_numpy(), atol=1e-6)


def test_the_aligner_treats_rows_alone_and_sequences_apart():
    table = outline_table(8).add_prefix("t2_").join(outline_table(5).add_prefix("t1_")).assign(age=50.0)
    aligner = clone(OutlineAligner()).fit(table)
    found = aligner.transform(table)
    assert list(found["t1_outline_mode_1"].isna()) == [False] * 5 + [True] * 3
    assert found["t2_outline_mode_1"].notna().all() and "age" in found
    assert found.filter(like="raw").empty
    pd.testing.assert_frame_equal(aligner.transform(table[6:7]), found[6:7])
    with pytest.raises(InputError, match="t2_outline_raw_x_sin7"):
        aligner.fit(table.drop(columns="t2_outline_raw_x_sin7"))
