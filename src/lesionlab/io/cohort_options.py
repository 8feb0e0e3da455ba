"""How to read a cohort table, where its own headings do not say."""

from __future__ import annotations

import re
from typing import Any

from pydantic import PositiveFloat, field_validator

from lesionlab.core.options import Options
from lesionlab.core.text import split_names


class CohortOptions(Options):
    """`id`, `label`, `group` and `site` name columns. `image` and `mask` are paths or templates.

    Each entry of `series` is a description, several parted by `|`, or the same after `sequence=`.
    `segment_column` names a column that, where a table has it, holds each case's mask value.
    """

    id: str | None = None
    label: str | None = None
    group: str | None = None
    site: str | None = None
    clinical: tuple[str, ...] = ()
    classes: str | None = None
    image: str | None = None
    mask: str | None = None
    series: tuple[str, ...] = ()
    volume: int | None = None
    segment: str | None = None
    segment_column: str | None = None
    spacing: tuple[PositiveFloat, ...] | None = None

    @field_validator("clinical", mode="before")
    @classmethod
    def _split_names(cls, value: Any) -> Any:
        return split_names(value) if isinstance(value, str) else value

    @field_validator("series", mode="before")
    @classmethod
    def _list_series(cls, value: Any) -> Any:
        entries = [value] if isinstance(value, str | int) else value
        return [str(entry) for entry in entries] if isinstance(entries, list | tuple) else value

    @field_validator("classes", "segment", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return ",".join(map(str, value))
        return str(value) if isinstance(value, int) else value

    @field_validator("spacing", mode="before")
    @classmethod
    def _list_spacing(cls, value: Any) -> Any:
        if isinstance(value, str):
            return parse_spacing(value)
        return (value,) if isinstance(value, int | float) else value


def parse_spacing(text: str) -> tuple[float, ...]:
    """`0.5`, `0,5`, `0.5 mm`, `0.5x0.5x2`, `(0.5, 0.5, 2)` or DICOM's `0.5\\0.5`."""
    bare = text.lower().replace("mm", "").strip("()[] ")
    has_decimal_commas = "." not in bare and (bare.count(",") == 1 or re.search(r"\d\s*[x×;]|\d \d", bare))
    bare = re.sub(r"(?<=\d),(?=\d)", ".", bare) if has_decimal_commas else bare
    try:
        steps = tuple(float(part) for part in re.split(r"[\sx×*,;\\]+", bare))
    except ValueError:
        steps = ()
    if not 1 <= len(steps) <= 3 or not all(0 < step < float("inf") for step in steps):
        raise ValueError(f"'{text}' is not a pixel size. Write it in mm, as 0.5 or 0.5x0.5x2.")
    return steps
