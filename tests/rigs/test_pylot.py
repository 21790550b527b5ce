import json
import math
import shlex
import shutil

import pytest
from support import cli, cli_json, start, wait_until, write

from hairpin.harness import replay, run
from hairpin.harness.backends.carla.orders import order_for
from hairpin.harness.backends.carla.pylot import PylotBackend, read_events, read_steps
from hairpin.harness.backends.carla.pylot_container import PylotOptions, flag_file
from hairpin.harness.backends.carla.result import six_measures
from hairpin.harness.backends.logs import kept_folder
from hairpin.harness.process.watch import SpoiltRunError
from hairpin.scenarios import BackendSetup, load_space

AT = "01-05-2024 10:00:00 | Location(x=1.000000, y=2.000000, z=0.030000)>"
SHORT = (
    f"{AT}DfC:0.0500,DfV:12.00,DfP:998.80,DfM:20.00,DT:40.00\n"
    f"{AT}DfC:0.3125,DfV:2.75,DfP:4.10,DfM:6.50,DT:25.00\n"
    f"{AT}DfC:0.1000,DfV:7.00,DfP:5.00,DfM:9.00,DT:10.00\n"
)
ARRIVED = f"{SHORT}{AT}DfC:0.0200,DfV:8.00,DfP:6.00,DfM:11.00,DT:-0.30\n"
# By hand: the largest DfC; the smallest DfV, DfP and DfM; (40 - 10) / 40 of the way, or all of it.
BY_HAND = [0.3125, 2.75, 4.1, 6.5, 1.0, 0.0]


@pytest.mark.parametrize(
    ("steps", "events", "changes"),
    [
        (ARRIVED, None, {}),
        (ARRIVED.rstrip(), None, {}),
        (SHORT, None, {4: 0.75}),
        (f"{SHORT}{AT}DfC:9.0,DfV:0.1,DfP:0.1,DfM:0.1,DT:1", None, {4: 0.75}),  # cut off in mid-line
        (f"{ARRIVED}{AT}DfC:9.0,DfV:0.1,DfP:0.1,DfM:0.1,DT:-5.0\n", None, {}),  # after the goal
        (ARRIVED.replace("\n", "\r\n").replace("2.75", "-0.40"), None, {1: -0.4}),
        (ARRIVED, "1700000000000,900,collision,vehicle,2310.5\n", {1: 0.0}),
        (
            ARRIVED,
            "1700000000000,900,collision,static,12.0\n1700000000000,950,invasion,lane\n",
            {0: 1.5, 3: 0.0},
        ),
        (ARRIVED, "1700000000000,900,invasion,red_light\n", {5: 1.0}),
        (ARRIVED, "1,2,collision,traffic,3.0\n", {3: 0.0}),
        (
            ARRIVED,
            "1,2,invasion,sidewalk\n1,2,pose,global,[1 2 3]\n1,2,jerk,lateral,4\n",
            {},
        ),
    ],
)
def test_measures_equal_those_worked_out_by_hand(tmp_path, steps, events, changes):
    if events:
        write(tmp_path / "events", events)
    kinds = {kind for _, kind in read_events(tmp_path / "events")}
    measures = six_measures(read_steps(write(tmp_path / "steps", steps)), kinds)
    assert list(measures.values()) == [changes.get(place, value) for place, value in enumerate(BY_HAND)]


@pytest.mark.parametrize("steps", ["", f"{AT}DfC:nan,DfV:1,DfP:1,DfM:1,DT:1\n"])
def test_an_empty_or_damaged_log_gives_no_measures(tmp_path, steps):
    with pytest.raises(SpoiltRunError):
        six_measures(read_steps(write(tmp_path / "steps", steps)), ())


def test_the_papers_flags_for_one_scenario(plain):
    scenario = plain(
        road_type=3, road_ID=1, driving_task=1, vehicle_in_adjacent_lane=1, vehicle_in_adjacent_two_wheeled=1,
        time_of_day=2, weather=4, pedestrian=1, vehicle_target_speed=36,
    )  # fmt: skip
    flags = flag_file(order_for(scenario, 0), PylotOptions(profile="paper", flags={"control": "pid"})).split()
    expected = """--simulator_town=5 --simulator_spawn_point_index=37 --goal_location=-159.7,6.44,0.3 --night_time=1
        --simulator_weather=MidRainSunset --vehicle_in_front=0 --vehicle_in_adjcent_lane=1 --target_speed=10.0
        --vehicle_in_adjacent_two_wheeled=1 --vehicle_in_adjacent_spawn_point=34 --simulator_num_people=18
        --random_seed=1337 --control=pid --evaluation --nosimulator_obstacle_detection --steer_gain=1.0
        --stop_at_uncontrolled_junctions --obstacle_detection_min_score_threshold=0.3 --perfect_segmentation
        --obstacle_detection_gpu_memory_fraction=0.2 --traffic_light_det_gpu_memory_fraction=0.2
        --perfect_depth_estimation --prediction_num_past_steps=10 --prediction_num_future_steps=30"""
    assert set(expected.split()) <= set(flags)


