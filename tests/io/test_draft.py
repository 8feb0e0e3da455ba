import numpy as np
import pandas as pd
import pytest
from support.dicom import make_rtstruct, make_series, save, save_series, square
from support.files import ball, save_nifti, save_picture, texture

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid
from lesionlab.io.cohort import read_cohort
from lesionlab.io.pairs import read_pair
from lesionlab.io.write_images import write_image
from lesionlab.study.draft import draft, draft_with_findings

MASK_NAMES = ("mask", "seg", "label", "tumour", "drawn", "roi")


def make(root, *names):
    for number, name in enumerate(names):
        values = ball() if any(word in name.lower() for word in MASK_NAMES) else texture(seed=number)
        if name.endswith((".png", ".jpg")):
            save_picture(
                root / "data" / name, values[3] if values.dtype == bool else values[3].astype(np.uint8)
            )
        else:
            save_nifti(root / "data" / name, values)


def drafted(root, sheet=None, **options):
    if sheet:
        (root / "sheet.csv").write_text(sheet, encoding="utf-8")
    table = draft(root / "data", root / "cohort.csv", labels=sheet and root / "sheet.csv", **options)
    return table.fillna("").map(lambda cell: cell.removeprefix("data/"))


def rows(table, *columns):
    return sorted(table[list(columns)].to_numpy().tolist())


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("images/{}.jpg", "masks/{}_segmentation.png"),
        ("{}.png", "{}_mask.png"),
        ("img_{}.png", "mask_{}.png"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
        ("volume-{}.nii", "segmentation-{}.nii"),
        ("first/{}.nii", "drawn/{}.nii"),
        ("{}/scan.nii", "{}/tumour.nii"),
        ("{0}/{0}_t2.nii", "{0}/{0}_seg.nii"),
        ("{}/axial.nii", "{}/roi.nii"),
        ("scans/{0}/ct.nii", "masks/{0}.nii"),
    ],
)
def test_images_pair_with_their_masks(tmp_path, image, mask):
    pairs = sorted([image.format(name), mask.format(name)] for name in ("x1", "x10", "x1_2"))
    make(tmp_path, *np.ravel(pairs))
    table = drafted(tmp_path)
    assert rows(table, "image", "mask") == pairs and not table["label"].any()


@pytest.mark.parametrize(
    "mask", ["{0}/{1}_mask.png", "masks/{1}.png", "masks/{0}/{1}.png", "{0}/masks/{1}.png"]
)
def test_a_folder_a_class(tmp_path, mask):
    cases = [("benign", "a"), ("benign", "b"), ("malignant", "c")]
    make(tmp_path, *(name for case in cases for name in ("{}/{}.jpg".format(*case), mask.format(*case))))
    table = drafted(tmp_path)
    assert rows(table, "id", "label", "mask") == [
        [name, label, mask.format(label, name)] for label, name in cases
    ]
    assert "group" not in table


def test_split_class_patient_and_sequences(tmp_path):
    folders = ["train/HGG/Quill_Ann", "train/LGG/Vole_Bo", "test/HGG/Wren_Cy"]
    make(
        tmp_path,
        *(
            f"{folder}/{name}.nii"
            for folder in folders
            for name in ("t1", "delayed", "t1_mask", "delayed_mask")
        ),
    )
    table = drafted(tmp_path)
    expected = [[*f.split("/")[:2], f"{f}/t1.nii", f"{f}/delayed_mask.nii"] for f in folders]
    assert rows(table, "split", "label", "image_t1", "mask_delayed") == sorted(expected)
    assert table["group"].nunique() == 3 and "quill" not in table[["id", "group"]].to_csv().lower()


def test_photographs_in_folders_named_after_people(tmp_path):
    make(tmp_path, *(f"{name}/{name} {n}.jpg" for name in ("Ann Quill", "Bo Vole") for n in range(12)))
    table = drafted(tmp_path)
    assert table["group"].value_counts().tolist() == [12, 12]
    assert "Quill" not in table.drop(columns="image").to_csv()


def test_two_lesions_of_one_image_are_one_group(tmp_path):
    make(tmp_path, "a.nii", "a_mask1.nii", "a_mask2.nii", "b.nii", "b_mask1.nii")
    table = drafted(tmp_path)
    assert rows(table, "image", "mask") == [
        ["a.nii", "a_mask1.nii"],
        ["a.nii", "a_mask2.nii"],
        ["b.nii", "b_mask1.nii"],
    ]
    assert table["group"][0] == table["group"][1] != table["group"][2]


def test_pseudonyms_are_salted_stable_and_keyed(tmp_path):
    make(tmp_path, "0071/t2.nii", "0072/t2.nii")
    first = drafted(tmp_path)
    with pytest.raises(InputError, match="already there"):
        drafted(tmp_path)
    pd.testing.assert_frame_equal(drafted(tmp_path, overwrite=True), first)
    key = pd.read_csv(tmp_path / "cohort.key.csv", dtype=str).set_index("pseudonym")["original"]
    assert key[first["group"]].tolist() == ["0071", "0072"]
    (tmp_path / "cohort.key.csv").unlink()
    assert not set(drafted(tmp_path, overwrite=True)["group"]) & set(first["group"])


