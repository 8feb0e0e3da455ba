from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from support.tables import cross_validate, dataset_of, first_fold, fit, shifted_classes

from lesionlab.evaluation.arms import ModelOptions

MODELS = ["auto", "forest", "logistic", "mlp"]
QUICK = ModelOptions(trials=2, epochs=5)


def held_out_auc(dataset, y, model):
    return roc_auc_score(y, cross_validate(dataset, y, model, QUICK)[:, 1])


@pytest.mark.parametrize("model", MODELS)
def test_2000_noise_features_score_chance(model):
    X, y = shifted_classes(200, 2000, shift=0)
    assert held_out_auc(dataset_of(X), y, model) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("model", MODELS)
def test_noise_scores_chance_when_patients_repeat(model):
    groups = np.arange(300) // 3
    X, y = shifted_classes(100, 2000, shift=0)
    repeated = X[groups] + 0.1 * shifted_classes(300, 2000, shift=0, seed=1)[0]
    assert held_out_auc(dataset_of(repeated, groups), y[groups], model) == pytest.approx(0.5, abs=0.17)
    assert held_out_auc(dataset_of(repeated), y[groups], model) > 0.65, "these data must be able to leak"


@pytest.mark.parametrize("model", MODELS)
def test_nothing_about_the_test_rows_reaches_the_model(model):
    X, y = shifted_classes()
    X[::5, 10:] = np.nan
    dataset = dataset_of(X, clinical={"site": np.array(list("abc"))[np.arange(90) % 3]})
    fold = first_fold(dataset, y)
    changed_y, changed = y.copy(), dataset.table.copy()
    changed_y[fold.test] = 1 - y[fold.test]
    changed.iloc[fold.test[5:], :20] = 1e6
    changed.iloc[fold.test[5:], 20] = "unseen"
    before = fit(dataset, y, fold, model, QUICK)
    relabelled = fit(dataset, changed_y, fold, model, QUICK)
    np.testing.assert_array_equal(before.probabilities, relabelled.probabilities)
    np.testing.assert_array_equal(before.predicted, relabelled.predicted)
    after = fit(replace(dataset, table=changed), y, fold, model, QUICK)
    assert (before.chosen, before.threshold, before.selected) == (
        after.chosen,
        after.threshold,
        after.selected,
    )
    np.testing.assert_array_equal(before.probabilities[:5], after.probabilities[:5])
    assert np.isfinite(after.probabilities).all()


@pytest.mark.parametrize(("model", "rows"), [*((model, 200) for model in MODELS), ("auto", 800)])
def test_a_missing_sequence_is_no_predictor(model, rows):
    aucs = []
    for seed in range(4):
        X, y = shifted_classes(rows, 40, shift=0, seed=seed)
        X[(y == 1) & (np.arange(rows) % 5 > 0), 20:] = np.nan
        aucs.append(held_out_auc(dataset_of(np.exp(X)), y, model))
    # The gap alone has an AUC of 0.9.
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.1)
