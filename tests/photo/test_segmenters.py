import cv2
import numpy as np
import pandas as pd
import pytest
import skimage.data
from support.photos import SKIN, as_image, lesion_mask, paint, radii

from lesionlab.core.errors import InputError
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask
from lesionlab.segmentation.agreement import compare_masks
from lesionlab.segmentation.regions import dice
from lesionlab.segmentation.segmenter import load_segmenter

SHAPE = (450, 600)
TRUTH = lesion_mask(0, SHAPE)
NOTHING = np.zeros(SHAPE, bool)


def find(rgb, method="auto"):
    return load_segmenter(method)(as_image(rgb))


def hairy(rgb):
    for x in range(-200, 600, 55):
        cv2.line(rgb, (x, 0), (x + 260, 450), (40, 30, 25), 3)
    return rgb


def with_ruler(rgb):
    rgb[-50:] = 238
    rgb[-50:-20, ::15] = 0
    return rgb


def vignetted(rgb):
    return (rgb * (1 - 0.4 * radii(SHAPE) ** 2)[..., None]).astype(np.uint8)


def framed(shade):
    return lambda rgb: np.where(radii(SHAPE)[..., None] < 0.74, rgb, np.uint8(shade))


NUISANCES = {
    "none": lambda rgb: rgb,
    "hair": hairy,
    "ruler": with_ruler,
    "vignette": vignetted,
    "black frame": framed(0),
    "grey frame": framed(60),
    "white frame": framed(255),
    "ink dot": lambda rgb: cv2.circle(rgb, (520, 220), 45, (70, 40, 140), -1),
    "pen ring": lambda rgb: cv2.circle(rgb, (300, 225), 190, (25, 25, 30), 16),
}


@pytest.mark.parametrize("nuisance", NUISANCES)
def test_auto_finds_the_border_despite_a_nuisance(nuisance):
    assert dice(find(NUISANCES[nuisance](paint(TRUTH))).mask.data[0], TRUTH) > 0.97


@pytest.mark.parametrize("method", ["auto", "pca-otsu"])
@pytest.mark.parametrize("nuisance", NUISANCES)
def test_no_mask_is_invented_on_blank_skin(nuisance, method):
    with pytest.raises(InputError, match="No lesion was found"):
        find(NUISANCES[nuisance](paint(NOTHING)), method)


OTHER_PICTURES = {
    "black": lambda: paint(NOTHING, skin=(3, 2, 4)),
    "white": lambda: np.full((*SHAPE, 3), 255, np.uint8),
    "flat": lambda: np.full((*SHAPE, 3), SKIN, np.uint8),
    "noise": lambda: np.random.default_rng(0).integers(0, 256, (*SHAPE, 3), np.uint8),
    "ball on grass": lambda: paint(TRUTH, skin=(70, 160, 60)),
    "sliver": lambda: paint(TRUTH)[220:230],
    "astronaut": skimage.data.astronaut,
    "coffee": skimage.data.coffee,
    "cat": skimage.data.chelsea,
    "rocket": skimage.data.rocket,
}


@pytest.mark.parametrize("name", OTHER_PICTURES)
def test_a_picture_of_something_else_is_refused(name):
    with pytest.raises(InputError) as refusal:
        find(OTHER_PICTURES[name]())
    assert refusal.value.finding.kind == "no-lesion"


@pytest.mark.parametrize(
    ("colour", "skin"), [((205, 150, 125), SKIN), ((50, 32, 26), (110, 75, 55)), ((70, 80, 130), SKIN)]
)
def test_auto_finds_pale_dark_and_blue_lesions(colour, skin):
    assert dice(find(paint(TRUTH, colour, skin)).mask.data[0], TRUTH) > 0.96


@pytest.mark.parametrize("shape", [(64, 64), (700, 300), (1800, 2400)])
def test_the_border_is_placed_on_the_pictures_own_pixels(shape):
    truth = lesion_mask(4, shape, radius=0.3, roughness=0.1)
    assert compare_masks(find(paint(truth)).mask.data[0], truth).border_mean < 1.5


def test_a_lesion_at_the_edge_reaches_it_and_one_under_the_lens_is_flagged():
    truth = lesion_mask(0, SHAPE, radius=0.35, centre=(0.1, 0.5))
    found = find(paint(truth)).mask.data[0]
    assert dice(found, truth) > 0.97 and found[:, 0].any()
    under_lens = find(framed(0)(paint(lesion_mask(0, SHAPE, centre=(0.25, 0.5)))))
    assert [finding.kind for finding in under_lens.mask.findings] == ["cut-off"]


@pytest.mark.parametrize("method", ["auto", "pca-otsu"])
def test_a_second_piece_is_flagged(method):
    first, second = (lesion_mask(0, SHAPE, 0.14, (x, 0.5)) for x in (0.42, 0.75))
    found = find(paint(first | second), method)
    assert dice(found.mask.data[0], first) > 0.95
    assert [finding.kind for finding in found.mask.findings] == ["lesion-pieces"]


def test_a_hazy_border_lowers_the_confidence():
    hazy = cv2.GaussianBlur(paint(TRUTH), (0, 0), 35)
    assert find(hazy).confidence < find(paint(TRUTH)).confidence - 0.1


def test_the_papers_pipeline_removes_hair_and_only_hair():
    found = find(hairy(paint(TRUTH)), "pca-otsu")
    assert dice(found.mask.data[0], TRUTH) > 0.98
    assert np.abs(found.stages["Telea inpainting"] - paint(TRUTH).astype(int)).mean() < 2
    assert not find(paint(TRUTH), "pca-otsu").stages["Hair, by Otsu's threshold"].any()


def test_border_distance_between_concentric_discs():
    found = compare_masks(radii(SHAPE) < 100 / 300, radii(SHAPE) < 110 / 300)
    assert found.border_mean == pytest.approx(10, abs=0.4)
    assert found.dice == pytest.approx(2 * 100**2 / (100**2 + 110**2), abs=0.002)


@pytest.mark.parametrize(("method", "floor"), [("auto", 0.91), ("pca-otsu", 0.77)])
def test_dice_on_real_photographs(shared, method, floor):
    scores = []
    for name in pd.read_csv(shared / "ham10000/metadata.csv")["image_id"][::20]:
        image = read_image(shared / f"ham10000/images/{name}.jpg")
        drawn = read_mask(shared / f"ham10000/masks/{name}_segmentation.png", like=image)
        try:
            scores.append(dice(load_segmenter(method)(image).mask.data, drawn.data))
        except InputError:
            scores.append(0)
    assert np.mean(scores) > floor
