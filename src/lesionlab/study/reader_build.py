"""Samples a reader study's cases, and writes its folder."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lesionlab.core.cohort import Case, Cohort
from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.core.progress import track
from lesionlab.io.pairs import read_pair
from lesionlab.readers.design import allocate, shuffle_by_class
from lesionlab.readers.display import View, prepare_view
from lesionlab.readers.folder import Manifest, StudyCase, write_manifest, write_slices
from lesionlab.readers.settings import Mode, Participant, ReaderStudySettings
from lesionlab.readers.store import Store

_DEFAULT_CASES = {"study": 30, "teaching": 10}


@dataclass(frozen=True)
class CreatedStudy:
    folder: Path
    manifest: Manifest
    people: tuple[Participant, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What a study is drawn from: a run's cases, and one model's held-out predictions, one for each case."""

    cohort: Cohort
    predictions: pd.DataFrame
    classes: tuple[str, ...]
    positive: str | None
    modalities: Mapping[str, str] = field(default_factory=dict)


def build_study(
    source: HeldOut, people: Sequence[Participant], settings: ReaderStudySettings, out: Path
) -> CreatedStudy:
    """The folder appears whole or not at all."""
    _check(source, people, settings, out)
    rows = source.predictions.sort_values("id").to_dict("records")
    queues = shuffle_by_class([row["label"] for row in rows], [row["group"] for row in rows], settings.seed)
    counts = _case_counts(queues, people, settings)
    findings: list[Finding] = []
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".readers-", dir=out.parent)
    except OSError as error:
        raise InputError(
            f"The study cannot be written: {error.strerror}.", "Give -o another folder.", out
        ) from None
    with staging:
        # Closed to other accounts on the machine, since it holds the true answers and every link.
        (folder := Path(staging.name) / "study").mkdir(mode=0o700)
        chosen = _copy_cases(source, rows, queues, counts, settings, folder, findings)
        manifest = Manifest(
            settings=settings,
            classes=source.classes,
            positive=source.positive,
            sequences=source.cohort.sequences,
            cases=tuple(chosen),
        )
        findings += _check_sample(manifest, counts)
        write_manifest(manifest, folder)
        with Store.create(folder, manifest) as store, store.transaction():
            for person in people:
                store.add_reader(person)
        if out.exists():
            out.rmdir()
        folder.rename(out)
    return CreatedStudy(out, manifest, tuple(people), tuple(findings))


def _check(source: HeldOut, people: Sequence[Participant], settings: ReaderStudySettings, out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir()) or out.samefile(Path.cwd())):
        problem = "A reader study needs a new folder, so that no answers can be lost."
        raise InputError(problem, "Give -o another name.", out, "folder-in-use")
    if not people:
        raise InputError("The study has no readers.", "Name them, as in --readers Ana:senior,Ben:junior.")
    if not any(case.images for case in source.cohort.cases):
        problem = "This run was made from features or masks alone, so it has no images to show."
        raise InputError(problem, "Give --cohort a table with the same ids that names the images.")
    _check_same_cases(source)
    if settings.show_sets and "prediction_set" not in source.predictions:
        raise InputError("This run's predictions have no prediction sets.", "Leave out --show-sets.")
    for name in set(settings.class_names) - set(source.classes):
        raise InputError(f"The run has no class '{name}'.", suggest(name, source.classes))
    shown = [settings.class_names.get(name, name) for name in source.classes]
    if len(set(shown)) < len(shown) or not all(shown):
        raise InputError("Each class needs a name of its own.", "Write them as mel=Melanoma,nv=Nevus.")
    for sequence in set(settings.display.windows) - {"", *source.cohort.sequences}:
        known = source.cohort.sequences
        fix = suggest(sequence, known) if any(known) else "Give the window alone, such as 40/400."
        raise InputError(f"The run has no sequence '{sequence}'.", fix)


def _check_same_cases(source: HeldOut) -> None:
    """The table is read again, and after an edit an id may stand for another patient's images."""
    both = source.predictions.merge(source.cohort.table[["id", "label"]], on="id", suffixes=("", "_now"))
    if both.empty:
        problem = f"The table has none of the run's ids, such as '{source.predictions['id'].iloc[0]}'."
        raise InputError(
            problem, "Give its cases the ids that they had in the run.", source.cohort.path or ""
        )
    changed = both[both["label_now"].isin(source.classes) & (both["label_now"] != both["label"])]
    if len(changed):
        case, then, now = changed.iloc[0][["id", "label", "label_now"]]
        raise InputError(
            f"The table is not as it was in the run: case '{case}' was '{then}', and is now '{now}'.",
            "Run the study again, or put the table back as it was.",
            source.cohort.path or "",
            "table-changed",
        )


