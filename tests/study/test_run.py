import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score
from support.studies import command, feature_table, read, save, scan_cohort

import lesionlab as ll
from lesionlab.core.images import Grid
from lesionlab.io.cohort import read_cohort
from lesionlab.io.write_images import write_image

OPTIONS = {"models": "auto,logistic", "clinical": "age,sex", "folds": 3}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    return save(scan_cohort(folder, 24), folder / "cohort.csv")


@pytest.fixture(scope="module")
def run(cohort, tmp_path_factory):
    return ll.run(cohort, tmp_path_factory.mktemp("run"), jobs=1, **OPTIONS)


def same_predictions(first, second):
    return (first / "predictions.csv").read_bytes() == (second / "predictions.csv").read_bytes()


def test_results_follow_from_the_held_out_predictions(run):
    predictions = read(run.folder / "predictions.csv")
    assert list(predictions)[:9] == [
        "id",
        "group",
        "model",
        "repeat",
        "fold",
        "label",
        "predicted",
        "p_benign",
        "p_malignant",
    ]
    results = json.loads((run.folder / "results.json").read_text(encoding="utf-8"))
    assert list(results["models"]) == ["auto", "logistic", "naive"]
    for name, rows in predictions.groupby("model"):
        assert rows["id"].tolist() == [f"{number:03d}" for number in range(24)]
        metrics = results["models"][name]
        assert metrics["auc"] == pytest.approx(roc_auc_score(rows["label"], rows["p_malignant"]))
        assert metrics["accuracy"] == pytest.approx(accuracy_score(rows["label"], rows["predicted"]))
        assert metrics["auc_ci"][0] <= metrics["auc"] <= metrics["auc_ci"][1]
    assert results["models"]["auto"]["auc"] > 0.75


def test_the_report_is_self_contained_and_its_parts_are_files_too(run, cohort):
    page = run.report.read_text(encoding="utf-8")
    assert "positive class is &#39;malignant&#39;" in page
    assert "score(malignant) =" in page or "intercept" in page
    assert "http" not in page.replace("http-equiv", "")
    assert {"roc.svg", "confusion.svg", "flow.svg"} <= {path.name for path in run.folder.glob("figures/*")}
    assert len(read(run.folder / "tables" / "metrics.csv")) == 3
    holding_paths = {
        path.name
        for path in run.folder.rglob("*")
        if path.is_file() and cohort.parent.name.encode() in path.read_bytes()
    }
    assert holding_paths <= {"study.toml", "findings.csv"}


def test_any_number_of_workers_gives_the_same_results(run, cohort, tmp_path):
    options = [part for name, value in OPTIONS.items() for part in (f"--{name}", value)]
    done = command("run", cohort, "-o", tmp_path, "-j", 2, *options)
    assert done.returncode == 0, done.stderr
    assert same_predictions(run.folder, tmp_path)
    assert (run.folder / "features.csv").read_bytes() == (tmp_path / "features.csv").read_bytes()


@pytest.mark.parametrize("name", ["features.csv", "features.xlsx"])
def test_extract_then_run_equals_run(run, cohort, tmp_path, name):
    table = ll.extract(cohort, tmp_path / name, clinical="age,sex")
    assert list(table)[:4] == ["id", "label", "age", "sex"]
    again = ll.run(tmp_path / name, tmp_path / "out", models="auto,logistic", folds=3)
    assert same_predictions(run.folder, again.folder)
    pd.testing.assert_frame_equal(ll.predict(again, cohort), ll.predict(run, cohort))


def test_running_study_toml_gives_the_same_results(run, tmp_path):
    assert same_predictions(run.folder, ll.run(run.folder / "study.toml", tmp_path).folder)


@pytest.mark.parametrize("model", ["auto", "logistic"])
def test_a_saved_model_predicts_the_same_in_a_new_process(run, cohort, tmp_path, model):
    moved = shutil.copytree(run.folder, tmp_path / "moved", ignore=shutil.ignore_patterns("cache"))
    done = command("predict", moved, cohort, "-o", tmp_path / "new.csv", "--model", model)
    assert done.returncode == 0, done.stderr
    expected = ll.predict(run, run.folder / "features.csv", model=model)
    pd.testing.assert_frame_equal(
        read(tmp_path / "new.csv")[list(expected)[:4]], expected.iloc[:, :4], check_dtype=False
    )


def test_a_case_is_predicted_alike_alone_and_in_company(run, cohort, tmp_path):
    table = read(cohort).drop(columns="label").iloc[[5]]
    table[["image", "mask"]] = table[["image", "mask"]].map(lambda name: str(cohort.parent / name))
    alone = ll.predict(run, save(table, tmp_path / "one.csv"))
    assert alone["p_malignant"][0] == pytest.approx(ll.predict(run, cohort)["p_malignant"][5], abs=1e-12)


def test_features_measured_another_way_are_not_predicted(run, cohort, tmp_path):
    ll.extract(cohort, tmp_path / "native.csv", preset="native", clinical="age,sex")
    with pytest.raises(ll.InputError, match="other settings"):
        ll.predict(run, tmp_path / "native.csv")


def test_with_a_fixed_test_set_the_saved_model_is_the_tested_one(tmp_path):
    table = feature_table().assign(split=["train"] * 40 + ["test"] * 20)
    run = ll.run(save(table, tmp_path / "table.csv"), tmp_path / "out")
    held_out = run.predictions().query("model == 'auto'")
    assert held_out["id"].tolist() == table["id"][40:].tolist()
    np.testing.assert_allclose(
        ll.predict(run, table)["p_malignant"][40:], held_out["p_malignant"], atol=1e-12
    )


