"""An analysis as the content of `results.json`."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any

import pandas as pd

from lesionlab.readers.analysis import Analysis
from lesionlab.readers.inference import Test
from lesionlab.readers.reads import Reads
from lesionlab.stats.mrmc import Estimate

FORMAT_VERSION = 1


def to_results(analysis: Analysis) -> dict[str, Any]:
    reads = analysis.reads

    def class_name(number: int | None) -> str | None:
        return None if number is None else reads.classes[number]

    return {
        "reader_results_format": FORMAT_VERSION,
        "teaching": reads.teaching,
        "design": analysis.design,
        "conditions": reads.conditions,
        "classes": reads.classes,
        "positive": class_name(reads.positive),
        "readers": len(reads.readers),
        "cases": len(reads.cases),
        "primary": analysis.primary,
        "mrmc": {metric: _test(reads, test) for metric, test in analysis.tests.items()},
        "subgroups": [
            {"experience": group, "class": class_name(measure.diagnosis), "metric": measure.metric}
            | _test(reads, test)
            for (group, measure), test in analysis.subgroup_tests.items()
        ],
        "model": {m.metric: value for m, value in analysis.model.items() if m.diagnosis is None},
        "influence": {
            "by_experience": _records(analysis.influence_by_experience),
            "by_first_confidence": _records(analysis.influence_by_confidence),
        },
        "agreement": _records(analysis.agreement),
        "sample_size": {"power": analysis.options.power, "plans": _records(analysis.sample_size)},
        "findings": [
            {"severity": found.severity, "kind": found.kind, "case": found.case, "problem": found.problem}
            for found in analysis.findings
        ],
    }


def _test(reads: Reads, test: Test) -> dict[str, Any]:
    found, names = test.comparison, reads.conditions
    result: dict[str, Any] = {
        "F": found.f if found else math.nan,
        "df1": found.df1 if found else math.nan,
        "df2": found.df2 if found else math.nan,
        "p": found.p if found else math.nan,
        "estimator": test.estimator,
        "problem": test.problem,
        "readers_left_out": [reads.readers[number] for number in test.dropped],
        "means": {name: mean and _estimate(mean) for name, mean in zip(names, test.means, strict=True)},
    }
    if found:
        result["components"] = asdict(found.components) | {
            "interaction_variance": found.components.interaction_variance
        }
        result["differences"] = [
            {"condition": names[b], "against": names[a], **_estimate(difference), "p": difference.p}
            for (a, b), difference in found.differences.items()
        ]
        result["leave_one_out"] = [
            {"condition": name, "against": names[0], **_estimate(change), "t": change.t, "p": change.p}
            for name, change in zip(names[1:], test.leave_one_out, strict=True)
        ]
    return result


def _estimate(estimate: Estimate) -> dict[str, Any]:
    return {"value": estimate.value, "se": estimate.se, "df": estimate.df, "ci": estimate.interval}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
