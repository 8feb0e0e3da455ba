"""A reader study's report."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from lesionlab.core.text import counted
from lesionlab.readers.analysis import Analysis
from lesionlab.report import readers_charts as charts
from lesionlab.report import readers_tables as tables
from lesionlab.report.page import Block, Notice, Page, Section, Table, Text, Tiles
from lesionlab.report.readers_tables import interval, p_value
from lesionlab.report.words import METRIC_NAMES, figure, in_sentence, signed
from lesionlab.stats.power import MOST_CASES

_FEW_CASES = 30
_MOST_NOTICES = 12
_SCORE_SOURCES = {
    "confidence": "A reader’s score for a class is their confidence where they chose that class, and its "
    "negative where they chose another, so a sure “no” is the lowest score.",
    "score": "The ratings are the table’s scores.",
    "probabilities": "The ratings are the readers’ own probabilities.",
}


def reader_page(analysis: Analysis, title: str) -> Page:
    reads = analysis.reads
    facts = [
        f"{counted(len(reads.readers), 'reader')}, {counted(len(reads.cases), 'case')}",
        f"Conditions: {', '.join(reads.conditions)}",
        f"Design: {analysis.design}",
    ]
    if reads.positive is not None:
        facts.append(f"Positive class: {reads.classes[reads.positive]}")
    sections = [
        Section("Readers", list(_readers(analysis))),
        Section("ROC curves", list(_roc_curves(analysis))),
        Section("Following the model", list(_influence(analysis))),
        Section("Agreement", list(_agreement(analysis))),
        Section("Sample size", list(_sample_size(analysis))),
        Section("Further tests", list(_further_tests(analysis)), folded=True),
        Section("Methods", [Text(paragraph) for paragraph in _methods(analysis)]),
    ]
    return Page(title, " · ".join(facts), list(_summary(analysis)), sections)


def verdict(analysis: Analysis) -> str:
    """The answer to the study's question, in a sentence or two."""
    names, metric = analysis.reads.conditions, in_sentence(analysis.primary)
    test = analysis.tests.get(analysis.primary)
    if analysis.reads.teaching:
        return "These reads come from teaching, where the true answers were shown, so they give no verdict."
    if test is None or test.comparison is None or test.problem:
        return f"No test is possible. {test.problem if test else 'No reader has read cases of two classes.'}"
    found = test.comparison
    p = p_value(found.p)
    p = f"p {p[0]} {p[1:]}" if p.startswith("<") else f"p = {p}"
    scope = " This holds for these readers only." if found.method == "fixed-readers" else ""
    if len(names) > 2:
        claim = "differs" if found.p < 0.05 else "was not shown to differ"
        return f"Readers’ mean {metric} {claim} between the {len(names)} conditions ({p}).{scope}"
    change = found.differences[0, 1]
    direction = "gain" if change.value > 0 else "loss"
    claim = f"That is a significant {direction}." if found.p < 0.05 else "That does not show a difference."
    return (
        f"Readers’ mean {metric} was {figure(found.means[1].value)} in condition '{names[1]}', against "
        f"{figure(found.means[0].value)} in '{names[0]}': {signed(change.value)} "
        f"(95% interval {interval(change)}, {p}). {claim}{scope}"
    )


def _unit(analysis: Analysis) -> str:
    return "case" if analysis.reads.units == len(analysis.reads.cases) else "patient"


def _table(name: str, caption: str, frame: pd.DataFrame, most_rows: int = 60) -> Iterator[Table]:
    if not frame.empty:
        yield Table(name, caption, frame, most_rows)


