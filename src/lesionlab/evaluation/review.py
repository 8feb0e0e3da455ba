"""What the checks for confounders and the explanation found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lesionlab.evaluation.scores import Estimate, flatten

# Below this, a site's hold on the label is too slight to explain a useful model.
_TELLING_AUC = 0.6


@dataclass(frozen=True)
class SiteRow:
    """`reason` says why the site could not be left out."""

    name: str
    counts: Mapping[str, int]
    within: Estimate
    accuracy: float
    left_out: Estimate | None
    reason: str


@dataclass(frozen=True, eq=False)
class Review:
    """Every estimate is an AUC, to be set against `model`'s. What does not apply to the study is None.

    `sequences` gives each one alone and left out. `importance` has a row for each fold and a column for
    each of `clusters`.
    """

    model: Estimate
    was_refitted: bool
    n_sites: int = 0
    site_alone: Estimate | None = None
    within_sites: Estimate | None = None
    sites: Sequence[SiteRow] = ()
    clinical_alone: Estimate | None = None
    groups_ignored: Estimate | None = None
    sequences: Mapping[str, tuple[Estimate, Estimate]] = field(default_factory=dict)
    clusters: Sequence[list[str]] = ()
    importance: pd.DataFrame | None = None
    seconds: Mapping[str, float] = field(default_factory=dict)

    @property
    def site_predicts_label(self) -> bool:
        return bool(self.site_alone and self.site_alone.value >= _TELLING_AUC and self.site_alone.low > 0.5)

    def to_json(self) -> dict[str, Any]:
        names = ("site_alone", "within_sites", "clinical_alone", "groups_ignored")
        sites = {
            row.name: {"n": dict(row.counts), "accuracy": row.accuracy, "reason": row.reason}
            | _defined({"auc": row.within, "left_out_auc": row.left_out})
            for row in self.sites
        }
        return {
            "site_predicts_label": self.site_predicts_label,
            **_defined({f"{name}_auc": getattr(self, name) for name in names}),
            "sites": sites,
            "sequences": {
                name: flatten({"alone_auc": alone, "left_out_auc": without})
                for name, (alone, without) in self.sequences.items()
            },
            "seconds": dict(self.seconds),
        }


def _defined(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    return flatten({name: estimate for name, estimate in estimates.items() if estimate})
