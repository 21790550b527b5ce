import json
import os
import re
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, cli, cli_json, start, wait_until, write

from hairpin.harness import replay, run
from hairpin.harness.backends.carla.backend import CarlaBackend
from hairpin.scenarios import BackendSetup, load_space

pytestmark = pytest.mark.extra

Y, GOAL_X, START_X = 330.64, 182.2, 122.2
EXAMPLE = f"python:{ROOT / 'examples' / 'driver.py'}:drive"
SIGN = {"type": "traffic.speed_limit.30", "at": [150.0, Y + 3.0, 0.0, 0.0]}
RED = {"type": "traffic.traffic_light", "at": [150.0, Y + 5, 0, -90], "light": {"red": [0, 12], "reach_m": 5}}


def driver(folder, body):
    source = f"import os, time\ndef drive(seen):\n    {body}\n"
    return f"python:{write(folder / 'driver.py', source)}:drive"


def stack(folder, source):
    """A real-time stack, with `drive(throttle)` to call."""
    opening = """import carla, os, sys, time
client = carla.Client("127.0.0.1", int(os.environ["HAIRPIN_CARLA_PORT"]))
client.set_timeout(60)
world = client.get_world()
world.wait_for_tick(60)
(hero,) = (a for a in world.get_actors().filter("vehicle.*") if a.attributes["role_name"] == "hero")
def drive(throttle, metres=0):
    hero.apply_control(carla.VehicleControl(throttle, 0, float(not throttle)))
    while hero.get_location().x < 122 + metres: time.sleep(0.01)
"""
    return f"command:{sys.executable} {write(folder / 'stack.py', opening + source)}"


def spawn_points(**places):
    """The first route's indices are 31 for the hero, 29 for the lead and 35 for the oncoming vehicle."""
    points = [[10.0, Y, 0.3, 0.0]] * 40
    points[35] = [START_X + 40, Y - 4, 0.3, 180.0]
    for index, role in ((31, "hero"), (29, "front")):
        points[index] = places.get(role, points[index])
    return {"Town01": points}


def assert_tidy(rig):
    assert len(rig.calls("destroy")) == len(rig.calls("spawn"))
    assert rig.calls("settings")[-1][0] is False
    assert not any(synchronous for _, synchronous in rig.calls("manager")[-1:])


def test_a_session_on_the_real_towns(carla_rig, real_towns, survivors):
    carla_rig.serve(towns=real_towns)
    results = run("art", tests=3, out="out", report=False, retries=0, **carla_rig.options())
    tests = results.tests
    assert tests["dist_traveled"].tolist() == [1.0] * 3
    assert tests["road_type"].nunique() > 1
    assert ((tests["min_dist_with_other_vehicles"] == 1000) == (tests["vehicle_in_front"] == 0)).all()
    assert ((tests["min_dist_with_pedestrians"] == 998.8) == (tests["pedestrian"] == 0)).all()
    assert (tests["stack_failed"] == 0).all()
    assert_tidy(carla_rig)
    assert not survivors()


def test_a_session_repeats_and_its_recordings_play(carla_rig):
    carla_rig.serve()
    options = carla_rig.options(drive_s=2)
    results = run("random", tests=2, out="out", space=carla_rig.space(), report=False, **options)
    assert results.sessions["errors"].item() == 0
    assert cli_json("replay", "out", 2)["matches"] is True
    assert cli("replay", "out", 1, "--recording").exit_code == 0
    first_recording = carla_rig.calls("recorder")[0][0]
    ((played, followed),) = carla_rig.calls("replay")
    assert played == first_recording
    assert Path(played).parent.parent == carla_rig.folder / "out" / "runs"
    assert f"Create {followed}: vehicle.lincoln" in (carla_rig.folder / played).read_text()


