"""What the counts leave out is named in the terminal, the report and the exports, and none is green without proof."""

import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml
from support import cli, write

from hairpin.harness import evaluate, export, make_report, regress, run
from hairpin.harness.jobs.report import results_of
from hairpin.harness.output.charts import write_figures
from hairpin.harness.output.exports import junit

SPACE = """
target = ["safe"]
gate = ["arrives"]
[variables]
x = { min = 0.0, max = 1.0 }
y = { min = 0.0, max = 1.0 }
[requirements]
safe = { measure = "m", above = 0.0 }
arrives = { measure = "way", above = 0.9 }
"""
RIG = """
from hairpin.scenarios import Backend, Run
FINE = {"m": 1.0, "way": 1.0}
class Rig(Backend):
    clock, tried = "simulated", set()
    def run(self, s, seed):
        is_first = s["x"] not in self.tried
        self.tried.add(s["x"])
        return %s if %s else Run(FINE, 60.0)
"""
LATE = 'Run(FINE | {"m": -1.0}, 9000.0)'
CRASH = 'Run({}, 1.0, "exit code 139")'
INVALID = 'Run({}, 1.0, "no room", invalid=True)'
VIOLATION = 'Run(FINE | {"m": -1.0}, 60.0)'


@pytest.fixture(autouse=True)
def _without_figures(monkeypatch):
    monkeypatch.setattr("hairpin.harness.output.charts.write_figures", lambda *_: None)


def rig_that(gives, where='s["x"] < 0.3', name="rig"):
    backend = f"python:{write(Path(f'{name}.py'), RIG % (gives, where))}:Rig"
    return {"backend": backend, "space": write(Path("s.toml"), SPACE), "max_errors": 0}


def shown(folder):
    """The terminal, the page's first screen, and the JUnit file."""
    printed = cli("report", folder).stdout
    page = Path(folder, "report.html").read_text()
    export(folder, "junit.xml")
    first = re.search('<section id="summary">.*?</section>', page, re.DOTALL)[0]
    return printed, re.sub("</?code>", "", first), ElementTree.parse("junit.xml").getroot()


def cases_with(xml, tag):
    return [int(case.get("name").split()[1]) for case in xml.iter("testcase") if case.find(tag) is not None]


@pytest.mark.parametrize(
    ("gives", "where", "words", "tag", "green"),
    [
        (CRASH, 's["x"] < 0.3 and is_first', "needed more than one try (exit code 139)", "flakyError", True),
        (CRASH, 's["x"] < 0.3', "ended in an error (exit code 139)", "error", False),
        (INVALID, 's["x"] < 0.3', "could not be set up, so counted as invalid (no room)", "skipped", True),
        ('Run(FINE | {"way": 0.0}, 60.0)', 's["x"] < 0.3', "broke no target but arrives", "failure", False),
    ],
    ids=["retried", "errors", "invalid", "gate only"],
)
def test_a_troubled_region_is_named(gives, where, words, tag, green):
    tests = run("random", tests=30, out="a", report=False, **rig_that(gives, where)).tests
    inside = tests[tests["x"] < 0.3]
    printed, page, xml = shown("a")
    for text in (printed, page):
        assert f"{len(inside)} tests {words}" in text
        assert f": {', '.join(map(str, inside['test'].head(5)))}" in text
        edge = float(re.search(r"always happens where x (?:<|&lt;)= ([\d.]+) ", text)[1])
        assert inside["x"].max() - 1e-3 <= edge < tests["x"].drop(inside.index).min()
    assert cases_with(xml, tag) == inside["test"].tolist()
    assert ("verdict good" in page) == green
    assert ("answer good" in page) == (xml.get("failures") == xml.get("errors") == "0") == green


def test_the_json_export_holds_every_try():
    run("random", tests=8, out="a", report=False, **rig_that(CRASH, 's["x"] < 0.5 and is_first'))
    export("a", "a.json")
    tests = json.loads(Path("a.json").read_text())["tests"]
    expected = [(2, ["exit code 139"]) if test["scenario"]["x"] < 0.5 else (1, []) for test in tests]
    assert [(test["tries"], test["troubles"]) for test in tests] == expected
    assert {tries for tries, _ in expected} == {1, 2}


def test_a_late_violation_is_named_and_fails(caplog):
    run("random", out="a", report=False, **rig_that(LATE, "len(self.tried) == 2"))
    printed, page, xml = shown("a")
    for text in (printed, page):
        assert "1 more test ended past the budget, and violated: hairpin replay a 2" in text
    assert "No violation" not in page
    assert cases_with(xml, "failure") == [2]
    assert export("a", "late.json", test=2)["status"].tolist() == ["violation"]
    export("a", "all.json", violations=True)
    assert [test["test"] for test in json.loads(Path("all.json").read_text())["late"]] == [2]
    assert len(export("a", "a.csv")) == 1
    assert "1 violation past the budget" in caplog.text


