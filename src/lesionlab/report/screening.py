"""What ComBat and the feature filters did, on the saved model's training cases."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lesionlab.core.dataset import Dataset
from lesionlab.evaluation.arms import ModelOptions
from lesionlab.evaluation.confounders import largest_sites, site_share
from lesionlab.evaluation.screening import measured_columns
from lesionlab.models.harmoniser import Harmoniser
from lesionlab.report.page import Block, Chart, Table, Text
from lesionlab.report.style import colour
from lesionlab.stats.reliability import concordance, icc

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 800


def combat_blocks(train: Dataset, harmoniser: Harmoniser) -> Iterator[Block]:
    assert train.sites is not None
    versions = {"Before": train.table[harmoniser.columns], "After": harmoniser.adjust(train)}
    shares = {name: site_share(values.to_numpy(), train.sites) for name, values in versions.items()}
    before, after = (pd.Series(share).median() for share in shares.values())
    yield Text("ComBat", "heading")
    yield Text(
        f"The site explained {before:.1%} of a typical feature's variance before ComBat, and {after:.1%} "
        "after. Where sites differ in their diagnoses, ComBat also removes some of the diagnosis."
    )
    caption = (
        "The training cases on their first two principal components, and each feature's share of variance "
        "by site."
    )
    yield Chart("combat", caption, partial(_draw_combat, versions, shares, train.sites), (10, 3.3))


def _draw_combat(
    versions: dict[str, pd.DataFrame], shares: dict[str, np.ndarray], sites: np.ndarray, figure: Figure
) -> None:
    from sklearn.utils.extmath import randomized_svd

    *scatters, histogram = figure.subplots(1, 3)
    rows, names = np.random.default_rng(0).permutation(len(sites))[:_MOST_POINTS], largest_sites(sites)[:8]
    for axes, (title, values) in zip(scatters, versions.items(), strict=True):
        scores = ((values - values.mean()) / values.std()).fillna(0).clip(-4, 4).to_numpy()[rows]
        points = randomized_svd(np.column_stack([scores, 0 * rows]), 2, random_state=0)[0]
        dots = [
            axes.scatter(*points[sites[rows] == name].T, 9, color=colour(n), alpha=0.7)
            for n, name in enumerate(names)
        ]
        axes.set(title=title, xticks=[], yticks=[], xlabel="Component 1", ylabel="Component 2")
    figure.legend(dots, names, loc="outside lower center", ncols=4)
    for (title, share), ink in zip(shares.items(), ("#999999", "black"), strict=True):
        histogram.hist(
            share[np.isfinite(share)], np.linspace(0, 1, 41), histtype="step", color=ink, label=title
        )
    histogram.set(xlabel="Share of variance between sites", ylabel="Features")
    histogram.legend()


def filter_blocks(
    train: Dataset, offered: list[str], kept: list[str], options: ModelOptions
) -> Iterator[Block]:
    measured = measured_columns(train, offered)
    is_kept = pd.Index(measured).isin(kept)
    rules = []
    if options.stability is not None:
        measure = "an ICC" if options.stability_measure == "icc" else "a concordance"
        rules.append(f"{measure} of at least {options.stability} between repeated measurements")
    if options.redundancy is not None:
        rules.append(f"a Spearman correlation of at most {options.redundancy} with every other feature kept")
    if not rules:
        return
    yield Text("Filters", "heading")
    yield Text(
        f"{is_kept.sum():,} of {len(measured):,} features were kept, with {' and '.join(rules)}. Each fold "
        "chose its own."
    )
    if train.repeats:
        ratings = np.stack([table[measured].to_numpy(float) for table in (train.table, *train.repeats)])
        frame = pd.DataFrame({"Feature": measured, "ICC": icc(ratings), "Concordance": concordance(ratings)})
        frame["Kept"] = np.where(is_kept, "yes", "no")
        caption = (
            "Agreement between repeated measurements, the least stable first. A feature that never varies "
            "has none."
        )
        yield Table("stability", caption, frame.sort_values("ICC"), most_rows=8)
