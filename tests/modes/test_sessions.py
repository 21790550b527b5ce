"""Modes as a user meets them: in the terminal, in JSON and in exports."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from support import cli, cli_json, rig, write

from hairpin.harness import compare, evaluate, explain, export, make_report, run

SPACE = """
[variables]
mode = { values = ["eco", "sport"] }
speed = { min = 0.0, max = 40.0 }
gap = { min = 0.0, max = 100.0 }

[requirements]
clear = { measure = "room", above = 0.0 }
"""
BODY = """
    if s["gap"] > 90:
        return {"status": "error", "error": "off the map"}
    rear, side = max(30 - s["speed"], s["gap"] - 40), s["speed"] - 8 + 99 * (s["mode"] == "eco")
    return {"room": min(rear, side), "signature": "lorry" if rear < side else "kerb", "duration_s": 60}
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modes")
    return run("random", tests=120, out=folder / "out", report=False, **rig(folder, BODY, SPACE))


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("hairpin.harness.jobs.report._write", lambda *_: None)  # tested elsewhere


def planted(tests):
    judged = tests[tests["gap"] <= 90]
    return {
        "lorry": judged.query("speed >= 30 and gap <= 40")["test"].tolist(),
        "kerb": judged.query("speed <= 8 and mode == 'sport'")["test"].tolist(),
    }


def test_the_terminal_opens_with_the_modes(results):
    printed = cli("report", results.out).stdout
    assert printed.startswith("2 ways to fail. random ran 120 tests")
    for signature, tests in planted(results.tests).items():
        count = len(tests)
        shown = re.search(rf": {count} of {count} break clear \({signature}\)\n(.*)\n(.*)", printed)
        assert shown[1].strip() == f"{count} violations; first at test {tests[0]}; each seen once."
        assert int(re.fullmatch(r" +Simplest example: hairpin replay \S+ (\d+)", shown[2])[1]) in tests
    assert re.search(r"It always happens where gap >= 9[\d.]+ ", printed)
    assert "distinct failure" not in printed.lower()


def test_json_counts_the_modes_and_describes_them(results):
    content = cli_json("report", results.out)
    assert (content["modes"], content["generators"]["random"]["modes"]) == (2, [2])
    assert [mode["mode"] for mode in content["failure_modes"]] == results.modes["mode"].tolist() == [1, 2]
    assert [region["variables"] for region in content["error_regions"]] == [["gap"]]


def test_exports_number_the_modes_and_leave_the_users_own_column_alone(results):
    export(results.out, "all.csv")
    export(results.out, "bad.json", violations=True)
    table = pd.read_csv("all.csv")
    numbers = results.modes.set_index("signature")["mode"]
    expected = {test: numbers[name] for name, tests in planted(table).items() for test in tests}
    assert table.set_index("test")["mode_"].dropna().to_dict() == expected
    assert {
        test["test"]: test["mode"] for test in json.loads(Path("bad.json").read_text())["tests"]
    } == expected
    again = make_report("all.csv", space=results.record.space, report=False)
    assert again.tests["mode_"].equals(results.tests["mode_"])


@pytest.mark.parametrize("name", ["all.csv", "all.json", "all.parquet"])
def test_an_export_has_the_modes_of_its_folder_and_gives_their_counts(results, name):
    table = export(results.out, name).query("status != 'error'")
    assert make_report(name, space=results.record.space, report=False).modes.equals(results.modes)
    for mode in results.modes.itertuples():
        met = table.query(mode.rule)
        assert (len(met.query("room <= 0 and signature == @mode.signature")), len(met)) == (
            mode.hits,
            mode.tests,
        )


def test_no_file_shows_a_path_or_a_secret_in_a_signature(tmp_path, monkeypatch):
    monkeypatch.setenv("RIG_TOKEN", "hunter22x")
    options = rig(tmp_path, BODY.replace('"lorry"', '"hit /srv/private/lorry.obj hunter22x"'), SPACE)
    run("random", tests=11, seed=1, out="out", report=False, **options)
    export("out", "all.csv")
    evaluate("all.csv", "again.csv", **options)
    explain("out")
    for name in ("all.csv", "again.csv", "out/explanation/explanation.json"):
        assert "lorry.obj" in (text := Path(name).read_text())
        assert not re.search("private|hunter22x", text)


def test_a_comparison_counts_the_modes_that_each_session_reached(tmp_path):
    compared = compare(
        "random,art", 4, tests=12, workers=1, out="out", report=False, **rig(tmp_path, BODY, SPACE)
    )
    assert len(compared.modes) == 2
    for name, own in compared.to_json()["generators"].items():
        sessions = compared.tests[compared.tests["generator"] == name].groupby("repetition")
        assert own["modes"] == [sum(map(bool, planted(tests).values())) for _, tests in sessions]
        assert own["modes_over_time"][-1] == sum(own["modes"]) / 4
    printed, places = (
        cli("report", "out").stdout,
        compared.tests.groupby(["generator", "repetition"]).cumcount(),
    )
    assert "distinct" not in printed.lower()
    assert f"first after {places[compared.tests['mode_'].eq(1).fillna(False)].min() + 1} test" in printed


def test_many_modes_keep_the_first_screen_short(tmp_path):
    measures = [f"m{number}" for number in range(9)]
    space = "[variables]\nx = { min = 0, max = 9 }\n[requirements]\n"
    space += "".join(f'keeps_{name} = {{ measure = "{name}", above = 0.0 }}\n' for name in measures)
    rows = [{"x": x} | {name: int(name != own) for name in measures} for x, own in enumerate(measures)]
    pd.DataFrame(rows).to_csv("runs.csv", index=False)
    printed = cli("report", "runs.csv", space=write(tmp_path / "s.toml", space)).stdout
    assert printed.startswith("9 ways to fail.")
    assert printed.count("seen once") == 6
    assert "And 3 more ways to fail, with 3 violations" in printed
