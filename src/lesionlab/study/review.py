"""The checks that a sharp reviewer would ask for, on the model that was named first."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from lesionlab.core.dataset import Fold
from lesionlab.evaluation import confounders
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.confounders import Experiment, Test
from lesionlab.evaluation.explanation import Reference, importance
from lesionlab.evaluation.review import Review, SiteRow
from lesionlab.evaluation.scores import Estimate, auc_estimate
from lesionlab.study.cache import Cache, Codec, digest
from lesionlab.study.folds import ArmResult, Problem, fit_arms
from lesionlab.study.workers import workers_for

_CODEC: Codec[np.ndarray] = Codec(lambda result: ({}, {"p": result}), lambda _, arrays: arrays["p"])
_CLINICAL = Arm("clinical alone", "logistic", ("clinical",))


class _Reviewer:
    """Works on the first repeat, whose folds hold each tested case once."""

    def __init__(self, problem: Problem, result: ArmResult, cache: Cache, jobs: int | None) -> None:
        self.problem, self.result, self.cache, self.jobs = problem, result, cache, jobs
        self.folds: Sequence[Fold] = [fold for fold in problem.plan.folds if fold.repeat == 0]
        self.fitted = result.folds[: len(self.folds)]
        self.rows = np.concatenate([fold.test for fold in self.folds])
        self.probabilities = np.vstack([fitted.probabilities for fitted in self.fitted])
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - started

    def auc(
        self,
        rows: np.ndarray,
        probabilities: np.ndarray,
        strata: np.ndarray | None = None,
        fits: int | None = None,
    ) -> Estimate:
        """`fits` counts the models whose predictions these are: by default, one for each fold."""
        problem, is_crossed = self.problem, (fits or len(self.folds)) > 1
        truth, groups = problem.y[rows], problem.dataset.groups[rows]
        return auc_estimate(truth, probabilities, groups, problem.seed, strata, cross_validated=is_crossed)

    def refit(self, experiments: Sequence[Experiment], label: str) -> dict[Test, Estimate]:
        problem, arm = self.problem, self.result.arm
        run = partial(
            confounders.run_experiment, problem.dataset, problem.y, arm, problem.options, problem.seed
        )

        def key(each: Experiment) -> str:
            rows = each.train.tolist(), each.held_out.tolist()
            return digest(problem.digest, asdict(arm), each.test, rows, each.chosen, sorted(each.without))

        jobs = workers_for(len(experiments) * self.result.final.refit_seconds, self.jobs)
        results = self.cache.run(run, experiments, key=key, codec=_CODEC, jobs=jobs, label=label)
        pooled: dict[Test, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        for experiment, probabilities in zip(experiments, results, strict=True):
            pooled[experiment.test].append((experiment.held_out, probabilities))
        estimates = {}
        for test, parts in pooled.items():
            rows, probabilities = map(np.concatenate, zip(*parts, strict=True))
            estimates[test] = self.auc(rows, probabilities, fits=len(parts))
        return estimates

    def with_sites(self, review: Review, may_refit: bool) -> Review:
        dataset, y = self.problem.dataset, self.problem.y
        assert dataset.sites is not None
        experiments, reasons = confounders.sites_left_out(dataset, y, self.result.final.chosen)
        left_out = self.refit(experiments, "Leaving out sites") if may_refit else {}
        tested_sites, answers = (
            dataset.sites[self.rows],
            np.concatenate([each.predicted for each in self.fitted]),
        )
        rows = []
        for site in confounders.largest_sites(dataset.sites):
            here = tested_sites == site
            counts = np.bincount(y[dataset.sites == site], minlength=len(self.problem.classes)).tolist()
            rows.append(
                SiteRow(
                    site,
                    dict(zip(self.problem.classes, counts, strict=True)),
                    self.auc(self.rows[here], self.probabilities[here]),
                    float(np.mean(answers[here] == y[self.rows[here]])) if here.any() else np.nan,
                    left_out.get(("site", site)),
                    reasons.get(site, ""),
                )
            )
        return replace(
            review,
            site_alone=confounders.site_alone(dataset, y, self.folds, self.problem.seed),
            within_sites=self.auc(self.rows, self.probabilities, tested_sites),
            sites=rows,
            n_sites=len(set(dataset.sites)),
        )

    def clinical_alone(self) -> Estimate:
        problem = self.problem
        dataset = replace(
            problem.dataset, table=problem.dataset.table[list(problem.dataset.blocks["clinical"])], repeats=()
        )
        plan = replace(problem.plan, folds=tuple(self.folds), final=self.folds[0])
        plain = replace(problem, dataset=dataset, plan=plan, options=ModelOptions())
        (result,) = fit_arms(plain, [_CLINICAL], cache=self.cache, jobs=None, label="Clinical columns alone")
        return self.auc(self.rows, np.vstack([fitted.probabilities for fitted in result.folds]))


def review_model(
    problem: Problem,
    result: ArmResult,
    reference: Reference | None,
    sequences: Sequence[str],
    *,
    cache: Cache,
    jobs: int | None,
) -> Review:
    reviewer = _Reviewer(problem, result, cache, jobs)
    dataset, folds, fitted = problem.dataset, reviewer.folds, reviewer.fitted
    # A CNN takes as long to refit as a whole study of the other models.
    may_refit = result.arm.model != "cnn"
    review = Review(reviewer.auc(reviewer.rows, reviewer.probabilities), may_refit, seconds=reviewer.seconds)
    if dataset.sites is not None and len(set(dataset.sites)) > 1:
        with reviewer.timed("sites"):
            review = reviewer.with_sites(review, may_refit)
    if "clinical" in dataset.blocks and result.arm.blocks != ("clinical",):
        with reviewer.timed("clinical_alone"):
            review = replace(review, clinical_alone=reviewer.clinical_alone())
    if may_refit and len(folds) > 1 and len(set(dataset.groups)) < len(dataset):
        with reviewer.timed("groups_ignored"):
            found = reviewer.refit(
                list(confounders.groups_ignored(problem.y, fitted, problem.seed)), "Ignoring groups"
            )
            review = replace(review, groups_ignored=found["ungrouped", ""])
    if may_refit and len(sequences) > 1:
        with reviewer.timed("sequences"):
            columns = [name for block in result.arm.blocks for name in dataset.blocks[block]]
            owners = _owners(set(columns) - set(dataset.blocks.get("clinical", ())), sequences)
            found = reviewer.refit(
                list(confounders.by_sequence(columns, owners, folds, fitted)), "Trying each sequence"
            )
            pairs = {
                name: (found[kind, name], found["without", name]) for kind, name in found if kind == "only"
            }
            review = replace(review, sequences=pairs)
    if reference and reference.clusters:
        with reviewer.timed("importance"):
            models = [each.model for each in fitted]
            rises = importance(dataset, problem.y, folds, models, reference.clusters, problem.seed)
            review = replace(review, clusters=reference.clusters, importance=rises)
    return review


def _owners(columns: set[str], sequences: Sequence[str]) -> dict[str, str]:
    """The longest name wins, so that `t1_post_` is not taken for `t1_`."""
    by_length = sorted(sequences, key=len)
    return {name: sequence for sequence in by_length for name in columns if name.startswith(f"{sequence}_")}
