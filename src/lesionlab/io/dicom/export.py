"""The cases in a DICOM export: one for each study, or for each of its masks."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.progress import track
from lesionlab.io.dicom.header import Instance, read_instance, reading_dicom
from lesionlab.io.dicom.references import Identity, references_of
from lesionlab.io.dicom.series import describe_acquisition
from lesionlab.io.layout import Draft, split_words

# The first that fits a description names the sequence.
_MR_SEQUENCES = {
    "adc": r"adc|apparent",
    "dwi": r"dwi|diff|dti|trace",
    "flair": r"flair|dark.?fluid",
    "stir": r"stir|tirm",
    "t1ce": r"(?=.*(t1|mprage|bravo|vibe|lava))(?!.*\bpre\b)"
    r".*(\+ ?c|\b(c ?\+|ce|gd|gad\w*|km|post\w*|contrast)\b|t1w? ?(c|ce|gd)\b)",
    "t1": r"t1|mprage|bravo",
    "t2": r"t2",
}
_NOT_FOR_MEASURING = re.compile(
    r"locali[sz]er|scout|survey|topogram|screen ?save|dose|report|3.?pl", re.IGNORECASE
)
_PLACEHOLDER = re.compile(r"(anon[a-z]*|unknown|none|removed|0+)?\W*", re.IGNORECASE)


@dataclass
class Series:
    """What is kept of a series, since a whole export's headers would not fit in memory."""

    first: Instance
    folders: set[Path] = field(default_factory=set)
    positions: set[tuple[float, ...]] = field(default_factory=set)
    instances: set[str] = field(default_factory=set)

    def text(self, keyword: str) -> str:
        return self.first.fields.text(keyword)

    @property
    def folder(self) -> Path:
        return Path(os.path.commonpath(self.folders))

    @property
    def description(self) -> str:
        return describe_acquisition(self.first.fields).sequence

    @property
    def is_plain(self) -> bool:
        """Whether it is a scan that can be read with no further choice."""
        is_one_volume = len(self.positions) == len(self.instances)
        is_helper = _NOT_FOR_MEASURING.search(f"{self.description} {self.text('ImageType')}")
        return is_one_volume and not is_helper and self.text("Modality") != "RTDOSE"


def draft_dicom(files: Sequence[Path], root: Path) -> tuple[list[Draft], list[Finding]]:
    all_series, masks, findings = _survey(files)
    drawn: dict[str, list[Path]] = defaultdict(list)
    for path, references in masks:
        if owner := _owner(references, all_series):
            drawn[owner].append(path)
        else:
            problem = "This SEG or RTSTRUCT refers to no series in the folder, so it is not in the table."
            findings.append(
                Finding("warning", "unpaired-mask", problem, "Export its series too.", file=str(path))
            )
    studies: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for key, series in all_series.items():
        if key in drawn or series.is_plain:
            studies[series.text("PatientID"), series.text("StudyInstanceUID")].append(series)
    scans = [_name_sequences(study, drawn, findings) for study in studies.values() if _is_scan(study[0])]
    scans = _keep_common(scans, drawn, findings)
    shared = _Shared(all_series.values())
    drafts = [draft for study in scans for draft in _study_drafts(study, drawn, shared, root)]
    for series in (series for study in studies.values() if not _is_scan(study[0]) for series in study):
        drafts += _study_drafts({"": series}, drawn, shared, root)
    _name_patients(drafts, findings)
    return drafts, findings


def _is_scan(series: Series) -> bool:
    return (
        "ImagePositionPatient" in series.first.fields
        or "PerFrameFunctionalGroupsSequence" in series.first.fields
    )


def _key(instance: Instance) -> str:
    """Each photograph or radiograph is a case by itself, whatever series it is in."""
    return (
        instance.series
        if _is_scan(Series(instance))
        else f"{instance.series}/{instance.fields.text('SOPInstanceUID')}"
    )


def _survey(files: Sequence[Path]) -> tuple[dict[str, Series], list[tuple[Path, Identity]], list[Finding]]:
    all_series: dict[str, Series] = {}
    masks, findings = {}, []
    for path in track(files, len(files), "Reading headers"):
        try:
            with reading_dicom(path):
                instance = read_instance(path)
                if instance and instance.is_mask:
                    masks[instance.fields.text("SOPInstanceUID") or path] = (path, references_of(instance))
                elif instance and instance.pixels:
                    series = all_series.setdefault(_key(instance), Series(instance))
                    series.folders.add(path.parent)
                    series.instances.add(instance.fields.text("SOPInstanceUID"))
                    series.positions.add(instance.fields.numbers("ImagePositionPatient"))
        except InputError as error:
            findings.append(
                Finding("warning", "damaged-file", error.finding.problem, error.finding.fix, file=str(path))
            )
    return all_series, list(masks.values()), findings


def _owner(references: Identity, all_series: dict[str, Series]) -> str | None:
    tests = (
        lambda key, series: key in references.series,
        lambda key, series: not references.instances.isdisjoint(series.instances),
        lambda key, series: series.is_plain and series.text("FrameOfReferenceUID") in references.spaces,
    )
    for test in tests:
        if len(found := [key for key, series in all_series.items() if test(key, series)]) == 1:
            return found[0]
    return None


