"""The `draft` job: a cohort table from a folder."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import pandas as pd

from lesionlab.core.cohort import ROLES
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.progress import log
from lesionlab.io.files import PICTURE_SUFFIXES, VOLUME_SUFFIXES, list_files
from lesionlab.io.layout import Draft, Named, holds_mask, name_files, pair_files, split_words
from lesionlab.io.layout_folders import read_folders
from lesionlab.io.tables import read_table
from lesionlab.io.write import refuse_overwrite
from lesionlab.io.write_tables import check_table_path, write_table
from lesionlab.study.draft_labels import Sheet
from lesionlab.study.links import clusters, sharing
from lesionlab.study.pseudonyms import Key

_UNPAIRED_SHOWN = 10
_NEVER_DICOM = re.compile(r"\.(csv|tsv|xlsx|txt|json|xml|pdf|html|md|zip|raw|img|exe|dll)", re.IGNORECASE)
_FULL_NAME = re.compile(r"(?<![^\W\d_])([^\W\d_]{2,})[ _^,.-]+(?=([^\W\d_]{2,}))")


def draft(
    folder: str | Path,
    out: str | Path = "cohort.csv",
    *,
    labels: str | Path | None = None,
    id: str | None = None,
    label: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write the cohort table for a folder of scans or photographs, joined to the sheet `labels`.

    Ids and groups that come from headers or folder names are pseudonyms. Their key is written beside the
    table, and is used again if it is already there, so that they stay the same.
    """
    table, findings = draft_with_findings(folder, out, labels=labels, id=id, label=label, overwrite=overwrite)
    for finding in findings:
        if finding.severity == "warning":
            log.warning("%s", finding)
    return table


def draft_with_findings(
    folder: str | Path,
    out: str | Path,
    *,
    labels: str | Path | None,
    id: str | None,
    label: str | None,
    overwrite: bool,
) -> tuple[pd.DataFrame, list[Finding]]:
    root, out = Path(os.path.abspath(folder)), Path(out)  # noqa: PTH100 - links stay as the user has them
    base = out.name[: -len(check_table_path(out))]
    key_path, unmatched_path = out.with_name(f"{base}.key.csv"), out.with_name(f"{base}.unmatched.csv")
    refuse_overwrite([out, key_path, unmatched_path], [Path(labels)] if labels else [])
    if out.exists() and not overwrite:
        fix = "Give -o another name, or add --overwrite to replace it and any edits in it."
        raise InputError("A table is already there.", fix, out, "folder-in-use")
    drafts, findings = _find_cases(root)
    listed = read_table(labels).to_numpy().ravel().tolist() if labels else []
    # A folder that the sheet names once is a patient; a class would be named on many rows.
    findings += read_folders(drafts, [cell for cell, count in Counter(listed).items() if count == 1])
    key = Key(key_path)
    ids = _ids(drafts, key)
    unmatched = [("folder", "", f.file, f.problem) for f in findings if f.kind == "unpaired-mask"]
    if labels:
        found, rows = Sheet(Path(labels), drafts, id, label).join(drafts, ids)
        findings, unmatched = findings + found, rows + unmatched
    findings = [*_summed_up(findings), *_save_unmatched(unmatched, unmatched_path)]
    table = _table(drafts, ids, key, out.absolute().parent)
    findings += [*key.save(), *_gaps(drafts, ids, table)]
    write_table(table, out)
    return table, findings


def _save_unmatched(rows: Sequence[tuple[str, str, str, str]], path: Path) -> list[Finding]:
    if not rows:
        path.unlink(missing_ok=True)
        return []
    path = write_table(pd.DataFrame(rows, columns=["side", "case", "name", "problem"]), path)
    return [Finding("note", "unmatched", "This lists all that is unmatched.", file=str(path))]