def test_the_papers_settings_can_be_changed_and_stay_out_of_the_other_profile():
    changed = PylotOptions(profile="paper", flags={"steer_gain": 0.7, "perfect_segmentation": False})
    flags = flag_file(order_for({}, 0), changed).split()
    assert [f for f in flags if "steer_gain" in f or "segm" in f] == [
        "--steer_gain=0.7",
        "--noperfect_segmentation",
    ]
    upstream = flag_file(order_for({}, 0), PylotOptions())
    assert "steer_gain" not in upstream
    assert {"--random_seed=1", "--prediction_num_past_steps=10"} <= set(upstream.split())


def build_at(folder, launcher):
    """A build of CARLA as it is unpacked, and made executable."""
    (folder / "CarlaUE4/Binaries/Linux").mkdir(parents=True)
    for file in ("CarlaUE4.sh", "CarlaUE4/Binaries/Linux/CarlaUE4-Linux-Shipping"):
        shutil.copy(launcher, folder / file)


@pytest.fixture
def builds(engine):
    for inner in ("a/LinuxNoEditor", "b", "c/LinuxNoEditor"):
        build_at(engine.folder / inner, engine.folder / "CarlaUE4.sh")
    return {
        name: str(engine.folder / at)
        for name, at in zip(("no_trees", "no_buildings", "neither"), "abc", strict=True)
    }


@pytest.mark.extra
def test_doctor_tries_each_build_from_within_a_container(engine, builds):
    (engine.folder / "b" / "CarlaUE4.sh").chmod(0o644)
    (engine.folder / "c" / "LinuxNoEditor").rename(engine.folder / "c" / "elsewhere")
    setup = BackendSetup(load_space("driving"), options={"profile": "paper", "builds": builds})
    good, locked, empty = (check for check in PylotBackend(setup).examine() if check.name.startswith("build"))
    assert (good.status, locked.status, empty.status) == ("ok", "failed", "failed")
    assert "CarlaUE4.sh is not executable" in locked.found
    assert f"chmod -R +x {builds['no_buildings']}" in locked.remedy
    assert "there is no" in empty.found


@pytest.mark.extra
def test_the_papers_scene_is_recorded_traced_and_watched_for_overlaps(wheel, engine, plain, caplog):
    points = [[122.2, 330.64, 0.3, 0.0]] * 40
    points[29] = [134.0, 330.64, 0.3, 0.0]
    staged = [["vehicle.lincoln.mkz2017", 122.2, 330.64], ["vehicle.audi.tt", 134.0, 330.64]]
    engine.plan(steps=SHORT, staged=staged, spawn_points={"Town01": points})
    result = replay(plain(vehicle_in_front=1), retries=0, **engine.options(profile="paper"))
    assert list(result.measures.values())[:4] == [0.3125, 0, 4.1, 6.5]  # its own log has no collision
    assert "CARLA reported none" in caplog.text
    assert (result.trace.actors[0].name, result.trace.actors[0].x[0]) == ("front", 134)
    (recording,) = engine.folder.glob("hairpin-results/*/runs/*/recording.log")
    assert "vehicle.lincoln" in recording.read_text()


@pytest.mark.extra
def test_a_session_in_the_papers_profile(wheel, engine, builds, survivors):
    engine.plan(steps=ARRIVED, events="1,900,collision,vehicle,2310.5\n1,950,collision,walker,5.0\n")
    options = engine.options(profile="paper", builds=builds, gpus=["3", "5"])
    tests = run("random", tests=4, workers=2, space=engine.space(), out="out", report=False, **options).tests
    assert tests["status"].tolist() == ["violation"] * 4
    assert tests["min_dist_with_pedestrians"].tolist() == [0] * 4
    starts = engine.calls("run", file="calls")
    assert {words[words.index("--gpus") + 1] for words in starts} == {"device=3", "device=5"}
    mounted = [word.split(",")[1][-1] for words in starts for word in words if word.startswith("type=bind")]
    wanted = [{(0, 1): "a", (1, 0): "b", (0, 0): "c"}.get(pair) for pair in zip(
        tests["presence_of_trees"], tests["presence_of_buildings"], strict=True)]  # fmt: skip
    assert sorted(mounted) == sorted(filter(None, wanted)) != []
    assert not list((engine.folder / "containers").iterdir())
    assert not survivors()


