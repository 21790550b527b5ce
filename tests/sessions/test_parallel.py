import pytest
from support import TIMED, UNTIMED, rig, stored, write

from hairpin.harness import compare, run
from hairpin.scenarios import InputError

# A class runs in the worker's own process, so it can take that down.
FRAGILE = """
import os, signal
from hairpin.scenarios import Backend, Run

class Fragile(Backend):
    def run(self, scenario, seed):
        with open("calls", "a") as calls: print(seed, file=calls)
        tries = open("calls").read().split().count(str(seed))
        if tries <= DEATHS.get(seed, 0): os.kill(os.getpid(), signal.SIGKILL)
        return Run({"min_distance_m": scenario["gap_m"] - 20}, 60)
"""


@pytest.mark.parametrize("ending", [UNTIMED, TIMED])
def test_a_slow_test_holds_up_no_other(tmp_path, ending):
    """The first test does not end until all the others are in the store."""
    body = f"""
import sqlite3
db = sqlite3.connect("out/results.sqlite")
if db.execute("SELECT seed FROM asks WHERE position = 1").fetchone()[0] == seed:
    while db.execute("SELECT COUNT(*) FROM tells").fetchone()[0] < 9: time.sleep(0.01)
{ending}"""
    options = rig(tmp_path, body) | {"timeout": "60s", "retries": 0, "report": False}
    results = run("random", tests=10, workers=2, out="out", **options)
    assert results.sessions[["tests", "errors"]].to_numpy().tolist() == [[10, 0]]
    assert stored(results.out, "SELECT position FROM tells ORDER BY arrival")[-1] == (1,)
    if ending == TIMED:
        assert stored(
            results.out, "SELECT MAX(ended_s) FROM asks JOIN tells USING (position) GROUP BY rig"
        ) == [
            (60,),
            (540,),
        ]


def test_a_lost_workers_test_runs_again_once(tmp_path, caplog):
    options = rig(tmp_path) | {"backend": "python:fragile.py:Fragile", "tests": 4, "report": False}
    write(tmp_path / "fragile.py", f"DEATHS = {{}}{FRAGILE}")
    unbroken = compare("random", 2, workers=1, **options)
    seeds = [int(seed) for seed in unbroken.record.details["seed"]]
    write(tmp_path / "fragile.py", f"DEATHS = { ({seeds[1]: 1, seeds[6]: 9}) }{FRAGILE}")
    calls = write(tmp_path / "calls", "")
    tests = compare("random", 2, workers=2, **options).tests
    assert sorted(map(int, calls.read_text().split())) == sorted([*seeds, seeds[1], seeds[6]])
    assert tests.drop(6).equals(unbroken.tests.drop(6))
    assert tests["status"][6] == "error"
    assert "was killed by SIGKILL" in caplog.text


def test_tests_that_are_running_are_stored_although_the_generator_fails(tmp_path):
    generator = """
from hairpin.scenarios import Generator

class Brittle(Generator):
    def ask(self, n):
        return [self.space.random_scenario(self.rng) for _ in range(n)]

    def tell(self, outcome):
        open("failed", "w")
        raise ValueError
"""
    write(tmp_path / "brittle.py", generator)
    body = f"""
try: os.mkdir("first")
except OSError:
    while not os.path.exists("failed"): time.sleep(0.01)
    time.sleep(0.1)
{UNTIMED}"""
    with pytest.raises(InputError, match="ValueError"):
        run("python:brittle.py:Brittle", tests=9, workers=2, out="out", **rig(tmp_path, body))
    assert stored(tmp_path / "out", "SELECT COUNT(*) FROM tells WHERE error IS NULL") == [(2,)]
