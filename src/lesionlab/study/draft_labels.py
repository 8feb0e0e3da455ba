"""Join a user's own sheet to the cases that were found in a folder."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from lesionlab.core.cohort import ROLES
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.text import listed
from lesionlab.io.files import stem
from lesionlab.io.headings import LABEL_WORDS, is_identifier, is_row_index, name_key, names_patient, words
from lesionlab.io.layout import Draft
from lesionlab.io.tables import find_column, read_table, require_column, tidy_labels

# These never go into the cohort table, from where they could reach a report.
_PERSONAL = re.compile(
    r".*\b(\w*names?|(pr[eé]|cog)?nome?|nombre|apellidos?|birth\w*|dob|born|geburts\w*|naissance|nacimiento|"
    r"address|(tele)?phone|e?mail|initials|ssn|nhs|postcode|zip|path|file)\b.*"
)
_DIAGNOSIS = re.compile(r"((final|histo\w*|patho\w*) )?(diagn[oó]s\w*|histo(patho)?log\w*)( result)?")
_MOST_KINDS = 5
_SEQUENCE = re.compile(r"(?<![a-z])t[12](?!\d)", re.IGNORECASE)
_OUR_HEADINGS = re.compile(r"(image|mask|use_series)(_.*)?", re.IGNORECASE)


def _exact(name: str) -> str:
    return stem(Path(unicodedata.normalize("NFKC", name).strip().replace("\\", "/"))).casefold()


def _without_zeros(name: str) -> str:
    """`P-007` as `p 7`: spreadsheets drop leading zeros, and people vary the marks between the parts."""
    parts = re.findall(r"\d+|[^\W\d_]+", _exact(name).removesuffix(".0"))
    return " ".join(part.lstrip("0") or "0" if part.isdecimal() else part for part in parts)


def _number_alone(name: str) -> str:
    numbers = [part for part in _without_zeros(name).split() if part.isdecimal()]
    return numbers[0] if len(numbers) == 1 else ""


class Sheet:
    """A sheet, and for each case the rows that name it."""

    def __init__(self, path: Path, drafts: Sequence[Draft], key: str | None, label: str | None) -> None:
        self.path = path
        self.frame = read_table(
            path, expect=filter(None, (key, label, "id", "patient id", "patient", "label", *LABEL_WORDS))
        )
        headings = [require_column(self.frame, key, path)] if key else list(self.frame.columns[:200])
        tried = {heading: _match(self.frame[heading], drafts, is_named=bool(key)) for heading in headings}
        self.key = max(tried, key=lambda heading: _merit(heading, tried[heading]))
        self.rows = tried[self.key]
        if not any(self.rows):
            fix = (
                "Give the sheet a column of patient numbers, "
                "folder names or file names, and name it with --id."
            )
            raise InputError("No row of the sheet names a case in the folder.", fix, path, "bad-table")
        self.label = require_column(self.frame, label, path) if label else self._find_label()

    def _find_label(self) -> str | None:
        others = self._copied()
        likely = [
            *(h for word in LABEL_WORDS for h in others if words(h) == word),
            *(h for h in others if _DIAGNOSIS.fullmatch(words(h))),
            *filter(self._sorts_into_kinds, others),
            *(others if len(others) == 1 else ()),
        ]
        return find_column(self.frame, "label") or next(iter(likely), None)

    def _sorts_into_kinds(self, heading: str) -> bool:
        """Doctors' sheets say `Group` for cases and controls, which is no patient."""
        values = tidy_labels(self.frame[heading]).dropna()
        is_kind = values.nunique() <= _MOST_KINDS and not values.str.contains(r"\D\d|\d\d").any()
        return words(heading) == "group" and is_kind and len(values) >= 2 * values.nunique()

    def _copied(self) -> list[str]:
        return [
            heading
            for heading in self.frame.columns
            if heading != self.key
            and not (is_identifier(heading) or is_row_index(heading))
            and not (_PERSONAL.fullmatch(words(heading)) or _OUR_HEADINGS.fullmatch(heading))
        ]

    def join(
        self, drafts: Sequence[Draft], ids: Sequence[str]
    ) -> tuple[list[Finding], list[tuple[str, str, str, str]]]:
        """Copy each case's row into its columns. Returns findings, and what is unmatched on either side."""
        names = {h: h.lower() if h.lower() in ROLES else h for h in self._copied() if h.lower() != "label"}
        names |= {h: "sheet_group" for h in names if self._sorts_into_kinds(h)}
        names |= {self.label: "label"} if self.label else {}
        subjects = [h for h in self.frame.columns if names_patient(h)] + [
            h for h in self.frame.columns if words(h) == "lesion id"
        ]
        if subjects and "group" not in names.values():
            names[subjects[0]] = "group"
        cells = self.frame[list(names)].rename(columns=names).fillna("").to_dict("records")
        findings, unmatched = [self._describe()], []
        for draft, name, rows in zip(drafts, ids, self.rows, strict=True):
            if rows and all(cells[row] == cells[rows[0]] for row in rows):
                draft.columns |= {heading: cell for heading, cell in cells[rows[0]].items() if cell}
                continue
            why = (
                f"{len(rows)} rows of the sheet name it, and they differ"
                if rows
                else "No row of the sheet names it"
            )
            file = str(next(iter((draft.images or draft.masks).values())))
            findings.append(
                Finding("warning", "unmatched-case", f"{why}.", "Fill in its label by hand.", name, file)
            )
            unmatched.append(("folder", name, draft.patient or draft.file_name, why))
        used = {row for rows in self.rows for row in rows}
        keys = self.frame[self.key].fillna("(empty)").tolist()
        spare = [row for row in range(len(keys)) if row not in used]
        unmatched += [
            ("sheet", f"row {row + 1}", keys[row], "No case in the folder has this name") for row in spare
        ]
        if spare:
            spare_keys = listed((keys[row] for row in spare), 20)
            problem = f"{len(spare):,} of the sheet's rows name no case in the folder."
            findings.append(
                Finding(
                    "warning",
                    "unmatched-row",
                    problem,
                    "Check their spelling.",
                    file=f"{self.path} ({spare_keys})",
                )
            )
        return findings, unmatched

    def _describe(self) -> Finding:
        joined = f"The sheet is joined by '{self.key}'"
        if self.label:
            return Finding("note", "sheet", f"{joined}, and '{self.label}' is the label.")
        return Finding("warning", "sheet", f"{joined}, but has no column 'label'.", "Name it with --label.")