def _find_cases(root: Path) -> tuple[list[Draft], list[Finding]]:
    if not root.is_dir():
        raise InputError(
            "This is not a folder.", "Name the folder that holds the images.", root, "missing-file"
        )
    files = list_files(root)
    plain = [file for file in files if file.name.lower().endswith((*PICTURE_SUFFIXES, *VOLUME_SUFFIXES))]
    others = sorted(set(files) - set(plain))
    scans: list[Draft] = []
    findings: list[Finding] = []
    if unknown := [file for file in others if not _NEVER_DICOM.fullmatch(file.suffix)]:
        from lesionlab.io.dicom.export import draft_dicom

        scans, findings = draft_dicom(unknown, root)
    named = name_files(plain, root)
    drafts, found = pair_files(named)
    is_converted = any(
        path.name.lower().endswith(VOLUME_SUFFIXES) for d in drafts for path in d.images.values()
    )
    # An export's own pictures are thumbnails and logos. Converted scans with their masks are the real work.
    if scans and not (
        any(d.images and d.masks for d in drafts) or (is_converted and not _has_masks(scans, named))
    ):
        return scans, findings + _add_masks(scans, [file for file in named if _is_mask(file)])
    if not drafts:
        fix = "It should hold DICOM, NIfTI, NRRD, MetaImage or picture files. Unpack any zip files first."
        raise InputError("The folder holds no images.", fix, root, "unsupported-file")
    if scans:
        found.append(
            Finding("note", "layout", "The folder also holds DICOM files, which are not in the table.")
        )
    return drafts, found


def _is_mask(file: Named) -> bool:
    return file.is_mask or (file.path.name.lower().endswith(VOLUME_SUFFIXES) and holds_mask(file.path))


def _has_masks(scans: Sequence[Draft], named: Sequence[Named]) -> bool:
    return any(scan.masks for scan in scans) or any(map(_is_mask, named[:5]))


def _summed_up(findings: Sequence[Finding]) -> list[Finding]:
    """Thousands of unpaired masks are one fault, and the file of what is unmatched names them all."""
    unpaired = [finding for finding in findings if finding.kind == "unpaired-mask"]
    if len(unpaired) <= _UNPAIRED_SHOWN:
        return list(findings)
    first = replace(unpaired[0], problem=f"{unpaired[0].problem} So it is with {len(unpaired) - 1:,} more.")
    return [first, *(finding for finding in findings if finding.kind != "unpaired-mask")]


def _add_masks(scans: Sequence[Draft], masks: Sequence[Named]) -> list[Finding]:
    """Give DICOM cases the masks that lie in their folders, or that are named after their patients."""
    findings = []
    for mask in masks:
        closeness = [_closeness(scan, mask) for scan in scans]
        best = max(closeness)
        owners = [scan for scan, own in zip(scans, closeness, strict=True) if own == best]
        sequence = mask.sequence if mask.sequence in owners[0].images and len(owners[0].images) > 1 else ""
        if len(owners) == 1 and sequence not in owners[0].masks:
            owners[0].masks[sequence] = mask.path
        else:
            problem = "This mask fits no one DICOM study by its name or folder, so it is not in the table."
            findings.append(
                Finding("warning", "unpaired-mask", problem, "Add it by hand.", file=str(mask.path))
            )
    return findings


def _closeness(scan: Draft, mask: Named) -> tuple[bool, int]:
    """Whether the mask is named after the patient or a folder, and how many folders the two share."""
    names = [tuple(split_words(name)) for name in (scan.patient, *scan.folders)]
    alike = (ours == theirs for ours, theirs in zip(scan.folders, mask.folders, strict=False))
    return any(name and name == mask.words[: len(name)] for name in names), sum(takewhile(bool, alike))


def _ids(drafts: Sequence[Draft], key: Key) -> list[str]:
    """A file's own name serves, unless it reads like a person's, or lies in a patient's folder."""
    names_as_written = [draft.file_name for draft in drafts]
    names = Counter(map(str.casefold, names_as_written))
    is_plain = all(not draft.patient and draft.file_name for draft in drafts) and max(names.values()) == 1
    if is_plain and not any(map(_could_name_someone, names_as_written)):
        return names_as_written
    seen: Counter[str] = Counter()
    ids = []
    for draft in drafts:
        seen[draft.key] += 1
        shown = " / ".join(dict.fromkeys(filter(None, (draft.patient, *draft.folders, draft.file_name))))
        ids.append(key.name("case", f"{draft.key}#{seen[draft.key]}", shown))
    return ids