def _sequence_name(series: Series) -> str:
    modality, words = series.text("Modality"), series.description.lower().replace("_", " ")
    if modality != "MR":
        return {"PT": "pet"}.get(modality, modality.lower())
    return next((name for name, pattern in _MR_SEQUENCES.items() if re.search(pattern, words)), _slug(series))


def _slug(series: Series) -> str:
    return "_".join(split_words(series.description)) or f"series{series.text('SeriesNumber')}"


def _name_sequences(
    study: Sequence[Series], drawn: dict[str, list[Path]], findings: list[Finding]
) -> dict[str, Series]:
    """Of two series of one kind, the one drawn on has the name. Otherwise each has its description."""
    by_name = defaultdict(list)
    for series in study:
        by_name[_sequence_name(series)].append(series)
    named = {}
    for name, rivals in by_name.items():
        chosen = [series for series in rivals if series.first.series in drawn] or rivals
        for series in sorted(chosen, key=lambda series: series.first.fields.number("SeriesNumber") or 0):
            own = name if len(chosen) == 1 else _slug(series)
            if own in named:
                problem = f"A study has several series '{series.description}', and the last is in the table."
                findings.append(
                    Finding(
                        "warning",
                        "repeated-series",
                        problem,
                        "Check its use_series.",
                        file=str(series.folder),
                    )
                )
            named[own] = series
    return named


def _keep_common(
    studies: list[dict[str, Series]], drawn: dict[str, list[Path]], findings: list[Finding]
) -> list[dict[str, Series]]:
    """The sequences that were drawn on, and those that half of the studies have in the same space."""

    def wanted(study: dict[str, Series]) -> dict[str, Series]:
        spaces = {
            series.text("FrameOfReferenceUID") for series in study.values() if series.first.series in drawn
        }
        return {name: s for name, s in study.items() if not spaces or s.text("FrameOfReferenceUID") in spaces}

    counts = Counter(name for study in studies for name in wanted(study))
    common = {name for name, count in counts.items() if count > len(studies) / 2}
    kept = [
        {n: s for n, s in wanted(study).items() if n in common or s.first.series in drawn} or study
        for study in studies
    ]
    if passed_over := sorted(
        {name for study, own in zip(studies, kept, strict=True) for name in study.keys() - own}
    ):
        problem = (
            "Series that few studies have, or that lie in another space than the mask, "
            f"are not in the table: {', '.join(passed_over[:20])}."
        )
        findings.append(Finding("note", "layout", problem))
    return kept


class _Shared:
    """Which series lie under each folder, to tell whether naming the folder is enough."""

    def __init__(self, all_series: Iterable[Series]) -> None:
        self._numbers: dict[Path, list[str]] = defaultdict(list)
        for series in all_series:
            for folder in {above for own in series.folders for above in (own, *own.parents)}:
                self._numbers[folder].append(series.text("SeriesNumber"))

    def choice(self, series: Series) -> str:
        numbers, own = self._numbers[series.folder], series.text("SeriesNumber")
        if len(numbers) == 1 or not _is_scan(series):
            return ""
        return own if own and numbers.count(own) == 1 else series.first.series


def _study_drafts(
    study: dict[str, Series], drawn: dict[str, list[Path]], shared: _Shared, root: Path
) -> list[Draft]:
    masks = {name: drawn[key] for name, series in study.items() if (key := _key(series.first)) in drawn}
    if len(masks) > 1 and all(len(paths) == 1 for paths in masks.values()):
        lesions = [{name: paths[0] for name, paths in masks.items()}]
    else:
        lesions = [{"": path} for paths in masks.values() for path in paths] or [{}]
    first = next(iter(study.values()))
    acquisition = describe_acquisition(first.first.fields)
    site = " ".join(
        filter(
            None,
            (acquisition.scanner, f"{acquisition.field_strength:g} T" if acquisition.field_strength else ""),
        )
    )
    images = {
        name: series.folder if _is_scan(series) else series.first.path for name, series in study.items()
    }
    names = [first.text(keyword) for keyword in ("PatientID", "PatientName", "AccessionNumber")]
    return [
        Draft(
            Path(os.path.commonpath([series.folder for series in study.values()])).relative_to(root).parts,
            [*names, *([] if _is_scan(first) else [first.first.path.stem])],
            dict(images),
            lesion,
            {name: choice for name, series in study.items() if (choice := shared.choice(series))},
            patient=names[0] or names[1],
            key="|".join([_key(first.first), *(path.name for path in lesion.values())]),
            columns={"site": site} if site else {},
        )
        for lesion in lesions
    ]


def _name_patients(drafts: Sequence[Draft], findings: list[Finding]) -> None:
    """Some anonymisers give every patient the same number, and then only the folders tell them apart."""
    folders = {draft.folders for draft in drafts}
    patients = {draft.patient for draft in drafts}
    is_placeholder = all(_PLACEHOLDER.fullmatch(patient) for patient in patients)
    if len(patients) == 1 and len(folders) > (1 if is_placeholder else 2):
        for draft in drafts:
            draft.patient, draft.names = "", draft.names[2:]
        problem = "All files carry one patient number, so patients are told apart by their folders."
        findings.append(Finding("warning", "one-patient-id", problem, "Check the group column."))
