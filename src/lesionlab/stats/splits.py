"""Stratified splits that keep each group on one side."""

from __future__ import annotations

import numpy as np

from lesionlab.core.dataset import Fold, SplitPlan
from lesionlab.core.errors import Finding, InputError

Split = tuple[np.ndarray, np.ndarray]

# One group to test, one to tune on and one to learn from.
FEWEST_GROUPS = 3
# From this many cases on, three inner folds tune as well as five.
MANY_CASES = 2000
_DEALS = 20


def make_split_plan(
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    split: np.ndarray | None = None,
    folds: int = 5,
    repeats: int = 1,
    inner_folds: int | None = None,
    seed: int = 0,
) -> tuple[SplitPlan, tuple[Finding, ...]]:
    """Plan nested cross-validation or, with `split` ("train" or "test" for each case), one fixed test.

    Without `inner_folds` there are five, or three for a large cohort.
    """
    labels, groups = np.asarray(labels), np.asarray(groups)
    inner_folds = inner_folds or (5 if len(labels) < MANY_CASES else 3)
    if min(folds, inner_folds) < 2 or repeats < 1:
        raise InputError(
            "Cross-validation needs at least 2 folds and 1 repeat.",
            "Raise --folds or --repeats.",
            kind="bad-setting",
        )
    if split is not None:
        return _fixed_plan(labels, groups, np.asarray(split), inner_folds, seed)
    rarest, available = _require_groups(labels, groups, FEWEST_GROUPS, "")
    used, findings = _usable_folds(folds, rarest, available)
    _, y = np.unique(labels, return_inverse=True)
    _, members = np.unique(groups, return_inverse=True)
    outer = tuple(
        _fold(y, members, pair, repeat, number, inner_folds, seed)
        for repeat in range(repeats)
        for number, pair in enumerate(grouped_folds(y, members, used, (seed, repeat), keep=2))
    )
    everything = np.arange(len(y)), np.empty(0, dtype=np.intp)
    return SplitPlan(outer, _fold(y, members, everything, 0, used, inner_folds, seed)), findings


def grouped_folds(
    y: np.ndarray, groups: np.ndarray, folds: int, seed: int | tuple[int, ...], *, keep: int = 1
) -> tuple[Split, ...]:
    """(train, test) rows of up to `folds` folds. Every training side has `keep` groups of every class."""
    _, members = np.unique(groups, return_inverse=True)
    _, y = np.unique(y, return_inverse=True)
    counts = np.zeros((members.max() + 1, y.max() + 1), dtype=np.intp)
    np.add.at(counts, (members, y), 1)
    held = counts > 0
    folds = min(folds, int(held.sum(axis=0).min()))
    random = np.random.default_rng(seed)
    # One deal is enough unless a rare class shares its groups with others.
    for _ in range(_DEALS):
        fold_of = _deal(counts, folds, random)
        sides = [fold_of == fold for fold in range(folds)]
        if all(side.any() and held[~side].sum(axis=0).min() >= keep for side in sides):
            return tuple((np.flatnonzero(~side[members]), np.flatnonzero(side[members])) for side in sides)
    raise InputError(
        "The groups cannot be split so that every class is left to learn from in every fold.",
        "Add cases of the rarest class, or merge it with another through --classes.",
        kind="too-few-groups",
    )


def fewest_groups(labels: np.ndarray, groups: np.ndarray) -> tuple[str, int]:
    """The class with the fewest groups, and their number."""
    sizes = {str(label): len(set(groups[labels == label].tolist())) for label in np.unique(labels)}
    return min(sizes.items(), key=lambda item: item[1])


