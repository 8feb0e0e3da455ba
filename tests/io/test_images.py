import gzip
import struct
import subprocess
import sys
import zlib

import cv2
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from PIL import Image as Pillow
from support.dicom import make_series, save
from support.files import LPS, ball, oblique_affine, save_nifti, save_picture, texture

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid, Source
from lesionlab.io.fingerprint import fingerprint
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask
from lesionlab.io.write_images import write_image

VALUES = texture((5, 7, 9)) - 400
AFFINE = oblique_affine()
RAS = LPS @ AFFINE[:, [2, 1, 0, 3]]


def assert_read(path, values=VALUES, affine=AFFINE, **options):
    image = read_image(path, **options)
    np.testing.assert_array_equal(image.data, values)
    np.testing.assert_allclose(image.grid.affine, affine, atol=1e-4)
    assert image.data.flags.c_contiguous and image.data.dtype.isnative


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nibabel.Nifti1Image, "a.nii.gz"),
        (nibabel.Nifti2Image, "a.nii"),
        (nibabel.Nifti1Pair, "a.hdr"),
        (nibabel.Nifti1Pair, "a.img.gz"),
    ],
)
def test_nifti_as_nibabel_writes_it(tmp_path, kind, name, dtype, order):
    kind(VALUES.T, RAS, kind.header_class(endianness=order), dtype=dtype).to_filename(tmp_path / name)
    assert_read(tmp_path / name)


@pytest.mark.parametrize("seed", range(12))
def test_nifti_qform_agrees_with_nibabel(tmp_path, seed):
    generator = np.random.default_rng(seed)
    angles = generator.uniform(-3, 3, 3) if seed % 2 else generator.integers(0, 4, 3) * np.pi / 2
    affine = oblique_affine(generator.choice([-2.0, 1.5], 3), angles=angles)
    image = nibabel.Nifti1Image(VALUES.T, None)
    image.set_qform(LPS @ affine[:, [2, 1, 0, 3]], 1)
    image.to_filename(tmp_path / "a.nii")
    assert_read(tmp_path / "a.nii", affine=affine)


def test_nifti_scaling_units_and_axes_off_orthogonal(tmp_path):
    sheared = AFFINE.copy()
    sheared[0, 1] += 0.01
    image = nibabel.Nifti1Image(VALUES.T, np.diag([1e3, 1e3, 1e3, 1]) @ LPS @ sheared[:, [2, 1, 0, 3]])
    image.header.set_slope_inter(0.5, -3)
    image.header.set_xyzt_units("micron")
    image.to_filename(tmp_path / "a.nii")
    assert_read(tmp_path / "a.nii", VALUES * 0.5 - 3, sheared)


def test_gzip_in_several_members_and_under_a_wrong_name(tmp_path):
    content = save_nifti(tmp_path / "a.nii", VALUES).read_bytes()
    (tmp_path / "b.nii").write_bytes(gzip.compress(content[:500]) + gzip.compress(content[500:]))
    (tmp_path / "c.nii.gz").write_bytes(content)
    (tmp_path / "d.png").write_bytes(gzip.compress(content) + bytes(8))
    for name in ("b.nii", "c.nii.gz", "d.png"):
        assert_read(tmp_path / name)


def test_nan_voxels_stay_nan(tmp_path):
    values = np.where(VALUES > 400, np.nan, VALUES).astype(np.float32)
    assert_read(save_nifti(tmp_path / "a.nii.gz", values), values)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.nii.gz"])
@pytest.mark.parametrize("compress", [False, True])
def test_volumes_as_itk_writes_them(tmp_path, name, compress):
    image = SimpleITK.GetImageFromArray(VALUES)
    image.SetSpacing((0.7, 0.8, 3.0))
    image.SetDirection((AFFINE[:3, 2::-1] / (0.7, 0.8, 3.0)).ravel())
    image.SetOrigin(AFFINE[:3, 3])
    SimpleITK.WriteImage(image, tmp_path / name, compress)
    assert_read(tmp_path / name)


