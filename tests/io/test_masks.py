import itertools

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from PIL import Image as Pillow
from scipy import ndimage
from support.dicom import make_series, save_series
from support.files import ball, oblique_affine, save_nifti, save_picture, texture

from lesionlab.core.cohort import Case
from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid, Source
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask
from lesionlab.io.pairs import read_pair
from lesionlab.io.pieces import piece_sizes, take_piece

REGION, AFFINE = ball(), oblique_affine()
DISC = ball((1, 90, 120), (0, 40, 70), (1, 22, 31))[0]


@pytest.fixture
def image(tmp_path):
    return read_image(save_nifti(tmp_path / "image.nii", texture()))


def shifted(steps, scale=1.0):
    move = np.diag([*np.broadcast_to(scale, 3), 1.0])
    move[:3, 3] = steps
    return AFFINE @ move


def kinds(mask):
    return [finding.kind for finding in mask.findings]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("cropped", [False, True])
def test_any_flip_permutation_or_crop_is_the_same_region(tmp_path, image, order, cropped):
    region, affine = (REGION[1:7, 5:21, 2:], shifted((1, 5, 2))) if cropped else (REGION, AFFINE)
    for flips in itertools.product((1, -1), repeat=3):
        turn = np.column_stack([order, flips])
        turned = nibabel.orientations.apply_orientation(region, turn)
        path = save_nifti(
            tmp_path / "m.nii", turned, affine @ nibabel.orientations.inv_ornt_aff(turn, region.shape)
        )
        mask = read_mask(path, like=image)
        np.testing.assert_array_equal(mask.data, REGION)
        assert mask.grid is image.grid and not mask.findings


@pytest.mark.parametrize("factor", [2, 3])
def test_finer_grid_is_resampled_and_recorded(tmp_path, image, factor):
    fine = np.kron(REGION, np.ones((factor,) * 3)).astype(bool)
    mask = read_mask(
        save_nifti(tmp_path / "m.nii", fine, shifted((1 / factor - 1) / 2, 1 / factor)), like=image
    )
    np.testing.assert_array_equal(mask.data, REGION)
    assert kinds(mask) == ["mask-resampled"]


def test_half_voxel_shift_keeps_the_volume(tmp_path, image):
    mask = read_mask(save_nifti(tmp_path / "m.nii", REGION[:, :-1], shifted((0, 0.5, 0))), like=image)
    assert mask.data.sum() == pytest.approx(REGION.sum(), rel=0.02)


@pytest.mark.parametrize("axis", range(3))
def test_one_slice_in_any_plane_with_any_thickness(tmp_path, image, axis):
    index = (3, 13, 8)[axis]
    affine = shifted(np.eye(3)[axis] * index, 1 + np.eye(3)[axis] * 0.37)
    mask = read_mask(save_nifti(tmp_path / "m.nii", np.take(REGION, [index], axis), affine), like=image)
    np.testing.assert_array_equal(mask.data, REGION & (np.indices(REGION.shape)[axis] == index))