def _merit(heading: str, rows: Sequence[Sequence[int]]) -> tuple[float, bool]:
    """A column of row numbers matches patients 1, 2, 3 by accident, so it serves only as a last resort."""
    matched = sum(1 if len(found) == 1 else 0.5 for found in rows if found)
    return matched * (0.01 if is_row_index(heading) else 1), is_identifier(heading)


def _match(column: pd.Series, drafts: Sequence[Draft], *, is_named: bool) -> list[list[int]]:
    """Each case's rows, by the strictest spelling that finds any."""
    cells = column.fillna("").tolist()
    filled = [cell for cell in cells if cell]
    heading = str(column.name)
    is_key = is_named or is_identifier(heading) or bool(_PERSONAL.fullmatch(words(heading)))
    # Ages and sizes are numbers too, and a folder named for a class is no patient.
    is_measure = all(map(str.isdecimal, filled)) and words(heading) in (
        "age",
        "size",
        "year",
        "grade",
        "stage",
    )
    found: list[list[int]] = [[] for _ in drafts]
    if not is_key and (is_measure or len(set(filled)) < 0.8 * len(filled)):
        return found
    names = [draft.names for draft in drafts]
    for spell in (_exact, _without_zeros, name_key):
        found = _match_by(spell, cells, names, drafts, found)
    return _match_by_number(cells, drafts, found)


def _match_by_number(
    cells: Sequence[str], drafts: Sequence[Draft], found: Sequence[list[int]]
) -> list[list[int]]:
    """A bare number is the patient's or the file's, and the same for every case: `IMG_2` is not patient 2."""
    patients = [[draft.patient or draft.columns.get("group", "")] for draft in drafts]
    files = [[_SEQUENCE.sub("", name) for name in draft.names] for draft in drafts]
    files = [
        [name for name in own if name not in patient] for own, patient in zip(files, patients, strict=True)
    ]
    # Only one side may lack the letters: A7 is not B7.
    bare = [cell if _without_zeros(cell).isdecimal() else "" for cell in cells]
    has_letters = sum(map(bool, bare)) <= sum(map(bool, cells)) / 2
    cells = cells if has_letters else bare
    levels = (
        [[name for name in own if name.isdecimal() or not has_letters] for own in level]
        for level in (patients, files)
    )
    return max(
        (_match_by(_number_alone, cells, level, drafts, found) for level in levels),
        key=lambda rows: sum(map(bool, rows)),
    )


def _match_by(
    spell: Callable[[str], str],
    cells: Sequence[str],
    names: Sequence[Sequence[str]],
    drafts: Sequence[Draft],
    found: Sequence[list[int]],
) -> list[list[int]]:
    """`found`, with rows that are still free given to the cases that have none and spell them alike."""
    taken, rows_by_key = {row for rows in found for row in rows}, defaultdict(list)
    for row, cell in enumerate(cells):
        if cell and row not in taken:
            rows_by_key[spell(cell)].append(row)
    waiting = [[] if rows else list(filter(None, own)) for rows, own in zip(found, names, strict=True)]
    owners, spellings = defaultdict(set), defaultdict(set)
    for draft, own in zip(drafts, waiting, strict=True):
        for name in own:
            owners[spell(name)].add(draft.patient or "/".join(draft.folders))
            spellings[spell(name)].add(_exact(name))

    def rows_of(draft: Draft, own: Sequence[str]) -> list[int]:
        # A name that two patients share, such as 1.jpg, identifies neither.
        keys = [key for key in map(spell, own) if key and key in rows_by_key and len(owners[key]) == 1]
        keys = [key for key in keys if len(spellings[key]) == 1 or draft.patient or "group" in draft.columns]
        return rows_by_key[keys[0]] if keys else []

    return [rows or rows_of(draft, own) for rows, draft, own in zip(found, drafts, waiting, strict=True)]