def _summary(analysis: Analysis) -> Iterator[Block]:
    reads = analysis.reads
    yield Text(verdict(analysis), "lead")
    changes = {metric: test.comparison for metric, test in analysis.tests.items() if test.comparison}
    if changes and len(reads.conditions) == 2:
        yield Tiles(
            [
                (
                    METRIC_NAMES[metric],
                    signed(found.differences[0, 1].value),
                    "from " + " to ".join(figure(mean.value) for mean in found.means),
                )
                for metric, found in changes.items()
            ]
        )
    for finding in analysis.findings[:_MOST_NOTICES]:
        case = f"Case {finding.case} was left out. " if finding.case else ""
        yield Notice(f"{case}{finding.problem} {finding.fix}", finding.severity)
    if len(analysis.findings) > _MOST_NOTICES:
        yield Notice(f"All {len(analysis.findings):,} findings are in results.json.", "note")
    if reads.units < _FEW_CASES:
        yield Notice(
            f"With {counted(reads.units, _unit(analysis))} this is a pilot, and its p-values are rough.",
            "note",
        )
    caption = "Means over readers, with 95% intervals, and the test that the conditions are equal."
    yield from _table("tests", caption, tables.tests(analysis))
    for note, metrics in _estimator_notes(analysis).items():
        subject = "" if len(metrics) == len(analysis.tests) else f"{', '.join(metrics)}. "
        yield Text(subject + note, "small")
    if analysis.tests:
        yield charts.change_by_reader(analysis)


def _estimator_notes(analysis: Analysis) -> dict[str, list[str]]:
    """What was used, or what stood in the way, with the metrics that each remark is about."""
    notes: dict[str, list[str]] = {}
    for metric, test in analysis.tests.items():
        remarks = [test.problem or f"Estimator: {test.estimator}."]
        if test.comparison and test.comparison.components.cov2 < test.comparison.components.cov3:
            remarks.append("The estimate of Cov2 − Cov3 was negative, and was set to zero as Hillis advises.")
        for remark in remarks:
            notes.setdefault(remark, []).append(METRIC_NAMES[metric])
    return notes


def _readers(analysis: Analysis) -> Iterator[Block]:
    conditions = analysis.reads.conditions
    cells = f"Each cell is {' / '.join(conditions)}{' (the difference)' if len(conditions) == 2 else ''}."
    yield from _table("by-reader", f"By reader. {cells}", tables.by_reader(analysis), 200)
    yield from _table(
        "by-class", f"Each class against the rest, as means. {cells}", tables.by_class(analysis)
    )
    yield from _table("reading-time", "Time to each answer.", tables.reading_time(analysis))


def _roc_curves(analysis: Analysis) -> Iterator[Block]:
    if points := charts.points_on_model_curves(analysis):
        yield points
    yield from charts.reader_curves(analysis)
    if not analysis.reads.score_source:
        yield Text("Readers have no curves of their own, because the table has no confidence and no score.")


def _influence(analysis: Analysis) -> Iterator[Block]:
    if analysis.influence_by_experience.empty:
        return
    yield Text(
        "A reader followed the model when it disagreed and they changed to its answer. That helped if the "
        "model was right, and misled if their first answer was. Help was ignored when they did not follow a "
        "right model, and an error was resisted when they kept a right answer against it."
    )
    for by, table in (
        ("experience", analysis.influence_by_experience),
        ("first confidence", analysis.influence_by_confidence),
    ):
        caption = f"By {by}. The share is of the reads where the model disagreed."
        yield from _table(f"following-by-{by.replace(' ', '-')}", caption, tables.influence(table))


def _agreement(analysis: Analysis) -> Iterator[Block]:
    caption = "Agreement between readers. For kappa and alpha, 0 is chance and 1 is complete."
    yield from _table("agreement", caption, tables.agreement(analysis))
    pairs = analysis.pairwise_agreement.rename(columns=lambda name: name[0].upper() + name[1:])
    yield from _table("agreement-by-pair", "Cohen’s kappa for each pair of readers.", pairs, 6)