def test_the_scene_and_its_measures_are_as_planted(carla_rig, plain):
    lead = [START_X + 20, Y, 0.3, 0.0]
    carla_rig.serve(
        props=[SIGN],
        spawn_points=spawn_points(hero=[START_X - 10, Y + 0.4, 0.3, 0], front=lead),
        traffic_kmh=60,
    )
    scenario = plain(
        vehicle_in_front=1, vehicle_in_front_two_wheeled=1, vehicle_in_opposite_lane=1, pedestrian=1,
        time_of_day=2, weather=5, presence_of_trees=0,
    )  # fmt: skip
    result = replay(scenario, seed=7, **carla_rig.options())
    assert result.error is None
    assert result.measures == pytest.approx(
        {
            "max_dist_center_of_the_lane": 0,
            "min_dist_with_other_vehicles": 30 - 3.32,  # the lead only gains
            "min_dist_with_pedestrians": np.hypot(4, 0.93) - 1.2,
            "min_dist_static_obstacles": 3,
            "dist_traveled": 1,
            "red_light": 0,
            "stack_failed": 0,
        },
        abs=0.02,
    )
    kinds = [
        (kind.split(".")[0], attributes.get("role_name")) for kind, attributes, *_ in carla_rig.calls("spawn")
    ]
    assert kinds.count(("walker", "pedestrian")) == 18
    assert {attributes.get("is_invincible") for _, attributes, _ in carla_rig.calls("spawn")} == {
        None,
        "false",
    }
    ((weather,),) = carla_rig.calls("weather")
    assert (weather["sun_altitude_angle"], weather["precipitation"]) == (-90, 100)
    assert carla_rig.calls("lamps") == [["HighBeam"]] * 3
    assert carla_rig.calls("layer") == [["Foliage", False], ["Foliage", True]]
    assert [True, 0.05] in carla_rig.calls("settings")

    trace = result.trace
    assert trace.ego.y == pytest.approx(-Y, abs=0.01)
    assert trace.ego.x[[0, -1]] == pytest.approx([START_X - 10, GOAL_X - 10.8], abs=0.45)
    assert trace.ego.speed_mps.max() == pytest.approx(30 / 3.6, abs=0.01)
    assert [(a.name, a.kind) for a in trace.actors] == [("front", "two_wheeler"), ("opposite", "car")]
    assert np.cos(trace.actors[1].heading) == pytest.approx(-1)
    lengths = trace.ego.length_m + trace.actors[0].length_m
    assert trace.signals["gap_m"][0] == pytest.approx(30 - lengths / 2, abs=0.5)  # from bumper to bumper
    assert [(round(lane.offset_m), lane.oncoming) for lane in trace.road.lanes] == [(0, False), (4, True)]
    assert [event.kind for event in trace.events] == ["arrived"]
    assert json.dumps(trace.to_json(), allow_nan=False)


@pytest.mark.parametrize(
    ("places", "said"),
    [
        ({"hero": [150.0, Y - 4, 0.3, 180.0]}, "Spawn point 31 of Town01, for the hero vehicle"),
        (
            {"hero": [START_X - 10, Y, 0.3, 0]},
            "Spawn point 29 of Town01, for the front vehicle",
        ),  # far behind
    ],
)
def test_spawn_points_that_do_not_match_the_route_are_refused(carla_rig, plain, places, said):
    carla_rig.serve(spawn_points=spawn_points(**places))
    result = replay(plain(vehicle_in_front=1), retries=0, **carla_rig.options())
    assert (result.status, result.measures, carla_rig.calls("spawn")) == ("error", {}, [])
    assert said in result.error
    assert 'spawn_points = "derived"' in result.error


def test_derived_starts_and_a_server_with_a_disk_of_its_own(carla_rig, plain, tmp_path, caplog):
    (tmp_path / "disk" / "hairpin-recordings").mkdir(parents=True)
    carla_rig.serve(spawn_points=spawn_points(), disk=str(tmp_path / "disk"))
    result = replay(plain(vehicle_in_adjacent_lane=1), **carla_rig.options(spawn_points="derived", drive_s=1))
    assert result.trace.ego.x[0] == pytest.approx(START_X, abs=0.1)
    assert "no lane for the adjacent vehicle" in caplog.text
    assert len(list(tmp_path.glob("disk/hairpin-recordings/hairpin-*.log"))) == 1


