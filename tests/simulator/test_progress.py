"""Every built-in space tells a driver that does its job from one that stands still."""

import numpy as np
import pytest
from support import ROOT, make_space

from hairpin.scenarios import load_space

ENCOUNTERS = ["lead-braking", "cut-in", "crossing"]
LAZY = {"still": "-10.0, 0.0", "crawls": "4 * (1.5 - seen.speed), 0.0", "into the wall": "0.0, 0.5"}


def broken(backend, batch):
    return [backend.space.broken(run.measures) for run in backend.run_many(batch, range(len(batch)))]


@pytest.mark.parametrize("space", ENCOUNTERS)
@pytest.mark.parametrize("name", ["careful", "pylot"])
def test_the_built_in_drivers_make_progress_also_when_they_stop_or_collide(sim, scenarios, space, name):
    backend = sim(space, name)
    assert {tuple(names) for names in broken(backend, scenarios(backend, 5000))} == {(), ("no_collision",)}


@pytest.mark.parametrize("space", ENCOUNTERS)
@pytest.mark.parametrize("manner", LAZY)
def test_a_driver_that_gets_nowhere_fails(sim, scenarios, driver, space, manner):
    backend = sim(space, driver(f"def drive(seen):\n    return {LAZY[manner]}"), compile_driver=False)
    assert np.mean([bool(names) for names in broken(backend, scenarios(backend, 40))]) > 0.75


def test_dawdling_is_the_closed_form(sim, driver):
    """From 20 m/s at 4 m/s² the ego is below half its speed after 2.5 s, of a run of 15 s."""
    backend = sim("lead-braking", driver("def drive(seen):\n    return -4.0, 0.0"), compile_driver=False)
    scenario = {"ego_speed_kmh": 72, "lead_speed_kmh": 0, "gap_m": 900, "brake_after_s": 1}
    assert backend.run(scenario, 0).measures["dawdling_s"] == pytest.approx(12.5, abs=0.21)
    behind_the_lead = backend.run(scenario | {"gap_m": 60}, 0).measures
    assert (behind_the_lead["min_distance_m"], behind_the_lead["dawdling_s"]) == pytest.approx(
        (10, 0), abs=0.05
    )


def test_a_space_that_does_not_name_the_measure_gets_what_the_release_gave(sim):
    space = make_space(
        {"walking_speed_mps": {"values": [1]}}, {"clear": {"measure": "min_distance_m", "above": 0.0}}
    )
    assert list(sim(space).run({}, 0).measures) == list(load_space("crossing").measures[:-1])


def test_on_the_rigs_routes_a_driver_that_waits_at_red_arrives_and_a_lazy_one_does_not(
    sim, scenarios, driver
):
    def arrivals(name, count):
        backend = sim("driving", name, compile_driver=False)
        runs = backend.run_many(scenarios(backend, count), range(count))
        return np.mean([run.measures["dist_traveled"] > 0.95 for run in runs])

    assert load_space("driving").gate == ("arrives",)
    assert arrivals("careful", 5000) == 1
    assert arrivals(f"python:{ROOT / 'examples' / 'driver.py'}:drive", 20) == 1
    assert arrivals(driver("def drive(seen):\n    return -10.0, 0.0"), 10) == 0
    assert (
        arrivals(driver("def drive(seen):\n    return 4 * (0.4 - seen.speed), 0.3 * seen.path[2, 1]"), 10)
        == 0
    )
