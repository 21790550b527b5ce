"""The ready signals against closed forms and brute force."""

import numpy as np
import pytest
from matplotlib.path import Path
from scipy.spatial.distance import cdist

from hairpin.scenarios import InputError, Trace, Track
from hairpin.scenarios.traces.boxes import gap_between, time_to_touch
from hairpin.scenarios.traces.signals import READY, Signals

TIME = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.2, 60))


def car(name, place, heading=0.0, speed=0.0, size=(4.0, 2.0)):
    place, heading, speed = np.broadcast_arrays(place + 0j, heading, speed)
    return Track(name, "car", *size, place.real, place.imag, heading, speed)


def signals(ego, *others):
    return Signals(Trace(TIME, ego=ego, actors=others))


def outline(track, step):
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 + 1j]) / 2
    edge = np.interp(
        np.linspace(0, 4, 401), range(5), corners.real * track.length_m + 1j * corners.imag * track.width_m
    )
    placed = edge * np.exp(1j * track.heading[step]) + track.x[step] + 1j * track.y[step]
    return np.column_stack([placed.real, placed.imag])


def random_boxes(rng, count):
    return [
        car(
            "",
            rng.uniform(-4, 4, count) + 1j * rng.uniform(-4, 4, count),
            rng.uniform(-7, 7, count),
            size=size,
        )
        for size in ((4.5, 1.8), (7.0, 0.8))
    ]


def test_the_gap_between_turned_boxes_equals_that_of_their_outlines():
    one, other = random_boxes(np.random.default_rng(1), 150)
    gaps = gap_between(one, other)
    assert 30 < (gaps <= 0).sum() < 120
    for step, gap in enumerate(gaps):
        first, second = outline(one, step), outline(other, step)
        overlaps = Path(first).contains_points(second).any() or Path(second).contains_points(first).any()
        assert overlaps == (gap <= 0)
        assert overlaps or gap == pytest.approx(cdist(first, second).min(), abs=0.02)


def test_the_time_to_touch_equals_that_of_stepping_on():
    rng, times = np.random.default_rng(2), np.arange(0, 12, 0.005)
    (one, other), velocity = random_boxes(rng, 80), rng.uniform(1, 4, (80, 2)) * rng.choice([-1, 1], (80, 2))
    found = time_to_touch(one, other, velocity)
    assert min((found == 0).sum(), np.isinf(found).sum(), ((found > 0) & (found < 99)).sum()) > 5
    for step, drift in enumerate(velocity @ (1, 1j)):
        still, moving = (
            car(
                "",
                box.x[step] + 1j * box.y[step] + times * v,
                box.heading[step],
                size=(box.length_m, box.width_m),
            )
            for box, v in ((one, 0), (other, drift))
        )
        assert found[step] == pytest.approx(
            times[gap_between(still, moving) <= 0].min(initial=np.inf), abs=0.006
        )


def test_following_on_a_straight_road_that_runs_any_way():
    way, gap = np.exp(2j), 60 - 5 * TIME
    found = signals(
        car("ego", 20 * TIME * way, 2.0, 20.0),
        car("lead", (64 + 15 * TIME) * way, 2.0),
        car("beside", (10 + 20 * TIME + 80j) * way, 2.0),
        car("behind", (-100 + 20 * TIME) * way, 2.0),
    )
    safe = 20 + 3.5 / 2 + 23.5**2 / 8 - 15**2 / 16
    expected = {
        "distance_m": gap,
        "lead_gap_m": gap,
        "ttc_s": gap / 5,
        "headway_s": gap / 20,
        "lead_speed_mps": 15,
    }
    expected |= {
        "rss_distance_m": safe,
        "rss_margin_m": gap - safe,
        "behind.distance_m": 96,
        "beside.ttc_s": np.inf,
    }
    for name, values in expected.items():
        assert found[name] == pytest.approx(values + 0 * TIME), name


@pytest.mark.parametrize("radius", [250.0, 60.0, 15.0])
def test_in_a_bend_the_lead_is_the_one_in_the_lane(radius):
    def on_lane(name, along, offset=0.0):
        return car(name, (radius + offset) * np.exp(1j * along / radius), along / radius + np.pi / 2, 20.0)

    ahead = radius / 2
    outer = on_lane("outer", 20 * TIME + min(np.sqrt(7 * radius), 0.9 * ahead), 3.5)
    found = signals(on_lane("ego", 20 * TIME), on_lane("lead", 20 * TIME + ahead), outer)
    assert found["lead_gap_m"] == pytest.approx(ahead - 4 + 0 * TIME, abs=0.3)
    assert found["lateral_acceleration_mps2"] == pytest.approx(400 / radius + 0 * TIME)


def test_one_that_the_ego_later_overtakes_is_its_lead_until_then():
    sideways = np.interp(TIME, [1.0, 2.5], [0, 3.5])
    found = signals(car("ego", 20 * TIME + 1j * sideways, 0.0, 20.0), car("slow", 50 + 10 * TIME))
    assert found["lead_gap_m"][TIME < 1] == pytest.approx(46 - 10 * TIME[TIME < 1])
    assert np.isinf(found["lead_gap_m"][TIME > 2.5]).all()


def test_a_crash_between_two_steps_is_seen_but_a_jump_is_none():
    for speed, sideways, least in ((30, 0, 0), (30, 2.5j, np.hypot(11, 0.5)), (3000, 0, 11)):
        ego, other = car("ego", np.array([0.0, speed])), car("other", np.full(2, 15 + sideways))
        assert Signals(Trace([0, 1], ego=ego, actors=(other,)))["distance_m"].min() == pytest.approx(least)


def test_jerk_on_uneven_steps():
    found = signals(car("ego", TIME**3 / 2, 0.0, 1.5 * TIME**2))
    assert found["jerk_mps3"] == pytest.approx(3 + 0 * TIME)
    assert found["acceleration_mps2"][1:] == pytest.approx(1.5 * (TIME[1:] + TIME[:-1]))


def test_who_is_absent_is_far_away_but_an_absent_ego_gives_no_value():
    late = np.where(TIME > 2, 30.0, np.nan)
    found = signals(car("ego", np.where(TIME < 5, 0.0, np.nan)), car("late", late))
    assert np.array_equal(
        found["distance_m"], np.select([TIME <= 2, TIME < 5], [np.inf, 26], np.nan), equal_nan=True
    )
    assert not any(np.isnan(found[name][TIME < 5]).any() for name in READY)
    with pytest.raises(InputError, match="where a trace has actors"):
        Signals(Trace(TIME))["ttc_s"]
