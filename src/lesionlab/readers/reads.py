"""A reads table, cleaned and laid out by condition, reader and case."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from lesionlab.core.errors import Finding
from lesionlab.core.options import Options


class AnalysisOptions(Options):
    """`conditions` picks and orders them, baseline first. A `score` from `threshold` up is a positive answer.

    `other_answers` are diagnoses that readers could give and no case has. `effect` and `power` are what the
    sample size is for.
    """

    positive: str | None = None
    conditions: tuple[str, ...] = ()
    threshold: float | None = None
    other_answers: tuple[str, ...] = ()
    effect: float = Field(default=0.05, gt=0, lt=1)
    power: float = Field(default=0.8, ge=0.5, lt=1)


@dataclass(frozen=True, eq=False)
class Reads:
    """Arrays are `[condition, reader, case]`, with -1 or NaN for a gap. The first condition is the baseline.

    Answers number `answer_names`, which starts with `classes`, the true diagnoses. `scores` has a last axis
    of classes, and is higher for a likelier one. `unit[case]` numbers the patients. `first_answers` and
    `first_confidence` are what the reader said just before seeing the model, and `shown_answers` what the
    model then said. `model_answers` is `[case]`, and `model_probabilities` is `[case, class]`.
    """

    conditions: tuple[str, ...]
    readers: tuple[str, ...]
    experience: tuple[str, ...]
    cases: tuple[str, ...]
    classes: tuple[str, ...]
    answer_names: tuple[str, ...]
    positive: int | None
    truth: np.ndarray
    unit: np.ndarray
    answers: np.ndarray
    confidence: np.ndarray
    scores: np.ndarray
    score_source: str
    first_answers: np.ndarray
    first_confidence: np.ndarray
    seconds: np.ndarray
    shown_answers: np.ndarray
    model_answers: np.ndarray
    model_probabilities: np.ndarray
    teaching: bool
    findings: tuple[Finding, ...]

    @cached_property
    def done(self) -> np.ndarray:
        return (self.answers >= 0) | np.isfinite(self.scores).any(axis=-1)

    @cached_property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """Reader numbers by experience. With no experience given, all readers are one group."""
        names = np.array([name or ("Other" if any(self.experience) else "All") for name in self.experience])
        return {name: np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())}

    @property
    def shown_classes(self) -> list[int]:
        """The classes that get a ROC plot. With two, the second's would mirror the first's."""
        if len(self.classes) == 2 and self.positive is not None:
            return [self.positive]
        return list(range(len(self.classes)))
