import copy
import shutil

import numpy as np
import pytest
from pydicom import uid
from support.dicom import item, make_rtstruct, make_seg, make_series, save, save_series, square
from support.files import ball, oblique_affine, save_nifti, save_picture, texture

from lesionlab.core.cohort import Case
from lesionlab.core.errors import InputError
from lesionlab.core.images import Source
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask
from lesionlab.io.pairs import read_pair

VALUES = texture()


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_order_strays_and_copies_change_nothing(tmp_path, syntax):
    slices = make_series(VALUES, InstanceNumber=lambda index: index * 5 % 8)
    save_series(tmp_path, [slices[index] for index in (5, 0, 7, 2, 2, 1, 6, 3, 4)], syntax=syntax)
    save(slices[3], tmp_path / "copy" / "again.dcm")
    (tmp_path / "notes.txt").write_text("scanned on Monday", encoding="utf-8")
    (tmp_path / "._IM0001").write_bytes(b"\0\5\26\7")
    image = read_image(tmp_path)
    np.testing.assert_array_equal(image.data, VALUES)
    np.testing.assert_allclose(image.grid.affine, oblique_affine(), atol=1e-5)
    assert image.findings == ()


@pytest.mark.parametrize(
    ("kept", "message"),
    [
        ([0, 1, 2, 4, 5], "gap of 6 mm.*a slice is missing"),
        ([0, 1, 5, 6], "3 slices are missing"),
        ([0, 2], "a slice is missing"),
        ([0, 2, 4, 6], "a slice is missing"),
    ],
)
def test_missing_slice_is_named(tmp_path, kept, message):
    slices = make_series(VALUES)
    with pytest.raises(InputError, match=message):
        read_image(save_series(tmp_path, [slices[index] for index in kept]))


@pytest.mark.parametrize("length", [140, 500, -10])
def test_truncated_last_slice_is_not_dropped_in_silence(tmp_path, length):
    last = save_series(tmp_path, make_series(VALUES)) / "IM0007"
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(InputError, match="cut short") as refusal:
        read_image(tmp_path)
    assert refusal.value.finding.file == str(last)


def test_rounded_positions_are_no_gap(tmp_path):
    affine = oblique_affine((0.625, 1, 1), angles=(0, 0, 0))
    slices = make_series(VALUES, affine, ImagePositionPatient=lambda index: [0, 0, round(index * 0.625, 1)])
    assert read_image(save_series(tmp_path, slices)).grid.spacing[0] == pytest.approx(0.625, abs=0.01)


def test_tilted_gantry_keeps_every_slice_in_its_place(tmp_path):
    affine = oblique_affine(angles=(0, 0, 0))
    affine[1, 0] = 1.0
    image = read_image(save_series(tmp_path, make_series(VALUES, affine)))
    np.testing.assert_allclose(image.grid.affine, affine, atol=1e-6)
    assert [finding.kind for finding in image.findings] == ["gantry-tilt"]


def test_planning_picture_in_the_series_is_passed_over(tmp_path):
    slices = make_series(VALUES)
    scout = make_series(
        VALUES[:1], oblique_affine(angles=(0, 1.5, 0)), SeriesInstanceUID=slices[0].SeriesInstanceUID
    )
    np.testing.assert_array_equal(read_image(save_series(tmp_path, scout + slices)).data, VALUES)


@pytest.fixture
def two_series(tmp_path):
    plain = make_series(VALUES, SeriesDescription="T1 TSE", SeriesNumber=3)
    post = make_series(VALUES + 1, SeriesDescription="T1 TSE post", SeriesNumber=7)
    save_series(tmp_path, plain + post)
    return plain, post


def test_several_series_are_listed_and_chosen(tmp_path, two_series):
    with pytest.raises(InputError, match=r"2 series: 3 'T1 TSE' \(MR, 8 images\); 7 'T1 TSE post'"):
        read_image(tmp_path)
    for choice, offset in (("t1  tse", 0), ("7", 1), ("*post", 1), (("ax t1", "T1 TSE"), 0)):
        np.testing.assert_array_equal(read_image(tmp_path, series=choice).data, VALUES + offset)
    with pytest.raises(InputError, match="no series 'T1'"):
        read_image(tmp_path, series="T1")


def test_mask_chooses_the_series_that_it_refers_to(tmp_path, two_series):
    save(make_rtstruct(two_series[1], {"GTV": [square(2, 4, 5, 6)]}), tmp_path / "RS")
    image, mask = read_pair(Case("a", {"": Source(tmp_path)}, {"": Source(tmp_path)}))
    np.testing.assert_array_equal(image.data, VALUES + 1)
    assert mask.data.sum() == mask.data[2, 4:10, 5:11].sum() == 36


