import math
import sys

import numpy as np
import pytest
from support import ROOT

from hairpin.scenarios.errors import InputError

EXAMPLE = f"python:{ROOT / 'examples' / 'driver.py'}:drive"

FAULTY = """
import math

def drive(seen, memory):
    if seen.time > 1 and seen.target_speed > 20:
        raise ValueError("too fast")
    if seen.time > 1 and seen.target_speed > 15:
        return math.nan, 0.0
    if 12 < seen.target_speed < 15:
        return memory[1000], 0.0
    return 1 / (seen.target_speed - 10), 0.0
"""


@pytest.mark.parametrize("space", ["driving", "cut-in", "crossing"])
def test_compiled_and_plain_python_give_equal_results(sim, scenarios, space):
    compiled, plain = sim(space, EXAMPLE), sim(space, EXAMPLE, compile_driver=False)
    assert compiled.simulator.own_driver.is_compiled
    assert not plain.simulator.own_driver.is_compiled
    batch = scenarios(plain, 70)
    runs = compiled.run_many(batch, range(70))
    assert runs == plain.run_many(batch, range(70))
    assert not any(run.error for run in runs)
    assert compiled.run_traced(batch[3], 3).trace.to_json() == plain.run_traced(batch[3], 3).trace.to_json()


def test_the_example_drives_well_but_has_failures_to_find(sim, scenarios):
    backend = sim("driving", EXAMPLE, threads=2)
    runs = backend.run_many(scenarios(backend, 4200, vehicle_in_front=0), range(4200))
    assert max(run.measures["max_dist_center_of_the_lane"] for run in runs) < 1.15
    assert np.mean([run.measures["dist_traveled"] == 1 for run in runs]) > 0.5
    backend = sim("cut-in", EXAMPLE)
    runs = backend.run_many(scenarios(backend, 300), range(300))
    assert 0.03 < np.mean([run.measures["min_distance_m"] == 0 for run in runs]) < 0.3


@pytest.mark.parametrize("compile_driver", [True, False])
def test_a_fault_is_an_error_of_that_test_with_the_users_line(sim, driver, compile_driver):
    backend = sim("lead-braking", driver(FAULTY), compile_driver=compile_driver)
    assert backend.simulator.own_driver.is_compiled == compile_driver
    batch = [{"ego_speed_kmh": speed} for speed in (80, 60, 50, 36, 20)]
    raised, nan, outside, divided, fine = backend.run_many(batch, [0] * 5)
    assert raised.error == "the driver raised ValueError: too fast (own.py, line 5)"
    assert nan.error.startswith("the driver returned (nan, 0.0) at 1.1 s")
    assert nan.error.endswith("(own.py, line 7)")
    assert "IndexError" in outside.error
    assert "ZeroDivisionError" in divided.error
    assert divided.error.endswith("(own.py, line 10)")
    assert fine.error is None
    assert fine == backend.run(batch[-1], 0)
    assert backend.run_traced(batch[0], 0) == raised


def test_a_collision_outlasts_the_driver_that_fails_after_it(sim, driver):
    source = "def drive(seen):\n    assert seen.time < 12\n    return 15 - seen.speed / 2, 0.0"
    backend = sim("driving", driver(source), compile_driver=False, crash_swerve_deg=0)
    backend.profile.route_columns["length_m"][:] = 900
    hit, alone = backend.run_many([{"vehicle_in_front": 1}, {}], [0, 0])
    assert hit.error == alone.error == "the driver raised AssertionError (own.py, line 2)"
    assert [backend.space.broken(run.measures) for run in (hit, alone)] == [["no_collision"], []]
    assert "dist_traveled" not in alone.measures  # it was cut short, and did not fail to arrive


def test_a_process_that_a_driver_forks_ends_there(sim, driver):
    source = "import os, sys\ndef drive(seen):\n    if not seen.time:\n        os.wait() if os.fork() else sys.exit()\n"
    assert sim("crossing", driver(source + "    return 0, 0"), compile_driver=False).run({}, 0).error is None