def _case_counts(
    queues: Mapping[str, list[int]], people: Sequence[Participant], settings: ReaderStudySettings
) -> dict[Mode, dict[str, int]]:
    """How many cases of each class the study gets, and then teaching from those that remain."""
    available = {name: len(queue) for name, queue in queues.items()}
    patients = sum(available.values())
    wanted: dict[Mode, int | None] = {"study": settings.cases, "teaching": settings.teaching_cases}
    modes = [mode for mode in wanted if wanted[mode] or any(person.mode == mode for person in people)]
    if all(person.mode == "teaching" for person in people) and not settings.teaching_cases:
        modes, wanted = ["teaching"], {"teaching": settings.cases}
    counts = {}
    for mode in modes:
        room = len(available) * min(available.values()) if settings.balanced else sum(available.values())
        if mode == "study" and "teaching" in modes:
            room -= settings.teaching_cases or min(_DEFAULT_CASES["teaching"], room // 4) or 1
        total = wanted[mode] or min(_DEFAULT_CASES[mode], room)
        if not 0 < total <= room:
            raise InputError(
                f"There are too few cases: the {mode} can have at most {max(room, 0):,}. The run has "
                f"held-out predictions for {patients:,} patients, and each gives one case"
                f"{', with the same number from each class' if settings.balanced else ''}.",
                "Ask for fewer with --cases or --teaching-cases.",
            )
        counts[mode] = allocate(available, total, balanced=settings.balanced)
        available = {name: left - counts[mode][name] for name, left in available.items()}
    return counts


def _copy_cases(
    source: HeldOut,
    rows: Sequence[Mapping],
    queues: Mapping[str, list[int]],
    counts: Mapping[Mode, Mapping[str, int]],
    settings: ReaderStudySettings,
    folder: Path,
    findings: list[Finding],
) -> list[StudyCase]:
    """A case whose files cannot be read gives way to the next of its class."""
    files = {case.id: case for case in source.cohort.cases}
    places = [(mode, name) for mode in counts for name, count in counts[mode].items() for _ in range(count)]
    chosen: list[StudyCase] = []
    for mode, name in track(places, len(places), "Copying images"):
        while queues[name]:
            # From opposite ends: a study and a course made apart, with one seed, overlap only if they must.
            row = rows[queues[name].pop(0 if mode == "study" else -1)]
            try:
                prepared = _prepare(files.get(row["id"]), source, settings)
            except InputError as error:
                findings.append(error.finding.about(row["id"]))
                continue
            for number, (_, slices) in enumerate(prepared):
                write_slices(folder, len(chosen), number, slices)
            chosen.append(_study_case(row, mode, source.classes, [view for view, _ in prepared]))
            break
    if not chosen:
        first = findings[0]
        problem = f"No case's images can be read. {first.problem}"
        raise InputError(problem, "Put the images back where they were during the run.", first.file)
    return chosen


def _prepare(
    case: Case | None, source: HeldOut, settings: ReaderStudySettings
) -> list[tuple[View | None, list[bytes]]]:
    prepared = [
        _prepare_sequence(case, sequence, settings, source.modalities.get(sequence, "auto"))
        for sequence in source.cohort.sequences
        if case
    ]
    if not any(view for view, _ in prepared):
        raise InputError("The cohort table no longer gives an image for it.", kind="no-image")
    return prepared


def _prepare_sequence(
    case: Case, sequence: str, settings: ReaderStudySettings, modality: str
) -> tuple[View | None, list[bytes]]:
    """A sequence that the patient does not have is None, and the viewer says so."""
    try:
        image, mask = read_pair(case, sequence) if sequence in case.images else (None, None)
    except InputError as error:
        if error.finding.kind != "missing-series":
            raise
        image = mask = None
    if image is None:
        return None, []
    view, slices = prepare_view(image, mask, sequence, settings.display, modality)
    return view, list(slices)


def _study_case(row: Mapping, mode: Mode, classes: Sequence[str], views: Sequence[View | None]) -> StudyCase:
    joined = row.get("prediction_set")
    return StudyCase(
        id=row["id"],
        mode=mode,
        truth=row["label"],
        model_answer=row["predicted"],
        probabilities={name: row[f"p_{name}"] for name in classes},
        prediction_set=tuple(name for name in classes if f"|{name}|" in f"|{joined}|" and pd.notna(joined)),
        views=tuple(views),
    )


def _check_sample(manifest: Manifest, counts: Mapping[Mode, Mapping[str, int]]) -> Iterator[Finding]:
    for mode, planned in counts.items():
        got = Counter(manifest.labels(mode).values())
        if got.total() < sum(planned.values()):
            problem = (
                f"The {mode} has {got.total()} of its {sum(planned.values())} cases: no others could be read."
            )
            yield Finding("warning", "fewer-cases", problem)
        if mode == "study" and (rare := [name for name in planned if got[name] < 2]):
            problem = f"The study has fewer than two cases of {', '.join(rare)}, so its AUC cannot be tested."
            yield Finding("warning", "rare-class", problem, "Ask for more cases.")
    if manifest.settings.show_sets and all(
        case.prediction_set == manifest.classes for case in manifest.cases
    ):
        problem = "Every case's prediction set holds all the classes, so the sets tell readers nothing."
        fix = "Leave out --show-sets, or run with more cases of each class."
        yield Finding("warning", "full-sets", problem, fix)
