"""Everything that a run found, ready to be written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from lesionlab.core.cohort import Cohort
from lesionlab.evaluation.comparison import BASELINE, Comparison, compare_models
from lesionlab.evaluation.explanation import Reference
from lesionlab.evaluation.review import Review
from lesionlab.evaluation.scores import Scores, score_models
from lesionlab.evaluation.uncertainty import calibration_summary, set_summary
from lesionlab.study.extraction import Extraction
from lesionlab.study.folds import ArmResult, Problem, held_out_predictions
from lesionlab.study.run_record import RESULTS_FORMAT
from lesionlab.study.settings import StudySettings


@dataclass(frozen=True, eq=False)
class Outcome:
    """`results` ends with the baseline. `review` is of the first model, unless it was turned off."""

    extraction: Extraction
    problem: Problem
    results: Sequence[ArmResult]
    references: dict[str, Reference | None]
    review: Review | None

    @property
    def cohort(self) -> Cohort:
        return self.extraction.cohort

    @property
    def settings(self) -> StudySettings:
        return self.extraction.settings

    @property
    def lead(self) -> ArmResult:
        return self.results[0]

    @property
    def learners(self) -> list[ArmResult]:
        return [result for result in self.results if result.arm.name != BASELINE]

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return held_out_predictions(self.problem, self.results, self.settings.review.coverage)

    @cached_property
    def scores(self) -> dict[str, Scores]:
        return score_models(self.predictions, self.problem.classes, self.problem.positive, self.problem.seed)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare_models(self.predictions, self.problem.classes, self.problem.seed)

    @cached_property
    def sets(self) -> dict[str, dict[str, Any]]:
        by_model = self.predictions[self.predictions["model"] != BASELINE].groupby("model", sort=False)
        return {str(name): set_summary(rows["label"], rows["prediction_set"]) for name, rows in by_model}

    def to_json(self) -> dict[str, Any]:
        return {
            "format": RESULTS_FORMAT,
            "classes": self.problem.classes,
            "positive": self.problem.positive,
            "group": self.cohort.heading("group") or None,
            "n_cases": len(self.problem.y),
            "n_groups": len(set(self.problem.dataset.groups)),
            "n_features": len(self.cohort.features),
            "models": {result.arm.name: self._model_json(result) for result in self.results},
            "comparisons": [each.to_json() for each in self.comparisons],
            "confounders": self.review and self.review.to_json(),
        }

    def _model_json(self, result: ArmResult) -> dict[str, Any]:
        name, final = result.arm.name, result.final
        facts = {
            "fit_seconds": sum(fold.fit_seconds for fold in result.folds) / len(result.folds),
            "peak_memory_mb": max(fold.peak_memory_mb for fold in result.folds),
            "input_size": final.input_size,
            "threshold": final.threshold,
            "chosen": final.chosen,
            "selected": final.selected,
        }
        if name != BASELINE:
            facts["calibration"] = calibration_summary(self.scores[name].cases.predictions)
            facts["prediction_sets"] = self.sets[name]
        return self.scores[name].to_json() | facts
