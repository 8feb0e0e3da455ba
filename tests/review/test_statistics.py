import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.metrics import brier_score_loss
from sklearn.utils.estimator_checks import check_estimator

from lesionlab.core.images import Grid, Image, Mask
from lesionlab.imaging.perturb import add_noise, perturb_mask
from lesionlab.models.combat import ComBat
from lesionlab.models.filters import RedundancyFilter, StabilityFilter
from lesionlab.models.novelty import NoveltyDetector
from lesionlab.stats import calibration, conformal
from lesionlab.stats.reliability import concordance, icc

# Shrout and Fleiss 1979, Table 2: six targets rated by four judges. Their ICC(2,1) is 0.29.
RATINGS = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
).T


def test_icc_matches_the_worked_example_and_skips_incomplete_cases():
    assert icc(RATINGS) == pytest.approx(0.29, abs=0.005)
    assert icc(np.column_stack([RATINGS, [1, np.nan, 50, 2]])) == pytest.approx(icc(RATINGS))


def test_concordance_matches_lins_formula():
    first, second = RATINGS[0], RATINGS[2]
    expected = (
        2 * np.cov(first, second, ddof=0)[0, 1] / (first.var() + second.var() + (first - second).mean() ** 2)
    )
    assert concordance(RATINGS[[0, 2]]) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", [ComBat(), StabilityFilter(), RedundancyFilter(), NoveltyDetector()], ids=str
)
def test_estimators_keep_scikit_learns_contract(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert not [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"]


def test_the_stability_filter_drops_what_a_second_measurement_does_not_repeat():
    generator = np.random.default_rng(0)
    truth, noise = generator.normal(size=(2000, 3)), np.array([0.2, 1.0, 1.0])
    first, second = (truth + noise * generator.normal(size=truth.shape) for _ in range(2))
    second[5:, 2] = np.nan
    stable = StabilityFilter().fit(first, repeats=[second])
    assert stable.agreement_[:2] == pytest.approx(1 / (1 + noise[:2] ** 2), abs=0.03)
    assert stable.kept_.tolist() == [True, False, True]


def test_the_redundancy_filter_matches_brute_force():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(60, 150))[:, generator.integers(150, size=600)] + generator.normal(
        0, 0.3, (60, 600)
    )
    correlation, kept = np.abs(spearmanr(values).statistic), []
    for column in range(600):
        if not (correlation[column, kept] > 0.9).any():
            kept.append(column)
    assert RedundancyFilter().fit(values).get_support(indices=True).tolist() == kept


def test_novelty_flags_about_one_in_a_hundred_and_all_from_elsewhere():
    generator = np.random.default_rng(0)
    mixing = generator.normal(size=(5, 80))
    train, new = (
        generator.normal(size=(n, 5)) @ mixing + generator.normal(size=(n, 80)) for n in (400, 2000)
    )
    detector = NoveltyDetector().fit(train)
    assert (detector.score_samples(new) > 1).mean() < 0.03
    assert (detector.score_samples(new + generator.normal(0, 2, 80)) > 1).mean() > 0.99


def test_calibration_measures_recover_a_known_distortion():
    generator = np.random.default_rng(0)
    odds = generator.normal(0, 1.5, 40_000)
    events = generator.random(len(odds)) < expit(odds)
    honest, bold = (np.column_stack([expit(-scale * odds), expit(scale * odds)]) for scale in (1, 2))
    assert calibration.slope_and_intercept(events, bold[:, 1])[0] == pytest.approx(0.5, abs=0.02)
    assert calibration.slope_and_intercept(events, expit(odds - 1)) == pytest.approx((1, 1), abs=0.04)
    assert calibration.brier(events * 1, bold) == pytest.approx(brier_score_loss(events, bold[:, 1]))
    assert calibration.expected_calibration_error(events * 1, honest) < 0.01
    overconfidence = (bold.max(axis=1) - honest.max(axis=1)).mean()
    assert calibration.expected_calibration_error(events * 1, bold) == pytest.approx(overconfidence, abs=0.01)


def test_net_benefit_by_hand():
    events, chances = np.array([True, True, False, False, False]), np.array([0.9, 0.2, 0.5, 0.2, 0.1])
    expected = [2 / 5 - 2 / 5 * 0.25, 1 / 5 - 1 / 5]
    assert calibration.net_benefit(events, chances, np.array([0.2, 0.5])) == pytest.approx(expected)


@pytest.mark.parametrize(("n_groups", "copies"), [(9, 1), (25, 1), (12, 6)])
def test_a_cut_off_keeps_its_promise_also_when_patients_repeat(n_groups, copies):
    generator, groups = np.random.default_rng(0), np.repeat(np.arange(n_groups), copies)
    kept = [1 - conformal.cut_off(generator.random(n_groups)[groups], groups, 0.9) for _ in range(3000)]
    assert 0.895 < np.mean(kept) < 0.94


def test_a_class_that_is_too_small_is_in_every_set():
    truth = np.repeat([0, 1], [40, 8])
    chances = np.linspace(0.01, 0.9, 48)
    probabilities = np.column_stack([1 - chances, chances])
    cut_offs = conformal.class_cut_offs(truth, probabilities, np.arange(48), 0.9)
    assert cut_offs == [probabilities[36, 0], 0]
    assert conformal.prediction_sets(probabilities, cut_offs, truth * 0)[:, 1].all()


def test_perturbation_is_small_and_stays_in_the_drawn_slice():
    grid = Grid.regular((60, 9, 60), (1.0, 3.0, 1.0))
    z, y, x = np.indices(grid.shape)
    mask = Mask((np.hypot(z - 30, x - 30) < 15) & (y == 4), grid)
    for seed in range(5):
        moved = perturb_mask(mask, np.random.default_rng(seed)).data
        assert not moved[y != 4].any()
        assert 0.85 < 2 * (moved & mask.data).sum() / (moved.sum() + mask.data.sum()) < 1
    image = Image(100 + 2.0 * x + np.random.default_rng(9).normal(0, 5, grid.shape), grid)
    assert (add_noise(image, mask, np.random.default_rng(0)).data - image.data).std() == pytest.approx(
        5, rel=0.15
    )
