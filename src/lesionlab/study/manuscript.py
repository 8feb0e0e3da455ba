"""Drafts for a manuscript, from the settings that really ran: the methods, beside the METRICS checklist."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from importlib.metadata import version

from lesionlab.core.version import __version__
from lesionlab.features.photo_scale import PictureScale
from lesionlab.report.page import Section, Table, Text
from lesionlab.stats.bootstrap import DRAWS
from lesionlab.study.checklist import checklist
from lesionlab.study.outcome import Outcome
from lesionlab.study.repeats import PERTURBATIONS
from lesionlab.study.settings import FeatureSettings

_SOURCES = {
    "(Zwanenburg 2020)": "Zwanenburg A et al. Radiology 2020;295:328-338.",
    "(Moindjié 2025)": "Moindjié IA, Beaulac C, Descary MH. arXiv:2503.05632, 2025.",
    "(Ammari 2024)": "Ammari S, Quillent A et al. doi:10.1007/s10278-024-01255-y.",
    "(Shrout 1979)": "Shrout PE, Fleiss JL. Psychological Bulletin 1979;86:420-428.",
    "(Lin 1989)": "Lin LI. Biometrics 1989;45:255-268.",
    "(Johnson 2007)": "Johnson WE, Li C, Rabinovic A. Biostatistics 2007;8:118-127.",
    "(Vickers 2006)": "Vickers AJ, Elkin EB. Medical Decision Making 2006;26:565-574.",
}
_MODELS = {
    "auto": "an ensemble of regularised linear, kernel and tree models, weighted in the inner folds",
    "forest": "a random forest on features chosen by an F-test",
    "logistic": "a penalised logistic regression on features chosen by an F-test",
    "mlp": "a multilayer perceptron",
    "cnn": "a convolutional network",
}


def manuscript_section(outcome: Outcome) -> Section:
    paragraphs = methods(outcome)
    caption = (
        "A draft of the METRICS checklist (Kocak et al., Insights into Imaging 2024;15:8). It answers only "
        "what this run proves, and gives no score. Answer the open items from the checklist's own "
        "definitions."
    )
    blocks = [
        Text(
            "A draft of the methods, also in methods.txt. Add how the cases were chosen and diagnosed.",
            "small",
        )
    ]
    table = Table("metrics_checklist", caption, checklist(outcome))
    return Section("For the manuscript", [*blocks, *map(Text, paragraphs), table], folded=True)


def methods(outcome: Outcome) -> list[str]:
    paragraphs = [" ".join(part) for part in (_measuring(outcome), _modelling(outcome), _statistics(outcome))]
    cited = [source for key, source in _SOURCES.items() if any(key in paragraph for paragraph in paragraphs)]
    return [*paragraphs, f"References: {' '.join(cited)}"] if cited else paragraphs


def _measuring(outcome: Outcome) -> Iterator[str]:
    cohort = outcome.cohort
    grouped = f" in {cohort.table['group'].nunique():,} groups" if "group" in cohort.table else ""
    left_out = len({finding.case for finding in cohort.findings if finding.leaves_case_out})
    yield (
        f"We analysed {len(cohort.table):,} "
        f"cases{grouped}{f', after leaving out {left_out:,}' if left_out else ''}."
    )
    if outcome.extraction.origins and (makers := outcome.extraction.origins.makers()):
        counts = (
            f"{n:,} {'supplied' if maker == 'by hand' else f'by the segmenter {maker!r}'}"
            for maker, n in makers.items()
        )
        yield f"The masks were: {', '.join(counts)}."
    alike: dict[str, list[str]] = {}
    for name, plan in outcome.settings.plans.items():
        if plan.kind:
            alike.setdefault(" ".join(_plan_sentences(plan)), []).append(name)
    for text, names in alike.items():
        yield f"For {', '.join(names)}: {text[:1].lower()}{text[1:]}" if any(names) else text
    clinical = f", and the clinical variables {', '.join(cohort.clinical)}" if cohort.clinical else ""
    yield f"Each case had {len(cohort.features):,} features{clinical}."


def _plan_sentences(plan: FeatureSettings) -> Iterator[str]:
    if isinstance(plan.scale, PictureScale):
        yield f"Pictures were brought to {plan.scale}."
    if "radiomics" in plan.sets:
        from lesionlab.features.radiomics.methods import methods as radiomics_methods

        yield radiomics_methods(plan.radiomics, plan.unit or "mm", is_flat=plan.kind != "scan")
        if plan.radiomics.pyradiomics is None:
            yield "Shape, intensity and texture features follow the IBSI definitions (Zwanenburg 2020)."
    if "outline" in plan.sets:
        functions = 2 * plan.outline.harmonics + 1
        yield (
            f"Outlines were expanded in {functions} Fourier functions, and aligned within each training set "
            "(Moindjié 2025)."
        )
    if "colour" in plan.sets:
        yield "Colour was described in CIELAB, in the lesion's core, its border and the nearby skin."
    if "embedding" in plan.sets:
        yield f"Embeddings came from the frozen network {plan.without_paths().embedding.model}."


def _modelling(outcome: Outcome) -> Iterator[str]:
    problem, options = outcome.problem, outcome.problem.options
    described = (f"'{result.arm.name}', {_MODELS[result.arm.model]}" for result in outcome.learners)
    yield f"The models were {'; '.join([*described, 'and the commonest class as a baseline'])}."
    if options.protocol == "parotid":
        yield "The search followed a published protocol (Ammari 2024)."
    folds, repeats = problem.plan.folds, problem.plan.folds[-1].repeat + 1
    if "split" in outcome.cohort.table:
        yield (
            f"They were trained on {len(folds[0].train):,} cases and tested on a fixed set of "
            f"{len(folds[0].test):,}."
        )
    else:
        again = f", repeated {repeats} times" if repeats > 1 else ""
        yield f"They were tested by stratified {len(folds) // repeats}-fold cross-validation{again}."
    if outcome.cohort.heading("group"):
        yield "The cases of one group were never on both sides of a split."
    if options.stability is not None:
        measure = (
            "an ICC(2,1) (Shrout 1979)" if options.stability_measure == "icc" else "a concordance (Lin 1989)"
        )
        source = (
            "a second observer's masks"
            if outcome.settings.second_mask
            else f"{PERTURBATIONS} random perturbations of mask and noise"
        )
        yield f"Features were kept if they had {measure} of at least {options.stability} under {source}."
    if options.redundancy is not None:
        yield f"Of features with a Spearman correlation above {options.redundancy}, one was kept."
    if options.combat:
        onto = f" onto {options.combat_reference}" if options.combat_reference else ""
        yield f"Sites were harmonised{onto} by ComBat (Johnson 2007), without the label."
    inner = len(problem.plan.final.inner)
    yield (
        f"Every step that learns was fitted on training cases only, and settings were chosen in {inner} "
        "inner folds."
    )
    if calibrated := [result.arm.name for result in outcome.learners if options.calibrates(result.arm.model)]:
        yield (
            f"The probabilities of {', '.join(calibrated)} were calibrated on inner out-of-fold predictions."
        )
    if len(problem.classes) > 2:
        yield "The answer was the most probable class."
    elif options.sensitivity is None and options.threshold != "balanced":
        yield f"The threshold for '{problem.positive}' was {options.threshold}."
    else:
        aim = (
            "balanced accuracy"
            if options.sensitivity is None
            else f"a sensitivity of {options.sensitivity:.0%}"
        )
        yield f"The threshold for '{problem.positive}' was chosen in the inner folds for {aim}."


def _statistics(outcome: Outcome) -> Iterator[str]:
    drawn = "groups" if outcome.cohort.heading("group") else "cases"
    yield (
        f"Metrics pool the held-out predictions, with 95% percentile intervals from {DRAWS:,} bootstrap "
        f"draws of {drawn}."
    )
    if len(outcome.problem.plan.folds) > 1:
        yield (
            "The intervals were widened to twice the variance, to allow for the folds' shared training cases."
        )
    if outcome.comparisons:
        yield "Models were compared by a paired bootstrap, with Holm's correction."
    yield (
        "We assessed calibration by its slope and the Brier score, and usefulness by decision curves "
        "(Vickers 2006)."
    )
    yield (
        f"Class-conditional conformal prediction sets aimed at {outcome.settings.review.coverage:.0%} "
        "coverage."
    )
    if outcome.review and outcome.review.sites:
        yield (
            "To check for confounding, we predicted the label from the site alone and measured the AUC "
            "within sites."
        )
    has_nets = any(result.arm.model in ("mlp", "cnn") for result in outcome.results)
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scikit-learn", *["torch"] * has_nets)
    )
    yield (
        f"We used lesionlab {__version__} (Python {platform.python_version()}, {libraries}), with seed "
        f"{outcome.problem.seed}."
    )
