import numpy as np
import pandas as pd
import pytest
from scipy.stats import f_oneway, kstest
from sklearn.preprocessing import StandardScaler
from support.tables import shifted_classes

from lesionlab.models.encoding import MOST_CATEGORIES, TableEncoder
from lesionlab.models.scaling import Standardiser, TailTamer
from lesionlab.models.selection import FTestSelector, f_statistics


def test_z_scores_match_scikit_learn_and_gaps_become_the_mean():
    X, _ = shifted_classes()
    X[:9, 2] = np.nan
    expected = np.nan_to_num(StandardScaler().fit_transform(X))
    X[0, 2] = np.inf
    np.testing.assert_allclose(Standardiser().fit(X).transform(X), expected, atol=1e-12)


def test_a_training_gap_is_filled_from_one_real_row():
    X, _ = shifted_classes()
    X[:30, 10:] = np.nan
    filled = Standardiser().fit_transform(X)[:, 10:]
    assert (filled[:30, None] == filled[30:]).all(axis=2).any(axis=1).all()
    assert len(np.unique(filled[:30], axis=0)) > 15


@pytest.mark.parametrize("scaler", [Standardiser(), TailTamer(), TailTamer("rank")])
def test_a_column_that_was_constant_or_empty_is_ignored_later(scaler):
    X = np.column_stack([np.full(30, 0.1), np.full(30, np.nan), 0.3 + np.arange(30) % 2 * 1e-16])
    assert (scaler.fit(X).transform([[5.0, 5.0, 5.0]]) == 0).all()


def test_ranks_make_a_skewed_column_normal_and_treat_ties_evenly():
    skewed = np.random.default_rng(0).lognormal(size=(2000, 1))
    assert kstest(TailTamer("rank").fit_transform(skewed)[:, 0], "norm").statistic < 0.03
    halves = TailTamer("rank").fit_transform((np.arange(100.0) % 2)[:, None])
    assert halves[1, 0] == pytest.approx(-halves[0, 0], abs=0.05)


def test_f_matches_scipy_with_gaps():
    X, y = shifted_classes(classes=3)
    X[::7, 1] = np.nan
    expected = f_oneway(*(X[y == k] for k in range(3)), nan_policy="omit").statistic
    np.testing.assert_allclose(f_statistics(X + 1e6, y)[0], expected, rtol=1e-6)


def test_the_selector_keeps_named_columns_beside_the_best():
    X, y = shifted_classes(shift=3)
    assert set(FTestSelector(2, keep=(7,)).fit(X, y).columns_) == {0, 1, 7}


def test_text_is_categorical_and_unseen_values_are_gaps():
    table = pd.DataFrame(
        {"sex": ["f", "M", "m", None], "age": [1.0, 2, 3, 4], "grade": ["1", "2", "3a", "1"]}
    )
    encoder = TableEncoder().fit(table)
    assert encoder.names_ == ["age", "sex=M", "grade=1", "grade=2", "grade=3a"]
    new = pd.DataFrame({"sex": ["m", "other"], "age": [5.0, np.nan], "grade": [2.0, np.nan]})
    np.testing.assert_array_equal(encoder.transform(new), [[5, 1, 0, 1, 0], [np.nan] * 5])


def test_free_text_and_empty_text_columns_stay_small():
    table = pd.DataFrame(
        {"note": [f"note {n}" for n in range(500)], "nothing": pd.Series([None] * 500, dtype="str")}
    )
    assert TableEncoder().fit_transform(table).shape == (500, MOST_CATEGORIES)
