"""What each model used: its features, its settings and, for a logistic model, its formula."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lesionlab.evaluation.fold import FoldResult
from lesionlab.features.names import plain_name
from lesionlab.models.pipeline import Model, formula
from lesionlab.report.page import Block, Chart, Table, Text
from lesionlab.report.style import colour, panel_size, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BOX_PLOTS, _BARS = 6, 10
_LONGEST_FORMULA = 120


def importance_blocks(name: str, clusters: Sequence[list[str]], rises: pd.DataFrame) -> Iterator[Block]:
    """`rises` has a row for each fold and a column for each cluster."""
    order = rises.mean().sort_values(ascending=False, kind="stable").index
    caption = (
        f"What '{name}' relies on: how much its error on held-out cases rises when a cluster of correlated "
        "features is shuffled. Each cluster bears its leading feature's name. Bars are means, and dots are "
        "folds."
    )
    labels = [_cluster_name(clusters[number]) for number in order[:_BARS]]
    yield Chart(
        "importance",
        caption,
        partial(_draw_importance, labels, rises[order[:_BARS]]),
        (10, 0.7 + 0.34 * len(labels)),
    )
    rows = [(plain_name(clusters[n][0]), rises[n].mean(), ", ".join(clusters[n])) for n in order]
    frame = pd.DataFrame(rows, columns=["Cluster", "Rise in log loss", "Features"])
    yield Table("importance", "The clusters and their features.", frame, most_rows=0)


def _cluster_name(cluster: Sequence[str]) -> str:
    others = f" (and {len(cluster) - 1} more)" if len(cluster) > 1 else ""
    return "\n".join(textwrap.wrap(plain_name(cluster[0]) + others, 70, max_lines=2))


def _draw_importance(labels: list[str], rises: pd.DataFrame, figure: Figure) -> None:
    axes, rows = figure.add_subplot(xlabel="Rise in log loss"), np.arange(len(labels))
    axes.barh(rows, rises.mean(), 0.6, color=colour(0), alpha=0.75)
    axes.plot(rises.to_numpy().T, rows, ".", color="black", markersize=2.5)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(rows, labels, fontsize=8)
    axes.invert_yaxis()


def feature_blocks(
    name: str,
    selected: Sequence[str],
    by_fold: Sequence[Sequence[str]],
    tests: pd.DataFrame,
    values: pd.DataFrame,
    labels: np.ndarray,
) -> Iterator[Block]:
    frame = pd.DataFrame(
        {
            "Feature": selected,
            "Meaning": [plain_name(each) for each in selected],
            "F-test p-value": tests["p"].reindex(selected).to_numpy(),
        }
    )
    caption = (
        f"The features that '{name}' selected or, where it keeps all, relied on most. The p-values count "
        f"each patient once, on the training cases, and are not corrected for the {len(tests):,} features "
        "tried."
    )
    if by_fold:
        chosen = [set(fold) for fold in by_fold]
        frame["Chosen in folds"] = [
            f"{sum(each in fold for fold in chosen)} of {len(chosen)}" for each in selected
        ]
        caption += " A feature that few folds chose may not recur in another cohort."
    yield Table(f"features_{name}", caption, frame, most_rows=15)
    shown = values[list(selected[:_BOX_PLOTS])]
    draw = partial(_draw_boxes, shown, labels)
    caption = f"The leading features of '{name}' in each class, on the training cases."
    yield Chart(f"features_{name}", caption, draw, panel_size(shown.shape[1], each=(3.3, 2.5)))


def _draw_boxes(values: pd.DataFrame, labels: np.ndarray, figure: Figure) -> None:
    classes = np.unique(labels)
    for axes, (name, column) in zip(panels(figure, values.shape[1]), values.items(), strict=True):
        boxes = axes.boxplot(
            [column[labels == label].dropna() for label in classes],
            widths=0.55,
            patch_artist=True,
            medianprops={"color": "black"},
            flierprops={"marker": ".", "markersize": 2},
        )
        for number, box in enumerate(boxes["boxes"]):
            box.set(facecolor=colour(number), alpha=0.65)
        crowded = sum(map(len, classes)) > 32
        axes.set_xticks(
            range(1, len(classes) + 1), classes, rotation=30 * crowded, ha="right" if crowded else "center"
        )
        axes.set_title("\n".join(textwrap.wrap(str(name), 42)), fontsize=9)


def settings_table(finals: Mapping[str, FoldResult], positive: str) -> Table:
    rows = [
        (
            name,
            final.input_size,
            "; ".join(f"{key.replace('_', ' ')} {_setting(value)}" for key, value in final.chosen.items())
            or "–",
            "The most probable class"
            if final.threshold is None
            else f"'{positive}' from a probability of {final.threshold:.3f}",
        )
        for name, final in finals.items()
    ]
    frame = pd.DataFrame(rows, columns=["Model", "Inputs", "Settings chosen", "Its answer"])
    return Table("models", "The saved models, which `lesionlab predict` applies to new cases.", frame)


def _setting(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_setting(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def formula_blocks(name: str, model: Model, classes: Sequence[str], positive: str) -> Iterator[Block]:
    found = formula(model)
    if found is None:
        return
    intercepts, coefficients = found
    terms = pd.DataFrame(
        np.vstack([intercepts, coefficients]), ["(intercept)", *coefficients.index], list(classes)
    )
    if len(classes) == 2:
        terms = (terms[positive] - terms.drop(columns=positive).iloc[:, 0]).to_frame(positive)
        rule = f"p({positive}) = 1 / (1 + exp(-score))"
    else:
        rule = "p(class) = exp(its score) / the sum of exp(score) over all classes"
    yield Text(f"The formula of '{name}'", "heading")
    yield Text(
        f"Features are in their own units{', after ComBat' * bool(model.input.harmoniser)}. A missing value "
        "is first filled in from the training cases.",
        "small",
    )
    if terms.size <= _LONGEST_FORMULA:
        yield Text("\n\n".join([*(_score(str(label), terms[label]) for label in terms), rule]), "code")
    else:
        yield Text(f"score = intercept + the sum of coefficient × feature\n\n{rule}", "code")
    yield Table(
        f"formula_{name}",
        "The coefficients, at full precision.",
        terms.reset_index(names="Term"),
        most_rows=0,
    )


def _score(label: str, terms: pd.Series) -> str:
    lines = [f"score({label}) = {terms.iloc[0]:.7g}"]
    lines += [
        f"    {'-' if value < 0 else '+'} {abs(value):.7g} × {term}" for term, value in terms.iloc[1:].items()
    ]
    return "\n".join(lines)
