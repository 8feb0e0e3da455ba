import datetime
import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lesionlab.core.errors import InputError
from lesionlab.io import sheets
from lesionlab.io.numbers import to_numbers
from lesionlab.io.tables import find_column, read_table, tidy_labels
from lesionlab.io.write import refuse_overwrite, safe_name
from lesionlab.io.write_tables import write_table

CLEAN = "id,label,size\n007,benign,1.5\n008,malignant,-20.25\n009,benign,\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "byte-order mark": f"\ufeff{CLEAN}",
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "semicolons": SEMICOLONS,
    "declared separator": f"sep=;\n{SEMICOLONS}",
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-20.25", '"-20,25"'),
    "title": f"Parotid study\nExported, 2020\n\n{CLEAN}",
    "title as Excel pads it": f"Parotid study, second round;;\n;;\n{SEMICOLONS}",
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "invisible marks": CLEAN.replace("008", "\u200b008\xa0"),
    "repeated headings": CLEAN.replace("009", "id,label,size\n009"),
    "units row": CLEAN.replace("007", ",,(mm)\n007"),
    "totals row": f"{CLEAN}Total,,-18.75\n",
    "comment": f"{CLEAN}# checked on Monday\n",
    "text kept by a formula": CLEAN.replace("007", '"=""007"""'),
    "words for a gap": CLEAN.replace("benign,\n", "benign,n/a\n"),
    "true minus sign": CLEAN.replace("-", "−"),
    "units in every cell": CLEAN.replace("5\n", "5 mm\n"),
    "letter case": CLEAN.replace("007,benign", "007,Benign "),
}


def assert_clean(path):
    table = read_table(path, expect=("id", "label"))
    assert list(table.columns) == ["id", "label", "size"]
    assert table["id"].tolist() == ["007", "008", "009"]
    assert tidy_labels(table["label"]).tolist() == ["benign", "malignant", "benign"]
    np.testing.assert_array_equal(to_numbers(table["size"]), [1.5, -20.25, np.nan])


def written(folder, content, name="t.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_reads_as_the_clean_file(tmp_path, name):
    assert_clean(written(tmp_path, VARIANTS[name]))
    assert_clean(written(tmp_path, gzip.compress(VARIANTS[name].encode()), "t.csv.gz"))


def test_workbook_with_a_notes_sheet_a_title_and_padded_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "Filled in by the registrar"])
    sheet = book.create_sheet("Cases")
    for row in (
        ["Study"],
        [],
        ["id", "label", "size"],
        [7, "benign", 1.5],
        [8, "malignant", -20.25],
        ["009", "benign"],
    ):
        sheet.append(row)
    sheet["A4"].number_format = sheet["A5"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert_clean(tmp_path / "t.xlsx")
    assert_clean(written(tmp_path, (tmp_path / "t.xlsx").read_bytes(), "misnamed.csv"))


def test_patient_merged_down_a_column_is_on_each_row(tmp_path):
    book = openpyxl.Workbook()
    for row in (["patient", "day"], ["a", datetime.datetime(2020, 3, 4)], [None, 2.0], ["b", True]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").to_numpy().tolist() == [
        ["a", "2020-03-04"],
        ["a", "2"],
        ["b", "True"],
    ]


def test_row_names_from_r_do_not_shift_the_columns(tmp_path):
    table = read_table(written(tmp_path, '"id"\t"size"\n"1"\t"a"\t2.5\n"2"\t"b"\t3\n'))
    assert table["id"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1.5", "1,5"), "Line 2 has 4 cells, but there are 3 headings"),
        (
            CLEAN.replace("1.5", "1,5").replace("20.25", "20,25").replace("benign,\n", "benign,3,5\n"),
            "Line 2 has 4 cells",
        ),
        (CLEAN.replace("008,", '008,"'), "quotation mark in row 3"),
        (CLEAN.replace("size", "label"), "Two columns are headed 'label'"),
        (CLEAN[:-5], "cut short"),
        (CLEAN.replace("benign", "bénin").encode("cp1252"), "line 2 is in another encoding"),
        (CLEAN.encode("utf-16"), "not a table in UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "old Excel file"),
        (b"PK\x03\x04broken", "damaged"),
        ("", "empty"),
        ("id,label\n", "no rows"),
    ],
)
def test_ambiguous_or_broken_table_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(written(tmp_path, content), expect=("id", "label"))


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_ROWS", "rows"), ("MAX_COLUMNS", "columns"), ("MAX_TABLE_BYTES", "when unpacked")],
)
def test_limits(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(sheets, limit, 5000 if "BYTES" in limit else 2)
    with pytest.raises(InputError, match=f"{message}.*the limit is"):
        read_table(written(tmp_path, gzip.compress(CLEAN.encode() * 1000)))


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1,234", "0,5"], "1", [1.234, 0.5]),
        (["1,234", "1,234.5"], "1", [1234, 1234.5]),
        (["1.234", "1.234,5"], "1", [1234, 1234.5]),
        (["1,234", "7"], "0,25", [1.234, 7]),
        (["1,234", "7"], "0.25", [1234, 7]),
        (["1.234", "7"], "1", [1.234, 7]),
        (["1.234", "0.5"], "0,25", [1.234, 0.5]),
        (["1 234,5", "1'000"], "1", [1234.5, 1000]),
        (["1,5E-03", "#DIV/0!"], "1", [0.0015, np.nan]),
        (["1,234", "7"], "1", "decimal mark or a thousands mark"),
        (["12 mm", "1.2 cm"], "1", "unit"),
        (["45%", "0.45"], "1", "unit"),
        (["3", "<0.01"], "1", "row 2: '<0.01' is not a number"),
        (["3", "1_2"], "1", "not a number"),
    ],
)
def test_numbers(tmp_path, cells, other, expected):
    column = read_table(written(tmp_path, "a;b\n" + "".join(f"{cell};{other}\n" for cell in cells)))["a"]
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            to_numbers(column)
    else:
        np.testing.assert_array_equal(to_numbers(column), expected)


