import pandas as pd
import pytest
from support.studies import command, feature_table, save

import lesionlab as ll

# Ammari, Quillent et al., Table 3: balanced accuracy, accuracy, specificity, sensitivity, F1.
# The paper misprints logistic regression's overall sensitivity as 0.500; its own Table 4 gives 0.600.
TABLE_3 = {
    "forest": {
        "all": (0.702, 0.720, 0.860, 0.720, 0.714),
        "pleomorphic": (0.724, 0.840, 0.947, 0.500, 0.600),
        "warthin": (0.845, 0.840, 0.833, 0.857, 0.750),
        "carcinoma": (0.760, 0.760, 0.769, 0.750, 0.750),
    },
    "logistic": {
        "all": (0.560, 0.600, 0.800, 0.600, 0.592),
        "pleomorphic": (0.697, 0.800, 0.895, 0.500, 0.545),
        "warthin": (0.687, 0.800, 0.944, 0.429, 0.545),
        "carcinoma": (0.606, 0.600, 0.462, 0.750, 0.643),
    },
}


def test_the_parotid_predictions_give_the_papers_table_3(shared, tmp_path):
    done = command("score", shared / "readers" / "parotid_predictions.csv", "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    models = ll.score(shared / "readers" / "parotid_predictions.csv", tmp_path).models
    for model, rows in TABLE_3.items():
        assert models[model]["auc"] is None
        for name, expected in rows.items():
            by_class = [row for label, row in models[model]["by_class"].items() if label.startswith(name)]
            row = by_class[0] if by_class else models[model]
            keys = (
                "balanced_accuracy",
                "accuracy",
                "specificity",
                "sensitivity",
                "f1" if by_class else "f1_weighted",
            )
            assert [row[key] for key in keys] == pytest.approx(expected, abs=5.01e-4)


def test_scoring_a_runs_predictions_gives_its_figures(tmp_path):
    run = ll.run(feature_table(n=40, copies=2), tmp_path / "run", repeats=2, folds=3)
    scored = ll.score(run.folder / "predictions.csv", tmp_path / "scores").models["auto"]
    assert scored == {key: run.models["auto"][key] for key in scored}
    with pytest.raises(ll.InputError, match="holds a run"):
        ll.score(run.folder / "predictions.csv", run.folder, overwrite=True)


def test_one_column_of_probabilities_and_untidy_labels_will_do(tmp_path):
    table = pd.DataFrame(
        {
            "Label": ["Benign ", "benign", "benign", "malignant", "malignant", None],
            "Predicted": ["benign", "BENIGN", "malignant", "malignant", "benign", "benign"],
            "p_malignant": [0.1, 0.4, 0.6, 0.9, 0.45, 0.2],
        }
    )
    done = command("score", save(table, tmp_path / "table.csv"), "-o", tmp_path / "out")
    assert done.returncode == 3
    assert "Case 6" in done.stderr
    metrics = ll.score(table, tmp_path / "out").models["model"]
    assert (metrics["auc"], metrics["sensitivity"], metrics["specificity"]) == pytest.approx(
        (5 / 6, 1 / 2, 2 / 3)
    )


def test_probabilities_in_the_predicted_column_are_refused(tmp_path):
    with pytest.raises(ll.InputError, match="do not look like the labels"):
        ll.score(pd.DataFrame({"label": [0, 1, 1], "predicted": [0.2, 0.7, 0.9]}), tmp_path)


@pytest.mark.parametrize(
    "columns",
    [
        {"label": [0.0, 0.0, 1.0, 1.0], "predicted": [0, 1, 0, 1], "p_1.0": [0.1, 0.6, 0.4, 0.9]},
        {"label": [False, False, True, True], "predicted": [0, 1, 0, 1], "p_1": [0.1, 0.6, 0.4, 0.9]},
        {"label": list("aabb"), "predicted": list("abab"), "P_B": [0.1, 0.6, 0.4, 0.9], "p_value": [0.5] * 4},
    ],
)
def test_probabilities_are_found_however_the_classes_are_spelt(tmp_path, columns):
    results = ll.score(pd.DataFrame(columns), tmp_path)
    assert (len(results["classes"]), results.models["model"]["auc"]) == (2, 0.75)


def test_a_class_with_no_test_case_keeps_its_probabilities_and_a_stray_answer_is_named(tmp_path):
    table = pd.DataFrame(
        {
            "label": list("aabb"),
            "predicted": list("abab"),
            "p_b": [0.1, 0.5, 0.2, 0.8],
            "p_c": [0.1, 0.1, 0.7, 0.1],
        }
    )
    results = ll.score(table, tmp_path)
    assert results["classes"] == ["a", "b", "c"]
    assert results.models["model"]["by_class"]["a"]["auc"] == 1
    table.loc[0, "predicted"] = "unsure"
    with pytest.raises(ll.InputError, match="'unsure' is no case's label"):
        ll.score(table, tmp_path)
    assert "stray-answer" in {
        each.kind for each in ll.score(table[["label", "predicted"]], tmp_path).findings
    }
