import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import bootstrap
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score

from lesionlab.evaluation.comparison import compare_models, fold_metrics
from lesionlab.evaluation.scores import score_models
from lesionlab.report.comparison import Spent, comparison_section
from lesionlab.report.page import Page, write_page
from lesionlab.stats.compare import fold_bootstrap, holm
from lesionlab.stats.delong import auc_covariance, paired_delong

CLASSES = ("a", "b")


def predictions(strengths, patients=60, most_images=1, seed=0):
    """Synthetic models whose errors are mostly shared within a patient."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(patients), random.integers(1, most_images + 1, patients))
    y, frames = (groups % 3 == 0).astype(int), []
    for name, strength in strengths.items():
        chance = expit(
            strength * (y - 0.5) + random.normal(size=patients)[groups] + 0.3 * random.normal(size=len(y))
        )
        labels = {"label": np.take(CLASSES, y), "predicted": np.take(CLASSES, chance > 0.5)}
        places = {"model": name, "group": groups, "repeat": 1, "fold": groups % 5}
        frames.append(pd.DataFrame({**places, **labels, "p_a": 1 - chance, "p_b": chance}))
    return pd.concat(frames, ignore_index=True)


def test_delong_matches_proc(shared):
    table = pd.read_csv(shared / "readers" / "asah.csv")
    poor = (table["outcome"] == "Poor").to_numpy()
    for row in pd.read_csv(shared / "readers" / "published_delong.csv").itertuples():
        first = table[row.marker_1].to_numpy(float)
        second = first if pd.isna(row.marker_2) else table[row.marker_2].to_numpy(float)
        aucs, covariance = auc_covariance(poor, np.stack([first, second]))
        if row.quantity == "paired_z":
            assert paired_delong(poor, first, second)[1:] == pytest.approx(
                (row.ci_low, row.ci_high, row.value, row.p)
            )
        elif row.quantity == "unpaired_d":
            assert (aucs[0] - aucs[1]) / np.sqrt(np.trace(covariance)) == pytest.approx(row.value)
        else:
            assert (aucs[0] if row.quantity == "auc" else covariance[0, 1]) == pytest.approx(row.value)


def test_holm_by_hand():
    np.testing.assert_allclose(
        holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6])), [0.09, np.nan, 0.04, 0.09, 0.6]
    )


def test_the_bootstrap_over_folds_matches_scipy():
    differences = np.random.default_rng(0).normal(size=20)
    expected = bootstrap((differences,), np.mean, method="percentile", rng=1).confidence_interval
    np.testing.assert_allclose(fold_bootstrap(differences), expected, atol=0.02)


def test_fold_metrics_match_scikit_learn():
    frame = predictions({"one": 1})
    rows = frame[frame["fold"] == 2]
    expected = [
        roc_auc_score(rows["label"], rows["p_b"]),
        balanced_accuracy_score(rows["label"], rows["predicted"]),
        f1_score(rows["label"], rows["predicted"], average="weighted"),
    ]
    assert fold_metrics(frame, CLASSES).iloc[2, 3:].tolist() == pytest.approx(expected)


def test_equal_models_with_repeated_patients_are_seldom_called_different():
    frames = (predictions({"one": 1, "two": 1}, 45, 8, seed).drop(columns="fold") for seed in range(200))
    called = [compare_models(frame, CLASSES, draws=200)[0].better is not None for frame in frames]
    assert np.mean(called) <= 0.07


def cross_validated_twins(seed, patients=60):
    """Two ridge models, each cross-validated on its own equally telling features."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(patients), random.integers(1, 6, patients))
    y, folds, frames = (groups % 3 == 0).astype(int), groups % 4, []
    for name in ("one", "two"):
        X = random.normal(size=(patients, 10))[groups] + 0.3 * random.normal(size=(len(y), 10))
        X[:, 0] += y - 1 / 3
        chance = np.empty(len(y))
        for rows in folds == np.arange(4)[:, None]:
            weights = np.linalg.solve(
                X[~rows].T @ X[~rows] + 30 * np.eye(10), X[~rows].T @ (y[~rows] - 1 / 3)
            )
            chance[rows] = expit(4 * X[rows] @ weights)
        labels = {"label": np.take(CLASSES, y), "predicted": np.take(CLASSES, chance > 0.5)}
        places = {"model": name, "group": groups, "repeat": 1, "fold": folds}
        frames.append(pd.DataFrame({**places, **labels, "p_a": 1 - chance, "p_b": chance}))
    return pd.concat(frames, ignore_index=True)


def test_equal_models_that_were_cross_validated_are_seldom_called_different():
    found = [compare_models(cross_validated_twins(seed), CLASSES, draws=200)[0] for seed in range(150)]
    assert np.mean([each.better is not None for each in found]) <= 0.07


def test_the_bootstrap_agrees_with_delong_for_independent_cases_in_any_order():
    frame = predictions({"weak": 1, "strong": 2, "naive": 0}, 400).assign(fold=1)
    (found,) = compare_models(frame.sample(frac=1, random_state=0), CLASSES)
    assert found.better == "strong"
    assert found.difference[:3] == pytest.approx(found.delong[:3], abs=0.004)
    assert json.loads(json.dumps(found.to_json()))["different"] is True


def test_twins_few_patients_repeats_and_absent_probabilities():
    frame = predictions({"one": 1, "two": 4}, most_images=3)
    twin = frame[frame["model"] == "one"].assign(model="twin")
    found = compare_models(pd.concat([frame, twin]), CLASSES)
    assert (found[1].p_adjusted, found[1].better, found[1].delong) == (1, None, None)
    assert found[0].p_adjusted == pytest.approx(3 * found[0].difference.p)
    (repeated,) = compare_models(pd.concat([frame, frame.assign(repeat=2)]), CLASSES)
    assert repeated.difference == pytest.approx(found[0].difference), "a repeat is no new evidence"
    (answers,) = compare_models(frame.drop(columns=["p_a", "p_b"]), CLASSES)
    assert (answers.metric, answers.better) == ("balanced_accuracy", "two")
    (tiny,) = compare_models(frame[frame["group"] < 3], CLASSES)
    assert np.isnan(tiny.p_adjusted) and tiny.better is None


def test_the_section_holds_the_verdict_and_the_papers_tables_and_figure(tmp_path):
    frame = predictions({"mlp": 0.5, "cnn": 3})
    spent = {"mlp": Spent([2, 3], [1, 1], 400, 206), "cnn": Spent([90, 80], [9, 8], 3000, 270_000)}
    section = comparison_section(
        compare_models(frame, CLASSES), frame, score_models(frame, CLASSES, "b"), "b", spent
    )
    write_page(Page("", "", [], [section]), tmp_path)
    assert section.blocks[0].text.startswith("'cnn' is better than 'mlp'")
    saved = {path.stem for path in tmp_path.glob("*/*")}
    assert saved == {"comparison", "metrics_by_fold", "comparison_by_fold", "roc_by_fold", "auc_against_cost"}
