"""The multi-reader statistics, against published values, brute force and simulation."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lesionlab.stats.agreement import cohen_kappa, fleiss_kappa, ordinal_alpha
from lesionlab.stats.mrmc import Components, obuchowski_rockette
from lesionlab.stats.mrmc_jackknife import aucs_left_out
from lesionlab.stats.power import cases_needed, power
from lesionlab.study.reader_analysis import analyse_reads


def pairwise_auc(truth, score):
    gaps = score[truth == 1][:, None] - score[truth == 0]
    return (np.sign(gaps).mean() + 1) / 2


def brute_force(table, metric=pairwise_auc, value="score", unit="case"):
    """Obuchowski-Rockette as the textbook has it: every figure recomputed, every pair visited."""
    units = table[unit].unique()
    theta, deleted = {}, {}
    for cell, rows in table.groupby(["condition", "reader"]):
        truth, values, owner = (rows[column].to_numpy() for column in ("truth", value, unit))
        theta[cell] = metric(truth, values)
        deleted[cell] = [metric(truth[owner != gone], values[owner != gone]) for gone in units]
    same, different = [], []
    for a, b in combinations(theta, 2):
        if a[1] != b[1]:
            covariance = np.cov(deleted[a], deleted[b], bias=True)[0, 1] * (len(units) - 1)
            (same if a[0] == b[0] else different).append(covariance)
    grid = pd.Series(theta).unstack().to_numpy()
    t, r = grid.shape
    ms_t = r * grid.mean(axis=1).var(ddof=1)
    ms_tr = (
        ((grid - grid.mean(axis=0) - grid.mean(axis=1)[:, None] + grid.mean()) ** 2).sum() / (t - 1) / (r - 1)
    )
    denominator = ms_tr + r * max(np.mean(same) - np.mean(different), 0)
    df2 = denominator**2 / (ms_tr**2 / ((t - 1) * (r - 1)))
    return {
        "F": ms_t / denominator,
        "df1": t - 1,
        "df2": df2,
        "p": stats.f.sf(ms_t / denominator, t - 1, df2),
    }


def assert_same_test(found, expected):
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-9)


def simulated(seed, readers=4, cases=40):
    """Synthetic ratings in which readers share each case's difficulty, within a condition and across them."""
    rng = np.random.default_rng(seed)
    truth = np.arange(cases) % 2
    skill = 1.2 + rng.normal(0, 0.15, (2, readers, 1))
    noise = sum(rng.normal(0, 0.55, size) for size in (cases, (2, 1, cases), (2, readers, cases)))
    index = pd.MultiIndex.from_product(
        [range(2), range(readers), range(cases)], names=["condition", "reader", "case"]
    )
    table = pd.DataFrame({"score": (skill * truth + noise).round(1).ravel()}, index).reset_index()
    return table.assign(truth=truth[table["case"]], answer=(table["score"] > 0.6).astype(int))


@pytest.mark.parametrize("study", ["vandyke", "franken", "zanca"])
def test_published_tests_match(shared, study):
    published = pd.read_csv(shared / "readers/published_mrmc.csv", index_col="study").loc[study]
    found = analyse_reads(shared / f"readers/{study}.csv").results["mrmc"]["auc"]
    assert (round(found["F"], 2), found["df1"], round(found["p"], 4)) == tuple(published[["F", "df1", "p"]])
    assert found["df2"] == pytest.approx(published["df2"], abs=0.005)
    assert found["estimator"].endswith("Hillis' degrees of freedom; fully crossed")
    if study != "zanca":
        difference = found["differences"][0]
        assert [mean["value"] for mean in found["means"].values()] == pytest.approx(
            published[["auc_1", "auc_2"]].tolist(), abs=1e-8
        )
        assert [-difference["value"], difference["se"], *(-end for end in difference["ci"])] == pytest.approx(
            published[["diff_1_minus_2", "se", "ci_high", "ci_low"]].tolist(), abs=1e-5
        )


