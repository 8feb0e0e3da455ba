"""Real scanners' files against the references that came with them, which nibabel and pynrrd read."""

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
from support.files import LPS, in_world_order

from lesionlab.core.errors import InputError
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask


def reference(path, volume=0):
    """Values as [i, j, k], and their affine in DICOM's world."""
    if path.suffix == ".nrrd":
        values, header = nrrd.read(str(path))
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = header["space directions"][-3:].T, header["space origin"]
        return (values if values.ndim == 3 else values[volume]), affine
    image = nibabel.load(path)
    return image.get_fdata().reshape(*image.shape[:3], -1)[..., volume], LPS @ image.affine


def assert_same(found, values, affine, atol=0.0):
    ours, our_affine = in_world_order(found.data, found.grid.affine)
    theirs, their_affine = in_world_order(values, affine)
    np.testing.assert_allclose(our_affine, their_affine, atol=2e-3)
    np.testing.assert_allclose(ours.astype(float), theirs, rtol=1e-6, atol=atol)


SERIES = [
    *(
        (f"transfer_syntaxes/In/{number}.dcm", None, "transfer_syntaxes/Ref/1.nii", 0)
        for number in range(1, 10)
    ),
    *(("ge_dwi/In", number + 1, "ge_dwi/Ref/dwi.nii", number) for number in range(7)),
    *(
        (
            "enhanced_philips_siemens/In/Siemens",
            n + 1,
            "enhanced_philips_siemens/Ref/Siemens_REST1_w_SMS_PF7-8_6.nii",
            n,
        )
        for n in range(4)
    ),
    (
        "enhanced_philips_siemens/In/Philips",
        1,
        "enhanced_philips_siemens/Ref/Philips_WIP_B0_NS_801_e1.nii",
        0,
    ),
    ("siemens_sagittal/In", None, "siemens_sagittal/Ref/2_gre_field_mapping_PMUlog.nii", 0),
    ("sarcoma_rtstruct/In", None, "sarcoma_rtstruct/Ref/image.nii.gz", 0),
    ("../ibsi1/ct/dicom", None, "../ibsi1/ct/image.nii.gz", 0),
]


@pytest.mark.parametrize(("source", "volume", "truth", "truth_volume"), SERIES)
def test_series_has_the_reference_values_at_the_reference_places(shared, source, volume, truth, truth_volume):
    image = read_image(shared / "dicom" / source, volume=volume)
    assert_same(image, *reference(shared / "dicom" / truth, truth_volume))


def test_philips_field_map_is_in_hertz(shared):
    folder = shared / "dicom/enhanced_philips_siemens"
    truth = reference(folder / "Ref/Philips_WIP_B0_NS_801_e2_fieldmaphz.nii")
    # The reference's slope is rounded in its sixth digit, on a range of 1,000 Hz.
    assert_same(read_image(folder / "In/Philips", volume=2), *truth, atol=0.01)


@pytest.mark.parametrize(
    ("source", "truth"),
    [("dicom/sarcoma_rtstruct/In", "dicom/sarcoma_rtstruct/Ref"), ("ibsi1/ct/dicom", "ibsi1/ct")],
)
@pytest.mark.parametrize("converted", [False, True])
def test_rtstruct_fills_the_reference_voxels(shared, source, truth, converted):
    image = read_image(shared / truth / "image.nii.gz" if converted else shared / source)
    mask = read_mask(shared / source, like=image)
    values, affine = reference(shared / truth / "mask.nii.gz")
    assert_same(mask, values > 0, affine)


@pytest.mark.parametrize(
    ("series", "seg", "segment", "truth", "label"),
    [
        ("ct-3slice", "liver.dcm", None, "liver_seg.nrrd", 1),
        ("ct-3slice", "partial_overlaps.dcm", "GREEN", "partial_overlaps-1.nrrd", 1),
        ("ct-3slice", "partial_overlaps.dcm", "orange", "partial_overlaps-2.nrrd", 2),
        ("ct-3slice", "partial_overlaps.dcm", 3, "partial_overlaps-3.nrrd", 3),
        ("ct-3slice", "partial_overlaps.dcm", 4, "partial_overlaps-1.nrrd", 4),
        ("ct-3slice", "partial_overlaps.dcm", 5, "partial_overlaps-1.nrrd", 5),
        ("23x38x3/image", "23x38x3/seg/label.seg", None, "23x38x3/nrrd/label.nrrd", 1),
        ("23x38x3/multiframe", "23x38x3/seg", None, "23x38x3/nrrd/label.nrrd", 1),
        ("24x38x3/image", "24x38x3/seg/label.seg", None, "24x38x3/nrrd/label.nrrd", 1),
        ("24x38x3/image", "sparse-labelmap-noppv.dcm", None, "sparse_labelmap_noppv_seg.nrrd", 1),
        ("24x38x3/image", "sparse-labelmap-ppv5.dcm", None, "sparse_labelmap_ppv5_seg.nrrd", 1),
    ],
)
def test_seg_holds_the_reference_voxels(shared, series, seg, segment, truth, label):
    folder = shared / "dicom/dcmqi_seg"
    mask = read_mask(folder / seg, like=read_image(folder / series), segment=segment)
    values, affine = reference(folder / truth)
    assert mask.data.any()
    assert_same(mask, values == label, affine)


