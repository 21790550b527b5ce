"""Results of two versions of a rig are never mixed unawares, and a copy of a project is a project of its own."""

import shutil
from pathlib import Path

import pytest
from support import at_test, cli, interrupted, stored, write

from hairpin.harness import compare, replay, resume, run
from hairpin.harness.results.record import load_record
from hairpin.scenarios import BackendUnusableError, InputError

SPACE = '[variables]\nx = { min = 0.0, max = 1.0 }\n[requirements]\nclear = { measure = "m", above = 0.0 }'
# What it gives depends on the environment, which no hash of a file can see.
RIG = """
import os, random
from hairpin.scenarios import Backend, Run

class Rig(Backend):
    rng = random.Random(0)

    def run(self, s, seed):
        assert os.environ["SHIFT"] != "down", "no server"
        noise = self.rng.gauss(0, float(os.environ["NOISE"]))
        return Run({"m": s["x"] + 1 + float(os.environ["SHIFT"]) + noise, "wall": self.rng.random()}, 60)
"""


@pytest.fixture
def options(monkeypatch):
    monkeypatch.setenv("SHIFT", "0")
    monkeypatch.setenv("NOISE", "0")
    write(Path("rig.py"), RIG)
    return {
        "backend": "python:rig.py:Rig",
        "space": write(Path("s.toml"), SPACE),
        "tests": 8,
        "report": False,
    }


def stop(monkeypatch, options, out="out"):
    with interrupted(monkeypatch, at_test(5)):
        run("random", out=out, **options)


@pytest.mark.parametrize(("noise", "shift"), [("0", "-0.001"), ("0", "-5"), ("0.1", "-5")])
def test_a_change_that_no_file_shows_is_noticed(monkeypatch, options, noise, shift):
    monkeypatch.setenv("NOISE", noise)
    stop(monkeypatch, options)
    monkeypatch.setenv("SHIFT", shift)
    with pytest.raises(InputError, match=r"has changed.*m = 1\.\d+ now gives.*--accept-changes"):
        resume("out", report=False)
    assert len(load_record("out").tests) == 4
    shutil.copytree("out", "accepted")
    assert resume("accepted", accept_changes=True, report=False).record.edits == [
        {"files": ["python:rig.py:Rig"], "after_tests": 4}
    ]
    monkeypatch.setenv("SHIFT", "0")
    restored = resume("out", report=False)
    assert (len(restored.tests), restored.gate.is_green, restored.record.edits) == (8, True, [])


def test_a_noisy_rig_is_not_taken_for_a_changed_one(monkeypatch, options):
    monkeypatch.setenv("NOISE", "0.1")
    for number in range(15):
        stop(monkeypatch, options, f"out{number}")
        assert len(resume(f"out{number}", report=False).tests) == 8


def test_a_slow_rig_pays_one_run_for_the_check(monkeypatch, options):
    monkeypatch.setattr("hairpin.harness.engine.changes._RECHECK_S", 0)
    stop(monkeypatch, options)
    resume("out", report=False)
    assert stored("out", "SELECT COUNT(*) FROM asks WHERE role = 'recheck'") == [(1,)]


def test_a_rig_that_is_down_spoils_no_test_of_the_session(monkeypatch, options):
    stop(monkeypatch, options)
    monkeypatch.setenv("SHIFT", "down")
    with pytest.raises(BackendUnusableError, match="no server"):
        resume("out", report=False)
    monkeypatch.setenv("SHIFT", "0")
    assert resume("out", report=False).gate.is_green


def test_a_comparison_is_not_added_to_on_another_version(monkeypatch, options):
    compare("random", 1, out="out", **options)
    monkeypatch.setenv("SHIFT", "1")
    with pytest.raises(InputError, match="has changed"):
        compare("art", out="out", report=False)
    assert resume("out", accept_changes=True, report=False).generators == ["random"]
    assert compare("art", out="out", report=False).record.edits


def test_a_copied_project_runs_its_own_files_and_moved_results_the_originals(tmp_path, monkeypatch, options):
    (one := tmp_path / "one").mkdir()
    shutil.move("rig.py", one)
    monkeypatch.chdir(one)
    run("random", out="results/out", **options | {"space": tmp_path / "s.toml"})
    two = shutil.copytree(one, tmp_path / "two")
    write(two / "rig.py", RIG.replace("+ 1 +", "- 9 +"))
    result = cli("replay", two / "results/out", 1, "--fail-on-violation")
    assert (result.exit_code, str(two / "rig.py") in result.stderr) == (1, True)
    assert replay(shutil.copytree("results/out", tmp_path / "archive" / "old" / "out"), 1).status == "pass"