def test_exact_spelling_wins_and_two_near_ones_are_refused():
    frame = pd.DataFrame(columns=["Label", "label", "Patient ID", "AGE", "Age"])
    assert [find_column(frame, name) for name in ("label", "Label", "patient_id", "sex")] == [
        "label",
        "Label",
        "Patient ID",
        None,
    ]
    with pytest.raises(InputError, match="could both be"):
        find_column(frame, "age")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"])
def test_written_table_reads_back_exactly_and_runs_no_formula(tmp_path, suffix):
    texts = ["007", "=1+1", "'=quoted", "-x", "@a", '<b>é,"</b>', "-1"]
    numbers = np.append(np.random.default_rng(0).normal(size=5) * 10.0 ** np.arange(-20, 30, 10), [np.nan, 3])
    path = write_table(pd.DataFrame({"=text": texts, "number": numbers}), tmp_path / f"t{suffix}")
    table = read_table(path)
    assert table["=text"].tolist() == texts
    np.testing.assert_array_equal(to_numbers(table["number"]), numbers)
    if suffix == ".csv":
        assert not any(line.startswith(("=", "@", "-x")) for line in path.read_text("utf-8-sig").splitlines())
    if suffix == ".xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}


def test_output_open_in_excel_loses_no_work(tmp_path, monkeypatch, caplog):
    target, replace = written(tmp_path, "old"), Path.replace

    def locked(source, destination):
        if destination == target:
            raise PermissionError
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", locked)
    monkeypatch.setattr("lesionlab.core.progress.log.propagate", True)
    spare = write_table(pd.DataFrame({"a": [1]}), target)
    assert (spare.name, spare.read_text("utf-8"), target.read_text("utf-8")) == ("t (2).csv", "a\n1\n", "old")
    assert "open in another program" in caplog.text
    assert len(list(tmp_path.iterdir())) == 2


def test_output_never_overwrites_an_input(tmp_path):
    (tmp_path / "sub").mkdir()
    with pytest.raises(InputError, match="overwrite"):
        refuse_overwrite([tmp_path / "sub/../t.csv"], [written(tmp_path, CLEAN)])


def test_safe_names_stay_apart_and_inside_their_folder():
    ids = [
        "a/b",
        "a_b",
        "a\\b",
        "../x",
        "..",
        "CON",
        "nul.txt",
        "é",
        "e",
        "x.",
        "x" * 300,
        "x" * 301,
        "a:b",
        "ISIC_0024309",
    ]
    names = [safe_name(name) for name in ids]
    assert len({name.lower() for name in names}) == len(ids) and names[-1] == "ISIC_0024309"
    assert all(
        name.isascii() and len(name) <= 100 and not set(name) & set("/\\:") and name[0] != "."
        for name in names
    )
    assert not {"CON", "nul.txt", "x."} & set(names)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.xlsx"])
def test_control_characters_are_written_as_spaces(tmp_path, name):
    notes = [f"a{character}b" for character in "\0\r\x1a\ufffe\uffff\udc80"]
    frame = pd.DataFrame({"id": list("uvwxyz"), "no\0te": notes}, dtype=object)
    assert read_table(write_table(frame, tmp_path / name))["no te"].tolist() == ["a b"] * 6


def test_a_full_stop_makes_no_new_class():
    assert tidy_labels(pd.Series(["benign", "Benign.", "benign"])).tolist() == ["benign"] * 3


@pytest.mark.parametrize("name", ["table.csv", "table.tsv.gz"])
def test_any_float_is_written_to_its_last_bit(tmp_path, name):
    values = np.random.default_rng(0).integers(0, 2**64, (300, 400), np.uint64).view(float)
    values[0, :6] = np.nan, np.inf, -np.inf, 0, 5e-324, 1e22
    frame = pd.DataFrame(values).add_prefix("f")
    frame.insert(0, "id", ['a,"b"\tc', "two\nlines", *map(str, range(298))])
    write_table(frame, tmp_path / name)
    back = pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name else ",")
    pd.testing.assert_frame_equal(back, frame, check_exact=True)
