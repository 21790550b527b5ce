import json
import os

import pandas as pd
import pytest
from support import ROOT, TIMED, cli, cli_json, make_space, rig, write

from hairpin.harness import evaluate, export, replay, run
from hairpin.harness.engine import campaign
from hairpin.harness.jobs.setup import read_prior
from hairpin.harness.store.store import Store
from hairpin.scenarios import BackendUnusableError, InputError

ROWS = "side,gap_m,cars,road,exit\nleft,10,1,junction,2\nright,50,0,0,0\nright,50,0,0,0\nleft,70,0,0,0\n"
SEEDED = TIMED.replace('"duration_s"', '"seed": seed, "duration_s"')


def test_an_export_loads_again_as_pool_and_as_prior(tmp_path):
    options = rig(tmp_path, f"assert s['cars'] != 2\n{TIMED}")
    first = run("random", tests=30, retries=0, report=False, **options)
    export(first.out, "all.csv")
    table = pd.read_csv("all.csv")
    assert list(table) == [
        "test",
        "side",
        "gap_m",
        "cars",
        "road",
        "exit",
        "min_distance_m",
        "duration_s",
        "status",
        "generator",
        "repetition",
        *("mode", "avoidable", "signature"),
    ]
    assert table["gap_m"].equals(first.tests["gap_m"])

    pooled = run("art", backend="recorded:all.csv", space=options["space"], tests=99, report=False).tests
    judged = table[table["status"] != "error"]
    assert len(judged) < 30
    assert sorted(zip(pooled["gap_m"], pooled["status"], strict=True)) == sorted(
        zip(judged["gap_m"], judged["status"], strict=True)
    )
    for prior in ("all.csv", first.out):
        assert run(
            "art", backend="recorded:all.csv", space=options["space"], prior=prior, report=False
        ).tests.empty


def test_a_plug_in_is_moved_to_the_nearest_row_of_a_pool(tmp_path):
    options = rig(tmp_path)
    evaluate(
        write(
            tmp_path / "rows.csv",
            "side,gap_m,cars,road,exit\n" + "".join(f"left,{gap},0,0,0\n" for gap in (40, 10, 30)),
        ),
        "pool.csv",
        **options,
    )
    source = (
        (ROOT / "examples" / "hill_climb.py")
        .read_text()
        .replace("self._neighbour()", "self.space.scenario(self.space.low)")
    )
    generator = f"python:{write(tmp_path / 'corner.py', source)}:HillClimb"
    results = run(generator, backend="recorded:pool.csv", space=options["space"], report=False)
    assert results.tests["gap_m"].tolist() == [10, 30, 40]


def test_a_json_export_holds_tests_that_replay_takes(tmp_path):
    options = rig(tmp_path, SEEDED)
    export(run("random", tests=3, report=False, **options).out, "all.json")
    tests = json.loads((tmp_path / "all.json").read_text())["tests"]
    assert [test["test"] for test in tests] == [1, 2, 3]
    assert (
        cli_json("replay", write(tmp_path / "one.json", json.dumps(tests[1])), **options)["matches"] is True
    )


def test_evaluate_runs_every_row_with_a_seed_of_its_own(tmp_path):
    result = cli("evaluate", write(tmp_path / "rows.csv", ROWS), out="out.csv", **rig(tmp_path, SEEDED))
    assert "1 row outside the space" in result.stderr
    table = pd.read_csv("out.csv")
    assert table["min_distance_m"].tolist() == [-11, 30, 30, 50]
    assert table["status"].tolist() == ["violation", "pass", "pass", "pass"]
    assert table["road"].tolist() == [1, 0, 0, 0]
    assert table["seed"].nunique() == 4


def test_evaluate_loses_nothing(tmp_path):
    rows, options = write(tmp_path / "rows.csv", ROWS), rig(tmp_path, f"assert s['side'] == 'left'\n{TIMED}")
    write(tmp_path / "out.csv", "earlier results")
    with pytest.raises(BackendUnusableError):
        evaluate(rows, "out.csv", max_errors=2, **options)
    assert pd.read_csv("out.csv")["status"].tolist() == ["violation", "error", "error"]
    assert (tmp_path / "out.old1.csv").read_text() == "earlier results"
    with pytest.raises(InputError, match="would overwrite"):
        evaluate(rows, rows, **options)
    with pytest.raises(InputError, match="line 2: side is 'up'"):
        evaluate(write(rows, ROWS.replace("left", "up")), **options)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_evaluate_writes_its_table_to_a_pipe_once(tmp_path):
    rows = write(tmp_path / "rows.csv", "gap_m\n10\n20\n")
    space = make_space({"gap_m": {"min": 0, "max": 60}}, {"clear": {"measure": "min_m", "above": 0}})
    pool = write(tmp_path / "pool.csv", "gap_m,min_m,duration_s\n10,-1,60\n20,1,60\n")
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        evaluate(rows, "pipe", backend=f"recorded:{pool}", space=space)
        assert [line.rpartition(",")[2] for line in pipe.read().split()] == ["status", "violation", "pass"]


