import csv
import io
import random
import tomllib

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CUT_IN, make_space, write

from hairpin.harness.output.writing import write_csv
from hairpin.scenarios import InputError, Outcome, load_space
from hairpin.scenarios.history import PackedOutcomes
from hairpin.scenarios.io.sheets import open_sheet
from hairpin.scenarios.sources.toml import space_from_dict
from hairpin.scenarios.tables import read_table

SPACE = space_from_dict(tomllib.loads(CUT_IN), "cut-in")
CLEAN = "side,gap_m,cars,road,exit,min_distance_m,duration_s\nleft,12.5,3,1,2,-0.25,1200.5\nright,40,0,0,0,1000,61\n"
EXPECTED = [
    Outcome(
        {"side": "left", "gap_m": 12.5, "cars": 3, "road": 1, "exit": 2}, {"min_distance_m": -0.25}, 1200.5
    ),
    Outcome(
        {"side": "right", "gap_m": 40.0, "cars": 0, "road": 0, "exit": 0}, {"min_distance_m": 1000.0}, 61.0
    ),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands with points": GERMAN.replace("1000", "1.000").replace("1200", "1.200"),
    "thousands with commas": CLEAN.replace("1000", '"1,000"').replace("1200.5", '"1,200.5"'),
    "thousands with spaces": GERMAN.replace("1000", "1\u202f000"),
    "quoted decimal commas": CLEAN.replace("12.5", '"12,5"')
    .replace("-0.25", '"-0,25"')
    .replace("1200.5", '"1200,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "separator line": "sep=;\n" + GERMAN,
    "title and empty rows": 'Runs of Monday, "second" rig\n\n'
    + CLEAN.replace("\nright", "\n,,,\n\nright")
    + "\n\n",
    "header repeated": CLEAN.replace("\nright", "\n" + CLEAN.splitlines()[0] + "\nright"),
    "letter case and spaces": CLEAN.upper().replace(",", " , ").replace("GAP_M", "Gap m"),
    "labels": CLEAN.replace("3,1,2", "3,Junction,2").replace("0,0,1000", "straight,0,1000"),
    "whole numbers as floats": CLEAN.replace("3,1,2", "3.0,1.0,2.00"),
    "true and false": CLEAN.replace("3,1,2", "3,TRUE,2").replace("0,0,1000", "FALSE,0,1000"),
    "inactive cell empty": CLEAN.replace("0,1000", ",1000"),
    "inactive cell filled": CLEAN.replace("0,1000", "2,1000"),
    "extra columns": "".join(f"note,{line},\n" for line in CLEAN.splitlines()),
    "a German spreadsheet's truths": GERMAN.replace("3;1;2", "3;WAHR;2").replace("0;0;1000", "FALSCH;0;1000"),
    "units in the header": CLEAN.replace("gap_m", "Gap (m)").replace("duration_s", "duration_s [s]"),
    "units in the cells": GERMAN.replace("12,5", "12,5 m").replace("61", "61s"),
    "a row of units": CLEAN.replace("\nleft", "\n,m,-,,,[m],s\nleft"),
    "an untitled index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "a header as numpy writes it": "# " + CLEAN,
    "a comment with a comma": CLEAN.replace("\nright", "\n# later, in rain\nright"),
    "two files joined": CLEAN.replace("\nright", "\n\ufeff" + CLEAN.splitlines()[0] + "\nright"),
    "a fenced block": f"```csv\n{CLEAN}```\n",
    "a Markdown table": "".join(f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.splitlines()).replace(
        "\n", "\n" + "|:---" * 7 + "|\n", 1
    ),
    "an empty column of generators": CLEAN.replace("duration_s", "duration_s,generator"),
    "a negative number in brackets": CLEAN.replace("-0.25", "(0.25)"),
    "a minus at the end": GERMAN.replace("-0,25", "0,25-"),
    "a quote after a space": CLEAN.replace(",", ", ")
    .replace("duration_s", "duration_s, note")
    .replace("61", '61, "a, b"'),
    "typographic minus": CLEAN.replace("-0", "−0"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_like_the_clean_file(tmp_path, name):
    outcomes = read_table(write(tmp_path / "runs.csv", VARIANTS[name]), SPACE).outcomes()
    assert repr(outcomes) == repr(EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_endings(tmp_path, encoding, ending):
    (tmp_path / "runs.csv").write_bytes(f"Prüfstand\n{CLEAN}".replace("\n", ending).encode(encoding))
    assert read_table(tmp_path / "runs.csv", SPACE).outcomes() == EXPECTED


@settings(max_examples=200)
@given(st.floats(-1e9, 1e9), st.integers(0, 12), st.booleans(), st.booleans())
def test_any_number_in_either_convention(tmp_path_factory, number, decimals, grouped, comma):
    text = f"{number:{',' * grouped}.{decimals}f}"
    swap = str.maketrans(".,", ",." if comma else ".,")
    path = write(tmp_path_factory.getbasetemp() / "numbers.csv", f"x;gap\n1;{text}\n1;0.5\n".translate(swap))
    assert read_table(path, make_space({"x": {"values": [1]}})).frame["gap"].tolist() == [
        float(text.replace(",", "")),
        0.5,
    ]


def test_a_workbook_whose_table_is_on_its_second_sheet(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About these runs"])
    sheet = workbook.create_sheet()
    for row in (
        CLEAN.splitlines()[0].split(","),
        ["left", 12.5, 3, True, 2, -0.25, 1200.5],
        ["right", 40, 0, False, None, 1000, 61],
    ):
        sheet.append(row)
    sheet["K3"] = "a note beside the table"
    workbook.save(tmp_path / "runs.xlsx")
    assert read_table(tmp_path / "runs.xlsx", SPACE).outcomes() == EXPECTED
    assert not caplog.text
    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "runs.xlsx")
    with pytest.raises(InputError, match="'Sheet1' and 'Sheet1 Copy' both hold"):
        read_table(tmp_path / "runs.xlsx", SPACE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "holds no table"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.replace("gap_m", "gap_mm"), "no column 'gap_m'.*Did you mean 'gap_mm'"),
        ("a,b\n1,2\n", "--space"),
        (CLEAN.replace("duration_s", "CARS"), "both mean cars"),
        (CLEAN.replace("1000", "far"), "line 3: min_distance_m is 'far'"),
        (CLEAN.replace("12.5", ""), "line 2: gap_m is empty"),
        (CLEAN.replace("3,1,2", "3,roundabout,2"), "line 2: road is 'roundabout'"),
        (CLEAN.replace("12.5", "12,5"), "line 2: has 8 cells"),
        (CLEAN.replace("61", "-61"), "line 3: duration_s"),
        (CLEAN.replace("1200.5", '"1200.5'), "line 2: a quote is never closed"),
        (CLEAN.replace("\nright", '\n# later,"wet\nright'), "line 3: a quote is never closed"),
        (CLEAN.replace("12.5", '"12,5"'), "line 2: gap_m is '12,5'"),
        (
            "side;gap_m;cars;road;exit;min_distance_m\nleft;12;3;1;2;1,250\n",
            "'1,250' may hold a decimal mark",
        ),
        (CLEAN.replace("12.5", "12.5 ft"), "line 2: gap_m is '12.5 ft'"),
        (CLEAN.replace("12.5", "12.5 km"), "line 2: gap_m is '12.5 km'"),
        (CLEAN.replace("gap_m", "gap (km)"), "no column 'gap_m'"),
        ("".join(f'"{line}"\n' for line in CLEAN.splitlines()), "whole header stands in one cell"),
        ("\0\1\2\0binary\0", "not a text file"),
    ],
)
def test_a_wrong_table_names_place_and_cause(tmp_path, text, expected):
    with pytest.raises(InputError, match=rf"runs\.csv.*{expected}"):
        read_table(write(tmp_path / "runs.csv", text), SPACE)


def test_rows_outside_the_space_are_set_aside_with_one_warning(tmp_path, caplog):
    table = read_table(write(tmp_path / "runs.csv", CLEAN + "left,99,3,1,2,1,5\nup,9,3,1,2,1,5\n"), SPACE)
    assert table.usable().outcomes() == EXPECTED
    assert len(caplog.records) == 1
    assert "2 outside the space (first, line 4: gap_m is 99" in caplog.text


def test_the_header_is_found_above_a_fuller_row_where_no_name_is_known(tmp_path):
    sheet = open_sheet(write(tmp_path / "t.csv", "Scores\n,cat,dog\na.png,0.1,0.9\n"), ["file"])
    assert (sheet.header, list(sheet.rows)) == (["", "cat", "dog"], [(3, ["a.png", "0.1", "0.9"])])


def test_a_plain_column_name_wins_over_a_roundabout_one(tmp_path):
    path = write(tmp_path / "t.csv", "session,x (m),x_m,repetition,technique\n9,8,1,2,art\n")
    frame = read_table(path, make_space({"x_m": {"min": 0, "max": 9}})).frame
    assert frame.to_dict("records") == [{"x_m": 1, "repetition": 2, "generator": "art"}]


def test_whole_numbers_early_in_a_long_table_settle_no_decimal_mark(tmp_path, monkeypatch):
    monkeypatch.setattr("hairpin.scenarios.columns._CELLS_SEARCHED_AT_ONCE", 4)
    path = write(tmp_path / "t.csv", "x;gap\n1;1\n1;2\n1;1,250\n1;0,5\n1;1.250\n")
    assert read_table(path, make_space({"x": {"values": [1]}})).frame["gap"].tolist() == [
        1,
        2,
        1.25,
        0.5,
        1250,
    ]


def test_rows_that_stray_quotes_swallow_are_refused(tmp_path):
    rows = [
        f"{line},{note}" for line, note in zip(CLEAN.splitlines(), ["note", '"wet', 'a 5" kerb'], strict=True)
    ]
    with pytest.raises(InputError, match="line 2: a quote joins several rows"):
        read_table(write(tmp_path / "t.csv", "\n".join(rows)), SPACE)


@pytest.mark.parametrize("seed", range(40))
def test_cells_and_lines_are_those_of_the_csv_module(tmp_path, seed):
    rng = random.Random(seed)
    delimiter, ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    texts = ["a", "1,5", "x; y", 'a "b"', "two\nlines", "", "é|\t", "007"]
    rows = [["k", *rng.choices(texts, k=rng.choice([1, 3, 3, 3]))] * (rng.random() > 0.1) for _ in range(30)]
    content = io.StringIO()
    writer = csv.writer(content, delimiter=delimiter, lineterminator="\r\n")
    writer.writerows([["Über, 1; 2"], ["key", "b", "c", "d"], *rows])
    text = content.getvalue().replace("; y", ";y").replace("\r\n", ending)
    (tmp_path / "t.csv").write_bytes(text.encode())
    reader, expected, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), [], 1
    for cells in reader:
        expected += [(line, [*cells, "", ""][:4])] if cells and line > 2 else []
        line = reader.line_num + 1
    assert list(open_sheet(tmp_path / "t.csv", ["key"]).rows) == expected


@pytest.mark.parametrize(
    ("text", "header", "rows"),
    [
        ("1,0\n1,0\n", ["1", "0"], [["1", "0"]]),
        ("cat;dog\n0,5;0,5\n", ["cat", "dog"], [["0,5", "0,5"]]),
        ("file\n" + "a;b.png\n" * 20, ["file"], [["a;b.png"]] * 20),
        ("gap, in m;file\n1,5;a\n2;b\n", ["gap, in m", "file"], [["1,5", "a"], ["2", "b"]]),
        ('"Test\nID";file\n1;a\n', ["Test\nID", "file"], [["1", "a"]]),
        ("id,file,note\n#12,a\n# later, in rain\n", ["id", "file", "note"], [["#12", "a", ""]]),
    ],
)
def test_rows_that_look_like_something_else(tmp_path, text, header, rows):
    sheet = open_sheet(write(tmp_path / "t.csv", text), ["file"])
    assert (sheet.header, [cells for _, cells in sheet.rows]) == (header, rows)


def test_parquet_as_other_programs_write_it(tmp_path):
    frame = pd.read_csv(write(tmp_path / "t.csv", CLEAN.replace("12.5", "12.1")))
    frame = frame.astype({"gap_m": "float32", "side": "category", "road": bool, "cars": float})
    frame.assign(path=[[1, 2], []], picture=b"\xff").set_index("side").to_parquet(tmp_path / "t.parquet")
    read = (read_table(tmp_path / name, SPACE).outcomes() for name in ("t.csv", "t.parquet"))
    assert repr(next(read)) == repr(next(read))


def test_packed_outcomes_equal_the_plain_ones(tmp_path):
    table = read_table(write(tmp_path / "t.csv", CLEAN.replace("1000,61", ",")), SPACE)
    outcomes = table.outcomes()
    assert outcomes[1].measures == {}
    for packed in (table.packed(), PackedOutcomes.of(SPACE, [*outcomes, Outcome({}, error="crashed")])):
        packed[0].scenario.clear()
        assert repr([*packed]) == repr([packed[0], *packed[1:]]) == repr(outcomes)


TEXTS = st.sampled_from(
    [
        "=1+1",
        "-x",
        "+",
        "@a",
        "'=1",
        'a"b,c',
        "</script><b>",
        "none",
        "1",
        "01",
        "true",
        "a\nb",
        " a",
        "#",
        "A",
        "a",
        "-",
        "",
    ]
)


@given(st.lists(TEXTS, min_size=1, unique=True), st.floats(allow_nan=False))
def test_text_and_numbers_come_back_from_csv_unchanged(tmp_path_factory, values, number):
    space = make_space({"=name": {"values": values}})
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_csv(pd.DataFrame({"=name": values, "gap": number}), path)
    assert read_table(path, space).outcomes() == [
        Outcome({"=name": value}, {"gap": number}) for value in values
    ]
    cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False)
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells[0])
    assert float(cells[1][1]) == number


def test_the_recorded_runs(data_dir):
    space = load_space("driving")
    runs, prior = (read_table(data_dir / "pylot" / name, space) for name in ("runs.csv", "prior.csv"))
    assert (len(runs), (~runs.inside).sum(), space.with_pool(runs.usable().points).size) == (570, 17, 520)
    assert sum(space.status(outcome) == "violation" for outcome in prior.outcomes()) == 16
