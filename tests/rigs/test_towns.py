"""The routes on the real maps, and the observer against Python 3.6."""

import ast
import csv
import math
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


@pytest.mark.extra
def test_every_goal_lies_on_a_lane_and_can_be_reached(wheel, real_towns):
    import carla

    from hairpin.harness.backends.carla.in_container import route as routes

    towns = {name: carla.Map(name, Path(path).read_text()) for name, path in real_towns.items()}
    for (kind, _, task), facts in ROUTES.items():
        town = towns[f"Town0{facts.town}"]
        lane = town.get_waypoint(carla.Location(*facts.goal), False)  # None off the road
        assert math.dist((lane.transform.location.x, lane.transform.location.y), facts.goal[:2]) < 0.6
        goal = routes.goal_waypoint(town, facts.goal)
        start = routes.plan_backwards(goal, turn_deg(kind, task), kind == JUNCTION).waypoints[0]
        forwards = routes.plan(start, goal)
        assert forwards.turn_deg == pytest.approx(turn_deg(kind, task), abs=5)
        assert 50 < forwards.length_m < 110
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
def test_every_route_has_room_for_its_whole_cast(wheel, real_towns):
    import carla

    from hairpin.harness.backends.carla.in_container.scene import Cast

    towns = {name: carla.Map(name, Path(path).read_text()) for name, path in real_towns.items()}
    for (kind, road, task), facts in ROUTES.items():
        order = order_for({"road_type": kind, "road_ID": road, "driving_task": task}, 0)
        scene = Cast(None, SimpleNamespace(get_map=lambda order=order: towns[order["town"]]), order)
        assert (scene._place("adjacent") is None) == (facts.adjacent is None)
        opposite = scene._place("opposite").transform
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
