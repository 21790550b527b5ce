"""When `explain` runs the backend to measure effects, and what becomes of those runs."""

import json
import shlex
import shutil

import numpy as np
import pytest
from support import cli, cli_json, rig

from hairpin import harness
from hairpin.causal.explanation import explain_runs
from hairpin.harness.results.further_runs import StoredRuns
from hairpin.harness.results.record import load_record

COUNTED = """
    with open(os.path.join(os.path.dirname(__file__), "calls"), "a") as calls:
        calls.write(".")
    if os.path.exists(os.path.join(os.path.dirname(__file__), "broken")):
        raise OSError(f"cannot read {os.path.dirname(__file__)}/map.bin")
    return {"min_gap": s["gap_m"] - 30, "duration_s": 60}
"""
SPACE = """
[variables]
gap_m = { min = 10.0, max = 50.0 }
fog = { min = 0.0, max = 1.0 }
[requirements]
clear = { measure = "min_gap", above = 0.0 }
"""


@pytest.fixture
def own(tmp_path):
    """Too few tests to tell, on the user's function. Gives its options, and how often it has run since."""
    options = rig(tmp_path, COUNTED, SPACE)
    harness.run("random", tests=8, out=tmp_path / "out", report=False, **options)
    return options, lambda: (tmp_path / "calls").stat().st_size - 8


def offered_command(*arguments, **options):
    (line,) = (line for line in cli(*arguments, **options).stdout.splitlines() if "still open" in line)
    return shlex.split(line.partition(": hairpin ")[2])


@pytest.mark.parametrize(("space", "strongest"), [("crossing", "lead_time_s"), ("lead-braking", "friction")])
def test_the_default_search_and_explanation_agree_with_brute_force(space, strongest, tmp_path):
    before = harness.run(space=space, tests=60, seed=0, out=tmp_path, report=False).record.tests
    found, record = harness.explain(tmp_path, write=False).explanation, load_record(tmp_path)
    assert (found.tests, record.tests.equals(before)) == (60, True)
    assert 0 < found.further_runs <= 500
    simulator = record.plan.rig.open(record.space)

    def failing(column, code):
        points = np.repeat(record.points, 2, axis=0)
        points[:, column] = code
        runs = simulator.run_many(record.space.decode(points), range(len(points)))
        return np.reshape([bool(record.space.broken(run.measures)) for run in runs], (-1, 2)).mean(axis=1)

    held, causes = [], {cause.variable: cause for cause in found.causes}
    for column, variable in enumerate(record.space.variables):
        cause, codes = causes[variable.name], np.linspace(variable.low, variable.high, min(variable.size, 6))
        truth = np.ptp([failing(column, code) for code in codes], axis=0).mean()
        held.append(cause.low <= truth <= cause.high)
        assert cause.high - cause.low < 0.6
        assert cause.finding == "cause" or truth < 0.3
        if cause.has_direction and variable.ordered:
            worst, safest = (float(label.split()[1]) for label in (cause.worst, cause.safest))
            assert failing(column, worst).mean() > failing(column, safest).mean()
    assert sum(held) >= len(held) - 1
    assert (causes[strongest].finding, causes[strongest].has_size) == ("cause", True)

    runs = record.space, record.points, record.margins()
    stored = explain_runs(*runs, modes=found.modes, further=StoredRuns(record))
    assert stored == found


def test_the_users_code_runs_only_when_asked_and_never_twice(own, tmp_path):
    folder, calls = tmp_path / "out", own[1]
    command = offered_command("explain", folder)
    assert calls() == 0
    assert harness.explain(folder, runs=20, write=False).explanation.further_runs == calls() <= 20
    found = cli_json(*command)
    assert 20 < found["further_runs"] == calls() <= int(command[-1])
    assert [cause["variable"] for cause in found["causes"] if cause["finding"] == "cause"] == ["gap_m"]
    assert harness.explain(folder, write=False).to_json()["causes"][0]["low"] == found["causes"][0]["low"]
    assert (found["tests"], found["further_runs"]) == (8, calls())


def test_a_time_budget_is_kept_on_the_backends_clock(own, tmp_path):
    harness.explain(tmp_path / "out", budget="10m", write=False)
    assert 8 <= own[1]() <= 10


def test_a_table_needs_its_backend_named_and_keeps_the_runs_beside_the_pictures(own, tmp_path):
    (options, calls), table = own, tmp_path / "tests.csv"
    harness.export(tmp_path / "out", table)
    given = {"space": options["space"], "out": tmp_path / "why"}
    assert "--backend" in cli("explain", table, runs=30, **given).stderr
    assert harness.explain(table, space=options["space"], write=False).offer.seconds == 60 * 60
    command = offered_command("explain", table, backend=options["backend"], **given)
    assert calls() == 0
    assert cli_json(*command)["further_runs"] == calls() > 0
    assert (
        harness.explain(table, runs=int(command[-1]), out=given["out"], **options).explanation.further_runs
        == calls()
    )


def test_another_version_of_the_backend_is_refused(own, tmp_path):
    other = rig(tmp_path, COUNTED, SPACE, name="other")["backend"]
    assert "Leave out --backend" in cli("explain", tmp_path / "out", runs=30, backend=other).stderr
    rig(tmp_path, COUNTED.replace("30", "5"), SPACE)
    assert "has changed" in cli("explain", tmp_path / "out", runs=30).stderr
    assert own[1]() == 0


def test_a_rig_that_is_down_ends_the_runs_and_its_paths_stay_out_of_the_files(own, tmp_path):
    (tmp_path / "broken").touch()
    found = harness.explain(tmp_path / "out", runs=50, retries=0)
    assert "map.bin" in " ".join(found.notes)
    assert own[1]() <= 6
    failing = int(load_record(tmp_path / "out").tests.query("status == 'violation'")["test"].iloc[0])
    verified = harness.explain(tmp_path / "out", failing, retries=0)
    assert "map.bin" in " ".join(json.loads(verified.files[-1].read_text())["verification"]["notes"])
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in found.files + verified.files)
    (tmp_path / "broken").unlink()
    assert harness.explain(tmp_path / "out", runs=50, write=False).causes["finding"].iloc[0] == "cause"


def test_a_pool_gives_an_even_sample_of_its_other_rows(own, tmp_path):
    options, _ = own
    harness.run("random", tests=80, out=tmp_path / "all", report=False, **options)
    harness.export(tmp_path / "all", tmp_path / "pool.csv")
    shutil.rmtree(folder := tmp_path / "out")
    pool = options | {"backend": f"recorded:{tmp_path / 'pool.csv'}"}
    harness.run("random", tests=8, out=folder, report=False, **pool)
    assert harness.explain(folder, runs=5, write=False).explanation.further_runs == 5
    found = harness.explain(folder, runs=200, write=False).explanation
    assert (found.tests, found.further_runs) == (8, 72)
    assert found.headline().endswith("The cause is gap_m.")
    assert harness.explain(folder, write=False).explanation == found
