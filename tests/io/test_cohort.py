import numpy as np
import pandas as pd
import pytest
from support.files import ball, save_nifti, save_picture, texture

from lesionlab.core.errors import InputError
from lesionlab.io.cohort import read_cohort
from lesionlab.io.cohort_options import CohortOptions
from lesionlab.io.labels import choose_positive
from lesionlab.io.pairs import read_pair

N = 24


def cohort_of(folder, text, need_labels=True, **options):
    (folder / "cohort.csv").write_text(text, encoding="utf-8")
    return read_cohort(folder / "cohort.csv", CohortOptions(**options), need_labels=need_labels)


def features(folder, columns, **options):
    noise = np.random.default_rng(0).normal(size=(2, N))
    frame = pd.DataFrame({"label": ["a", "b"] * (N // 2), "f0": noise[0], "f1": noise[1]} | columns)
    return cohort_of(folder, frame.to_csv(index=False), **options)


def kinds(cohort):
    return [finding.kind for finding in cohort.findings]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("id,label,image\n007,a,x.png\n,b,y.png\n", ["007", "2"]),
        ("id,label,image\n2,a,x.png\n,b,y.png\n", ["2", "row-2"]),
        ("label,image\na,p/x.nii.gz\nb,p/y.1.png\n", ["x", "y.1"]),
        ("label,image\na,p/t2.nii\nb,q/t2.nii\n", ["1", "2"]),
        ("label,image\na,Smith\nb,Jones\n", ["1", "2"]),
        ("Title\n\nlabel,f\na,0.5\n\nb,0.7\n", ["1", "2"]),
        ("Label,Image,Mask\na,x.nrrd,m.nrrd\nb,y.nrrd,n.nrrd\n", ["x", "y"]),
    ],
)
def test_ids(tmp_path, text, ids):
    assert cohort_of(tmp_path, text).table["id"].tolist() == ids


def test_repeated_id_is_refused_with_its_rows(tmp_path):
    with pytest.raises(InputError, match=r"cohort\.csv: The id 'p1' is in rows 1, 3"):
        cohort_of(tmp_path, "id,label,image\np1,a,x.png\np2,b,y.png\nP1,a,z.png\n")


def test_case_with_no_label_is_left_out_by_name(tmp_path):
    text = "id,label,image\np1,a,x.png\np2,,y.png\n"
    cohort = cohort_of(tmp_path, text)
    assert [case.id for case in cohort.cases] == ["p1"] and cohort.rows_read == 2
    assert [finding.case for finding in cohort.findings if finding.leaves_case_out] == ["p2"]
    assert cohort_of(tmp_path, text, need_labels=False).table["label"].tolist() == ["a", ""]


PAIRS = [number // 2 + 100 for number in range(N)]


@pytest.mark.parametrize(
    "heading",
    [
        "patient",
        "Patient ID",
        "PatientID",
        "subject_id",
        "lesion_id",
        "Pat. no.",
        "MRN",
        "id_patient",
        "TCGA patient id",
        "case_id",
        "patient #",
        "participant",
    ],
)
def test_repeating_identifier_is_the_group_and_no_feature(tmp_path, heading):
    cohort = features(tmp_path, {heading: PAIRS})
    assert cohort.table["group"].tolist() == list(map(str, PAIRS))
    assert (
        cohort.headings["group"] == heading
        and cohort.features == ("f0", "f1")
        and "group-found" in kinds(cohort)
    )


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("patient_age", PAIRS),
        ("LESION_TYPE", PAIRS),
        ("lesion", ["cyst", "solid", "mixed"] * 8),
        ("lesion_number", [1, 1, 2] * 8),
        ("patient_id", range(N)),
    ],
)
def test_other_columns_are_no_group(tmp_path, heading, values):
    assert "group" not in features(tmp_path, {heading: values}).table


