"""Scenic programs as spaces, on the real Scenic. `.ci/prepare` makes its environment."""

import math
import os
import shutil
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import ROOT, write

from hairpin.harness import make_report, replay, run
from hairpin.harness.jobs.setup import choose_rig, choose_space, finding_crashes
from hairpin.harness.plugins.config import Config
from hairpin.scenarios import InputError
from hairpin.scenarios.sources.scenic import check_variables
from hairpin.scenarios.variables import Categorical, Range

SCENIC, EXAMPLES = ROOT / ".venv" / "scenic", ROOT / "examples" / "scenic"
needs_scenic = [
    pytest.mark.extra,
    pytest.mark.skipif(not (SCENIC / "bin" / "scenic").exists(), reason="needs Scenic in .venv/scenic"),
]

EVERYTHING = """
param map = 'maps/crossroads.xodr'
model scenic.domains.driving.model
from parts import Roll

param brake = VerifaiRange(0, 1, weights=[1, 3]), sky = VerifaiOptions(['dry', 'wet'])
BOUNDS = (3, 8)
low = Range(*BOUNDS)
high = Range(low, 2 * low)
side = Discrete({'left': 1, 'right': 3})
cars = DiscreteRange(1, 4)
noise = TruncatedNormal(0, 1, -1, 2)
status = Normal(10, 2)
wobble = Normal(low, 0.5)
crossroads = Uniform(*network.intersections)
lane = Uniform(*network.intersections[0].incomingLanes)
turn = Uniform(*lane.maneuvers)

behavior Fail():
    wait
    if cars == 4:
        raise KeyError(noise)
    require cars != 3

ego = new Car at (-200, -1.75), with velocity (Range(2, 9), 0), with behavior Fail
lead = new Car ahead of ego by Range(1, 30)
walker = new Pedestrian in RectangularRegion((-190, 20), 0, 9, 9), with regionContainedIn None,
    with behavior Roll(Range(1, 2))

require low > 4
require walker.position.x > -190
record (distance to lead) as apart
record initial walker.position as start
record initial status as drawn
record initial (side == 'left') as is_left
record initial turn.type.value as turn_code
record final walker.velocity.norm() as pace
terminate after 2 seconds
"""
PARTS = """
from scenic.domains.driving.actions import *
behavior Roll(least):
    take SetWalkingSpeedAction(least + Range(0, 0.5))
    while True:
        luck = Range(0, 1)
        wait
"""
VALUES = {
    **{"brake": 0.5, "sky": "dry", "low": 5.0, "high_share": 0.4, "side": "left", "cars": 1, "noise": 0.0},
    **{"status_2": 11.5, "wobble_share": 0.9, "lane": "road1_lane0", "turn": "STRAIGHT", "ego_velocity": 4.0},
    **{"lead_ahead": 20.0, "walker_least": 1.5, "Roll_set_walking_speed": 0.25},
}


def marked(test):
    return needs_scenic[0](needs_scenic[1](test))


def scenic_rig(backend="scenic"):
    return choose_rig(Config.load(None), backend, python=SCENIC)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """One worker for many tests. Its user is in another folder than the program."""
    (folder := tmp_path_factory.mktemp("scenic") / "programs" / "maps").mkdir(parents=True)
    shutil.copy(EXAMPLES / "crossroads.xodr", folder)
    write(folder.parent / "parts.scenic", PARTS)
    with chdir(folder.parents[1]):
        rig = finding_crashes(scenic_rig())
        space = choose_space(rig, write(folder.parent / "all.scenic", EVERYTHING), require="apart > 17")
    with closing(rig.open(space)) as backend:
        yield backend


@marked
def test_each_draw_is_a_variable_with_the_programs_own_name(everything):
    space = everything.space
    found = {v.name: v.values if isinstance(v, Categorical) else (v.low, v.high) for v in space.variables}
    assert len(found.pop("lane")) == 8
    assert found == {
        **{"brake": (0, 1), "sky": ("dry", "wet"), "low": (3, 8), "high_share": (0, 1), "cars": (1, 4)},
        **{"side": ("left", "right"), "noise": (-1, 2), "status_2": (2, 18), "wobble_share": (0, 1)},
        **{"turn": ("LEFT_TURN", "RIGHT_TURN", "STRAIGHT"), "ego_velocity": (2, 9), "lead_ahead": (1, 30)},
        **{"walker_least": (1, 2), "Roll_set_walking_speed": (0, 0.5)},
    }
    laws = {law.variable: law.to_dict() for law in space.distributions}
    assert laws["noise"] == {"distribution": "normal", "mean": 0, "sd": 1}
    assert np.diff(np.log(laws["side"]["weights"])) == pytest.approx(math.log(3))
    assert list(laws["brake"]["edges"]) == [0, 0.5, 1]
    assert set(space.source.digests) == {"all.scenic", "parts.scenic", "maps/crossroads.xodr"}
    assert [path.name for path in Path(space.source.root, "maps").iterdir()] == ["crossroads.xodr"]
    assert "luck (parts.scenic, line 6)" in [check.found for check in everything.examine()][-1]


