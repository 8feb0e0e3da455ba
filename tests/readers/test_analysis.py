"""From a reads table, clean or not, to the report."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from lesionlab.core.errors import InputError
from lesionlab.study.reader_analysis import analyse_reads

# Balanced accuracy, accuracy, specificity and sensitivity, each without and then with the model.
TABLE_6 = """
0.806 0.778 0.889 0.778
0.833 0.917 0.778 0.889 0.889 0.944 0.778 0.889
0.722 0.722 0.667 0.667 0.833 0.833 0.667 0.667
0.556 0.722 0.667 0.778 0.833 0.889 0.667 0.778
0.389 0.556 0.444 0.556 0.722 0.778 0.444 0.556
0.722 0.889 0.778 0.889 0.889 0.944 0.778 0.889
0.722 0.722 0.667 0.667 0.833 0.833 0.667 0.667
0.556 0.556 0.556 0.556 0.778 0.778 0.556 0.556
0.643 0.726 0.651 0.714 0.825 0.857 0.651 0.714
0.556 0.722 0.556 0.667 0.778 0.833 0.556 0.667
0.639 0.639 0.667 0.667 0.833 0.833 0.667 0.667
0.597 0.681 0.611 0.667 0.806 0.833 0.611 0.667
"""
# The model, juniors and seniors; in each, carcinoma, pleomorphic adenoma and Warthin's tumour.
TABLE_7 = """
0.775 0.778 0.800 0.750
0.834 0.889 1.000 0.667
0.929 0.889 0.857 1.000
0.693 0.725 0.698 0.730 0.743 0.771 0.643 0.679
0.750 0.774 0.762 0.794 0.786 0.833 0.714 0.714
0.745 0.863 0.841 0.905 0.918 0.939 0.571 0.786
0.613 0.663 0.611 0.667 0.600 0.700 0.625 0.625
0.709 0.709 0.722 0.722 0.750 0.750 0.667 0.667
0.750 0.875 0.889 0.944 1.000 1.000 0.500 0.750
"""


@pytest.fixture
def reads():
    """Synthetic reads by three readers of twelve cases."""
    rng = np.random.default_rng(2)
    names = ("benign", "malignant")
    return pd.DataFrame(
        {
            "reader": reader,
            "experience": "senior" if reader == "Ana" else "junior",
            "case": f"{case:03}",
            "condition": condition,
            "truth": names[case % 2],
            "answer": names[(case + (rng.random() < slips)) % 2],
            "confidence": int(rng.integers(1, 6)),
            "model_answer": names[(case + (case < 2)) % 2],
        }
        for reader in ("Ana", "Ben", "Cy")
        for condition, slips in (("unaided", 0.35), ("aided", 0.15))
        for case in range(12)
    )


def kinds(result):
    return {finding.kind for finding in result.findings}


def test_the_parotid_reads_give_the_papers_tables(shared, tmp_path):
    found = analyse_reads(shared / "readers/parotid_reads.csv", tmp_path)
    # The paper's Table 7 averages figures that it had already rounded, so it can be off by one last digit.
    for name, published, slack in (("by-reader", TABLE_6, 0), ("by-class", TABLE_7, 0.0011)):
        table = pd.read_csv(tmp_path / f"tables/{name}.csv", dtype=str).iloc[:, 2:]
        for row, line in zip(table.to_numpy(), published.strip().splitlines(), strict=True):
            ours = [float(figure) for cell in row for figure in cell.partition("(")[0].split("/")]
            assert ours == pytest.approx([float(figure) for figure in line.split()], abs=slack)
    readers = pd.read_csv(tmp_path / "readers.csv").set_index(["reader", "condition"])
    assert readers.loc[("J4", "aided"), "accuracy"] == pytest.approx(5 / 9)
    assert len(readers) == 18 and readers["auc"].isna().all()
    assert "accuracy was 0.704" in found.verdict
    assert (tmp_path / "figures/readers-on-model-roc.svg").is_file()


def test_a_sure_no_is_the_lowest_score():
    table = pd.DataFrame(
        [("a", "a", 0), ("a", "b", 0), ("b", "b", 100), ("b", "c", 50), ("c", "a", 100), ("c", "c", 50)],
        columns=["truth", "answer", "confidence"],
    ).assign(reader="Ana", condition="unaided", case=range(6))
    # By counting pairs: a has scores (+0, -0) against (-100, -50, +100, -50), and so on.
    expected = np.mean([6 / 8, (4 + 1.5) / 8, (0.5 + 3.5) / 8])
    assert analyse_reads(table).readers["auc"].item() == pytest.approx(expected)


def test_following_is_counted_by_first_confidence():
    # Truth, model, first answer, final answer and first confidence.
    stories = ["AABA1", "ABAB1", "AABB5", "BABB5", "BBBB5", "ABCB1", "CCAB5"]
    table = pd.DataFrame(
        {"reader": "Ana", "case": case, "condition": condition, "truth": story[0], "model_answer": story[1]}
        | {"answer": story[place], "confidence": story[4] if place == 2 else "3"}
        for case, story in enumerate(stories)
        for condition, place in (("aided", 3), ("unaided", 2))
    )
    found = pd.DataFrame(analyse_reads(table).results["influence"]["by_first_confidence"])
    columns = ["reads", "model_disagreed", "followed", "helped", "misled", "help_ignored", "error_resisted"]
    assert found["first_confidence"].tolist() == ["1", "5", "All"]
    assert found[columns].to_numpy()[:2].tolist() == [[3, 3, 3, 1, 1, 0, 0], [4, 3, 0, 0, 0, 2, 1]]


def test_a_table_as_people_save_it_gives_the_same_result(reads, tmp_path):
    messy = reads.sample(frac=1, random_state=0).rename(columns=str.title)
    messy.loc[messy.index[::3], "Answer"] = messy["Answer"].str.title() + " "
    messy.loc[messy["Reader"] == "Ben", "Truth"] = None
    messy.loc[messy["Case"] != "004", "Experience"] = None
    messy["Confidence"] = messy["Confidence"] / 5
    text = pd.concat([messy, messy.iloc[:2]]).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "reads.csv").write_text(f"Our study\n\n{text}", encoding="utf-8-sig")
    found, clean = analyse_reads(tmp_path / "reads.csv"), analyse_reads(reads)
    assert found.verdict == clean.verdict and kinds(found) == {"repeated-read"}
    pd.testing.assert_frame_equal(
        found.readers.sort_values("reader", kind="stable", ignore_index=True), clean.readers
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: pd.concat([t, t[:1].assign(confidence=9)]), "'Ana' has repeated reads of case '000'"),
        (
            lambda t: t.assign(truth=t["truth"].mask(t.index == 0, "malignant")),
            "'000' has conflicting values",
        ),
        (lambda t: t.assign(answer=t["answer"].mask(t.index == 0, "malignnat")), "looks like 'malignant'"),
        (lambda t: t.assign(answer=t["answer"].mask(t.index == 0, "B")), "looks like 'benign'"),
        (lambda t: t.assign(answer=t.index % 2), "none of the classes"),
        (lambda t: t.assign(reader=t["reader"].mask(t.index == 4)), "Row 5 below the headings has no reader"),
        (lambda t: t.assign(confidence=t["confidence"].astype(str).mask(t.index == 1, "x")), "not a number"),
        (lambda t: t.assign(p_benign=0.5 + (t.index == 3) / 10), "'003' has conflicting values in the p_"),
        (lambda t: t.assign(score=np.where(t.index == 3, np.inf, 1)), "row 4: the number is infinite"),
        (lambda t: t.assign(condition=t["condition"].mask(t.index == 1, "unadied")), "'unadied' has only 1"),
        (lambda t: t.drop(columns="answer"), "no answer and no score"),
        (lambda t: t.assign(answer=t["answer"].mask(t["condition"] == "aided")), "Condition 'aided' has no"),
        (lambda t: t.drop(columns="condition"), "no column 'condition'"),
        (lambda t: t.assign(truth="benign"), "has 1 class"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(reads, tmp_path, spoil, message):
    spoil(reads).to_csv(tmp_path / "reads.csv", index=False)
    with pytest.raises(InputError, match=message) as refusal:
        analyse_reads(tmp_path / "reads.csv", tmp_path / "out")
    assert refusal.value.finding.file.endswith("reads.csv") and not (tmp_path / "out").exists()


def test_an_empty_answer_is_a_missing_read_and_not_a_wrong_one(reads):
    blank = analyse_reads(reads.assign(answer=reads["answer"].mask(reads.index == 3)))
    assert blank.verdict == analyse_reads(reads.drop(index=3)).verdict
    assert "1 of 72 reads missing" in blank.results["mrmc"]["auc"]["estimator"]
    assert "missing-read" in kinds(blank)


def test_a_reader_who_missed_a_condition_is_named_and_left_out_of_the_test(reads):
    found = analyse_reads(reads[(reads["reader"] != "Cy") | (reads["condition"] == "unaided")])
    assert found.verdict == analyse_reads(reads[reads["reader"] != "Cy"]).verdict
    assert found.results["mrmc"]["auc"]["readers_left_out"] == ["Cy"] and len(found.readers) == 5


def test_a_case_with_no_truth_is_left_out_by_name(reads):
    found = analyse_reads(reads.assign(truth=reads["truth"].mask(reads["case"] == "007")))
    assert [finding.case for finding in found.findings if finding.leaves_case_out] == ["007"]
    assert found.results["cases"] == 11


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda t: t[t["condition"] == "aided"], "one condition"),
        (lambda t: t[t["reader"] == "Ana"], "these readers only"),
        (lambda t: t.assign(answer=t["truth"], confidence=3), "no variance"),
        (lambda t: t[(t["reader"] == "Ana") == (t["condition"] == "aided")], "in condition"),
        (lambda t: t[(t["reader"] + t["condition"]).isin(["Anaaided", "Benunaided"])], "No test is possible"),
        (lambda t: t[t["case"] < "002"], "accuracy"),
        (lambda t: t.assign(mode="teaching"), "give no verdict"),
    ],
)
def test_an_odd_design_gets_a_report_and_strict_json(reads, tmp_path, change, said):
    assert said in analyse_reads(change(reads), tmp_path).verdict
    results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    assert {"F", "df1", "df2", "p"} <= set(results["mrmc"]["accuracy"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"[ >]nan\b", page)


def test_teaching_reads_never_count_for_a_study(reads):
    mixed = pd.concat([reads.assign(mode="study"), reads.assign(mode="teaching", answer=reads["truth"])])
    assert analyse_reads(mixed).verdict == analyse_reads(reads).verdict


def test_an_answer_that_no_case_has_is_wrong_for_either_class(reads):
    reads = reads.assign(answer=reads["truth"].mask(reads["case"] < "002", "cyst"))
    found = analyse_reads(reads)
    assert found.readers[["sensitivity", "specificity"]].to_numpy() == pytest.approx(5 / 6)
    assert "other-answer" in kinds(found) and not kinds(analyse_reads(reads, other_answers=["cyst"]))


def test_probabilities_are_the_models_unless_they_vary_by_reader(reads):
    by_case = reads["case"].astype(int) % 2 * 0.5 + 0.2
    models = analyse_reads(reads.assign(p_malignant=by_case))
    assert models.results["model"]["auc"] == 1 and models.verdict == analyse_reads(reads).verdict
    two_models = analyse_reads(reads.assign(p_malignant=by_case + (reads["condition"] == "aided") / 10))
    assert two_models.verdict == models.verdict and kinds(two_models) == {"several-models"}
    own = analyse_reads(reads.assign(p_malignant=by_case + reads.index / 1000))
    assert "auc" not in own.results["model"] and (own.readers["auc"] == 1).all()


def test_scores_follow_the_positive_class_and_a_threshold(reads):
    rated = reads.drop(columns=["answer", "confidence"]).assign(
        score=(reads["answer"] == "malignant") * 2 + 1
    )
    at_three = analyse_reads(rated, threshold=3).readers
    assert at_three["sensitivity"].equals(analyse_reads(reads).readers["sensitivity"])
    reversed_ = analyse_reads(rated, positive="Benign")
    assert reversed_.readers["auc"].to_numpy() == pytest.approx(1 - at_three["auc"])
    assert "reversed-score" in kinds(reversed_)


@pytest.mark.parametrize(
    "names", [("Without AI", "With AI"), ("no CAD", "CAD"), ("2", "10"), ("pre", "post")]
)
def test_the_baseline_is_found_by_name_whatever_the_row_order(reads, names):
    renamed = reads[::-1].replace({"condition": dict(zip(("unaided", "aided"), names, strict=True))})
    assert analyse_reads(renamed).results["conditions"] == names
    assert analyse_reads(renamed, conditions=names[::-1]).results["conditions"] == names[::-1]


def test_names_stay_text_and_other_work_is_kept(reads, tmp_path):
    reads = reads.replace({"reader": {"Ana": "<script>$x^$</script>", "Ben": "=1+1"}})
    (tmp_path / "report.html").write_text("a run's report", encoding="utf-8")
    with pytest.raises(InputError, match="other work"):
        analyse_reads(reads, tmp_path)
    analyse_reads(reads, tmp_path, overwrite=True)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "\n'=1+1," in (tmp_path / "readers.csv").read_text(encoding="utf-8")
    assert (tmp_path / "figures/reader-roc-2.svg").exists()
    analyse_reads(reads.drop(columns="confidence"), tmp_path)
    assert not (tmp_path / "figures/reader-roc-2.svg").exists()


@pytest.mark.parametrize(
    "names",
    [
        ("standard", "AI"),
        ("standard", "standard + AI"),
        ("non-assisted", "AI-assisted"),
        ("session 2", "session 10"),
        ("radiologist", "radiologist+CAD"),
        ("AI off", "AI on"),
        ("FALSE", "TRUE"),
        ("unaided", "prediction shown"),
        ("unaided", "standard AI"),
        ("control", "two AI models"),
    ],
)
def test_a_gain_is_not_turned_into_a_loss_by_the_conditions_names(reads, names):
    renamed = reads.replace({"condition": dict(zip(("unaided", "aided"), names, strict=True))})
    assert analyse_reads(renamed[::-1]).results["conditions"] == names


def rated(reads):
    """With the score that each answer and confidence stand for."""
    score = np.where(reads["answer"] == "malignant", 5 + reads["confidence"], 6 - reads["confidence"])
    return reads.drop(columns=["confidence", "model_answer"]).assign(score=score)


@pytest.mark.parametrize("codes", ["12", "21", "AB", "BA"])
def test_scores_say_which_of_two_meaningless_classes_is_positive(reads, codes):
    coded = (
        rated(reads).drop(columns="answer").replace({"truth": {"benign": codes[0], "malignant": codes[1]}})
    )
    result = analyse_reads(coded)
    assert result.results["positive"] == codes[1]
    assert result.readers["auc"].tolist() == pytest.approx(analyse_reads(reads).readers["auc"].tolist())


def test_answers_say_which_way_the_scores_run(reads):
    falling = analyse_reads(rated(reads).assign(score=lambda table: 11 - table["score"]))
    pd.testing.assert_frame_equal(falling.readers, analyse_reads(reads).readers)
    assert "falling-score" in kinds(falling) and not kinds(analyse_reads(rated(reads)))
    assert "score-unlike-answers" in kinds(analyse_reads(reads.rename(columns={"confidence": "score"})))


def test_dashes_are_gaps_and_a_forms_wording_is_dropped(reads):
    typed = reads.assign(
        answer=reads["answer"].mask(reads.index == 3, "-"),
        model_answer=reads["model_answer"].where(reads["condition"] == "aided", "None"),
        confidence=reads["confidence"].astype(str) + " - so sure",
    )
    result, expected = analyse_reads(typed), analyse_reads(reads.drop(index=3))
    pd.testing.assert_frame_equal(result.readers, expected.readers)
    assert result.results["influence"] == expected.results["influence"]
    signs = analyse_reads(reads.replace({"benign": "-", "malignant": "+"}), positive="+")
    pd.testing.assert_frame_equal(signs.readers, analyse_reads(reads).readers)


def test_the_report_draws_all_of_thirty_readers_and_states_a_sample_size(reads, tmp_path):
    many = pd.concat(reads.assign(reader=reads["reader"] + str(copy)) for copy in range(10))
    result = analyse_reads(many, tmp_path, effect=0.1)
    page = result.report.read_text(encoding="utf-8")
    assert "Readers 1 to 15 of 30" in page and "Readers 16 to 30 of 30" in page
    plans = pd.DataFrame(result.results["sample_size"]["plans"]).set_index(["metric", "basis", "readers"])
    cases = plans["cases"].to_dict()["auc", "chosen", 30]
    assert f"0.1 in AUC with 80% power, a full study needs 30 readers and {cases:,.0f} cases." in page


def test_the_sample_size_counts_cases_where_patients_have_several(reads):
    def plans(table):
        return pd.DataFrame(analyse_reads(table, effect=0.1).results["sample_size"]["plans"])[
            "cases"
        ].dropna()

    # Three copies of each case hold no more evidence than one.
    tripled = pd.concat(reads.assign(patient=reads["case"], case=reads["case"] + copy) for copy in "abc")
    assert len(plans(reads)) > 10 and plans(tripled).tolist() == (3 * plans(reads)).tolist()


def test_two_models_are_not_scored_on_the_cases_where_they_agree(reads):
    other = reads[reads["condition"] == "aided"].assign(condition="other model", model_answer=reads["truth"])
    result = analyse_reads(pd.concat([reads, other]))
    assert analyse_reads(reads).results["model"]["accuracy"] == pytest.approx(10 / 12)
    assert result.results["model"] == {} and "several-models" in kinds(result)
    following = pd.DataFrame(result.results["influence"]["by_experience"]).set_index("condition")
    assert following.loc["other model", "misled"].sum() == 0 < following.loc["other model", "helped"].sum()


def test_the_models_auc_is_over_the_classes_that_readers_rated():
    # The model ranks class a perfectly, and cannot tell b from c.
    table = pd.DataFrame(
        {"truth": list("aabbcc"), "p_a": [0.8, 0.8, 0.2, 0.2, 0.2, 0.2], "score": range(6, 0, -1)}
    )
    table = table.assign(p_b=(1 - table["p_a"]) / 2, reader="Ana", condition="unaided", case=range(6))
    assert analyse_reads(table, positive="a").results["model"]["auc"] == 1
    answered = table.drop(columns="score").assign(answer=table["truth"], confidence=3)
    assert analyse_reads(answered).results["model"]["auc"] == pytest.approx((1 + 0.75 + 0.75) / 3)


def test_nobody_follows_a_model_that_was_not_shown(reads):
    def following(table):
        return analyse_reads(table).results["influence"]["by_experience"]

    aided = reads["condition"] == "aided"
    assert following(pd.concat([reads, reads[aided].assign(condition="unaided again")])) == following(reads)
    assert following(reads.assign(model_answer=reads["model_answer"].mask(aided))) == following(reads)
    hidden = reads["model_answer"].mask(aided & (reads["reader"] == "Ana"), "not shown")
    assert following(reads.assign(model_answer=hidden)) == following(reads[reads["reader"] != "Ana"])


def test_the_verdict_is_on_accuracy_where_the_scores_never_change(reads):
    assert "mean accuracy was" in analyse_reads(reads.assign(score=reads["case"].astype(int))).verdict


def test_a_dash_among_worded_confidences_is_a_gap(reads):
    words = reads["confidence"].map(dict(enumerate(["very low", "low", "medium", "high", "very high"], 1)))
    typed = reads.assign(confidence=words).mask(
        pd.DataFrame(
            {name: reads.index == 3 if name in ("answer", "confidence") else False for name in reads}
        ),
        "-",
    )
    pd.testing.assert_frame_equal(analyse_reads(typed).readers, analyse_reads(reads.drop(index=3)).readers)
