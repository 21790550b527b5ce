"""The motion against closed forms, and the way that collisions depend on physical parameters."""

import math

import numpy as np
import pytest

from hairpin.harness.simulator.arithmetic import sine_cosine

G = 9.81
FAR_STOPPED_LEAD = {"lead_speed_kmh": 0, "gap_m": 600, "brake_after_s": 5}


def constant(driver, acceleration, steering=0.0):
    return driver(f"def drive(seen):\n    return {acceleration}, {steering}\n")


def collision_rate(backend, scenarios):
    runs = backend.run_many(scenarios, range(len(scenarios)))
    return np.mean([run.measures["min_dist_with_other_vehicles"] <= 0 for run in runs])


@pytest.mark.parametrize(
    ("speed_kmh", "asked", "friction", "achieved"),
    [(50, 4, 1.0, 4), (110, 20, 1.0, 8), (80, 20, 0.4, 0.4 * G), (23, 6.5, 0.9, 6.5)],
)
def test_stopping_distance_is_the_closed_form(sim, driver, speed_kmh, asked, friction, achieved):
    backend = sim("lead-braking", constant(driver, -asked), brakes_mps2=8, compile_driver=False)
    run = backend.run(FAR_STOPPED_LEAD | {"ego_speed_kmh": speed_kmh, "friction": friction}, 0)
    assert 600 - run.measures["min_distance_m"] == pytest.approx(
        (speed_kmh / 3.6) ** 2 / (2 * achieved), abs=0.02
    )


@pytest.mark.parametrize("delay_s", [0.0, 0.25, 0.8, 3.0])
def test_a_delay_adds_its_own_distance_to_the_stop(sim, driver, delay_s):
    brakes_on_sight = driver("def drive(seen):\n    return (-5.0 if seen.actors else 0.0), 0.0\n")
    backend = sim(
        "lead-braking", brakes_on_sight, delay_s=delay_s, range_noise=0, range_spread=0, compile_driver=False
    )
    run = backend.run({"ego_speed_kmh": 54, "lead_speed_kmh": 0, "gap_m": 120, "visibility_m": 100}, 0)
    gap_when_visible = 100 - (4.9 + 3.7) / 2
    expected = gap_when_visible - 15 * delay_s - 15**2 / (2 * 5)
    assert expected - 15 * 0.1 - 0.02 <= run.measures["min_distance_m"] <= expected + 0.02


def test_impact_speed_and_time_to_collision_are_the_closed_forms(sim, driver):
    backend = sim("lead-braking", constant(driver, -2.0), compile_driver=False)
    hit = backend.run({"ego_speed_kmh": 72, "lead_speed_kmh": 0, "gap_m": 50}, 0).measures
    assert hit["impact_speed_kmh"] / 3.6 == pytest.approx(math.sqrt(20**2 - 2 * 2 * 50), abs=0.2)
    assert (hit["min_distance_m"], hit["min_ttc_s"]) == (0, 0)

    # Stopping r short at deceleration b, the least of gap / speed is sqrt(2 r / b).
    missed = backend.run({"ego_speed_kmh": 72, "lead_speed_kmh": 0, "gap_m": 109}, 0).measures
    assert missed["min_ttc_s"] == pytest.approx(math.sqrt(2 * 9 / 2), abs=0.01)
    assert missed["impact_speed_kmh"] == 0


def test_the_lead_brakes_no_harder_than_the_road_allows(sim):
    scenario = {"lead_speed_kmh": 72, "brake_after_s": 1.25, "lead_braking_mps2": 9, "friction": 0.5}
    (lead,) = sim("lead-braking").run_traced(scenario, 0).trace.actors
    assert lead.x[-1] - lead.x[0] == pytest.approx(20 * 1.25 + 20**2 / (2 * 0.5 * G), abs=0.05)