@pytest.mark.parametrize("folder", ["{:04}", "patient_{:03}"])
def test_sheet_joins_despite_lost_zeros_and_lists_both_sides(tmp_path, folder):
    make(tmp_path, *(f"{folder.format(number)}/t2.nii" for number in (1, 2, 3)))
    sheet = (
        "No;Name;Patient number;Birth "
        "date;Age;Diagnosis\n1;Quill;2;1950-01-01;3;benign\n2;Vole;1;1960-01-01;2;malignant\n3;Wren;44;1970-01-01;1;benign\n"
    )
    table = drafted(tmp_path, sheet)
    assert table["label"].tolist() == ["malignant", "benign", ""] and table["Age"].tolist() == ["2", "3", ""]
    assert set(table) == {"id", "label", "group", "image", "Age"}
    unmatched = pd.read_csv(tmp_path / "cohort.unmatched.csv", dtype=str)
    assert rows(unmatched, "side", "name") == [["folder", folder.format(3)], ["sheet", "44"]]


def test_sheet_joins_by_file_name_and_gives_the_patient(tmp_path):
    make(tmp_path, "a.jpg", "b.jpg", "c.jpg")
    table = drafted(tmp_path, "file,patient,label\nC:\\pics\\B.JPG,p1,x\na,p1,y\nc.jpg,p2,x\n")
    assert rows(table, "id", "label") == [["a", "y"], ["b", "x"], ["c", "x"]]
    assert pd.factorize(table["group"])[0].tolist() == [0, 0, 1]


def test_sheet_never_guesses_between_rows_or_patients(tmp_path):
    make(tmp_path, "A7/t2.nii", "B7/t2.nii", "C8/t2.nii", "D9/t2.nii")
    table = drafted(tmp_path, "patient,label\n7,x\n8,x\n8,y\n9,y\n")
    assert table["label"].tolist() == ["", "", "", "y"]


@pytest.mark.parametrize("is_flat", [False, True])
def test_dicom_export(tmp_path, is_flat):
    names = {
        "0031": ("AX T2 FSE", "AX T1 +C"),
        "0032": ("t2_tse_tra", "t1_tse_tra_post"),
        "0033": ("T2W", "T1W GD"),
    }
    for patient, descriptions in names.items():
        shared = {
            "PatientID": patient,
            "StudyInstanceUID": f"1.{int(patient)}",
            "FrameOfReferenceUID": f"2.{int(patient)}",
            "Manufacturer": "Acme",
            "MagneticFieldStrength": 3,
        }
        for number, description in enumerate((*descriptions, "localizer")):
            slices = make_series(
                texture(seed=int(patient) + 10 * number),
                SeriesDescription=description,
                SeriesNumber=number,
                **shared,
            )
            folder = tmp_path / "data" / ("" if is_flat else f"PA{patient}/ST1/SE{number}")
            save_series(folder, slices, prefix=f"{patient}{number}")
            if not number:
                save(
                    make_rtstruct(slices, {"GTV": [square(2, 4, 5, 6)]}),
                    folder.parent / f"RS{patient}" if not is_flat else folder / f"RS{patient}",
                )
    save_picture(tmp_path / "data/logo.jpg", ball()[3])
    (tmp_path / "sheet.csv").write_text("MRN,label\n33,c\n31,a\n32,b\n", encoding="utf-8")
    _, findings = draft_with_findings(
        tmp_path / "data",
        tmp_path / "out/cohort.csv",
        labels=tmp_path / "sheet.csv",
        id=None,
        label=None,
        overwrite=False,
    )
    assert {finding.severity for finding in findings} == {"note"}
    cohort = read_cohort(tmp_path / "out/cohort.csv")
    assert cohort.sequences == ("t2", "t1ce") and rows(cohort.table, "label", "site") == [
        [x, "Acme 3 T"] for x in "abc"
    ]
    for case, label in zip(cohort.cases, cohort.table["label"], strict=True):
        for number, sequence in enumerate(cohort.sequences):
            image, mask = read_pair(case, sequence)
            np.testing.assert_array_equal(image.data, texture(seed=31 + "abc".index(label) + 10 * number))
            assert mask.data.sum() == 36


def test_dicom_folders_with_nifti_masks(tmp_path):
    for patient in ("p1", "p2"):
        save_series(tmp_path / "data" / patient / "dicom", make_series(texture(), PatientID=patient))
    make(tmp_path, "p1/tumour.nii", "masks/p2.nii")
    assert rows(drafted(tmp_path), "image", "mask") == [
        ["p1/dicom", "p1/tumour.nii"],
        ["p2/dicom", "masks/p2.nii"],
    ]


@pytest.mark.parametrize(
    ("names", "each"), [("Thomas Roma Quill Wren", 2), ("alder birch cedar dale", 3), ("Ash Elm Fir Oak", 10)]
)
def test_surnames_are_no_classes(tmp_path, names, each):
    make(tmp_path, *(f"{name}/{name[0]}{n}.jpg" for name in names.split() for n in range(each)))
    table = drafted(tmp_path)
    assert not table["label"].any() and table["group"].value_counts().tolist() == [each] * 4


