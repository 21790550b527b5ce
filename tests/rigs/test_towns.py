"""The routes on the real maps, and the observer against Python 3.6."""

import ast
import cmath
import csv
import math
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ROOT

from hairpin.harness.backends.carla.orders import JUNCTION, ROUTES, order_for, turn_deg

STAGING = ROOT / "harness" / "backends" / "carla" / "in_container"


def test_the_routes_are_the_published_ones(data_dir):
    with (data_dir / "pylot" / "routes.csv").open() as file:
        rows = [[float(cell) if cell else None for cell in row] for row in list(csv.reader(file))[1:]]
    assert len(rows) == len(ROUTES) == 24
    for row in rows:
        route = ROUTES[tuple(row[:3])]
        assert [route.town, *route[2:], *route.goal] == pytest.approx(row[3:], abs=0.006)


@pytest.fixture(scope="module")
def towns(real_towns):
    carla = pytest.importorskip("carla")
    return {name: carla.Map(name, Path(path).read_text()) for name, path in real_towns.items()}


@pytest.mark.extra
def test_every_goal_lies_on_a_lane_and_can_be_reached(towns):
    import carla

    from hairpin.harness.backends.carla.in_container import route as routes

    for (kind, _, task), facts in ROUTES.items():
        town = towns[f"Town0{facts.town}"]
        lane = town.get_waypoint(carla.Location(*facts.goal), False)  # None off the road
        assert math.dist((lane.transform.location.x, lane.transform.location.y), facts.goal[:2]) < 0.6
        goal = routes.goal_waypoint(town, facts.goal)
        start = routes.plan_backwards(goal, turn_deg(kind, task), kind == JUNCTION).waypoints[0]
        forwards = routes.plan(start, goal)
        assert forwards.turn_deg == pytest.approx(turn_deg(kind, task), abs=5)
        assert 50 < forwards.length_m < 125
        assert bool(routes.neighbours(start)) == (facts.adjacent is not None)
        for beside in routes.neighbours(start):  # from there it takes a lane change
            assert routes.plan(beside, goal).suits(turn_deg(kind, task))


@pytest.mark.extra
def test_every_weather_is_a_preset_of_the_wheel(wheel):
    import carla

    names = {order_for({"weather": w, "time_of_day": t}, 0)["weather"] for w in range(7) for t in range(3)}
    assert len(names) == 14
    assert all(isinstance(getattr(carla.WeatherParameters, name), carla.WeatherParameters) for name in names)


def test_each_variable_changes_the_order(plain):
    base = plain(road_type=3, vehicle_in_front=1, vehicle_in_adjacent_lane=1, vehicle_in_opposite_lane=1)
    for name in base.keys() - {"scenario_length"}:  # which has one value
        changed = order_for(base | {name: 0 if base[name] in (1, 3) else 1}, 0)
        assert changed | {"scenario": None} != order_for(base, 0) | {"scenario": None}, name


def test_the_observer_keeps_to_python_3_6():
    check = [sys.executable, "-c", "import vermin; vermin.main()", "-t=3.6-", "--eval-annotations", "-p=1"]
    assert subprocess.run([*check, "--violations", STAGING], capture_output=True, check=False).returncode == 0
    assert subprocess.run(
        [*check, ROOT / "harness" / "budget.py"], capture_output=True, check=False
    ).returncode
    for path in STAGING.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("ascii"), feature_version=(3, 6))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level = getattr(node, "level", 0)
                module = getattr(node, "module", None) or node.names[0].name
                assert level == 1 or (level == 0 and module in {*sys.stdlib_module_names, "carla"}), path.name


@pytest.mark.extra
def test_every_route_has_room_for_its_whole_cast(towns):
    import carla

    from hairpin.harness.backends.carla.in_container.scene import Cast

    for (kind, road, task), facts in ROUTES.items():
        order = order_for({"road_type": kind, "road_ID": road, "driving_task": task}, 0) | {
            "derive_starts": True
        }
        scene = Cast(None, SimpleNamespace(get_map=lambda order=order: towns[order["town"]]), order)
        assert (scene.place("adjacent") is None) == (facts.adjacent is None)
        opposite = scene.place("opposite").transform
        beside = scene.route.place(opposite.location.x, opposite.location.y)
        assert beside.left > 3
        assert math.cos(math.radians(opposite.rotation.yaw) - beside.heading) < -0.9
        spots = scene._pedestrian_spots()
        assert [spot.lane_type for spot in spots] == [carla.LaneType.Sidewalk] * 18


@pytest.mark.extra
def test_no_process_of_a_test_can_start_the_real_traffic_manager(wheel):
    """It only looks at the three calls that would. The wheel's own are compiled."""
    source = """
import carla, inspect
calls = carla.Client.get_trafficmanager, carla.Vehicle.set_autopilot, carla.command.SetAutopilot
assert all(inspect.isfunction(call) and "guard" in call.__code__.co_filename for call in calls)
assert not inspect.isfunction(carla.Client.get_world)
"""
    exec(source, {})
    subprocess.run([sys.executable, "-P", "-c", source], check=True)


