"""The chart of where on the border the classes differ."""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lesionlab.curves import fourier
from lesionlab.curves.differences import (
    MEASURES,
    POINTS,
    BorderDifferences,
    border_differences,
    border_profiles,
)
from lesionlab.report.page import Chart
from lesionlab.report.style import panel_size, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_GROUPS = 3


def difference_charts(
    shapes: np.ndarray, labels: np.ndarray, groups: np.ndarray, prefix: str, seed: int
) -> list[Chart]:
    """Each group counts once, by the mean of its outlines that share its first label."""
    same = labels == pd.Series(labels).groupby(groups).transform("first").to_numpy()
    profiles = pd.DataFrame(border_profiles(shapes[same]).reshape(same.sum(), -1))
    means = profiles.groupby([groups[same], labels[same]]).mean()
    group_labels = means.index.get_level_values(1).to_numpy(dtype=str)
    classes, counts = np.unique(group_labels, return_counts=True)
    if len(classes) < 2 or counts.min() < _FEWEST_GROUPS:
        return []
    shown = classes if len(classes) > 2 else classes[[counts.argmin()]]
    found = border_differences(
        means.to_numpy().reshape(-1, len(MEASURES), POINTS), group_labels == shown[:, None], seed=seed
    )
    beyond = (np.abs(found.effects) > found.chance).any()
    caption = (
        "Where on the border the classes differ, along the mean shape, with each patient or lesion counted "
        "once. Red is more, and blue less, than in the other cases. "
        + ("Thick parts differ beyond chance" if beyond else "Nothing differs beyond chance")
        + f" (|d| over {found.chance:.2f}: a permutation test at 5% for all points together)."
    )
    step = -(-shapes.shape[1] // POINTS)
    outline = fourier.evaluate(shapes.mean(axis=0), POINTS * step)[::step]
    size = panel_size(len(shown) * len(MEASURES), 2, (3.4, 2.5))
    return [Chart(f"{prefix}outline_differences", caption, partial(_draw, outline, shown, found), size)]


def _draw(outline: np.ndarray, classes: np.ndarray, found: BorderDifferences, figure: Figure) -> None:
    effects = found.effects.reshape(-1, POINTS)
    limit = max(np.abs(effects).max(), found.chance)
    all_axes = panels(figure, len(effects), 2)
    for axes, (name, measure), effect in zip(all_axes, product(classes, MEASURES), effects, strict=True):
        sizes = np.where(np.abs(effect) > found.chance, 70, 9)
        dots = axes.scatter(
            outline.real, outline.imag, sizes, effect, cmap="coolwarm", vmin=-limit, vmax=limit
        )
        axes.set(aspect="equal", title=f"{measure}: {name}", xmargin=0.1, ymargin=0.1)
        axes.invert_yaxis()
        axes.set_axis_off()
    figure.colorbar(dots, ax=all_axes, label="Cohen's d", shrink=0.8)
