"""Which columns of a cohort table name files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.cohort_options import CohortOptions
from lesionlab.io.headings import is_measured, words
from lesionlab.io.numbers import number_share
from lesionlab.io.paths import PathFinder, is_file_name
from lesionlab.io.tables import as_text, find_column, require_column

# A column's cells by sequence, with "" for a gap. The sequence "" serves every sequence that has no column.
BySequence = dict[str, list[str]]

_KINDS = {"image": "image|img", "mask": "mask"}
_FILLER = re.compile(r"\b(path|file|filename|filepath|file name|folder|dir|directory|name|location)s?\b")
_MASK_WORDS = re.compile(
    r"\b(masks?|seg|segmentations?|roi|voi|labels?|labelmap|contours?|rtstruct|annotations?|gt)\b"
)
_NUMBER = re.compile(r"[-+\d.,eE]+")
_SAMPLED_CELLS = 20
# With this many columns of numbers, a table whose files are nowhere to be found is a table of features.
_MANY_FEATURES = 20


@dataclass
class FileColumns:
    images: BySequence = field(default_factory=dict)
    masks: BySequence = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.images or self.masks)

    def of(self, kind: str) -> BySequence:
        return self.images if kind == "image" else self.masks


def find_file_columns(
    frame: pd.DataFrame, options: CohortOptions, finder: PathFinder, skip: set[str]
) -> FileColumns:
    columns = FileColumns()
    candidates = [heading for heading in frame.columns if heading not in skip and not is_measured(heading)]
    # A wide table is mostly numbers, which its first row shows.
    first = dict(zip(frame.columns, frame.iloc[0].tolist(), strict=True))
    naming_files = [
        h for h in candidates if not _NUMBER.fullmatch(str(first[h])) and _names_files(frame[h], finder)
    ]
    # Of `image_name` and `image_path`, the one whose files are there comes first.
    absent = {
        heading for heading in naming_files if not any(map(finder.exists, _sample(cells_of(frame[heading]))))
    }
    candidates.sort(key=lambda heading: heading in absent and not _is_sequence_column(heading))
    for kind, template in (("image", options.image), ("mask", options.mask)):
        if template:
            columns.of(kind)[""] = _from_option(frame, template, finder)
        else:
            _add_usual_columns(columns, kind, frame, candidates, naming_files)
    others = [heading for heading in naming_files if heading not in columns.headings.values()]
    if not (options.image or options.mask) and _is_extracted(frame, columns, others, finder):
        problem = (
            "The files that the table names are not here, so its columns of numbers are taken as features."
        )
        return FileColumns(findings=[Finding("note", "feature-table", problem)])
    if not (options.image or options.mask):
        _adopt_other_columns(columns, frame, others)
    return columns


def cells_of(column: pd.Series) -> list[str]:
    return as_text(column).fillna("").tolist()


def _sample(cells: Iterable[object]) -> list[str]:
    filled = [cell for cell in cells if isinstance(cell, str) and cell]
    return filled[:: len(filled) // _SAMPLED_CELLS + 1]


def _names_files(column: pd.Series, finder: PathFinder) -> bool:
    if column.dtype.kind in "biufM":
        return False
    cells = column.tolist()
    first = next((cell for cell in cells if not pd.isna(cell)), "0")
    if _NUMBER.fullmatch(str(first)):
        return False
    sample = _sample(str(cell) for cell in cells if not pd.isna(cell))
    is_path = (is_file_name(cell) or (re.search(r"[/\\]", cell) and finder.exists(cell)) for cell in sample)
    return sum(map(bool, is_path)) > len(sample) / 2


def _add_usual_columns(
    columns: FileColumns,
    kind: str,
    frame: pd.DataFrame,
    candidates: Sequence[str],
    naming_files: Sequence[str],
) -> None:
    """`image`, `image_t2` and `t2_image`, with or without a word such as `path`."""
    exact = find_column(frame, kind)
    pattern = re.compile(rf"(?:{_KINDS[kind]})s?(?: (.+))?|(.+) (?:{_KINDS[kind]})s?")
    for heading in sorted(candidates, key=lambda heading: heading != exact):
        if heading != exact and not re.search(_KINDS[kind], heading, re.IGNORECASE):
            continue
        plain = " ".join(
            _FILLER.sub("", re.sub(r"[\W_]+|(?<=[a-z])(?=Path|File)", " ", heading).lower()).split()
        )
        match = pattern.fullmatch(plain)
        if not match or (kind == "image" and _MASK_WORDS.search(plain)):
            continue
        sequence = (match[1] or match[2] or "").replace(" ", "_")
        if sequence in columns.of(kind) and not sequence:
            continue
        cells = cells_of(frame[heading])
        # `image_id` and `mask_volume` are no sequences, but `image_t2` is one even if it names bare folders.
        is_usual = heading == exact or (match[1] and _is_sequence_name(sequence) and not _are_words(cells))
        if (
            not any(cells)
            or not (heading in naming_files or is_usual)
            or (sequence == "id" and columns.of(kind))
        ):
            continue
        sequence = "" if sequence == "id" else sequence
        if sequence in columns.of(kind):
            problem = f"Columns '{columns.headings[f'{kind}_{sequence}']}' and '{heading}' name one sequence."
            raise InputError(problem, "Rename or remove one.", kind="bad-table")
        columns.of(kind)[sequence] = cells
        columns.headings[f"{kind}_{sequence}".rstrip("_")] = heading


def _is_sequence_name(name: str) -> bool:
    return bool(re.fullmatch(r"t[12].{0,5}|flair|adc|dwi|dce|ct|pet|mri?|us|stir|pd|swi", name))


def _is_sequence_column(heading: str) -> bool:
    return bool(_FILLER.sub("", re.sub(r"image|img|mask", "", words(heading))).strip())


def _are_words(cells: Sequence[str]) -> bool:
    """Whether cells such as `yes` and `no` describe a sequence and do not name it."""
    filled = [cell for cell in cells if cell]
    return len(set(filled)) < len(filled) / 2


def _from_option(frame: pd.DataFrame, option: str, finder: PathFinder) -> list[str]:
    """A template's cells. Its path is relative to the table or, failing that, to the current folder."""
    if "{" not in option and not finder.exists(option) and (heading := find_column(frame, option)):
        return cells_of(frame[heading])
    parts = re.split(r"\{([^{}]+)\}", option)
    pieces = [
        cells_of(frame[require_column(frame, part)]) if index % 2 else [part] * len(frame)
        for index, part in enumerate(parts)
    ]
    cells = ["".join(row) if all(row[1::2]) else "" for row in zip(*pieces, strict=True)]
    here = PathFinder(Path())
    if not any(map(finder.exists, _sample(cells))) and any(map(here.exists, _sample(cells))):
        return [cell and str(here.find(cell)) for cell in cells]
    return cells