def test_an_autopilot_that_loses_its_way_gives_no_verdict(carla_rig, real_towns, plain):
    carla_rig.serve(towns=real_towns, misled_to=[[-220.05, -3.92, 0.3]])  # straight on
    result = replay(plain(road_type=3, driving_task=1), retries=0, **carla_rig.options())
    assert (result.status, "dist_traveled" in result.measures) == ("error", False)
    assert "autopilot has left the route" in result.error


def test_a_crash_that_the_sensor_misses_is_still_one(carla_rig, plain, tmp_path, caplog):
    """Into the oncoming vehicle, to which no distance is measured."""
    carla_rig.serve(senses_collisions=False, traffic_kmh=0)
    steering = "0.1 * (4 - seen.lane_offset) - 0.8 * seen.heading_error"
    wrong_side = driver(tmp_path, f"return float(seen.speed < 6) * 3, {steering}")
    result = replay(plain(vehicle_in_opposite_lane=1), driver=wrong_side, **carla_rig.options(drive_s=9))
    assert (result.status, result.measures["min_dist_with_other_vehicles"]) == ("violation", 0)
    assert [(event.kind, event.other) for event in result.trace.events] == [("collision", "opposite")]
    assert "CARLA reported none" in caplog.text


def test_the_simulators_example_driver_stops_at_red_and_behind_a_lead(carla_rig, plain):
    carla_rig.serve(props=[RED], traffic_kmh=12)
    result = replay(plain(vehicle_in_front=1), driver=EXAMPLE, **carla_rig.options())
    assert (result.status, result.measures["red_light"], result.measures["dist_traveled"]) == ("pass", 0, 1)
    (light,) = result.trace.lights
    while_red = result.trace.ego.x[np.array(light.colours) == "red"]
    assert light.x - 10 < while_red.max() + 2.45 < light.x


def test_a_session_in_which_the_example_driver_turns_both_ways(carla_rig, real_towns):
    carla_rig.serve(towns=real_towns)
    left_and_right = "[variables]\nroad_type = { values = [3] }\ndriving_task = { values = [1, 2] }\n"
    arrives = '[requirements]\narrives = { measure = "dist_traveled", above = 0.95 }'
    space = write(carla_rig.folder / "turns.toml", left_and_right + arrives)
    tests = run(
        "art", tests=2, space=space, driver=EXAMPLE, out="out", report=False, **carla_rig.options()
    ).tests
    assert tests["status"].tolist() == ["pass"] * 2
    turns = {}
    for kept in (carla_rig.folder / "out" / "runs").iterdir():
        heading = np.unwrap(CarlaBackend.kept_trace(kept).ego.heading)
        turns[json.loads((kept / "order.json").read_text())["scenario"]["driving_task"]] = (
            heading[-1] - heading[0]
        )
    assert turns == pytest.approx({1: -np.pi / 2, 2: np.pi / 2}, abs=0.15)


def test_a_reckless_driver_breaks_what_it_should(carla_rig, plain, tmp_path):
    carla_rig.serve(props=[RED], traffic_kmh=1)
    reckless = driver(tmp_path, "return 2.0, 0.03 if seen.time > 5.5 else 0.0")
    result = replay(plain(vehicle_in_front=1), driver=reckless, **carla_rig.options(drive_s=8))
    assert result.status == "violation"
    assert [result.measures[n] for n in ("min_dist_with_other_vehicles", "red_light")] == [0, 1]
    assert result.measures["max_dist_center_of_the_lane"] == 1.5  # over the yellow line
    assert result.trace.ego.y[-1] > -Y + 1  # to the left
    assert result.trace.ego.speed_mps[100] == pytest.approx(2.0 * 5, rel=0.03)
    assert [(e.kind, e.other) for e in result.trace.events][:2] == [
        ("collision", "front"),
        ("ran_red_light", None),
    ]


