"""External validation: a run's model on labelled cases from elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lesionlab.core.cohort import Cohort, groups_of
from lesionlab.core.errors import Finding
from lesionlab.evaluation.scores import Predictions, auc_estimate
from lesionlab.evaluation.uncertainty import set_summary
from lesionlab.features.names import plain_name
from lesionlab.io.labels import parse_classes
from lesionlab.io.numbers import to_numbers
from lesionlab.io.tables import label_key, read_table
from lesionlab.report.cohort import cohort_table
from lesionlab.report.page import Block, Chart, Section, Table, Text
from lesionlab.report.style import GREY, colour
from lesionlab.report.uncertainty import set_table
from lesionlab.study.run_folder import RunFolder
from lesionlab.study.score import Scoring, write_scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEATURES_COMPARED = 12


def known_labels(run: RunFolder, cohort: Cohort) -> pd.Series:
    """Each case's label as one of the run's classes, merged as they were in the run; NaN where it is none."""
    labels = cohort.table.get("label", pd.Series("", cohort.table.index))
    classes = {label_key(name): name for name in run.classes}
    merged = run.settings.table.classes
    mapping = parse_classes(merged, filter(None, labels.unique()), strict=False) if merged else {}
    return labels.map(lambda label: classes.get(label_key(mapping.get(label) or label)))


def write_validation(
    folder: Path, run: RunFolder, name: str, cohort: Cohort, table: pd.DataFrame, shifts: pd.DataFrame | None
) -> list[Finding]:
    """`shifts` holds each feature's robust z-scores against the training cases."""
    labels = known_labels(run, cohort)
    known = labels.notna()
    rows = table.assign(label=labels, model=name, repeat=1, group=groups_of(cohort.table))[known]
    findings = [*_overlap(run, cohort)]
    if not known.all():
        text = (
            f"{(~known).sum():,} cases have no label, or one that the model does not know. They were "
            "predicted but not scored."
        )
        findings.append(Finding("warning", "not-scored", text))
    own = run.models[name]
    before = (
        ""
        if own["auc"] is None
        else f" In its own run, its AUC was {own['auc']:.3f} and its accuracy {own['accuracy']:.3f}."
    )
    sets = set_table(
        {name: set_summary(rows["label"], rows["prediction_set"])}, run.settings.review.coverage, {}
    )
    scored = Cohort(None, cohort.table.assign(label=labels)[known], clinical=cohort.clinical)
    scoring = Scoring(
        rows,
        run.classes,
        run.positive,
        cohort.heading("group"),
        (*findings, *cohort.findings),
        title="External validation",
        remark=f"The saved model was applied as it is, threshold included.{before}",
        uncertainty=[sets],
        sections=[
            Section("Shift in features", [] if shifts is None else list(_shift_blocks(shifts))),
            Section("Cohort", [cohort_table(scored), *_site_table(rows, scored, run)]),
        ],
    )
    write_scores(folder, scoring, seed=run.settings.validation.seed, overwrite=False)
    return findings


def _overlap(run: RunFolder, cohort: Cohort) -> Iterator[Finding]:
    """Ids may coincide by chance, and differ for one image. The features tell."""
    names = [name for name in run.record["features"] if name in cohort.table]
    names = names[:: max(1, len(names) // _FEATURES_COMPARED)]
    if len(names) < 3 or not (run.folder / "features.csv").is_file():
        return
    trained = read_table(run.folder / "features.csv", expect=("id", "label"))
    trained = trained[trained["split"] == "train"] if "split" in trained else trained
    seen = {
        row.tobytes()
        for row in np.column_stack([to_numbers(trained[name]) for name in names]).astype(np.float32)
    }
    repeated = sum(row.tobytes() in seen for row in cohort.table[names].to_numpy(np.float32))
    if repeated:
        problem = f"{repeated:,} of these {len(cohort.table):,} cases were among the model's training cases."
        yield Finding(
            "warning", "seen-in-training", problem, "So this is no fair test, and its figures are too high."
        )


def _shift_blocks(scores: pd.DataFrame) -> Iterator[Block]:
    shifts = scores.median().dropna()
    largest = shifts.loc[shifts.abs().sort_values(ascending=False, kind="stable").index]
    yield Text(
        f"{(shifts.abs() > 1).mean():.0%} of the model's {len(shifts):,} features lie more than one standard "
        "deviation from where they lay in training. Another scanner shifts features, and so does another "
        "mix of diagnoses."
    )
    caption = "The shift of each feature's median, in robust standard deviations of the training cases."
    yield Chart("feature_shift", caption, partial(_draw_shifts, shifts.to_numpy()), (6.5, 2.4))
    frame = pd.DataFrame(
        {"Feature": largest.index, "Meaning": largest.index.map(plain_name), "Shift": largest.to_numpy()}
    )
    yield Table("feature_shift", "The features that shifted most.", frame, most_rows=10)


def _draw_shifts(shifts: np.ndarray, figure: Figure) -> None:
    axes = figure.add_subplot(xlabel="Shift (beyond ±4 counted at the edge)", ylabel="Features")
    axes.hist(np.clip(shifts, -4, 4), 41, range=(-4.1, 4.1), color=colour(0))
    axes.axvline(0, color=GREY, linewidth=0.8)


def _site_table(rows: pd.DataFrame, cohort: Cohort, run: RunFolder) -> Iterator[Table]:
    if "site" not in cohort.table:
        return
    found = []
    for site, part in rows.groupby(cohort.table["site"]):
        own = Predictions.from_frame(part, run.classes)
        assert own.probabilities is not None
        auc = auc_estimate(own.truth, own.probabilities, own.groups, 0)
        shown = "none: it has one class" if np.isnan(auc.value) else str(auc)
        found.append((site, len(part), np.mean(own.truth == own.predicted), shown))
    yield Table(
        "sites", "Within each site.", pd.DataFrame(found, columns=["Site", "Cases", "Accuracy", "AUC"])
    )
