"""The examples that test other people's software. SUMO's runs here, on the public ALKS file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, write

from hairpin.harness import make_report, replay
from hairpin.scenarios.traces.signals import Signals

EXAMPLES, SUMO = ROOT / "examples", ROOT / ".venv" / "sumo"
VARIATION = "alks_scenario_4_4_1_cut_in_no_collision_variation.xosc"
#: 60 km/h behind a car at 40, which is in the ego's lane after 3.7 s.
MILD = {
    "Ego_InitSpeed_Ve0_kph": 60,
    "CutInVehicle_Model": "car",
    "CutInVehicle_RelativeInitSpeed_Ve0_Vo0_kph": -20,
    "CutInVehicle_HeadwayDistanceTrigger_dx0_m": 30,
    "CutInVehicle_LaneChange_MaxLateralVelocity_Vy_mps": 1.5,
    "CutInVehicle_Acceleration_Rate_mps2": 0,
    "driver": "IDM",
}
FAKE_PYTHON = """#!/bin/sh
[ "$2" = venv ] && mkdir -p "$3/bin" && exec cp "$0" "$3/bin/python"
echo >>installs
[ -e online ]
"""


def sh(script, *arguments, path=Path(sys.executable).parent, **named):
    environment = os.environ | {"PATH": f"{path}:{os.environ['PATH']}", "SUMO_ENV": str(SUMO)}
    command = ["sh", EXAMPLES / script, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False, **named)


@pytest.fixture(scope="module")
def searched(data_dir, tmp_path_factory):
    if not (SUMO / "installed.txt").exists():
        pytest.skip("needs SUMO: sh examples/environment.sh examples/sumo .venv/sumo")
    folder = tmp_path_factory.mktemp("sumo")
    shutil.copytree(data_dir / "alks", folder / 'my "alks" files')
    done = sh("sumo/run.sh", f'my "alks" files/{VARIATION}', "--tests", "20", "--out", "out", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "out"


@pytest.mark.extra
def test_one_command_finds_a_collision_that_plays_on_the_files_road(searched):
    tests = make_report(searched, report=False).tests
    assert set(tests["status"]) == {"pass", "violation"}
    crash = tests.query("status == 'violation' and avoidable == True").iloc[0]
    again = replay(searched, crash["test"])
    distance = Signals(again.trace)["distance_m"]
    assert again.matches and distance[-1] <= 0 < distance[:-1].min()
    assert again.trace.paving
    assert 'id="viewer"' in (searched / "report.html").read_text()


@pytest.mark.extra
def test_the_reference_and_sumos_driver_brake_for_a_mild_cut_in(searched):
    closing, careful = 20 / 3.6, f"python:{EXAMPLES}/sumo/cut_in.py:play_carefully"
    by_hand = 30 - 0.75 * closing - closing**2 / (2 * 6)
    assert replay(searched, 1, changes=MILD, backend=careful).measures["gap_m"] == pytest.approx(
        by_hand, abs=0.4
    )
    # IDM settles at its least gap of 2.5 m and 1 s, stretched as the speed nears the one that it wants.
    steady = (2.5 + 40 / 3.6) / (1 - (40 / 60) ** 4) ** 0.5
    driven = replay(searched, 1, changes=MILD)
    assert driven.measures["gap_m"] == pytest.approx(steady, abs=0.3)
    # It brakes once the other's body is in its way, though the other's middle is not yet in its lane.
    ego, (other,) = driven.trace.ego, driven.trace.actors
    braking = np.argmax(np.diff(ego.x) / 0.1 < 60 / 3.6 - 0.01)
    assert 1.75 < abs(other.y - ego.y)[braking] <= 2.0


@pytest.mark.parametrize("arguments", [[], ["missing.xosc"], [ROOT / "README.md"]])
def test_the_sumo_example_names_the_file_that_it_needs(arguments):
    done = sh("sumo/run.sh", *arguments)
    assert done.returncode == 2 and VARIATION in done.stderr


def test_an_environment_is_installed_until_that_has_worked_and_again_for_new_requirements(tmp_path):
    write(tmp_path / "python3", FAKE_PYTHON).chmod(0o755)

    def made(requirements):
        write(Path("requirements.txt"), requirements)
        return sh("environment.sh", ".", path=tmp_path).stdout, len(Path("installs").read_text())

    assert made("a") == ("", 1)
    Path("online").touch()
    assert [made("a"), made("a"), made("b")] == [("./.venv\n", 2), ("./.venv\n", 2), ("./.venv\n", 3)]


@pytest.mark.parametrize("example", ["sumo", "commonroad"])
def test_the_glue_stays_short(example):
    assert sum(len(path.read_text().splitlines()) for path in (EXAMPLES / example).glob("*.py")) < 60