@pytest.mark.parametrize("failure", ["1 / 0", "os._exit(9)", "time.sleep(600)"])
def test_a_driver_that_dies_or_hangs_is_a_finding(carla_rig, plain, tmp_path, failure, survivors):
    carla_rig.serve()
    failing = driver(tmp_path, f"return ({failure}) if seen.time > 2 else (1.0, 0.0)")
    result = replay(plain(), driver=failing, retries=0, **carla_rig.options(stack_stall_s=1.5))
    assert (result.status, result.measures["stack_failed"]) == ("violation", 1)
    assert 0 < result.measures["dist_traveled"] < 0.1
    assert_tidy(carla_rig)
    assert not survivors()


def test_a_failure_counts_only_once_the_driver_has_been_seen_to_drive(carla_rig, plain, tmp_path):
    carla_rig.serve()
    fussy = driver(tmp_path, "return 3.0, 0 / (seen.target_speed > 6)")

    def session():
        options = carla_rig.settings | {"drive_s": 1.5}
        return CarlaBackend(
            BackendSetup(
                load_space("driving"),
                f"//127.0.0.1:{carla_rig.port}",
                options,
                fussy,
                folder=tmp_path / "runs",
            )
        )

    first, slow = session(), plain(vehicle_target_speed=20)
    before = first.run(slow, 0)
    assert "not been seen to drive on this rig: the driver raised ZeroDivisionError" in before.error
    assert "stack_failed" not in before.measures
    assert first.run(plain(), 0).measures["stack_failed"] == 0
    after = session().run(slow, 0)  # as another worker, or a resumed session
    assert (after.error, after.measures["stack_failed"]) == (None, 1)
    assert "ZeroDivisionError" in after.signature
    assert not carla_rig.calls("manager")  # nobody needed it


def test_a_session_with_an_outside_stack_in_lockstep_repeats(carla_rig, real_towns):
    carla_rig.serve(towns=real_towns)
    example = f"command:{sys.executable} {ROOT / 'examples' / 'carla_stack.py'}"
    results = run(
        "art", tests=2, driver=example, retries=0, out="out", report=False, **carla_rig.options(lockstep=True)
    )
    assert results.tests[["dist_traveled", "stack_failed"]].to_numpy().tolist() == [[1, 0]] * 2
    assert cli_json("replay", "out", 1)["matches"] is True
    # It connects later, which is not safe once a layer was unloaded.
    assert not carla_rig.calls("layer")
    assert [shown for _, shown in carla_rig.calls("objects")][:1] == [False]


def test_a_stack_that_exits_at_the_wheel_is_a_finding(carla_rig, plain, tmp_path, caplog):
    carla_rig.serve()
    exits = stack(tmp_path, "drive(1.0, 2); sys.exit('planner lost')")
    result = replay(plain(), driver=exits, retries=0, **carla_rig.options(pace=2))
    assert (result.status, result.measures["stack_failed"], result.error) == ("violation", 1, None)
    assert result.trace.ego.x[-1] >= 124
    assert "the stack ended with exit code 1: planner lost" in caplog.text


@pytest.mark.parametrize(
    ("source", "settings", "said"),
    [
        ("sys.exit('planner lost')", {}, "Before it drove, the stack ended with exit code 1: planner lost"),
        (
            "print('not ready', flush=True); time.sleep(600)",
            {"lockstep": True, "startup_s": 3},
            r"did not print the line `ready` within 3 s\. Its last lines: not ready",
        ),
    ],
)
def test_a_stack_that_never_drove_is_an_error(carla_rig, plain, tmp_path, source, settings, said):
    carla_rig.serve()
    result = replay(plain(), driver=stack(tmp_path, source), retries=0, **carla_rig.options(**settings))
    assert (result.status, result.measures) == ("error", {})
    assert re.search(said, result.error)


