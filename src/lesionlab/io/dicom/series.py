"""The series in a folder, and which of them is meant."""

from __future__ import annotations

import fnmatch
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydicom.uid import UID

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Acquisition
from lesionlab.io.dicom.header import Fields, Instance, read_instance
from lesionlab.io.files import damaged, list_files, reading

_CHOOSE = "Choose by description or number with --series, or for this case in a use_series column."


@dataclass
class Contents:
    """A folder's DICOM files. `broken` holds the unreadable ones, each with its series if that is known."""

    series: dict[str, list[Instance]] = field(default_factory=dict)
    masks: list[Instance] = field(default_factory=list)
    broken: dict[Path, str] = field(default_factory=dict)
    empty: list[Path] = field(default_factory=list)


def scan(path: Path) -> Contents:
    """The DICOM files under a folder, or the one file that is named. Stray files are passed over."""
    contents = Contents()
    for file in list_files(path) if path.is_dir() else [path]:
        try:
            instance = read_instance(file)
        except InputError as error:
            if file == path or error.finding.kind not in ("damaged-file", "missing-file"):
                raise
            contents.broken[file] = ""
            continue
        if instance is None:
            with reading(file):
                contents.empty += [] if file.stat().st_size else [file]
        elif instance.is_mask:
            contents.masks.append(instance)
        elif instance.pixels:
            contents.series.setdefault(instance.series, []).append(instance)
        elif _should_have_pixels(instance):
            contents.broken[file] = instance.series
    return contents


def _should_have_pixels(instance: Instance) -> bool:
    kind = UID(instance.fields.text("SOPClassUID")).name
    return "Image Storage" in kind or (not kind and "DirectoryRecordSequence" not in instance.fields)


def choose_series(
    contents: Contents, wanted: Sequence[str], referenced: Collection[str], path: Path
) -> tuple[list[Instance], list[Finding]]:
    """The series that the user describes; among several, the one that the mask refers to."""
    everything = list(contents.series.values())
    if not everything:
        raise _no_images(contents, path)
    found = next(
        (matches for name in wanted if (matches := [s for s in everything if _is_named(s[0], name)])), None
    )
    if wanted and not found:
        problem = f"It holds no series '{' | '.join(wanted)}', but only: {_listed(everything)}."
        raise InputError(problem, f"{_CHOOSE} A * stands for any text.", path, "missing-series")
    found = found or everything
    found = [series for series in found if series[0].series in referenced] or found
    if len(found) > 1:
        raise InputError(f"It holds {len(found)} series: {_listed(found)}.", _CHOOSE, path, "several-series")
    return found[0], _check_whole(contents, found[0][0].series)


def _no_images(contents: Contents, path: Path) -> InputError:
    if contents.broken or contents.empty:
        return damaged(next(iter([*contents.broken, *contents.empty])))
    if contents.masks:
        fix = "Put it in the mask column, and the folder of its series in the image column."
        return InputError("It is a DICOM SEG or RTSTRUCT, not an image.", fix, path, "mask-as-image")
    fix = "Name an image file, or a folder of DICOM files that is not zipped."
    return InputError("It holds no DICOM images.", fix, path, "unsupported-file")


def _check_whole(contents: Contents, series: str) -> list[Finding]:
    """A lost first or last slice leaves no gap to see, so an unreadable file matters."""
    for file, owner in contents.broken.items():
        if owner == series or (not owner and len(contents.series) == 1):
            raise damaged(file, "A file of the series is cut short or damaged.")
    doubtful = [*(file for file, owner in contents.broken.items() if not owner), *contents.empty]
    if not doubtful:
        return []
    problem = f"{len(doubtful)} of the files in its folder are empty or damaged, and may be slices of it."
    return [Finding("warning", "damaged-file", problem, "Copy the folder again.", file=str(doubtful[0]))]


def _is_named(instance: Instance, name: str) -> bool:
    """Whole descriptions only: `T1` must not find `T1 post` in a patient who lacks the plain T1."""
    fields = instance.fields
    if name == instance.series or name.removesuffix(".0") == fields.text("SeriesNumber"):
        return True
    description = " ".join(series_description(fields).casefold().split())
    return fnmatch.fnmatchcase(description, " ".join(name.casefold().split()).replace("[", "[[]"))


def series_description(fields: Fields) -> str:
    return fields.text("SeriesDescription") or fields.text("ProtocolName")


def _listed(all_series: Sequence[Sequence[Instance]]) -> str:
    def describe(series: Sequence[Instance]) -> str:
        fields = series[0].fields
        name = fields.anonymous(series_description(fields))
        count = sum(instance.frame_count for instance in series)
        size = f"{fields.text('Modality')}, {count} image{'s' * (count > 1)}"
        return f"{fields.text('SeriesNumber')} '{name}' ({size})".strip()

    ordered = sorted(all_series, key=lambda series: series[0].fields.number("SeriesNumber") or 0)
    return "; ".join(map(describe, ordered[:40])) + ("; ..." if len(ordered) > 40 else "")


def describe_acquisition(fields: Fields) -> Acquisition:
    scanner = " ".join(filter(None, (fields.text("Manufacturer"), fields.text("ManufacturerModelName"))))
    tesla = fields.number("MagneticFieldStrength")
    return Acquisition(
        modality=fields.text("Modality"),
        scanner=fields.anonymous(scanner),
        # Old GE scanners give gauss.
        field_strength=round(tesla / 10_000 if tesla > 100 else tesla, 2) if tesla else None,
        sequence=fields.anonymous(series_description(fields)),
        repetition_time=fields.number("RepetitionTime"),
        echo_time=fields.number("EffectiveEchoTime", "EchoTime"),
        slice_thickness=fields.number("SliceThickness"),
    )
