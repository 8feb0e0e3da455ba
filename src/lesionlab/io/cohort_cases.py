"""The case that each row of a cohort table describes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from lesionlab.core.cohort import Case
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Source
from lesionlab.io.cohort_files import BySequence, FileColumns, cells_of
from lesionlab.io.cohort_options import CohortOptions, parse_spacing
from lesionlab.io.paths import PathFinder
from lesionlab.io.tables import find_column


def choice_columns(frame: pd.DataFrame, name: str) -> BySequence:
    """`use_series` and `use_series_t2`, or the same for a volume or a segment."""
    matches = ((re.fullmatch(rf"use[\W_]?{name}(?:[\W_]+(.+))?", h, re.IGNORECASE), h) for h in frame.columns)
    return {
        re.sub(r"[\W_]+", "_", (m[1] or "").lower()): cells_of(frame[heading]) for m, heading in matches if m
    }


class CaseBuilder:
    """Makes each row's case from its files and choices."""

    def __init__(
        self, frame: pd.DataFrame, files: FileColumns, options: CohortOptions, finder: PathFinder
    ) -> None:
        self._files, self._options, self._finder = files, options, finder
        self._choices = {name: choice_columns(frame, name) for name in ("series", "volume", "segment")}
        spacing = find_column(frame, "spacing")
        self._spacings = cells_of(frame[spacing]) if spacing else [""] * len(frame)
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
