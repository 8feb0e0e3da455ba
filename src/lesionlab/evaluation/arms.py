"""Arms: the pairs of features and model that a run compares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from lesionlab.core.dataset import Dataset, PixelKind
from lesionlab.core.errors import InputError, require, require_torch, suggest
from lesionlab.core.options import Options

MODELS = ("auto", "forest", "logistic", "mlp", "cnn", "naive")
NETS = ("mlp", "cnn")
PIXELS = ("mask", "image")


class ModelOptions(Options):
    """How models are searched and trained.

    `trials` is the number of settings tried in each fold. Without it the nets try 10, `logistic` its whole
    grid, and `forest` 12 of its grid, or all of it under the parotid protocol. `search` picks the nets'
    trials. `cnn_size` is the longer side of the CNN's input; without it, 128 pixels, or full size under the
    melanoma protocol. `template` is the id of the case that outlines are aligned to.

    `sensitivity` sets the threshold in place of `threshold`. `stability` is the least agreement, and
    `redundancy` the most correlation, of the features that are kept. ComBat keeps the effects of
    `combat_covariates`, which are by default all the clinical columns.
    """

    protocol: Literal["standard", "parotid", "melanoma"] = "standard"
    trials: Annotated[int, Field(ge=1, le=10_000)] | None = None
    search: Literal["random", "bayesian"] = "random"
    epochs: Annotated[int, Field(ge=1)] = 50
    patience: Annotated[int, Field(ge=1)] = 5
    cnn_size: Annotated[int, Field(ge=16, le=2048)] | None = None
    threshold: Literal["balanced"] | Annotated[float, Field(gt=0, lt=1)] = "balanced"
    template: str | None = None
    device: Literal["auto", "cpu"] = "auto"
    sensitivity: Annotated[float, Field(gt=0, lt=1)] | None = None
    stability: Annotated[float, Field(gt=0, lt=1)] | None = None
    stability_measure: Literal["icc", "concordance"] = "icc"
    redundancy: Annotated[float, Field(gt=0, lt=1)] | None = None
    combat: bool = False
    combat_reference: str | None = None
    combat_covariates: tuple[str, ...] | None = None
    combat_mean_only: bool = False

    def calibrates(self, model: str) -> bool:
        """The papers' models are left as they describe them, and `auto`'s blend is its own calibration."""
        return self.protocol == "standard" and model not in ("auto", "naive")

    @property
    def cnn_side(self) -> int | None:
        """The longer side of the pictures that the CNN reads, or None for full size."""
        return self.cnn_size or (None if self.protocol == "melanoma" else 128)


@dataclass(frozen=True)
class Arm:
    """`name` is as the user wrote it. `blocks` names blocks of the dataset or, for `cnn`, one of `PIXELS`."""

    name: str
    model: str
    blocks: tuple[str, ...]

    @property
    def pixel_kind(self) -> PixelKind:
        return "image" if self.blocks == ("image",) else "mask"


def parse_arm(name: str) -> Arm:
    """`model` or `block+block:model`, as written. It needs no data, so a run can refuse early."""
    inputs, _, model = (part.strip() for part in name.lower().rpartition(":"))
    if model not in MODELS:
        raise InputError(f"'{model}' is not a model.", suggest(model, MODELS), kind="bad-setting")
    blocks = tuple(dict.fromkeys(block.strip() for block in inputs.split("+"))) if inputs else ()
    if model == "cnn" and blocks not in [(), *((kind,) for kind in PIXELS)]:
        raise _refusal(f"'{name}': the CNN reads pixels, not features.", "Write mask:cnn or image:cnn.")
    if model != "cnn" and set(blocks) & set(PIXELS):
        raise _refusal(f"'{name}': only the CNN reads pixels.", f"Name features, as in outline:{model}.")
    return Arm(name, model, blocks or (("mask",) if model == "cnn" else ()))


def check_models(models: Sequence[str], options: ModelOptions, *, has_pixels: bool) -> tuple[Arm, ...]:
    """Refuse what cannot run, as far as that is known before any feature is measured."""
    arms = tuple(parse_arm(name) for name in dict.fromkeys(models))
    if not arms:
        raise _refusal("No model was named.", suggest("", MODELS))
    for arm in arms:
        if arm.model == "cnn" and not has_pixels:
            raise _refusal(
                f"'{arm.name}' reads pixels, and a feature table has none.",
                "Run it on the cohort table that names the images and masks, or choose another model.",
            )
        if arm.model in NETS:
            require_torch()
        if arm.model in NETS and options.search == "bayesian":
            require("optuna", extra="deep")
    return arms


def make_arms(models: Sequence[str], dataset: Dataset, options: ModelOptions) -> tuple[Arm, ...]:
    """The arms, with their blocks. A model named alone reads every block."""
    arms = check_models(models, options, has_pixels=dataset.pixels is not None)
    return tuple(Arm(arm.name, arm.model, _blocks(arm, dataset, options)) for arm in arms)


def _blocks(arm: Arm, dataset: Dataset, options: ModelOptions) -> tuple[str, ...]:
    if arm.model == "cnn":
        return arm.blocks
    if arm.model == "naive":
        return ()
    # Where a lesion lies in the picture tells more of the camera than of the lesion.
    with_pose = options.protocol == "melanoma"
    usable = [name for name, columns in dataset.blocks.items() if columns and (with_pose or name != "pose")]
    if not usable:
        raise _refusal(f"'{arm.name}' has no features to learn from.", "Check --features and --clinical.")
    for block in arm.blocks:
        if block not in usable:
            raise _refusal(
                f"'{arm.name}' reads '{block}', which this run does not have.", _fix(block, usable)
            )
    wanted = {*arm.blocks, *(["pose"] if "outline" in arm.blocks else [])}
    return tuple(name for name in usable if name in wanted or not wanted)


def _fix(block: str, usable: list[str]) -> str:
    if block == "clinical":
        return "Name the clinical columns with --clinical."
    if block == "pose":
        return "A lesion's position is a predictor only under --preset melanoma."
    if block in ("radiomics", "outline", "colour", "embedding"):
        return f"Add {block} to --features."
    return suggest(block, usable)


def _refusal(problem: str, fix: str) -> InputError:
    return InputError(problem, fix, kind="bad-model")