@pytest.mark.parametrize(
    ("element", "listed"),
    [
        ("EchoTime", "1: TE 10 ms; 2: TE 20 ms"),
        ("DiffusionBValue", "1: b 10; 2: b 20"),
        ("AcquisitionNumber", "2 volumes"),
        ("WindowWidth", "2 volumes"),
    ],
)
def test_echoes_b_values_and_repeats_are_volumes(tmp_path, element, listed):
    first = make_series(VALUES, InstanceNumber=lambda index: 2 * index + 1, **{element: 10})
    second = make_series(
        VALUES + 1,
        SeriesInstanceUID=first[0].SeriesInstanceUID,
        InstanceNumber=lambda index: 2 * index + 2,
        **{element: 20},
    )
    save_series(tmp_path, second + first)
    with pytest.raises(InputError, match=listed):
        read_image(tmp_path)
    np.testing.assert_array_equal(read_image(tmp_path, volume=2).data, VALUES + 1)
    (tmp_path / "IM0007").unlink()
    with pytest.raises(InputError, match="missing"):
        read_image(tmp_path, volume=2)


@pytest.mark.parametrize("compress", [False, True])
def test_slope_that_differs_by_slice(tmp_path, compress):
    slices = make_series(
        VALUES, RescaleSlope=lambda index: 0.5 + index, RescaleIntercept=lambda index: -index
    )
    save_series(tmp_path, slices)
    for dataset in slices if compress else ():
        dataset.compress(uid.RLELossless)
    index = np.arange(8)[:, None, None]
    np.testing.assert_array_equal(
        read_image(save_series(tmp_path, slices)).data, VALUES * (0.5 + index) - index
    )


def test_unused_bits_are_not_values(tmp_path):
    signed = VALUES - 500
    stored = (signed & 0x0FFF) | 0x4000
    slices = make_series(
        stored.astype(np.int16), BitsStored=12, HighBit=11, RescaleSlope=1, RescaleIntercept=-1024
    )
    np.testing.assert_array_equal(read_image(save_series(tmp_path, slices)).data, signed - 1024)


def test_high_unsigned_values_do_not_wrap(tmp_path):
    stored = VALUES.astype(np.uint16) + 64000
    slices = make_series(stored, RescaleSlope=1, RescaleIntercept=-1024)
    np.testing.assert_array_equal(read_image(save_series(tmp_path, slices)).data, stored.astype(int) - 1024)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_philips_private_scale_slope(tmp_path, syntax):
    slices = make_series(VALUES, Manufacturer="Philips", RescaleSlope=2, RescaleIntercept=-6)
    for dataset in slices:
        dataset.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", 0.25)
    np.testing.assert_array_equal(
        read_image(save_series(tmp_path, slices, syntax=syntax)).data, (VALUES * 2 - 6) / 0.5
    )


def pet(injected="090000", **changes):
    drug = item(RadionuclideTotalDose=3.5e8, RadionuclideHalfLife=3600, RadiopharmaceuticalStartTime=injected)
    usual = {
        "Modality": "PT",
        "Units": "BQML",
        "DecayCorrection": "START",
        "PatientWeight": 70,
        "RescaleSlope": 2.5,
    }
    times = {"SeriesTime": "100000", "AcquisitionTime": lambda index: f"10{index // 4 * 3:02}00"}
    return make_series(VALUES, RadiopharmaceuticalInformationSequence=[drug], **usual | times | changes)


