"""`--reference` and `replay --violations`, on rigs whose truth is planted."""

from pathlib import Path

import pytest
from scipy.stats import binomtest
from support import at_test, cli, cli_json, interrupted, stored, write

from hairpin.harness import compare, evaluate, replay_violations, resume, run
from hairpin.harness.results.record import load_record

SPACE = '[variables]\nx = { min = 0.0, max = 1.0 }\n[requirements]\nclear = { measure = "m", above = 0.0 }'
# The stack fails below 0.5. Below 0.2 the reference does too, and from 0.4 on it gives no verdict.
RIGS = """
import random
from hairpin.scenarios import Backend, Generator, Run

class Stack(Backend):
    def run(self, s, seed):
        return Run({"m": s["x"] - 0.5}, 60, signature="wall" if s["x"] < 0.1 else None)

class Careful(Backend):
    def run(self, s, seed):
        return Run({"m": s["x"] - 0.2}, 30, "lost" if s["x"] > 0.4 else None)

class Flaky(Backend):
    def run(self, s, seed):
        chance = 1.0 if s["x"] < 0.3 else 0.5 if s["x"] < 0.6 else 0.0
        return Run({"m": -1 if random.Random(seed).random() < chance else 1}, 60)

class Noting(Generator):
    def ask(self, n):
        return [self.space.random_scenario(self.rng) for _ in range(n)]

    def tell(self, outcome):
        print(outcome.scenario["x"], outcome.avoidable, outcome.signature, file=open("told", "a"))
"""


@pytest.fixture
def options():
    write(Path("rigs.py"), RIGS)
    backends = {"backend": "python:rigs.py:Stack", "reference": "python:rigs.py:Careful", "retries": 0}
    return backends | {"space": write(Path("s.toml"), SPACE)}


def truth(x):
    return False if x <= 0.2 else True if x <= 0.4 else None


def test_each_failure_is_held_against_the_reference_and_the_generator_hears_of_it(options):
    record = run("python:rigs.py:Noting", tests=45, report=False, **options).record
    xs = record.tests["x"].tolist()
    assert record.details["avoidable"].tolist() == [*map(truth, xs)]
    assert {*map(truth, xs)} == {True, False, None}
    assert record.details["signature"].notna().tolist() == [x < 0.1 for x in xs]
    assert Path("told").read_text().splitlines() == [
        f"{x} {truth(x)} {'wall' if x < 0.1 else None}" for x in xs
    ]
    assert len(xs) + sum(x <= 0.5 for x in xs) in (45, 46)
    record.tests[["x"]].to_csv("rows.csv", index=False)
    assert evaluate("rows.csv", "e.csv", **options)["avoidable"].tolist() == [*map(truth, xs)]


def test_a_costly_reference_takes_from_the_time_and_is_not_paid_again_on_resume(options, monkeypatch):
    unbroken = run("random", budget="20m", report=False, **options)
    tests = unbroken.tests
    assert 1200 - 90 < 60 * len(tests) + 30 * (tests["status"] == "violation").sum() <= 1200 + 30
    with interrupted(monkeypatch, at_test(9)):
        run("random", budget="20m", out="out", **options)
    resumed = resume("out", report=False)
    assert resumed.record.details[["ended_s", "avoidable"]].equals(
        unbroken.record.details[["ended_s", "avoidable"]]
    )
    assert stored("out", "SELECT COUNT(*) FROM asks WHERE role = 'reference'") == [
        ((tests["status"] == "violation").sum(),)
    ]


def test_workers_hold_failures_against_it_too(options):
    record = compare("random", 2, tests=9, workers=2, report=False, **options).record
    assert record.details["avoidable"].tolist() == [*map(truth, record.tests["x"])]


def test_violations_run_again_until_the_answer_is_clear(options):
    options = {"backend": "python:rigs.py:Flaky", "space": options["space"]}
    xs = (
        run("random", tests=40, out="out", report=False, **options)
        .tests.query("status == 'violation'")
        .set_index("test")["x"]
    )
    first = cli_json("replay", "out", "--violations", repeat=4)["rechecked"]
    assert [(row["test"], row["runs"]) for row in first] == [(test, 4) for test in xs.index]
    found = replay_violations("out", repeat=20).tests.set_index("test")
    assert found[xs < 0.3][["runs", "violations"]].drop_duplicates().to_numpy().tolist() == [[6, 6]]
    flaky = found[xs >= 0.3]
    assert flaky["runs"].median() == 20
    assert flaky["violations"].sum() / flaky["runs"].sum() == pytest.approx(0.5, abs=0.12)
    for row in found.itertuples():
        assert (row.low, row.high) == pytest.approx(binomtest(row.violations, row.runs).proportion_ci())
    assert stored("out", "SELECT COUNT(*) FROM asks WHERE role = 'verification'") == [(found["runs"].sum(),)]
    assert load_record("out").rechecked["runs"].tolist() == found["runs"].tolist()
    assert cli("replay", "out", "--violations", "--fail-on-violation").exit_code == 1
    assert cli("replay", "out", 1, "--violations").exit_code == 2