@pytest.mark.parametrize(
    ("then", "props", "failed"),
    [
        ("time.sleep(600)", [], 1),
        ("while True: print('alive', flush=True); time.sleep(0.1)", [], 0),
        (
            "time.sleep(600)",
            [RED | {"light": {"red": [0, 99], "reach_m": 5}}],
            0,
        ),  # it may be waiting for green
    ],
)
def test_a_real_time_stack_that_hangs_is_told_from_one_that_waits(
    carla_rig, plain, tmp_path, then, props, failed
):
    """The run's time is up before the stack has been silent for long enough."""
    carla_rig.serve(props=props)
    stops = stack(tmp_path, f"drive(1.0, 4); drive(0.0)\n{then}")
    options = carla_rig.options(pace=3, drive_s=4, stack_stall_s=2.5)
    measures = replay(plain(), driver=stops, retries=0, **options).measures
    assert (measures["stack_failed"], measures["dist_traveled"] < 0.6) == (failed, True)


def test_a_stack_that_gives_up_on_a_stalled_server_is_not_blamed(carla_rig, plain, tmp_path):
    carla_rig.serve(faults={"1": "pause"}, after_s=1, pause_s=3)
    impatient = stack(tmp_path, "drive(1.0, 1)\nwhile True: world.wait_for_tick(1.5)")
    result = replay(plain(), driver=impatient, retries=0, **carla_rig.options(pace=2, stack_stall_s=2))
    assert (result.status, "stack_failed" in result.measures) == ("error", False)
    assert "server stood still" in result.error


def test_hairpins_own_server_is_restarted_when_due_and_after_a_crash(carla_rig, survivors):
    options = carla_rig.options(server=carla_rig.server_command, restart_every=2, drive_s=1)
    common = {"space": carla_rig.space(), "report": False, **options}
    assert run("random", tests=3, **common).sessions["errors"].item() == 0
    assert len(carla_rig.calls("started")) == 2
    carla_rig.plan(faults={"2": "crash"}, after_s=0)
    results = run("random", tests=3, retries=0, **common)
    assert results.tests["status"].eq("error").tolist() == [False, True, False]
    assert "restart_every" in results.record.details["error"].dropna().item()
    assert not survivors()


def test_the_users_server_is_waited_for_after_a_crash(carla_rig):
    carla_rig.serve(faults={"1": "crash"}, after_s=0)

    def bring_it_back():
        wait_until(lambda: list(carla_rig.folder.glob("out/runs/*/result.json")))
        carla_rig.serve()

    threading.Thread(target=bring_it_back, daemon=True).start()
    options = carla_rig.options(rpc_timeout_s=3, drive_s=1)
    results = run("random", tests=1, space=carla_rig.space(), out="out", report=False, **options)
    assert results.sessions["errors"].item() == 0
    assert len(list(carla_rig.folder.glob("out/runs/*"))) == 2


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("hang", "raise `rpc_timeout_s`"),
        ("second ticker", "Exactly one client may tick"),
        ("new episode", "loaded another town"),
    ],
)
def test_a_sick_server_gives_no_verdict_and_the_next_test_runs(carla_rig, fault, said, survivors):
    carla_rig.serve(faults={"1": fault}, after_s=0, pause_s=5)
    options = carla_rig.options(rpc_timeout_s=3, drive_s=1)
    results = run("random", tests=2, retries=0, space=carla_rig.space(), report=False, **options)
    assert results.tests["status"].tolist() == ["error", "pass"]
    assert said in results.record.details["error"][0]
    assert not survivors()


def test_a_collision_outlasts_the_server_that_dies_after_it(carla_rig, plain, tmp_path):
    carla_rig.serve(faults={"1": "crash"}, after_s=6, traffic_kmh=1)
    reckless = driver(tmp_path, "return 2.0, 0.0")
    setup = BackendSetup(
        load_space("driving"),
        f"//127.0.0.1:{carla_rig.port}",
        carla_rig.settings | {"rpc_timeout_s": 3},
        reckless,
    )
    run = CarlaBackend(setup).run(plain(vehicle_in_front=1), 0)
    assert "time-out" in run.error
    assert (run.measures["min_dist_with_other_vehicles"], "dist_traveled" in run.measures) == (0, False)


