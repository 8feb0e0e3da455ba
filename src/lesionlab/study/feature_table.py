"""Feature tables, and the settings that travel beside them so that `extract` then `run` equals `run`."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from lesionlab.core.cohort import Cohort, groups_of
from lesionlab.core.dataset import Dataset, PixelLoader
from lesionlab.io.cohort_options import CohortOptions
from lesionlab.io.write_tables import write_table
from lesionlab.study.configure import configure, write_settings
from lesionlab.study.settings import StudySettings

_BLOCK = re.compile(r"(?:^|_)(outline|pose|colour|embedding)_")


def block_of(column: str) -> str:
    """A column's block, by its name alone. A user's own features count as radiomics."""
    match = _BLOCK.search(column)
    return match[1] if match else "radiomics"


def to_dataset(cohort: Cohort, pixels: PixelLoader | None = None) -> Dataset:
    blocks: dict[str, list[str]] = defaultdict(list)
    for column in cohort.features:
        blocks[block_of(column)].append(column)
    table = cohort.table

    def texts(role: str) -> np.ndarray:
        return table[role].to_numpy(dtype=str)

    return Dataset(
        table[[*cohort.clinical, *cohort.features]],
        {
            name: tuple(columns)
            for name, columns in {"clinical": cohort.clinical, **blocks}.items()
            if columns
        },
        ids=texts("id"),
        groups=groups_of(table).to_numpy(dtype=str),
        sites=texts("site") if "site" in table else None,
        pixels=pixels,
    )


def settings_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.toml")


def write_features(cohort: Cohort, settings: StudySettings, path: Path) -> Path:
    """Write the table and, if we measured it, the settings beside it. Neither holds a path."""
    path = write_table(cohort.table, path)
    if settings.is_planned:
        public = settings.without_paths().model_copy(
            update={"table": CohortOptions(clinical=cohort.clinical)}
        )
        write_settings(public, settings_path(path), only=("table", "features", "sequences"))
    return path


def settings_beside(table: Path) -> StudySettings | None:
    """How a feature table was measured, if `write_features` wrote it.

    The table may have been edited since.
    """
    if not settings_path(table).is_file() or b"[resolved]" not in settings_path(table).read_bytes():
        return None
    return configure({"settings": settings_path(table)})
