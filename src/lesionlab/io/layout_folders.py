"""What the folders above a case stand for: its split, site, class or patient."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from lesionlab.core.errors import Finding
from lesionlab.io.layout import SPLITS, Draft, is_diagnosis, split_words

_SITES = re.compile(r"(.+ )?(hospital|cent(er|re)|site|clinic|institution|scanner)( ?\d+| .+)?")
_PATIENT_PREFIX = re.compile(r"(patient|pat|pt|p|subject|subj|sub|case)[ _-]?\d+", re.IGNORECASE)
_MOST_CLASSES = 12
# No study has this few patients.
_FEW_FOLDERS = 3


def read_folders(drafts: Sequence[Draft], are_patients: Iterable[str] = ()) -> list[Finding]:
    """Give each case the split, class and patient that its folders stand for."""
    for draft in drafts:
        if split := next((SPLITS[name.lower()] for name in draft.folders if name.lower() in SPLITS), None):
            draft.columns["split"] = split
        draft.folders = tuple(name for name in draft.folders if name.lower() not in SPLITS)
    _read_sites(drafts)
    while len({draft.folders[:1] for draft in drafts}) == 1 and all(
        len(draft.folders) > 1 for draft in drafts
    ):
        for draft in drafts:
            draft.folders = draft.folders[1:]
    tops = Counter(draft.folders[0] for draft in drafts if draft.folders)
    has_classes = _are_classes(tops) and len(set(tops) & set(are_patients)) <= len(tops) / 2
    by_folder = len(tops) > 1 and not all(draft.patient for draft in drafts)
    is_wrapper = len(tops) == 1 and len(drafts) > 1
    for draft in drafts:
        if has_classes and draft.folders:
            draft.columns["label"] = draft.folders[0]
        own = draft.folders[has_classes or is_wrapper :]
        prefix = _PATIENT_PREFIX.match(draft.file_name)
        draft.patient = draft.patient or (own[0] if own else "")
        draft.names += own
        if prefix and not draft.patient:
            draft.columns["group"] = prefix[0]
            draft.names.append(prefix[0])
    if has_classes:
        problem = f"The {len(tops)} folders at the top are taken as classes."
        return [
            Finding("note", "layout", problem, "If they are patients or sites, correct the label column.")
        ]
    return (
        [Finding("note", "layout", f"The {len(tops):,} folders are taken as patients.")] if by_folder else []
    )


def _read_sites(drafts: Sequence[Draft]) -> None:
    """Top folders such as `Hospital A` and `centre2` are sites."""
    tops = {draft.folders[0] if draft.folders else "" for draft in drafts}
    if len(tops) > 1 and all(_SITES.fullmatch(" ".join(split_words(name))) for name in tops):
        for draft in drafts:
            draft.columns["site"], draft.folders = draft.folders[0], draft.folders[1:]


def _are_classes(tops: Counter[str]) -> bool:
    """Folders that could be people are never taken as classes, since a class's name is printed in reports."""
    if not 2 <= len(tops) <= _MOST_CLASSES:
        return False
    known = [name for name in tops if is_diagnosis(name)]
    could_be_people = any(
        re.search(r"\d\d|\^|,|[A-Z]\w+[ _.-][A-Z]|\w\d", name) for name in set(tops) - set(known)
    )
    if could_be_people or set(tops) == {"0", "1"}:
        return not could_be_people
    # Unknown words may be surnames. Such folders are many, capitalised, and hold few cases each.
    is_plain = all(name.isalpha() and (name.islower() or (name.isupper() and len(name) < 5)) for name in tops)
    least = (3, 10, 30)[(not is_plain) + (len(tops) > _FEW_FOLDERS)]
    return len(known) >= len(tops) / 2 or (
        tops.total() >= least * len(tops) and not any(map(str.isdecimal, tops))
    )
