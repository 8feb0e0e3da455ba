import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support.studies import command, feature_table, read, save, scan_cohort

import lesionlab as ll
from lesionlab.evaluation.scores import auc_estimate
from lesionlab.io.write_images import write_image

EVERY_STEP = {"combat": True, "redundancy": 0.9, "sensitivity": 0.8}


def first_screen(run):
    page = run.report.read_text(encoding="utf-8")
    return page[page.index('<section id="summary">') : page.index("</section>")]


def with_sites(table, bias=0.0, shift=0.0, seed=1):
    """`bias` is the chance that the label decides the site, and `shift` what site b adds to every feature."""
    generator = np.random.default_rng(seed)
    at_b = np.where(
        generator.random(len(table)) < bias, table["label"] == "malignant", generator.random(len(table)) < 0.5
    )
    features = table.filter(regex=r"^f\d")
    return table.assign(site=np.where(at_b, "b", "a"), **features.add(shift * at_b, axis=0))


def test_a_model_that_only_knows_the_site_is_exposed(tmp_path):
    run = ll.run(with_sites(feature_table(n=300, signal=0), bias=0.7, shift=3), tmp_path, jobs=1)
    found = run["confounders"]
    assert run.models["auto"]["auc"] > 0.75
    assert found["site_alone_auc"] == pytest.approx(0.85, abs=0.05)
    assert found["within_sites_auc"] < 0.58
    assert 'class="notice warning">The site alone predicts the diagnosis' in first_screen(run)


def test_with_no_confounder_there_is_no_warning(tmp_path):
    table = with_sites(feature_table(n=200), shift=1)
    run = ll.run(table, tmp_path, jobs=1)
    assert "notice warning" not in first_screen(run)
    rows = run.predictions().query("model == 'auto'")
    for site, part in rows.groupby(table["site"]):
        assert run["confounders"]["sites"][site]["auc"] == pytest.approx(
            roc_auc_score(part["label"], part["p_malignant"])
        )
        assert run["confounders"]["sites"][site]["left_out_auc"] > 0.7
    assert set(read(tmp_path / "tables" / "importance.csv")["Cluster"][:2]) == {"f0", "f1"}


def test_ignoring_groups_and_the_clinical_columns_are_measured(tmp_path):
    table = feature_table(n=60, features=200, signal=0, copies=3)
    table["age"] = (
        50 + 10 * (table["label"] == "malignant") + np.repeat(np.random.default_rng(5).normal(0, 7, 60), 3)
    )
    run = ll.run(table, tmp_path, clinical="age", models="radiomics:auto", jobs=1)
    assert run["confounders"]["groups_ignored_auc"] > run.models["radiomics:auto"]["auc"] + 0.25
    assert run["confounders"]["clinical_alone_auc"] == pytest.approx(
        roc_auc_score(table["label"], table["age"]), abs=0.06
    )
    assert "the images may add nothing" in first_screen(run)


def test_what_cannot_be_estimated_is_explained(tmp_path):
    table = with_sites(feature_table(n=90, classes=("a",) * 7 + ("b",) * 7 + ("rare",)))
    table.loc[table.index[table["label"] == "a"][:8], "site"] = "one class"
    table.loc[table.index[table["label"] == "b"][0], "site"] = "one case"
    run = ll.run(table, tmp_path, combat=True, jobs=1)
    assert {name: row["reason"] for name, row in run["confounders"]["sites"].items() if row["reason"]} == {
        "one class": "it has one class",
        "one case": "it has one case",
    }
    problems = {finding.kind: finding.problem for finding in run.findings}
    assert "'rare'" in problems["small-class"]
    assert "one case" in problems["site-not-harmonised"]
    assert run.models["auto"]["prediction_sets"]["coverage"]["rare"] == 1
    assert "needs 10 cases" in run.models["auto"]["calibration"]["by_class"]["rare"]["reason"]
    assert not any(
        "nan" in path.read_text(encoding="utf-8").lower().split(",") for path in tmp_path.glob("tables/*")
    )
    new = ll.predict(run, table.head(3).assign(site="elsewhere"))
    assert np.isfinite(new["p_a"]).all()
    assert any("elsewhere" in finding.problem for finding in new.attrs["findings"])


@pytest.mark.parametrize("model", ["auto", "forest", "logistic"])
def test_probabilities_sets_and_sensitivity_hold_on_new_cases(tmp_path, model):
    classes = ("benign",) * 4 + ("malignant",)
    run = ll.run(
        feature_table(n=600, signal=1, classes=classes),
        tmp_path,
        models=model,
        trials=2,
        folds=2,
        sensitivity=0.9,
        checks=False,
        jobs=1,
    )
    table = feature_table(n=4000, signal=1, classes=classes, seed=1)
    new, sick = ll.predict(run, table), table["label"] == "malignant"
    exact = expit(table["f0"] + table["f1"] - 1 + np.log(1 / 4))
    assert (new["p_malignant"] - exact).abs().mean() < 0.08
    assert new["p_malignant"].mean() == pytest.approx(0.2, abs=0.025)
    assert (new["predicted"][sick] == "malignant").mean() == pytest.approx(0.9, abs=0.06)
    for label, rows in new.groupby(table["label"]):
        assert rows["prediction_set"].str.contains(label).mean() > 0.85
    assert new["unlike_training"].mean() < 0.03


def test_the_printed_formula_gives_the_calibrated_probabilities(tmp_path):
    table = feature_table()
    run = ll.run(table, tmp_path, models="logistic", positive="benign", checks=False)
    terms = read(tmp_path / "tables" / "formula_logistic.csv").set_index("Term")["benign"]
    score = terms.iloc[0] + table[terms.index[1:]] @ terms.iloc[1:]
    np.testing.assert_allclose(expit(score), ll.predict(run, table)["p_benign"], atol=1e-9)


