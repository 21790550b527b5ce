import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml
from pyarrow import parquet
from support import cli, cli_json, make_space, rig, write

from hairpin.harness import compare, export, make_report, replay, run
from hairpin.harness.output.writing import write_csv
from hairpin.scenarios import InputError, load_space
from hairpin.scenarios.sources.toml import space_from_dict
from hairpin.scenarios.tables import read_table

HOSTILE = ["</script><b>", "=1+1", 'a"b,c', "]]>&amp;", "\x1b[31m\x00\x07", "a\r\nb\rc", "\t@x", "-2", "a;=1"]
NAME = "=\x01<b>  'x' "
SPACE = f"""
name = "<&>"
[variables]
"+text" = {{ values = {json.dumps(HOSTILE)} }}
offset = {{ min = -3, max = -1, integer = true }}
mixed = {{ values = [1, 2.5] }}
odd = {{ values = [0, "off"] }}
night = {{ values = [false, true] }}
[requirements]
"a<b" = {{ measure = "@room", above = 0 }}
"""
RIG = """
from hairpin.scenarios import Backend, Run
class Rig(Backend):
    clock = "simulated"
    def run(self, s, seed):
        if s["offset"] == -3:
            return Run(duration_s=1.0, error=s["+text"])
        return Run({"@room": s["offset"] + 1.5, "far": float("inf")}, 2.0)
"""


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Two generators, twice each. An offset of -1 passes, -2 violates, and -3 is an error."""
    home = tmp_path_factory.mktemp("hostile")
    return compare(
        ["random", "=mine"],
        repetitions=2,
        backend=f"python:{write(home / 'rig.py', RIG)}:Rig",
        space=write(home / "space.toml", SPACE),
        config=write(home / "c.toml", '[generators."=mine"]\nuse = "random"'),
        label=NAME,
        tests=40,
        retries=0,
        max_errors=0,
        workers=1,
        report=False,
        out=home / "out",
    )


def in_xml(text):
    return (
        text.replace("\x1b", "\\x1b")
        .replace("\x00", "\\x00")
        .replace("\x07", "\\x07")
        .replace("\x01", "\\x01")
    )


def test_junit_fails_violations_and_keeps_errors_apart(hostile):
    export(hostile.out, "all.xml")
    xml, tests = JUnitXml.fromfile("all.xml"), hostile.tests
    assert set(tests["+text"]) == set(HOSTILE)
    stated = (xml.tests, xml.failures, xml.errors, xml.time)
    xml.update_statistics()
    counts = [(tests["offset"] == offset).sum() for offset in (-2, -3)]
    assert stated == (xml.tests, xml.failures, xml.errors, xml.time) == (160, *counts, 320 - counts[1])
    assert sorted(suite.name for suite in xml) == [
        f"{g}, repetition {n}" for g in ("=mine", "random") for n in (1, 2)
    ]
    rows = {f"test {row['test']}": row for row in tests.to_dict("records")}
    for suite in xml:
        assert {p.name: p.value for p in suite.properties()}["label"] == in_xml(NAME)
        for case in suite:
            row = rows.pop(case.name)
            assert suite.name == f"{row['generator']}, repetition {row['repetition']}"
            assert [type(result) for result in case.result] == {-1: [], -2: [Failure], -3: [Error]}[
                row["offset"]
            ]
            assert f"+text = {in_xml(row['+text'])}\n" in (case.system_out or case.result[0].text)
            for result in case.result:
                failure = f"a<b: @room is -0.5, not above 0; mode {row['mode']}"
                assert result.message == (failure if row["offset"] == -2 else in_xml(row["+text"]))
    assert not rows


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_table_loads_back_unchanged(hostile, ending):
    export(hostile.out, f"all.{ending}")
    loaded = make_report(f"all.{ending}", space=hostile.record.space, report=False).tests
    assert loaded.to_dict("list").keys() == hostile.tests.to_dict("list").keys() - {"far"}
    assert repr(loaded.to_dict("list")) == repr(hostile.tests.drop(columns="far").to_dict("list"))


def test_no_cell_of_a_csv_is_a_formula_and_negative_numbers_are_numbers(hostile):
    export(hostile.out, "all.csv")
    cells = pd.read_csv("all.csv", header=None, dtype=str, keep_default_na=False)
    for text in (*cells.iloc[0], *cells[1], *cells.iloc[:, -4]):
        assert not text.startswith(("=", "+", "-", "@", "\t", "\r"))
    table = pd.read_csv("all.csv")
    assert (table["offset"].min(), table["'@room"].min()) == (-3, -0.5)


def test_parquet_has_a_type_for_each_column_and_the_space(hostile):
    export(hostile.out, "all.parquet")
    table = parquet.read_table("all.parquet")
    assert table.column_names == list(hostile.tests)
    assert [str(kind) for kind in table.schema.types] == [
        *("int64", "string", "int64", "double", "string", "bool"),
        *("double", "double", "double", "string", "string", "int64", "int64", "bool", "string"),
    ]
    assert table["+text"].to_pylist() == hostile.tests["+text"].tolist()
    assert set(table["far"].to_pylist()) == {math.inf, None}
    about = json.loads(table.schema.metadata[b"hairpin"])
    assert space_from_dict(about["space"], "parquet") == hostile.record.space


def test_json_keeps_text_and_types(hostile):
    assert cli_json("export", hostile.out, "--violations", out="bad.json")["tests"] > 0
    content = json.loads(Path("bad.json").read_text())
    expected = hostile.tests.query("offset == -2")
    assert content["label"] == NAME
    assert [test["test"] for test in content["tests"]] == expected["test"].tolist()
    scenarios = expected[list(hostile.record.space.names)].to_dict("records")
    assert repr([test["scenario"] for test in content["tests"]]) == repr(scenarios)


def test_a_test_file_replays_to_the_same_measures_without_its_folder(tmp_path):
    narrow = 'name = "crossing"\n[variables]\nlead_time_s = { min = 1, max = 2 }\n[requirements]\n'
    space = write(tmp_path / "own.toml", narrow + 'near = { measure = "min_distance_m", above = 9 }')
    results = run("random", space=space, driver="pylot", tests=3, seed=5, report=False)
    assert cli_json("export", results.out, test=2, out="two.json")["tests"] == 1
    space.unlink()
    again = replay("two.json", out="replays")
    assert again.matches is True
    assert again.measures["min_distance_m"] == results.tests["min_distance_m"][1]
    assert replay("two.json", seed=1, out="replays").runs["duration_s"][0] != results.tests["duration_s"][1]


@pytest.mark.parametrize("statuses", [("pass", "pass"), ("error", "error")])
def test_no_violation_or_only_errors(tmp_path, statuses):
    rows = "".join(f"left,9,0,0,0,{'' if status == 'error' else 1},{status}\n" for status in statuses)
    table = write(tmp_path / "t.csv", f"side,gap_m,cars,road,exit,min_distance_m,status\n{rows}")
    space = load_space(rig(tmp_path)["space"])
    for violations, count in ((False, 2), (True, 0)):
        for ending in ("csv", "json", "xml", "parquet"):
            export(table, f"{count}.{ending}", space=space, violations=violations)
        assert len(pd.read_csv(f"{count}.csv")) == len(pd.read_parquet(f"{count}.parquet")) == count
        assert len(json.loads(Path(f"{count}.json").read_text())["tests"]) == count
        xml = JUnitXml.fromfile(f"{count}.xml")
        errors = max(count, 1) * (statuses[0] == "error")  # with no case to say so, the gate is one
        assert (xml.tests, xml.failures, xml.errors) == (max(count, errors), 0, errors)
    assert parquet.read_schema("0.parquet").types == parquet.read_schema("2.parquet").types


@pytest.mark.extra
def test_a_folder_whose_only_test_ended_past_the_budget():
    folder = run("random", budget="1s", report=False).out
    for format in ("csv", "json", "junit", "parquet", "openscenario"):
        assert export(folder, format, format=format).empty
    assert [case.name for suite in JUnitXml.fromfile("junit") for case in suite] == [
        "test 1 (past the budget)"
    ]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--out x.json --test 77", "no counted test 77"),
        ("--out x.json --test 1 --violations", "Give only one"),
        ("--out x.json --space driving", "holds its own space"),
        ("--out x --format openscenario", "does not know the road"),
        ("--out x.xlsx", "Name a .csv file"),
        ("--out . --format junit", "is a folder"),
    ],
)
def test_a_wrong_export(hostile, flags, expected):
    result = cli("export", hostile.out, *flags.split())
    assert (result.exit_code, expected in result.stderr) == (2, True)


def test_an_export_never_replaces_its_own_source(hostile):
    export(hostile.out, "all.csv")
    for source, out in (("all.csv", "all.csv"), (hostile.out, hostile.out / "results.sqlite")):
        with pytest.raises(InputError, match="would overwrite"):
            export(source, out, format="junit", space=hostile.record.space if source == out else None)


@given(
    st.lists(
        st.text(st.characters(codec="utf-8") | st.sampled_from("'\"=,\r\n\0 #`\x1a")), min_size=1, unique=True
    )
)
@example(["a\0b", "a\0c", "\n", "\r", "'", "''=", "\ufeff", "text"])
def test_any_text_comes_back_from_csv(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "any-text.csv"
    write_csv(pd.DataFrame({"test": 1, "text": values, "gap": -1.5}), path)
    frame = read_table(path, make_space({"text": {"values": values}})).frame
    assert (frame["text"].tolist(), set(frame["gap"])) == (values, {-1.5})


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_link_or_a_pipe_is_written_through(hostile, tmp_path):
    Path("latest.xml").symlink_to(write(tmp_path / "real.xml", ""))
    export(hostile.out, "latest.xml")
    assert Path("latest.xml").is_symlink()
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as reader:
        received = reader.submit(Path("pipe").read_bytes)
        export(hostile.out, "pipe", format="junit")
    assert received.result() == Path("real.xml").read_bytes()
    assert Path("pipe").is_fifo()
