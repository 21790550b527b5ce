import pytest
from support import CUT_IN, TIMED, UNTIMED, cli, cli_json, rig, stored, write

from hairpin.harness import compare, run
from hairpin.harness.budget import parse_duration
from hairpin.scenarios import InputError

SMALL = (
    "[variables]\ngap_m = { values = [10, 30] }\ncars = { min = 0, max = 2, integer = true }\n"
    + CUT_IN[CUT_IN.index("[req") :]
)


@pytest.mark.parametrize(
    ("text", "seconds"), [("120m", 7200), ("1h30m", 5400), ("1.5 hours", 5400), ("90S", 90), ("250ms", 0.25)]
)
def test_lengths_of_time(text, seconds):
    assert parse_duration(text, "--budget") == seconds


@pytest.mark.parametrize("text", ["120", "0m", "-5m", "soon", "", "5m later", "nanm", "1e9m"])
def test_wrong_lengths_of_time(text):
    with pytest.raises(InputError, match="--budget"):
        parse_duration(text, "--budget")


def test_a_test_that_ends_past_the_budget_is_stored_but_not_counted(tmp_path):
    results = run("random", budget="10m30s", out="out", report=False, **rig(tmp_path))
    assert results.tests["test"].tolist() == list(range(1, 11))
    assert results.sessions["elapsed_s"].item() == 600
    assert stored(results.out, "SELECT position, ended_s FROM tells WHERE late") == [(11, 660)]


def test_a_test_that_ends_on_the_budget_counts(tmp_path):
    results = run("random", budget="3s", report=False, **rig(tmp_path, TIMED.replace("60", "0.1")))
    assert len(results.tests) == 30


def test_each_rig_has_the_whole_budget(tmp_path):
    options = rig(tmp_path, TIMED.replace("60", '30 + s["gap_m"]'))
    results = run("art", budget="20m", workers=3, report=False, **options)
    per_rig = stored(
        results.out, "SELECT SUM(duration_s), SUM(late) FROM asks JOIN tells USING (position) GROUP BY rig"
    )
    assert len(per_rig) == 3
    assert all(1200 < seconds < 1290 and late == 1 for seconds, late in per_rig)
    assert run("art", budget="20m", workers=3, report=False, **options).tests.equals(results.tests)


def test_without_stated_durations_the_wall_clock_rules(tmp_path):
    result = cli_json(
        "run", generator="random", budget="1s", out="out", **rig(tmp_path, f"time.sleep(0.1)\n{UNTIMED}")
    )
    assert result["clock"] == "wall"
    assert 1 <= result["tests"] <= 9
    assert 0.1 * result["tests"] <= result["elapsed_s"] <= 1


def test_rigs_on_the_wall_clock_work_at_the_same_time(tmp_path):
    meet = f"""
open(f"here-{{os.getpid()}}", "w")
while sum(name.startswith("here") for name in os.listdir()) < 3: time.sleep(0.01)
{UNTIMED}"""
    results = run("random", tests=9, workers=3, timeout="60s", retries=0, report=False, **rig(tmp_path, meet))
    assert results.sessions[["tests", "errors"]].to_numpy().tolist() == [[9, 0]]


def test_the_time_in_all_is_said_before_a_wall_clock_run(tmp_path):
    options = rig(tmp_path, UNTIMED)
    outline = cli_json("compare", "--dry-run", generators="random,art,rbst", out="out", **options)
    assert "about 120 h in all" in outline["time"]
    assert not (tmp_path / "out").exists()
    assert (
        "wall clock and takes about 0.2 s in all"
        in cli("run", generator="random", budget="0.2s", **options).stderr
    )


def test_an_exhausted_space_ends_the_session_and_the_prior_is_never_run(tmp_path):
    prior = write(tmp_path / "prior.csv", "gap_m,cars,min_distance_m\n10,0,-10\n30,2,8\n")
    results = run("art", tests=50, prior=prior, report=False, **rig(tmp_path, space=SMALL))
    assert sorted(zip(results.tests["gap_m"], results.tests["cars"], strict=True)) == [
        (10, 1),
        (10, 2),
        (30, 0),
        (30, 1),
    ]
    assert results.sessions["violations"].item() == 2
    assert results.record.sessions["ending"].item() == "exhausted"


@pytest.mark.parametrize(("body", "priors"), [(TIMED, 3), (UNTIMED, 1)])
def test_a_random_prior_is_per_repetition_unless_it_costs_wall_time(tmp_path, body, priors):
    results = compare("random,art", 3, tests=4, prior=5, report=False, **rig(tmp_path, body))
    query = "SELECT COUNT(*), COUNT(DISTINCT scenario) FROM asks WHERE role = 'prior'"
    assert stored(results.out, query) == [(5 * priors, 5 * priors)]
    assert len(results.tests) == 24


@pytest.mark.parametrize(
    ("budget", "setting", "expected"),
    [
        ({"budget": "1m"}, "", "True"),
        ({"tests": 1}, "", "False"),
        ({"tests": 1}, "per_second = true", "True"),
    ],
)
def test_short_runs_are_favoured_only_under_a_budget_in_time(tmp_path, budget, setting, expected):
    source = """
from pathlib import Path
from hairpin.scenarios import Generator, Options

class Idle(Generator):
    class Options(Options):
        per_second: bool = True

    def ask(self, n):
        Path("said").write_text(str(self.options.per_second))
        return []
"""
    (tmp_path / "idle.py").write_text(source)
    (tmp_path / "c.toml").write_text(f'[generators.idle]\nuse = "python:idle.py:Idle"\n{setting}')
    run("idle", config="c.toml", report=False, **budget)
    assert (tmp_path / "said").read_text() == expected