@pytest.mark.parametrize(
    ("changes", "dose_left"),
    [
        ({}, 0.5),
        ({"DecayCorrection": "ADMIN"}, 1.0),
        ({"SeriesTime": "150000"}, 0.5),
        ({"SeriesTime": "150000", "FrameReferenceTime": lambda index: index // 4 * 180_000}, 0.5),
        ({"injected": "233000", "SeriesTime": "003000", "AcquisitionTime": "003000"}, 0.5),
        ({"PatientWeight": 70_000}, 0.5),
        ({"DecayCorrection": "NONE", "AcquisitionTime": "110000"}, 0.25),
    ],
)
def test_pet_is_suv_by_body_weight(tmp_path, changes, dose_left):
    image = read_image(save_series(tmp_path, pet(**changes)))
    np.testing.assert_allclose(image.data, VALUES * 2.5 * 70_000 / (3.5e8 * dose_left))


def test_pet_without_a_weight_is_refused(tmp_path):
    with pytest.raises(InputError, match="lacks the patient's weight"):
        read_image(save_series(tmp_path, pet(PatientWeight=None)))


def test_colour_photograph_and_its_png_mask(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (24, 20, 3), dtype=np.uint8)
    photo = item(SOPClassUID=uid.VLPhotographicImageStorage, Modality="XC")
    photo.set_pixel_data(colours, "RGB", 8)
    image = read_image(save(photo, tmp_path / "photo.dcm"))
    np.testing.assert_array_equal(image.data[0], colours)
    assert image.grid.unit == "pixel"
    mask = read_mask(save_picture(tmp_path / "mask.png", ball()[3]), like=image)
    np.testing.assert_array_equal(mask.data[0], ball()[3])


def test_acquisition_comes_from_the_header_without_the_patient(tmp_path):
    slices = make_series(
        VALUES,
        Manufacturer="Acme",
        ManufacturerModelName="One",
        MagneticFieldStrength=15000,
        SeriesDescription="T2 ZQUIRREL",
        PatientName="Zquirrel^Ann",
        EchoTime=90,
    )
    found = read_image(save_series(tmp_path, slices)).acquisition
    assert (found.modality, found.scanner, found.field_strength, found.sequence, found.echo_time) == (
        "MR",
        "Acme One",
        1.5,
        "T2 …",
        90,
    )


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_seg_without_its_empty_frames(tmp_path, kind):
    slices = make_series(VALUES[:, :, :19])
    image = read_image(save_series(tmp_path / "image", slices))
    lesion, node = np.zeros((2, 8, 24, 19), dtype=bool)
    lesion[[1, 5], 3:9, 2:7], node[3, 12:, 10:] = True, True
    path = save(make_seg(slices, {"lesion": lesion, "node": node}, kind), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(read_mask(path, like=image, segment="lesion").data, lesion)
    np.testing.assert_array_equal(read_mask(path, like=image, segment=2).data, node)
    np.testing.assert_array_equal(read_mask(path, like=image, segment="union").data, lesion | node)
    with pytest.raises(InputError, match="1 'lesion', 2 'node'"):
        read_mask(path, like=image)


def test_seg_on_every_other_slice_with_no_stated_spacing(tmp_path):
    slices = make_series(VALUES)
    lesion = np.zeros(VALUES.shape, dtype=bool)
    lesion[[1, 3, 5], 3:9, 2:7] = True
    seg = make_seg(slices, {"lesion": lesion})
    measures = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SpacingBetweenSlices = measures.SliceThickness = None
    mask = read_mask(save(seg, tmp_path / "seg"), like=read_image(save_series(tmp_path / "image", slices)))
    np.testing.assert_array_equal(mask.data, lesion)


def test_rtstruct_with_a_hole_and_an_empty_structure_on_an_oblique_series(tmp_path):
    slices = make_series(VALUES)
    image = read_image(save_series(tmp_path / "image", slices))
    ring = [square(2, 4, 5, 10), square(2, 7, 8, 3), square(3, 0, 0, 20), square(3, 0, 0, 20)]
    path = save(make_rtstruct(slices, {"CTV": [], "GTV": ring}), tmp_path / "rs.dcm")
    expected = np.zeros(VALUES.shape, dtype=bool)
    expected[2, 4:14, 5:15], expected[3, :20] = True, True
    expected[2, 7:10, 8:11] = False
    mask = read_mask(path, like=image)
    np.testing.assert_array_equal(mask.data, expected)
    assert "1 'CTV' (empty)" in mask.findings[0].problem
    with pytest.raises(InputError, match=r"'CTV'.* is empty"):
        read_mask(path, like=image, segment="CTV")


@pytest.mark.parametrize("angles", [(0, 0, 0), (0.3, 0.4, 0.2)])
def test_rtstruct_of_a_sibling_series_fills_the_same_space(tmp_path, angles):
    coarse = oblique_affine((3, 1, 1), (0, 0, 0), (0, 0, 0))
    drawn_on = make_series(VALUES, coarse)
    path = save(
        make_rtstruct(drawn_on, {"GTV": [square(k, 6, 6, 9, coarse) for k in (2, 3, 4)]}), tmp_path / "rs"
    )
    fine = oblique_affine((1, 0.5, 0.5), (0, 0, 0), angles)
    fine[:3, 3] = (10, 10, 9) - fine[:3, :3] @ (12, 24.5, 24.5)
    sibling = make_series(texture((25, 50, 50)), fine, FrameOfReferenceUID=drawn_on[0].FrameOfReferenceUID)
    mask = read_mask(path, like=read_image(save_series(tmp_path / "image", sibling)))
    assert mask.data.sum() * 0.25 == pytest.approx(9 * 9 * 9, rel=0.06)
    np.testing.assert_allclose(fine @ [*np.argwhere(mask.data).mean(axis=0), 1], (10, 10, 9, 1), atol=0.3)
    assert "mask-reference" in {finding.kind for finding in mask.findings}


def test_rtstruct_of_another_patient_is_refused(tmp_path):
    path = save(make_rtstruct(make_series(VALUES), {"GTV": [square(2, 4, 5, 6)]}), tmp_path / "rs")
    with pytest.raises(InputError, match="another series, in another frame"):
        read_mask(path, like=read_image(save_series(tmp_path / "image", make_series(VALUES))))


def test_truncated_rtstruct_is_never_a_smaller_mask(tmp_path):
    slices = make_series(VALUES)
    image = read_image(save_series(tmp_path / "image", slices))
    whole = save(
        make_rtstruct(slices, {"GTV": [square(k, 4, 5, 6) for k in range(6)]}), tmp_path / "rs"
    ).read_bytes()
    for length in range(200, len(whole) - 30, 13):
        (tmp_path / f"cut{length}").write_bytes(whole[:length])
        with pytest.raises(InputError):
            read_mask(tmp_path / f"cut{length}", like=image)


def test_one_slice_for_a_mask_of_the_series_says_to_name_the_folder(tmp_path):
    save_series(tmp_path / "image", make_series(VALUES))
    case = Case(
        "a", {"": Source(tmp_path / "image/IM0003")}, {"": Source(save_nifti(tmp_path / "m.nii", ball()))}
    )
    with pytest.raises(InputError, match="name the series' folder"):
        read_pair(case)


def test_damaged_bytes_never_give_a_traceback(tmp_path):
    slices = make_series(VALUES[:2])
    image = read_image(save_series(tmp_path / "image", slices))
    seg = make_seg(copy.deepcopy(slices), {"lesion": ball()[2:4]})
    files = [
        tmp_path / "image/IM0000",
        save(seg, tmp_path / "seg"),
        save(make_rtstruct(slices, {"a": [square(1, 2, 2, 5)]}), tmp_path / "rs"),
    ]
    generator, refused = np.random.default_rng(0), 0
    for trial in range(300):
        path = shutil.copy(files[trial % 3], tmp_path / f"trial{trial}")
        content = np.fromfile(path, np.uint8)
        content[generator.integers(132, len(content), 3)] = generator.integers(0, 256, 3)
        content.tofile(path)
        try:
            read_mask(path, like=image) if trial % 3 else read_image(path)
        except InputError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_long_header_nested_sequences_and_another_alphabet(tmp_path, syntax):
    slices = make_series(VALUES, SpecificCharacterSet="ISO_IR 144", SeriesDescription="Шея")
    for dataset in slices:
        dataset.private_block(0x0021, "Acme", create=True).add_new(1, "OB", bytes(300_000))
        inner = item(PurposeOfReferenceCodeSequence=[item(CodeValue="1"), item()], Rows=3)
        dataset.ReferencedImageSequence = [inner, item(CodeValue="2")]
        dataset["ReferencedImageSequence"].is_undefined_length = inner.is_undefined_length_sequence_item = (
            True
        )
        inner["PurposeOfReferenceCodeSequence"].is_undefined_length = True
    image = read_image(save_series(tmp_path, slices, syntax=syntax), series="шея")
    np.testing.assert_array_equal(image.data, VALUES)


def test_old_files_with_no_preamble(tmp_path):
    for index, dataset in enumerate(make_series(VALUES)):
        dataset.save_as(tmp_path / str(index), implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(read_image(tmp_path).data, VALUES)


def test_contours_on_distant_slices_stay_one_slice_thick_on_a_converted_image(tmp_path):
    path = save(
        make_rtstruct(make_series(VALUES), {"GTV": [square(k, 4, 5, 6) for k in (1, 6)]}), tmp_path / "rs"
    )
    mask = read_mask(path, like=read_image(save_nifti(tmp_path / "a.nii", VALUES)))
    assert mask.data.sum(axis=(1, 2)).tolist() == [0, 36, 0, 0, 0, 0, 36, 0]
