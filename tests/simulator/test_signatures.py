"""Each backend says what was hit first, where it knows."""

import shlex
import sys
from contextlib import closing

import pytest

from hairpin.harness.backends.carla.result import signature_of
from hairpin.harness.backends.command import CommandBackend
from hairpin.harness.backends.function import FunctionBackend
from hairpin.scenarios import BackendSetup, load_space


def test_the_signature_is_what_the_trace_shows_first(sim, scenarios):
    backend = sim(crash_swerve_deg=4, pedal_share=0.1)
    batch = scenarios(backend, 60, vehicle_in_front=1, vehicle_target_speed=90)
    stories = set()
    for seed, scenario in enumerate(batch):
        run = backend.run_traced(scenario, seed)
        kinds = {actor.name: actor.kind for actor in run.trace.actors}
        story = [kinds.get(e.other) for e in run.trace.events if e.kind in ("collision", "left_road")]
        expected = {"car": "hit a car", "two_wheeler": "hit a two-wheeler", None: "left the road"}
        assert run.signature == (expected[story[0]] if story else None)
        stories.add((*story[:1], *story[-1:]))
    assert {("car", None), ("two_wheeler", "two_wheeler")} <= stories


def test_a_pedestrian_and_the_roads_edge_have_signatures_of_their_own(sim, driver):
    scenario = {"lead_time_s": 1, "walking_speed_mps": 2}
    assert sim("crossing").run(scenario, 0).signature == "hit a pedestrian"
    assert sim("crossing").run(scenario | {"lead_time_s": 5}, 0).signature is None
    swerves = sim("crossing", driver("def drive(seen):\n    return 0.0, 0.5"), compile_driver=False)
    assert swerves.run(scenario, 0).signature == "left the road"


def test_the_users_own_signature_reaches_the_run(tmp_path):
    rig = tmp_path / "rig.py"
    rig.write_text(
        "import json\n"
        "def answer(scenario):\n    return {'min_distance_m': 0, 'signature': 'Fußgänger'}\n"
        "if __name__ == '__main__':\n    print(json.dumps(answer({})))\n",
        encoding="utf-8",
    )
    uses = {FunctionBackend: f"{rig}:answer", CommandBackend: shlex.join([sys.executable, str(rig)])}
    for kind, argument in uses.items():
        with closing(kind(BackendSetup(load_space("crossing"), argument))) as backend:
            assert backend.run({}, 0).signature == "Fußgänger"


@pytest.mark.parametrize(
    ("events", "to_lead", "expected"),
    [
        ([[1, "lane", None], [2, "red_light", None]], 3, None),
        ([[5, "static", None], [4, "vehicle", "front"]], 1, "hit a two-wheeler"),
        ([[4, "vehicle", "opposite"]], 9, "hit a car"),
        ([[4, "vehicle", None]], 9, "hit a vehicle"),
        ([[4, "traffic", None], [5, "walker", "pedestrian"]], 9, "hit an obstacle"),
        ([], -0.1, "hit a two-wheeler"),
    ],
)
def test_in_a_town(events, to_lead, expected):
    actors = [["hero", "car", 5, 2], ["front", "two_wheeler", 2, 1], ["opposite", "car", 4, 2]]
    assert signature_of({"events": events, "steps": [[0, to_lead, 9, 9, 9]], "actors": actors}) == expected


@pytest.mark.extra
def test_on_the_highway():
    pytest.importorskip("highway_env")
    from hairpin.harness.backends.highway_scene import measure

    assert measure({}, 0)["signature"] is None
    swipe = {
        "lead_gap_m": 80.0,
        "lanes": 2,
        "neighbour": "cuts in",
        "neighbour_ahead_m": 1.0,
        "cuts_in_at_s": 0.5,
    }
    assert measure(swipe, 0)["signature"] == "hit the neighbour"
    assert measure({"lead_gap_m": 5.0, "lead_slower_kmh": 60.0}, 0)["signature"] == "hit the lead"
