"""Classes and splits as users write them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.core.text import split_names
from lesionlab.io.tables import label_key, tidy_labels

_POSITIVE = frozenset({"1", "+", "true", "yes", "y", "positive", "pos", "malignant", "malign", "abnormal"})
_NEGATIVE = frozenset(
    {"0", "-", "-1", "false", "no", "n", "none", "negative", "neg", "absent", "benign", "normal", "healthy"}
    | {"control", "controls", "nevus", "naevus", "nevi", "naevi", "nv"}
)
_NEGATION = re.compile(r"(non|(not|no|without)[\W_])")
_SPLITS = {
    "train": ("train", "training", "tr", "development", "dev", "derivation", "discovery"),
    "test": ("test", "testing", "te", "ts", "holdout", "heldout", "external", "externaltest"),
    "validation": ("validation", "val", "valid", "validate", "tune", "tuning"),
}


def choose_positive(labels: Iterable[str], named: str | None = None) -> str:
    """The class of interest: the one named, else by what the labels mean, else the rarest."""
    counts = Counter(str(label) for label in labels if label != "")
    if not counts:
        raise InputError("No case has a label.", "Fill in the label column.", kind="bad-table")
    if named is not None:
        found = next((label for label in counts if label_key(label) == label_key(str(named))), None)
        if found is None:
            problem = f"The positive class '{named}' is not among the labels."
            raise InputError(problem, suggest(str(named), sorted(counts)), kind="bad-setting")
        return found
    # Of labels 1 and 2, neither means "yes".
    is_coded = all(label.isdecimal() for label in counts) and set(counts) != {"0", "1"}
    meaning = {label: 0 if is_coded and label != "0" else _meaning(label) for label in counts}
    return min(sorted(counts, reverse=True), key=lambda label: (-meaning[label], counts[label]))


def _meaning(label: str) -> int:
    key = label_key(label)
    words = {word for word in re.findall(r"[^\W\d_]+", key) if len(word) > 1}
    if key in _NEGATIVE or _NEGATION.match(key) or (words & _NEGATIVE and not words & _POSITIVE):
        return -1
    return 1 if key in _POSITIVE or words & _POSITIVE else 0


def parse_classes(text: str, labels: Iterable[str], *, strict: bool) -> dict[str, str]:
    """`mel,nv` or `benign=nv+bkl,malignant=mel+bcc` as a map from each kept label to its class."""
    known = {label_key(label): label for label in labels}
    mapping: dict[str, str] = {}
    for entry in split_names(text):
        name, members = ("", entry) if label_key(entry) in known else entry.rpartition("=")[::2]
        parts = (
            [members]
            if label_key(members) in known
            else [part for part in members.split("+") if part.strip()]
        )
        name = name.strip() or known.get(label_key(members), members.strip())
        # A feature table that was extracted with these classes has them merged already.
        is_merged = label_key(name) in known and not any(label_key(part) in known for part in parts)
        for part in [name] if is_merged else parts:
            label = known.get(label_key(part))
            if label is None and strict:
                problem = f"--classes names '{part.strip()}', which is not among the labels."
                raise InputError(problem, suggest(part.strip(), sorted(known.values())), kind="bad-setting")
            if label is not None and mapping.setdefault(label, name) != name:
                raise InputError(
                    f"--classes puts '{label}' in two classes.", "Name it once.", kind="bad-setting"
                )
    return mapping


def tidy_split(column: pd.Series, *, strict: bool) -> tuple[pd.Series, list[Finding]]:
    """A split column as `train` and `test`."""
    meanings = {word: part for part, words in _SPLITS.items() for word in words}
    text = tidy_labels(column)
    parts = {
        value: meanings.get(re.sub(r"[\W_]|set$", "", label_key(value))) for value in text.dropna().unique()
    }
    if unknown := [value for value, part in parts.items() if part is None]:
        if not strict:
            return text, []
        fix = "Write train or test in every row. For cross-validation, rename the column."
        raise InputError(f"Column '{column.name}' holds '{unknown[0]}'.", fix, kind="bad-table")
    findings = []
    if "validation" in parts.values():
        role = "train" if "test" in parts.values() else "test"
        parts = {value: role if part == "validation" else part for value, part in parts.items()}
        why = "models are tuned within the training set" if role == "train" else "no case is marked test"
        findings.append(
            Finding("note", "validation-split", f"Validation cases count as {role}, since {why}.")
        )
    return text.map(parts).astype(object), findings
