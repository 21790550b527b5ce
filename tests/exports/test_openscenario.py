import itertools
import math
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenariogeneration
from lxml import etree
from support import ROOT, cli, cli_json, rig, write

from hairpin.harness import evaluate, export, replay, run
from hairpin.scenarios import InputError, load_space

pytestmark = pytest.mark.extra

SCHEMAS = Path(scenariogeneration.__file__).parents[1] / "schemas"
DRIVING = load_space("driving")
ROUTES = [
    {"road_type": kind, "road_ID": road, "driving_task": task}
    for kind, road, task in itertools.product(range(4), range(4), range(3))
    if kind == 3 or task == 0
]
CROWDED = dict.fromkeys(DRIVING.names, 1) | {"scenario_length": 0, "vehicle_target_speed": 40}
CUT_IN = {
    "side": "left",
    "ego_speed_kmh": 108,
    "slower_by_kmh": 36,
    "gap_m": 5,
    "cut_in_after_s": 0.5,
    "lateral_speed_mps": 2.5,
    "friction": 0.4,
    "visibility_m": 200,
}


@cache
def schema(name):
    return etree.XMLSchema(file=SCHEMAS / name)


class Exported:
    """A scenario and its road, both valid."""

    def __init__(self, path):
        self.root = etree.parse(path).getroot()
        self.road_file = Path(path).parent / self.root.find("RoadNetwork/LogicFile").get("filepath")
        schema("OpenSCENARIO_1_2.xsd").assertValid(self.root)
        schema("opendrive_17_core.xsd").assertValid(etree.parse(self.road_file))
        assert self.root.find("FileHeader").get("revMinor") == "2"
        self.facts = {p.get("name"): p.get("value") for p in self.root.find("FileHeader/Properties")}
        self.starts = {
            private.get("entityRef"): numbers(private.find(".//TeleportAction//WorldPosition"), "x", "y", "h")
            for private in self.root.iter("Private")
        }

    def path(self, name):
        """Time, x and y of each vertex."""
        (group,) = self.root.xpath(f"//ManeuverGroup[Actors/EntityRef/@entityRef='{name}']")
        rows = [[*numbers(v, "time"), *numbers(v[0][0], "x", "y")] for v in group.iter("Vertex")]
        return np.array(rows).T

    def lane_at(self, x, y):
        """CARLA's waypoint, or None off the road. Its y axis points the other way."""
        carla = pytest.importorskip("carla")
        if not hasattr(self, "map"):
            self.map = carla.Map("export", self.road_file.read_text())
        return self.map.get_waypoint(carla.Location(x, -y, 0), False, carla.LaneType.Any)


def numbers(element, *names):
    return [float(element.get(name)) for name in names]


def exported_table(rows, space="driving", **measures):
    measure = load_space(space).targets[0].measure
    pd.DataFrame(rows).assign(**{measure: 1.0}, **measures).to_csv("rows.csv", index=False)
    written = export("rows.csv", "out", format="openscenario", space=space)
    return [Exported(f"out/test-{number}.xosc") for number in written["test"]]


def check_against(trace, exported):
    """Everyone starts where the trace has them, on a lane, and moves as in it until something is hit."""
    bystanders = [(mark.x, mark.y) for mark in trace.landmarks if mark.kind == "pedestrian"]
    assert len(exported.starts) == 1 + len(trace.actors) + len(bystanders)
    for number, spot in enumerate(bystanders, start=1):
        assert exported.starts[f"bystander_{number}"][:2] == pytest.approx(spot, abs=1e-3)
        assert str(exported.lane_at(*spot).lane_type) == "Sidewalk"
    untouched = trace.time_s < min(
        (e.time_s for e in trace.events if e.kind == "collision"), default=math.inf
    )
    for track in (trace.ego, *trace.actors):
        name, start = track.name.replace(" ", "_"), (track.x[0], track.y[0], track.heading[0])
        assert exported.starts[name] == pytest.approx(start, abs=1e-3)
        speed = exported.root.find(f".//Private[@entityRef='{name}']//AbsoluteTargetSpeed")
        assert numbers(speed, "value") == pytest.approx([track.speed_mps[0]], abs=1e-3)
        box = exported.root.find(f".//ScenarioObject[@name='{name}']//Dimensions")
        assert numbers(box, "length", "width") == [track.length_m, track.width_m]
        lane = exported.lane_at(*start[:2])
        assert lane is not None
        if track.kind != "pedestrian":
            middle = lane.transform
            assert str(lane.lane_type) == "Driving"
            dx, dy = middle.location.x - start[0], -middle.location.y - start[1]
            assert abs(dy * math.cos(start[2]) - dx * math.sin(start[2])) < 0.02
            assert math.cos(math.radians(middle.rotation.yaw) + start[2]) > 0.999
        if track is not trace.ego:
            times, x, y = exported.path(name)
            missed = np.hypot(
                *(np.interp(trace.time_s, times, own) - its for own, its in ((x, track.x), (y, track.y)))
            )
            assert missed[untouched].max() < 0.02
            assert all(exported.lane_at(*spot) is not None for spot in zip(x[::10], y[::10], strict=True))
    assert not exported.root.xpath("//Story//EntityRef[@entityRef='ego']")