def test_errors_lead_when_they_dominate():
    run("random", tests=10, out="a", report=False, **rig_that(CRASH, "len(self.tried) > 2"))
    printed, page, _ = shown("a")
    assert printed.startswith("8 of 10 tests ended in an error.")
    assert "<h1>8 of 10 tests ended in an error." in page
    assert "<strong>No proof</strong>" in page
    assert " good" not in page
    export("a", "bad.xml", violations=True)
    assert JUnitXml.fromfile("bad.xml").errors == 1


def test_without_a_verdict_or_an_end_nothing_is_green(tmp_path):
    cli("run", generator="random", tests=3, out="a", **rig_that(INVALID, "True"))
    _, page, xml = shown("a")
    assert ("answer good" in page, xml.get("errors"), len(cases_with(xml, "skipped"))) == (False, "1", 3)

    record = run("random", tests=3, out="b", report=False, **rig_that(CRASH, "False", "sound")).record
    for ending, green in (("budget", True), (None, False)):
        results = results_of(replace(record, sessions=record.sessions.assign(ending=ending)), tmp_path, True)
        junit.write_junit(results.record, tmp_path / "b.xml", results.gate)
        assert ("verdict good" in results.report.read_text()) == green
        assert (
            ("answer good" in results.report.read_text()) == (not JUnitXml.fromfile("b.xml").errors) == green
        )


def test_of_a_regression_check_only_new_failures_fail():
    old = run("random", tests=12, out="old", report=False, **rig_that(VIOLATION))
    backend = rig_that(VIOLATION, 's["x"] < 0.7', "worse")["backend"]
    tests = regress(old.out, backend=backend, tests=0, out="new", report=False).tests
    export("new", "new.xml")
    xml = ElementTree.parse("new.xml").getroot()
    assert cases_with(xml, "failure") == tests["test"][tests["x"].between(0.3, 0.7)].tolist() != []
    assert set(tests["test"][tests["x"] < 0.3]) <= set(cases_with(xml, "skipped"))


@pytest.mark.parametrize("failing", [3, 900])
def test_a_junit_file_stays_within_its_limit_and_keeps_its_failures(monkeypatch, failing):
    monkeypatch.setattr(junit, "_BYTES_WITH_TEXT", 20_000)
    monkeypatch.setattr(junit, "_MOST_BYTES", 28_000)
    rows = [f"{n / 1000},0.5,{int(n < 1000 - failing)},1" for n in range(1000)]
    export(write(Path("t.csv"), "\n".join(["x,y,m,way", *rows])), "t.xml", space=write(Path("s.toml"), SPACE))
    assert Path("t.xml").stat().st_size < 30_000
    xml = JUnitXml.fromfile("t.xml")
    stated = xml.tests, xml.failures
    xml.update_statistics()
    assert stated == (xml.tests, xml.failures)
    counts = {True: 0, False: 0}
    for case in (case for suite in xml for case in suite):
        counts[case.is_passed] += int(case.name.split()[0]) if "more" in case.name else 1
    assert counts == {False: failing, True: 1000 - failing}


@pytest.mark.parametrize("absurd", ["1e308", "inf", "1e-320"])
def test_absurd_numbers_give_a_page(absurd):
    duration = absurd.replace("inf", "1.7e308")
    rows = [f"{n / 20},0.5,{'-' * (n < 5)}{absurd},1,{duration},{'ab'[n % 2]}" for n in range(20)]
    for name, header in (("two", "generator"), ("one", "note")):
        table = write(Path(f"{name}.csv"), "\n".join([f"x,y,m,way,duration_s,{header}", *rows]))
        printed = cli("report", table, space=write(Path("s.toml"), SPACE), out=name)
        assert printed.exit_code == 0
        assert "5 of 20 tests" in Path(name, "report.html").read_text()
        assert not re.search(r"\d{20}", printed.stdout)
    write_figures(make_report(table, space="s.toml", report=False), Path("figures"))
    export(table, "t.xml", space="s.toml")
    assert JUnitXml.fromfile("t.xml").time < 1e12


def test_the_folder_of_an_evaluation_has_a_report(tmp_path):
    table = write(tmp_path / "t.csv", "x,y\n0.1,0.5\n0.9,0.5\n")
    evaluate(table, "e.csv", **rig_that(VIOLATION))
    (store,) = tmp_path.rglob("results.sqlite")
    assert "1 of 2 tests broke safe" in make_report(store.parent).report.read_text()


@pytest.mark.parametrize("where", ['s["x"] < 0.3', "True"])
def test_a_pass_without_a_measure_of_the_gate_is_no_proof(where):
    options = rig_that('Run({"m": 1.0}, 60.0)', where)
    results = run("random", tests=10, out="a", report=False, **options)
    code, reason = results.gate.decide()
    assert (code, results.gate.decide(enforced=False)[0]) == (3, 0)
    assert f"way is missing in {results.tests['way'].isna().sum()} run" in reason
    export("a", "a.csv")
    assert cli("evaluate", "a.csv", "--fail-on-violation", out="b.csv", **options).exit_code == 3


def test_sessions_too_short_for_a_diameter_are_not_called_one_repetition():
    printed = cli("compare", generators="random,art", repetitions=2, tests=1, **rig_that(VIOLATION)).stdout
    assert "one repetition" not in printed
