"""The `train-segmenter` job: learn from the user's own masks, and test on groups kept out of that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.cohort import Case, Cohort, groups_of
from lesionlab.core.errors import Finding, InputError, require_torch
from lesionlab.io.cohort import read_cohort
from lesionlab.io.cohort_options import CohortOptions
from lesionlab.io.pairs import read_pair
from lesionlab.segmentation.agreement import Agreement, compare_masks
from lesionlab.segmentation.plausible import require_lesion_at
from lesionlab.segmentation.segmenter import load_segmenter, photograph
from lesionlab.study.quick_checks import quick_checks
from lesionlab.study.workers import run_tasks

_FEWEST_GROUPS = 5
_HELD_OUT = 0.15
_PICTURES_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 100_000, 5, 400
_KEPT_SIZE = (256, 192)


@dataclass(frozen=True, eq=False)
class Training:
    """`held_out` scores the new segmenter and `auto`, at full size, on each case kept out of training."""

    path: Path
    trained_on: int
    held_out: pd.DataFrame
    findings: tuple[Finding, ...]

    def summary(self) -> pd.DataFrame:
        return self.held_out.groupby("segmenter", sort=False)[["dice", "border_mean", "border_95"]].mean()


@dataclass(frozen=True, eq=False)
class _Example:
    picture: np.ndarray
    cover: np.ndarray
    aspect: float
    colour: bool
    on_skin: bool


def train_segmenter(
    source: str | Path | pd.DataFrame,
    out: str | Path,
    *,
    id: str | None = None,
    group: str | None = None,
    image: str | None = None,
    mask: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
) -> Training:
    """Train a small U-Net on a cohort's photographs and masks, and save it to the file `out`.

    The table's `test` rows, or else 15% of its groups, are held out. They choose nothing: every epoch runs.
    """
    require_torch()
    path = _free_path(Path(out), overwrite)
    options = CohortOptions(id=id, group=group, image=image, mask=mask)
    cohort = quick_checks(read_cohort(source, options, need_labels=False))
    rows = [row for row, case in enumerate(cohort.cases) if _sequence(case) is not None]
    read = run_tasks(_read_example, [cohort.cases[row] for row in rows], jobs=jobs, label="Reading")
    results = dict(zip(rows, read, strict=True))
    examples = {row: result for row, result in results.items() if isinstance(result, _Example)}
    findings = [*cohort.findings, *(result for result in results.values() if isinstance(result, Finding))]
    tested = _held_out_rows(cohort, list(examples), seed, findings)
    learnt_from = [example for row, example in examples.items() if row not in tested]
    _fit(learnt_from, path, epochs, seed, jobs)
    cases = [cohort.cases[row] for row in sorted(tested)]
    scores = run_tasks(partial(_score, method=str(path)), cases, jobs=jobs, label="Testing")
    held_out = pd.DataFrame([row for rows in scores for row in rows])
    training = Training(path, len(learnt_from), held_out, ())
    return replace(training, findings=(*findings, *_remarks(training, len(cohort.cases) - len(rows))))


def _free_path(path: Path, overwrite: bool) -> Path:
    if path.is_dir():
        raise InputError("The output must be a file, but this is a folder.", "Give -o a file's name.", path)
    if path.exists() and not overwrite:
        raise InputError("This file exists.", "Give -o another name, or add --overwrite.", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.resolve()


def _sequence(case: Case) -> str | None:
    return next((sequence for sequence in case.images if sequence in case.masks), None)


def _read_example(case: Case) -> _Example | Finding:
    from lesionlab.segmentation.trained import lying_down

    try:
        image, mask = read_pair(case, _sequence(case) or "")
        assert image is not None and mask is not None
        rgb, region = photograph(image, takes_grey=True), mask.data[0]
    except InputError as error:
        return error.finding.about(case.id)
    try:
        require_lesion_at(rgb, region)
        on_skin = image.is_colour
    except InputError:
        on_skin = False
    picture, cover = (lying_down(pixels, _KEPT_SIZE) for pixels in (rgb, region * np.uint8(255)))
    return _Example(picture, cover, max(region.shape) / min(region.shape), image.is_colour, on_skin)


def _held_out_rows(cohort: Cohort, rows: list[int], seed: int, findings: Sequence[Finding]) -> set[int]:
    table = cohort.table.iloc[rows]
    groups = groups_of(table)
    if groups.nunique() < _FEWEST_GROUPS:
        first = next((finding for finding in findings if finding.leaves_case_out), None)
        raise InputError(
            f"Training needs photographs with masks from at least {_FEWEST_GROUPS} lesions or patients, and "
            f"there are {groups.nunique()}.",
            f"Case {first.case} could not be used: {first.problem}"
            if first
            else "Name the files in `image` and `mask` columns, or with --image and --mask.",
            cohort.path or "",
        )
    if "split" in table and table["split"].nunique() > 1:
        return set(table.index[table["split"] == "test"])
    names = np.random.default_rng(seed).permutation(np.unique(groups))
    return set(table.index[groups.isin(names[: round(_HELD_OUT * len(names))])])


def _fit(examples: Sequence[_Example], path: Path, epochs: int | None, seed: int, jobs: int | None) -> None:
    from lesionlab.segmentation.trained import NetFacts, TrainedSegmenter, input_size, lying_down
    from lesionlab.segmentation.unet import fit_unet

    width, height = input_size(float(np.median([example.aspect for example in examples])))
    pictures = np.stack([lying_down(example.picture, (width, height)) for example in examples])
    covers = np.stack([lying_down(example.cover, (width, height)) for example in examples])
    epochs = epochs or int(np.clip(_PICTURES_SEEN // len(examples), _FEWEST_EPOCHS, _MOST_EPOCHS))
    facts = NetFacts(
        width=width,
        height=height,
        colour=bool(np.mean([example.colour for example in examples]) >= 0.5),
        # The test for skin is kept only if the user's own masks pass it.
        on_skin=bool(np.mean([example.on_skin for example in examples]) >= 0.8),
    )
    TrainedSegmenter(fit_unet(pictures, covers, epochs=epochs, seed=seed, threads=jobs), facts).save(path)


def _score(case: Case, method: str) -> list[dict[str, object]]:
    image, mask = read_pair(case, _sequence(case) or "")
    assert image is not None and mask is not None
    rows = []
    for name, segmenter in (("trained", load_segmenter(method)), ("auto", load_segmenter("auto"))):
        try:
            agreement = compare_masks(segmenter(image).mask.data[0], mask.data[0])
        except InputError:
            agreement = Agreement()
        rows.append({"id": case.id, "segmenter": name, **asdict(agreement)})
    return rows


def _remarks(training: Training, without_masks: int) -> list[Finding]:
    remarks = []
    if without_masks:
        remarks.append(Finding("note", "no-mask", f"Cases with no mask were not used: {without_masks:,}."))
    dice = training.summary()["dice"]
    if dice["trained"] < dice["auto"]:
        problem = "On the held-out cases, `auto` does better than the trained segmenter."
        remarks.append(Finding("warning", "segmenter-worse", problem, "Use `auto`, or train on more masks."))
    return remarks
