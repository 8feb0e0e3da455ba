"""The charts of a reader study's report."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lesionlab.readers.analysis import Analysis
from lesionlab.readers.performance import Measure
from lesionlab.readers.reads import Reads
from lesionlab.report.page import Chart
from lesionlab.report.style import GREY, colour, panel_size, panels, roc_axes
from lesionlab.report.words import METRIC_NAMES, figure
from lesionlab.stats.metrics import roc_curve

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_READERS_DRAWN = 96
_READERS_A_CHART = 24
_MARKERS = "osD^vP"


def change_by_reader(analysis: Analysis) -> Chart:
    """A line for each reader, across the conditions."""
    reads, metrics = analysis.reads, list(analysis.tests)

    def draw(canvas: Figure) -> None:
        for axes, metric in zip(panels(canvas, len(metrics), 5), metrics, strict=True):
            values = analysis.figures[Measure(metric)][..., -1]
            for number, (group, members) in enumerate(reads.groups.items()):
                lines = axes.plot(
                    values[:, members], color=colour(number), marker=_marker(number), ms=3.5, lw=1, alpha=0.6
                )
                lines[0].set_label(group if len(reads.groups) > 1 else "Readers")
            means = [mean.value if mean else math.nan for mean in analysis.tests[metric].means]
            axes.plot(means, color="black", linewidth=2.2, marker="o", label="Mean")
            if Measure(metric) in analysis.model:
                axes.axhline(analysis.model[Measure(metric)], color=GREY, linestyle="--", label="Model alone")
            axes.set_xticks(range(len(reads.conditions)), reads.conditions)
            axes.set(title=METRIC_NAMES[metric], xlim=(-0.4, len(reads.conditions) - 0.6))
        _one_legend(canvas)

    width = max(2.0 * len(metrics), 4.5)
    return Chart("readers-by-condition", "Each line is one reader.", draw, (width, 3.3))


def points_on_model_curves(analysis: Analysis) -> Chart | None:
    """The parotid paper's Figure 3."""
    reads = analysis.reads
    if (reads.answers < 0).all():
        return None

    def draw(canvas: Figure) -> None:
        for axes, diagnosis in zip(
            panels(canvas, len(reads.shown_classes)), reads.shown_classes, strict=True
        ):
            _draw_model(axes, analysis, diagnosis)
            _draw_readers(axes, analysis, diagnosis)
        _one_legend(canvas)

    has_curve = np.isfinite(reads.model_probabilities).any()
    caption = (
        f"Each reader as a point{' beside the model’s ROC curve on the same cases' if has_curve else ''}, "
        "one class against the rest. Lines join a reader’s conditions. A number counts readers who coincide."
    )
    if not has_curve:
        caption += " The model has no curve, because the table has no p_ columns with its probabilities."
    width, height = panel_size(len(reads.shown_classes)) if len(reads.shown_classes) > 1 else (6.0, 4.4)
    return Chart("readers-on-model-roc", caption, draw, (width, height + 0.5))


def _draw_model(axes: Axes, analysis: Analysis, diagnosis: int) -> None:
    reads, model = analysis.reads, analysis.model
    area = model.get(Measure("auc", diagnosis))
    roc_axes(axes, reads.classes[diagnosis] + ("" if area is None else f" (model AUC {figure(area)})"))
    axes.set(xlim=(-0.05, 1.05), ylim=(-0.05, 1.07))
    if area is not None:
        axes.plot(*_curve(reads, reads.model_probabilities, diagnosis), color="black", label="Model")
    point = [model.get(Measure(metric, diagnosis), math.nan) for metric in ("specificity", "sensitivity")]
    if np.isfinite(point).all():
        axes.plot(
            1 - point[0], point[1], "k*", markersize=15, fillstyle="none", label="Model’s answers", zorder=4
        )