def test_every_route_of_driving():
    rows = [
        CROWDED | route | {"vehicle_in_front_two_wheeled": number % 2, "weather": number % 7}
        for number, route in enumerate(ROUTES)
    ]
    assert len(rows) == 24
    for row, exported in zip(rows, exported_table(rows), strict=True):
        trace = replay(row, out="replays").trace
        check_against(trace, exported)
        (goal,) = (mark for mark in trace.landmarks if mark.kind == "goal")
        for place in ("AcquirePositionAction", "StopTrigger//DistanceCondition"):
            spot = numbers(exported.root.find(f".//{place}//WorldPosition"), "x", "y")
            assert spot == pytest.approx([goal.x, goal.y], abs=1e-3)
        assert exported.lane_at(goal.x, goal.y).lane_id == exported.lane_at(0, 0).lane_id

        (light,) = trace.lights
        (signal,) = exported.map.get_all_landmarks_of_type("1000001")
        line = exported.map.get_waypoint_xodr(1, exported.lane_at(0, 0).lane_id, signal.s).transform.location
        assert (line.x, -line.y) == pytest.approx((light.x, light.y), abs=0.02)
        switches = [
            (float(event.find(".//SimulationTimeCondition").get("value")), action.get("state"))
            for event in exported.root.iter("Event")
            for action in event.iterfind(f".//TrafficSignalStateAction[@name='{signal.id}']")
        ]
        lit = [
            max(s for s in switches if s[0] <= time_s)[1].split(";").index("on") for time_s in trace.time_s
        ]
        assert tuple(("red", "amber", "green")[bulb] for bulb in lit) == light.colours


@pytest.mark.parametrize("space", ["cut-in", "crossing", "lead-braking", "highway"])
def test_a_folder_of_each_continuous_space(space):
    on_highway = {"backend": "highway"} if space == "highway" and pytest.importorskip("highway_env") else {}
    folder = run("random", space=space, tests=2 if on_highway else 5, report=False, **on_highway).out
    written = cli_json("export", folder, format="openscenario", out="out")
    assert written["tests"] == len(list(Path("out").glob("*.xosc"))) > 1
    for number in range(1, written["tests"] + 1):
        exported = Exported(f"out/test-{number}.xosc")
        if on_highway:  # a replay would start a process for each
            from hairpin.harness.backends.highway_scene import trace as trace_of

            row = pd.DataFrame(export(folder, "row.csv", test=number)).to_dict("records")[0]
            trace = trace_of(row, int(exported.facts["seed"]))
        else:
            trace = replay(folder, number).trace
        check_against(trace, exported)
        (limit_s,) = numbers(exported.root.find("Storyboard/StopTrigger//SimulationTimeCondition"), "value")
        assert limit_s >= trace.time_s[-1]
        assert exported.lane_at(trace.ego.x[0] + trace.ego.speed_mps[0] * limit_s, 0) is not None


def test_the_others_go_on_after_the_crash_that_ended_the_test():
    crash = replay(CUT_IN, space="cut-in", out="replays")
    assert crash.status == "violation"
    assert crash.trace.time_s[-1] < 5
    (exported,) = exported_table([CUT_IN], "cut-in")
    times, x, y = exported.path("cutting_in")
    assert times[-1] == 14.5
    assert x == pytest.approx(2.45 + 5 + 5 + 1.85 + 20 * times, abs=0.01)
    assert y == pytest.approx(np.clip(3.5 - 2.5 * (times - 0.5), 0, 3.5), abs=0.01)
    assert numbers(exported.root.find(".//Fog"), "visualRange") == [200]
    assert numbers(exported.root.find(".//RoadCondition"), "frictionScaleFactor") == [0.4]
    assert exported.root.xpath("//StopTrigger//CollisionCondition/ByType/@type") == ["vehicle", "pedestrian"]


def test_on_highway_too_the_others_go_on_after_the_crash():
    pytest.importorskip("highway_env")
    from hairpin.harness.backends.highway_scene import measure

    row = load_space("highway").scenario(load_space("highway").low)
    row |= {"ego_speed_kmh": 130, "lead_slower_kmh": 30, "lead_braking_mps2": 9}
    row |= {"neighbour": "keeps lane", "neighbour_ahead_m": 0}
    assert measure(row, 0)["min_distance_m"] == 0
    times, x, _ = exported_table([row], "highway")[0].path("lead")
    assert times[-1] == 8
    assert x[-1] - x[0] == pytest.approx((100 / 3.6) ** 2 / 18, rel=0.04)


