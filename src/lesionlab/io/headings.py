"""What a column's heading says about it."""

from __future__ import annotations

import re
from functools import lru_cache

import pandas as pd

from lesionlab.io.limits import MAX_COLUMNS
from lesionlab.io.tables import label_key, tidy_labels

LABEL_WORDS = ("target", "diagnosis", "dx", "class", "outcome", "pathology", "histology", "labels", "y")

_ID = r"(?:id|ids|uid|no|nr|num|number|code|key|name|identifier|pseudonym|n)"
_PATIENT = r"(?:patient|pat|pt|subject|subj|sub|participant|person|paciente|patienten)"
_CASE = r"(?:case)"
_LESION = r"(?:lesion|tumou?r|nodule)"
_NAMING = {
    subject: re.compile(rf"{subject}s?|(.+ )?{subject} ?{_ID}|{_ID} ?(of )?{subject}")
    for subject in (_PATIENT, _CASE, _LESION)
}
_RECORD_NUMBER = re.compile(
    r"(.+ )?(mrn|pid|usubjid|medical record( number| no)?|(hospital|nhs) (number|no|id))"
)
_FAMILY = re.compile(
    r"(?:^|[^a-z])(?:glcm|glrlm|glszm|gldzm|gldm|ngldm|ngtdm|firstorder|shape|shape2d|outline|pose|colour|"
    r"embedding|rim|morph|stat|ih|ivh|loc|cm|rlm|szm|dzm|ngt|ngl)_",
    re.IGNORECASE,
)
_ROW_INDEX = re.compile(
    r"(unnamed( \d+)*|index|idx|row( (no|number|num|names?|index))?|rownames?|level 0|no|nr|s no|fold|)"
)
_IDENTIFIER = re.compile(
    r"(.+ )?(id|uid|uuid|accession( (no|number))?)( \d+)?|(image|study|series|scan|exam|case)id"
)
# A column with this few values, each on this many rows, sorts cases into kinds and does not name them.
_FEW_KINDS, _MANY_ROWS = 5, 8


@lru_cache(maxsize=MAX_COLUMNS)
def words(heading: str) -> str:
    """`PatientID`, `patient_id` and `Patient-Id.` all as `patient id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading.replace("#", " no").replace("№", " no"))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _names_a(subject: str, heading: str) -> bool:
    return bool(_NAMING[subject].fullmatch(words(heading)))


def names_patient(heading: str) -> bool:
    return _names_a(_PATIENT, heading) or bool(_RECORD_NUMBER.fullmatch(words(heading)))


def name_key(name: str) -> str:
    """What `Doe^Jane`, `DOE, Jane` and `jane doe` share. Where there are numbers, order matters."""
    parts = re.findall(r"[^\W_]+", label_key(name))
    return " ".join(sorted(parts) if all(map(str.isalpha, parts)) else parts)


def holds_names(column: pd.Series) -> bool:
    """Whether a column that identifies people does so by name, going by its heading or its values."""
    heading = str(column.name)
    if re.search(r"names?\b|initials", words(heading)):
        return True
    # Under `group`, one word is as likely a code as a surname.
    return _spell_names(column, 1 if names_patient(heading) else 2)


def _spell_names(column: pd.Series, least_words: int) -> bool:
    def is_name(cell: str) -> bool:
        has_words = len(re.findall(r"[^\W\d_]{2,}", cell)) >= least_words
        return "^" in cell or (has_words and not re.search(r"\d", cell))

    cells = column.dropna().astype(str).unique()
    return sum(map(is_name, cells)) > len(cells) / 2


def is_measured(heading: str) -> bool:
    """Whether a heading names a family of image features, as `t2_glcm_Id` does."""
    return bool(_FAMILY.search(heading))


def is_row_index(heading: str) -> bool:
    return bool(_ROW_INDEX.fullmatch(words(heading)))


def is_identifier(heading: str) -> bool:
    is_subject = names_patient(heading) or _names_a(_CASE, heading) or _names_a(_LESION, heading)
    return is_subject or bool(_IDENTIFIER.fullmatch(words(heading)))


def find_group_column(frame: pd.DataFrame, skip: set[str]) -> str | None:
    """The column that identifies a patient, else a case, else a lesion, and that repeats."""
    headings = [heading for heading in frame.columns if heading not in skip and len(heading) < 50]
    people = [h for h in headings if words(h) in ("name", "full name") and _spell_names(frame[h], 2)]
    headings = [heading for heading in headings if is_identifier(heading) and not is_measured(heading)]
    has_patients = False
    for subject in (_PATIENT, _CASE, _LESION):
        named = [h for h in headings if (names_patient(h) if subject == _PATIENT else _names_a(subject, h))]
        named += people if subject == _PATIENT and not named else []
        # Two patients may share a name, so a number is preferred.
        for heading in sorted(named, key=lambda heading: "name" in words(heading)):
            values = tidy_labels(frame[heading]).dropna()
            if _is_kind(values, heading, subject, has_patients):
                continue
            if (values.map(name_key) if holds_names(values) else values).duplicated().any():
                return heading
            has_patients |= subject == _PATIENT and len(values) == len(frame)
    return None


def _is_kind(values: pd.Series, heading: str, subject: str, has_patients: bool) -> bool:
    """Whether the column holds a type, a yes or no, a measurement, or each patient's lesion 1, 2, 3."""
    distinct = values.nunique()
    if values.str.fullmatch(r"-?\d+[.,]\d{3,}").any():
        return True
    if subject == _PATIENT:
        return " " not in words(heading) and distinct <= 2 and len(values) >= _MANY_ROWS
    is_counter = has_patients and values.str.fullmatch(r"\D*\d{1,2}").all()
    is_bare = bool(re.fullmatch(rf"{subject}s?", words(heading)))
    is_wordy = is_bare and not values.str.contains(r"\d").any()
    return bool(is_counter or is_wordy or (distinct <= _FEW_KINDS and len(values) >= _MANY_ROWS * distinct))
