"""--python and --crash-is-finding."""

import ast
import os
import subprocess
import sys
import tomllib
import venv

import pytest
from support import CUT_IN, ROOT, cli, rig, write

from hairpin.harness import replay, run
from hairpin.harness.backends.findings import signature_of_exit
from hairpin.harness.jobs.setup import choose_rig, choose_space, finding_crashes
from hairpin.harness.plugins.config import Config
from hairpin.scenarios import InputError

SCENARIO = {"side": "left", "gap_m": 30.0, "cars": 1, "road": 0, "exit": 0}
QUICK = {"retries": 0, "max_errors": 0, "report": False}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An interpreter with nothing installed. HAIRPIN_OLD_PYTHON may name an older one."""
    venv.create(folder := tmp_path_factory.mktemp("bare"), symlinks=True)
    return os.environ.get("HAIRPIN_OLD_PYTHON") or str(folder / "bin" / "python")


def opened(options, python=None, timeout="20s"):
    chosen = finding_crashes(choose_rig(Config.load(None), options["backend"], None, timeout, python=python))
    return chosen.open(choose_space(chosen, options["space"]))


def test_what_runs_there_keeps_to_python_3_8_and_its_library():
    versions = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    guests = {ROOT / name for name, version in versions.items() if version == "py38"}
    check = [sys.executable, "-c", "import vermin; vermin.main()", "-t=3.8-", "-p=1", "--violations"]
    assert subprocess.run([*check, *guests], capture_output=True, check=False).returncode == 0
    assert subprocess.run([*check, ROOT / "harness/budget.py"], capture_output=True, check=False).returncode
    for path in guests:
        for node in ast.parse(path.read_text(), feature_version=(3, 8)).body:
            if isinstance(node, ast.ImportFrom) and node.level:
                assert path.parents[node.level - 1] / f"{node.module.replace('.', '/')}.py" in guests, path


def test_one_worker_in_the_other_interpreter_serves_all_tests_and_the_replay(tmp_path, bare, survivors):
    body = """
    import importlib.util
    bare = not any(map(importlib.util.find_spec, ("numpy", "hairpin", "reaper")))
    return {"min_distance_m": s["gap_m"] - 20, "pid": os.getpid(), "bare": bare, "its_seed": seed}
    """
    results = run("random", tests=12, python=bare, out="out", **QUICK, **rig(tmp_path, body))
    tests = results.tests
    assert (tests["bare"] == 1).all() and tests["pid"].nunique() == 1 and tests["its_seed"].nunique() == 12
    assert results.to_json()["violations"] == (tests["gap_m"] <= 20).sum() > 0
    assert replay("out", 1).to_json()["measures"]["bare"] == 1
    assert replay("out", 1, python=sys.executable).to_json()["measures"]["bare"] == 0
    assert not survivors()


def test_a_driver_drives_alike_in_both_interpreters(tmp_path, bare, survivors):
    driver = """
import random
calls = []

class Driver:
    def __call__(self, seen, memory):
        calls.append(1)
        memory[0] += 1
        assert len(calls) == memory[0]
        near = any(0 < actor.ahead < 15 and abs(actor.lane_offset) < 2 for actor in seen.actors)
        return -6.0 if near else random.random(), 0.05 * seen.path[3][1]
