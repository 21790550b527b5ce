"""One judge and one gate, whatever the command and whatever the rig does."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest
from support import cli, make_space, stored, write

from hairpin.harness import compare, dry_run, evaluate, replay, run
from hairpin.harness.results.gate import Gate
from hairpin.scenarios import BackendUnusableError

SPACE = """
[variables]
x = { min = 0.0, max = 1.0 }
[requirements]
clear = { measure = "m", above = 0.0 }
"""

# What each try does is drawn from its own seed, and written down before it is done.
UNRULY = """
import json, os, random, sys, time

ANSWERS = {
    "passes": {"m": 1, "duration_s": 60},
    "passes untimed": {"m": 1},
    "chatters": {"m": 1, "duration_s": 60},
    "violates": {"m": -1, "duration_s": 60},
    "violates untimed": {"m": -1},
    "violates late": {"m": 0, "duration_s": 1e6},
    "violates absurdly": {"m": -1e308, "duration_s": 1e308},
    "violates and complains": {"m": -1, "status": "error", "error": "the log is cut short"},
    "omits": {"other": 1, "duration_s": 60},
    "gives NaN": {"m": float("nan"), "duration_s": 60},
    "gives text": {"m": "fine", "duration_s": 60},
    "complains": {"m": 1, "duration_s": 60, "status": "error", "error": "no lidar"},
    "passes absurdly": {"m": 1, "duration_s": 1e308},
}

def drive(s, seed):
    tries = open("tries").read().split().count(str(seed))
    does = random.Random(f"{seed} {tries}").choice(json.load(open("habits")))
    print(seed, does.replace(" ", "_"), file=open("tries", "a"), flush=True)
    if does == "raises": raise KeyError("lidar")
    if does == "dies": os._exit(139)
    if does == "hangs": time.sleep(600)
    if does == "chatters": print('{"m": oops', "\\x1b[2J" * 9)
    return ANSWERS[does]

if __name__ == "__main__":
    print(json.dumps(drive(json.load(sys.stdin), int(os.environ["HAIRPIN_SEED"]))))
    print("shutting down")
"""
IN_PROCESS = """
from hairpin.scenarios import Backend, Run
from unruly import drive

class Rig(Backend):
    def run(self, scenario, seed):
        answer = dict(drive(scenario, seed))
        return Run(answer, answer.pop("duration_s", None), answer.pop("error", None))