def _deal(counts: np.ndarray, folds: int, random: np.random.Generator) -> np.ndarray:
    """Give each group to the fold that is shortest of the group's rarest class: rare and large ones first."""
    rarity = (counts > 0).sum(axis=0).argsort(kind="stable").argsort()
    stratum = np.where(counts > 0, rarity, len(rarity)).argmin(axis=1)
    sizes = counts.sum(axis=1)
    # The jitter makes repeats differ even where all the groups differ in size.
    order = np.lexsort((-sizes * random.uniform(0.25, 1, len(sizes)), rarity[stratum]))
    # A fold's total breaks ties: it adds less than one case to its load in any class.
    weights = counts + (sizes / (sizes.sum() + 1))[:, None]
    load = np.zeros((folds, counts.shape[1]))
    fold_of = np.empty(len(counts), dtype=np.intp)
    for group in order.tolist():
        fold_of[group] = fold = load[:, stratum[group]].argmin()
        load[fold] += weights[group]
    return fold_of


def _fold(
    y: np.ndarray, groups: np.ndarray, rows: Split, repeat: int, number: int, inner_folds: int, seed: int
) -> Fold:
    train, test = rows
    inner = grouped_folds(y[train], groups[train], inner_folds, (seed, repeat, number + 1))
    return Fold(repeat, number, train, test, inner)


def _usable_folds(folds: int, rarest: str, available: int) -> tuple[int, tuple[Finding, ...]]:
    # Two folds of three groups would leave a single one on a training side.
    used = FEWEST_GROUPS if available == FEWEST_GROUPS else min(folds, available)
    if used == folds:
        return folds, ()
    problem = f"Class '{rarest}' has only {available} groups, so {used} folds were used and not {folds}."
    return used, (Finding("warning", "fewer-folds", problem, "Its figures will be very uncertain."),)


def _require_groups(labels: np.ndarray, groups: np.ndarray, needed: int, where: str) -> tuple[str, int]:
    classes = np.unique(labels)
    if len(classes) < 2:
        found = f"only one class, '{classes[0]}'" if len(classes) else "no labelled case"
        raise InputError(
            f"There is {found}{where}, and a model needs at least two classes.",
            "Check the label column (--label) and --classes.",
            kind="one-class",
        )
    rarest, available = fewest_groups(labels, groups)
    if available < needed:
        raise InputError(
            f"Class '{rarest}' has {available} group{'s' * (available != 1)} (patients or lesions){where}, "
            f"and validation needs at least {needed} in every class.",
            "Add cases, or merge or drop the class with --classes. Check that --group names patients.",
            kind="too-few-groups",
        )
    return rarest, available


def _fixed_plan(
    labels: np.ndarray, groups: np.ndarray, split: np.ndarray, inner_folds: int, seed: int
) -> tuple[SplitPlan, tuple[Finding, ...]]:
    train, test = np.flatnonzero(split == "train"), np.flatnonzero(split == "test")
    if not len(train) or not len(test) or len(train) + len(test) < len(split):
        raise InputError(
            "The split column must mark every case as train or test, and hold both.",
            "Correct it, or remove it to use cross-validation.",
            kind="bad-split",
        )
    if shared := len(np.intersect1d(groups[train], groups[test])):
        raise InputError(
            f"{shared} group(s) have cases in both the training and the test set: a leak.",
            "Put all of a patient's cases on one side of the split column.",
            kind="group-in-both-splits",
        )
    if len(unseen := np.setdiff1d(labels[test], labels[train])):
        raise InputError(
            f"Class '{unseen[0]}' is in the test set only, so no model can learn it.",
            "Move some of its cases to train, or leave it out with --classes.",
            kind="bad-split",
        )
    _require_groups(labels[train], groups[train], 2, " in the training set")
    findings = tuple(
        Finding(
            "warning",
            "class-not-tested",
            f"The test set has no case of class '{label}', so its sensitivity and AUC cannot be measured.",
            "Move some of its cases to test.",
        )
        for label in np.setdiff1d(labels[train], labels[test])
    )
    fold = _fold(labels, groups, (train, test), 0, 0, inner_folds, seed)
    return SplitPlan((fold,), fold), findings
