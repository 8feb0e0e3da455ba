from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from support.tables import dataset_of, first_fold, fit, shifted_classes

from lesionlab.evaluation import nets
from lesionlab.evaluation.arms import ModelOptions
from lesionlab.evaluation.families import FAMILIES
from lesionlab.evaluation.grid import FOREST, LOGISTIC
from lesionlab.models.forest import ForestClassifier
from lesionlab.models.linear import LogisticClassifier
from lesionlab.models.scaling import Standardiser
from lesionlab.models.selection import FTestSelector


@pytest.mark.parametrize(
    ("model", "grid", "classifier"),
    [("forest", FOREST, ForestClassifier), ("logistic", LOGISTIC, LogisticClassifier)],
)
def test_the_fast_search_equals_grid_search(model, grid, classifier):
    X, y = shifted_classes(90, 60, 3, shift=1)
    y[:10], X[::6, 30:] = 0, np.nan
    dataset = dataset_of(X)
    fold = first_fold(dataset, y)
    result = fit(dataset, y, fold, model, ModelOptions(trials=4, protocol="parotid"))
    seed = result.model.steps[0].random_state
    last = classifier(random_state=seed) if model == "forest" else classifier()
    pipeline = Pipeline(
        [("scale", Standardiser(random_state=seed)), ("select", FTestSelector()), ("model", last)]
    )
    candidates = [
        {f"{'select' if name == 'k' else 'model'}__{name}": [value] for name, value in row.items()}
        for row in result.trials[[*grid.fitted, *grid.shared]].to_dict("records")
    ]
    scoring = {"auc": "roc_auc_ovr", "balanced_accuracy": "balanced_accuracy", "accuracy": "accuracy"}

    def best(scores):
        return (scores["mean_test_auc"] + scores["mean_test_balanced_accuracy"]).round(9).argmax()

    plain = GridSearchCV(pipeline, candidates, scoring=scoring, cv=fold.inner, refit=best)
    plain.fit(X[fold.train], y[fold.train])
    for name in scoring:
        np.testing.assert_allclose(result.trials[name], plain.cv_results_[f"mean_test_{name}"], atol=1e-9)
    np.testing.assert_allclose(result.probabilities, plain.predict_proba(X[fold.test]), atol=1e-9)


def test_only_the_papers_protocol_may_drop_a_clinical_column():
    X, y = shifted_classes(90, 200)
    dataset = dataset_of(X, clinical={"age": np.arange(90.0) // 2})
    for protocol, kept in (("standard", True), ("parotid", False)):
        model = fit(dataset, y, first_fold(dataset, y), "logistic", ModelOptions(protocol=protocol)).model
        assert (model.input.names.index("age") in model.kept_columns) == kept


def test_random_trials_cover_the_papers_spaces():
    trial = nets.RandomTrial(np.random.default_rng(0))
    mlps, cnns = ([space(trial) for _ in range(300)] for space in (nets.mlp_space, nets.cnn_space))
    for drawn, name, depths, widths in [
        (mlps, "units", {1, 2, 3}, {16, 32, 64, 128}),
        (cnns, "units", {1, 2, 3}, {32, 64, 128}),
        (cnns, "filters", {2, 3, 4}, {16, 32, 64}),
    ]:
        assert {len(each[name]) for each in drawn} == depths
        assert {width for each in drawn for width in each[name]} == widths
    for name, low, high in [("l2", 1e-4, 1e-2), ("dropout", 0.1, 0.4), ("learning_rate", 5e-4, 2e-3)]:
        quantiles = np.quantile([each[name] for each in mlps + cnns], [0, 0.5, 1])
        np.testing.assert_allclose(quantiles, [low, (low * high) ** 0.5, high], rtol=0.2)


@pytest.mark.parametrize("search", ["random", "bayesian"])
def test_a_net_search_picks_its_best_trial_and_repeats_itself(search):
    X, y = shifted_classes(150, 8, 3, shift=3)
    dataset, options = dataset_of(X), ModelOptions(trials=4, search=search)
    fold = first_fold(dataset, y, inner_folds=2)
    first, second = (fit(dataset, y, fold, "mlp", options) for _ in "12")
    assert len(first.trials) == 4 and first.chosen["l2"] == first.trials["l2"][first.trials["auc"].idxmax()]
    assert (first.predicted == y[fold.test]).mean() > 0.85
    np.testing.assert_array_equal(first.probabilities, second.probabilities)


@pytest.mark.parametrize(
    ("rates", "kinds"),
    [((1e38, 1e-2), ["trial-diverged"]), ((1e38, 1e38), ["trial-diverged", "model-diverged"])],
)
def test_a_diverging_trial_is_recorded_and_ends_nothing(rates, kinds, monkeypatch):
    queue = iter(rates)
    search = replace(nets.MLP, space=lambda _: {"learning_rate": next(queue)})
    monkeypatch.setitem(FAMILIES, "mlp", replace(FAMILIES["mlp"], search=search.search))
    X, y = shifted_classes(200)
    result = fit(dataset_of(X), y, first_fold(dataset_of(X), y), "mlp", ModelOptions(trials=2))
    assert result.trials["diverged"].tolist() == [rate > 1 for rate in rates]
    assert result.chosen["learning_rate"] == min(rates) and np.isfinite(result.probabilities).all()
    assert [finding.kind for finding in result.findings] == kinds
