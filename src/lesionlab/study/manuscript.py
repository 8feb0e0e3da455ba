"""Drafts for a manuscript, from the settings that really ran: the methods and the METRICS checklist."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from importlib.metadata import version

import pandas as pd

from lesionlab.core.version import __version__
from lesionlab.features.photo_scale import PictureScale
from lesionlab.report.page import Section, Table, Text
from lesionlab.stats.bootstrap import DRAWS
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
# The items of METRICS (Kocak et al., Insights into Imaging 2024;15:8), in our own short words.
_ITEMS = (
    *("A reporting guideline", "Eligibility criteria", "A sound reference standard", "Several centres"),
    *("Imaging as in clinical practice", "The acquisition protocol", "Time from imaging to diagnosis"),
    *("How lesions were segmented", "Automatic masks evaluated", "Test masks from one reader or a tool"),
    *("Preprocessing described", "Standardised extraction software", "Extraction settings reported"),
    *("Unstable features removed", "Redundant features removed", "Few enough features for the cases"),
    *("A deep model's robustness", "Sound partitioning", "Confounders handled", "Fitting metrics"),
    *(
        "Uncertainty",
        "Calibration",
        "One sequence, or proof that more help",
        "Compared with a non-radiomic method",
    ),
    *("Compared with a simple model", "Internal testing", "External testing"),
    *("Data shared", "Code shared", "Model shared"),
)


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
        from lesionlab.features.radiomics.describe import methods as radiomics_methods

        yield radiomics_methods(plan.radiomics, plan.unit or "mm")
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
    if outcome.heading("group"):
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
    drawn = "groups" if outcome.heading("group") else "cases"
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


def checklist(outcome: Outcome) -> pd.DataFrame:
    known = {number: (answer, evidence) for number, answer, evidence in _answers(outcome)}
    rows = [(number, item, *known.get(number, ("Open", ""))) for number, item in enumerate(_ITEMS, 1)]
    return pd.DataFrame(rows, columns=["Item", "Subject", "Answer", "What the run shows"])


def _answers(outcome: Outcome) -> Iterator[tuple[int, str, str]]:
    options, review, cohort = outcome.problem.options, outcome.review, outcome.cohort
    models = {result.arm.model for result in outcome.learners}
    plans = [plan for plan in outcome.settings.plans.values() if plan.kind]
    if "site" in cohort.table:
        yield (
            4,
            "Open",
            f"{cohort.table['site'].nunique()} sites or scanners, which need not be separate centres.",
        )
    if plans:
        yield 11, "Open", "The methods describe it. Whether it suits these images is for you to judge."
        yield 13, "Yes", "The methods, and study.toml."
    if any("radiomics" in plan.sets for plan in plans):
        yield (
            12,
            "Yes",
            "The engine is tested against the IBSI reference values. Rim features lie outside IBSI.",
        )
    for number, threshold, option in (
        (14, options.stability, "--stability"),
        (15, options.redundancy, "--redundancy"),
    ):
        yield (
            (number, "Yes", f"At {threshold}, inside the folds.")
            if threshold
            else (number, "Open", f"Not in this run: see {option}.")
        )
    yield (
        16,
        "Open",
        f"{outcome.lead.final.input_size:,} inputs; {cohort.table['label'].value_counts().min():,} cases in "
        "the smallest class.",
    )
    if "cnn" not in models:
        yield 17, "Not applicable", "No end-to-end deep model was trained."
    grouped = bool(outcome.heading("group"))
    yield (
        18,
        "Yes" if grouped else "Open",
        "Split by group before any learning." if grouped else "Sound if no patient has two cases.",
    )
    if review and review.sites:
        yield 19, "Open", "The site was checked, under 'Confounders'. Other confounders are for you to judge."
    yield 20, "Yes", "AUC, sensitivity, specificity, F1 and confusion matrices."
    yield 21, "Yes", "95% bootstrap intervals."
    yield 22, "Yes", "Calibration plot, slope and Brier score."
    if len(plans) == 1 or (review and review.sequences):
        yield (
            (23, "Yes", "One sequence.")
            if len(plans) == 1
            else (23, "Open", "Each sequence alone is under 'Confounders'.")
        )
    if review and review.clinical_alone:
        yield (
            24,
            "Open",
            f"The clinical columns alone have an AUC of {review.clinical_alone}. Do they stand for practice?",
        )
    if "logistic" in models and len(models) > 1:
        yield 25, "Yes", "Logistic regression, on the same splits."
    yield (
        (26, "Open", "A fixed test set: internal if it is from the same centre.")
        if "split" in cohort.table
        else (26, "Yes", "Nested cross-validation.")
    )
    yield 27, "Open", "Give `lesionlab predict` a labelled cohort from another centre."
