"""Which cases a study uses, and the order in which each reader meets them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lesionlab.readers.settings import Design


@dataclass(frozen=True)
class Step:
    """One showing of a case. In an `aided` one, the model's answer follows the reader's first."""

    case: int
    session: int
    aided: bool


def shuffle_by_class(labels: Sequence[str], patients: Sequence[str], seed: int) -> dict[str, list[int]]:
    """Row numbers by class, in random order, with one row for each patient.

    A second case of one patient would be recognised, and would not be an independent case in the test. A
    patient with lesions of two classes goes to the rarer class.
    """
    rows = np.random.default_rng(seed).permutation(len(labels)).tolist()
    names, counts = np.unique(np.asarray(labels, dtype=str), return_counts=True)
    taken: set[str] = set()
    queues: dict[str, list[int]] = {str(name): [] for name in names}
    for name in names[np.argsort(counts, kind="stable")].tolist():
        for row in rows:
            if labels[row] == name and patients[row] not in taken:
                taken.add(patients[row])
                queues[name].append(row)
    return queues


def allocate(available: Mapping[str, int], total: int, *, balanced: bool) -> dict[str, int]:
    """How many cases to take from each class: in proportion, or equally. `total` must be available.

    Each class first gets two, since the jackknife cannot leave out the only case of a class.
    """
    share = {
        name: 1 / len(available) if balanced else n / sum(available.values()) for name, n in available.items()
    }
    counts = dict.fromkeys(available, 0)
    for _ in range(total):
        open_classes = [name for name in available if counts[name] < available[name]]
        neediest = min(
            open_classes, key=lambda name: (min(counts[name], 2), counts[name] - total * share[name])
        )
        counts[neediest] += 1
    return counts


def reading_order(
    labels: Mapping[int, str], design: Design, *, seed: int, reader: int, swapped: bool
) -> list[Step]:
    """One reader's steps through the cases that `labels` names.

    A crossover splits the cases into two halves with the same class mix. Each session has one half unaided
    and one aided, so that learning between sessions favours neither condition. `swapped` readers take the
    halves the other way round, and also start each session with the other condition.
    """
    rng = np.random.default_rng([seed, reader])
    if design == "sequential":
        return [Step(case, 1, True) for case in rng.permutation(list(labels)).tolist()]
    by_class = sorted(labels, key=lambda case: (labels[case], case))
    halves = by_class[0::2], by_class[1::2]
    return [
        Step(case, session, aided)
        for session in (1, 2)
        for aided in (swapped, not swapped)
        for case in rng.permutation(halves[(session + aided + swapped) % 2]).tolist()
    ]
