"""How long a validation is likely to take, from costs measured on one desktop core."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

from lesionlab.core.dataset import Dataset, Fold, SplitPlan
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.grid import FOREST, LOGISTIC
from lesionlab.evaluation.inputs import pixel_input
from lesionlab.evaluation.nets import NET_TRIALS

WORTH_SAYING = 60.0
# Early stopping usually ends training by here.
_USUAL_EPOCHS = 15


def estimate_seconds(
    dataset: Dataset, plan: SplitPlan, arms: Sequence[Arm], options: ModelOptions, *, jobs: int | None = None
) -> dict[str, float]:
    """Each arm's wall time. Expect it to be out by a factor of two, and by more on a GPU."""
    folds = {*plan.folds, plan.final}
    workers = min(jobs or os.cpu_count() or 1, len(folds))
    return {
        arm.name: _seconds_a_row(dataset, arm, options)
        * sum(_rows_fitted(fold, _trials(dataset, arm, options)) for fold in folds)
        / (1 if arm.model == "cnn" and _has_gpu(options) else workers)
        for arm in arms
    }


def describe_wait(
    dataset: Dataset, plan: SplitPlan, arms: Sequence[Arm], options: ModelOptions, *, jobs: int | None = None
) -> str | None:
    """What to tell the user before a long run: how long, and which options would shorten it."""
    seconds = estimate_seconds(dataset, plan, arms, options, jobs=jobs)
    total = sum(seconds.values())
    if total < WORTH_SAYING:
        return None
    slowest = max(arms, key=lambda arm: seconds[arm.name])
    text = f"Validation is likely to take about {_duration(total)}"
    if sum(arm.model != "naive" for arm in arms) > 1:
        text += f", {seconds[slowest.name] / total:.0%} of it for '{slowest.name}'"
    shortcuts = _shortcuts(dataset, plan, arms, slowest, options)
    return f"{text}. To shorten it, use {' or '.join(shortcuts)}." if shortcuts else f"{text}."


def _shortcuts(
    dataset: Dataset, plan: SplitPlan, arms: Sequence[Arm], slowest: Arm, options: ModelOptions
) -> list[str]:
    side = max(pixel_input(dataset, slowest, options).shape[1:]) if slowest.model == "cnn" else 0
    others = [arm.name for arm in arms if arm is not slowest and arm.model != "naive"]
    repeats = plan.folds[-1].repeat + 1
    helps = {
        f"--cnn-size {max(side // 4, 64)}": side > 64,
        "--trials 2": _trials(dataset, slowest, options) > 2,
        "--folds 5": len(plan.folds) > 5 * repeats,
        "--repeats 1": repeats > 1,
        f"--models {','.join(others)}": bool(others),
    }
    return [option for option, would_help in helps.items() if would_help]


def _duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length)} {unit}s"
    return "a minute or two"


def _columns(dataset: Dataset, arm: Arm) -> int:
    return sum(len(dataset.blocks.get(block, ())) for block in arm.blocks)


def _trials(dataset: Dataset, arm: Arm, options: ModelOptions) -> int:
    if grid := {"forest": FOREST, "logistic": LOGISTIC}.get(arm.model):
        return len(grid.fits(_columns(dataset, arm), options, 0))
    return (options.trials or NET_TRIALS) if arm.model in ("mlp", "cnn") else 1


def _rows_fitted(fold: Fold, trials: int) -> int:
    return len(fold.train) + trials * sum(len(learn) for learn, _ in fold.inner)


def _seconds_a_row(dataset: Dataset, arm: Arm, options: ModelOptions) -> float:
    """What one more training row adds to one fit."""
    columns, epochs = _columns(dataset, arm), min(options.epochs, _USUAL_EPOCHS)
    if arm.model == "cnn":
        shape = pixel_input(dataset, arm, options).shape
        pixels = math.prod(shape[1:])
        if _has_gpu(options):
            return epochs * (1e-4 + 4e-9 * pixels)
        return epochs * (
            4.5e-6 * max(shape) + 1.75e-8 * pixels if arm.pixel_kind == "mask" else 3.5e-7 * pixels
        )
    return {
        "auto": 1.1e-4 + 3.5e-7 * columns,
        "forest": 4e-5 + 5e-9 * columns,
        "logistic": 1.5e-5 + 5e-9 * columns,
        "mlp": epochs * (1.7e-6 + 5e-9 * columns),
        "naive": 0.0,
    }[arm.model]


def _has_gpu(options: ModelOptions) -> bool:
    from lesionlab.models.nets.training import pick_device

    return pick_device(options.device).type == "cuda"