def _draw_readers(axes: Axes, analysis: Analysis, diagnosis: int) -> None:
    reads = analysis.reads
    measures = Measure("specificity", diagnosis), Measure("sensitivity", diagnosis)
    if not all(measure in analysis.figures for measure in measures):
        return
    x, y = 1 - analysis.figures[measures[0]][..., -1], analysis.figures[measures[1]][..., -1]
    axes.plot(x, y, color=GREY, linewidth=0.7)
    for shape, (group, members) in enumerate(reads.groups.items()):
        for number, condition in enumerate(reads.conditions):
            # The baseline is a ring and the others are dots, so that a reader who did not move shows both.
            ring = {"markersize": 9, "fillstyle": "none"} if number == 0 else {"markersize": 5}
            label = f"{group}, {condition}" if len(reads.groups) > 1 else f"Readers, {condition}"
            axes.plot(
                x[number, members],
                y[number, members],
                _marker(shape),
                color=colour(number),
                label=label,
                **ring,
            )
    for number in range(min(len(reads.conditions), 2)):
        points, counts = np.unique(np.c_[x[number], y[number]].round(6), axis=0, return_counts=True)
        for point, count in zip(points[counts > 1], counts[counts > 1], strict=True):
            offset = (6, -10 if number else 4)
            axes.annotate(str(count), point, offset, textcoords="offset points", color=colour(number), size=7)


def reader_curves(analysis: Analysis) -> list[Chart]:
    """For each class, a panel for each reader."""
    count = min(len(analysis.reads.readers), MOST_READERS_DRAWN)
    return [
        _curves_of(analysis, readers.tolist(), diagnosis)
        for diagnosis in analysis.reads.shown_classes
        if Measure("auc", diagnosis) in analysis.figures
        for readers in np.array_split(np.arange(count), math.ceil(count / _READERS_A_CHART))
    ]


def _curves_of(analysis: Analysis, readers: list[int], diagnosis: int) -> Chart:
    reads, count = analysis.reads, len(readers)
    columns = math.ceil(count / math.ceil(count / 6))

    def draw(canvas: Figure) -> None:
        for reader, axes in zip(readers, panels(canvas, count, columns), strict=True):
            roc_axes(axes, reads.readers[reader][:24])
            axes.set(xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
            axes.label_outer()
            _draw_curves(axes, analysis, reader, diagnosis)

    name = f"reader-roc-{diagnosis + 1}"
    caption = f"Each reader’s ROC curves and AUC for {reads.classes[diagnosis]} against the rest."
    if count < len(reads.readers):
        name += f"-from-{readers[0] + 1}"
        caption += f" Readers {readers[0] + 1} to {readers[-1] + 1} of {len(reads.readers):,}."
    side = min(10.2 / columns, 2.6)
    width, height = panel_size(count, columns, each=(side, side))
    return Chart(name, caption, draw, (width + 0.3, height + 0.7))


def _draw_curves(axes: Axes, analysis: Analysis, reader: int, diagnosis: int) -> None:
    reads = analysis.reads
    areas = analysis.figures[Measure("auc", diagnosis)][:, reader, -1]
    for number in np.flatnonzero(np.isfinite(areas)).tolist():
        curve = _curve(reads, reads.scores[number, reader], diagnosis)
        label = f"{reads.conditions[number][:16]}: {figure(areas[number])}"
        axes.plot(*curve, color=colour(number), linewidth=1.3, linestyle="-" if number else "--", label=label)
    if np.isfinite(areas).any():
        axes.legend(loc="lower right", handlelength=1.3, borderaxespad=0, labelspacing=0.2)


def _curve(reads: Reads, scores: np.ndarray, diagnosis: int) -> tuple[np.ndarray, np.ndarray]:
    given = np.isfinite(scores[:, diagnosis])
    return roc_curve(reads.truth[given] == diagnosis, scores[given, diagnosis])[:2]


def _marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def _one_legend(canvas: Figure) -> None:
    entries: dict[str, Artist] = {}
    for axes in canvas.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    columns = max(int(canvas.get_figwidth() / 1.6), 1)
    below: Any = "outside lower center"  # valid, but missing from matplotlib's type stubs
    canvas.legend(entries.values(), entries.keys(), loc=below, ncols=columns)
