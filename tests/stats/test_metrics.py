import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

from lesionlab.evaluation.scores import Predictions, estimate, score_models
from lesionlab.stats import metrics
from lesionlab.stats.bootstrap import group_weights


def random_predictions(seed, n_classes, n=120):
    generator = np.random.default_rng(seed)
    truth = generator.integers(n_classes, size=n)
    scores = generator.integers(1, 5, (n, n_classes)) + 2.0 * np.eye(n_classes)[truth]
    return truth, scores / scores.sum(axis=1, keepdims=True), generator.integers(0, 4, n).astype(float)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_weighted_metrics_match_scikit_learn(seed, n_classes):
    truth, probabilities, weights = random_predictions(seed, n_classes)
    predicted = probabilities.argmax(axis=1)
    ours = metrics.overall_metrics(metrics.confusion(truth, predicted, n_classes, weights), positive=0)
    given = {"y_true": truth, "y_pred": predicted, "sample_weight": weights}
    assert ours["accuracy"] == pytest.approx(reference.accuracy_score(**given))
    assert ours["balanced_accuracy"] == pytest.approx(reference.balanced_accuracy_score(**given))
    assert ours["f1_weighted"] == pytest.approx(reference.f1_score(**given, average="weighted"))
    recall = {"pos_label": 0} if n_classes == 2 else {"average": "micro"}
    assert ours["sensitivity"] == pytest.approx(reference.recall_score(**given, **recall))
    scores = probabilities[:, 1] if n_classes == 2 else probabilities
    expected = reference.roc_auc_score(truth, scores, sample_weight=weights, multi_class="ovr")
    assert metrics.class_aucs(truth, probabilities, weights).mean() == pytest.approx(expected)


def test_roc_curve_matches_scikit_learn():
    truth, probabilities, _ = random_predictions(0, 2)
    expected = reference.roc_curve(truth, probabilities[:, 1], drop_intermediate=False)
    np.testing.assert_allclose(metrics.roc_curve(truth == 1, probabilities[:, 1]), expected)


def test_draws_do_not_depend_on_the_batch_size():
    whole, batched = (np.vstack(list(group_weights(9, draws=50, n_cases=n))) for n in (9, 150_000))
    np.testing.assert_array_equal(whole, batched)
    assert (whole.sum(axis=1) == 9).all()


def test_copies_of_a_patient_do_not_narrow_the_interval():
    truth, probabilities, _ = random_predictions(1, 2, n=60)

    def figures(copies):
        rows = np.repeat(np.arange(60), copies)
        answers = probabilities[rows].argmax(axis=1)
        return estimate(
            Predictions(("a", "b"), truth[rows], answers, probabilities[rows], rows, rows * 0), "b"
        )

    np.testing.assert_allclose(figures(1).overall["auc"], figures(5).overall["auc"])


def test_interval_of_accuracy_matches_the_binomial():
    truth = np.arange(1000) % 2
    predicted = np.where(np.arange(1000) < 800, truth, 1 - truth)
    figures = estimate(Predictions(("a", "b"), truth, predicted, None, np.arange(1000), truth * 0), "b")
    half_width = 1.96 * np.sqrt(0.8 * 0.2 / 1000)
    assert figures.overall["accuracy"] == pytest.approx((0.8, 0.8 - half_width, 0.8 + half_width), abs=0.003)
    assert np.isnan(figures.overall["auc"].value)


def test_figures_by_patient_never_pool_different_labels():
    frame = pd.DataFrame(
        [("p1", "a", "a", 0.1), ("p1", "a", "b", 0.6), ("p1", "b", "b", 0.9), ("p2", "b", "a", 0.3)],
        columns=["group", "label", "predicted", "p_b"],
    ).assign(model="m", repeat=1, p_a=lambda rows: 1 - rows["p_b"])
    by_patient = score_models(frame, ["a", "b"], "b")["m"].groups
    assert by_patient.confusion.tolist() == [[1, 0], [1, 1]]
    assert by_patient.predictions.probabilities[:, 1] == pytest.approx([0.35, 0.9, 0.3])


def test_a_cross_validated_interval_has_twice_the_variance():
    labels = np.tile(["a", "b"], 500)
    frame = pd.DataFrame(
        {"label": labels, "predicted": np.r_[labels[:600], labels[:599:-1]], "group": range(1000)}
    )
    fixed, crossed = (
        score_models(frame.assign(model="m", repeat=1, fold=fold), ["a", "b"], "b")["m"].cases.overall[
            "accuracy"
        ]
        for fold in (1, frame["group"] % 5)
    )
    assert (crossed.high - crossed.low) / (fixed.high - fixed.low) == pytest.approx(np.sqrt(2), abs=0.01)