@pytest.mark.extra
def test_a_session_with_unmodified_pylot(wheel, engine, survivors, monkeypatch):
    engine.plan(traffic_kmh=5)
    result = cli(
        "run",
        "--json",
        generator="art",
        tests=3,
        space=engine.space(),
        out="out",
        **engine.options(),
    )
    assert result.exit_code == 0
    assert "Fixed for this session: presence_of_trees = 1, presence_of_buildings = 1" in result.stderr
    kept = sorted((engine.folder / "out" / "runs").iterdir())
    orders = [json.loads((folder / "order.json").read_text()) for folder in kept]
    assert [kept_folder(kept[0].parent, order["scenario"], order["seed"]) for order in orders] == kept
    assert len(kept) == 3
    assert not any(order["hidden"] for order in orders)
    # This Pylot never brakes, so it hits every lead.
    assert json.loads(result.stdout)["violations"] == sum("front" in order["traffic"] for order in orders) > 0
    logs = {
        "recording.log",
        "pylot.log",
        "pylot.conf",
        "events.csv",
        "server.log",
        "observer.log",
        "result.json",
    }
    assert logs <= {path.name for path in kept[0].iterdir()}

    monkeypatch.setenv("DISPLAY", ":fake")
    write(engine.folder / "bin" / "xauth", '#!/bin/sh\necho "$@" > "$FAKE_DOCKER/asked"').chmod(0o755)
    assert cli("replay", "out", 1, "--recording").exit_code == 0
    assert (engine.folder / "asked").read_text() == "extract - :fake\n"
    assert any(word.startswith("XAUTHORITY=") for word in engine.calls("run", file="calls")[-1])
    assert len(engine.calls("replay")) == 1
    assert not list((engine.folder / "containers").iterdir())
    assert not survivors()


@pytest.mark.parametrize(("red_light_at", "counted"), [(50, 1), (230, 0)])
@pytest.mark.extra
def test_the_observers_measures_are_as_planted(wheel, engine, plain, red_light_at, counted):
    sign = {"type": "static.prop.box", "at": [150.0, 330.64 + 3.0, 0.0, 0.0]}
    engine.plan(props=[sign], red_light_at=red_light_at, traffic_kmh=60)  # it arrives near step 140
    result = replay(plain(pedestrian=1, vehicle_in_opposite_lane=1, time_of_day=2), **engine.options())
    assert list(result.measures.values()) == pytest.approx(
        [0, 1000, math.hypot(4, 0.93) - 1.2, 3, 1, counted, 0], abs=0.02
    )
    assert result.trace.ego.speed_mps[-1] == pytest.approx(30 / 3.6, abs=0.3)
    assert result.trace.actors[0].speed_mps[-1] > 10  # the traffic is on Pylot's Traffic Manager
    assert engine.calls("weather")[0][0]["sun_altitude_angle"] == -90


@pytest.mark.parametrize("profile", ["upstream", "paper"])
@pytest.mark.parametrize("failure", ["dies on the way", "hangs on the way"])
@pytest.mark.extra
def test_pylot_failing_on_a_healthy_rig_is_a_finding(wheel, engine, plain, profile, failure):
    engine.plan(pylot=failure, steps=SHORT)
    result = replay(plain(), retries=0, **engine.options(profile=profile, stack_stall_s=1.5))
    assert (result.status, result.measures["stack_failed"]) == ("violation", 1)
    assert result.measures["dist_traveled"] < 0.95


@pytest.mark.parametrize("profile", ["upstream", "paper"])
@pytest.mark.extra
def test_a_collision_outlasts_the_rig_that_dies_after_it(wheel, engine, plain, profile):
    box = {"type": "static.prop.box", "at": [125.5, 330.64, 0.0, 0.0]}
    damaged = f"{AT}DfC:nan,DfV:1,DfP:1,DfM:1,DT:1\n"
    engine.plan(
        props=[box], faults={"1": "crash"}, after_s=3, steps=damaged, events="1,900,collision,static,2.5\n"
    )
    run = PylotBackend(BackendSetup(load_space("driving"), options={"profile": profile})).run(plain(), 0)
    assert ("CARLA leaks" if profile == "upstream" else "is damaged") in run.error
    assert (run.measures["min_dist_static_obstacles"], "dist_traveled" in run.measures) == (0, False)


