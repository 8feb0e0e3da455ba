import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import f_oneway
from support.tables import cross_validate, dataset_of, first_fold, fit, shifted_classes
from threadpoolctl import threadpool_limits

from lesionlab.core.errors import InputError
from lesionlab.evaluation.arms import ModelOptions, make_arms
from lesionlab.evaluation.decision import balanced_threshold, decide
from lesionlab.evaluation.estimate import describe_wait, estimate_seconds
from lesionlab.evaluation.fold import refit
from lesionlab.evaluation.selection import f_test
from lesionlab.stats.splits import make_split_plan

MODELS = ["auto", "forest", "logistic", "mlp"]
QUICK = ModelOptions(trials=3)


@pytest.mark.parametrize("model", MODELS)
def test_a_fold_learns_and_its_settings_can_be_used_again_without_a_search(model):
    X, y = shifted_classes(180, shift=2.5)
    dataset = dataset_of(X)
    fold = first_fold(dataset, y)
    result = fit(dataset, y, fold, model, QUICK)
    assert (result.predicted == y[fold.test]).mean() > 0.85
    assert (result.inner_probabilities.argmax(axis=1) == y[fold.train]).mean() > 0.75
    assert model == "mlp" or set(result.selected[:2]) == {"x0", "x1"}
    assert result.input_size == 20 and 0 < result.refit_seconds < result.fit_seconds
    with threadpool_limits(2):
        again = fit(dataset, y, fold, model, QUICK, chosen=json.loads(json.dumps(result.chosen)))
    np.testing.assert_allclose(again.probabilities, result.probabilities, atol=1e-6)
    np.testing.assert_allclose(again.inner_probabilities, result.inner_probabilities, atol=1e-5)
    (arm,) = make_arms([model], dataset, QUICK)
    refitted = refit(dataset.take(fold.train), y[fold.train], arm, QUICK, result.chosen, n_classes=2, seed=1)
    assert (refitted.predict_proba(dataset.take(fold.test)).argmax(axis=1) == y[fold.test]).mean() > 0.85


@pytest.mark.parametrize("model", MODELS)
def test_a_refit_to_rows_that_lack_a_class_gives_it_no_chance(model):
    X, y = shifted_classes(classes=3)
    dataset, rows = dataset_of(X), np.flatnonzero(y != 1)
    chosen = fit(dataset, y, first_fold(dataset, y), model, QUICK).chosen
    (arm,) = make_arms([model], dataset, QUICK)
    chances = refit(dataset.take(rows), y[rows], arm, QUICK, chosen, n_classes=3, seed=0).predict_proba(
        dataset
    )
    assert not chances[:, 1].any() and np.allclose(chances.sum(axis=1), 1)


@pytest.mark.parametrize("model", [*MODELS, "naive"])
@pytest.mark.parametrize(
    "column", [np.arange(6.0), np.ones(6), np.full(6, np.nan)], ids=["one", "flat", "empty"]
)
def test_the_smallest_cohort_gives_probabilities(model, column):
    chances = cross_validate(dataset_of(column[:, None]), np.arange(6) % 2, model, QUICK)
    np.testing.assert_allclose(chances.sum(axis=1), 1)


def test_the_naive_model_answers_the_majority_and_the_final_fold_has_no_test_rows():
    y = (np.arange(70) % 7 == 0).astype(int)
    dataset = dataset_of(np.zeros((70, 1)))
    assert (cross_validate(dataset, y, "naive") == [1, 0]).all()
    final = make_split_plan(y, dataset.groups)[0].final
    assert fit(dataset, y, final, "auto").probabilities.shape == (0, 2)


def test_the_threshold_is_where_the_classes_densities_cross():
    is_positive = np.arange(4000) < 500
    scores = np.random.default_rng(0).normal(size=4000) + 2 * is_positive - 3
    assert logit(balanced_threshold(is_positive, expit(scores))) == pytest.approx(-2, abs=0.12)
    assert decide(np.array([[0.3, 0.7], [0.1, 0.9]]), 0.2, positive=0).tolist() == [0, 1]


def test_the_reports_f_test_counts_a_patient_once():
    X, y = shifted_classes(30, 3)
    groups = np.arange(150) // 5
    table, expected = f_test(dataset_of(X[groups], groups), y[groups]), f_oneway(X[y == 0], X[y == 1])
    np.testing.assert_allclose(table.to_numpy().T, expected)


def with_blocks(*names, pixels=None):
    return replace(dataset_of(np.zeros((4, 1))), blocks=dict.fromkeys(names, ("x0",)), pixels=pixels)


def test_pose_is_a_predictor_only_under_the_melanoma_protocol():
    dataset, names = (
        with_blocks("colour", "outline", "pose", "clinical"),
        ["auto", "Outline:MLP", "clinical+colour:forest"],
    )
    standard, paper = (
        make_arms(names, dataset, ModelOptions(protocol=each)) for each in ("standard", "melanoma")
    )
    assert [arm.name for arm in standard] == names
    assert [arm.blocks for arm in standard] == [
        ("colour", "outline", "clinical"),
        ("outline",),
        ("colour", "clinical"),
    ]
    assert paper[1].blocks == ("outline", "pose")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("forrest", "Did you mean 'forest'"),
        ("cnn", "a feature table has none"),
        ("outline:cnn", "mask:cnn"),
        ("mask:forest", "only the CNN"),
        ("colour:auto", "Add colour to --features"),
        ("clinical:auto", "--clinical"),
        ("pose:auto", "melanoma"),
    ],
)
def test_an_arm_that_cannot_run_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        make_arms([name], with_blocks("outline", "pose"), ModelOptions())


def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install .*\[deep\]"):
        make_arms(["mlp"], with_blocks("outline"), ModelOptions())


def test_a_long_run_is_announced_with_what_would_shorten_it():
    X, y = shifted_classes(1000, 200)
    dataset = replace(dataset_of(X), pixels=lambda *_: np.zeros((1, 1, 450, 600), np.uint8))
    options = ModelOptions(protocol="melanoma", device="cpu")
    plan, _ = make_split_plan(y, dataset.groups, folds=20, inner_folds=2)
    arms = make_arms(["mlp", "cnn", "naive"], dataset, options)
    message = describe_wait(dataset, plan, arms, options, jobs=2)
    assert all(part in message for part in ("hours", "'cnn'", "--cnn-size 150", "--trials 2", "--models mlp"))
    one, two = (estimate_seconds(dataset, plan, arms, options, jobs=jobs)["cnn"] for jobs in (1, 2))
    assert one == 2 * two and describe_wait(dataset, plan, arms[2:], options) is None