def test_kundel_matches_a_brute_force_jackknife(shared):
    found = analyse_reads(shared / "readers/kundel.csv").results
    assert found["design"] == "cases nested in conditions"
    assert_same_test(found["mrmc"]["auc"], brute_force(pd.read_csv(shared / "readers/kundel.csv")))


def test_sample_size_matches_rjafroc(shared):
    """The values that RJafroc's own tests hold for Van Dyke's data."""
    found = analyse_reads(shared / "readers/vandyke.csv").results
    parts = found["mrmc"]["auc"]["components"]
    pilot = Components(*list(parts.values())[:5])
    assert power(pilot, 114, readers=10, cases=165, effect=0.043800322) == pytest.approx(0.80541995, abs=1e-7)
    assert power(pilot, 114, readers=6, cases=111, effect=0.043800322) == pytest.approx(0.5526116, abs=1e-7)
    plans = {(plan["basis"], plan["readers"]): plan["cases"] for plan in found["sample_size"]["plans"]}
    assert plans["observed", 6] == 251


@pytest.mark.parametrize(
    ("design", "keep"),
    [
        ("fully crossed", lambda table: table.index >= 0),
        ("split-plot", lambda table: table["reader"] // 2 == table["case"] // 20),
        ("unbalanced", lambda table: np.random.default_rng(1).random(len(table)) > 0.15),
    ],
)
def test_every_metric_matches_brute_force(design, keep):
    table = simulated(3)
    table = table[keep(table)]
    found = analyse_reads(table).results["mrmc"]
    assert design in found["auc"]["estimator"]
    assert_same_test(found["auc"], brute_force(table))
    for name, metric in {
        "accuracy": lambda truth, answer: (truth == answer).mean(),
        "sensitivity": lambda truth, answer: answer[truth == 1].mean(),
        "specificity": lambda truth, answer: 1 - answer[truth == 0].mean(),
    }.items():
        assert_same_test(found[name], brute_force(table, metric, "answer"))


def test_cases_of_one_patient_are_left_out_together():
    table = simulated(4).assign(patient=lambda table: table["case"] // 3)
    assert_same_test(analyse_reads(table).results["mrmc"]["auc"], brute_force(table, unit="patient"))


def test_leave_one_out_of_accuracy_is_a_paired_t_test_over_cases():
    table = simulated(5)
    right = (table["answer"] == table["truth"]).groupby([table["condition"], table["case"]]).mean()
    expected = stats.ttest_rel(right[1], right[0])
    found = analyse_reads(table).results["mrmc"]["accuracy"]["leave_one_out"][0]
    assert (found["t"], found["df"], found["p"]) == pytest.approx((expected.statistic, 39, expected.pvalue))


def test_one_reader_is_fixed():
    table = simulated(6, readers=1)
    right = (table["answer"] == table["truth"]).to_numpy(dtype=float).reshape(2, -1)
    z = stats.ttest_rel(*right).statistic
    found = analyse_reads(table)
    test = found.results["mrmc"]["accuracy"]
    assert (test["F"], test["df2"], test["p"]) == pytest.approx((z**2, math.inf, 2 * stats.norm.sf(abs(z))))
    assert "fixed readers" in test["estimator"] and "these readers only" in found.verdict


def test_nested_readers_with_no_shared_error_give_a_two_sample_t_test():
    first, second = [0.7, 0.74, 0.69], [0.8, 0.75, 0.83, 0.78]
    estimates = np.array([first + [np.nan] * 4, [np.nan] * 3 + second])
    found = obuchowski_rockette(estimates, np.repeat(estimates[..., None], 10, axis=-1))
    expected = stats.ttest_ind(second, first)
    assert found.method == "nested-readers"
    assert (found.f, found.df2, found.p) == pytest.approx((expected.statistic**2, 5, expected.pvalue))
    assert found.differences[0, 1].p == pytest.approx(expected.pvalue)


def test_readers_who_all_gain_alike_are_not_infinitely_significant():
    table = simulated(0).assign(answer=lambda table: table["truth"]).drop(columns="score")
    slips = (table["condition"] == 0) & (table["case"] == table["reader"])
    table.loc[slips, "answer"] = 1 - table["truth"]
    test = analyse_reads(table).results["mrmc"]["accuracy"]
    assert "fixed readers" in test["estimator"] and 0.01 < test["p"] < 0.1


@pytest.mark.parametrize("nested", [False, True])
def test_false_positives_come_at_about_five_percent(nested):
    rng = np.random.default_rng(0)
    readers, cases, trials = 6, 60, 600
    is_positive, unit = np.arange(cases) % 2 == 1, np.arange(cases)
    rejected = 0
    for _ in range(trials):
        noise = sum(rng.normal(0, 0.55, size) for size in (cases, (2, 1, cases), (2, readers, cases)))
        scores = (1.2 + rng.normal(0, 0.2, (2, readers, 1))) * is_positive + noise
        figures = np.array(
            [[aucs_left_out(is_positive, s, unit, units=cases) for s in own] for own in scores]
        )
        if nested:
            figures[0, :3] = figures[1, 3:] = np.nan
        rejected += obuchowski_rockette(figures[..., -1], figures[..., :-1]).p < 0.05
    assert 0.025 < rejected / trials < 0.075


def test_cases_needed_is_the_fewest_that_are_enough():
    pilot = Components(8e-4, 3.5e-4, 3.4e-4, 2.4e-4, 5.5e-4)
    needed = cases_needed(pilot, 100, readers=8, effect=0.04)
    below, at = (power(pilot, 100, readers=8, cases=cases, effect=0.04) for cases in (needed - 1, needed))
    assert below < 0.8 <= at
    assert cases_needed(pilot, 100, readers=3, effect=0.01) is None
    assert cases_needed(pilot, 100, readers=30, effect=0.9) == 10


def test_kappas_match_their_definitions():
    from sklearn.metrics import cohen_kappa_score

    rng = np.random.default_rng(0)
    answers = np.where(rng.random((30, 4)) < 0.6, rng.integers(0, 3, (30, 1)), rng.integers(0, 3, (30, 4)))

    def fleiss(rows):
        observed = np.mean([a == b for row in rows for a, b in combinations(row, 2)])
        chance = sum((rows == name).mean() ** 2 for name in range(3))
        return (observed - chance) / (1 - chance)

    deleted = [fleiss(np.delete(answers, case, axis=0)) for case in range(30)]
    kappa = fleiss_kappa(answers).kappa
    assert (kappa.value, kappa.se) == pytest.approx((fleiss(answers), np.sqrt(29 * np.var(deleted))))
    answers[:5, 0] = -1
    assert cohen_kappa(*answers.T[:2]) == pytest.approx(cohen_kappa_score(*answers[5:].T[:2]))
    assert math.isnan(fleiss_kappa(np.zeros((5, 3), dtype=int)).kappa.value)


def test_alpha_matches_the_coincidence_matrix():
    rng = np.random.default_rng(1)
    ratings = (rng.integers(0, 3, (25, 1)) + rng.integers(0, 3, (25, 4))).astype(float)
    ratings[rng.random(ratings.shape) < 0.3] = np.nan
    coincidences = np.zeros((5, 5))
    for row in ratings:
        given = row[np.isfinite(row)].astype(int)
        for a, b in combinations(given, 2):
            coincidences[a, b] += 1 / (len(given) - 1)
            coincidences[b, a] += 1 / (len(given) - 1)
    n = coincidences.sum(axis=0)
    distance = np.array(
        [[(n[min(a, b) : max(a, b) + 1].sum() - (n[a] + n[b]) / 2) ** 2 for a in range(5)] for b in range(5)]
    )
    expected = 1 - (n.sum() - 1) * (coincidences * distance).sum() / (np.outer(n, n) * distance).sum()
    assert ordinal_alpha(ratings) == pytest.approx(expected)