@pytest.mark.parametrize("size", ["23x38x3", "24x38x3"])
def test_multiframe_file_equals_its_classic_series(shared, size):
    folder = shared / "dicom/dcmqi_seg" / size
    classic = read_image(folder / "image")
    assert_same(read_image(folder / "multiframe/mf.dcm"), classic.data, classic.grid.affine)


@pytest.mark.parametrize(
    "folder",
    [
        "rt_utils/mock_data",
        "rt_utils/oriented_data",
        "rt_utils/one_slice_data",
        "dcmqi_seg/ct-3slice",
        "dcmqi_seg/23x38x3/image",
    ],
)
def test_series_without_a_reference_agrees_with_pydicom(shared, folder):
    image = read_image(shared / "dicom" / folder)
    files = [pydicom.dcmread(file) for file in (shared / "dicom" / folder).glob("*.dcm")]
    slices = [file for file in files if "PixelData" in file]
    assert len(slices) == len(image.data)
    for file in slices:
        rows, columns = np.reshape(file.ImageOrientationPatient, (2, 3))[::-1] * np.c_[file.PixelSpacing]
        place = np.linalg.solve(image.grid.affine, [*(file.ImagePositionPatient + 5 * rows + 9 * columns), 1])
        np.testing.assert_allclose(place[:3], [round(place[0]), 5, 9], atol=1e-3)
        expected = pydicom.pixels.apply_modality_lut(file.pixel_array, file)
        np.testing.assert_array_equal(image.data[round(place[0])], expected)


@pytest.mark.parametrize("name", ["invalid_reference_rt.dcm", "non_existent_reference_rt.dcm"])
@pytest.mark.parametrize("segment", [None, 1, "union"])
def test_rtstruct_with_bad_references_is_refused(shared, name, segment):
    folder = shared / "dicom/rt_utils/mock_data"
    with pytest.raises(InputError, match=r"refer to .* that the image does not have"):
        read_mask(folder / name, like=read_image(folder), segment=segment)


def test_rtstruct_in_another_frame_of_reference_is_accepted_with_a_warning(shared):
    folder = shared / "dicom/rt_utils/mock_data"
    mask = read_mask(folder / "rt.dcm", like=read_image(folder))
    assert mask.data[0].any()
    assert [finding.kind for finding in mask.findings if finding.severity == "warning"] == ["mask-reference"]


def test_seg_of_another_patient_is_refused(shared):
    folder = shared / "dicom/dcmqi_seg"
    with pytest.raises(InputError, match="another series"):
        read_mask(folder / "23x38x3/seg/label.seg", like=read_image(folder / "24x38x3/image"))


def test_several_volumes_are_listed_by_what_differs(shared):
    with pytest.raises(InputError, match=r"7 volumes \(1: b 0; 2: b 1000;"):
        read_image(shared / "dicom/ge_dwi/In")


@pytest.mark.parametrize("name", ["Segmentation.seg.nrrd", "SegmentationOverlapping.seg.nrrd"])
def test_slicer_segments_agree_with_pynrrd(shared, name):
    image, path = read_image(shared / "slicer/CTChest4.nrrd"), shared / "slicer" / name
    assert_same(image, *reference(shared / "slicer/CTChest4.nrrd"))
    header = nrrd.read_header(str(path))
    for key in (key.removesuffix("Name") for key in header if key.endswith("_Name")):
        values, affine = reference(path, int(header[f"{key}Layer"]))
        mask = read_mask(path, like=image, segment=header[f"{key}Name"])
        assert_same(mask, values == int(header[f"{key}LabelValue"]), affine)
    with pytest.raises(InputError, match="1 'ribs', 2 'cervical"):
        read_mask(path, like=image)