@marked
def test_the_values_reach_the_scene_and_the_records_come_back(everything):
    ran = everything.run(VALUES, 1)
    measures = ran.measures
    assert (ran.error, ran.signature, ran.unused) == (None, None, ())
    assert (measures["high"], measures["drawn"], measures["is_left"]) == (7.0, 11.5, 1)
    assert measures["wobble"] == pytest.approx(stats.truncnorm(-4, 4, 5, 0.5).ppf(0.9))
    assert measures["pace"] == ran.trace.actors[1].speed_mps[-1] == pytest.approx(1.75)
    # The ego rolls at 4 m/s for 2 s towards a car that stands 20 m from its bumper. Both are 4.5 m long.
    assert measures["min_distance_m"] == pytest.approx(12)
    assert (measures["apart"], measures["apart_max"]) == pytest.approx((16.5, 24.5))
    assert everything.space.broken(measures) == ["apart > 17"]
    assert ran.trace.signals["apart"] == pytest.approx(24.5 - 4 * ran.trace.time_s)
    assert ran.trace.ego.heading == pytest.approx(0, abs=1e-6) and ran.trace.paving
    assert [(actor.name, actor.kind) for actor in ran.trace.actors] == [
        ("lead", "car"),
        ("walker", "pedestrian"),
    ]

    hit = everything.run(VALUES | {"lead_ahead": 7.0}, 1)
    assert (hit.measures["min_distance_m"], hit.signature) == (pytest.approx(-1), "hit lead")


@marked
def test_a_rejected_scene_is_invalid_but_hides_no_collision(everything):
    for change, said in (
        ({"low": 3.5}, "the scene: User requirement violation: requirement on line 30"),
        ({"cars": 3}, "rejected the simulation"),
    ):
        ran = everything.run(VALUES | change, 1)
        assert ran.invalid and said in ran.error and not everything.space.broken(ran.measures)
    turns = [everything.run(VALUES | {"turn": turn}, 1).invalid for turn in ("LEFT_TURN", "RIGHT_TURN")]
    assert sorted(turns) == [False, True]  # each lane has one of the two
    hit = everything.run(VALUES | {"cars": 3, "lead_ahead": 0.2}, 1)
    assert hit.invalid and "no_collision" in everything.space.broken(hit.measures)


@marked
def test_a_seed_gives_the_same_run_in_a_new_process_too(everything):
    starts = [everything.run(VALUES, seed).measures["start_x"] for seed in (1, 2, 3, 4, 1)]
    assert len(set(starts)) == 4 and min(starts) > -190
    crashed = everything.run(VALUES | {"cars": 4}, 1)  # which ends the worker
    assert crashed.signature == "KeyError at all.scenic:22" and crashed.measures["stack_failed"] == 1
    assert everything.run(VALUES, 1).measures["start_x"] == starts[0] == starts[-1]


@marked
def test_the_example_finds_a_failure_that_plays_and_replays(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    shutil.copytree(EXAMPLES, tmp_path / "own", ignore=shutil.ignore_patterns(".venv"))
    command = ["sh", "own/run.sh", "cut_in", "--generator", "random", "--tests", "6", "--out", "out"]
    done = subprocess.run(
        [*command, "--fail-on-violation"],
        env=os.environ | {"PATH": path, "SCENIC_ENV": str(SCENIC)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1 and "hit cutter" in done.stdout, done.stdout + done.stderr
    tests = make_report("out", report=False).tests
    failed = tests[tests["status"] == "violation"].iloc[0]
    shutil.rmtree("own")  # the stored copy stands in
    again = replay("out", int(failed["test"]))
    assert again.to_json()["measures"]["min_distance_m"] == failed["min_distance_m"]


@marked
def test_a_program_for_carla_compiles_without_a_server_and_keeps_its_randomness(tmp_path):
    """It names the map and the model, and has no draw but the model's weather and the car's place."""
    program = (
        f"param map = '{EXAMPLES / 'crossroads.xodr'}'\nmodel scenic.simulators.carla.model\nego = new Car\n"
    )
    space = choose_space(scenic_rig(), write(tmp_path / "town.scenic", program))
    assert space.names == ("weather", "scene") and "HardRainNoon" in space.variables[0].values
    assert space.targets[0].threshold > 0  # solid bodies do not overlap


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"backend": "scenic"}, "needs a program"),
        ({"backend": "scenic", "space": "cut-in"}, "needs a program"),
        ({"backend": "scenic", "space": "none.scenic"}, "no such file"),
        ({"space": EXAMPLES / "junction.scenic"}, "Add --backend scenic"),
        ({"backend": "scenic", "space": EXAMPLES / "junction.scenic"}, "pip install scenic"),
    ],
)
def test_a_wrong_start_is_explained(options, said):
    with pytest.raises(InputError, match=said):
        run("random", tests=1, **options)


@pytest.mark.parametrize(
    ("variable", "said"),
    [
        (Range("sped", 0, 1), "Did you mean 'speed'"),
        (Categorical("turn", ("LEFT", "BACK")), "unknown value of turn 'BACK'"),
        (Range("gap_share", 5, 30), "from 0 to 1"),
    ],
)
def test_a_space_file_sets_only_what_the_program_would_obey(variable, said):
    own = {"speed": {}, "turn": {"values": ["LEFT", "RIGHT"]}, "gap_share": {}}
    described = {"variables": own, "closed": ["turn"], "shares": ["gap_share"]}
    check_variables([Range("speed", 0, 99), Categorical("turn", ("LEFT",))], described, "a.toml")
    with pytest.raises(InputError, match=said):
        check_variables([variable], described, "a.toml")
