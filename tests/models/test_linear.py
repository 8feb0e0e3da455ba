import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from support.tables import shifted_classes

from lesionlab.models.base import softmax
from lesionlab.models.kernel import RelevanceRidgeClassifier
from lesionlab.models.linear import LogisticClassifier


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("columns", [8, 100])
@pytest.mark.parametrize(("solver", "l1_ratio"), [("lbfgs", 0), ("coordinate-descent", 1)])
def test_logistic_matches_scikit_learn(classes, columns, solver, l1_ratio):
    X, y = shifted_classes(60, columns, classes)
    y[:8] = 0
    peer = LogisticRegression(
        C=0.3, l1_ratio=l1_ratio, solver="saga", class_weight="balanced", tol=1e-9, max_iter=9999
    )
    ours = LogisticClassifier(0.3, solver).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), peer.fit(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("solver", ["lbfgs", "coordinate-descent"])
def test_logistic_copes_with_separable_classes_and_constant_columns(solver):
    y = np.arange(30) % 3
    X = np.column_stack([np.eye(3)[y] * 5, np.zeros(30)])
    assert (LogisticClassifier(100, solver).fit(X, y).predict(X) == y).all()
    np.testing.assert_allclose(LogisticClassifier(1, solver).fit(0 * X, y).predict_proba(X), 1 / 3, atol=1e-6)


@pytest.mark.parametrize("columns", [10, 200])
def test_ridge_matches_scikit_learn_on_tall_and_wide_tables(columns):
    X, y = shifted_classes(60, columns, 3)
    ours = RelevanceRidgeClassifier(0.3, relevance=0).fit(X, y)
    peer = Ridge(0.3 * X.var(axis=0).sum()).fit(X, np.eye(3)[y])
    np.testing.assert_allclose(ours.predict_proba(X), softmax(3 * peer.predict(X)), atol=1e-9)


def test_landmarks_stand_in_for_the_exact_kernel_and_are_nobodys_row():
    X, y = shifted_classes(200, 3)
    ours = RelevanceRidgeClassifier(1.0, relevance=0, gamma=0.5).fit(X, y)
    peer = KernelRidge(1.0, kernel="rbf", gamma=0.5 / X.var(axis=0).sum()).fit(X, np.eye(2)[y] - 0.5)
    np.testing.assert_allclose(ours.predict_proba(X), softmax(2 * peer.predict(X)), atol=0.03)
    assert np.abs(ours.landmarks_[:, None] - X * ours.stretch_).max(axis=2).min() > 1e-3