"""
    options = {"space": "cut-in", "driver": f"python:{write(tmp_path / 'own.py', driver)}:Driver", **QUICK}
    here, there = (run("random", tests=4, reference="none", python=p, **options).tests for p in (None, bare))
    assert here["min_distance_m"].nunique() > 1
    assert here["min_distance_m"].tolist() == there["min_distance_m"].tolist()
    assert not survivors()


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_drivers_crash_is_a_finding(tmp_path, bare, elsewhere):
    driver = write(
        tmp_path / "own.py", "class Driver:\n    def __call__(self, seen):\n        return 1 / 0\n"
    )
    options = {"space": "cut-in", "driver": f"python:{driver}:Driver", "python": bare if elsewhere else None}
    results = run("random", tests=2, crash_is_finding=True, **options, **QUICK)
    assert set(results.tests["status"]) == {"violation"}
    assert set(results.modes["signature"]) == {"ZeroDivisionError at own.py:3"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"python": "no/such/python"}, "there is no such interpreter"),
        ({"python": "true"}, "is Python 3.8 or later"),
        ({"python": sys.executable, "backend": "command:true"}, "nothing of command:true would run in it"),
    ],
)
def test_a_wrong_interpreter_is_refused(tmp_path, flags, said):
    with pytest.raises(InputError, match=said):
        run("random", tests=1, **rig(tmp_path) | flags)


@pytest.mark.parametrize(
    ("crash", "signature"),
    [
        ("raise ValueError(s['gap_m'])", "ValueError at rig.py:5"),
        ("import json; json.loads('')", "JSONDecodeError at rig.py:5"),
        ("sys.exit(0)", "SystemExit at rig.py:5"),
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV at rig.py:5"),
        ("os._exit(9)", "exit code 9"),
        ("time.sleep(600)", "hang at rig.py:5"),
        ("while True:\n        sum(range(99))\n        sorted(range(99))", "hang at rig.py:5"),
        ("import no_such_planner", None),
        ("open('no-such-map.xodr')", None),
    ],
)
def test_a_functions_crash_is_a_finding_at_its_own_line(tmp_path, bare, crash, signature, survivors):
    body = f"if seed == 1:\n    {crash}\nreturn {{'min_distance_m': 2.0}}"
    backend = opened(rig(tmp_path, body), bare, "0.3s" if "hang" in str(signature) else "20s")
    crashed, after = backend.run(SCENARIO, 1), backend.run(SCENARIO, 2)
    backend.close()
    assert crashed.error and crashed.signature == signature
    assert backend.space.broken(crashed.measures) == ["stack_survives"] * bool(signature)
    assert (after.error, after.measures) == (None, {"min_distance_m": 2.0, "stack_failed": 0.0})
    assert not survivors()


def test_two_crashes_within_an_installed_planner_are_told_apart(tmp_path):
    (installed := tmp_path / "site-packages").mkdir()
    write(installed / "planner.py", "def plan(seed):\n    assert seed != 1\n    assert seed != 2\n")
    backend = opened(rig(tmp_path, f"sys.path.append({str(installed)!r})\n__import__('planner').plan(seed)"))
    found = [backend.run(SCENARIO, seed).signature for seed in (1, 2)]
    backend.close()
    assert found == [f"AssertionError at rig.py:5 > planner.py:{line}" for line in (2, 3)]


def test_an_answer_that_is_only_a_trace_shows_that_the_stack_survived(tmp_path):
    backend = opened(rig(tmp_path, "return {'trace': {'time_s': [0, 1], 'gap': [2, 1]}}"))
    answered = backend.run_traced(SCENARIO, 0)
    backend.close()
    assert answered.measures == {"stack_failed": 0.0}


def test_only_the_flag_makes_a_crash_a_violation(tmp_path):
    options = rig(tmp_path, "assert s['gap_m'] > 30\nreturn {'min_distance_m': 1}") | QUICK
    plain = run("random", tests=6, **options).to_json()
    found = run("random", tests=6, crash_is_finding=True, out="out", **options).to_json()
    assert plain["violations"] == found["errors"] == 0 < plain["errors"] == found["violations"]
    assert cli("replay", "out", "--violations", "--repeat", 1, "--fail-on-violation").exit_code == 1
    write(tmp_path / "rig.py", "import no_such_planner")
    refused = cli("run", "--crash-is-finding", backend=options["backend"], space=options["space"])
    assert refused.exit_code == 2 and "no_such_planner" in refused.output


@pytest.mark.parametrize(
    ("script", "signature"),
    [
        ("\nraise KeyError('speed')", "KeyError at sim.py:2"),
        ("import ctypes\nctypes.string_at(0)", "SIGSEGV at sim.py:2"),
        ("import time; time.sleep(600)", "hang"),
        ("import no_such_planner", None),
        ("""print('{"status": "error", "error": "no licence"}'); exit(1)""", None),
    ],
)
def test_a_commands_crash_is_a_finding(tmp_path, script, signature):
    command = f"command:{sys.executable} -S {write(tmp_path / 'sim.py', script)}"
    options = {"backend": command, "space": write(tmp_path / "space.toml", CUT_IN)}
    backend = opened(options, timeout="0.3s" if signature == "hang" else "20s")
    crashed = backend.run(SCENARIO, 1)
    assert crashed.error and crashed.signature == signature
    assert bool(backend.space.broken(crashed.measures)) == bool(signature)


@pytest.mark.parametrize(
    ("code", "stderr", "signature"),
    [
        (-6, "sim: src/plan.cpp:88: void plan(): Assertion `n > 0' failed.", "it at plan.cpp:88"),
        (101, "thread 'main' panicked at src/main.rs:4:5:\nindex out of bounds", "it at main.rs:4"),
        (1, "", "it"),
        (127, "sim: error while loading shared libraries: libsumo.so", None),
        (2, "python: can't open file 'sim.py': [Errno 2] No such file or directory", None),
    ],
)
def test_other_languages_last_words(code, stderr, signature):
    assert signature_of_exit("it", code, stderr) == signature