"""
GOOD = ["passes", "passes untimed", "chatters"]
BAD = ["violates", "violates untimed", "violates late", "violates absurdly", "violates and complains"]
SPOILT = ["raises", "omits", "gives NaN", "gives text", "complains", "passes absurdly"]


@pytest.fixture(autouse=True)
def _no_pages(monkeypatch):
    monkeypatch.setattr("hairpin.harness.jobs.report._write", lambda *_: None)


def in_process(body, space=SPACE):
    """The options for a backend class whose `run` has this body."""
    source = f"from hairpin.scenarios import Backend, Run\nclass Rig(Backend):\n  def run(self, s, seed):\n    {body}"
    return {"backend": f"python:{write(Path('rig.py'), source)}:Rig", "space": write(Path("s.toml"), space)}


def gate_and_truth(seed, backend, spoilt, **options):
    """The exit code, and the one that follows from what the rig says it did."""
    rng = random.Random(seed)
    habits = GOOD * 2 + rng.sample(spoilt, rng.randrange(4)) * 3 + rng.sample(BAD, rng.random() < 0.4)
    write(Path("habits"), json.dumps(habits))
    tries = write(Path("tries"), "")
    options |= {
        "backend": backend,
        "space": write(Path("s.toml"), SPACE),
        "retries": rng.randrange(2),
        "seed": seed,
    }
    rows = write(Path("rows.csv"), "x\n0.1\n0.2\n0.3\n0.4\n")
    command = rng.choice(
        [
            ["run", "--generator=random", "--tests=3", "--prior=1", f"--out=out{seed}"],
            ["compare", "--generators=random", "--repetitions=2", "--tests=2", f"--out=out{seed}"],
            ["evaluate", rows, f"--out=out{seed}.csv"],
        ]
    )
    code = cli(*command, "--fail-on-violation", "--json", max_errors=rng.choice([0, 2]), **options).exit_code
    last_tries = {
        does.replace("_", " ") for does in dict(map(str.split, tries.read_text().splitlines())).values()
    }
    has_violated = any("violates" in line for line in tries.read_text().splitlines())
    return code, 1 if has_violated else 0 if last_tries <= set(GOOD) else 3


def test_the_gate_is_green_only_if_every_test_passed():
    write(Path("unruly.py"), UNRULY)
    write(Path("rig.py"), IN_PROCESS)
    found = [gate_and_truth(seed, "python:rig.py:Rig", SPOILT) for seed in range(40)]
    assert [code for code, _ in found] == [truth for _, truth in found]
    assert {code for code, _ in found} == {0, 1, 3}


@pytest.mark.parametrize("backend", ["python:unruly.py:drive", "command:python3 -S unruly.py"])
def test_so_it_is_for_rigs_that_die_hang_and_print_noise(backend):
    write(Path("unruly.py"), UNRULY)
    spoilt = ["dies", "hangs", "gives NaN", "complains"]
    found = [gate_and_truth(seed, backend, spoilt, timeout="2s") for seed in (1, 2, 3, 4)]
    assert [code for code, _ in found] == [truth for _, truth in found]
    assert len({code for code, _ in found}) > 1


@pytest.mark.parametrize(
    ("statuses", "enforced", "allowed", "code"),
    [
        ("pass pass", True, 0, 0),
        ("pass invalid", True, 0, 0),
        ("violation error", True, 0, 1),
        ("violation error", False, 0, 0),
        ("pass pass pass error", True, 0, 3),
        ("pass pass pass error", True, 0.24, 3),
        ("pass pass pass error", True, 0.25, 0),
        ("error", True, 0.99, 3),
        ("error invalid", False, 0, 3),
        ("", False, 0, 3),
    ],
)
def test_exit_codes(statuses, enforced, allowed, code):
    assert Gate.of(statuses.split()).decide(enforced, allowed)[0] == code


@pytest.mark.parametrize("seed", [0, 4])
def test_a_crash_that_states_no_duration_is_a_violation_whichever_test_comes_first(seed):
    options = in_process('return Run({"m": -1.0}) if s["x"] < 0.3 else Run({"m": s["x"]}, 60)')
    results = run("random", budget="30m", seed=seed, **options)
    tests = results.tests
    assert (results.record.clock, len(tests)) == ("simulated", 30)
    assert (tests["status"][0] == "violation") == (seed == 4)
    assert tests["status"].tolist() == ["violation" if x < 0.3 else "pass" for x in tests["x"]]
    assert set(tests["m"][tests["x"] < 0.3]) == {-1}
    tests[["x"]].to_csv("rows.csv", index=False)
    assert evaluate("rows.csv", **options)["status"].tolist() == tests["status"].tolist()


def test_a_violation_past_the_budget_fails_the_gate_and_is_in_no_count():
    options = in_process('return Run({"m": -1.0}, 9000) if s["x"] < 0.05 else Run({"m": 1.0}, 60)')
    result = cli("run", "--fail-on-violation", "--json", generator="random", out="out", **options)
    content = json.loads(result.stdout)
    assert (result.exit_code, content["violations"]) == (1, 0)
    assert content["late"] == [{"test": content["tests"] + 1, "status": "violation"}]
    assert cli("report", "out", "--fail-on-violation").exit_code == 1
    again = cli("replay", "out", "--violations", "--fail-on-violation", "--json")
    assert (again.exit_code, json.loads(again.stdout)["rechecked"][0]["test"]) == (1, content["tests"] + 1)
    cli("export", "out", out="all.json")
    loaded = cli("report", "all.json", "--fail-on-violation", "--json", space=options["space"])
    assert (loaded.exit_code, json.loads(loaded.stdout)["generators"]["random"]["tests"]) == (
        1,
        [content["tests"]],
    )
    assert replay("out", content["tests"] + 1).status == "violation"


def test_every_try_is_stored_with_its_message():
    body = 'self.n = getattr(self, "n", 0) + 1; return Run({"m": 1}, 5, None if self.n % 3 == 0 else f"try {self.n}")'
    results = run("random", tests=2, **in_process(body))
    assert stored(results.out, "SELECT position, error FROM tries") == [
        (1, "try 1"),
        (1, "try 2"),
        (2, "try 4"),
        (2, "try 5"),
    ]
    assert results.record.details["troubles"].tolist() == [("try 1", "try 2"), ("try 4", "try 5")]
    assert results.tests[["status", "duration_s"]].to_numpy().tolist() == [["pass", 15]] * 2
    assert results.to_json()["retried"] == [1, 2]


def test_an_invalid_scenario_gets_no_verdict_no_retry_and_stops_nothing():
    body = (
        'print(seed, file=open("calls", "a")); return Run(invalid=True) if s["x"] < 0.8 else Run({"m": 1}, 5)'
    )
    results = run("random", tests=30, max_errors=2, **in_process(body))
    assert results.tests["status"].tolist() == ["invalid" if x < 0.8 else "pass" for x in results.tests["x"]]
    assert len(Path("calls").read_text().split()) == 30
    assert results.gate.is_green
    assert results.to_json()["errors"] == 0


def test_a_known_share_of_errors_can_be_accepted():
    options = in_process('return Run({"m": 1}, 5, "no plan" if s["x"] > 0.8 else None)')
    tests = run("random", tests=20, out="out", **options).tests
    share = (tests["x"] > 0.8).mean()
    assert share > 0
    for allowed, code in (("0", 3), (share - 0.01, 3), (share, 0), (f"{share:.0%}", 0), ("5", 2), ("nan", 2)):
        assert cli("report", "out", "--fail-on-violation", allow_errors=allowed).exit_code == code


def test_a_gate_holds_what_the_space_names_for_it_unless_the_user_names_the_targets():
    space = f'target = "clear"\ngate = "arrives"\n{SPACE}arrives = {{ measure = "way", above = 0.9 }}'
    options = in_process('return Run({"m": 1, "way": 0}, 5)', space)
    write(Path("rows.csv"), "x\n0.5\n")
    write(Path("one.json"), '{"x": 0.5}')
    for command in (["run", "--tests=2"], ["evaluate", "rows.csv", "--out=e.csv"], ["replay", "one.json"]):
        assert cli(*command, "--fail-on-violation", **options).exit_code == 1
    assert cli("run", "--fail-on-violation", tests=2, target="clear", **options).exit_code == 0
    assert pd.read_csv("e.csv")["status"].tolist() == ["pass"]


def test_an_unfinished_folder_proves_nothing():
    options = in_process('return Run({"m": 1}, 5, "down" if s["x"] < 0.5 else None)')
    with pytest.raises(BackendUnusableError):
        run("random", tests=50, max_errors=2, out="out", **options)
    result = cli("report", "out", "--fail-on-violation", allow_errors=0.99)
    assert (result.exit_code, "have not all run" in result.stderr) == (3, True)


@pytest.mark.parametrize("answer", ['Run({"m": 1}, 0)', 'Run(error="down")'])
def test_runs_that_take_no_time_cannot_keep_a_session_going_for_ever(answer):
    result = cli("run", generator="random", budget="0.3s", max_errors=0, **in_process(f"return {answer}"))
    assert result.exit_code == 3


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_no_generator_gains_from_a_rig_that_drifts(names):
    """Each run takes longer than the one before, so the sum of a generator's durations shows when it ran."""
    options = in_process('self.n = getattr(self, "n", 0) + 1; return Run({"m": s["x"] - 0.3}, self.n)')
    config = write(Path("c.toml"), "".join(f'[generators.{name}]\nuse = "random"\n' for name in names))
    tests = compare(list(names), 2 * len(names), tests=3, config=config, **options).tests
    assert tests.groupby("generator")["duration_s"].sum().nunique() == 1


def test_a_table_of_recorded_runs_is_not_said_to_take_wall_time():
    pool = write(Path("pool.csv"), "x,gap\n0.1,1\n0.2,-1\n")
    space = make_space({"x": {"min": 0, "max": 1}})
    assert dry_run("compare", "random,art", backend=f"recorded:{pool}", space=space, tests=60)["time"] is None


@pytest.mark.parametrize(
    ("measures", "code"),
    [("", 0), (', "dawdling_s": 0', 0), (', "dawdling_s": 9', 1), (', "dawdling_s": float("nan")', 3)],
)
def test_an_outside_rig_need_not_measure_progress_on_a_built_in_space(measures, code):
    options = in_process(f'return Run({{"min_distance_m": 1{measures}}}, 5)') | {"space": "crossing"}
    assert cli("run", "--fail-on-violation", generator="random", tests=2, **options).exit_code == code
