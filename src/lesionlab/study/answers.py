"""What `predict` says about each case: its class, its prediction set, whether it is unusual, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionlab.core.dataset import Dataset
from lesionlab.core.errors import Finding
from lesionlab.evaluation.decision import decide
from lesionlab.evaluation.explanation import Reference, drivers
from lesionlab.evaluation.uncertainty import set_names
from lesionlab.features.names import plain_name
from lesionlab.models.pipeline import Model
from lesionlab.stats.conformal import prediction_sets
from lesionlab.study.run_folder import RunFolder

_REASONS = 3
_FEW_GAPS = 0.05


@dataclass(frozen=True, eq=False)
class Answers:
    """`z_scores` sets each feature against the training cases; a model that reads pixels has none."""

    table: pd.DataFrame
    findings: tuple[Finding, ...] = ()
    z_scores: pd.DataFrame | None = None


def answer(run: RunFolder, name: str, model: Model, dataset: Dataset, *, explain: bool) -> Answers:
    stored, values = run.record["models"][name], model.input.read(dataset)
    probabilities = model.probabilities(values)
    predicted = decide(probabilities, stored["threshold"], run.classes.index(run.positive))
    table = pd.DataFrame({"id": dataset.ids, "predicted": np.array(run.classes)[predicted]})
    table[[f"p_{label}" for label in run.classes]] = probabilities
    table["prediction_set"] = set_names(
        prediction_sets(probabilities, stored["cut_offs"], predicted), run.classes
    )
    reference = run.reference(name)
    if reference is None:
        note = Finding(
            "note", "no-features", f"'{name}' reads no features, so it cannot flag or explain a case."
        )
        return Answers(table, (note,))
    z_scores = pd.DataFrame(reference.novelty.z_scores(values), columns=model.input.names)
    table["unlike_training"] = unlike = reference.novelty.score_samples(values) > 1
    if explain:
        table["reasons"] = list(_reasons(drivers(model, reference, values, predicted), z_scores, reference))
    findings = (
        *_unusual(dataset.ids[unlike], z_scores[unlike]),
        *_unharmonised(model, dataset),
        *_gaps(model, dataset, z_scores),
    )
    return Answers(table, findings, z_scores)


def _reasons(effects: np.ndarray, z_scores: pd.DataFrame, reference: Reference) -> Iterator[str]:
    """The clusters that move the answer most, each under its leading feature's name."""
    firsts = [cluster[0] for cluster in reference.clusters]
    names = [plain_name(first) for first in firsts]
    for effect, scores in zip(effects, z_scores[firsts].fillna(0).to_numpy(), strict=True):
        levels = np.where(np.abs(scores) < 0.5, "usual", np.where(scores > 0, "high", "low"))
        strongest = np.argsort(-np.abs(effect), kind="stable")[:_REASONS]
        yield "; ".join(
            f"{'for' if effect[n] > 0 else 'against'} ({effect[n]:+.2f}): {names[n]} is {levels[n]}"
            for n in strongest
            if effect[n]
        )


def _unusual(ids: np.ndarray, z_scores: pd.DataFrame) -> Iterator[Finding]:
    for case, feature in zip(ids.tolist(), z_scores.abs().fillna(0).idxmax(axis=1), strict=True):
        problem = f"It is unlike the training cases, most of all in {feature}."
        yield Finding(
            "warning", "unlike-training", problem, "Check its image and mask; trust its answer less.", case
        )


def _gaps(model: Model, dataset: Dataset, z_scores: pd.DataFrame) -> Iterator[Finding]:
    """A category that training never saw is filled in as a gap is, which the user has to know."""
    encoder = model.input.steps[-1]
    for name, categories in zip(
        encoder.feature_names_in_[encoder.text_columns_], encoder.categories_, strict=True
    ):
        made = [
            column for column, source in zip(encoder.names_, encoder.sources_, strict=True) if source == name
        ]
        unknown = dataset.table[name].notna().to_numpy() & z_scores[made].isna().all(axis=1).to_numpy()
        for case, value in zip(dataset.ids[unknown].tolist(), dataset.table[name][unknown], strict=True):
            problem = f"Its {name} is '{value}', which the model never saw, so it counts as missing."
            yield Finding(
                "warning", "unknown-category", problem, f"The model knows: {', '.join(categories)}.", case
            )
    shares = z_scores.isna().mean(axis=1).to_numpy()
    for case, share in zip(dataset.ids[shares > _FEW_GAPS].tolist(), shares[shares > _FEW_GAPS], strict=True):
        problem = f"It lacks {share:.0%} of the model's inputs, which were filled in from the training cases."
        yield Finding("warning", "gaps-filled", problem, "Trust its answer less.", case)


def _unharmonised(model: Model, dataset: Dataset) -> Iterator[Finding]:
    if model.input.harmoniser:
        sites = {"unknown"} if dataset.sites is None else set(dataset.sites.tolist())
        if unseen := sorted(sites - set(model.input.harmoniser.combat.sites_)):
            problem = (
                "ComBat was not trained on these sites, so it left their features as they are: "
                f"{', '.join(unseen)}."
            )
            yield Finding(
                "warning", "site-not-harmonised", problem, "Give each case's site as the run spelt it."
            )
