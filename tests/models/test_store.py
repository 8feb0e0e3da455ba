import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.tables import dataset_of, first_fold, fit, shifted_classes

from lesionlab.core.errors import InputError
from lesionlab.evaluation.arms import ModelOptions
from lesionlab.evaluation.selection import model_features
from lesionlab.models.base import softmax
from lesionlab.models.forest import ForestClassifier
from lesionlab.models.pipeline import formula
from lesionlab.models.store import from_state, load_model, save_model, to_state


def fitted(model, rows=90, classes=3):
    X, y = shifted_classes(rows, 12, classes)
    X[::9, 6:] = np.nan
    dataset = dataset_of(X * 40 + 100, clinical={"sex": np.where(np.arange(rows) % 5 < 2, "f", "m")})
    return dataset, fit(dataset, y, first_fold(dataset, y), model, ModelOptions(trials=2, epochs=3)).model


@pytest.mark.parametrize(
    ("name", "rows"),
    [("auto", 90), ("auto", 800), ("forest", 90), ("logistic", 90), ("mlp", 90), ("naive", 90)],
)
def test_a_saved_model_predicts_the_same(name, rows, tmp_path):
    dataset, model = fitted(name, rows)
    save_model(model, tmp_path / "model")
    reordered = replace(dataset, table=dataset.table.iloc[:, ::-1].assign(extra=1))
    np.testing.assert_array_equal(
        load_model(tmp_path / "model").predict_proba(reordered), model.predict_proba(dataset)
    )


def test_a_saved_model_predicts_the_same_in_a_new_process(tmp_path):
    X, y = shifted_classes()
    from lesionlab.models.auto import AutoClassifier

    model = AutoClassifier().fit(X, y)
    save_model(model, tmp_path / "model")
    code = (
        "import json, sys; from lesionlab.models.store import load_model;"
        "print(load_model(sys.argv[1]).predict_proba(json.load(sys.stdin)).tolist())"
    )
    command = [sys.executable, "-c", code, tmp_path / "model"]
    printed = subprocess.run(
        command, input=json.dumps(X.tolist()), capture_output=True, text=True, check=True
    )
    np.testing.assert_allclose(json.loads(printed.stdout), model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_formula_gives_the_models_probabilities_from_raw_values(classes):
    dataset, model = fitted("logistic", classes=classes)
    intercepts, coefficients = formula(model)
    values = model_features(dataset, model)[coefficients.index].dropna()
    expected = model.predict_proba(dataset)[values.index]
    np.testing.assert_allclose(softmax(intercepts + (values @ coefficients).to_numpy()), expected, atol=1e-9)
    assert formula(fitted("forest")[1]) is None


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-40], lambda data: data[:-40] + b"\x07" * 40, lambda _: b"hello"]
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    save_model(fitted("forest")[1], tmp_path / "model")
    (tmp_path / "model").write_bytes(damage((tmp_path / "model").read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize(("array", "value"), [("left", 0), ("left", 10**6), ("feature", 20), ("roots", -1)])
def test_a_tree_that_loops_or_points_outside_is_refused(array, value):
    forest = ForestClassifier(2).fit(*shifted_classes())
    getattr(forest.trees_, array)[0] = value
    with pytest.raises(InputError, match="damaged"):
        from_state(*to_state(forest))


def test_a_newer_format_and_an_absent_column_are_refused():
    dataset, model = fitted("logistic")
    state, arrays = to_state(model)
    with pytest.raises(InputError, match="newer release"):
        from_state(state | {"format": 99}, arrays)
    with pytest.raises(InputError, match="'sex'"):
        model.predict_proba(replace(dataset, table=dataset.table.drop(columns="sex")))
