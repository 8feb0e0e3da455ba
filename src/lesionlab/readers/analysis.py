"""Everything that is computed from a reads table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding
from lesionlab.readers import behaviour
from lesionlab.readers.inference import Test, compare_conditions, describe_design
from lesionlab.readers.performance import METRICS, Figures, Measure, model_figures, reader_figures
from lesionlab.readers.reads import AnalysisOptions, Reads
from lesionlab.stats.power import cases_needed

PLANNED_READERS = (3, 4, 5, 6, 8, 10, 12, 15, 20, 30)
# The formula is for a crossed pilot. A few missing reads barely move its variance components.
_LEAST_SHARE_READ = 0.9


@dataclass(frozen=True, eq=False)
class Analysis:
    """`tests` is over all readers and classes, and `subgroup_tests` is by experience group and measure.

    `primary` is the metric behind the verdict: AUC where it can be tested, and otherwise accuracy.
    """

    reads: Reads
    options: AnalysisOptions
    design: str
    figures: Figures
    model: dict[Measure, float]
    tests: dict[str, Test]
    subgroup_tests: dict[tuple[str, Measure], Test]
    primary: str
    influence_by_experience: pd.DataFrame
    influence_by_confidence: pd.DataFrame
    agreement: pd.DataFrame
    pairwise_agreement: pd.DataFrame
    sample_size: pd.DataFrame
    findings: tuple[Finding, ...]


def analyse(reads: Reads, options: AnalysisOptions) -> Analysis:
    figures = reader_figures(reads)
    everyone = np.arange(len(reads.readers))
    tests = {
        metric: compare_conditions(reads, figures[Measure(metric)], everyone)
        for metric in METRICS
        if Measure(metric) in figures
    }
    testable = [metric for metric, test in tests.items() if test.comparison and not test.problem]
    return Analysis(
        reads=reads,
        options=options,
        design=describe_design(reads.done),
        figures=figures,
        model=model_figures(reads),
        tests=tests,
        subgroup_tests=_subgroup_tests(reads, figures),
        primary=(testable or list(tests) or ["accuracy"])[0],
        influence_by_experience=behaviour.influence(reads, "experience"),
        influence_by_confidence=behaviour.influence(reads, "first_confidence"),
        agreement=behaviour.agreement(reads),
        pairwise_agreement=behaviour.pairwise_agreement(reads),
        sample_size=_sample_size(reads, tests, options),
        findings=(*reads.findings, *dict.fromkeys(_findings(reads, figures, tests))),
    )


def _subgroup_tests(reads: Reads, figures: Figures) -> dict[tuple[str, Measure], Test]:
    if len(reads.conditions) < 2:
        return {}
    diagnoses = [None, *range(len(reads.classes))] if len(reads.classes) > 2 else [None]
    measures = [Measure(metric, diagnosis) for diagnosis in diagnoses for metric in METRICS]
    return {
        (group, measure): compare_conditions(reads, figures[measure], members)
        for group, members in reads.groups.items()
        for measure in measures
        if measure in figures and (len(reads.groups) > 1 or measure.diagnosis is not None)
    }


def _sample_size(reads: Reads, tests: dict[str, Test], options: AnalysisOptions) -> pd.DataFrame:
    """Cases needed, by metric and number of readers, for the chosen effect and for the one observed."""
    rows = []
    for metric, test in tests.items():
        found = test.comparison
        if found is None or found.method != "crossed":
            continue
        if reads.done[:, list(test.readers)].mean() < _LEAST_SHARE_READ:
            continue
        for basis, effect in (("chosen", options.effect), ("observed", abs(found.differences[0, 1].value))):
            for readers in PLANNED_READERS:
                units = cases_needed(
                    found.components, reads.units, readers=readers, effect=effect, target=options.power
                )
                # The jackknife counts patients, and a patient may bring several cases.
                rows.append(
                    (metric, basis, effect, readers, units and -(-units * len(reads.cases) // reads.units))
                )
    return pd.DataFrame(rows, columns=["metric", "basis", "effect", "readers", "cases"]).astype(
        {"cases": "Int64"}
    )


def _findings(reads: Reads, figures: Figures, tests: dict[str, Test]) -> Iterator[Finding]:
    for test in tests.values():
        if test.dropped:
            names = ", ".join(reads.readers[number] for number in test.dropped)
            yield Finding(
                "warning",
                "reader-not-tested",
                f"Left out of some tests, for want of two cases of each class in every condition: {names}.",
                "Their figures are still in the tables of readers.",
            )
    if len(reads.readers) == 1:
        yield Finding(
            "warning",
            "one-reader",
            "There is one reader, who is treated as fixed, so the result holds for that reader alone.",
            "Two or more readers allow a verdict about readers in general.",
        )
    aucs = figures.get(Measure("auc"))
    if reads.score_source == "score" and aucs is not None and np.nanmean(aucs[..., -1]) < 0.4:
        yield Finding(
            "warning",
            "reversed-score",
            f"AUCs are below chance when a high score stands for '{reads.classes[reads.positive or 0]}'.",
            "If a high score stands for the other class, name that one with --positive.",
        )
