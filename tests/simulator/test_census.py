import numpy as np
import pandas as pd
import pytest
from support import cli, cli_json, write

from hairpin.harness.jobs.census import census, read_census
from hairpin.harness.simulator import census as counting
from hairpin.scenarios.errors import BackendUnusableError, InputError

# An ego that brakes at 4 m/s² from 20 m/s needs 50 m.
BRAKES = "def drive(seen):\n    return -4.0, 0.0\n"
PLANTED = """
name = "lead-braking"
distinct_by = ["gap_m"]

[variables]
ego_speed_kmh = { values = [72] }
lead_speed_kmh = { values = [0] }
gap_m = %s
brake_after_s = { min = 1, max = 3, integer = true }

[requirements]
no_collision = { measure = "min_distance_m", above = 0.0 }
"""


@pytest.fixture
def planted(tmp_path, driver):
    config = write(tmp_path / "config.toml", "[backends.sim]\ncompile_driver = false\n")

    def options(gap, source=BRAKES):
        return {
            "space": write(tmp_path / "space.toml", PLANTED % gap),
            "driver": driver(source),
            "config": config,
        }

    return options


def test_a_finite_space_is_counted_exactly(planted, monkeypatch):
    monkeypatch.setattr(counting, "_SCENARIOS_AT_ONCE", 5)
    found = census(**planted("{ values = [30, 49, 51, 70] }"))
    assert (found.exhaustive, found.scenarios, found.violations, found.distinct) == (True, 12, 6, 2)
    assert found.failures[["cell", "scenarios", "violations"]].to_numpy().tolist() == [
        ["30", 3, 3],
        ["49", 3, 3],
    ]
    assert found.failure_rate == 0.5
    assert found.unseen_chance == 0


def test_a_continuous_space_is_sampled_and_its_true_rate_is_in_the_interval(planted):
    found = census(**planted("{ min = 20.0, max = 120.0 }"), sample=400)
    low, high = found.failure_rate_interval
    assert low < 0.3 < high < low + 0.1
    assert not found.exhaustive
    assert found.failures["cell"].tolist() == ["20 to 40", "40 to 60"]
    assert found.failures["failure_rate"].tolist() == pytest.approx([1, 0.5], abs=0.15)


def test_errors_are_neither_passes_nor_violations(planted):
    fussy = "def drive(seen):\n    assert seen.time or seen.actors[0].x < 70\n    return -4.0, 0.0\n"
    found = census(**planted("{ values = [30, 52, 90] }", fussy))
    assert (found.scenarios, found.errors, found.violations, found.failure_rate) == (9, 3, 3, 0.5)
    with pytest.raises(BackendUnusableError, match=r"AssertionError \(own.py, line 2\)"):
        census(**planted("{ values = [90] }", fussy))


def test_a_space_without_failures_reads_back(planted, tmp_path):
    found = census(**planted("{ values = [70] }"), out=tmp_path / "out")
    assert (found.violations, found.distinct, found.failure_rate) == (0, 0, 0)
    assert read_census(tmp_path / "out").distinct == 0


def test_the_listed_failures_replay_and_read_back(sim, tmp_path):
    printed = cli_json("census", sample=20_000, out=tmp_path / "out")
    assert printed["scenarios"] == 20_000
    assert printed["steps"] > 100 * 20_000
    assert printed["simulation_s"] > 0
    failures, backend = pd.read_csv(tmp_path / "out" / "failures.csv"), sim()
    assert (len(failures), failures["violations"].sum()) == (printed["distinct"], printed["violations"])
    scenarios = failures[list(backend.space.names)].to_dict("records")
    runs = backend.run_many(scenarios, failures["seed"].tolist())
    assert all(backend.space.broken(run.measures) for run in runs)
    assert [run.duration_s for run in runs] == pytest.approx(failures["duration_s"])

    stored = read_census(tmp_path / "out")
    assert np.array_equal(stored.cells, backend.space.cells(backend.space.encode(scenarios)))
    assert stored.failures.equals(census(sample=20_000, workers=1).failures)
    again = cli("census", sample=10, out=tmp_path / "out")
    assert (again.exit_code, "never overwritten" in again.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cudda"}, "Did you mean 'cuda'"),
        ({"sample": 0}, "--sample 0"),
        ({"backend": "recorded:runs.csv"}, "only sim"),
        ({"space": "cutin"}, "Did you mean 'cut-in'"),
    ],
)
def test_wrong_flags_are_refused(options, message):
    result = cli("census", **options)
    assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 99}'])
def test_a_file_that_is_no_census_is_explained(tmp_path, text):
    write(tmp_path / "census.json", text)
    with pytest.raises(InputError, match="is not a census"):
        read_census(tmp_path)