def test_nrrd_in_ras_and_big_endian(tmp_path):
    header = {
        "space": "right-anterior-superior",
        "space directions": RAS[:3, :3].T,
        "space origin": RAS[:3, 3],
    }
    nrrd.write(str(tmp_path / "a.nrrd"), VALUES.T.astype(">i2"), header)
    assert_read(tmp_path / "a.nrrd")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd"])
def test_what_is_written_reads_back_here_and_in_itk(tmp_path, name):
    write_image(VALUES, Grid(VALUES.shape, AFFINE), tmp_path / name)
    assert_read(tmp_path / name)
    place = SimpleITK.ReadImage(tmp_path / name).TransformIndexToPhysicalPoint((4, 3, 2))
    np.testing.assert_allclose(place, (AFFINE @ (2, 3, 4, 1))[:3], atol=1e-4)


def test_several_volumes_need_a_choice(tmp_path):
    volumes = np.stack([VALUES, VALUES + 1, VALUES + 2])
    directions = np.vstack([[np.nan] * 3, AFFINE[:3, 2::-1].T])
    nrrd.write(
        str(tmp_path / "a.nrrd"),
        np.moveaxis(volumes.T, -1, 0),
        {"space": "LPS", "space directions": directions, "space origin": AFFINE[:3, 3]},
    )
    for path in (save_nifti(tmp_path / "a.nii", volumes), tmp_path / "a.nrrd"):
        assert_read(path, VALUES + 1, volume=2)
        for volume in (None, 0, 4):
            with pytest.raises(InputError, match=r"3 volumes.*from 1 to 3"):
                read_image(path, volume=volume)
    assert_read(save_nifti(tmp_path / "b.nii", volumes[:1]))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.png", "u2"), ("a.tif", "u2"), ("a.tif", "i2"), ("a.tif", "f4"), ("a.tif", "i1"), ("a.bmp", "u1")],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_pictures_keep_exact_values_in_one_channel(tmp_path, name, dtype, channels):
    values = (VALUES[0] * 70).astype(dtype)
    channels = channels if dtype[0] == "u" else 1
    cv2.imwrite(str(tmp_path / name), np.dstack([values] * channels))
    np.testing.assert_array_equal(read_image(tmp_path / name).data, values[None])


def test_alpha_is_dropped_and_pages_are_slices(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (7, 9, 4), dtype=np.uint8)
    np.testing.assert_array_equal(
        read_image(save_picture(tmp_path / "a.png", colours)).data[0], colours[..., :3]
    )
    np.testing.assert_array_equal(
        read_image(save_picture(tmp_path / "b.png", colours[..., 2:])).data[0], colours[..., 2]
    )
    pages = [Pillow.fromarray(colours[..., channel]) for channel in range(4)]
    pages[0].save(tmp_path / "c.tif", save_all=True, append_images=pages[1:])
    np.testing.assert_array_equal(read_image(tmp_path / "c.tif").data, np.moveaxis(colours, -1, 0))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_applied_as_a_viewer_does(tmp_path, name):
    shown = ball()[3]
    exif = Pillow.Exif()
    exif[0x0112] = 6
    image = read_image(save_picture(tmp_path / name, np.rot90(shown), exif=exif))
    mask = read_mask(save_picture(tmp_path / "mask.png", shown), like=image)
    np.testing.assert_array_equal(image.data > 127, mask.data)
    with pytest.raises(InputError, match="EXIF"):
        read_mask(save_picture(tmp_path / "stored.png", np.rot90(shown)), like=image)


def test_spacing_applies_only_where_the_file_has_none(tmp_path):
    picture = save_picture(tmp_path / "a.png", ball()[3])
    assert read_image(picture).grid.unit == "pixel"
    assert read_image(picture, spacing=(0.2, 0.3)).grid.spacing == (1.0, 0.3, 0.2)
    assert read_image(VALUES, spacing=(0.2, 0.3, 4)).grid.spacing == (4.0, 0.3, 0.2)
    assert_read(save_nifti(tmp_path / "a.nii", VALUES), spacing=9)


