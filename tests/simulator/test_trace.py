"""Every measure, worked out again from the trace alone, in plain plane geometry."""

import json

import numpy as np
import pytest
from scipy.spatial import KDTree

WANDERER = """
import math

def drive(seen):
    aim = 2.6 * math.sin(0.5 * seen.time + seen.target_speed) + 1.2
    steering = 0.08 * (aim - seen.lane_offset) - 0.7 * seen.heading_error + 0.1 * (seen.path[2, 1] + seen.lane_offset)
    return 1.5 * seen.target_speed - seen.speed, steering
"""
ENCOUNTERS = ["lead-braking", "cut-in", "crossing"]


def corners(track):
    """Frames by corner by (x, y), anticlockwise."""
    along = np.stack([np.cos(track.heading), np.sin(track.heading)], -1)[:, None]
    across = along[..., ::-1] * [-1, 1]
    signs = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2
    middle = np.stack([track.x, track.y], -1)[:, None]
    return middle + signs[:, :1] * track.length_m * along + signs[:, 1:] * track.width_m * across


def separation(first, second):
    """The widest gap along any edge's normal; below zero, how deep the boxes overlap."""
    gaps = []
    for box, other in ((first, second), (second, first)):
        edges = np.roll(box, -1, axis=-2) - box
        normals = edges[..., ::-1] * [1, -1] / np.linalg.norm(edges, axis=-1, keepdims=True)
        beyond = np.einsum("...ek,...eck->...ec", normals, other[..., None, :, :] - box[..., None, :])
        gaps.append(beyond.min(-1).max(-1))
    return np.maximum(*gaps)


def clearance(first, second):
    distances = []
    for box, other in ((first, second), (second, first)):
        edges = (np.roll(box, -1, axis=1) - box)[:, :, None]
        offsets = other[:, None] - box[:, :, None]
        along = np.clip((offsets * edges).sum(-1) / (edges**2).sum(-1), 0, 1)
        distances.append(np.linalg.norm(offsets - along[..., None] * edges, axis=-1).min((1, 2)))
    return np.minimum(*distances)


def between_frames(boxes, parts=10):
    shares = np.linspace(0, 1, parts)[:, None, None, None]
    return boxes[:-1] + shares * np.diff(boxes, axis=0)


def nearest_points(track, x, y):
    """For each frame, the distance to the nearest of the points, and which that is."""
    return KDTree(np.column_stack([x, y])).query(np.column_stack([track.x, track.y]))


def on_route(trace):
    """The ego's nearest point on the reference line: how far along it is, and how far away."""
    along = np.arange(0, sum(segment.length_m for segment in trace.road.segments), 0.02)
    x, y, heading = trace.road.pose(along)
    nearest = nearest_points(trace.ego, x, y)[1]
    dx, dy, heading = trace.ego.x - x[nearest], trace.ego.y - y[nearest], heading[nearest]
    return along[nearest], dy * np.cos(heading) - dx * np.sin(heading)


def touched(trace):
    return any(separation(corners(trace.ego), corners(actor)).min() < 0.2 for actor in trace.actors)


def rig_measures(trace):
    ego, happened = trace.ego, {event.kind for event in trace.events}

    def distances(kind):
        return [np.hypot(ego.x - mark.x, ego.y - mark.y) for mark in trace.landmarks if mark.kind == kind]

    leads = [np.hypot(ego.x - a.x, ego.y - a.y).min() - 3.32 for a in trace.actors if a.name == "lead"]
    (to_goal,), (light,) = np.array(distances("goal")) - 10.8, trace.lights
    along, offset = on_route(trace)
    route = np.arange(0, along.max() + 1000, 0.02)
    x, y, _ = trace.road.pose(route)
    past_line = along + ego.length_m / 2 >= route[np.hypot(x - light.x, y - light.y).argmin()]
    return {
        "max_dist_center_of_the_lane": np.abs(offset).max(),
        "min_dist_with_other_vehicles": 0 if "collision" in happened else min(leads, default=1000),
        "min_dist_with_pedestrians": np.min(distances("pedestrian"), initial=1000) - 1.2,
        "min_dist_static_obstacles": 0 if "left_road" in happened else np.min(distances("sign")),
        "dist_traveled": (to_goal.max() - max(to_goal.min(), 0)) / to_goal.max(),
        "red_light": float(past_line.any() and light.colours[past_line.argmax()] == "red"),
    }


@pytest.mark.parametrize("wanders", [False, True])
def test_the_rigs_measures_follow_from_the_trace(sim, scenarios, driver, wanders):
    backend = sim(driver=driver(WANDERER) if wanders else None, compile_driver=False, crash_swerve_deg=0)
    happened = set()
    for seed, scenario in enumerate(scenarios(backend, 50)):
        run = backend.run_traced(scenario, seed)
        assert run.measures == pytest.approx(rig_measures(run.trace), abs=2e-3), scenario
        kinds = {event.kind for event in run.trace.events}
        assert "collision" not in kinds or touched(run.trace)
        assert ("arrived" in kinds) == (run.measures["dist_traveled"] == 1)
        happened |= kinds
    assert happened >= {"collision", "arrived", *(["ran_red_light"] if wanders else [])}