def test_weather_and_time_of_day():
    empty = dict.fromkeys(DRIVING.names, 0) | {"vehicle_target_speed": 20, "road_ID": 2}
    files = exported_table([empty | {"weather": w, "time_of_day": w % 3} for w in range(7)])

    def read(tag, name):
        return [file.root.find(f".//{tag}").get(name) for file in files]

    rain = [*map(float, read("Precipitation", "precipitationIntensity"))]
    assert rain[:4] == [0] * 4
    assert 0 < rain[6] < rain[4] < rain[5]
    assert [wetness != "dry" for wetness in read("RoadCondition", "wetness")] == [False] * 2 + [True] * 5
    noon, sunset, night = map(float, read("Sun", "elevation")[:3])
    assert noon > 1 > sunset > 0 > night
    assert [moment[11:13] for moment in read("TimeOfDay", "dateTime")[:3]] == ["12", "18", "00"]


def test_a_recorded_folder_is_staged_on_the_simulator_and_says_so():
    pd.DataFrame([CROWDED]).to_csv("rows.csv")
    evaluate("rows.csv", "pool.csv")
    folder = run("random", backend="recorded:pool.csv", report=False).out
    Path("pool.csv").unlink()
    result = cli("export", folder, test=1, out="one.xosc")
    assert "those of Hairpin's simulator" in result.stderr
    exported = Exported("one.xosc")
    assert exported.road_file.name == "one.xodr"
    check_against(replay(folder, 1, backend="sim").trace, exported)


def test_a_folder_keeps_its_own_profile_and_runs_none_of_the_users_code(tmp_path):
    profile = (ROOT / "harness" / "simulator" / "pylot.toml").read_text()
    write(
        tmp_path / "far.toml",
        "\n".join("gap_m = 19" if t.startswith("gap_m") else t for t in profile.split("\n")),
    )
    folder = run("random", backend="sim:far.toml", tests=6, report=False).out
    tests = export(folder, "out", format="openscenario").query("vehicle_in_front == 1")
    assert {Exported(f"out/test-{number}.xosc").starts["lead"][0] for number in tests["test"]} == {19}

    options = rig(tmp_path, 'return {"min_distance_m": 0}') | {"space": "cut-in"}
    folder = run("random", tests=1, report=False, **options).out
    (tmp_path / "rig.py").unlink()
    assert len(export(folder, "mine.xosc")) == 1


def test_text_stays_text_and_steers_no_file():
    name = '</script><b> =1+1  a"b,c $x \x1b'
    pd.DataFrame([CUT_IN] * 2).assign(min_distance_m=-1.5, generator=name, test=["../../up", "x"]).to_csv(
        "t.csv"
    )
    export("t.csv", "out", format="openscenario", space="cut-in")
    assert sorted(path.name for path in Path().rglob("*.xosc")) == ["row-1.xosc", "row-2.xosc"]
    facts = Exported("out/row-1.xosc").facts
    assert facts["generator"] == name.replace("\x1b", "\\x1b")
    assert (facts["test"], facts["measures.min_distance_m"]) == ("../../up", "-1.5")


def test_a_row_beyond_the_space_is_staged_as_written_or_left_out(caplog):
    (exported,) = exported_table([CROWDED | {"weather": 9}, CROWDED | {"vehicle_target_speed": 36}])
    assert exported.root.xpath("//Controller//Property[@name='target_speed_mps']/@value") == ["10.0"]
    assert "test 1: weather is 9" in caplog.text
    with pytest.raises(InputError, match="weather is 9"):
        exported_table([CROWDED | {"weather": 9}])


def test_refusals(tmp_path):
    # Two of the scene's names, and even its own name, but also others.
    write(tmp_path / "t.csv", "side,gap_m,cars,road,exit,min_distance_m\nleft,9,0,0,0,1\n")
    with pytest.raises(InputError, match="does not know the road and the actors"):
        export("t.csv", "out", format="openscenario", space=rig(tmp_path)["space"])
    assert not Path("out").exists()
    exported_table([CUT_IN] * 2, "cut-in")
    with pytest.raises(InputError, match="Add --test N, or name a folder"):
        export("rows.csv", "two.xosc", space="cut-in")
    with pytest.raises(InputError, match="is a file"):
        export("rows.csv", "rows.csv", format="openscenario", space="cut-in")
    assert export("rows.csv", "none", format="openscenario", space="cut-in", violations=True).empty
    assert not list(Path("none").iterdir())


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    folder = run("random", space="crossing", tests=1, report=False).out
    monkeypatch.setitem(sys.modules, "scenariogeneration", None)
    with pytest.raises(InputError, match=r"pip install '\.\[export\]'"):
        export(folder, "x.xosc")


def test_scenarios_and_roads_replace_only_their_own():
    first, second = (run("random", space="crossing", tests=2, seed=n, report=False).out for n in (1, 2))
    export(first, "out", format="openscenario", test=2)
    export(first, "out", format="openscenario")
    with pytest.raises(InputError, match="would overwrite out/test-1"):
        export(second, "out", format="openscenario")
    write(Path("town.xodr"), "the user's own map")
    with pytest.raises(InputError, match=r"would overwrite town\.xodr"):
        export(first, "town.xosc", test=1)
    assert not Path("town.xosc").exists()
