"""Each reader's figures, with the jackknife that the tests need."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from lesionlab.readers.reads import Reads
from lesionlab.stats.metrics import class_metrics, overall_metrics, ratio
from lesionlab.stats.mrmc_jackknife import aucs_left_out, confusions_left_out

ANSWER_METRICS = ("balanced_accuracy", "accuracy", "specificity", "sensitivity")
METRICS = ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity")


class Measure(NamedTuple):
    """A metric for one class against the rest, or with `diagnosis=None` over all classes."""

    metric: str
    diagnosis: int | None = None


# By measure: `[..., unit]` with each patient left out in turn, and last of all with none left out.
Figures = dict[Measure, np.ndarray]


def reader_figures(reads: Reads) -> Figures:
    """Arrays `[condition, reader, unit]`. A measure that no reader has is absent."""
    shape = (len(reads.conditions), len(reads.readers), reads.units + 1)
    figures: Figures = {}
    for condition, reader in np.argwhere(reads.done.any(axis=-1)):
        own = _figures(reads, reads.answers[condition, reader], reads.scores[condition, reader])
        for measure, values in own.items():
            if measure not in figures:
                figures[measure] = np.full(shape, np.nan)
            figures[measure][condition, reader] = values
    return figures


def model_figures(reads: Reads) -> dict[Measure, float]:
    """The model alone, on the readers' cases. Its AUC is over the classes that theirs is."""
    figures = _figures(reads, reads.model_answers, reads.model_probabilities)
    found = {measure: float(values[-1]) for measure, values in figures.items() if measure != Measure("auc")}
    rated = np.flatnonzero(np.isfinite(reads.scores).any(axis=(0, 1, 2))).tolist() or range(
        len(reads.classes)
    )
    aucs = [found.get(Measure("auc", number), np.nan) for number in rated]
    return found | ({Measure("auc"): float(np.mean(aucs))} if np.isfinite(aucs).all() else {})


def reader_table(reads: Reads, figures: Figures, diagnosis: int | None = None) -> pd.DataFrame:
    """One row for each reader and each condition that they read in."""
    reader, condition = np.nonzero(reads.done.any(axis=-1).T)
    table = pd.DataFrame(
        {
            "reader": np.array(reads.readers)[reader],
            "experience": np.array(reads.experience)[reader],
            "condition": np.array(reads.conditions)[condition],
            "cases": reads.done.sum(axis=-1)[condition, reader],
        }
    )
    for metric in (*METRICS[1:], "auc"):
        values = figures.get(Measure(metric, diagnosis))
        table[metric] = np.nan if values is None else values[condition, reader, -1]
    if diagnosis is not None:
        table.insert(3, "class", reads.classes[diagnosis])
    elif np.isfinite(reads.seconds).any():
        table["median_seconds"] = pd.DataFrame(reads.seconds[condition, reader]).median(axis=1)
    return table


def _figures(reads: Reads, answers: np.ndarray, scores: np.ndarray) -> Figures:
    figures = _answer_figures(reads, answers) | _score_figures(reads, scores)
    return {measure: values for measure, values in figures.items() if np.isfinite(values[-1])}


def _answer_figures(reads: Reads, answers: np.ndarray) -> Figures:
    given = answers >= 0
    truth, answers = reads.truth[given], answers[given]
    classes = len(reads.classes)
    # An answer that is no case's diagnosis is wrong. With two classes that makes it the other one.
    answers = np.where(answers < classes, answers, 1 - truth if classes == 2 else classes)
    size = max(classes, answers.max(initial=0) + 1)
    matrices = confusions_left_out(truth, answers, reads.unit[given], units=reads.units, classes=size)
    overall, by_class = overall_metrics(matrices, reads.positive), class_metrics(matrices)
    # Readers are compared on the same classes, so one who has met only some has no balanced accuracy.
    overall["balanced_accuracy"] = by_class["sensitivity"][:, :classes].mean(axis=1)
    if size > classes:
        among_true = matrices[:, :, :classes]
        false_alarms = among_true.sum(axis=(1, 2)) - np.trace(among_true, axis1=1, axis2=2)
        overall["specificity"] = 1 - ratio(false_alarms, (classes - 1) * matrices.sum(axis=(1, 2)))
    return {Measure(metric): overall[metric] for metric in ANSWER_METRICS} | {
        Measure(metric, number): by_class[metric][:, number]
        for metric in ANSWER_METRICS
        for number in range(classes)
    }


def _score_figures(reads: Reads, scores: np.ndarray) -> Figures:
    figures = {}
    for number, score in enumerate(scores.T):
        if (given := np.isfinite(score)).any():
            figures[Measure("auc", number)] = aucs_left_out(
                reads.truth[given] == number, score[given], reads.unit[given], units=reads.units
            )
    if figures:
        figures[Measure("auc")] = np.mean(list(figures.values()), axis=0)
    return figures
