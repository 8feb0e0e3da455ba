"""The parotid paper's grid search against GridSearchCV, on one training set of the paper's size.

The data are synthetic: 86 patients, 432 correlated features and three classes. GridSearchCV would need many
minutes for the whole forest grid, so both sides search a part of it unless --whole is given.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from common import print_table, race
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from lesionlab.evaluation.arms import ModelOptions
from lesionlab.evaluation.grid import FOREST, LOGISTIC, Grid
from lesionlab.evaluation.search import InnerSplit, Task, Training
from lesionlab.models.base import class_weights
from lesionlab.models.forest import ForestClassifier
from lesionlab.models.linear import LogisticClassifier
from lesionlab.models.scaling import Standardiser
from lesionlab.models.selection import FTestSelector
from lesionlab.stats.splits import grouped_folds

random = np.random.default_rng(0)
Y = np.repeat([0, 1, 2], [21, 24, 41])
FACTORS = random.normal(size=(86, 30)) + np.eye(3, 30)[Y] * 2
X = FACTORS[:, random.integers(30, size=432)] + 0.5 * random.normal(size=(86, 432))
SPLITS = grouped_folds(Y, np.arange(86), 5, 0)


def fast(grid: Grid) -> Any:
    splits = [InnerSplit(Training(X[learn], Y[learn], learn), X[rest], rest) for learn, rest in SPLITS]
    task = Task(Training(X, Y, np.arange(86)), splits, ModelOptions(protocol="parotid"), 3, None, 0)
    return grid.search(task).trials


def plain(steps: tuple[Any, Any, Any], candidates: list[dict[str, Any]]) -> np.ndarray:
    pipeline = Pipeline(list(zip(("scale", "select", "model"), steps, strict=True)))
    grid = [
        {
            name if name == "model" else f"{'select' if name == 'k' else 'model'}__{name}": [each[name]]
            for name in each
        }
        for each in candidates
    ]
    search = GridSearchCV(pipeline, grid, scoring="roc_auc_ovr", cv=SPLITS, refit=False, error_score="raise")
    return search.fit(X, Y).cv_results_["mean_test_score"]


def in_scikit_learn(settings: dict[str, Any]) -> dict[str, Any]:
    settings = settings | {"class_weight": dict(enumerate(class_weights(Y, settings["class_weight"])))}
    if "solver" in settings:
        return settings | ({} if settings["solver"] == "lbfgs" else {"solver": "saga", "l1_ratio": 1})
    forest = {"best": RandomForestClassifier, "random": ExtraTreesClassifier}[settings.pop("splitter")]
    return settings | {"model": forest(random_state=0)}


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def compare(name: str, grid: Grid, classifier: Any) -> list[Any]:
    trials, ours = fast(grid), race({"": lambda: fast(grid)}, rounds=3)[""]
    candidates = trials[[*grid.fitted, *grid.shared]].to_dict("records")
    scores, same = timed(lambda: plain((Standardiser(), FTestSelector(), classifier), candidates))
    steps = StandardScaler(), SelectKBest(), LogisticRegression(tol=1e-2)
    _, theirs = timed(lambda: plain(steps, [in_scikit_learn(each) for each in candidates]))
    gap = f"{np.abs(scores - trials['auc']).max():.0e}"
    return [name, len(candidates), ours, same, same / ours, gap, theirs, theirs / ours]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whole", action="store_true")
    part = {"k": (15,), "max_features": ("sqrt",), "min_samples_leaf": (3,)}
    forest = FOREST if parser.parse_args().whole else replace(FOREST, fitted={**FOREST.fitted, **part})
    with threadpool_limits(1):
        rows = [
            compare("forest", forest, ForestClassifier()),
            compare("logistic", LOGISTIC, LogisticClassifier()),
        ]
    same = ["GridSearchCV, same pipeline (s)", "Ratio", "Largest AUC gap"]
    print_table(
        ["Model", "Candidates", "Ours (s)", *same, "GridSearchCV, scikit-learn's steps (s)", "Ratio"], rows
    )


if __name__ == "__main__":
    main()
