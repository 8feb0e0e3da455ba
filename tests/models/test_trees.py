import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from support.tables import shifted_classes

from lesionlab.models.boosting import BoostedClassifier
from lesionlab.models.forest import ForestClassifier, shares
from lesionlab.models.growth import Growth, grow_trees
from lesionlab.models.trees import Binned


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("seed", range(3))
def test_one_tree_on_all_columns_is_cart(criterion, seed):
    X, y = shifted_classes(120, 6, 3, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, 120)
    growth = Growth(6, 3, 8, 2, draws=0, random_cuts=False, entropy=criterion == "entropy")
    tree, _ = grow_trees(Binned.of(X, 128), np.eye(3)[y].T * weights, weights, growth, 1, seed)
    peer = DecisionTreeClassifier(criterion=criterion, max_depth=3, min_samples_leaf=8).fit(X, y, weights)
    np.testing.assert_allclose(tree.total(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_smaller_forest_is_part_of_a_fuller_one(splitter):
    X, y = shifted_classes(150, 12, 3)
    small = ForestClassifier(7, splitter=splitter, max_depth=3, min_samples_split=20).fit(X, y)
    full = ForestClassifier(20, splitter=splitter).fit(X, y)
    np.testing.assert_array_equal(shares(full.trees_.total(X + 0.1, 7, 3, 20)), small.predict_proba(X + 0.1))


@pytest.mark.parametrize(
    ("splitter", "peer"), [("best", RandomForestClassifier), ("random", ExtraTreesClassifier)]
)
def test_forests_predict_like_scikit_learns(splitter, peer):
    (X, y), (new, truth) = shifted_classes(400, 8), shifted_classes(1000, 8, seed=1)
    ours = ForestClassifier(splitter=splitter, min_samples_leaf=3).fit(X, y)
    chances = ours.predict_proba(new)[:, 1]
    theirs = peer(min_samples_leaf=3, random_state=0).fit(X, y).predict_proba(new)[:, 1]
    assert np.corrcoef(chances, theirs)[0, 1] > 0.96
    assert roc_auc_score(truth, chances) > roc_auc_score(truth, theirs) - 0.01
    assert set(np.argsort(-ours.feature_importances_)[:2]) == {0, 1}


def test_boosting_learns_an_interaction():
    X = np.random.default_rng(0).normal(size=(1200, 5))
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    assert BoostedClassifier().fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.93


def test_bins_and_edges_agree_with_ties_and_neighbouring_floats():
    random = np.random.default_rng(0)
    close = 1 + random.integers(4, size=500) * np.finfo(float).eps
    X = np.column_stack([random.normal(size=500), random.random(500) < 0.01, np.zeros(500), close])
    binned = Binned.of(X, 64)
    np.testing.assert_array_equal(binned.codes, (X.T[:, :, None] > binned.edges[:, None]).sum(axis=2))
    assert binned.codes.max(axis=1).tolist() == [63, 1, 0, 3]


def test_a_rare_low_value_still_gets_its_own_bin():
    X = np.r_[np.zeros(3), np.ones(997)][:, None]
    np.testing.assert_array_equal(Binned.of(X, 64).codes[0], X[:, 0])
