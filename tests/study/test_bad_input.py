import numpy as np
import pytest
from support.studies import command, feature_table, read, save, scan_cohort

import lesionlab as ll
from lesionlab.core.images import Grid
from lesionlab.io.write_images import write_image


def test_bad_cases_are_named_and_the_rest_go_on(tmp_path):
    table = scan_cohort(tmp_path)
    (tmp_path / "0.nii.gz").unlink()
    mask = ll.read_mask(tmp_path / "1-mask.nii.gz")
    write_image(np.zeros_like(mask.data), mask.grid, tmp_path / "1-mask.nii.gz")
    elsewhere = mask.grid.affine.copy()
    elsewhere[0, 3] += 300
    write_image(mask.data, Grid(mask.grid.shape, elsewhere), tmp_path / "2-mask.nii.gz")
    (tmp_path / "3.nii.gz").write_bytes((tmp_path / "3.nii.gz").read_bytes()[:900])
    done = command("run", save(table, tmp_path / "cohort.csv"), "-o", tmp_path / "out", "--folds", 3)
    assert done.returncode == 3, done.stderr
    for file in ("0.nii.gz", "1-mask.nii.gz", "2-mask.nii.gz", "3.nii.gz"):
        assert str(tmp_path / file) in done.stderr
    errors = read(tmp_path / "out" / "findings.csv").query("severity == 'error'")
    assert sorted(errors["case"]) == ["000", "001", "002", "003"]
    assert errors["fix"].notna().all()
    assert read(tmp_path / "out" / "features.csv")["id"].tolist() == table["id"][4:].tolist()
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "4 cases (000, 001, 002, 003) left out" in page
    assert tmp_path.name not in page


def test_nan_voxels_are_counted_and_the_case_stays(tmp_path):
    table = scan_cohort(tmp_path, 2)
    image = ll.read_image(tmp_path / "0.nii.gz")
    region = ll.read_mask(tmp_path / "0-mask.nii.gz").data
    values = image.data.astype(np.float32)
    values[4, 14, 11:14] = np.nan
    write_image(values, image.grid, tmp_path / "0.nii.gz")
    done = command("extract", save(table, tmp_path / "c.csv"), "-o", tmp_path / "f.csv", "--preset", "native")
    assert done.returncode == 0
    assert "3 " in next(line for line in done.stderr.splitlines() if "Case 000" in line)
    assert read(tmp_path / "f.csv")["firstorder_mean"][0] == pytest.approx(np.nanmean(values[region]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(label="benign"), "one class"),
        (lambda table: table.assign(group=table["label"]), "at least 3"),
    ],
)
def test_a_table_that_cannot_be_validated_is_refused_before_any_work(tmp_path, change, message):
    path = save(change(feature_table()), tmp_path / "table.csv")
    done = command("run", path, "-o", tmp_path / "out")
    assert done.returncode == 2
    assert message in done.stderr
    assert str(path) in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "forrest"}, "Did you mean 'forest'"),
        ({"preset": "parotd"}, "Did you mean 'parotid'"),
        ({"features": "radiomix"}, "Did you mean 'radiomics'"),
        ({"fold": 3}, "Did you mean 'folds'"),
        ({"positive": "malignent"}, "malignant"),
        ({"settings": {"validation": {"seeds": 1}}}, "Did you mean 'seed'"),
        ({"models": "cnn"}, "feature table has none"),
    ],
)
def test_a_misspelt_option_names_the_nearest_one(tmp_path, options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.run(feature_table(), tmp_path, **options)


def test_an_output_never_replaces_an_input(tmp_path):
    path = save(scan_cohort(tmp_path, 2), tmp_path / "cohort.csv")
    before = path.read_bytes()
    with pytest.raises(ll.InputError, match="overwrite"):
        ll.extract(path, path)
    with pytest.raises(ll.InputError, match="overwrite"):
        ll.run(save(feature_table(), tmp_path / "features.csv"), tmp_path, overwrite=True)
    assert path.read_bytes() == before


def test_help_imports_nothing_heavy():
    import subprocess
    import sys

    line = [sys.executable, "-X", "importtime", "-m", "lesionlab", "run", "--help"]
    imported = subprocess.run(line, capture_output=True, encoding="utf-8", check=True).stderr
    names = {row.rpartition("|")[2].strip() for row in imported.splitlines()}
    assert "typer" in names
    assert not names & {"numba", "sklearn", "numpy", "pandas", "torch"}