@pytest.mark.parametrize("answer", ["None", "1.0", "'ab'", "(1, 2, 3)", "(1e999, 0)", "{'a': 1, 'b': 2}"])
def test_an_answer_that_is_no_pair_of_numbers_is_an_error(sim, driver, answer):
    backend = sim("crossing", driver(f"def drive(seen):\n    return {answer}\n"), compile_driver=False)
    assert backend.run({}, 0).error.endswith("not a finite acceleration and steering angle (own.py, line 2)")


def test_state_lasts_for_one_run_whatever_holds_it(sim, driver, caplog):
    sources = {
        "array": "def drive(seen, memory):\n    memory[0] += 1\n    return -0.01 * memory[0], 0\n",
        "uncompilable": """
            from fractions import Fraction

            def drive(seen, memory):
                memory[0] += float(Fraction(1))
                return -0.01 * memory[0], 0
            """,
        "instance": """
            class drive:
                def __init__(self):
                    self.calls = []

                def __call__(self, seen):
                    self.calls.append(seen)
                    return -0.01 * len(self.calls), 0
            """,
    }
    scenario = {"ego_speed_kmh": 18, "lead_speed_kmh": 0, "gap_m": 100}
    runs = [
        sim("lead-braking", driver(text, name)).run_many([scenario] * 2, [1, 1])
        for name, text in sources.items()
    ]
    assert runs == [[runs[0][0]] * 2] * 3
    # A jerk of -0.1 m/s³ stops the ego from 5 m/s in 10 s, and in two thirds of 50 m.
    assert runs[0][0].measures["min_distance_m"] == pytest.approx(100 - 50 * 2 / 3, abs=0.3)
    (warning,) = caplog.messages
    assert "uncompilable.py:drive runs as plain Python" in warning


def test_the_observation_is_the_world_as_the_ego_sees_it(sim, driver, monkeypatch):
    monkeypatch.setattr(sys, "observations", observations := [], raising=False)
    source = """
        import sys

        def drive(seen):
            sys.observations.append(seen)
            return 3 - seen.speed / 2, 0.3 * seen.path[2, 1]
        """
    backend = sim("driving", driver(source), delay_s=0, range_noise=0, range_m=300, compile_driver=False)
    scenario = {"road_type": 1, "vehicle_in_opposite_lane": 1, "vehicle_in_opposite_two_wheeled": 1}
    trace = backend.run_traced(scenario, 0).trace
    ego, (other,), (light,) = trace.ego, trace.actors, trace.lights
    assert ego.heading[-1] > 1
    for step, seen in enumerate(observations[: len(trace.time_s) - 1]):
        turn = np.exp(-1j * ego.heading[step])
        assert (seen.time, seen.speed) == pytest.approx((trace.time_s[step], ego.speed_mps[step]))
        assert seen.path[0, 1] == pytest.approx(-seen.lane_offset * math.cos(seen.heading_error), abs=1e-3)
        assert np.linalg.norm(np.diff(seen.path, axis=0), axis=1) == pytest.approx(2, abs=0.01)
        assert seen.light in ("none", light.colours[step])
        for actor in seen.actors:
            offset = (other.x[step] - ego.x[step] + 1j * (other.y[step] - ego.y[step])) * turn
            velocity = other.speed_mps[step] * np.exp(1j * other.heading[step]) * turn
            assert (actor.x + 1j * actor.y, actor.vx + 1j * actor.vy) == pytest.approx(
                (offset, velocity), abs=2e-3
            )
            assert actor.kind == "two_wheeler"
    assert sum(len(seen.actors) for seen in observations) > 50


@pytest.mark.parametrize("source", ["def drive(): ...", "def drive(a, b, c): ...", "class drive: ..."])
def test_a_driver_of_the_wrong_shape_is_refused(sim, driver, source):
    with pytest.raises(InputError, match="a driver is def drive"):
        sim("crossing", driver(source))
