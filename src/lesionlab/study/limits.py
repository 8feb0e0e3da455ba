"""What a study's cases cannot support: a refusal where an option cannot work, or else a finding."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lesionlab.core.cohort import Cohort
from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.stats.conformal import groups_needed
from lesionlab.study.folds import Problem
from lesionlab.study.settings import StudySettings


def refuse_unusable_options(cohort: Cohort, settings: StudySettings) -> None:
    """Before the cases are measured, the site may still come from their headers."""
    options, table, file = settings.model, cohort.table, cohort.path or ""
    if options.sensitivity is not None and table["label"].nunique() > 2:
        raise InputError("--sensitivity needs two classes.", "Merge the others with --classes.", file)
    if options.stability is not None and not cohort.cases:
        problem = "--stability measures each case again, which needs its image."
        raise InputError(problem, "Run the cohort table that names the images and masks.", file)
    for name in set(options.combat_covariates or ()) - set(cohort.clinical):
        raise InputError(
            f"ComBat's covariate '{name}' is not a clinical column.", "Add it to --clinical.", file
        )
    if not options.combat or ("site" not in table and not cohort.features):
        return
    sites = sorted(set(table.get("site", ())))
    if len(sites) < 2:
        raise InputError("ComBat needs two sites or more.", "Name the column of sites with --site.", file)
    if options.combat_reference not in (None, *sites):
        problem = f"ComBat's reference, '{options.combat_reference}', is not one of the sites."
        raise InputError(problem, suggest(str(options.combat_reference), sites), file)


def small_classes(problem: Problem, coverage: float) -> dict[str, int]:
    """The classes of which some fold trains on too few groups to promise `coverage`, with that number."""
    groups, y = problem.dataset.groups, problem.y
    fewest = {
        name: min(len(set(groups[fold.train][y[fold.train] == number])) for fold in problem.plan.folds)
        for number, name in enumerate(problem.classes)
    }
    return {name: count for name, count in fewest.items() if count < groups_needed(coverage)}


def limit_findings(problem: Problem, coverage: float) -> Iterator[Finding]:
    for name, count in small_classes(problem, coverage).items():
        yield Finding(
            "warning",
            "small-class",
            f"Class '{name}' has as few as {count} training groups, and a {coverage:.0%} prediction set "
            f"needs {groups_needed(coverage)}. A model trained on so few never rules it out.",
            "Its probabilities cannot be well calibrated either. Add cases of this class.",
        )
    wanted = problem.options.sensitivity
    if wanted is not None and (count := small_classes(problem, wanted).get(problem.positive, 0)):
        yield Finding(
            "warning",
            "sensitivity-not-promised",
            f"A sensitivity of {wanted:.0%} cannot be promised from {count} training groups of "
            f"'{problem.positive}': it takes {groups_needed(wanted)}.",
            "The threshold is then the lowest probability that any of them got.",
        )
    if problem.options.combat:
        yield from _unharmonised(problem)


def _unharmonised(problem: Problem) -> Iterator[Finding]:
    sites, reference = problem.dataset.sites, problem.options.combat_reference
    assert sites is not None
    passed: set[str] = set()
    for fold in (*problem.plan.folds, problem.plan.final):
        names, counts = np.unique(sites[fold.train], return_counts=True)
        known = set(names[counts > 1].tolist())
        passed |= set(sites.tolist()) - (known if len(known) > 1 and reference in (None, *known) else set())
    if passed:
        problem_text = f"ComBat left {', '.join(sorted(passed))} unchanged in some folds."
        fix = "It needs two training cases of a site, and of the reference or another site."
        yield Finding("warning", "site-not-harmonised", problem_text, fix)
    constant = problem.dataset.table.select_dtypes("number").nunique() < 2
    if constant.any():
        text = (
            f"ComBat left {constant.sum():,} features that never vary as they are, such as "
            f"'{constant.idxmax()}'."
        )
        yield Finding("note", "constant-features", text)