def test_measure_agrees_with_extract(cohort):
    image = ll.read_image(cohort.parent / "3.nii.gz")
    series = ll.measure(image, ll.read_mask(cohort.parent / "3-mask.nii.gz", like=image), preset="native")
    one = ll.extract(image=cohort.parent / "3.nii.gz", mask=cohort.parent / "3-mask.nii.gz", preset="native")
    assert list(one) == ["id", *series.index]
    np.testing.assert_array_equal(one.iloc[0, 1:].astype(float), series)


def test_users_text_stays_text(tmp_path):
    table = feature_table(classes=("<script>alert(1)</script>", "=cmd($x^$)"))
    run = ll.run(table.rename(columns={"f0": "<img src=x>"}), tmp_path, title="<b>", models="logistic")
    page = run.report.read_text(encoding="utf-8")
    assert not any(markup in page for markup in ("<script", "<img src=x", "<b>"))
    for path in (tmp_path / "predictions.csv", *tmp_path.glob("tables/*.csv")):
        assert not pd.read_csv(path, header=None, dtype=str).stack().str.startswith("=").any()
    assert set(run.predictions()["label"]) == set(table["label"])


def test_the_demo_runs_and_says_that_it_is_synthetic(tmp_path):
    done = command("demo", "-o", tmp_path / "demo", "-j", 1)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in (tmp_path / "demo" / "report.html").read_text(encoding="utf-8")
    assert ll.RunFolder(tmp_path / "demo").models["auto"]["auc"] > 0.75


def test_editing_study_toml_does_not_change_how_predict_measures(run, cohort, tmp_path):
    moved = shutil.copytree(run.folder, tmp_path / "moved")
    text = (moved / "study.toml").read_text(encoding="utf-8")
    edited = re.sub(r"(?m)^(count|width) = .*", r"\1 = 2", text)
    assert edited != text
    (moved / "study.toml").write_text(edited, encoding="utf-8")
    pd.testing.assert_frame_equal(ll.predict(moved, cohort), ll.predict(run, cohort))
    with pytest.raises(ll.InputError, match="already follows from a modality"):
        ll.run(moved / "study.toml", tmp_path / "ct", modality="ct")


def test_a_feature_table_saved_again_keeps_its_settings(run, cohort, tmp_path):
    ll.extract(cohort, tmp_path / "f.csv", clinical="age,sex")
    (tmp_path / "f.csv").write_bytes((tmp_path / "f.csv").read_bytes().replace(b"\n", b"\r\n"))
    assert same_predictions(
        run.folder, ll.run(tmp_path / "f.csv", tmp_path / "out", models="auto,logistic", folds=3).folder
    )


def test_predict_names_unknown_categories_and_leaves_out_empty_cases(run):
    table = read(run.folder / "features.csv").head(3)
    table.loc[0, "sex"] = "Female"
    table.loc[1, table.columns[2:]] = np.nan
    answers = ll.predict(run, table)
    assert answers["id"].tolist() == ["000", "002"]
    kinds = {(finding.kind, finding.case) for finding in answers.attrs["findings"]}
    assert {("unknown-category", "000"), ("no-values", "001")} <= kinds
    with pytest.raises(ll.InputError, match="also read age, sex"):
        ll.predict(run, table.drop(columns=["age", "sex"]))


def test_a_pyradiomics_batch_tables_label_column_chooses_the_mask_value(tmp_path):
    grid = Grid.regular((4, 8, 8), (1.0, 1.0, 1.0))
    labels = np.zeros(grid.shape, np.uint8)
    labels[1:3, 1:3, 1:3], labels[1:4, 4:7, 4:7] = 1, 2
    write_image(np.arange(256.0).reshape(grid.shape), grid, tmp_path / "image.nrrd")
    write_image(labels, grid, tmp_path / "mask.nrrd")
    (tmp_path / "Params.yaml").write_text(
        "setting: {label: 1}\nfeatureClass: {shape: [VoxelVolume]}", encoding="utf-8"
    )
    batch = save(
        pd.DataFrame({"Image": "image.nrrd", "Mask": "mask.nrrd", "Label": [1, 2]}), tmp_path / "batch.csv"
    )
    assert ll.extract(batch, settings=tmp_path / "Params.yaml")["original_shape_VoxelVolume"].tolist() == [
        8,
        27,
    ]


def test_pictures_in_a_folder_keep_their_names_when_two_share_a_stem(tmp_path):
    for name in ("a.png", "a.jpg", "b.png"):
        (tmp_path / name).touch()
    assert read_cohort(tmp_path, need_labels=False).table["id"].tolist() == ["a.jpg", "a.png", "b"]


def test_the_process_that_compiles_measures_as_those_that_come_after(cohort, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    first, second = (command("extract", cohort, "-o", tmp_path / name) for name in ("a.csv", "b.csv"))
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()


def test_the_baseline_is_never_worse_than_chance_where_classes_are_about_even(tmp_path):
    table = feature_table(n=35, classes=("a", "b", "c"))
    naive = ll.run(table, tmp_path, models="logistic", checks=False).models["naive"]
    assert naive["auc"] == 0.5 and naive["accuracy"] == pytest.approx(
        table["label"].value_counts().max() / 35
    )
