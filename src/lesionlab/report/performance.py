"""How good the models are: the headline, the tables of metrics, ROC curves and confusion matrices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lesionlab.evaluation.comparison import BASELINE
from lesionlab.evaluation.scores import Estimate, Figures, Scores
from lesionlab.report.page import Block, Chart, Notice, Section, Table, Text, Tiles
from lesionlab.report.style import colour, panel_size, panels, roc_axes
from lesionlab.report.words import METRIC_NAMES
from lesionlab.stats.metrics import roc_curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDE_INTERVAL = 0.2
_NEAR_PERFECT = 0.99


def headline(name: str, figures: Figures, positive: str, baseline: Figures | None = None) -> list[Block]:
    """A sentence and a row of tiles for one model, against always answering the commonest class."""
    overall, classes = figures.overall, figures.predictions.classes
    support = figures.confusion.sum(axis=1)
    base_accuracy = baseline.overall["accuracy"].value if baseline else support.max() / support.sum()
    sentence = (
        f"The model '{name}' named the right class for {overall['accuracy'].value:.0%} of {figures.count:,} "
        f"cases. Always answering the commonest class gets {base_accuracy:.0%}."
    )
    if not np.isnan(overall["auc"].value):
        sentence += f" Its AUC is {overall['auc'].value:.3f}, where guessing gets 0.5 and perfection 1."
    shown = {key: METRIC_NAMES[key] for key in ("auc", "accuracy", "balanced_accuracy")}
    tiles = [_tile(label, overall[key]) for key, label in shown.items() if not np.isnan(overall[key].value)]
    for key in ("sensitivity", "specificity"):
        suffix = f" for {positive}" if len(classes) > 2 or key == "sensitivity" else ""
        tiles.append(_tile(METRIC_NAMES[key] + suffix, figures.by_class[positive][key]))
    return [Text(sentence, "lead"), Tiles(tiles)]


def _tile(label: str, estimate: Estimate) -> tuple[str, str, str]:
    if np.isnan(estimate.value):
        return label, "–", "undefined for these cases"
    bounds = f"95% CI {estimate.low:.3f}–{estimate.high:.3f}"
    return label, f"{estimate.value:.3f}", "no interval from one group" if np.isnan(estimate.low) else bounds


def doubts(figures: Figures) -> Iterator[Notice]:
    """What a reviewer would say about the headline figures themselves."""
    auc = figures.overall["auc"]
    if auc.low <= 0.5:
        yield Notice("The AUC's interval reaches 0.5, so these data do not show that the model beats chance.")
    elif auc.high - auc.low > _WIDE_INTERVAL:
        yield Notice("The AUC's interval is wide: there are too few cases to say how good the model is.")
    if auc.value >= _NEAR_PERFECT:
        yield Notice(
            "The AUC is almost perfect. Check that no predictor gives the label away, and that no patient "
            "appears under two names."
        )
    for name, row in figures.by_class.items():
        if row["sensitivity"].value < 0.5:
            yield Notice(f"The model finds only {row['sensitivity'].value:.0%} of the '{name}' cases.")


def performance_section(scores: Mapping[str, Scores], positive: str, group: str) -> Section:
    cases = {name: score.cases for name, score in scores.items()}
    groups = {name: score.groups for name, score in scores.items() if score.groups}
    first = next(iter(cases.values()))
    definitions = (
        f"Sensitivity and specificity are for '{positive}'."
        if len(first.predictions.classes) == 2
        else "Sensitivity and specificity pool all classes, so sensitivity equals accuracy. AUC is the "
        "mean of each class against the rest."
    )
    drawn = f"the groups in '{group}'" if group else "cases"
    intervals = f"Brackets hold 95% intervals from a bootstrap over {drawn}."
    caption = f"By case. {definitions} F1 is weighted by class size. {intervals}"
    blocks: list[Block] = [Table("metrics", caption, _overall_table(cases))]
    if groups:
        caption = (
            f"By patient: {next(iter(groups.values())).count:,} answers, one for each '{group}' and "
            "diagnosis. Its cases vote, and their probabilities are averaged."
        )
        blocks.append(Table("metrics_by_patient", caption, _overall_table(groups)))
    cases, groups = _without_baseline(cases), _without_baseline(groups)
    blocks += _roc_charts(cases, positive)
    blocks.append(Table("metrics_by_class", "Each class against the rest, by case.", _class_table(cases)))
    if groups:
        caption = "Each class against the rest, by patient."
        blocks.append(Table("metrics_by_class_and_patient", caption, _class_table(groups)))
    levels = {name if not groups else f"{name}, by case": each for name, each in cases.items()}
    blocks.append(_confusion_chart(levels | {f"{name}, by patient": each for name, each in groups.items()}))
    return Section("Performance", blocks)


def confusion_table(scores: Mapping[str, Scores]) -> pd.DataFrame:
    rows = [
        (name, label, *counts)
        for name, score in scores.items()
        for label, counts in zip(score.cases.predictions.classes, score.cases.confusion, strict=True)
    ]
    classes = next(iter(scores.values())).cases.predictions.classes
    return pd.DataFrame(rows, columns=["model", "label", *(f"predicted_{name}" for name in classes)])


def _without_baseline(figures: dict[str, Figures]) -> dict[str, Figures]:
    return {name: each for name, each in figures.items() if name != BASELINE} or figures


def _overall_table(figures: Mapping[str, Figures]) -> pd.DataFrame:
    return pd.DataFrame([{"Model": name, **_cells(each.overall)} for name, each in figures.items()])


def _class_table(figures: Mapping[str, Figures]) -> pd.DataFrame:
    return pd.DataFrame(
        [
            {"Model": name, "Class": label, **_cells(row)}
            for name, each in figures.items()
            for label, row in each.by_class.items()
        ]
    )


def _cells(estimates: Mapping[str, Estimate]) -> dict[str, str]:
    return {label: str(estimates[key]) for key, label in METRIC_NAMES.items() if key in estimates}


def _roc_charts(figures: Mapping[str, Figures], positive: str) -> list[Chart]:
    scored = {name: each for name, each in figures.items() if each.predictions.probabilities is not None}
    if not scored:
        return []
    classes = next(iter(scored.values())).predictions.classes
    shown = (positive,) if len(classes) == 2 else classes
    caption = "ROC curves, one class against the rest. Each dot marks the answers that the model gave."
    size = panel_size(len(shown)) if len(shown) > 1 else (4.2, 4.0)
    return [Chart("roc", caption, partial(_draw_roc, scored, shown), size)]


def _draw_roc(figures: Mapping[str, Figures], shown: tuple[str, ...], figure: Figure) -> None:
    for axes, label in zip(panels(figure, len(shown)), shown, strict=True):
        roc_axes(axes, label)
        lines, names = [], []
        for number, (name, each) in enumerate(figures.items()):
            predictions, row = each.predictions, each.by_class[label]
            assert predictions.probabilities is not None
            column = predictions.classes.index(label)
            false_rate, true_rate, _ = roc_curve(
                predictions.truth == column, predictions.probabilities[:, column]
            )
            lines += axes.plot(false_rate, true_rate, color=colour(number), linewidth=1.6)
            names.append(f"{name}: AUC {row['auc'].value:.3f}")
            axes.plot(1 - row["specificity"].value, row["sensitivity"].value, "o", color=colour(number))
        axes.legend(lines, names, loc="lower right")


def _confusion_chart(figures: Mapping[str, Figures]) -> Chart:
    first = next(iter(figures.values())).predictions
    side = 1.6 + 0.5 * len(first.classes)
    columns = max(1, int(10.5 // side))
    caption = "Confusion matrices. The shade is the share of each true class."
    if first.repeats.max() > 0:
        caption += " Counts are means over the repeats."
    size = panel_size(len(figures), columns, (side + 0.2, side - 0.2))
    return Chart("confusion", caption, partial(_draw_confusion, figures, columns), size)


def _draw_confusion(figures: Mapping[str, Figures], columns: int, figure: Figure) -> None:
    for axes, (title, each) in zip(panels(figure, len(figures), columns), figures.items(), strict=True):
        counts, classes = each.confusion, each.predictions.classes
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
        edges = np.arange(len(classes) + 1) - 0.5
        axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{round(count, 1):g}", ha="center", va="center", color=ink)
        axes.set_xticks(range(len(classes)), classes, rotation=25, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(classes)), classes)
        axes.set(xlabel="Predicted", ylabel="True", title=title, aspect="equal", ylim=(edges[-1], edges[0]))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
