"""What else could explain a model's figures: the site, the patient, or one sequence alone.

The experiments here refit the settings that the run already chose. None repeats a search.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lesionlab.core.dataset import Dataset, Fold
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.fold import FoldResult, refit
from lesionlab.evaluation.scores import Estimate, auc_estimate
from lesionlab.evaluation.screening import combat_covariates
from lesionlab.evaluation.search import Settings
from lesionlab.stats.splits import grouped_folds

MOST_SITES = 12
Test = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Experiment:
    """One refit. Those that share a `test`, such as `("only", "t2")`, are pooled. `without` names columns."""

    test: Test
    train: np.ndarray
    held_out: np.ndarray
    chosen: Settings
    without: frozenset[str] = frozenset()
    ignores_groups: bool = False


def run_experiment(
    dataset: Dataset, y: np.ndarray, arm: Arm, options: ModelOptions, seed: int, experiment: Experiment
) -> np.ndarray:
    blocks = {
        name: tuple(c for c in columns if c not in experiment.without)
        for name, columns in dataset.blocks.items()
    }
    options = options.model_copy(update={"combat_covariates": combat_covariates(dataset, options)})
    dataset = replace(
        dataset, blocks=blocks, groups=dataset.ids if experiment.ignores_groups else dataset.groups
    )
    model = refit(
        dataset.take(experiment.train),
        y[experiment.train],
        arm,
        options,
        experiment.chosen,
        n_classes=y.max() + 1,
        seed=seed,
    )
    return model.predict_proba(dataset.take(experiment.held_out))


def largest_sites(sites: np.ndarray) -> list[str]:
    names, counts = np.unique(sites, return_counts=True)
    return names[np.argsort(-counts, kind="stable")].tolist()[:MOST_SITES]


def sites_left_out(
    dataset: Dataset, y: np.ndarray, chosen: Settings
) -> tuple[list[Experiment], dict[str, str]]:
    """An experiment for each site and, for each site that allows none, the reason."""
    assert dataset.sites is not None
    experiments, reasons = [], {}
    for site in largest_sites(dataset.sites):
        here = dataset.sites == site
        elsewhere = ~np.isin(dataset.groups, dataset.groups[here])
        supply = [len(set(dataset.groups[elsewhere & (y == number)])) for number in range(y.max() + 1)]
        if len(set(y[here])) < 2:
            reasons[site] = "it has one case" if here.sum() == 1 else "it has one class"
        elif min(supply) < 2:
            reasons[site] = "the other sites lack a class"
        else:
            experiments.append(
                Experiment(("site", site), np.flatnonzero(elsewhere), np.flatnonzero(here), chosen)
            )
    return experiments, reasons


def groups_ignored(y: np.ndarray, fitted: Sequence[FoldResult], seed: int) -> Iterator[Experiment]:
    """The mistake of splitting by image, made on purpose."""
    for (train, test), result in zip(
        grouped_folds(y, np.arange(len(y)), len(fitted), seed), fitted, strict=True
    ):
        yield Experiment(("ungrouped", ""), train, test, result.chosen, ignores_groups=True)


def by_sequence(
    columns: Sequence[str], owners: dict[str, str], folds: Sequence[Fold], fitted: Sequence[FoldResult]
) -> Iterator[Experiment]:
    """Each sequence alone, and left out. `owners` gives the sequence of each measured column."""
    sequences = list(dict.fromkeys(owners[name] for name in columns if name in owners))
    for sequence in sequences if len(sequences) > 1 else ():
        own = frozenset(name for name in columns if owners.get(name) == sequence)
        for kind, without in (("only", frozenset(columns) - own), ("without", own)):
            for fold, result in zip(folds, fitted, strict=True):
                yield Experiment((kind, sequence), fold.train, fold.test, result.chosen, without)


def site_alone(dataset: Dataset, y: np.ndarray, folds: Sequence[Fold], seed: int) -> Estimate:
    """The AUC of answering with the classes' shares at the case's site, in its fold's training rows.

    Cases are ranked within their folds. Across folds, one site's shares differ only by who was held out.
    """
    assert dataset.sites is not None
    site_of = np.unique(dataset.sites, return_inverse=True)[1]
    shares = []
    for fold in folds:
        counts = np.zeros((site_of.max() + 1, y.max() + 1))
        np.add.at(counts, (site_of[fold.train], y[fold.train]), 1)
        counts += counts.sum(axis=0) / counts.sum()
        shares.append((counts / counts.sum(axis=1, keepdims=True))[site_of[fold.test]])
    rows = np.concatenate([fold.test for fold in folds])
    strata = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    return auc_estimate(
        y[rows], np.vstack(shares), dataset.groups[rows], seed, strata, cross_validated=len(folds) > 1
    )


def site_share(values: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """For each feature, the share of its variance that lies between the sites."""
    import pandas as pd

    centred = pd.DataFrame(values) - pd.DataFrame(values).mean()
    by_site = centred.groupby(sites)
    return ((by_site.mean() ** 2 * by_site.count()).sum() / (centred**2).sum().replace(0, np.nan)).to_numpy()
