"""The tables of a reader study's report."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lesionlab.readers.analysis import Analysis
from lesionlab.readers.inference import Test
from lesionlab.readers.performance import ANSWER_METRICS, Measure
from lesionlab.report.words import METRIC_NAMES, figure, signed
from lesionlab.stats.metrics import mean_of_defined
from lesionlab.stats.mrmc import Estimate
from lesionlab.stats.power import MOST_CASES


def p_value(p: float) -> str:
    return "–" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.4f}" if p < 0.1 else f"{p:.2f}"


def interval(difference: Estimate) -> str:
    low, high = np.clip(difference.interval, -1, 1)
    return f"{signed(low)} to {signed(high)}"


def _mean(estimate: Estimate | None) -> str:
    if estimate is None:
        return "–"
    low, high = np.clip(estimate.interval, 0, 1)
    return f"{figure(estimate.value)} ({figure(low)} to {figure(high)})"


def _df(df: float) -> str:
    return "∞" if math.isinf(df) else f"{df:.2f}".removesuffix(".00")


def _across_conditions(values: Sequence[float]) -> str:
    """As the parotid paper writes it: `0.778 / 0.889 (+0.111)`."""
    change = f" ({signed(values[1] - values[0])})" if len(values) == 2 and np.isfinite(values).all() else ""
    return " / ".join(map(figure, values)) + change


def _performance(analysis: Analysis, members: Sequence[int] | None, diagnosis: int | None) -> dict[str, str]:
    """A row of mean figures for some readers, or with None for the model."""
    row = {}
    for metric in (*ANSWER_METRICS, "auc"):
        measure = Measure(metric, diagnosis)
        if measure not in analysis.figures:
            continue
        if members is None:
            row[METRIC_NAMES[metric]] = figure(analysis.model.get(measure, math.nan))
            continue
        values = analysis.figures[measure][:, members, -1]
        # Means are over the same readers in every condition, wherever some readers did them all.
        complete = np.isfinite(values).all(axis=0)
        means = mean_of_defined(values[:, complete] if complete.any() else values)
        row[METRIC_NAMES[metric]] = _across_conditions(means.tolist())
    return row


def by_reader(analysis: Analysis) -> pd.DataFrame:
    """The parotid paper's Table 6."""
    reads = analysis.reads
    rows = (
        [{"Reader": "Model", "Experience": "", **_performance(analysis, None, None)}]
        if analysis.model
        else []
    )
    for group, members in reads.groups.items():
        numbers = members.tolist()
        for name, who in [*((reads.readers[number], [number]) for number in numbers), ("Mean", numbers)]:
            rows.append({"Reader": name, "Experience": group, **_performance(analysis, who, None)})
    table = pd.DataFrame(rows)
    return table if any(reads.experience) else table.drop(columns="Experience")


def by_class(analysis: Analysis) -> pd.DataFrame:
    """The parotid paper's Table 7."""
    reads = analysis.reads
    who: list[tuple[str, list[int] | None]] = [("Model", None)] if analysis.model else []
    who += [(group, members.tolist()) for group, members in reads.groups.items()]
    return pd.DataFrame(
        {"Readers": group, "Class": name, **_performance(analysis, members, number)}
        for group, members in who
        for number, name in enumerate(reads.classes)
    )


def tests(analysis: Analysis) -> pd.DataFrame:
    rows = []
    for metric, test in analysis.tests.items():
        row = {"Metric": METRIC_NAMES[metric]}
        row |= {
            f"Mean, {name}": _mean(mean)
            for name, mean in zip(analysis.reads.conditions, test.means, strict=True)
        }
        if found := test.comparison:
            if len(test.means) == 2:
                change = found.differences[0, 1]
                row["Difference"] = f"{signed(change.value)} ({interval(change)})"
            row["F"] = "–" if math.isnan(found.f) else f"{found.f:.2f}"
            row |= {"df": f"{found.df1}, {_df(found.df2)}", "p": p_value(found.p)}
        rows.append(row)
    return pd.DataFrame(rows)