def _sample_size(analysis: Analysis) -> Iterator[Block]:
    if len(analysis.reads.conditions) < 2 or analysis.reads.teaching:
        return
    if analysis.sample_size.empty:
        yield Text(
            "These reads give no sample size. That takes a pilot in which two or more readers read the same "
            "cases in every condition, and differ in how much they change."
        )
        return
    yield Text(_size_in_words(analysis))
    yield Table(
        "sample-size",
        f"Cases that a full study needs for {analysis.options.power:.0%} power, at a two-sided 5% level. "
        "Every reader reads every case in two conditions, with classes, and cases to a patient, as they are "
        "here.",
        tables.sample_size(analysis),
    )
    yield Text(
        "Plan for the smallest difference that would matter in the clinic, and set it with --effect. A small "
        "pilot’s variances are uncertain, and the difference that it observed is more so.",
        "small",
    )
    negative = [
        in_sentence(metric)
        for metric in analysis.sample_size["metric"].unique()
        if (found := analysis.tests[metric].comparison) and found.components.interaction_variance < 0
    ]
    if negative:
        yield Notice(
            f"For {', '.join(negative)}, the estimated variance of the effect between readers was "
            "negative, and was set to zero. The sizes for few readers are then on the hopeful side."
        )


def _size_in_words(analysis: Analysis) -> str:
    """The plans nearest to the pilot's number of readers and to twice that, for the chosen effect."""
    plans = analysis.sample_size
    metric = plans["metric"].iloc[0]
    enough = plans[(plans["metric"] == metric) & (plans["basis"] == "chosen")].dropna()
    aim = (
        f"To find a difference of {analysis.options.effect:g} in {in_sentence(metric)} "
        f"with {analysis.options.power:.0%} power"
    )
    if enough.empty:
        return f"{aim}, even {plans['readers'].max()} readers and {MOST_CASES:,} cases would be too few."
    pilot = len(analysis.reads.readers)
    nearest = dict.fromkeys((enough["readers"] - readers).abs().idxmin() for readers in (pilot, 2 * pilot))
    choices = (
        f"{plan.readers} readers and {plan.cases:,} cases" for plan in enough.loc[list(nearest)].itertuples()
    )
    return f"{aim}, a full study needs {', or '.join(choices)}."


def _further_tests(analysis: Analysis) -> Iterator[Block]:
    if len(analysis.reads.conditions) > 2:
        caption = "Each pair of conditions, not adjusted for the number of pairs."
        yield from _table("differences", caption, tables.differences(analysis))
    caption = (
        f"The leave-one-out t-test of the readers’ mean, against '{analysis.reads.conditions[0]}'. It "
        "allows for the choice of cases but not of readers, so it holds for these readers only."
    )
    yield from _table("leave-one-out", caption, tables.leave_one_out(analysis))
    caption = "By experience and class. These many tests are not adjusted for their number."
    yield from _table("subgroups", caption, tables.subgroups(analysis))
    yield from _table(
        "components", "The Obuchowski-Rockette model’s components.", tables.components(analysis)
    )


def _methods(analysis: Analysis) -> Iterator[str]:
    reads = analysis.reads
    counts = "; ".join(
        f"{name}: {(reads.truth == number).sum():,}" for number, name in enumerate(reads.classes)
    )
    yield (
        f"{counted(len(reads.readers), 'reader')} read {counted(len(reads.cases), 'case')} ({counts}) in "
        f"{counted(len(reads.conditions), 'condition')}, giving {counted(int(reads.done.sum()), 'read')}. "
        f"The design was {analysis.design}."
    )
    if "accuracy" in analysis.tests and len(reads.classes) > 2:
        yield (
            "Over all classes, sensitivity and specificity pool each class’s counts, so sensitivity equals "
            "accuracy. Balanced accuracy is the mean of the classes’ sensitivities."
        )
    if analysis.options.threshold is not None:
        yield f"A score of {analysis.options.threshold:g} or more counted as a positive answer."
    if "auc" in analysis.tests:
        yield (
            "AUC is the area under the empirical ROC curve of one class against the rest"
            f"{', averaged over the rated classes' if len(reads.classes) > 2 else ''}. "
            + _SCORE_SOURCES[reads.score_source]
        )
    test = analysis.tests.get(analysis.primary)
    if test and test.comparison:
        random = "Cases" if test.comparison.method == "fixed-readers" else "Readers and cases"
        yield (
            f"The primary metric was {in_sentence(analysis.primary)}. The estimator was {test.estimator}. "
            f"{random} were treated as random, and the jackknife left out one {_unit(analysis)} at a time. "
            "Tests are two-sided, and those of the other metrics are not adjusted for their number."
        )
