"""A stand-in for pylot.py. Like the real one it rejects unknown flags, ticks the world, and never exits."""

import json
import os
import sys
import time
from itertools import count
from pathlib import Path

import carla

ROOT = Path(os.environ["FAKE_ROOT"])
PLAN = json.loads((Path(os.environ["FAKE_DOCKER"]) / "plan.json").read_text())
UPSTREAM = """simulator_town simulator_weather simulator_spawn_point_index goal_location target_speed
    simulator_num_people simulator_num_vehicles random_seed scenario_runner simulator_host simulator_port
    simulator_timeout carla_traffic_manager_port simulator_mode simulator_fps control evaluation log_file_name
    csv_log_file_name simulation_recording_file obstacle_detection simulator_obstacle_detection
    traffic_light_detection simulator_traffic_light_detection obstacle_tracking tracker_type prediction
    prediction_type prediction_num_past_steps prediction_num_future_steps steer_gain perfect_segmentation
    stop_at_uncontrolled_junctions obstacle_detection_min_score_threshold perfect_depth_estimation
    obstacle_detection_gpu_memory_fraction traffic_light_det_gpu_memory_fraction"""
PAPER = """vehicle_in_front vehicle_in_adjcent_lane vehicle_in_opposite_lane vehicle_in_front_two_wheeled
    vehicle_in_adjacent_two_wheeled vehicle_in_opposite_two_wheeled vehicle_in_front_spawn_point
    vehicle_in_adjacent_spawn_point vehicle_in_opposite_spawn_point night_time log_fil_name total_distance
    buffer_distance"""


def read_flags():
    known = UPSTREAM.split() + (PAPER.split() if "paper" in (ROOT / "image").read_text() else [])
    flags = {}
    for line in Path(sys.argv[1].removeprefix("--flagfile=")).read_text().splitlines():
        name, given, value = line.removeprefix("--").partition("=")
        negated = not given and name not in known
        name = name.removeprefix("no") if negated else name
        if name not in known:
            sys.exit(f"FATAL Flags parsing error: Unknown command line flag '{name}'")
        flags[name] = value.replace("/home/erdos", f"{ROOT}/home/erdos") if given else not negated
    return flags


def misbehave(now):
    if PLAN.get("pylot") == f"dies {now}":
        sys.exit("thread 'main' panicked: AddrInUse" if now == "at the start" else "KeyError: 'obstacle'")
    if PLAN.get("pylot") == f"hangs {now}":
        print("the planner waits for a message", flush=True)
        time.sleep(600)


def as_the_paper_does(flags, client):
    """Its logs are the plan's samples. It stages the plan's vehicles, and the first of them drives."""
    if "simulation_recording_file" in flags:
        client.start_recorder(flags["simulation_recording_file"])
    world = client.load_world(f"Town0{flags['simulator_town']}")
    world.apply_settings(carla.WorldSettings(True, False, 0.05))
    library = world.get_blueprint_library()
    vehicles = [
        world.spawn_actor(library.find(model), carla.Transform(carla.Location(x, y, 0.5)))
        for model, x, y in PLAN.get("staged", ())
    ]
    world.tick()
    steps = Path(flags["log_fil_name"])
    if "events" in PLAN:
        Path(f"{steps}_ex.log").write_text(PLAN["events"])
    if "steps" in PLAN:
        steps.write_text(PLAN["steps"])
    misbehave("on the way")
    if vehicles:
        while (
            not (steps.parent / "journal.jsonl").exists()
            or not (steps.parent / "journal.jsonl").stat().st_size
        ):
            world.tick()  # until the observer is watching
            time.sleep(0.05)
        vehicles[0].apply_control(carla.VehicleControl(1.0))
        for _ in range(60):
            world.tick()
        time.sleep(0.3)
    if PLAN.get("finishes", True):
        (steps.parent / "finished.txt").touch()
    time.sleep(600)


def under_a_scenario_runner(flags, client):
    """It drives straight on at its target speed, whatever is in the way, and past the goal."""
    world = client.get_world()
    client.get_trafficmanager(int(flags["carla_traffic_manager_port"])).set_synchronous_mode(True)
    world.apply_settings(carla.WorldSettings(True, False, 0.05))
    while world.get_snapshot().timestamp.elapsed_seconds < 4:
        world.tick()
    Path(flags["log_file_name"]).write_text("Waiting for the scenario to be ready\n")
    while not (heroes := [a for a in world.get_actors() if a.attributes.get("role_name") == "hero"]):
        world.tick()
        time.sleep(0.05)
    # The real one takes some eight seconds to start its operators; this one waits for the observer.
    while "lane_invasion" not in Path(PLAN["journal"]).read_text().splitlines()[-1]:
        time.sleep(0.05)
    time.sleep(0.1)
    misbehave("as it starts its operators")
    others = [vehicle for vehicle in world.get_actors().filter("vehicle.*") if vehicle.id != heroes[0].id]
    for step in count():
        world.tick()
        snapshot = world.get_snapshot()
        speed = snapshot.find(heroes[0].id).get_velocity().length()
        heroes[0].apply_control(
            carla.VehicleControl(float(speed < float(flags["target_speed"]) and not PLAN.get("stands")))
        )
        if step == 80:
            if PLAN.get("pylot") == "dies on the way":  # the real one tidies up after an exception
                world.apply_settings(carla.WorldSettings())
            misbehave("on the way")
        if any(other.get_location().distance(heroes[0].get_location()) < 50 for other in others):
            misbehave("at the first vehicle")
            if flags.get("prediction") and not {f"prediction_num_{n}_steps" for n in ("past", "future")} <= {
                *flags
            }:
                print("TypeError: '<' not supported between 'int' and 'NoneType'", flush=True)
                time.sleep(600)  # only that operator dies
        with Path(flags["csv_log_file_name"]).open("a") as rows:
            kind = "invasion,red_light" if step == PLAN.get("red_light_at") else "pose,global,[1.0 2.0 0.0]"
            rows.write(f"1678786300123,{snapshot.timestamp.elapsed_seconds * 1000:.0f},{kind}\n")
        time.sleep(0.0 if step < 300 else 0.05)


flags = read_flags()
misbehave("at the start")
assert flags["control"] in ("mpc", "pid")
drive = under_a_scenario_runner if flags.get("scenario_runner") else as_the_paper_does
drive(flags, carla.Client("localhost", int(flags["simulator_port"])))
