"""The ideal driver and UN Regulation 157's human, against closed forms."""

import numpy as np
import pytest

from hairpin.harness import run

G = 9.81
HUMAN_BRAKING = 0.774 * G
LENGTHS = (4.9 + 3.7) / 2
SCENES = ["driving", "lead-braking", "cut-in", "crossing"]


def collisions(backend, batch):
    return np.array([r.measures["min_distance_m"] == 0 for r in backend.run_many(batch, range(len(batch)))])


def least_safe(backend, scenario, name, values):
    """The value of one variable from which on there is no collision. Below it there is always one."""
    hit = collisions(backend, [scenario | {name: float(value)} for value in values])
    assert hit[0] and not hit[hit.argmin() :].any()
    return values[hit.argmin()]


def human_stop(speed, friction):
    """1.15 s at speed, a steady rise of the braking, and the rest at its full."""
    jerk, braking = HUMAN_BRAKING / 0.6, min(HUMAN_BRAKING, friction * G)
    rise = braking / jerk
    return speed * (1.15 + rise) - jerk * rise**3 / 6 + (speed - braking * rise / 2) ** 2 / (2 * braking)


@pytest.mark.parametrize(("kmh", "friction"), [(50, 1.0), (110, 1.0), (80, 0.35), (130, 0.7)])
def test_the_ideal_driver_needs_its_braking_distance_and_no_more(sim, kmh, friction):
    backend, speed = sim("lead-braking", "ideal"), kmh / 3.6
    needed = speed**2 / (2 * friction * G)
    standing = {"ego_speed_kmh": kmh, "lead_speed_kmh": 0, "friction": friction}
    around = needed + np.arange(-3, 12, 0.05)
    assert least_safe(backend, standing, "gap_m", around) == pytest.approx(needed, abs=0.1)

    # In fog it keeps its speed until it sees the car, which is at most a step after that comes into sight.
    hidden = standing | {"gap_m": needed + 30}
    assert -0.1 < least_safe(backend, hidden, "visibility_m", around) - needed - LENGTHS < 0.1 * speed + 0.1


@pytest.mark.parametrize(("kmh", "friction"), [(30, 1.0), (60, 1.0), (60, 0.6), (130, 1.0)])
@pytest.mark.parametrize("lead_braking", [5.5, 7.5, G])
def test_the_humans_boundary_behind_a_braking_lead_is_the_regulations(sim, kmh, friction, lead_braking):
    speed = kmh / 3.6
    scenario = {"ego_speed_kmh": kmh, "lead_speed_kmh": kmh, "friction": friction}
    scenario |= {"lead_braking_mps2": lead_braking, "brake_after_s": 2}

    # The most that the human ever gains on the lead, from the two decelerations over time.
    time = np.arange(0, 12, 1e-3) + 5e-4
    own = np.clip((time - 1.15) * HUMAN_BRAKING / 0.6, 0, min(HUMAN_BRAKING, friction * G))
    own_speed = np.maximum(speed - np.cumsum(own) * 1e-3, 0)
    assert own_speed.sum() * 1e-3 == pytest.approx(human_stop(speed, friction), abs=0.05)
    lead_speed = np.maximum(speed - min(lead_braking, friction * G) * time, 0)
    needed = np.cumsum(own_speed - lead_speed).max() * 1e-3

    found = least_safe(sim("lead-braking", "r157"), scenario, "gap_m", needed + np.arange(-3, 30, 0.05))
    assert found == pytest.approx(needed, abs=0.3)
    assert found < 2 * speed  # two seconds are enough, whatever the lead does


def test_the_ideal_driver_stops_for_a_pedestrian_or_passes_ahead_of_them(sim):
    backend = sim("crossing", "ideal")
    scenario = {"ego_speed_kmh": 72, "friction": 0.5, "walking_speed_mps": 0.5, "kerb_distance_m": 1.5}
    # It sees the first step a tenth of a second later, and has not slowed for one who only stood there.
    needed = 0.1 + 20 / (2 * 0.5 * G)
    assert least_safe(backend, scenario, "lead_time_s", np.arange(1, 4, 0.01)) == pytest.approx(
        needed, abs=0.02
    )

    too_near = scenario | {"lead_time_s": 1.5, "walking_speed_mps": 2}
    needed = (2.12 + 0.5) / 2 + 2 * (1.5 + (4.9 + 0.5) / 20)
    kerbs = np.arange(4, 8, 0.01)
    assert least_safe(backend, too_near, "kerb_distance_m", kerbs) == pytest.approx(needed, abs=0.03)


@pytest.mark.parametrize("space", SCENES)
@pytest.mark.parametrize("name", ["ideal", "r157"])
def test_they_do_their_job(sim, scenarios, space, name):
    backend = sim(space, name)
    runs = backend.run_many(scenarios(backend, 3000), range(3000))
    broken = {
        r.name for r in backend.space.requirements for x in runs if r.margin(x.measures[r.measure]) <= 0
    }
    assert broken <= (
        set() if space == "driving" else {"no_collision", "keeps_time_margin", "no_hard_impact"}
    )


@pytest.mark.parametrize("space", SCENES[1:])
def test_in_clear_air_the_ideal_driver_passes_wherever_another_does(sim, scenarios, space):
    ideal = sim(space, "ideal")
    batch = scenarios(ideal, 4000, visibility_m=1000)
    unavoidable = collisions(ideal, batch)
    assert unavoidable.any()
    for name in ("pylot", "careful", "r157"):
        assert collisions(sim(space, name), batch)[unavoidable].all()


@pytest.mark.parametrize("name", ["ideal", "r157"])
def test_the_stacks_own_faults_and_luck_do_not_reach_them(sim, name):
    scenario = {"ego_speed_kmh": 70, "lead_speed_kmh": 0, "gap_m": 90, "visibility_m": 55}
    poor = sim("lead-braking", name, delay_s=2, range_noise=0.3, range_spread=0.3, brakes_mps2=2)
    runs = [*poor.run_many([scenario] * 20, range(20)), sim("lead-braking", name).run(scenario, 0)]
    assert all(each.measures == runs[0].measures for each in runs)


def test_the_traffic_has_the_same_luck_under_every_driver(sim):
    def lead_speeds(name, seed):
        return (
            sim("driving", name)
            .run_traced({"vehicle_in_front": 1}, seed)
            .trace.actors[0]
            .speed_mps[:60]
            .tolist()
        )

    assert lead_speeds("ideal", 1) == lead_speeds("careful", 1) != lead_speeds("ideal", 2)


def test_a_search_on_sim_marks_the_failures_that_the_ideal_driver_avoids(sim, tmp_path):
    results = run(backend="sim", space="crossing", generator="random", tests=200, out=tmp_path, report=False)
    failed, ideal = results.tests["status"] == "violation", sim("crossing", "ideal")
    hit = collisions(ideal, results.tests[failed][list(ideal.space.names)].to_dict("records"))
    assert 0 < hit.sum() < len(hit)
    assert results.record.details["avoidable"][failed].tolist() == (~hit).tolist()