@pytest.mark.parametrize(
    ("tops", "role"),
    [(("PA", "WT"), "label"), (("Group A", "Group B"), "label"), (("Hospital A", "centre2"), "site")],
)
def test_folders_above_the_patients(tmp_path, tops, role):
    make(tmp_path, *(f"{top}/{k}{n}/t2.nii" for k, top in enumerate(tops, 1) for n in range(3)))
    table = drafted(tmp_path)
    assert table[role].tolist() == [table["image"][row].split("/")[0] for row in range(6)]
    assert table["group"].nunique() == 6


def test_files_named_after_people_get_pseudonyms(tmp_path):
    make(tmp_path, "Quill_Ann.nii", "Quill_Ann_mask.nii", "Vole Bo.nii", "Vole Bo_mask.nii")
    table = drafted(tmp_path, 'Name,Vorname,Final diagnosis,Age\n"Bo, Vole",Bo,x,1\nAnn Quill,Ann,y,2\n')
    assert table["id"].str.startswith("case-").all() and set(table) == {"id", "label", "image", "mask", "Age"}
    assert rows(table, "label", "mask") == [["x", "Vole Bo_mask.nii"], ["y", "Quill_Ann_mask.nii"]]


def test_converted_series_and_a_mask_of_any_name_are_one_case(tmp_path):
    for n in (1, 2):
        make(tmp_path, f"p{n}/{n} t2_tse_{n}.nii", f"p{n}/1{n} AX T1 2020.nii")
        save_nifti(tmp_path / f"data/p{n}/Untitled{n}.nii", ball())
    assert rows(drafted(tmp_path), "image_t1", "image_t2", "mask") == [
        [f"p{n}/1{n} AX T1 2020.nii", f"p{n}/{n} t2_tse_{n}.nii", f"p{n}/Untitled{n}.nii"] for n in (1, 2)
    ]


def test_pt_before_a_number_is_a_patient(tmp_path):
    make(tmp_path, *(f"pt_{n}_{part}.nii" for n in (1, 2) for part in ("t1", "t2", "mask")))
    assert set(drafted(tmp_path)) == {"id", "label", "group", "image_t1", "image_t2", "mask"}


def test_the_sheet_links_folders_of_one_patient(tmp_path):
    make(tmp_path, "s11/t2.nii", "s12/t2.nii", "s13/t2.nii")
    table = drafted(tmp_path, "scan,patient,label\ns11,A,x\ns12,B,y\ns13,A,x\n")
    assert pd.factorize(table["group"])[0].tolist() == [0, 1, 0]


def test_a_sheets_group_of_cases_and_controls_is_the_label(tmp_path):
    make(tmp_path, *(f"{name}.jpg" for name in "abcd"))
    table = drafted(tmp_path, "file,Group,Age\na,ill,1\nb,well,2\nc,ill,3\nd,well,4\n")
    assert table["label"].tolist() == ["ill", "well", "ill", "well"] and "group" not in table


def test_two_anonymous_patients_are_told_apart_by_folder(tmp_path):
    for name in ("p1", "p2"):
        save_series(tmp_path / "data" / name, make_series(texture(), PatientID="", PatientName="Anonymous"))
    assert drafted(tmp_path)["group"].nunique() == 2


@pytest.mark.parametrize("patients", [(1, 2, 3, 7), (1, 3, 4, 7)])
def test_the_digit_of_a_sequence_is_never_taken_for_a_patients_number(tmp_path, patients):
    grid = Grid.regular((3, 8, 8), (1, 1, 1))
    scan = np.random.default_rng(0).normal(size=grid.shape)
    for patient in patients:
        folder = tmp_path / "scans" / f"Pat {patient:03}"
        for name in ("T2_tse_tra", "T1_tra")[: 1 if patient == 7 else 2]:
            write_image(scan, grid, folder / f"{name}.nii")
        write_image(scan > 1, grid, folder / "Segmentation.nii")
    pd.DataFrame({"Pat-Nr": range(1, 8), "label": list("abcdefg")}).to_csv(
        tmp_path / "sheet.csv", index=False
    )
    table = draft(tmp_path / "scans", tmp_path / "cohort.csv", labels=tmp_path / "sheet.csv")
    assert table["label"].tolist() == ["abcdefg"[patient - 1] for patient in patients]


def test_patient_numbers_match_as_spreadsheets_save_them_and_beside_a_stray_cell(tmp_path):
    make(tmp_path / "scans", *(f"Pat {n:03}/{name}.nii.gz" for n in range(1, 5) for name in ("t2", "mask")))
    sheet = pd.DataFrame({"Pat-Nr": ["1.0", "\uff12", "3", "B4"], "label": list("abcd")})
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    table = draft(tmp_path / "scans", tmp_path / "cohort.csv", labels=tmp_path / "sheet.csv")
    assert table["label"].tolist() == ["a", "b", "c", ""]
