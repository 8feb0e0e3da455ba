import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image as Pillow
from scipy import ndimage
from support.files import ball, oblique_affine, save_nifti, save_picture, texture
from support.studies import command, feature_table, save

from lesionlab.core.errors import InputError
from lesionlab.io.cohort import read_cohort
from lesionlab.study.check import check
from lesionlab.study.quick_checks import quick_checks


def scans(folder, count=12):
    save_nifti(folder / "mask.nii", ball())
    for number in range(count):
        save_nifti(folder / f"{number}.nii", texture(seed=number))
    ids = range(count)
    return pd.DataFrame(
        {
            "id": [f"c{n}" for n in ids],
            "label": ["ab"[n % 2] for n in ids],
            "image": [f"{n}.nii" for n in ids],
            "mask": "mask.nii",
        }
    )


def test_clean_cohort_passes_with_every_mask_drawn(tmp_path):
    done = command("check", save(scans(tmp_path), tmp_path / "cohort.csv"), "-o", tmp_path / "out", "-j", 1)
    assert done.returncode == 0 and "12 of 12 cases" in done.stdout
    assert (tmp_path / "out/report.html").read_text("utf-8").count("data:image/jpeg") == 12


def test_every_problem_is_listed_at_once_with_its_fix(tmp_path):
    table = scans(tmp_path)
    save_nifti(tmp_path / "empty.nii", ball() & False)
    save_nifti(tmp_path / "far.nii", ball(), oblique_affine(origin=(500, 0, 0)))
    save_nifti(tmp_path / "7.nii", np.where(texture() > 800, np.nan, texture()))
    (tmp_path / "3.nii").write_bytes((tmp_path / "3.nii").read_bytes()[:999])
    table.loc[0, ["image", "mask"]] = "absent.nii", "empty.nii"
    table.loc[1, "mask"], table.loc[2, "mask"], table.loc[4, "label"] = "far.nii", "2.nii", ""
    table.loc[6, "id"] = "c5"
    table["group"], table["split"] = [*range(11), 10], ["train"] * 11 + ["test"]
    path = save(table, tmp_path / "cohort.csv")
    checked = check(path, tmp_path / "out", jobs=1)
    errors = [finding for finding in checked.findings if finding.severity == "error"]
    assert {(finding.case, finding.kind) for finding in errors} == {
        *[("c0", "missing-file"), ("c0", "empty-mask"), ("c1", "mask-elsewhere"), ("c2", "image-as-mask")],
        *[("c3", "damaged-file"), ("c4", "no-label"), ("", "repeated-id"), ("", "group-spans-split")],
    }
    assert all(finding.fix for finding in errors) and checked.usable == 7
    assert ("c7", "nan-voxels") in {(finding.case, finding.kind) for finding in checked.findings}
    assert "far.nii" in (tmp_path / "out/findings.csv").read_text("utf-8")
    assert "far.nii" not in checked.page.read_text("utf-8")
    assert command("check", path, "-o", tmp_path / "out", "-j", 1).returncode == 2


def test_resized_and_recompressed_copies_are_found_and_look_alikes_are_not(tmp_path):
    lesion = ball((1, 180, 240), (0, 90, 120), (1, 50, 60))[0]
    for number in range(10):
        skin = ndimage.gaussian_filter(np.random.default_rng(number).normal(0, 40, lesion.shape), 2)
        save_picture(tmp_path / f"{number}.png", (180 - 90 * lesion + skin).astype(np.uint8))
    Pillow.open(tmp_path / "0.png").resize((120, 90)).save(tmp_path / "small.png")
    Pillow.open(tmp_path / "1.png").save(tmp_path / "again.jpg", quality=60)
    names = [*(f"{number}.png" for number in range(10)), "small.png", "again.jpg"]
    table = pd.DataFrame({"label": list("abababababaa"), "image": names})
    found = check(save(table, tmp_path / "cohort.csv"), tmp_path / "out", jobs=1).findings
    copies = [
        (f.kind, f.case, f.problem.split("as case ")[1][:5]) for f in found if f.kind.startswith("duplicate")
    ]
    assert copies == [("duplicate", "0", "small"), ("duplicate-labels", "1", "again")]


def test_same_file_or_bytes_under_two_ids_is_one_group(tmp_path):
    table = scans(tmp_path, 6).assign(group=["p", "q", "r", "s", "t", "t"])
    table.loc[1, "image"] = "0.nii"
    shutil.copy(tmp_path / "2.nii", tmp_path / "4.nii")
    cohort = quick_checks(read_cohort(save(table, tmp_path / "cohort.csv")))
    assert cohort.table["group"].tolist() == ["p", "p", "r", "s", "r", "r"]
    assert [(finding.kind, finding.case) for finding in cohort.findings] == [
        ("duplicate-labels", "c0"),
        ("duplicate", "c2"),
    ]
    table["split"] = ["train", "test", *["train"] * 4]
    with pytest.raises(InputError, match=r"c0, c1 are one .* both train and test"):
        quick_checks(read_cohort(save(table, tmp_path / "cohort.csv")))


def test_equal_feature_rows_are_one_group():
    table = feature_table(n=10)
    table.iloc[7, 2:] = table.iloc[2, 2:]
    groups = quick_checks(read_cohort(table)).table["group"]
    assert groups[2] == groups[7] and groups.nunique() == 9


def test_check_does_not_replace_a_runs_report(tmp_path):
    (tmp_path / "results.json").write_text("{}", encoding="utf-8")
    with pytest.raises(InputError, match="other work"):
        check(save(scans(tmp_path, 2), tmp_path / "cohort.csv"), tmp_path)
