"""Fixes how each sequence is measured, from a sample of its images and never from labels."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from lesionlab.core.cohort import Case, Cohort
from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.core.images import Grid, Image, Mask, Measurement
from lesionlab.features.photo_scale import PictureScale, common_scale, rescale
from lesionlab.features.radiomics.plan import needs_samples, resolve
from lesionlab.io.masks import read_mask
from lesionlab.io.pairs import read_case_image
from lesionlab.study.measuring import measure_sets, prepare
from lesionlab.study.settings import FeatureSet, FeatureSettings, ImageKind, StudySettings

_SAMPLE = 24
DEFAULT_SETS: dict[ImageKind, tuple[FeatureSet, ...]] = {
    "scan": ("radiomics",),
    "grey picture": ("radiomics",),
    "photograph": ("radiomics", "outline", "colour"),
    "mask": ("outline",),
}


def plan_cohort(cohort: Cohort, settings: StudySettings) -> StudySettings:
    """Fix each sequence's kind of image, sets of features, unit and scale. This needs no masks."""
    _refuse_unknown_sequences(cohort, settings)
    return settings.with_plans(
        {name: _plan_pictures(cohort.cases, name, settings.of(name)) for name in cohort.sequences}
    )


def _refuse_unknown_sequences(cohort: Cohort, settings: StudySettings) -> None:
    """New cases may lack one of a finished study's sequences.

    In a user's own settings, that is a misspelling.
    """
    named, present, file = set(settings.sequences), set(cohort.sequences), cohort.path or ""
    if settings.resolved and named and present - named:
        fix = f"Head its columns image_{', image_'.join(settings.sequences)}."
        raise InputError("The table has a sequence that these settings do not cover.", fix, file)
    if not settings.resolved and named - present:
        name = min(named - present)
        fix = suggest(name, cohort.sequences) if any(present) else "Put those settings under [features]."
        raise InputError(f"The settings name a sequence '{name}', which the table lacks.", fix, file)


def _plan_pictures(cases: Sequence[Case], sequence: str, plan: FeatureSettings) -> FeatureSettings:
    if plan.kind is None or plan.unit is None or plan.scale == "auto":
        seen = list(islice(_kinds(cases, sequence), _SAMPLE))
        if not seen:
            return plan.model_copy(update={"sets": plan.sets or DEFAULT_SETS["scan"], "scale": "none"})
        kind = plan.kind or Counter(kind for kind, _ in seen).most_common(1)[0][0]
        grids = [grid for _, grid in seen]
        unit = plan.unit or Counter(grid.unit for grid in grids).most_common(1)[0][0]
        scale = plan.scale
        if scale == "auto":
            flat = [grid for grid in grids if grid.shape[0] == 1 and grid.unit == unit]
            # A scan in mm is resampled by the radiomics settings, and must not be resampled twice.
            is_picture = kind == "photograph" or (kind != "scan" and unit == "pixel")
            scale = common_scale(flat) if flat and is_picture else "none"
        plan = plan.model_copy(update={"kind": kind, "unit": unit, "scale": scale})
    assert plan.kind is not None
    plan = plan.model_copy(update={"sets": plan.sets or DEFAULT_SETS[plan.kind]})
    _refuse_impossible(plan)
    return plan


def plan_radiomics(
    cases: Sequence[Case], sequence: str, plan: FeatureSettings
) -> tuple[FeatureSettings, tuple[Finding, ...]]:
    """Fix the modality, normalisation, spacing and 2D or 3D."""
    if "radiomics" not in plan.sets or not needs_samples(plan.radiomics):
        return plan, ()

    def samples() -> Iterator[tuple]:
        for case in _sample_order(cases, sequence):
            with suppress(InputError):  # the case is named when it is measured
                yield prepare(case, sequence, plan)[:2]

    radiomics, findings = resolve(plan.radiomics, samples(), sequence=sequence)
    notes = tuple(finding.in_sequence(sequence) for finding in findings)
    return plan.model_copy(update={"radiomics": radiomics}), notes


def _sample_order(cases: Sequence[Case], sequence: str) -> list[Case]:
    """An order that is blind to the table's, and that a few more cases hardly change."""
    present = [case for case in cases if sequence in case.images] or [c for c in cases if sequence in c.masks]
    return sorted(present, key=lambda case: hashlib.sha256(case.id.encode()).digest())


def _kinds(cases: Sequence[Case], sequence: str) -> Iterator[tuple[ImageKind, Grid]]:
    volumes = 0
    for case in _sample_order(cases, sequence):
        with suppress(InputError):
            image = read_case_image(case, sequence)
            if image is None:
                yield "mask", read_mask(case.masks[sequence], spacing=case.spacing).grid
                continue
            yield _kind(image), image.grid
            # Volumes are slow to read and have no scale to find, so a few settle the matter.
            volumes += _kind(image) == "scan"
            if volumes == 3:
                return


def _refuse_impossible(plan: FeatureSettings) -> None:
    if plan.kind == "mask" and (wanted := [name for name in plan.sets if name != "outline"]):
        problem = f"The table names masks but no images, and {wanted[0]} features need images."
        raise InputError(problem, "Add an `image` column or --image, or use --features outline.")
    if "colour" in plan.sets and plan.kind != "photograph":
        problem = "Colour features need colour photographs, and these images are grey."
        raise InputError(problem, "Leave `colour` out of --features.")


def measure_alone(image: Image | None, mask: Mask | None, plan: FeatureSettings) -> Measurement:
    """Measure a case that belongs to no cohort: it is its own sample, and keeps its own scale."""
    if mask is None:
        if image is None or not (image.is_colour or Path(plan.segmenter).is_file()):
            raise InputError("There is no mask, and only a photograph can do without one.", "Give a mask.")
        from lesionlab.segmentation.segmenter import load_segmenter

        mask = load_segmenter(plan.segmenter)(image).mask
    kind = _kind(image) if image else "mask"
    plan = plan.model_copy(update={"kind": kind, "sets": plan.sets or DEFAULT_SETS[kind]})
    _refuse_impossible(plan)
    if isinstance(plan.scale, PictureScale):
        image, mask = rescale(image, mask, longer_side=plan.scale.longer_side, spacing=plan.scale.spacing)
    notes: tuple[Finding, ...] = ()
    if image and "radiomics" in plan.sets:
        radiomics, notes = resolve(plan.radiomics, [(image, mask)])
        plan = plan.model_copy(update={"radiomics": radiomics})
    measurement = measure_sets(image, mask, plan)
    return replace(measurement, findings=(*notes, *measurement.findings))


def _kind(image: Image) -> ImageKind:
    if len(image.data) > 1:
        return "scan"
    return "photograph" if image.is_colour else "grey picture"
