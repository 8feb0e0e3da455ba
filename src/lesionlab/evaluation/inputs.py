"""What an arm reads, and the steps that are fitted to each set of training rows before any search."""

from __future__ import annotations

from typing import Any

import numpy as np

from lesionlab.core.dataset import Dataset
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.screening import fit_harmoniser, screen
from lesionlab.evaluation.search import Training
from lesionlab.models.encoding import TableEncoder
from lesionlab.models.pipeline import NoInput, PixelInput, TableInput


def fit_input(dataset: Dataset, y: np.ndarray, arm: Arm, options: ModelOptions) -> tuple[Any, Training]:
    """The arm's input, fitted to these rows alone, and what it makes of them."""
    if arm.model == "naive":
        return NoInput(), Training(NoInput().read(dataset), y, dataset.groups)
    if arm.model == "cnn":
        pictures = pixel_input(dataset, arm, options)
        return pictures, Training(pictures.read(dataset), y, dataset.groups)
    columns = [column for block in arm.blocks for column in dataset.blocks[block]]
    columns = screen(dataset, columns, options)
    table = TableInput(columns, table_steps(columns, options), fit_harmoniser(dataset, columns, options))
    values = table.fit_read(dataset, y)
    return table, Training(values, y, dataset.groups, table.positions(dataset.blocks.get("clinical", ())))


def pixel_input(dataset: Dataset, arm: Arm, options: ModelOptions) -> PixelInput:
    assert dataset.pixels is not None, "make_arms refuses a CNN without pixels"
    _, channels, rows, columns = dataset.pixels(dataset.ids[:1], arm.pixel_kind, options.cnn_side).shape
    return PixelInput(arm.pixel_kind, (channels, rows, columns))


def table_steps(columns: list[str], options: ModelOptions) -> list[Any]:
    """The unfitted steps, in order. Each is fitted afresh in every inner and outer fold."""
    steps: list[Any] = []
    if any("outline_raw_" in column for column in columns):
        from lesionlab.models.outline import OutlineAligner

        steps.append(OutlineAligner(template=options.template, paper=options.protocol == "melanoma"))
    return [*steps, TableEncoder()]