@pytest.mark.parametrize(("speed_kmh", "friction"), [(18, 1.0), (72, 0.3)])
def test_steering_drives_the_bicycles_circle_or_the_tightest_that_grips(sim, driver, speed_kmh, friction):
    backend = sim("lead-braking", constant(driver, 0.0, 0.15), compile_driver=False)
    ego = backend.run_traced(
        FAR_STOPPED_LEAD | {"ego_speed_kmh": speed_kmh, "friction": friction}, 0
    ).trace.ego
    radius = max(2.85 / math.tan(0.15), (speed_kmh / 3.6) ** 2 / (friction * G))
    assert ego.y[-1] > 5
    assert np.hypot(ego.x, ego.y - radius) == pytest.approx(radius, abs=0.01)


def test_a_shunt_keeps_momentum(sim, driver):
    reckless = driver("def drive(seen):\n    return (3.0 if seen.speed < 15 else 0.0), 0.0\n")
    backend = sim("driving", reckless, crash_swerve_deg=0, compile_driver=False)
    trace = backend.run_traced({"vehicle_in_front": 1}, 0).trace
    step = round(next(event.time_s for event in trace.events if event.kind == "collision") / 0.1)
    momentum = 1700 * trace.ego.speed_mps + 1300 * trace.actors[0].speed_mps
    assert trace.ego.speed_mps[step - 1] - trace.ego.speed_mps[step] > 2
    assert momentum[step] == pytest.approx(momentum[step - 1], abs=3000 * 0.5)
    assert trace.ego.speed_mps[step] == trace.actors[0].speed_mps[step]


@pytest.mark.parametrize("gap_m", np.linspace(20, 27, 8))
def test_nothing_is_jumped_over_between_two_steps(sim, driver, gap_m):
    """At 250 km/h a step is 6.9 m, more than the ego and a pedestrian are long."""
    backend = sim("crossing", constant(driver, 0.0), compile_driver=False)
    scenario = {
        "ego_speed_kmh": 250,
        "kerb_distance_m": 0,
        "walking_speed_mps": 0,
        "lead_time_s": gap_m / 69.4,
    }
    run = backend.run_traced(scenario, 0)
    assert run.measures["impact_speed_kmh"] == pytest.approx(250)
    assert run.trace.actors[0].x[-1] - run.trace.ego.x[-1] == pytest.approx((4.9 + 0.5) / 2, abs=1e-3)


@pytest.mark.parametrize(
    ("parameter", "safest_last"),
    [
        ("brakes_mps2", (3, 5, 7, 10)),
        ("delay_s", (1.0, 0.6, 0.3, 0.0)),
        ("two_wheeler_visibility", (0.4, 0.6, 0.9)),
    ],
)
def test_better_equipment_lowers_the_collision_rate(sim, scenarios, parameter, safest_last):
    behind_a_lead = scenarios(sim(), 3000, vehicle_in_front=1)
    rates = [collision_rate(sim(**{parameter: value}), behind_a_lead) for value in safest_last]
    assert (np.diff(rates) < -0.005).all(), rates


def test_collisions_need_a_lead_and_grow_with_speed(sim, scenarios):
    backend = sim()
    assert collision_rate(backend, scenarios(backend, 2000, vehicle_in_front=0)) == 0
    rates = [
        collision_rate(backend, scenarios(backend, 2000, vehicle_in_front=1, vehicle_target_speed=speed))
        for speed in (10, 20, 25, 30, 36, 40, 50)
    ]
    assert (np.diff(rates) > 0).all(), rates


def test_the_careful_driver_keeps_the_rules_that_the_pylot_like_one_breaks(sim, scenarios):
    careful = sim(driver="careful")
    hard = scenarios(careful, 3000, vehicle_in_front=1, vehicle_target_speed=40)
    runs = careful.run_many(hard, range(len(hard)))
    for requirement in careful.space.requirements:
        kept = np.mean([requirement.margin(run.measures[requirement.measure]) > 0 for run in runs])
        assert kept == 1, requirement.name
    assert collision_rate(sim(), hard) > 0.5


def test_the_polynomials_match_sine_and_cosine():
    angles = np.linspace(-math.pi / 2, math.pi / 2, 1001, dtype=np.float32)
    sine, cosine = sine_cosine(angles)
    assert np.abs([sine - np.sin(angles), cosine - np.cos(angles)]).max() < 4e-6
