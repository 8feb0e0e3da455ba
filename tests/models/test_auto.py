import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support.tables import cross_validate, dataset_of, shifted_classes

from lesionlab.models.auto import AutoClassifier
from lesionlab.models.base import softmax
from lesionlab.models.blend import Blend


@pytest.mark.parametrize("rows", [250, 900])
def test_probabilities_come_near_the_true_ones(rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows + 2000, 20))
    truth = expit(2 * X[:, 0] - X[:, 1] - 1.5)
    y = random.random(len(X)) < truth
    chances = AutoClassifier().fit(np.exp(X[:rows]), y[:rows]).predict_proba(np.exp(X[rows:]))[:, 1]
    assert np.abs(chances - truth[rows:]).mean() < 0.08
    assert chances.mean() == pytest.approx(truth.mean(), abs=0.04)


def test_a_clinical_column_is_not_drowned_by_noise_features():
    random = np.random.default_rng(0)
    y = np.arange(160) % 2
    age = random.normal(size=160) + y
    dataset = dataset_of(random.normal(size=(160, 1000)), clinical={"age": age})
    assert roc_auc_score(y, cross_validate(dataset, y, "auto")[:, 1]) > roc_auc_score(y, age) - 0.06


def test_a_useless_clinical_column_costs_little():
    X, y = shifted_classes(160, 300, shift=1.2)
    sex = np.random.default_rng(1).choice(["f", "m"], 160)
    without, with_it = (
        roc_auc_score(y, cross_validate(dataset_of(X, clinical=clinical), y, "auto")[:, 1])
        for clinical in (None, {"sex": sex})
    )
    assert with_it > without - 0.03


def test_a_blend_learns_whom_to_trust_from_many_cases_only():
    random = np.random.default_rng(0)
    votes = random.normal(size=(2, 5000, 2))
    y = (random.random(5000) < softmax(votes[0])[:, 1]).astype(int)
    start = Blend.untuned({"good": 1, "noise": 1}, y)
    many, few = (start.tuned(votes[:, :n], y[:n], np.arange(n)).weights for n in (5000, 20))
    assert many["good"] == pytest.approx(1, abs=0.1) and many["good"] > 4 * many["noise"]
    assert few["good"] / few["noise"] < 1.5