def test_a_drivers_state_and_random_numbers_start_anew_with_each_run(carla_rig, plain, tmp_path):
    carla_rig.serve()
    source = "import random\ncalls = []\ndef drive(seen):\n    calls.append(random.random())\n    return sum(calls), 0"
    options = carla_rig.options(drive_s=1) | {"driver": f"python:{write(tmp_path / 'own.py', source)}:drive"}
    first, again, other = (replay(plain(), seed=seed, **options).measures for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_world_is_tidied_however_hairpin_is_stopped(carla_rig, tmp_path, stop, survivors):
    carla_rig.serve()
    slow = driver(tmp_path, "open('driving', 'w'); time.sleep(0.2); return 0.0, 0.0")
    process = start(
        "run", generator="random", tests=1, driver=slow, space=carla_rig.space(), **carla_rig.options()
    )
    wait_until((tmp_path / "driving").exists)
    os.kill(process.pid, stop)
    process.communicate()
    wait_until(lambda: not survivors(), 30)
    assert_tidy(carla_rig)


def test_without_a_server_the_command_says_so(free_port, tmp_path):
    port = free_port(keep=True)
    config = write(
        tmp_path / "c.toml", f'[backends.lab]\nuse = "carla://127.0.0.1:{port}"\ntraffic_port = {free_port()}'
    )
    started = time.monotonic()
    result = cli("run", backend="lab", config=config, generator="random", out="out")
    assert time.monotonic() - started < 60  # far from any start-up limit
    assert result.exit_code == 3
    assert f"No CARLA server listens at 127.0.0.1:{port}. Start one with" in result.stderr
    assert not (tmp_path / "out").exists()
    outline = cli_json("run", "--dry-run", backend="lab", config=config, generator="random")
    assert "episode drive" in outline["commands"][0]
    assert json.loads(*outline["files"].values())["port"] == port


def test_another_version_is_refused(carla_rig, monkeypatch):
    carla_rig.serve(version="0.9.13")
    monkeypatch.delenv("HOME")  # the wheel cannot even be imported then, unless Hairpin sets one
    result = cli("run", generator="random", **carla_rig.options())
    assert result.exit_code == 3
    assert "client is 0.9.16 and the server 0.9.13" in result.stderr


def test_doctor_on_a_healthy_server_and_a_taken_port(carla_rig, free_port):
    carla_rig.serve()
    checks = {c["name"]: c for c in cli_json("doctor", **carla_rig.options(drive_s=1))["checks"]}
    assert [checks[name]["status"] for name in ("versions", "ports", "towns", "trial run")] == [
        "ok",
        "ok",
        "warning",
        "ok",
    ]
    with socket.create_server(("127.0.0.1", 0)) as old_client:
        result = cli("doctor", **carla_rig.options(traffic_port=old_client.getsockname()[1]))
    assert result.exit_code == 3
    assert "An old client holds" in result.stdout


def test_a_server_that_exits_silently_points_to_vulkan(carla_rig):
    result = cli(
        "run", generator="random", **carla_rig.options(server=[sys.executable, "-c", "pass", "{port}"])
    )
    assert result.exit_code == 3
    assert "vulkaninfo" in result.stderr


def test_each_rig_has_its_own_ports():
    options = {"server": [sys.executable, "-carla-rpc-port={port}"], "traffic_port": 41000}
    setup = BackendSetup(load_space("driving"), "//127.0.0.1:40000", options, rig=2, offline=True)
    preview = CarlaBackend(setup).preview({}, 0)
    assert preview.commands[0][1] == "-carla-rpc-port=40020"
    assert json.loads(*preview.files.values())["traffic_port"] == 41020


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"backend": "carla://127.0.0.1:port"}, "Write carla://HOST:PORT"),
        ({"backend": "carla:127.0.0.1:1"}, "Write carla://HOST:PORT"),
        ({"driver": "pylot"}, "carla has no such driver"),
        ({"driver": "python:missing.py:drive"}, "no such file"),
        ({"space": "cut-in"}, "which carla does not know"),
    ],
)
def test_bad_input_is_explained(options, said):
    result = cli("doctor", "--dry-run", **{"backend": "carla://127.0.0.1:1"} | options)
    assert result.exit_code == 2
    assert said in result.stderr
