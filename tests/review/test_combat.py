import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from lesionlab.models.combat import ComBat

BATCHES = np.repeat(["1", "2"], 5)
ODD_COLUMNS = (np.arange(10) + 1) % 2


@pytest.mark.parametrize(
    ("name", "estimator", "covariates"),
    [
        ("parametric_unadjusted", ComBat(), None),
        ("parametric_adjusted", ComBat(), ODD_COLUMNS),
        ("parametric_adjusted_meanonly", ComBat(mean_only=True), ODD_COLUMNS),
        ("parametric_adjusted_batchref", ComBat(reference="1"), ODD_COLUMNS),
    ],
)
def test_matches_neurocombat(shared, name, estimator, covariates):
    values, expected = (pd.read_csv(shared / "combat" / f"{n}.csv").to_numpy().T for n in ("input", name))
    np.testing.assert_allclose(
        estimator.fit_transform(values, None, BATCHES, covariates), expected, atol=1e-4
    )


def shifted(n, seed):
    generator = np.random.default_rng(seed)
    sites, age = generator.choice(["a", "b"], n), generator.normal(size=n)
    age += sites == "b"
    values = generator.normal(size=(n, 30)) * np.where(sites == "b", 2, 1)[:, None]
    return values + 5 * (sites == "b")[:, None] + 3 * age[:, None], sites, age


def test_new_rows_lose_their_sites_effect_and_keep_the_covariates():
    values, sites, age = shifted(600, 0)
    combat = ComBat(reference="a").fit(values, sites=sites, covariates=age)
    values, sites, age = shifted(600, 1)
    adjusted = combat.transform(values, sites, age)
    rest = (adjusted - 3 * age[:, None])[sites == "b"]
    assert (rest.mean(), rest.std()) == pytest.approx((0, 1), abs=0.05)
    np.testing.assert_array_equal(adjusted[sites == "a"], values[sites == "a"])
    np.testing.assert_allclose(combat.transform(values[:1], sites[:1], age[:1]), adjusted[:1])


def test_what_cannot_be_estimated_passes_through():
    values, sites, _ = shifted(40, 0)
    sites[0], values[:, 0], values[:, 1], values[3, 2] = "c", 7.0, np.nan, np.nan
    combat = ComBat().fit(values, sites=sites)
    sites[1] = "d"
    adjusted = combat.transform(values, sites)
    assert combat.sites_ == ["a", "b"]
    np.testing.assert_array_equal(adjusted[:2], values[:2])
    np.testing.assert_array_equal(adjusted[:, :2], values[:, :2])
    np.testing.assert_array_equal(np.isnan(adjusted), np.isnan(values))
    assert not np.allclose(adjusted[2:, 3:], values[2:, 3:])


def test_works_in_a_users_pipeline():
    values, sites, _ = shifted(300, 0)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ComBat(), LogisticRegression()).fit(values, sites == "b", sites=sites)
        values, sites, _ = shifted(300, 1)
        assert (pipeline.predict(values, sites=sites) == (sites == "b")).mean() < 0.62
    with pytest.raises(ValueError, match="needs each row's site"):
        pipeline[0].transform(values)