def differences(analysis: Analysis) -> pd.DataFrame:
    names = analysis.reads.conditions
    return pd.DataFrame(
        {
            "Metric": METRIC_NAMES[metric],
            "Condition": names[b],
            "Against": names[a],
            "Difference": signed(change.value),
            "95% interval": interval(change),
            "p": p_value(change.p),
        }
        for metric, test in analysis.tests.items()
        if test.comparison
        for (a, b), change in test.comparison.differences.items()
    )


def leave_one_out(analysis: Analysis) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Metric": METRIC_NAMES[metric],
            "Condition": name,
            "Difference": signed(change.value),
            "Standard error": change.se,
            "t": change.t,
            "df": _df(change.df),
            "p": p_value(change.p),
        }
        for metric, test in analysis.tests.items()
        for name, change in zip(analysis.reads.conditions[1:], test.leave_one_out, strict=False)
    )


def subgroups(analysis: Analysis) -> pd.DataFrame:
    def cells(test: Test, other: int) -> dict[str, str]:
        if test.comparison is None:
            return {}
        change = test.comparison.differences[0, other]
        fixed = " (fixed readers)" if test.comparison.method == "fixed-readers" and not test.problem else ""
        return {
            "Difference": signed(change.value),
            "95% interval": interval(change),
            "p, Obuchowski-Rockette": p_value(change.p) + fixed,
            "p, leave-one-out": p_value(test.leave_one_out[other - 1].p),
        }

    reads = analysis.reads
    return pd.DataFrame(
        {
            "Readers": group,
            "Class": "All" if measure.diagnosis is None else reads.classes[measure.diagnosis],
            "Metric": METRIC_NAMES[measure.metric],
            "Condition": reads.conditions[other],
            **cells(test, other),
        }
        for (group, measure), test in analysis.subgroup_tests.items()
        for other in range(1, len(reads.conditions))
    )


def components(analysis: Analysis) -> pd.DataFrame:
    found = {metric: test.comparison.components for metric, test in analysis.tests.items() if test.comparison}
    return pd.DataFrame(
        {
            "Metric": METRIC_NAMES[metric],
            "Error variance": f"{parts.variance:.6f}",
            "Cov1": f"{parts.cov1:.6f}",
            "Cov2": f"{parts.cov2:.6f}",
            "Cov3": f"{parts.cov3:.6f}",
            "Condition × reader mean square": f"{parts.interaction_mean_square:.6f}",
        }
        for metric, parts in found.items()
    )


def influence(table: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        return table
    share = table["followed_share"].map(lambda part: "" if math.isnan(part) else f" ({part:.0%})")
    table = table.assign(followed=table["followed"].astype(str) + share).drop(columns="followed_share")
    table = table if table["condition"].nunique() > 1 else table.drop(columns="condition")
    return table.rename(columns=lambda name: name.replace("_", " ").capitalize())


def agreement(analysis: Analysis) -> pd.DataFrame:
    names = {"readers": "Readers", "condition": "Condition", "same_answer": "Same answer"}
    names |= {"kappa": "Fleiss’ kappa", "kappa_low": "95% from", "kappa_high": "to"}
    return analysis.agreement.rename(columns=names | {"alpha": "Krippendorff’s alpha of the scores"})


def sample_size(analysis: Analysis) -> pd.DataFrame:
    """A row for each metric and effect, and a column for each number of readers."""
    return pd.DataFrame(
        {"Metric": METRIC_NAMES[metric], "Difference to find": f"{effect:.3f}", "Basis": basis}
        | {
            f"{readers} readers": f">{MOST_CASES:,}" if pd.isna(cases) else f"{cases:,}"
            for readers, cases in zip(plans["readers"], plans["cases"], strict=True)
        }
        for (metric, basis, effect), plans in analysis.sample_size.groupby(
            ["metric", "basis", "effect"], sort=False
        )
    )


def reading_time(analysis: Analysis) -> pd.DataFrame:
    reads = analysis.reads
    rows = []
    for group, members in reads.groups.items():
        for condition, seconds in zip(reads.conditions, reads.seconds[:, members], strict=True):
            if np.isfinite(seconds).any():
                low, median, high = np.nanpercentile(seconds, (25, 50, 75))
                rows.append((group, condition, f"{median:.1f}", f"{low:.1f} to {high:.1f}"))
    return pd.DataFrame(rows, columns=["Readers", "Condition", "Median seconds", "Middle half"])