def _is_extracted(
    frame: pd.DataFrame, columns: FileColumns, others: Sequence[str], finder: PathFinder
) -> bool:
    """Whether this is another program's output, which still lists the files that it measured."""
    named = [
        *columns.images.values(),
        *columns.masks.values(),
        *(cells_of(frame[heading]) for heading in others),
    ]
    if not named or any(finder.exists(cell) for cells in named for cell in _sample(cells)):
        return False
    top = frame.head(_SAMPLED_CELLS).to_numpy(dtype=object).T[:1000]
    measured = sum(map(is_measured, frame.columns))
    fractions = sum(
        number_share(cells) == 1 and sum("." in str(c) or "," in str(c) for c in cells) > 1 for cells in top
    )
    return max(measured, fractions) >= _MANY_FEATURES


def _adopt_other_columns(columns: FileColumns, frame: pd.DataFrame, others: Sequence[str]) -> None:
    """Files under headings of the user's own, such as `scan` and `roi`."""
    masks = [heading for heading in others if _MASK_WORDS.search(words(heading))]
    images = [heading for heading in others if heading not in masks]
    if len(images) > 1 and (own_id := find_column(frame, "id")) in images:
        images.remove(own_id)
    for kind, found in (("image", images), ("mask", masks)):
        # Beside masks, a column of file names may be no more than their ids.
        if columns.of(kind) or not found or (kind == "image" and columns.masks and words(found[0]) == "id"):
            continue
        if len(found) > 1:
            raise InputError(
                f"Columns {', '.join(map(repr, found))} name files, but none is headed '{kind}'.",
                f"For several sequences, head them {kind}_{found[0]}, {kind}_{found[1]}. "
                f'To use one, add: --{kind} "{{{found[0]}}}"',
                kind="bad-table",
            )
        columns.of(kind)[""] = cells_of(frame[found[0]])
        columns.headings[kind] = found[0]
        columns.findings.append(
            Finding("note", "file-column", f"Column '{found[0]}' is taken as the {kind}.")
        )
