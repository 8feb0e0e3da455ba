"""The confounder verdict, and the figures behind it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lesionlab.evaluation.review import Review, SiteRow
from lesionlab.evaluation.scores import Estimate
from lesionlab.report.page import Block, Chart, Notice, Section, Table, Text
from lesionlab.report.style import GREY, colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SITES_NAMED = 4


def verdict(review: Review, site: str) -> Notice:
    """One sentence for the first screen. `site` says what serves as the site."""
    if review.site_alone is None or review.within_sites is None:
        return Notice(
            f"Confounding by site could not be checked: no two sites are known.{_clinical(review)}", "note"
        )
    site = "" if site.lower() == "site" else f" ({site})"
    alone, within = review.site_alone.value, review.within_sites.value
    if np.isnan(alone):
        return Notice("Confounding by site could not be checked: the test cases are of one class.", "note")
    if np.isnan(within):
        text = f"No site{site} has test cases of two classes, so the model may only be recognising the site"
        return Notice(f"{text}: the site alone has an AUC of {alone:.2f}.{_clinical(review)}")
    if not review.site_predicts_label:
        text = f"The site{site} alone does not clearly predict the diagnosis (AUC {alone:.2f}),"
        text += f" and within sites the model's AUC is {within:.2f}.{_clinical(review)}"
        return Notice(text, "good" if review.site_alone.high < 0.7 else "note")
    shown = [row for row in review.sites if not np.isnan(row.within.value)][:_SITES_NAMED]
    each = ", ".join(f"{row.name} {row.within.value:.2f}" for row in shown)
    return Notice(
        f"The site{site} alone predicts the diagnosis (AUC {alone:.2f}), so it may account for part of the "
        f"model's {review.model.value:.2f}: within sites the model's AUC is {within:.2f} "
        f"({each}).{_clinical(review)}"
    )


def _clinical(review: Review) -> str:
    alone = review.clinical_alone
    if alone is None or np.isnan(alone.value):
        return ""
    remark = ", so the images may add nothing" if alone.value >= review.model.value - 0.01 else ""
    return f" The clinical columns alone reach {alone.value:.2f}{remark}."


def confounder_section(name: str, review: Review | None, extra: list[Block]) -> Section:
    if review is None:
        return Section("Confounders", extra)
    checks = [
        (label, estimate)
        for label, estimate in _checks(name, review)
        if estimate and not np.isnan(estimate.value)
    ]
    blocks: list[Block] = []
    if len(checks) > 1:
        caption = "AUCs with 95% intervals. Each refit reuses the settings that the run chose."
        blocks.append(Chart("confounders", caption, partial(_draw, checks), (8.5, 0.7 + 0.27 * len(checks))))
    if review.groups_ignored:
        rise = review.groups_ignored.value - review.model.value
        text = (
            "If one patient's cases could fall on both sides of a split, the AUC would change by "
            f"{rise:+.3f}."
        )
        blocks.append(
            Text(
                f"{text} Studies that split by image report that figure, which new patients do not bear out."
            )
        )
    if review.sites:
        blocks.append(_site_table(review))
    if review.sequences:
        rows = [
            (sequence, str(alone), str(without)) for sequence, (alone, without) in review.sequences.items()
        ]
        caption = (
            "A sequence that does well alone but is not missed when left out repeats what the others show."
        )
        blocks.append(
            Table(
                "sequences", caption, pd.DataFrame(rows, columns=["Sequence", "AUC alone", "AUC without it"])
            )
        )
    if not review.was_refitted:
        blocks.append(
            Text("A CNN is not refitted without each site or without its groups: that would take too long.")
        )
    return Section("Confounders", [*blocks, *extra])


def _checks(name: str, review: Review) -> Iterator[tuple[str, Estimate | None]]:
    yield f"The model '{name}'", review.model
    yield "The site alone", review.site_alone
    yield "The clinical columns alone", review.clinical_alone
    yield "The model, within sites", review.within_sites
    yield "The model, with groups ignored (a leak)", review.groups_ignored
    for row in review.sites:
        yield f"Trained without {row.name}, tested there", row.left_out
    for sequence, (alone, without) in review.sequences.items():
        yield f"{sequence} alone", alone
        yield f"Without {sequence}", without


def _draw(checks: list[tuple[str, Estimate]], figure: Figure) -> None:
    axes = figure.add_subplot()
    axes.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    axes.axvline(checks[0][1].value, color=colour(0), linewidth=0.6, alpha=0.5)
    for row, (_, estimate) in enumerate(checks):
        ink = colour(0 if row == 0 else 6)
        axes.plot([estimate.low, estimate.high], [row, row], color=ink, linewidth=1.3)
        axes.plot(estimate.value, row, "o", color=ink, markersize=5)
        axes.text(1.02, row, str(estimate), va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(checks)), [label[:60] for label, _ in checks])
    axes.set(xlabel="AUC", ylim=(len(checks) - 0.5, -0.5), xlim=(min(0.45, axes.get_xlim()[0]), 1.005))


def _site_table(review: Review) -> Table:
    caption = "Each site's own cases: as the run tested them, and by a model trained on the other sites only."
    if review.n_sites > len(review.sites):
        caption += f" These are the largest {len(review.sites)} of {review.n_sites:,} sites."
    return Table("sites", caption, pd.DataFrame([_site_row(row) for row in review.sites]))


def _site_row(row: SiteRow) -> dict[str, object]:
    untested = "none: no case was tested" if np.isnan(row.accuracy) else "none: one class was tested"
    return {
        "Site": row.name,
        "Cases": ", ".join(f"{count:,} {label}" for label, count in row.counts.items()),
        "Accuracy": row.accuracy,
        "AUC": untested if np.isnan(row.within.value) else str(row.within),
        "AUC when left out": str(row.left_out) if row.left_out else f"none: {row.reason or 'not refitted'}",
    }