def _could_name_someone(name: str) -> bool:
    """Two capitalised words in a row, as in `Doe_Jane` or `DOE^JANE`."""
    pairs = _FULL_NAME.findall(name)
    return "^" in name or any(first[0].isupper() and second.istitle() for first, second in pairs)


def _patients(drafts: Sequence[Draft]) -> list[str]:
    """Each case's patient, or "". Cases that the folders, the sheet or one image link are one patient."""
    images = [(*draft.images.values(), *draft.series.values()) for draft in drafts]
    patients = [draft.patient or draft.columns.get("group", "") for draft in drafts]
    keys = (
        (row, (kind, key))
        for row, draft in enumerate(drafts)
        for kind, key in enumerate((draft.patient.casefold(), draft.columns.get("group"), images[row]))
        if key
    )
    for rows in clusters(len(drafts), sharing(keys)):
        name = min(filter(None, (patients[row] for row in rows)), default="") or drafts[rows[0]].key
        for row in rows:
            patients[row] = name
    return patients


def _table(drafts: Sequence[Draft], ids: Sequence[str], key: Key, folder: Path) -> pd.DataFrame:
    sequences = list(dict.fromkeys(name for draft in drafts for name in draft.images or draft.masks))
    is_lone = all(len(draft.images or draft.masks) == 1 for draft in drafts) and (
        len(sequences) == 1 or all(not draft.file_name for draft in drafts)
    )
    shares_mask = is_lone or all(set(draft.masks) <= {""} for draft in drafts)
    rows = []
    for draft, name, patient in zip(drafts, ids, _patients(drafts), strict=True):
        row = {"id": name, "label": "", **draft.columns}
        if patient:
            row["group"] = key.name("patient", patient.casefold(), patient)
        for sequence, path in draft.images.items():
            suffix = "" if is_lone else f"_{sequence or 'other'}"
            row[f"image{suffix}"] = _relative(path, folder)
            if sequence in draft.series:
                row[f"use_series{suffix}"] = draft.series[sequence]
        for sequence, path in draft.masks.items():
            row["mask" if shares_mask or not sequence else f"mask_{sequence}"] = _relative(path, folder)
        rows.append(row)
    table = pd.DataFrame(rows)
    kinds = (*ROLES, "image", "mask", "use")
    rank = {
        h: kinds.index(kind) if (kind := h.split("_")[0]) in kinds[5:] or h in ROLES else len(kinds)
        for h in table
    }
    return table[sorted(table.columns, key=rank.__getitem__)]


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(
            os.path.relpath(os.path.realpath(path.parent), os.path.realpath(folder)), path.name
        ).as_posix()
    except ValueError:  # It lies on another drive.
        return path.as_posix()


def _gaps(drafts: Sequence[Draft], ids: Sequence[str], table: pd.DataFrame) -> list[Finding]:
    findings = []
    if not table["label"].any():
        fix = "Fill in the label column, or join your own sheet with --labels."
        findings.append(Finding("note", "no-label", "No case has a label yet.", fix))
    if "group" not in table:
        fix = "If one patient has several cases, add a group column, or the results will be too good."
        findings.append(Finding("note", "no-group", "Nothing says which cases share a patient.", fix))
    if not any(draft.masks for draft in drafts):
        fix = "Photographs are segmented for you. For scans, add a mask column."
        return [*findings, Finding("note", "no-mask", "No masks were found.", fix)]
    for draft, name in zip(drafts, ids, strict=True):
        if not draft.masks:
            file = str(next(iter(draft.images.values())))
            findings.append(
                Finding("warning", "no-mask", "No mask was found for it.", "Fill in its mask.", name, file)
            )
    return findings
