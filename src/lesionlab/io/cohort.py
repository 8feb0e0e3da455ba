"""Read a cohort table or a feature table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from lesionlab.core.cohort import ROLES, Case, Cohort
from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.io.cohort_cases import CaseBuilder
from lesionlab.io.cohort_files import find_file_columns
from lesionlab.io.cohort_ids import numbered_apart, picture_ids, refuse_repeats, table_ids
from lesionlab.io.cohort_options import CohortOptions
from lesionlab.io.cohort_segments import expand_segments, wants_each
from lesionlab.io.files import IMAGE_SUFFIXES, PICTURE_SUFFIXES, list_files
from lesionlab.io.headings import LABEL_WORDS, find_group_column, holds_names, name_key, words
from lesionlab.io.labels import parse_classes, tidy_split
from lesionlab.io.masks import naming
from lesionlab.io.paths import PathFinder
from lesionlab.io.predictors import check_clinical, find_giveaways, read_clinical, read_features
from lesionlab.io.tables import find_column, read_table, require_column, tidy_labels


def read_cohort(
    source: str | Path | pd.DataFrame,
    options: CohortOptions | None = None,
    *,
    need_labels: bool = True,
    refusals: list[Finding] | None = None,
) -> Cohort:
    """Read a table, a frame, or a folder of pictures with one case a picture.

    A row that cannot be used is left out, and named in the findings. Whether its files exist is found
    only when they are read. Without `need_labels`, a missing label is "" and the case stays. Given
    a list for `refusals`, faults that need not stop the reading are added to it and not raised.
    """
    options = options or CohortOptions()
    if isinstance(source, pd.DataFrame):
        return _from_frame(_tidy_frame(source), None, Path(), options, need_labels, refusals)
    path = Path(source).expanduser()
    with naming(path):
        if path.is_dir() or path.name.lower().endswith(IMAGE_SUFFIXES):
            return _from_frame(
                _list_pictures(path, need_labels), path, Path(), options, need_labels, refusals
            )
        named = (options.id, options.label, options.group, options.site, *options.clinical)
        frame = read_table(path, expect=(*ROLES, "image", "mask", *filter(None, named)))
        return _from_frame(frame, path, path.parent, options, need_labels, refusals)


def _tidy_frame(frame: pd.DataFrame) -> pd.DataFrame:
    keeps_index = any(name and name not in frame.columns for name in frame.index.names)
    frame = frame.reset_index(drop=not keeps_index)
    frame.columns = pd.Index([str(heading).strip() for heading in frame.columns], dtype=object)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"Two columns are headed '{twice}'.", "Rename or remove one.", kind="bad-table")
    return frame


def _list_pictures(path: Path, need_labels: bool) -> pd.DataFrame:
    fix = "Make a cohort table from the folder with: lesionlab draft FOLDER -o cohort.csv"
    if need_labels:
        raise InputError("This needs a table that gives each case its label.", fix, kind="bad-table")
    files = (
        [file for file in list_files(path) if file.name.lower().endswith(PICTURE_SUFFIXES)]
        if path.is_dir()
        else [path]
    )
    if not files:
        raise InputError("The folder holds no pictures.", fix, kind="bad-table")
    top = [file for file in files if file.parent == path] or files
    return pd.DataFrame({"id": picture_ids(top), "image": [str(file) for file in top]})


def _from_frame(
    frame: pd.DataFrame,
    path: Path | None,
    folder: Path,
    options: CohortOptions,
    need_labels: bool,
    refusals: list[Finding] | None,
) -> Cohort:
    if frame.empty:
        raise InputError("The table has no rows.", "Give one row a case.", kind="bad-table")
    finder, frame = PathFinder(folder), _with_segment_column(frame, options, need_labels)
    headings = _role_headings(frame, options)
    clinical = _clinical_headings(frame, options.clinical, headings)
    files = find_file_columns(frame, options, finder, {headings.get("site", ""), *clinical.values()})
    if headings.get("label") in files.headings.values():
        del headings["label"]
    if need_labels and "label" not in headings:
        raise _no_label_column(frame)
    builder = CaseBuilder(frame, files, options, finder) if files else None
    findings = [*files.findings, *_name_sheet(frame), *_find_group(frame, headings, files.headings)]
    ids = table_ids(frame, headings.get("id"), builder)
    with _collected(refusals):
        refuse_repeats(ids, headings.get("id", "id"))
    if refusals is not None:
        ids = numbered_apart(ids)
        with _collected(refusals):
            tidy_split(frame.get(headings.get("split"), pd.Series()), strict=True)
    table, keep = _role_table(frame, ids, headings, options, need_labels, findings)
    if "label" in table and (need_labels or refusals is not None):
        with _collected(refusals):
            _refuse_bars(table["label"][keep])
    for name, heading in clinical.items():
        table[name] = np.nan
        with _collected(refusals):
            table[name] = read_clinical(frame[heading])

    cases: list[Case] = []
    features = pd.DataFrame(index=table.index)
    if builder:
        cases = _build_cases(builder, ids, keep, findings)
    else:
        features, found = read_features(
            frame, {*headings.values(), *clinical.values()}, keep_empty=not need_labels
        )
        findings += found
    if not keep.any():
        raise _nothing_left(findings)
    table, features = table[keep].reset_index(drop=True), features[keep].reset_index(drop=True)
    if need_labels or (refusals is not None and "label" in table):
        features = _without_giveaways(features, table, list(clinical), findings)
    if not builder:
        findings.append(_describe_features(features, bool(clinical)))
    cohort = Cohort(
        path,
        pd.concat([table, features], axis=1),
        tuple(cases),
        builder.sequences if builder else (),
        tuple(clinical),
        tuple(features.columns),
        {**headings, **files.headings},
        tuple(findings),
        len(frame),
    )
    return expand_segments(cohort) if any(map(wants_each, cases)) else cohort


def _with_segment_column(frame: pd.DataFrame, options: CohortOptions, need_labels: bool) -> pd.DataFrame:
    """The column of mask values becomes `use_segment`, unless it may be, or is said to be, the diagnosis."""
    heading = options.segment_column
    if heading not in frame.columns or find_column(frame, "use_segment"):
        return frame
    is_diagnosis = find_column(frame, options.label) == heading if options.label else need_labels
    values = tidy_labels(frame[heading])
    if is_diagnosis or not values.dropna().str.fullmatch(r"[1-9]\d*").all():
        return frame
    return frame.drop(columns=heading).assign(use_segment=values)


def _role_headings(frame: pd.DataFrame, options: CohortOptions) -> dict[str, str]:
    named = {"id": options.id, "label": options.label, "group": options.group, "site": options.site}
    headings = {}
    for role, name in named.items():
        # `extract` writes the roles under their own names, so the options that made a table still read it.
        was_renamed = name and not find_column(frame, name) and role in frame and _is_ours(frame)
        if name:
            headings[role] = role if was_renamed else require_column(frame, name)
    for role in ROLES:
        heading = None if role in headings else find_column(frame, role)
        # A column that the user named as the label, such as `Group`, has no second role.
        if heading and heading != headings.get("label") and (role == "label" or frame[heading].notna().any()):
            headings[role] = heading
    return headings


def _is_ours(frame: pd.DataFrame) -> bool:
    return (
        frame.columns[0] == "id"
        and frame.columns.str.contains("firstorder_|shape_|outline_|colour_|embedding_").any()
    )


def _clinical_headings(frame: pd.DataFrame, names: Sequence[str], roles: dict[str, str]) -> dict[str, str]:
    """Each clinical column's heading, by its name in the cohort, where the roles' names are taken."""
    headings = [require_column(frame, f"clinical_{n}" if f"clinical_{n}" in frame else n) for n in names]
    if roles.get("label") in headings:
        problem = f"Column '{roles['label']}' is the label, so it cannot also predict it."
        raise InputError(problem, "Take it out of --clinical.", kind="bad-setting")
    return {f"clinical_{heading}" if heading in ROLES else heading: heading for heading in headings}


def _no_label_column(frame: pd.DataFrame) -> InputError:
    likely = next((h for word in LABEL_WORDS for h in frame.columns if words(h) == word), None)
    hint = f'Is it --label "{likely}"?' if likely else suggest("label", frame.columns)
    fix = f"Name the column of diagnoses with --label. {hint}"
    return InputError("The table has no column 'label'.", fix, kind="missing-column")


def _name_sheet(frame: pd.DataFrame) -> list[Finding]:
    sheet = frame.attrs.get("sheet")
    return (
        [Finding("note", "sheet", f"The workbook has several sheets, and '{sheet}' was read.")]
        if sheet
        else []
    )


def _find_group(
    frame: pd.DataFrame, headings: dict[str, str], file_headings: dict[str, str]
) -> list[Finding]:
    skip = {headings.get("label", ""), headings.get("site", ""), *file_headings.values()}
    if "group" in headings or not (heading := find_group_column(frame, skip)):
        return []
    headings["group"] = heading
    problem = f"Cases are grouped by '{heading}', which repeats, so that none is on both sides of a split."
    return [Finding("note", "group-found", problem, "To group by another column, name it with --group.")]


@contextmanager
def _collected(refusals: list[Finding] | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if refusals is None:
            raise
        refusals.append(error.finding)


def _refuse_bars(labels: pd.Series) -> None:
    if barred := [label for label in labels.unique() if "|" in label]:
        raise InputError(
            f"The class '{barred[0]}' holds a |, which parts the classes of a prediction set.",
            "Rename it in the table, or with --classes.",
            kind="bad-table",
        )


def _role_table(
    frame: pd.DataFrame,
    ids: list[str],
    headings: dict[str, str],
    options: CohortOptions,
    need_labels: bool,
    findings: list[Finding],
) -> tuple[pd.DataFrame, np.ndarray]:
    """The roles as tidy text with no gaps, and which rows to keep."""
    table = pd.DataFrame({"id": ids}, dtype=object)
    keep = np.ones(len(ids), dtype=bool)
    if "label" in headings:
        table["label"] = tidy_labels(frame[headings["label"]]).fillna("")
        if options.classes:
            keep &= _apply_classes(table, options.classes, need_labels, findings)
    if "group" in headings:
        table["group"] = _groups(frame[headings["group"]], ids, findings)
    if "site" in headings:
        table["site"] = tidy_labels(frame[headings["site"]]).fillna("unknown")
    if "split" in headings:
        split, found = tidy_split(frame[headings["split"]], strict=need_labels)
        table["split"] = split.fillna("")
        findings += found
    for role in [role for role in ("label", "split") if need_labels and role in table]:
        lacking = keep & (table[role] == "").to_numpy()
        fix = f"Fill in its '{headings[role]}', or remove the row."
        findings += [
            Finding("error", f"no-{role}", f"It has no {role}.", fix, name) for name in table["id"][lacking]
        ]
        keep &= ~lacking
    return table, keep


def _apply_classes(
    table: pd.DataFrame, classes: str, need_labels: bool, findings: list[Finding]
) -> np.ndarray:
    labels = table["label"]
    mapping = parse_classes(classes, filter(None, labels.unique()), strict=need_labels) | {"": ""}
    keep = labels.isin(mapping).to_numpy()
    if not keep.all():
        others = ", ".join(sorted(labels[~keep].unique()))
        problem = f"--classes sets aside {np.count_nonzero(~keep):,} rows with other labels: {others}."
        findings.append(Finding("note", "classes", problem))
    table["label"] = labels.map(mapping).fillna("")
    return keep


def _groups(column: pd.Series, ids: Sequence[str], findings: list[Finding]) -> pd.Series:
    groups = tidy_labels(column)
    # A spreadsheet drops the zeros of 007 wherever a cell was retyped.
    longest = {
        name.lstrip("0"): name for name in sorted(groups.dropna().unique(), key=len) if name.isdecimal()
    }
    groups = groups.map(lambda name: longest.get(name.lstrip("0"), name), na_action="ignore").astype(object)
    if holds_names(groups):
        groups = _coded(groups)
        problem = f"Column '{column.name}' seems to hold people's names, so groups are written as codes."
        findings.append(Finding("note", "group-codes", problem, "A case's id leads back to its row."))
    if gaps := int(groups.isna().sum()):
        problem = f"{gaps:,} rows have no '{column.name}', so each is a group of its own."
        fix = "Fill it in on every row, or one patient may be on both sides of a split."
        findings.append(Finding("warning", "no-group", problem, fix))
    return groups.fillna(pd.Series([f"case {name}" for name in ids], dtype=object))


def _coded(names: pd.Series) -> pd.Series:
    """Codes by rank, since a hash of a name can be tested against a guess. They ignore the rows' order."""
    keys = names.map(name_key, na_action="ignore")
    distinct = sorted(keys.dropna().unique())
    width = len(str(len(distinct)))
    return keys.map({key: f"group-{rank:0{width}}" for rank, key in enumerate(distinct, 1)}).astype(object)


