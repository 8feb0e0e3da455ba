"""What stored pixels stand for in radiographs and ultrasound."""

import numpy as np
import pytest
from pydicom import uid
from support.dicom import item, make_series, save
from support.files import texture

from lesionlab.io.images import read_image

VALUES = texture()[:1].astype(np.uint16)


def picture(path, syntax=uid.ExplicitVRLittleEndian, **elements):
    [dataset] = make_series(VALUES, **elements)
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient, dataset.PixelSpacing
    return read_image(save(dataset, path / "picture.dcm", syntax))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("kind", ["MONOCHROME1", "MONOCHROME2"])
def test_modality_look_up_table(tmp_path, syntax, kind):
    entries = (np.arange(700) ** 1.5).astype("<u2")
    table = item()
    table.add_new("LUTDescriptor", "US", [700, 100, 16])
    table.add_new("LUTData", "OW", entries.tobytes())
    image = picture(
        tmp_path, syntax, Modality="CR", ModalityLUTSequence=[table], PhotometricInterpretation=kind
    )
    expected = entries[np.clip(VALUES.astype(int) - 100, 0, 699)]
    np.testing.assert_array_equal(image.data, 65535 - expected if kind == "MONOCHROME1" else expected)


def test_monochrome1_is_reversed_within_its_bits(tmp_path):
    stored = {"BitsStored": 12, "HighBit": 11, "PhotometricInterpretation": "MONOCHROME1"}
    image = picture(tmp_path, Modality="MG", ImagerPixelSpacing=[0.07, 0.1], **stored)
    np.testing.assert_array_equal(image.data, 4095 - VALUES)
    assert image.grid.spacing[1:] == pytest.approx((0.07, 0.1))
    assert [finding.kind for finding in image.findings] == ["inverted"]


def test_monochrome1_leaves_hounsfield_units_alone(tmp_path):
    scale = {"RescaleSlope": 1, "RescaleIntercept": -1024}
    image = picture(tmp_path, Modality="CT", PhotometricInterpretation="MONOCHROME1", **scale)
    np.testing.assert_array_equal(image.data, VALUES.astype(int) - 1024)


def region(across, down, unit_across=3):
    units = {"PhysicalUnitsXDirection": unit_across, "PhysicalUnitsYDirection": 3}
    return item(PhysicalDeltaX=across, PhysicalDeltaY=down, **units)


def test_ultrasound_spacing_is_in_mm_and_ignores_a_time_axis(tmp_path):
    regions = [region(0.004, 0.05, unit_across=4), region(0.02, 0.03)]
    grid = picture(tmp_path, Modality="US", SequenceOfUltrasoundRegions=regions).grid
    assert grid.unit == "mm" and grid.spacing[1:] == pytest.approx((0.3, 0.2))


def test_ultrasound_at_two_scales_is_measured_in_pixels(tmp_path):
    regions = [region(0.01, 0.01), region(0.02, 0.02)]
    assert picture(tmp_path, Modality="US", SequenceOfUltrasoundRegions=regions).grid.unit == "pixel"
