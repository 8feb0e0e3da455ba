"""Models side by side: the verdict, the melanoma paper's tables and ROC curves by fold, and cost."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lesionlab.evaluation.comparison import BASELINE, COMPARED, Comparison, fold_metrics
from lesionlab.evaluation.scores import Predictions, Scores
from lesionlab.report.page import Block, Chart, Section, Table, Text
from lesionlab.report.style import colour, panel_size, panels, roc_axes
from lesionlab.report.words import METRIC_NAMES, in_sentence, signed
from lesionlab.stats.metrics import roc_curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SENTENCES = 3


class Spent(NamedTuple):
    """What a model cost: seconds in each fold, with and without its search, and its peak memory."""

    fit_seconds: Sequence[float]
    refit_seconds: Sequence[float]
    peak_memory_mb: float
    input_size: int


def verdicts(comparisons: Sequence[Comparison]) -> list[Text]:
    """A sentence for each pair or, where there are many, for the clearest few."""
    ranked = sorted(comparisons, key=lambda each: np.nan_to_num(each.p_adjusted, nan=2))
    return [Text(_sentence(each)) for each in ranked[:_MOST_SENTENCES]]


def comparison_section(
    comparisons: Sequence[Comparison],
    predictions: pd.DataFrame,
    scores: Mapping[str, Scores],
    positive: str,
    spent: Mapping[str, Spent] | None = None,
) -> Section:
    """With one model there is no verdict, but its folds and its cost are still shown."""
    classes = next(iter(scores.values())).cases.predictions.classes
    folds = fold_metrics(predictions, classes)
    blocks: list[Block] = [*verdicts(comparisons), *_verdict_table(comparisons)]
    if len(folds):
        blocks += [_fold_table(folds, spent or {}), *_fold_differences(comparisons)]
    by_fold = [name for name, rows in folds.groupby("model", sort=False) if rows["auc"].count() > 1]
    if shown := [name for name in by_fold if name != BASELINE]:
        subject = f"for '{positive}'" if len(classes) == 2 else "averaged over the classes"
        draw = partial(_draw_folds, predictions, folds, shown, classes, positive)
        caption = f"Each fold's ROC curve {subject}, and their mean in bold."
        blocks.append(Chart("roc_by_fold", caption, draw, panel_size(len(shown), 4)))
    if spent and comparisons:
        caption = "AUC, with its 95% interval, against what each model costs. Up and to the left is better."
        blocks.append(Chart("auc_against_cost", caption, partial(_draw_cost, scores, spent)))
    return Section("Comparison" if comparisons else "Folds and cost", blocks, folded=not comparisons)


def _sentence(each: Comparison) -> str:
    value, low, high, *_ = each.difference
    ahead, behind = (each.first, each.second) if value >= 0 else (each.second, each.first)
    if np.isnan(each.p_adjusted):
        return f"There are too few patients to compare '{ahead}' with '{behind}'."
    low, high = (low, high) if value >= 0 else (-high, -low)
    measure = in_sentence(each.metric)
    p = "p" if each.p_adjusted == each.difference.p else "corrected for several comparisons, p"
    figures = f"{abs(value):.3f} (95% CI {_bounds(low, high)}; {p} {_p(each.p_adjusted, '= ')})"
    if each.better:
        return f"'{ahead}' is better than '{behind}': its {measure} is higher by {figures}."
    return f"These data do not show that '{ahead}' beats '{behind}'. Its lead in {measure} is {figures}."


def _bounds(low: float, high: float) -> str:
    return "–" if np.isnan(low) else f"{signed(low)} to {signed(high)}"


def _p(value: float, equals: str = "") -> str:
    return "–" if np.isnan(value) else "< 0.001" if value < 0.001 else f"{equals}{value:.3f}"


def _verdict_table(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    if not comparisons:
        return
    rows = [
        {
            "Models": f"{each.first} − {each.second}",
            "Metric": METRIC_NAMES[each.metric],
            "Difference": signed(each.difference.value),
            "95% CI": _bounds(each.difference.low, each.difference.high),
            "p": _p(each.p_adjusted),
            **({"DeLong's p": _p(each.delong_p_adjusted)} if each.delong else {}),
            "Verdict": f"{each.better} is better" if each.better else "no clear difference",
        }
        for each in comparisons
    ]
    caption = "The verdict, from a paired bootstrap that draws whole patients."
    if any(each.cross_validated for each in comparisons):
        caption += (
            " Its variance is doubled, because in cross-validation each patient also trains the other folds."
        )
    if len(rows) > 1:
        caption += f" The p-values, but not the intervals, are corrected for {len(rows)} comparisons (Holm)."
    if not any(each.delong for each in comparisons):
        caption += " DeLong's test is left out: it needs two classes and one prediction for each patient."
    yield Table("comparison", caption, pd.DataFrame(rows))


def _spread(values: Sequence[float], digits: int) -> str:
    series = pd.Series(values, dtype=float).dropna()
    if series.empty:
        return "–"
    return f"{series.mean():.{digits}f}" + (f" ± {series.std():.{digits}f}" if len(series) > 1 else "")


def _fold_table(folds: pd.DataFrame, spent: Mapping[str, Spent]) -> Table:
    rows = []
    for name, own in folds.groupby("model", sort=False):
        row = {"Model": name, **{METRIC_NAMES[metric]: _spread(own[metric], 3) for metric in COMPARED}}
        if cost := spent.get(name):
            row |= {
                "Training (s)": _spread(cost.refit_seconds, 2),
                "With search (s)": _spread(cost.fit_seconds, 2),
                "Memory (MB)": round(cost.peak_memory_mb),
                "Numbers read": cost.input_size,
            }
        rows.append(row)
    caption = "Mean ± standard deviation over the folds."
    if spent:
        caption += " Times are for one fold on one core. Memory is the most that a fit added, with any GPU's."
    return Table("metrics_by_fold", caption, pd.DataFrame(rows))


def _fold_differences(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    rows = [
        {
            "Models": f"{each.first} − {each.second}",
            "Metric": METRIC_NAMES[metric],
            "Mean difference": signed(mean),
            "95% CI": _bounds(low, high),
            "Excludes 0": "yes" if low > 0 or high < 0 else "no",
        }
        for each in comparisons
        for metric, (mean, low, high) in each.by_fold.items()
    ]
    caption = (
        "Differences by a bootstrap over folds (10,000 draws), as some papers give them. Folds share their "
        "training cases, so these intervals tend to be too narrow. Quote the verdict above."
    )
    if rows:
        yield Table("comparison_by_fold", caption, pd.DataFrame(rows))


def _draw_folds(
    predictions: pd.DataFrame,
    folds: pd.DataFrame,
    names: list[str],
    classes: tuple[str, ...],
    positive: str,
    figure: Figure,
) -> None:
    grid = np.linspace(0, 1, 201)
    columns = [classes.index(positive)] if len(classes) == 2 else range(len(classes))
    for number, (axes, name) in enumerate(zip(panels(figure, len(names), 4), names, strict=True)):
        roc_axes(axes, f"{name}: AUC {_spread(folds['auc'][folds['model'] == name], 3)}")
        parts = predictions[predictions["model"] == name].groupby(["repeat", "fold"])
        curves = [_curve(Predictions.from_frame(rows, classes), columns, grid) for _, rows in parts]
        lines = np.array([np.r_[0, curve] for curve in curves if curve is not None])
        axes.plot(np.r_[0, grid], lines.T, color=colour(number), linewidth=0.7, alpha=0.35)
        axes.plot(np.r_[0, grid], lines.mean(axis=0), color=colour(number), linewidth=2.2)


def _curve(predictions: Predictions, columns: Sequence[int], grid: np.ndarray) -> np.ndarray | None:
    truth, probabilities = predictions.truth, predictions.probabilities
    tested = [column for column in columns if 0 < (truth == column).sum() < len(truth)]
    if probabilities is None or not tested:
        return None
    curves = [roc_curve(truth == column, probabilities[:, column])[:2] for column in tested]
    return np.mean([np.interp(grid, *curve) for curve in curves], axis=0)


def _draw_cost(scores: Mapping[str, Scores], spent: Mapping[str, Spent], figure: Figure) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    names = [name for name in spent if name != BASELINE]
    costs = {
        "Seconds a fold, with search": [float(np.mean(spent[name].fit_seconds)) for name in names],
        "Peak memory (MB)": [max(spent[name].peak_memory_mb, 1.0) for name in names],
        "Numbers read for a case": [float(spent[name].input_size) for name in names],
    }
    all_axes = figure.subplots(1, len(costs), sharey=True)
    for axes, (label, values) in zip(all_axes, costs.items(), strict=True):
        points = []
        for number, (name, cost) in enumerate(zip(names, values, strict=True)):
            auc = scores[name].cases.overall["auc"]
            axes.plot([cost, cost], [auc.low, auc.high], color=colour(number), linewidth=1.2)
            points += axes.plot(cost, auc.value, "o", color=colour(number))
        axes.set(xscale="log", xlabel=label, xlim=(min(values) / 2.5, max(values) * 2.5))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(values) < 10 * min(values) else (1,)))
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    all_axes[0].set_ylabel("AUC")
    figure.legend(points, names, loc="outside upper center", ncols=min(len(names), 5))