@pytest.mark.parametrize("space", ENCOUNTERS)
@pytest.mark.parametrize("wanders", [False, True])
def test_an_encounters_measures_follow_from_the_trace(sim, scenarios, driver, space, wanders):
    backend = sim(space, driver(WANDERER) if wanders else None, compile_driver=False)
    for seed, scenario in enumerate(scenarios(backend, 12, friction=0.4)):
        run = backend.run_traced(scenario, seed)
        ego, (other,) = run.trace.ego, run.trace.actors
        ours, theirs = corners(ego), corners(other)
        assert run.measures["min_distance_m"] == pytest.approx(clearance(ours, theirs).min(), abs=2e-3)
        assert run.measures["max_lane_offset_m"] == pytest.approx(np.abs(ego.y).max(), abs=1e-4)

        velocity = ego.speed_mps * [np.cos(ego.heading), np.sin(ego.heading)]
        velocity -= [other.speed_mps * (other.kind == "car"), run.trace.signals["other_sideways_mps"]]
        if run.measures["min_distance_m"] == 0:
            assert run.measures["impact_speed_kmh"] / 3.6 == pytest.approx(
                np.hypot(*velocity[:, -1]), abs=0.01
            )
        else:
            ahead = np.arange(0, run.measures["min_ttc_s"] + 0.05, 0.02)  # any later overlap changes nothing
            overlap = separation(ours + ahead[:, None, None, None] * velocity.T[:, None], theirs[None]) <= 0
            soonest = ahead[overlap.any(axis=1)].min(initial=10)
            assert run.measures["min_ttc_s"] <= soonest + 1e-3
            assert run.measures["min_ttc_s"] == pytest.approx(soonest, abs=0.03) or wanders


@pytest.mark.parametrize("space", ["driving", *ENCOUNTERS])
@pytest.mark.parametrize("wanders", [False, True])
def test_no_box_enters_another_at_or_between_steps(sim, scenarios, driver, space, wanders):
    backend = sim(space, driver(WANDERER) if wanders else "pylot", compile_driver=False, crash_swerve_deg=0)
    crowded = {f"vehicle_in_{place}": 1 for place in ("front", "adjacent_lane", "opposite_lane")}
    contacts = 0
    for seed, scenario in enumerate(scenarios(backend, 30, **(crowded if space == "driving" else {}))):
        trace = backend.run_traced(scenario, seed).trace
        hit = {event.other for event in trace.events}
        for actor in trace.actors:
            closest = separation(between_frames(corners(trace.ego)), between_frames(corners(actor))).min()
            assert closest > (-0.2 if actor.name in hit else -0.01), (scenario, seed)
            contacts += actor.name in hit
    assert contacts > 0


def test_a_trace_shows_what_the_driver_saw_and_is_plain_json(sim):
    backend = sim("lead-braking", delay_s=0.5, range_noise=0, range_spread=0)
    scenario = {"ego_speed_kmh": 36, "lead_speed_kmh": 0, "gap_m": 90, "visibility_m": 60}
    trace = backend.run_traced(scenario, 3).trace
    (lead,) = trace.actors
    ahead, believed = lead.x - trace.ego.x, lead.perceived_x - trace.ego.x
    assert np.isnan(believed[5:]).tolist() == (ahead[:-5] >= 60).tolist()
    assert believed[60:] == pytest.approx(ahead[55:-5], abs=1e-3)

    plain = json.loads(json.dumps(trace.to_json(), allow_nan=False))
    assert plain["actors"][0]["perceived_x"][0] is None
    assert plain["ego"]["x"] == pytest.approx(trace.ego.x, abs=1e-4)
    assert {len(series) for series in plain["signals"].values()} == {len(plain["time_s"])}


def test_every_vehicle_stays_on_a_lane_of_the_traced_road(sim, scenarios):
    backend = sim()
    for seed, scenario in enumerate(
        scenarios(backend, 10, vehicle_in_adjacent_lane=1, vehicle_in_opposite_lane=1)
    ):
        trace = backend.run_traced(scenario, seed).trace
        along = np.arange(0, sum(segment.length_m for segment in trace.road.segments), 0.05)
        for actor in trace.actors:
            lane = trace.road.lanes[{"lead": 0, "adjacent": 1, "oncoming": -1}[actor.name]]
            x, y, _ = trace.road.pose(along, lane.offset_m)
            assert nearest_points(actor, x, y)[0].max() < 0.06
            assert lane.oncoming == (actor.name == "oncoming")