def _build_cases(
    builder: CaseBuilder, ids: Sequence[str], keep: np.ndarray, findings: list[Finding]
) -> list[Case]:
    cases = []
    for row in np.flatnonzero(keep).tolist():
        try:
            case, found = builder.build(row, ids[row])
        except InputError as error:
            keep[row] = False
            findings.append(error.finding.about(ids[row]))
        else:
            cases.append(case)
            findings += found
    return cases


def _nothing_left(findings: Sequence[Finding]) -> InputError:
    first = next((finding for finding in findings if finding.leaves_case_out), None)
    cause = f" Case {first.case}: {first.problem}" if first else ""
    return InputError(
        f"No row can be used.{cause}", first.fix if first else "Check --classes.", kind="bad-table"
    )


def _without_giveaways(
    features: pd.DataFrame, table: pd.DataFrame, clinical: Sequence[str], findings: list[Finding]
) -> pd.DataFrame:
    labels = table["label"].to_numpy(dtype=str)
    copies, found = find_giveaways(features, labels)
    findings += found
    for name in clinical:
        findings += check_clinical(table[name], labels)
    return features.drop(columns=copies)


def _describe_features(features: pd.DataFrame, has_clinical: bool) -> Finding:
    count = features.shape[1]
    fix = 'To measure images, add image and mask columns, or give --image "images/{id}.png" and --mask.'
    if not count and not has_clinical:
        raise InputError(
            "The table names no image or mask files, and has no columns of numbers.", fix, kind="bad-table"
        )
    if count > 3:
        return Finding("note", "feature-table", f"The table's {count:,} columns of numbers are its features.")
    names = ", ".join(features.columns) or "the clinical columns"
    return Finding(
        "warning", "feature-table", f"The table names no files, so the only features are {names}.", fix
    )
