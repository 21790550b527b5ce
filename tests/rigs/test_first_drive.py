"""`doctor --drive` names the step at which a fault was planted, and its bug report holds no secret."""

import json
import sys

import pytest
from support import ROOT, cli, write

pytestmark = pytest.mark.extra

STEPS = ["server", "town", "spawn", "first control", "first vehicle seen", "arrival", "log", "recording"]


def diagnosis(*flags, **options):
    result = cli("doctor", "--drive", "--json", *flags, **options)
    found = json.loads(result.stdout)
    assert result.exit_code == (0 if found["healthy"] else 3)
    return found


def test_pylot_passes_every_step(wheel, engine):
    checks = [(check["name"], check["status"]) for check in diagnosis(**engine.options())["checks"]]
    assert checks[:3] == [("engine", "ok"), ("image", "ok"), ("GPU runtime", "ok")]
    assert checks[-8:] == [(step, "ok") for step in STEPS]


def test_an_outside_stack_passes_every_step_on_the_real_town(carla_rig, real_towns):
    carla_rig.serve(towns=real_towns)
    example = f"command:{sys.executable} {ROOT / 'examples' / 'carla_stack.py'}"
    found = diagnosis(driver=example, **carla_rig.options(lockstep=True))
    assert [(check["name"], check["status"]) for check in found["checks"]][-8:] == [(s, "ok") for s in STEPS]


@pytest.mark.parametrize(
    ("plan", "settings", "step", "said"),
    [
        ({"engine": False}, {}, "engine", "does not answer"),
        ({"images": []}, {}, "image", "is not on this machine"),
        ({"gpu": False}, {}, "GPU runtime", "gets no GPU"),
        ({"server": "exits"}, {}, "server", "vulkaninfo"),
        ({"missing_towns": ["Town01"]}, {}, "town", "map not found"),
        ({"spawn_points": {"Town01": [[10.0, 330.64, 0.3, 0.0]]}}, {}, "spawn", "does not match the route"),
        ({"pylot": "dies at the start"}, {}, "first control", "An earlier Pylot"),
        (
            {"pylot": "hangs at the first vehicle"},
            {"stack_stall_s": 2},
            "first vehicle seen",
            "the planner waits",
        ),
        ({}, {"drive_s": 9}, "arrival", "m before the goal"),
        ({"disk": "/no/such/disk"}, {}, "recording", "left no recording"),
    ],
)
def test_the_first_step_that_fails_is_named(wheel, engine, plan, settings, step, said):
    engine.plan(**plan)
    found = diagnosis(**engine.options(**settings))
    (failed,) = (check for check in found["checks"] if check["status"] == "failed")
    assert (found["first_failure"], failed["name"]) == (step, step)
    assert said in failed["found"]


def test_a_bug_report_has_versions_and_logs_but_no_secret(carla_rig, tmp_path, monkeypatch):
    carla_rig.serve()
    monkeypatch.setenv("MAPS_TOKEN", "from-the-environment")
    source = """import os, sys
print("started with", sys.argv[1:], "and", os.environ["MAPS_TOKEN"], "in", os.getcwd() + "/maps/city")
print("licence server https://me:in-a-url@example.invalid/?session=in-a-query")
print('{"api_key": "from-its-own-file"}', "\\nAuthorization: Bearer in-a-header")
print("using ghAb12Cd34Ef56Gh78Ij90Kl12Mn34")
sys.exit("the planner found no map")"""
    driver = f"command:{sys.executable} {write(tmp_path / 'stack.py', source)} --login on-the-command-line"
    result = cli("doctor", "--drive", bug_report="report.txt", driver=driver, **carla_rig.options())
    assert (result.exit_code, "The first step that fails: first control." in result.stdout) == (3, True)
    text = (tmp_path / "report.txt").read_text()
    for wanted in ("carla 0.9.16", "server 0.9.16", "failed   first control", "driver.log", "found no map"):
        assert wanted in text
    for secret in ("from-the-env", "on-the-command", "in-a-", "from-its-own", "ghAb12", str(tmp_path)):
        assert secret not in text

    write(tmp_path / "notes.txt", "mine")
    assert cli("doctor", bug_report="notes.txt").exit_code == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"