def test_a_labelled_cohort_from_elsewhere_gets_a_report_with_its_shift(tmp_path):
    run = ll.run(feature_table(n=150), tmp_path / "run", checks=False)
    elsewhere = feature_table(n=100, seed=3)
    elsewhere["f5"] += 2
    elsewhere.loc[0, "f6"], elsewhere.loc[1, ["f0", "f1"]] = 40, (4, 0.7)
    done = command(
        "predict",
        run.folder,
        save(elsewhere, tmp_path / "new.csv"),
        "-o",
        tmp_path / "answers.csv",
        "--explain",
    )
    assert done.returncode == 0, done.stderr
    answers, folder = read(tmp_path / "answers.csv"), tmp_path / "answers-report"
    assert answers["unlike_training"][0]
    assert "Case c0000: It is unlike the training cases, most of all in f6" in done.stderr
    assert answers["reasons"][1].startswith("for") and answers["reasons"][1].split(";")[0].endswith(
        "f0 is high"
    )
    results = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    assert results["models"]["auto"]["auc"] == pytest.approx(
        roc_auc_score(elsewhere["label"], answers["p_malignant"])
    )
    largest = read(folder / "tables" / "feature_shift.csv").iloc[0]
    assert (largest["Feature"], largest["Shift"]) == ("f5", pytest.approx(2, abs=0.5))
    again = ll.predict(run, feature_table(n=150), report=tmp_path / "again")
    assert "seen-in-training" in {finding.kind for finding in again.attrs["findings"]}


def test_noise_still_scores_chance_with_every_step_on(tmp_path):
    table = with_sites(feature_table(n=80, features=2000, signal=0, copies=3), shift=1)
    run = ll.run(table, tmp_path, models="auto,logistic", trials=3, folds=3, jobs=1, **EVERY_STEP)
    assert max(metrics["auc"] for metrics in run.models.values()) < 0.66


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    return folder, scan_cohort(folder, 44).assign(site=["a", "a", "b", "b"] * 11)


def test_test_labels_and_test_company_change_no_prediction_with_every_step_on(scans):
    folder, table = scans
    table = table.assign(split=["train"] * 32 + ["test"] * 12)
    changed = table.head(40).copy()
    changed.loc[32:, "label"] = table["label"][33:41].to_numpy()
    options = {
        "preset": "native",
        "models": "auto,logistic",
        "clinical": "age",
        "stability": 0.6,
        **EVERY_STEP,
    }
    first, second = (
        ll.run(save(each, folder / f"{n}.csv"), folder / n, jobs=1, **options)
        for n, each in (("a", table), ("b", changed))
    )
    both = first.predictions().merge(second.predictions(), on=["model", "id"])
    assert (both["label_x"] != both["label_y"]).all()
    np.testing.assert_allclose(both["p_malignant_x"], both["p_malignant_y"], atol=1e-9)
    assert (
        both[["predicted_x", "prediction_set_x"]].to_numpy().tolist()
        == both[["predicted_y", "prediction_set_y"]].to_numpy().tolist()
    )
    methods = (first.folder / "methods.txt").read_text(encoding="utf-8")
    assert all(
        words in methods
        for words in ("64 bins", "ComBat", "at least 0.6", "sensitivity of 80%", ll.__version__)
    )
    checklist = read(first.folder / "tables" / "metrics_checklist.csv").set_index("Item")["Answer"]
    assert (len(checklist), checklist[14], checklist[3], checklist[27]) == (30, "Yes", "Open", "Open")


def test_a_second_observer_who_draws_larger_makes_size_unstable(scans):
    from scipy.ndimage import binary_dilation

    folder, table = scans
    for number in range(36):
        mask = ll.read_mask(folder / f"{number}-mask.nii.gz")
        write_image(
            binary_dilation(mask.data, iterations=2), mask.grid, folder / f"second-{number:03d}.nii.gz"
        )
    run = ll.run(
        save(table, folder / "c.csv"),
        folder / "c",
        preset="native",
        second_mask="second-{id}.nii.gz",
        checks=False,
        jobs=1,
    )
    kept = read(run.folder / "tables" / "stability.csv").set_index("Feature")["Kept"]
    assert (kept["shape_voxel_volume"], kept["firstorder_maximum"]) == ("no", "yes")
    assert "shape_voxel_volume" not in run.model().input.columns


def test_the_interval_covers_the_true_auc_when_patients_repeat():
    from scipy.stats import norm

    generator, covered = np.random.default_rng(0), []
    for seed in range(200):
        groups = np.repeat(np.arange(50), generator.integers(1, 8, 50))
        truth = groups % 2
        scores = (
            1.2 * truth
            + np.sqrt(0.8) * generator.normal(size=50)[groups]
            + generator.normal(0, np.sqrt(0.2), len(groups))
        )
        estimate = auc_estimate(truth, np.column_stack([-scores, scores]), groups, seed)
        covered.append(estimate.low <= norm.cdf(1.2 / np.sqrt(2)) <= estimate.high)
    assert np.mean(covered) >= 0.9


def test_a_perfect_score_on_few_patients_is_not_called_certain(tmp_path):
    table = pd.DataFrame({"label": ["yes"] * 5 + ["no"] * 20}).assign(predicted=lambda rows: rows["label"])
    metrics = ll.score(table, tmp_path).models["model"]
    assert metrics["sensitivity_ci"] == pytest.approx([0.478, 1], abs=1e-3)  # Clopper and Pearson, 5 of 5
