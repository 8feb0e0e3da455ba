"""Accuracy and time of the table models on the 20 radMLBench tables: 5 folds, 3 repeats.

python benchmarks/models.py [--models auto,forest,logistic] [--seed N]
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from common import DATA, print_table
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lesionlab.core.dataset import Dataset, Fold
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.families import warm_up
from lesionlab.evaluation.fold import fit_fold
from lesionlab.stats.metrics import auc
from lesionlab.stats.splits import make_split_plan

Predict = Callable[[Dataset, np.ndarray, Fold], np.ndarray]


def ours(arm: Arm, seed: int, dataset: Dataset, y: np.ndarray, fold: Fold) -> np.ndarray:
    return fit_fold(dataset, y, fold, arm, ModelOptions(), n_classes=2, positive=1, seed=seed).probabilities[
        :, 1
    ]


def papers_final_model(dataset: Dataset, y: np.ndarray, fold: Fold) -> np.ndarray:
    forest = RandomForestClassifier(
        43, max_depth=22, min_samples_leaf=3, class_weight="balanced", random_state=0
    )
    model = make_pipeline(SimpleImputer(), VarianceThreshold(), StandardScaler(), SelectKBest(k=5), forest)
    values = dataset.table.to_numpy()
    return model.fit(values[fold.train], y[fold.train]).predict_proba(values[fold.test])[:, 1]


def validate(predict: Predict, table: pd.DataFrame, seed: int) -> list[float]:
    """The AUC of each repeat's pooled predictions and of each fold, the Brier score, and seconds."""
    y, features = table["Target"].to_numpy(int), table.drop(columns=["ID", "Target"]).astype(float).copy()
    ids = np.arange(len(y)).astype(str)
    dataset = Dataset(features, {"other": tuple(features.columns)}, ids, ids)
    plan, _ = make_split_plan(y, ids, folds=5, repeats=3, seed=seed)
    chances, by_fold, started = np.empty((3, len(y))), [], time.process_time()
    for fold in plan.folds:
        chances[fold.repeat, fold.test] = predict(dataset, y, fold)
        by_fold.append(auc(y[fold.test] == 1, chances[fold.repeat, fold.test]))
    pooled = np.mean([auc(y == 1, repeat) for repeat in chances])
    return [pooled, np.mean(by_fold), np.square(chances - y).mean(), time.process_time() - started]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tables = [pd.read_csv(path) for path in sorted((DATA / "radmlbench").glob("*.csv.gz"))]
    contenders: dict[str, Predict] = {"the parotid paper's final model": papers_final_model}
    for name in arguments.models.split(","):
        warm_up(arm := Arm(name, name, ("other",)))
        contenders[name] = partial(ours, arm, arguments.seed)
    rows = []
    for name, predict in contenders.items():
        *figures, seconds = np.mean([validate(predict, table, arguments.seed) for table in tables], axis=0)
        rows.append([name, *(f"{figure:.4f}" for figure in figures), float(seconds)])
    print_table(["Model", "AUC, pooled", "AUC, mean of folds", "Brier score", "CPU s a table"], rows)


if __name__ == "__main__":
    main()
