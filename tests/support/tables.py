"""Synthetic feature tables, and cross-validation over them."""

import numpy as np
import pandas as pd

from lesionlab.core.dataset import Dataset
from lesionlab.evaluation.arms import ModelOptions, make_arms
from lesionlab.evaluation.fold import fit_fold
from lesionlab.stats.splits import make_split_plan


def dataset_of(values, groups=None, clinical=None):
    table = pd.DataFrame(values).add_prefix("x")
    blocks = {"other": tuple(table.columns), "clinical": tuple(clinical or ())}
    ids = np.arange(len(table)).astype(str)
    return Dataset(table.assign(**clinical or {}), blocks, ids, ids if groups is None else np.asarray(groups))


def shifted_classes(rows=90, columns=20, classes=2, shift=1.5, seed=0):
    """Normal noise, with each class shifted along a column of its own."""
    y = np.arange(rows) % classes
    values = np.random.default_rng(seed).normal(size=(rows, columns))
    values[np.arange(rows), y] += shift
    return values, y


def fit(dataset, y, fold, model, options=None, seed=0, chosen=None):
    options = options or ModelOptions()
    (arm,) = make_arms([model], dataset, options)
    n_classes = int(y[fold.train].max()) + 1
    positive = 1 if n_classes == 2 else None
    return fit_fold(
        dataset, y, fold, arm, options, n_classes=n_classes, positive=positive, seed=seed, chosen=chosen
    )


def first_fold(dataset, y, inner_folds=3):
    return make_split_plan(y, dataset.groups, folds=3, inner_folds=inner_folds)[0].folds[0]


def cross_validate(dataset, y, model, options=None, folds=3, inner_folds=2, seed=0):
    """Held-out probabilities for every row."""
    plan, _ = make_split_plan(y, dataset.groups, folds=folds, inner_folds=inner_folds, seed=seed)
    probabilities = np.empty((len(y), y.max() + 1))
    for fold in plan.folds:
        probabilities[fold.test] = fit(dataset, y, fold, model, options, seed).probabilities
    return probabilities