def test_patient_wins_over_lesion(tmp_path):
    assert (
        features(tmp_path, {"lesion_id": PAIRS, "patient": [n // 4 for n in range(N)]}).headings["group"]
        == "patient"
    )


def test_spellings_of_one_patient_are_one_group_and_a_gap_is_its_own(tmp_path):
    text = "label,group,f\na,007,.1\nb,7,.2\na,7.0,.3\nb,p1,.4\na,P1 ,.5\nb,,.6\na,,.7\n"
    assert pd.factorize(cohort_of(tmp_path, text).table["group"])[0].tolist() == [0, 0, 0, 1, 1, 2, 3]


def test_column_named_as_the_label_has_no_other_role(tmp_path):
    cohort = cohort_of(tmp_path, "Group,f\nsick,.1\nwell,.2\n", label="group")
    assert list(cohort.table) == ["id", "label", "f"]


def test_what_is_and_is_not_a_feature(tmp_path):
    generator = np.random.default_rng(1)
    never = {
        "Unnamed: 0": range(N),
        "X": generator.permutation(N) + 1,
        "kept_rows": np.cumsum(generator.integers(1, 3, N)),
        "study_id": generator.integers(1e6, 2e6, N),
        "diagnostics_Mean": generator.random(N),
        "t2_diagnostics_Max": generator.random(N),
        "sex": ["f", "m", "m"] * 8,
        "day": ["2020-01-02"] * N,
        "notes": [""] * N,
    }
    kept = {
        "glcm_Id": generator.random(N),
        "Id": generator.random(N),
        "body mass index": generator.integers(18, 35, N),
        "pose_x": generator.random(N),
        "firstorder_skewness": [np.nan] * N,
    }
    assert features(tmp_path, {"id": [f"c{n}" for n in range(N)]} | never | kept).features == (
        "f0",
        "f1",
        *kept,
    )


def test_stray_word_among_numbers_is_refused(tmp_path):
    with pytest.raises(InputError, match="Column 'size', row 24: 'see notes'"):
        features(tmp_path, {"size": [*np.linspace(0, 1, N - 1), "see notes"]})


@pytest.mark.parametrize("copy", [[0, 1] * 12, [1, 3, 2, 4] * 6, [np.nan, 5] * 12])
def test_numeric_copy_of_the_label_is_flagged_and_no_predictor(tmp_path, copy):
    cohort = features(tmp_path, {"code": copy})
    assert cohort.features == ("f0", "f1") and "label-giveaway" in kinds(cohort)


def test_column_that_nearly_gives_the_label_away_is_flagged(tmp_path):
    cohort = features(tmp_path, {"survival": np.tile([10, 90], 12) + np.random.default_rng(0).normal(size=N)})
    assert "'survival' tells the classes apart" in next(
        f.problem for f in cohort.findings if f.kind == "label-giveaway"
    )
    assert "label-giveaway" not in kinds(features(tmp_path, {}))


def test_clinical_columns(tmp_path):
    columns = {
        "Age": ["61,5", "n/a", "70"] * 8,
        "sex": ["F", "f ", "M"] * 8,
        "stage": ["1", "2a", "3"] * 8,
        "site": ["x", "y", "y"] * 8,
    }
    cohort = features(tmp_path, columns, clinical="age,sex,stage,site")
    assert cohort.clinical == ("Age", "sex", "stage", "clinical_site") and cohort.features == ("f0", "f1")
    np.testing.assert_array_equal(cohort.table["Age"][:3], [61.5, np.nan, 70])
    assert cohort.table["sex"].nunique() == 2 and cohort.table["stage"][1] == "2a"
    with pytest.raises(InputError, match=r"no column 'agee'. Did you mean 'Age'"):
        features(tmp_path, columns, clinical="agee")
    with pytest.raises(InputError, match="is the label"):
        features(tmp_path, columns, clinical="label")


def test_classes_keep_and_merge(tmp_path):
    text = "label,f\nnv,.1\nBKL,.2\nmel,.3\ndf,.4\nHER2+,.5\n"
    assert cohort_of(tmp_path, text, classes="mel,HER2+").table["label"].tolist() == ["mel", "HER2+"]
    merged = cohort_of(tmp_path, text, classes="benign=nv+bkl,malignant=mel")
    assert merged.table["label"].tolist() == ["benign", "benign", "malignant"]
    assert not any(finding.leaves_case_out for finding in merged.findings)
    again = cohort_of(tmp_path, merged.table.to_csv(index=False), classes="benign=nv+bkl,malignant=mel")
    assert again.table["label"].tolist() == ["benign", "benign", "malignant"]
    with pytest.raises(InputError, match="Did you mean 'mel'"):
        cohort_of(tmp_path, text, classes="mell,nv")


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        ("1", "0", "1"),
        ("True", "False", "True"),
        ("yes", "no", "yes"),
        ("Malignant", "cyst", "Malignant"),
        ("melanoma", "nevus", "melanoma"),
        ("mel", "nv", "mel"),
        ("glioma", "benign tumour", "glioma"),
        ("malignant", "non-malignant", "malignant"),
        ("responder", "non-responder", "responder"),
        ("abnormal", "normal", "abnormal"),
        ("1", "2", "2"),
        ("warthin", "adenoma", "adenoma"),
    ],
)
def test_positive_class(common, rare, positive):
    labels = [common] * 3 + [rare]
    assert choose_positive(labels, None) == positive
    assert choose_positive(labels, rare.upper()) == rare


def test_split(tmp_path):
    text = "label,split,f\na,Training,.1\nb,TEST ,.2\na,val,.3\nb,,.4\n"
    assert cohort_of(tmp_path, text).table["split"].tolist() == ["train", "test", "train"]
    with pytest.raises(InputError, match="holds 'fold 1'"):
        cohort_of(tmp_path, text.replace("val", "fold 1"))


def test_sequences_a_lone_mask_choices_and_an_absent_sequence(tmp_path):
    text = (
        "id,label,image_T1,image_adc,image_quality,mask,use_series_t1,use_volume_adc,use_segment,spacing\n"
        "a,x,a/t1,a/adc.nii,good,a/m.nii,T1 a|T1 b,2,GTV,0.5x0.6\nb,y,b/t1,,poor,b/m.nii,,,,\n"
    )
    cohort = cohort_of(tmp_path, text, series=["t1=ax t1"], segment="2", spacing=0.3)
    first, second = cohort.cases
    assert cohort.sequences == ("t1", "adc")
    assert (first.images["t1"].series, first.images["adc"].volume, first.spacing) == (
        ("T1 a", "T1 b"),
        2,
        (0.5, 0.6),
    )
    assert first.masks["t1"] == first.masks["adc"] and first.masks["t1"].segment == "GTV"
    assert (list(second.images), list(second.masks), second.spacing) == (["t1"], ["t1"], (0.3,))
    assert (second.images["t1"].series, second.masks["t1"].segment) == (("ax t1",), "2")


def test_one_folder_holds_several_sequences(tmp_path):
    cohort = cohort_of(tmp_path, "label,image,mask\na,p,m.dcm\n", series=["t1=AX T1|t1_tse", "t2=AX T2"])
    assert {name: source.series for name, source in cohort.cases[0].images.items()} == {
        "t1": ("AX T1", "t1_tse"),
        "t2": ("AX T2",),
    }


@pytest.mark.parametrize(
    "cell",
    [
        "Images\\a 1.png",
        '"""Images\\a 1.png"""',
        ".\\images\\A 1.PNG",
        "C:\\Users\\me\\study\\Images\\a 1.png",
        "/gone/Images/a 1.png",
    ],
)
def test_windows_and_moved_paths(tmp_path, cell):
    path = save_picture(tmp_path / "Images/a 1.png", ball()[3])
    assert cohort_of(tmp_path, f"label,image\na,{cell}\n").cases[0].images[""].path.samefile(path)


@pytest.mark.parametrize(
    "headings",
    ["scan,roi", "Image path,Mask path", "image_file,mask_file", "filename,segmentation", "image,ROI file"],
)
def test_files_under_other_headings_make_no_feature_table(tmp_path, headings):
    cohort = cohort_of(tmp_path, f"label,age,{headings}\na,50,x.nii.gz,m.nii.gz\nb,60,y.nii.gz,n.nii.gz\n")
    assert not cohort.features
    assert (cohort.cases[1].images[""].path.name, cohort.cases[1].masks[""].path.name) == (
        "y.nii.gz",
        "n.nii.gz",
    )


def test_two_unknown_file_columns_are_refused(tmp_path):
    with pytest.raises(InputError, match="head them image_t1, image_t2"):
        cohort_of(tmp_path, "label,age,t1,t2\na,50,x.nii,y.nii\n")


def test_pyradiomics_output_without_its_files_is_a_feature_table(tmp_path):
    measured = {f"original_glcm_{n}": np.random.default_rng(n).random(N) for n in range(20)}
    cohort = features(
        tmp_path, {"Image": [f"/old/{n}.nrrd" for n in range(N)], "Mask": ["/old/m.nrrd"] * N} | measured
    )
    assert len(cohort.features) == 22 and not cohort.cases


def test_folder_of_pictures_and_a_frame(tmp_path):
    for name in ("b.jpg", "a.png", ".hidden.png"):
        save_picture(tmp_path / name, ball()[3])
    assert [case.id for case in read_cohort(tmp_path, need_labels=False).cases] == ["a", "b"]
    frame = pd.DataFrame(
        {"label": [0.0, 1.0], "f": [0.5, 0.7], 3: [1.5, 2]}, index=pd.Index([7, 9], name="id")
    )
    assert read_cohort(frame).table.to_numpy().tolist() == [["7", "0", 0.5, 1.5], ["9", "1", 0.7, 2]]


def test_each_segment_or_piece_is_a_case_of_one_group(tmp_path):
    labels = ball().astype(np.uint8)
    labels[7, :2, :3] = 3
    save_nifti(tmp_path / "i.nii", texture())
    save_nifti(tmp_path / "labels.nii", labels)
    save_nifti(tmp_path / "pieces.nii", labels > 0)
    text = "id,label,image,mask\np,a,i.nii,labels.nii\nq,b,i.nii,pieces.nii\nr,b,i.nii,absent.nii\n"
    cohort = cohort_of(tmp_path, text, segment="each")
    assert cohort.table.to_numpy().tolist() == [
        ["p_1", "a", "p"],
        ["p_3", "a", "p"],
        ["q_1", "b", "q"],
        ["q_2", "b", "q"],
    ]
    assert [read_pair(case)[1].data.sum() for case in cohort.cases] == [ball().sum(), 6] * 2
    assert [finding.case for finding in cohort.findings if finding.leaves_case_out] == ["r"]


def test_ham10000_as_downloaded(shared):
    templates = {"image": "images/{image_id}.jpg", "mask": "masks/{image_id}_segmentation.png"}
    options = CohortOptions(
        id="image_id", label="dx", site="dataset", classes="mel,nv", clinical="dx_type,age,sex", **templates
    )
    cohort = read_cohort(shared / "ham10000/metadata.csv", options)
    truth = pd.read_csv(shared / "ham10000/metadata.csv")
    assert cohort.table["group"].tolist() == truth["lesion_id"].tolist()
    assert all(case.images[""].path.is_file() and case.masks[""].path.is_file() for case in cohort.cases)
    assert [finding.problem[:16] for finding in cohort.findings if finding.kind == "label-giveaway"] == [
        "Column 'dx_type'"
    ]


def test_published_feature_tables_agree_with_pandas(shared):
    for path in (shared / "radmlbench").glob("*.csv.gz"):
        cohort = read_cohort(path, CohortOptions(label="Target"))
        truth = pd.read_csv(path, dtype=object).drop(columns=["ID", "Target"]).rename(columns=str.strip)
        truth = truth.loc[:, ~truth.columns.str.startswith("diagnostics_")]
        assert "group" not in cohort.table and cohort.features == tuple(truth.columns)
        np.testing.assert_array_equal(cohort.table[list(cohort.features)], truth.to_numpy().astype(float))


@pytest.mark.parametrize(
    ("heading", "options"),
    [("Patient Name", {}), ("Patient", {}), ("Name", {}), ("group", {}), ("who", {"group": "who"})],
)
def test_names_as_groups_become_codes(tmp_path, heading, options):
    names = ["Vole^Bo", "Ann Quill", "bo vole", "QUILL, Ann", "Cy Wren", "Cy Wren"]
    cohort = features(tmp_path, {heading: names * 4}, **options)
    assert cohort.table["group"].tolist() == [f"group-{n}" for n in (2, 1, 2, 1, 3, 3)] * 4
    assert (
        "group-codes" in kinds(cohort) and "quill" not in f"{cohort.table.to_csv()}{cohort.findings}".lower()
    )
    assert cohort_of(tmp_path, cohort.table.to_csv(index=False)).table.equals(cohort.table)


def test_patient_numbers_stay_as_they_are(tmp_path):
    numbers = [f"HAM_{row // 2:03}" for row in range(N)]
    assert features(tmp_path, {"patient": numbers}).table["group"].tolist() == numbers


def test_a_class_may_not_hold_a_bar(tmp_path):
    text = "label,f\nmel|bcc,0.5\nnv,0.7\n"
    with pytest.raises(InputError, match=r"'mel\|bcc' holds a \|"):
        cohort_of(tmp_path, text)
    assert cohort_of(tmp_path, text, classes="bad=mel|bcc,nv").table["label"].tolist() == ["bad", "nv"]
    with pytest.raises(InputError, match=r"holds a \|"):
        cohort_of(tmp_path, "label,f\na,0.5\nb,0.7\n", classes="x|y=a,b")


def test_birth_dates_written_as_numbers_are_no_features(tmp_path):
    dates = np.random.default_rng(0).integers(1940, 1990, N) * 10_000 + 417
    cohort = features(tmp_path, {"DOB": dates, "Study date": dates + 300_000, "birth weight": dates % 4001})
    assert cohort.features == ("f0", "f1", "birth weight")


def test_a_class_called_average_is_no_row_of_totals(tmp_path):
    cohort = cohort_of(tmp_path, "label,f,g\naverage,.5,\ngood,.6,.1\naverage,.2,\nTotal,1.3,\n")
    assert cohort.table["label"].tolist() == ["average", "good", "average"]
