from importlib.util import find_spec

import numpy as np
import pytest
from support import cli, cli_json, write

from hairpin.harness import replay
from hairpin.scenarios import load_space

pytestmark = [
    pytest.mark.extra,
    pytest.mark.skipif(find_spec("highway_env") is None, reason="needs the extra `highway`"),
]

SPACE = load_space("highway")
CALM = SPACE.scenario(SPACE.low) | {"ego_speed_kmh": 90.0, "lead_gap_m": 80.0}


def test_a_comparison_runs():
    found = cli_json("compare", backend="highway", generators="random,art", repetitions=2, tests=4, out="out")
    assert [found["generators"][name]["tests"] for name in ("random", "art")] == [[4, 4], [4, 4]]


def test_a_cut_in_from_beside_is_a_collision_with_its_trace():
    swipe = CALM | {"neighbour": "cuts in", "neighbour_ahead_m": 1.0, "neighbour_slower_kmh": 0.0}
    result = replay(swipe, backend="highway")
    assert result.status == "violation"
    assert [(event.kind, event.other) for event in result.trace.events] == [("collision", "neighbour")]
    assert (result.trace.ego.y[0], result.trace.actors[1].y[0]) == (0, 4)  # it comes from the left
    assert result.trace.actors[1].heading.min() < -0.05


def test_measures_equal_closed_forms():
    from hairpin.harness.backends.highway_scene import measure, trace

    assert measure(CALM, 0)["min_distance_m"] == pytest.approx(80, abs=0.1)  # the ego is no faster
    alongside = CALM | {"neighbour": "keeps lane", "neighbour_ahead_m": 0.0, "neighbour_slower_kmh": 0.0}
    assert measure(alongside, 0)["min_distance_m"] == pytest.approx(4 - 2)
    lead = trace(CALM | {"lead_braking_mps2": 5.0}, 0).actors[0]
    assert lead.x[-1] - lead.x[0] == pytest.approx(25**2 / (2 * 5), abs=25 * 0.1)


def test_a_seed_settles_the_run_and_only_a_crash_is_zero():
    from hairpin.harness.backends.highway_scene import measure, trace

    for seed, scenario in enumerate(SPACE.decode(SPACE.sample(np.random.default_rng(0), 8))):
        measures = measure(scenario, seed)
        assert measure(scenario, seed) == measures
        assert (measures["min_distance_m"] == 0) == bool(trace(scenario, seed).events)


def test_its_driver_makes_progress_and_one_that_halts_does_not(monkeypatch):
    from hairpin.harness.backends import highway_scene

    batch = SPACE.decode(SPACE.sample(np.random.default_rng(1), 10))
    assert not any("makes_progress" in SPACE.broken(highway_scene.measure(s, 0)) for s in batch)
    monkeypatch.setattr(highway_scene.IDMVehicle, "acceleration", lambda car, **_: -min(6, car.speed / 0.1))
    monkeypatch.setattr(highway_scene.IDMVehicle, "change_lane_policy", lambda _: None)
    # From 25 m/s at 6 m/s², it is below half of that after 2.1 s of the 8.
    assert highway_scene.measure(CALM, 0)["dawdling_s"] == pytest.approx(8 - 12.5 / 6, abs=0.15)
    assert SPACE.broken(highway_scene.measure(CALM, 0)) == ["makes_progress"]


def test_a_space_beyond_its_own_is_refused(tmp_path):
    text = "[variables]\nlanes = { min = 1, max = 9, integer = true }\n"
    text += '[requirements]\nok = { measure = "min_ttc_s", above = 1.0 }'
    result = cli("run", backend="highway", space=write(tmp_path / "wide.toml", text))
    assert result.exit_code == 2
    assert "from 2 to 4" in result.stderr
