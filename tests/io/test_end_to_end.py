"""What must hold from the files to the features, the report and the model."""

import zipfile

import nibabel
import numpy as np
import pandas as pd
import pytest
from support.dicom import make_rtstruct, make_series, save, save_series, square
from support.files import ball, oblique_affine, save_nifti, texture

import lesionlab as ll


def measured(image_path, mask_path, preset):
    image = ll.read_image(image_path)
    return ll.measure(image, ll.read_mask(mask_path, like=image), preset=preset)


@pytest.mark.parametrize("preset", ["native", "standard"])
@pytest.mark.parametrize("seed", range(8))
def test_no_layout_of_the_mask_or_order_of_the_files_changes_a_feature(tmp_path, seed, preset):
    generator = np.random.default_rng(seed)
    affine = oblique_affine(generator.uniform(0.6, 3, 3), angles=generator.uniform(-0.5, 0.5, 3))
    slices, region = make_series(texture(seed=seed), affine), ball() & (generator.random(ball().shape) < 0.9)
    expected = measured(
        save_series(tmp_path / "a", slices), save_nifti(tmp_path / "a.nii", region, affine), preset
    )

    start, stop = generator.integers(0, (2, 6, 4)), generator.integers((7, 21, 14), (9, 25, 21))
    crop = region[tuple(map(slice, start, stop))]
    turn = np.column_stack([generator.permutation(3), generator.choice([-1, 1], 3)])
    moved = (
        affine
        @ nibabel.affines.from_matvec(np.eye(3), start)
        @ nibabel.orientations.inv_ornt_aff(turn, crop.shape)
    )
    mask = save_nifti(tmp_path / "b.nii.gz", nibabel.orientations.apply_orientation(crop, turn), moved)
    shuffled = save_series(tmp_path / "b", [slices[index] for index in generator.permutation(len(slices))])
    pd.testing.assert_series_equal(measured(shuffled, mask, preset), expected, check_exact=True)
    assert expected.notna().mean() > 0.9


NAME, BORN, NUMBER = "Zyxquirrel", "19310417", "77441"


def hospital_export(root, count=21):
    """Synthetic patients with their name in headers and folder names. The last one's series is damaged."""
    for number in range(count):
        person = {
            "PatientName": f"{NAME}^Ann{number}",
            "PatientID": f"{NUMBER}{number:02}",
            "PatientBirthDate": BORN,
        }
        scanner = {
            "Manufacturer": "Acme",
            "ManufacturerModelName": "XY"[number // 11],
            "SeriesDescription": f"T2 {NAME}",
        }
        slices = make_series(texture(seed=number) // (1 + number % 2), **person, **scanner)
        folder = root / f"{NAME}_Ann_{NUMBER}{number:02}"
        save_series(folder / "t2", slices if number < count - 1 else slices[:2] + slices[3:], prefix=NAME)
        structures = {f"GTV {NAME}": [square(k, 5, 5, 8) for k in (3, 4)], f"{NAME} body": []}
        save(make_rtstruct(slices, structures), folder / f"{NAME}.dcm")
    rows = [(f"{NAME} Ann", f"{NUMBER}{number:02}", BORN, "ab"[number % 2]) for number in range(count)]
    return pd.DataFrame(rows, columns=["Name", "Patient ID", "Date of birth", "Diagnosis"])


def texts(path):
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return path.read_bytes()


@pytest.mark.parametrize("is_drafted", [True, False])
def test_no_name_or_path_reaches_a_report_a_feature_table_or_a_model(tmp_path, is_drafted):
    home, out = tmp_path / f"{NAME} study", tmp_path / "out"
    sheet = hospital_export(home / "export")
    sheet.to_csv(home / "sheet.csv", index=False)
    table = home / f"{NAME}.csv"
    if is_drafted:
        ll.draft(home / "export", table, labels=home / "sheet.csv")
    else:
        folders = [f"export/{NAME}_Ann_{number}" for number in sheet["Patient ID"]]
        pd.DataFrame({"label": sheet["Diagnosis"], "image": folders, "mask": folders}).to_csv(
            table, index=False
        )
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    ll.check(table, out / "check", jobs=1)
    ll.run(table, out / "run", preset="native", models="logistic", folds=2, jobs=1)
    ll.extract(table, out / "features.xlsx", preset="native", jobs=1)
    ll.predict(out / "run", table, out / "predicted.csv", jobs=1)

    may_hold_paths = ("findings.csv", "study.toml")
    written = [path for path in out.rglob("*") if path.is_file() and path.name not in may_hold_paths]
    assert {"report.html", "features.csv", "predicted.csv"} <= {path.name for path in written}
    assert any(path.parent.name == "models" for path in written)
    secrets = (NAME, NAME.lower(), f"{NUMBER}20", BORN, tmp_path.name)
    assert [
        (path.name, s)
        for path in written
        for s in secrets
        if s.encode() in texts(path) + bytes(path.relative_to(out))
    ] == []
    assert NAME in (out / "run/findings.csv").read_text("utf-8")
    assert before == {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
