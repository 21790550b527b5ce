"""What every job gets from the one session: the same answers wherever a test runs, a lock, and resume."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli, interrupted, stored, write

from hairpin.harness import evaluate, make_report, replay, resume, run
from hairpin.harness.engine.executors import Order
from hairpin.harness.engine.executors.local import LocalExecutor
from hairpin.harness.engine.executors.messages import Ran, Reply, decode, encode
from hairpin.harness.engine.executors.process import ProcessExecutor
from hairpin.harness.jobs.planning import make_plan
from hairpin.harness.store.log import Told
from hairpin.harness.store.store import Store
from hairpin.scenarios import BackendUnusableError, InputError, Run

SPACE = '[variables]\nx = { min = 0.0, max = 1.0 }\n[requirements]\nclear = { measure = "m", above = 0.0 }'
RIG = """
import os
from hairpin.scenarios import Backend, Run

class Rig(Backend):
    def run(self, s, seed):
        print(seed, file=open("calls", "a"))
        assert not os.path.exists("down"), "no server"
        return Run({"m": s["x"] - 0.35, "luck": seed % 1000}, 60)
"""
ROWS = "Test ID,x,luck,Note\n" + "".join(f"00{n},0.{n},n{n},=row {n}\n" for n in range(1, 8))


@pytest.fixture
def options():
    write(Path("rows.csv"), ROWS)
    return {"backend": f"python:{write(Path('rig.py'), RIG)}:Rig", "space": write(Path("s.toml"), SPACE)}


def calls():
    return Path("calls").read_text().split()


def at_result(position):
    return lambda key, entry: (
        key.role != "recheck" and isinstance(entry, Told) and entry.tells[0].position == position
    )


def test_a_child_process_gives_the_same_runs_and_traces():
    plan = make_plan("run", ["random"], 1, {"space": "crossing"})
    space = plan.load_space()
    scenarios = space.decode(space.sample(np.random.default_rng(0), 4))
    orders = [Order(scenario, seed, traced=seed == 1) for seed, scenario in enumerate(scenarios)]
    with LocalExecutor(lambda _: plan.rig.open(space)) as local, ProcessExecutor(plan, None) as child:
        child.grow(1)
        here, there = local.run(0, orders), child.run(0, orders)
        assert (child.space, child.clock, child.batch_size) == (local.space, local.clock, local.batch_size)
    assert [run.measures for run in there] == [run.measures for run in here]
    assert [run.trace is not None for run in there] == [False, True, False, False]
    assert there[1].trace.to_json(12) == here[1].trace.to_json(12)


def test_a_message_keeps_what_json_lacks():
    run = Run({"far": np.inf, "low": -np.inf}, None, "größe", files={"a.png": b"\x00\xff"}, invalid=True)
    assert decode(encode(Reply(Ran([run]), [])), Reply).content.runs == [run]


@pytest.mark.parametrize("workers", [1, 3])
def test_evaluate_gives_the_users_columns_back_and_keeps_a_store(options, workers):
    evaluate("rows.csv", "e.csv", workers=workers, **options)
    table = pd.read_csv("e.csv", dtype={"Test ID": str})
    assert table["Test ID"].tolist() == [f"00{n}" for n in range(1, 8)]
    assert table["given_luck"].tolist() == [f"n{n}" for n in range(1, 8)]
    assert table["Note"][0] == "'=row 1"
    assert table["status"].tolist() == ["violation"] * 3 + ["pass"] * 4
    assert make_report("e-runs", report=False).tests["luck"].tolist() == table["luck"].tolist()
    assert replay("e-runs", 5).matches


def test_a_stopped_evaluation_resumes_and_no_finished_row_runs_again(options, monkeypatch):
    evaluate("rows.csv", "unbroken.csv", **options)
    seeds = calls()
    with interrupted(monkeypatch, at_result(5)):
        evaluate("rows.csv", "e.csv", **options)
    assert len(pd.read_csv("e.csv")) == 4
    write(Path("rows.csv"), ROWS.replace("0.2", "0.25"))
    with pytest.raises(InputError, match=r"rows\.csv: has changed"):
        resume("e.csv", report=False)
    write(Path("rows.csv"), ROWS)
    resume("e.csv", report=False)
    assert calls()[-3:] == seeds[4:]
    assert stored("e-runs", "SELECT COUNT(*) FROM asks WHERE role = 'test'") == [(7,)]
    assert Path("e.csv").read_text() == Path("unbroken.csv").read_text()
    assert not list(Path().glob("e.old*"))


def test_a_second_evaluation_is_refused_while_the_first_runs_and_keeps_it_afterwards(options):
    evaluate("rows.csv", "e.csv", **options)
    first = Path("e.csv").read_text()
    with Store(Path("e-runs"), writing=True):
        result = cli("evaluate", "rows.csv", out="e.csv", **options)
    assert (result.exit_code, "another Hairpin" in result.stderr, len(calls())) == (2, True, 7)
    evaluate("rows.csv", "e.csv", seed=1, **options)
    assert Path("e.old1.csv").read_text() == first != Path("e.csv").read_text()
    assert (
        make_report("e.old1-runs", report=False).tests["luck"].tolist()
        == pd.read_csv("e.old1.csv")["luck"].tolist()
    )


def test_repeats_of_a_replay_resume_and_stop_at_the_error_limit(options, monkeypatch):
    run("random", tests=1, out="out", report=False, **options)
    with interrupted(monkeypatch, at_result(6)):
        replay("out", 1, repeat=8)
    write(Path("calls"), "")
    runs = replay("out", 1, repeat=8).runs
    assert runs["seed"].nunique() == 8
    assert sorted(calls()) == sorted(map(str, runs["seed"][[0, 5, 6, 7]]))  # the first for its trace
    write(Path("down"), "")
    with pytest.raises(BackendUnusableError, match="3 errors in a row"):
        replay("out", 1, repeat=8, max_errors=3)


@pytest.mark.parametrize(
    ("command", "name"), [(["replay", "out", 1], "test-1.html"), (["explain", "out"], "graph.png")]
)
def test_a_file_in_a_named_folder_is_not_written_over(options, command, name):
    run("random", tests=2, out="out", report=False, **options)
    Path("mine").mkdir()
    mine = write(Path("mine", name), "my own")
    assert cli(*command, out="mine").exit_code == 2
    assert mine.read_text() == "my own"


def test_each_file_of_evaluate_has_its_own_store_and_none_replaces_an_input(options):
    evaluate("rows.csv", "e.csv", **options)
    first = Path("e.csv").read_text()
    evaluate(write(Path("safe.csv"), "x\n0.9\n"), "e.txt", **options)
    Path("e.csv").unlink()
    assert not resume("e.csv", report=False).gate.is_green
    assert Path("e.csv").read_text() == first
    for own in ("s.toml", "rig.py", "rows.csv"):
        with pytest.raises(InputError, match="would overwrite"):
            evaluate("rows.csv", own, **options)
