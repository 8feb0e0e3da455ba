"""The nets' search: random or Bayesian trials from the spaces of the melanoma paper's section 3.3."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from lesionlab.core.errors import Finding
from lesionlab.evaluation.arms import Arm, ModelOptions
from lesionlab.evaluation.search import Family, Found, Settings, Task, Training, out_of_fold, score_candidates
from lesionlab.models.base import Classifier
from lesionlab.models.pipeline import Model, transformed
from lesionlab.models.scaling import Standardiser

NET_TRIALS = 10


class Trial(Protocol):
    """The part of optuna's trial that a space uses."""

    def suggest_categorical(self, name: str, choices: Sequence[int]) -> Any: ...

    def suggest_float(self, name: str, low: float, high: float, *, log: bool) -> float: ...


@dataclass(frozen=True)
class RandomTrial:
    random: np.random.Generator

    def suggest_categorical(self, name: str, choices: Sequence[int]) -> Any:
        return choices[int(self.random.integers(len(choices)))]

    def suggest_float(self, name: str, low: float, high: float, *, log: bool) -> float:
        share = self.random.random()
        return low * (high / low) ** share if log else low + share * (high - low)


def mlp_space(trial: Trial) -> Settings:
    return {"units": _layers(trial, "units", (1, 2, 3), (16, 32, 64, 128)), **_training_space(trial)}


def cnn_space(trial: Trial) -> Settings:
    return {
        "filters": _layers(trial, "filters", (2, 3, 4), (16, 32, 64)),
        "units": _layers(trial, "units", (1, 2, 3), (32, 64, 128)),
        **_training_space(trial),
    }


def _layers(trial: Trial, name: str, depths: Sequence[int], widths: Sequence[int]) -> list[int]:
    depth = trial.suggest_categorical(f"{name}_depth", depths)
    return [trial.suggest_categorical(f"{name}_{layer}", widths) for layer in range(depth)]


def _training_space(trial: Trial) -> Settings:
    return {
        "l2": trial.suggest_float("l2", 1e-4, 1e-2, log=True),
        "dropout": trial.suggest_float("dropout", 0.1, 0.4, log=True),
        "learning_rate": trial.suggest_float("learning_rate", 5e-4, 2e-3, log=True),
    }


@dataclass(frozen=True)
class NetSearch:
    space: Callable[[Trial], Settings]
    build: Callable[[Settings, Training, ModelOptions, int], tuple[list[Any], Classifier]]

    def search(self, task: Task, chosen: Settings | None = None) -> Found:
        """The trial with the best mean AUC over the inner folds. One that diverges scores nothing."""
        tried: list[tuple[Settings, np.ndarray]] = []
        rows: list[dict[str, Any]] = []

        def objective(trial: Trial) -> float:
            settings = chosen or self.space(trial)
            probabilities, diverged = self._try(settings, task)
            scores = score_candidates(task, probabilities[None]).iloc[0] * (math.nan if diverged else 1)
            tried.append((settings, probabilities))
            shown = {
                name: json.dumps(each) if isinstance(each, list) else each for name, each in settings.items()
            }
            rows.append({**shown, **scores, "diverged": diverged})
            return 0.0 if diverged else scores["auc"]

        count = 1 if chosen else task.options.trials or NET_TRIALS
        optimise = _bayesian if task.options.search == "bayesian" else _random
        best = int(np.argmax(optimise(objective, count, task.seed)))
        trials = pd.DataFrame(rows)
        findings: tuple[Finding, ...] = ()
        if failed := int(trials["diverged"].sum()):
            problem = f"In one fold, {failed} of a net's {count} trials diverged and were passed over."
            findings = (Finding("note", "trial-diverged", problem),)
        return Found(*tried[best], trials, findings)

    def _try(self, settings: Settings, task: Task) -> tuple[np.ndarray, bool]:
        predictions, diverged = [], False
        for split in task.splits:
            steps, net = Family(self.search, self.build).fit(
                settings, split.training, task.options, task.seed
            )
            predictions.append(net.predict_proba(transformed(split.held_out, steps)))
            diverged |= net.diverged_
        return out_of_fold(task, predictions), diverged


def _random(objective: Callable[[Trial], float], count: int, seed: int) -> list[float]:
    trial = RandomTrial(np.random.default_rng(seed))
    return [objective(trial) for _ in range(count)]


def _bayesian(objective: Callable[[Trial], float], count: int, seed: int) -> list[float]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        # By default the first ten trials are random, which would leave a short search no Bayesian ones.
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(10, max(2, count // 3)))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.optimize(objective, n_trials=count)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return [trial.value for trial in study.trials]


def divergence(model: Model, arm: Arm) -> tuple[Finding, ...]:
    if not getattr(model.classifier, "diverged_", False):
        return ()
    problem = f"'{arm.name}' diverged in one fold, where it gives every class the same probability."
    return (Finding("warning", "model-diverged", problem, "Try another --seed, or more --trials."),)


def _build_mlp(
    chosen: Settings, training: Training, options: ModelOptions, seed: int
) -> tuple[list[Any], Classifier]:
    from lesionlab.models.nets.mlp import MLPClassifier

    net = MLPClassifier(**chosen, epochs=options.epochs, patience=options.patience, random_state=seed)
    return [Standardiser(None if options.protocol == "melanoma" else 4.0, seed)], net


def _build_cnn(
    chosen: Settings, training: Training, options: ModelOptions, seed: int
) -> tuple[list[Any], Classifier]:
    from lesionlab.models.nets.cnn import CNNClassifier

    return [], CNNClassifier(
        **chosen,
        epochs=options.epochs,
        patience=options.patience,
        masks=training.values.kind == "mask",
        device=options.device,
        random_state=seed,
    )


MLP = NetSearch(mlp_space, _build_mlp)
CNN = NetSearch(cnn_space, _build_cnn)