def test_a_prior_is_stored_as_it_was_read(tmp_path, monkeypatch):
    """A new session takes it from memory, and a resumed one from the store."""
    monkeypatch.setattr(campaign, "_PRIOR_ROWS_AT_ONCE", 2)
    space = make_space({"x": {"min": 0, "max": 1}})
    prior = write(tmp_path / "prior.csv", "x,gap,duration_s\n0.1,-1,60\n0.2,,5\n0.3,inf,\n0.1,2,7\n0.5,0,1\n")
    pool = write(tmp_path / "pool.csv", "x,gap,duration_s\n0.1,-1,60\n0.9,1,60\n")
    results = run("random", backend=f"recorded:{pool}", space=space, prior=prior, report=False)
    assert results.tests["x"].tolist() == [0.9]
    with Store(results.out, writing=False) as store:
        stored = store.log(campaign.GIVEN_PRIOR).outcomes()
    assert stored == list(read_prior(prior, space))
    assert [outcome.duration_s for outcome in stored] == [60, 5, None, 7, 1]


def test_export_takes_a_table_that_numbers_its_tests_from_zero(tmp_path):
    table = write(tmp_path / "t.csv", "test,x,gap\n0,0.1,-1\n1,0.2,1\n")
    space = make_space({"x": {"min": 0, "max": 1}})
    assert export(table, "one.csv", test=0, space=space)["x"].tolist() == [0.1]


def test_replay_with_changes_and_repeats(tmp_path):
    folder = run("random", tests=2, report=False, **rig(tmp_path, SEEDED)).out
    same = cli("replay", folder, 2)
    assert "equal the stored ones" in same.stdout
    assert "Running your code: python:" in same.stderr
    changed = cli_json(
        "replay", folder, 2, "--set", "gap_m=21.5", "--set", "Cars=2", "--set", "road=junction", repeat=3
    )
    assert (changed["measures"]["min_distance_m"], changed["status"], changed["matches"]) == (
        -0.5,
        "violation",
        False,
    )
    assert changed["scenario"]["road"] == 1
    assert len({each["seed"] for each in changed["runs"]}) == 3
    other = rig(tmp_path, 'return {"min_distance_m": float("inf")}', name="other")["backend"]
    assert cli_json("replay", folder, 2, backend=other)["measures"]["min_distance_m"] > 1e300


@pytest.mark.parametrize(
    ("test", "changes", "expected"),
    [
        (3, {}, "no finished test 3"),
        (10**30, {}, "no finished test"),
        (None, {}, "which test"),
        (1, {"gap": 9}, "Did you mean 'gap_m'"),
        (1, {"gap_m": "1e3"}, "from 5.0 to 60.0"),
        (1, {"road": 0, "exit": 2}, "no effect"),
    ],
)
def test_a_wrong_replay(tmp_path, test, changes, expected):
    folder = run("random", tests=2, report=False, **rig(tmp_path)).out
    with pytest.raises(InputError, match=expected):
        replay(folder, test, changes=changes)


def test_the_seed_picks_among_a_scenarios_recorded_runs(tmp_path):
    table = write(
        tmp_path / "t.csv",
        "side,gap_m,cars,road,exit,min_distance_m,duration_s\nleft,9,0,0,0,0,5\nleft,9,0,0,0,3,5\n",
    )
    scenario = {"side": "left", "gap_m": 9, "cars": 0, "road": "straight"}
    runs = replay(scenario, backend=f"recorded:{table}", space=rig(tmp_path)["space"], repeat=200).runs
    assert 70 < (runs["status"] == "violation").sum() < 130


def test_a_backend_class_in_a_file(tmp_path):
    source = """from hairpin.scenarios import Backend, Run
class Rig(Backend):
    clock = "simulated"
    def run(self, scenario, seed): return Run({"min_distance_m": scenario["gap_m"] - 20}, 60.0 * scenario["road"])
"""
    options = rig(tmp_path) | {"backend": f"python:{write(tmp_path / 'plug.py', source)}:Rig"}
    tests = run("random", budget="10m", report=False, **options).tests
    assert tests["road"].sum() == 10 < len(tests)
    assert tests["status"].tolist() == ["violation" if gap <= 20 else "pass" for gap in tests["gap_m"]]
