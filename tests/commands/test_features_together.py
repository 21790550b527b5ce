"""Where formulas, `--require`, crashes and rates meet the commands that judge."""

from xml.etree import ElementTree

import pytest
from support import rig, write

from hairpin import harness
from hairpin.scenarios import BackendUnusableError, InputError

VARIABLES = "[variables]\nspeed = { min = 0.0, max = 40.0 }\n"
GAP = 'return {{"gap": {0}, "trace": {{"time_s": [0, 1], "room": [50, {0}]}}}}'
FEW = {"tests": 6, "report": False}


def keeping(room):
    return VARIABLES + f'[requirements]\nclear = {{ formula = "always(room > {room})" }}\n'


def test_regress_does_not_excuse_a_failure_by_a_formula_that_has_changed(tmp_path):
    harness.run("random", out="old", **rig(tmp_path, GAP.format(5), keeping(10), "old"), **FEW)
    worse = rig(tmp_path, GAP.format(-1), keeping(0))
    with pytest.raises(InputError, match="judged clear by another formula"):
        harness.regress("old", tests=0, report=False, **worse)


def test_a_crash_where_the_old_version_passed_is_a_new_failure(tmp_path):
    harness.run("random", out="old", **rig(tmp_path, GAP.format(5), keeping(0), "old"), tests=1, report=False)
    found = harness.regress("old", backend="command:false", crash_is_finding=True, tests=0, report=False)
    assert len(found.newly_failing) == 1 and found.gate.decide()[0] == 1


def test_require_serves_a_space_file_without_requirements(tmp_path):
    options = rig(tmp_path, GAP.format('20 - s["speed"]'), VARIABLES) | FEW
    tests = harness.run("random", require="gap > 0", **options).tests
    assert ((tests["status"] == "violation") == (tests["speed"] >= 20)).all()
    with pytest.raises(InputError, match="does not say what a run must meet"):
        harness.run("random", **options)
    with pytest.raises(InputError, match="speed is a variable of the space"):
        harness.run("random", require="speed > 0", **options)


@pytest.mark.parametrize(("max_rate", "failures"), [(0.001, ["gate"]), (0.9, [])])
def test_junit_of_clean_tests_is_green_only_if_they_show_the_rate(tmp_path, max_rate, failures):
    options = rig(tmp_path, GAP.format(5), keeping(0)) | FEW
    harness.estimate(max_rate=max_rate, plain=True, out="out", **options)
    harness.export("out", "out.xml")
    assert [case.get("name") for case in ElementTree.parse("out.xml").iterfind(".//*[failure]")] == failures


def test_an_estimate_outlasts_the_errors_that_it_seeks_but_not_a_dead_rig(tmp_path):
    body = 'return {"status": "error"} if s["speed"] > 38 else {"gap": 39 - s["speed"]}'
    options = {"require": "gap > 0", "tests": 80, "retries": 0, "max_errors": 3, "report": False}
    found = harness.estimate(**rig(tmp_path, body, VARIABLES), **options)
    assert "error" * 3 in "".join(found.tests["status"]) and found.high > 2 / 40
    with pytest.raises(BackendUnusableError, match="errors in a row"):
        harness.estimate(**rig(tmp_path, 'return {"status": "error"}', VARIABLES), **options)


def test_evaluate_tells_of_vacuous_passes_and_keeps_an_exports_modes_apart(tmp_path, caplog):
    table = write(tmp_path / "rows.csv", "speed,mode,avoidable\n10,1,\n20,2,\n")
    formula = "always(room < 0 implies max(room, 1) > 9)"
    options = rig(tmp_path, GAP.format(5), VARIABLES) | {"require": formula, "target": formula}
    frame = harness.evaluate(table, **options)
    assert f"2 rows passed {formula} vacuously" in caplog.text
    assert "mode" not in frame and frame["given_mode"].tolist() == ["1", "2"]