@pytest.mark.extra
def test_the_papers_run_ends_at_its_wall_limit(wheel, engine, plain):
    engine.plan(steps=SHORT, finishes=False)
    result = replay(plain(), retries=0, **engine.options(profile="paper", drive_wall_s=0.5))
    assert (result.measures["dist_traveled"], result.measures["stack_failed"]) == (0.75, 0)


@pytest.mark.parametrize(
    ("plan", "settings", "said"),
    [
        ({}, {"profile": "paper"}, "no log"),
        ({}, {"profile": "paper", "image": "erdosproject/pylot:v0.3.2"}, "does not fit the profile"),
        ({"pylot": "dies as it starts its operators"}, {}, "ended before it drove"),
        (
            {"pylot": "hangs at the start"},
            {"startup_s": 5},
            "Its last lines: the planner waits for a message",
        ),
        ({"pylot": "dies on the way", "stands": True}, {}, "not been seen to drive on this rig: Pylot ended"),
        ({"faults": {"1": "new episode"}}, {}, "loaded another town"),
        ({"faults": {"1": "crash"}}, {}, "CARLA leaks"),
    ],
)
@pytest.mark.extra
def test_a_spoilt_run_is_an_error_with_its_remedy(wheel, engine, plain, plan, settings, said, survivors):
    engine.plan(**plan)
    result = replay(plain(), retries=0, **engine.options(**settings))
    assert result.status == "error"
    assert said in result.error
    assert not list(engine.folder.glob("containers/*"))
    assert not survivors()


@pytest.mark.extra
def test_the_container_ends_when_hairpin_is_killed(wheel, engine, survivors):
    engine.plan(pylot="hangs at the start")
    process = start("run", generator="random", space=engine.space(), **engine.options())
    wait_until(lambda: any("pylot.py" in words for words in engine.calls("exec", file="calls")))
    process.kill()
    process.communicate()
    wait_until(lambda: not survivors(), 30)
    assert not list(engine.folder.glob("containers/*"))


@pytest.mark.parametrize(
    ("plan", "settings", "said"),
    [
        ({}, {"engine": "no-such-engine"}, "Install Docker Engine"),
        ({"engine": False}, {}, "systemctl start docker"),
        ({"images": []}, {}, "docker pull erdosproject/pylot:v0.3.2"),
    ],
)
@pytest.mark.parametrize("command", ["run", "doctor"])
def test_without_an_engine_or_image_the_command_says_so(engine, command, plan, settings, said):
    engine.plan(**plan)
    result = cli(command, out="out", **engine.options(**settings))
    assert result.exit_code == 3
    assert said in result.output
    assert not (engine.folder / "out").exists()


@pytest.mark.extra
def test_doctor_tries_the_gpu_and_the_images_libraries(wheel, engine):
    assert "Pin erdos==0.3.1" in cli("doctor", **engine.options(image="erdos-0.4")).stdout
    engine.plan(gpu=False)
    assert "nvidia-ctk" in cli("doctor", **engine.options()).stdout


@pytest.mark.extra
def test_a_dry_run_prints_what_a_run_then_uses(wheel, engine):
    outline = cli_json("doctor", "--dry-run", **engine.options())
    assert "--scenario_runner" in cli("run", "--dry-run", **engine.options()).stdout
    assert not engine.calls(file="calls")
    checks = {c["name"]: c["status"] for c in cli_json("doctor", out="out", **engine.options())["checks"]}
    assert {checks[name] for name in ("engine", "image", "GPU runtime", "libraries", "trial run")} == {"ok"}
    (kept,) = (engine.folder / "out").iterdir()
    for name, text in outline["files"].items():
        assert (kept / name.rpartition("/")[2]).read_text() == text
    used = {(words[0], words[-1]) for words in engine.calls(file="calls")}
    shown = [(words[1], words[-1]) for words in map(shlex.split, outline["commands"])]
    assert {pair for pair in shown if pair[0] in ("run", "exec")} <= used


@pytest.mark.parametrize(
    "settings",
    [
        {"flags": {"control": "mpc\n--other"}},
        {"flags": {"goal_location": "1,2,3"}},
        {"image": "--privileged"},
        {"builds": {"no_trees": "/a", "no_buildings": "/b"}},
        {"profile": "papper"},
    ],
)
def test_bad_settings_are_refused(engine, settings):
    result = cli("run", "--dry-run", **engine.options(**settings))
    assert result.exit_code == 2
    assert next(iter(settings)) in result.stderr


def test_the_container_gets_the_gpu_that_a_scheduler_handed_out(engine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    assert "--gpus device=2" in cli("run", "--dry-run", generator="random", **engine.options()).stdout