@pytest.mark.extra
def test_the_autopilots_rule_keeps_to_every_route(towns, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "stand_in")
    from autopilot import Autopilot

    from hairpin.harness.backends.carla.in_container import route as routes

    def strays_m(town, route, posts):
        pilot = Autopilot(town, route.waypoints[0].transform.location, random.Random(0))
        pilot.follow([post.transform.location for post in posts])
        farthest = 0.0
        for _ in range(int(route.length_m - 8)):
            pilot.advance(1.0)
            at = pilot.waypoint.transform.location
            farthest = max(farthest, abs(route.place(at.x, at.y).left))
        return farthest

    misled = 0
    for (kind, road, task), facts in ROUTES.items():
        town = towns[f"Town0{facts.town}"]
        goal = routes.goal_waypoint(town, facts.goal)
        route = routes.plan_backwards(goal, turn_deg(kind, task), kind == JUNCTION)
        assert not any(waypoint.is_junction for waypoint in route.waypoints[:6])
        assert strays_m(town, route, route.signposts()) < 0.5, (kind, road, task)
        if kind == JUNCTION:
            misled += strays_m(town, route, route.waypoints[3::3]) > 1
            for beside in routes.neighbours(route.waypoints[0]):
                changing = routes.plan(beside, goal)
                assert strays_m(town, changing, changing.signposts()) < 4, (kind, road, task)
    assert misled  # by points within a junction


@pytest.mark.extra
@pytest.mark.parametrize(
    ("stops_m", "red_from_m", "step_m", "aside_m", "backwards", "count"),
    [
        (-2.5, -50, 0.5, 0, False, 0),  # past the trigger box, with its nose at the junction
        (1.0, -50, 0.5, 0, False, 0),  # its tail has not reached the line
        (20, -50, 0.5, 0, False, 1),
        (20, -50, 3.5, 0, False, 1),  # so fast that its tail is never on the line
        (20, 0, 0.5, 0, False, 1),  # its nose passes at amber, and its tail at red
        (20, 4, 0.5, 0, False, 0),
        (20, -50, 0.5, -4, False, 0),  # in the oncoming lane
        (20, -50, 0.5, 0, True, 0),
    ],
)
def test_a_red_light_is_run_by_pylots_rule(towns, stops_m, red_from_m, step_m, aside_m, backwards, count):
    """Distances are those of the ego's middle past the junction's edge. The trigger box lies 5 m before that."""
    import carla

    from hairpin.harness.backends.carla.in_container.lights import Lights

    town = towns["Town01"]
    lane = town.get_waypoint(carla.Location(300, 330.64, 0))
    edge_x = next(w for n in range(1, 900) for w in lane.next(n / 10) if w.is_junction).transform.location.x
    stop = town.get_waypoint(carla.Location(edge_x - 5, 330.64, 0))
    light = SimpleNamespace(
        id=1,
        get_stop_waypoints=lambda: [stop],
        get_transform=lambda: stop.transform,
        trigger_volume=carla.BoundingBox(carla.Location(), carla.Vector3D(1, 1, 1)),
    )
    lights, run = Lights([light], town, 2.45), 0
    for step in [*range(int((stops_m + 19.5) / step_m) + 1)] * 2:  # twice, but one light counts once in a row
        past_m = step * step_m - 19.5
        light.state = "Red" if past_m >= red_from_m else "Yellow"
        at = carla.Location(edge_x + past_m, 330.64 + aside_m, 0)
        run += lights.is_run(carla.Transform(at, carla.Rotation(0, 180 * backwards, 0)))
    assert run == count


def test_boxes_hit_when_they_overlap_deeply_enough():
    """The depth is how far the origin lies within the hull of the differences of their corners."""
    from scipy.spatial import ConvexHull

    from hairpin.harness.backends.carla.in_container.bodies import CONTACT_DEPTH_M, Body

    def body(length, width):
        extent = SimpleNamespace(x=length / 2, y=width / 2, z=0.7)
        box = SimpleNamespace(extent=extent, location=SimpleNamespace(x=0, y=0, z=0.7))
        return Body("any", SimpleNamespace(bounding_box=box, id=1, type_id="vehicle.any", attributes={}))

    def corners(thing, pose):
        turn = cmath.exp(1j * math.radians(pose[2]))
        return [
            complex(*pose[:2]) + turn * complex(x * thing.length, y * thing.width) / 2
            for x in (-1, 1)
            for y in (-1, 1)
        ]

    rng, ego, hits = random.Random(0), body(4.9, 2.12), 0
    for _ in range(300):
        other, own = (
            body(*rng.choice([(4.2, 2.0), (2.0, 0.8), (0.4, 0.4)])),
            [0, 0, rng.uniform(-180, 180), 0, 0],
        )
        its = [rng.uniform(-4, 4), rng.uniform(-4, 4), rng.uniform(-180, 180), 0, 0]
        differences = [a - b for a in corners(ego, own) for b in corners(other, its)]
        depth = -ConvexHull([(d.real, d.imag) for d in differences]).equations[:, 2].max()
        assert ego.hits(own, other, its) == (depth > CONTACT_DEPTH_M)
        assert not ego.hits(own, other, [*its[:4], 6.0])  # on a bridge
        hits += depth > CONTACT_DEPTH_M
    assert 50 < hits < 250