@pytest.mark.parametrize(
    ("region", "affine", "message"),
    [
        (REGION, shifted((0, 5, 0)), "4 mm away"),
        (REGION, shifted((0, 0.5, 0)), "0.4 mm away"),
        (REGION, shifted((0, 0, 0), 1.1), "mm away"),
        (REGION, Grid.regular(REGION.shape, (1, 1, 1)).affine, "mm away"),
        (REGION[1:], shifted((101, 0, 0)), r"100% of it is outside the image, by up to 294\.0 mm"),
        (REGION[1:], shifted((1, 10.3, 0)), "elsewhere in space"),
    ],
)
def test_mask_elsewhere_is_refused_with_the_offset(tmp_path, image, region, affine, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_mask(save_nifti(tmp_path / "m.nii", region, affine), like=image)
    assert refusal.value.finding.file.endswith("m.nii")


def test_shared_mask_crosses_to_a_sequence_of_the_same_size(tmp_path):
    images = {
        "t1": save_nifti(tmp_path / "t1.nii", texture()),
        "t2": save_nifti(tmp_path / "t2.nii", texture(), shifted((0, 2, 0))),
    }
    mask = Source(save_nifti(tmp_path / "m.nii", REGION))
    case = Case("a", {name: Source(path) for name, path in images.items()}, dict.fromkeys(images, mask))
    np.testing.assert_array_equal(read_pair(case, "t2")[1].data, np.roll(REGION, -2, axis=1))


def test_mask_drawn_on_a_picture_in_itk(tmp_path):
    picture = read_image(
        save_picture(tmp_path / "a.png", texture((1, 90, 120))[0].astype(np.uint8)), spacing=0.1
    )
    for name in ("m.nii.gz", "m.nrrd"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(DISC.astype(np.uint8)), tmp_path / name)
        np.testing.assert_array_equal(read_mask(tmp_path / name, like=picture).data[0], DISC)
    with pytest.raises(InputError, match="60 x 45 pixels, but the image is 120 x 90"):
        read_mask(save_picture(tmp_path / "small.png", DISC[::2, ::2]), like=picture)


@pytest.mark.parametrize(
    ("outside", "inside"),
    [(0, 255), (0, 7), (0.0, 0.5), (np.nan, 1.0), (-1.0, 1.0), (1, 2), (0, -1), (-1000, 0)],
)
def test_two_values_are_a_binary_mask(tmp_path, image, outside, inside):
    path = save_nifti(tmp_path / "m.nii", np.where(REGION, inside, outside))
    np.testing.assert_array_equal(read_mask(path, like=image).data, REGION)


def palette_picture(path):
    picture = Pillow.fromarray((~DISC).astype(np.uint8))
    picture.putpalette([255, 255, 255, 0, 0, 0])
    picture.save(path)
    return path


def painted(colour, background):
    return np.where(DISC[..., None], np.uint8(colour), np.uint8(background))


PICTURES = {
    "palette with white first": lambda folder: palette_picture(folder / "m.png"),
    "red on black": lambda folder: save_picture(folder / "m.png", painted((200, 0, 0), (0, 0, 0))),
    "red on white": lambda folder: save_picture(folder / "m.png", painted((200, 0, 0), (255, 255, 255))),
    "black on a clear layer": lambda folder: save_picture(
        folder / "m.png", painted((0, 0, 0, 255), (0, 0, 0, 0))
    ),
    "jpeg": lambda folder: save_picture(folder / "m.jpg", DISC, quality=75),
    "poor jpeg": lambda folder: save_picture(folder / "m.jpg", DISC, quality=25),
    "red jpeg": lambda folder: save_picture(folder / "m.jpg", painted((255, 0, 0), (0, 0, 0)), quality=90),
    "smoothed": lambda folder: save_picture(
        folder / "m.png", ndimage.gaussian_filter(DISC * np.uint8(255), 2)
    ),
    "probabilities": lambda folder: save_picture(
        folder / "m.tif", ndimage.gaussian_filter(np.float32(DISC), 1)
    ),
}


@pytest.mark.parametrize("name", PICTURES)
def test_pictures_as_people_save_masks(tmp_path, name):
    found = read_mask(PICTURES[name](tmp_path)).data[0]
    assert (found != DISC).sum() <= (
        0.02 * DISC.sum() if "jpeg" in name or name in ("smoothed", "probabilities") else 0
    )


@pytest.mark.parametrize("lesion", [DISC, DISC[25:]])
def test_black_lesion_on_white_is_not_measured_as_its_surroundings(tmp_path, lesion):
    path = save_picture(tmp_path / "m.png", ~lesion)
    with pytest.raises(InputError, match="'black', 255 'white'"):
        read_mask(path)
    np.testing.assert_array_equal(read_mask(path, segment="black").data[0], lesion)


def test_several_labels_are_listed_and_chosen(tmp_path, image):
    labels = np.zeros(REGION.shape, np.uint8)
    labels[REGION], labels[3, 12:15, 7:9], labels[0, :2, :2] = 1, 2, 4
    path = save_nifti(tmp_path / "m.nii", labels)
    with pytest.raises(InputError, match="3 segments: 1, 2, 4"):
        read_mask(path, like=image)
    for choice, values in (
        (2, [2]),
        ("1+4", [1, 4]),
        ("union", [1, 2, 4]),
        ("union:largest", [1, 2]),
        ("3|4", [4]),
    ):
        np.testing.assert_array_equal(
            read_mask(path, like=image, segment=choice).data, np.isin(labels, values)
        )
    with pytest.raises(InputError, match="no segment '3'"):
        read_mask(path, like=image, segment=3)


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
def test_ring_of_a_second_label_is_no_soft_edge(tmp_path, name):
    labels = np.where(ndimage.binary_erosion(DISC, iterations=7), 255, DISC * 128).astype(np.uint8)
    with pytest.raises(InputError):
        read_mask(save_picture(tmp_path / name, labels))


def test_separate_pieces_are_reported_and_offered(tmp_path, image):
    both = REGION.copy()
    both[7, :2, :3] = True
    path = save_nifti(tmp_path / "m.nii", both)
    mask = read_mask(path, like=image)
    assert kinds(mask) == ["mask-pieces"] and mask.data.sum() == REGION.sum() + 6
    np.testing.assert_array_equal(read_mask(path, like=image, segment="largest").data, REGION)


@pytest.mark.parametrize("seed", range(20))
def test_pieces_agree_with_scipy(seed):
    generator = np.random.default_rng(seed)
    region = generator.random(generator.integers((1, 1, 9), 14)) < generator.uniform(0.15, 0.5)
    labels, _ = ndimage.label(region, np.ones((3, 3, 3)))
    sizes = sorted(np.bincount(labels[region])[1:], reverse=True)
    assert piece_sizes(region) == sizes
    last = take_piece(region, Grid.regular(region.shape), len(sizes) - 1)
    assert last.sum() == sizes[-1] and len(np.unique(labels[last])) == 1


def hot_spot():
    body = ndimage.gaussian_filter(
        ball((20, 60, 60), (10, 30, 30), (30, 25, 25)) * np.random.default_rng(0).uniform(0, 1, (20, 60, 60)),
        1,
    )
    return body + 20 * ndimage.gaussian_filter(ball((20, 60, 60), (10, 30, 20), (4, 5, 5)) * 1.0, 1)


@pytest.mark.parametrize(
    "values", [texture(), texture() * REGION, texture() / 900, texture() - 1000, hot_spot()]
)
def test_image_passed_as_the_mask(tmp_path, values):
    with pytest.raises(InputError, match="looks like an image"):
        read_mask(save_nifti(tmp_path / "m.nii", values))


def test_no_real_image_passes_for_a_mask(shared):
    images = [
        *sorted((shared / "brain-mri/images").iterdir())[::60],
        *sorted((shared / "ham10000/images").iterdir())[::500],
    ]
    for path in [*images, shared / "pyradiomics/brain1_image.nrrd"]:
        with pytest.raises(InputError, match="looks like an image"):
            read_mask(path)


def test_empty_mask(tmp_path, image):
    for source in (save_nifti(tmp_path / "m.nii", REGION & False), REGION & False):
        with pytest.raises(InputError) as refusal:
            read_mask(source, like=image)
        assert refusal.value.finding.kind == "empty-mask"


def test_arrays_take_the_images_grid(image):
    assert read_mask(REGION.astype(np.uint8), like=image).grid is image.grid
    with pytest.raises(InputError, match="shaped"):
        read_mask(REGION.T, like=image)


def test_picture_mask_fits_a_dicom_slice_but_not_a_slice_with_turned_axes(tmp_path):
    mask = save_picture(tmp_path / "m.png", REGION[3])
    sagittal = oblique_affine(angles=(0, 1.5, 0))
    dicom = read_image(save_series(tmp_path / "dicom", make_series(texture()[:1], sagittal)))
    np.testing.assert_array_equal(read_mask(mask, like=dicom).data[0], REGION[3])
    with pytest.raises(InputError, match="cannot be matched"):
        read_mask(mask, like=read_image(save_nifti(tmp_path / "a.nii", texture()[:1], sagittal)))


def test_cropped_slicer_segmentation_with_overlap_and_an_accent(tmp_path, image):
    layers = np.stack([REGION, np.roll(REGION, 2, axis=2)])[:, 1:].astype(np.uint8)
    affine = shifted((1, 0, 0))
    header = {
        "space": "LPS",
        "space directions": np.vstack([[np.nan] * 3, affine[:3, 2::-1].T]),
        "space origin": affine[:3, 3],
    }
    for index, name in enumerate(("core", "NAME")):
        header |= {
            f"Segment{index}_Name": name,
            f"Segment{index}_Layer": index,
            f"Segment{index}_LabelValue": 1,
        }
    path = tmp_path / "a.seg.nrrd"
    nrrd.write(str(path), np.moveaxis(layers.T, -1, 0), header)
    path.write_bytes(path.read_bytes().replace(b"NAME", "Läsion".encode(), 1))
    np.testing.assert_array_equal(read_mask(path, like=image, segment="core").data, REGION)
    for choice in ("Läsion", 2):
        np.testing.assert_array_equal(
            read_mask(path, like=image, segment=choice).data, np.roll(REGION, 2, axis=2)
        )


def ragged(seed):
    """A small blob with spurs and specks, as hand-drawn masks have."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(120, 120)), 3)
    return (ball((1, 120, 120), (0, 60, 60), (1, 28, 20))[0] & (noise > -0.05)).astype(np.uint8) * 255


@pytest.mark.parametrize("method", ["LANCZOS", "BICUBIC", "BILINEAR"])
@pytest.mark.parametrize("side", [40, 52, 200, 360])
@pytest.mark.parametrize("seed", range(3))
def test_resized_mask_is_binary(tmp_path, method, side, seed):
    resized = np.array(Pillow.fromarray(ragged(seed)).resize((side, side), Pillow.Resampling[method]))
    found = read_mask(save_picture(tmp_path / "m.png", resized)).data[0]
    assert found[resized > 135].all() and not found[resized < 115].any()


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("zoom", [0.6, 1.5, (3, 1, 1), (3, 0.7, 0.7)])
def test_mask_interpolated_between_slices_is_binary(tmp_path, order, zoom):
    shares = ndimage.zoom(ball((14, 40, 40), (7, 20, 20)) * 1.0, zoom, order=order)
    found = read_mask(save_nifti(tmp_path / "m.nii", shares)).data
    assert found[shares > 0.56].all() and not found[shares < 0.44].any()


def test_a_few_bright_labels_are_not_merged_as_a_soft_mask(tmp_path):
    labels = np.zeros((40, 40), np.uint8)
    labels[10:30, 10:30] = np.repeat([225, 235, 245, 255], 5)
    with pytest.raises(InputError, match="4 segments"):
        read_mask(save_picture(tmp_path / "m.png", labels))


def test_labels_blurred_by_niftis_scaling_keep_their_numbers(tmp_path):
    labels = REGION * 1.0
    labels[3, 12:15, 7:9], labels[0, :2, :2] = 3, 4
    nibabel.save(nibabel.Nifti1Image(labels.T, np.eye(4), dtype=np.uint8), tmp_path / "m.nii")
    np.testing.assert_array_equal(read_mask(tmp_path / "m.nii", segment=3).data, labels == 3)
