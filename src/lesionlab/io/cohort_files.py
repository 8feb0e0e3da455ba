"""Which columns of a cohort table name files, and the cases that they describe."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lesionlab.core.cohort import Case
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Source
from lesionlab.io.cohort_options import CohortOptions, parse_spacing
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
        heading for heading in naming_files if not any(map(finder.exists, _sample(_cells(frame[heading]))))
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


def _cells(column: pd.Series) -> list[str]:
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
        cells = _cells(frame[heading])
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
        return _cells(frame[heading])
    parts = re.split(r"\{([^{}]+)\}", option)
    pieces = [
        _cells(frame[require_column(frame, part)]) if index % 2 else [part] * len(frame)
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
        *(_cells(frame[heading]) for heading in others),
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
        columns.of(kind)[""] = _cells(frame[found[0]])
        columns.headings[kind] = found[0]
        columns.findings.append(
            Finding("note", "file-column", f"Column '{found[0]}' is taken as the {kind}.")
        )


def choice_columns(frame: pd.DataFrame, name: str) -> BySequence:
    """`use_series` and `use_series_t2`, or the same for a volume or a segment."""
    matches = ((re.fullmatch(rf"use[\W_]?{name}(?:[\W_]+(.+))?", h, re.IGNORECASE), h) for h in frame.columns)
    return {
        re.sub(r"[\W_]+", "_", (m[1] or "").lower()): _cells(frame[heading]) for m, heading in matches if m
    }


class CaseBuilder:
    """Makes each row's case from its files and choices."""

    def __init__(
        self, frame: pd.DataFrame, files: FileColumns, options: CohortOptions, finder: PathFinder
    ) -> None:
        self._files, self._options, self._finder = files, options, finder
        self._choices = {name: choice_columns(frame, name) for name in ("series", "volume", "segment")}
        spacing = find_column(frame, "spacing")
        self._spacings = _cells(frame[spacing]) if spacing else [""] * len(frame)
        self._series = _series_by_sequence(options.series)
        self.sequences = self._find_sequences()

    def _find_sequences(self) -> tuple[str, ...]:
        images, masks = self._files.images, self._files.masks
        named = [*images, *masks]
        if "" in images:
            # One folder or file for each case may hold all of its sequences.
            named += [*self._series, *self._choices["series"], *self._choices["volume"]]
        sequences = list(dict.fromkeys(filter(None, named)))
        if "" in images and len(images) > 1 and set(sequences) <= set(images):
            problem = f"The table has both 'image' and 'image_{sequences[0]}'."
            raise InputError(problem, "Give every sequence a name, as in image_t1.", kind="bad-table")
        for name in {*sequences, *self._series}.union(*self._choices.values()) - {""}:
            if name not in (images or sequences) and "" not in images:
                problem = f"Sequence '{name}' has a mask or a choice, but no image column."
                raise InputError(problem, f"Add image_{name}, or correct the name.", kind="bad-table")
            if masks and name in sequences and name not in masks and "" not in masks:
                problem = f"Sequence '{name}' has no mask column."
                raise InputError(problem, f"Add mask_{name}, or one 'mask' for all.", kind="bad-table")
        return tuple(sequences) or ("",)

    def first_path(self, row: int) -> Path | None:
        cells = [column[row] for column in (*self._files.images.values(), *self._files.masks.values())]
        return next((self._finder.find(cell) for cell in cells if cell), None)

    def build(self, row: int, case_id: str) -> tuple[Case, list[Finding]]:
        """The case, or an `InputError` if the row leaves nothing to measure."""
        images, masks, findings = {}, {}, []
        for sequence in self.sequences:
            image, mask = (_cell(self._files.of(kind), sequence, row) for kind in ("image", "mask"))
            # A lone photograph with no mask can still be segmented.
            lacks_mask = not mask and self._files.masks and (sequence or not image)
            if (self._files.images and not image) or lacks_mask:
                if image:
                    problem = f"Sequence '{sequence}' has an image but no mask, so it counts as absent."
                    findings.append(Finding("warning", "missing-sequence", problem, case=case_id))
                continue
            if image:
                images[sequence] = Source(self._finder.find(image), *self._image_choices(sequence, row))
            if mask:
                segment = _cell(self._choices["segment"], sequence, row) or self._options.segment
                masks[sequence] = Source(self._finder.find(mask), segment=segment)
        if not images and not masks:
            problem = "Its row names no image with a mask." if findings else "Its row names no image."
            raise InputError(problem, "Fill in its files, or remove the row.", kind="missing-file")
        return Case(case_id, images, masks, self._spacing(row)), findings

    def _image_choices(self, sequence: str, row: int) -> tuple[tuple[str, ...], int | None]:
        series = _descriptions(_cell(self._choices["series"], sequence, row))
        volume = _cell(self._choices["volume"], sequence, row)
        if volume and not re.fullmatch(r"\d+([.,]0+)?", volume):
            raise InputError(
                f"Its use_volume is '{volume}'.", "Write a whole number, from 1.", kind="bad-table"
            )
        return (
            series or self._series.get(sequence) or self._series.get("", ()),
            int(re.split("[.,]", volume)[0]) if volume else self._options.volume,
        )

    def _spacing(self, row: int) -> tuple[float, ...] | None:
        try:
            return parse_spacing(self._spacings[row]) if self._spacings[row] else self._options.spacing
        except ValueError as error:
            raise InputError(str(error), kind="bad-spacing") from None


def _cell(columns: Mapping[str, Sequence[str]], sequence: str, row: int) -> str:
    return next((columns[name][row] for name in (sequence, "") if name in columns and columns[name][row]), "")


def _descriptions(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split("|") if part.strip())


def _series_by_sequence(entries: Iterable[str]) -> dict[str, tuple[str, ...]]:
    series: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        # In `b=800`, the sign is part of a description.
        named = re.fullmatch(r"(\w{2,})=(.+)", entry.strip())
        sequence, text = (named[1].lower(), named[2]) if named else ("", entry)
        series[sequence] = series.get(sequence, ()) + _descriptions(text)
    return series