def sample_files(folder):
    big = texture((6, 40, 40))
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(big), folder / "a.mha")
    write_image(big, Grid(big.shape, AFFINE), folder / "a.nrrd")
    pictures = [
        save_picture(folder / f"a.{end}", big[0].astype(np.uint8)) for end in ("png", "jpg", "tif", "bmp")
    ]
    scans = [save_nifti(folder / name, big) for name in ("a.nii", "a.nii.gz")]
    return [
        *pictures,
        *scans,
        folder / "a.mha",
        folder / "a.nrrd",
        save(make_series(big)[0], folder / "a.dcm"),
    ]


def test_truncated_empty_and_mislabelled_files_are_refused_by_name(tmp_path):
    for path in sample_files(tmp_path):
        content = path.read_bytes()
        for bad in (
            b"",
            b"<html>Not found</html>",
            content[:20],
            content[: len(content) // 2],
            content[:-100],
        ):
            path.write_bytes(bad)
            with pytest.raises(InputError) as refusal:
                read_image(path)
            assert refusal.value.finding.file == str(path) and refusal.value.finding.fix


def test_damaged_headers_never_give_a_traceback(tmp_path):
    generator, refused = np.random.default_rng(0), 0
    for path in sample_files(tmp_path):
        original = np.fromfile(path, np.uint8)
        for _ in range(60):
            content = original.copy()
            content[generator.integers(0, 340, 3)] = generator.integers(0, 256, 3)
            content.tofile(path)
            try:
                read_image(path)
            except InputError:
                refused += 1
    assert refused > 100


def terabyte_files(folder):
    header = bytearray(save_nifti(folder / "a.nii", VALUES).read_bytes())
    header[42:48] = struct.pack("<3h", 8000, 8000, 8000)
    chunk = b"IHDR" + struct.pack(">2I5B", 1_000_000, 1_000_000, 8, 0, 0, 0, 0)
    png = save_picture(folder / "a.png", ball()[3]).read_bytes()
    contents = {
        "a.nii": header,
        "a.nii.gz": gzip.compress(header),
        "a.nrrd": b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 10000 10000 10000\nencoding: raw\n\n1",
        "a.mha": b"NDims = 3\nDimSize = 10000 10000 10000\n"
        b"ElementType = MET_UCHAR\nElementDataFile = LOCAL\n1",
        "a.png": png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:],
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    scan = make_series(VALUES, Rows=20_000, Columns=20_000, NumberOfFrames=1250)[0]
    return [*(folder / name for name in contents), save(scan, folder / "a.dcm")]


CAPPED = """
import sys
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
from lesionlab.core.errors import InputError
from lesionlab.io.images import read_image
for path in sys.argv[1:]:
    try:
        read_image(path)
    except InputError as error:
        print(error.finding.kind, "memory" in error.finding.problem)
"""


def test_under_a_memory_cap_huge_claims_are_refused_from_the_header(tmp_path):
    huge = terabyte_files(tmp_path)
    within_limits = bytearray(huge[0].read_bytes())
    within_limits[42:48] = struct.pack("<3h", 990, 1000, 1000)
    cut = {"cut.nii": within_limits, "cut.nii.gz": gzip.compress(within_limits), "empty.nrrd": b""}
    for name, content in cut.items():
        (tmp_path / name).write_bytes(content)
    line = [sys.executable, "-c", CAPPED, *huge, *(tmp_path / name for name in cut)]
    said = subprocess.run(line, capture_output=True, text=True, check=True).stdout.splitlines()
    assert said == ["too-large False"] * len(huge) + ["damaged-file False"] * 3


def test_fingerprint_follows_content_and_choices_but_not_names(tmp_path):
    first, second = (save_nifti(tmp_path / name / "scan.hdr", VALUES) for name in "ab")
    assert fingerprint(Source(first)) == fingerprint(Source(second)) != fingerprint(Source(first, volume=1))
    save_nifti(second, VALUES + 1)
    assert fingerprint(Source(first)) != fingerprint(Source(second))
    assert fingerprint(Source(tmp_path / "absent.nii")) == "missing"
