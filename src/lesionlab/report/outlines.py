"""What the cohort's outlines look like. These charts describe all cases, and no model learns from them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lesionlab.core.cohort import groups_of
from lesionlab.curves import fourier
from lesionlab.curves.alignment import align, mean_shape
from lesionlab.curves.shape_space import Modes, find_clusters, group_means, principal_modes
from lesionlab.models.outline import raw_columns, unit_curves
from lesionlab.report.outlines_differences import difference_charts
from lesionlab.report.page import Block, Chart, Section, Table
from lesionlab.report.style import GREY, colour, panel_size, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MODES = 4
_OUTLINES_BEHIND = 30
_HARMONICS_SHOWN = (1, 2, 4, 8, 16)
_FEWEST_OUTLINES = 3


def outline_sections(table: pd.DataFrame, *, seed: int = 0) -> list[Section]:
    """One section for each sequence that has `outline_raw_` columns in a table with `id` and `label`."""
    sections = []
    for prefix, columns in raw_columns(table.columns).items():
        present, curves, _ = unit_curves(table, columns)
        if len(curves) >= _FEWEST_OUTLINES:
            title = f"Outlines: {prefix[:-1]}" if prefix else "Outlines"
            sections.append(
                Section(
                    title,
                    _blocks(
                        curves,
                        table.loc[present, table.columns.intersection(["id", "label", "group"])],
                        prefix,
                        seed,
                    ),
                )
            )
    return sections


def _blocks(curves: np.ndarray, cases: pd.DataFrame, prefix: str, seed: int) -> list[Block]:
    aligned = align(curves, mean_shape(curves))
    shapes, labels = aligned.shapes, cases["label"].to_numpy(dtype=str)
    example = np.argsort(aligned.distances)[len(shapes) * 3 // 4]
    return [
        _means_chart(
            f"{prefix}outline_class_means",
            "Each class's mean shape, over some of its outlines. Size, position and rotation are removed.",
            shapes,
            labels,
            group_means(shapes, labels),
        ),
        *difference_charts(shapes, labels, groups_of(cases).to_numpy(dtype=str), prefix, seed),
        Chart(
            f"{prefix}outline_modes",
            "The main modes of variation (functional PCA): the mean shape in grey, and two standard "
            "deviations each way, with each mode's share of the variance.",
            partial(_draw_modes, modes=principal_modes(shapes, _MODES)),
            panel_size(_MODES, _MODES, (2.25, 2.2)),
        ),
        *_cluster_blocks(shapes, cases, prefix, seed),
        Chart(
            f"{prefix}outline_harmonics",
            f"The outline of case {cases['id'].iloc[example]}, rebuilt from more and more harmonics.",
            partial(_draw_harmonics, shape=shapes[example]),
            (9.0, 1.8),
        ),
    ]


def _cluster_blocks(shapes: np.ndarray, cases: pd.DataFrame, prefix: str, seed: int) -> list[Block]:
    clusters = find_clusters(shapes, seed=seed)
    if len(clusters.means) < 2:
        return []
    names = np.array([f"Cluster {member + 1}" for member in clusters.members])
    counts = pd.crosstab(names, cases["label"].to_numpy()).reset_index(names="Shape cluster")
    verdict = (
        "distinct groups" if clusters.silhouette > 0.5 else "parts of one continuum, not distinct groups"
    )
    caption = (
        f"Clusters of shapes, found by k-means without the labels. Their silhouette is "
        f"{clusters.silhouette:.2f}, so read them as {verdict}."
    )
    members = pd.DataFrame({"id": cases["id"].to_numpy(), "cluster": clusters.members + 1})
    return [
        _means_chart(f"{prefix}outline_clusters", caption, shapes, names, clusters.means),
        Table(f"{prefix}outline_cluster_counts", "Cases of each class in each cluster.", counts),
        Table(f"{prefix}outline_cluster_members", "Each case's cluster.", members, most_rows=3),
    ]


def _means_chart(
    name: str, caption: str, shapes: np.ndarray, members: np.ndarray, means: np.ndarray
) -> Chart:
    def draw(figure: Figure) -> None:
        for number, (group, axes) in enumerate(
            zip(np.unique(members), panels(figure, len(means), 4), strict=True)
        ):
            own = shapes[members == group]
            for shape in align(own[:: -(-len(own) // _OUTLINES_BEHIND)], means[number]).shapes:
                _plot(axes, shape, GREY, 0.4, alpha=0.5)
            _plot(axes, means[number], colour(number), 2.2)
            _frame(axes, f"{group} ({len(own):,})")

    return Chart(name, caption, draw, panel_size(len(means), 4, (2.6, 2.4)))


def _draw_modes(figure: Figure, modes: Modes) -> None:
    for mode, axes in enumerate(panels(figure, _MODES, _MODES)):
        for deviations, line in ((0, GREY), (-2, colour(0)), (2, colour(1))):
            _plot(axes, modes.shape_at(mode, deviations), line, 1.4)
        _frame(axes, f"Mode {mode + 1}: {modes.shares[mode]:.0%}")


def _draw_harmonics(figure: Figure, shape: np.ndarray) -> None:
    most = len(shape) // 2
    counts = [*(count for count in _HARMONICS_SHOWN if count < most), most]
    for count, axes in zip(counts, panels(figure, len(counts), len(counts)), strict=True):
        _plot(axes, shape, GREY, 0.6)
        _plot(axes, fourier.truncate(shape, count), colour(0), 1.4)
        _frame(axes, f"{count} harmonic{'s' * (count > 1)}")


def _plot(axes: Axes, shape: np.ndarray, line: str, width: float, alpha: float = 1.0) -> None:
    points = fourier.evaluate(shape, 2 * len(shape) + 64)
    closed = np.append(points, points[0])
    axes.plot(closed.real, closed.imag, color=line, linewidth=width, alpha=alpha)


def _frame(axes: Axes, title: str) -> None:
    """Rows run downward, as in the pictures."""
    axes.set(xlim=(-1.75, 1.75), ylim=(1.45, -1.45), aspect="equal", title=title)
    axes.set_axis_off()
