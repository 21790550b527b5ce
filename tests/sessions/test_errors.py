import json

import pytest
from support import TIMED, UNTIMED, cli, cli_json, rig, start, write

from hairpin.harness import resume, run
from hairpin.scenarios import BackendUnusableError, InputError

FAULTS = {
    "raise KeyError('lidar')": "KeyError: 'lidar' (rig.py, line 4)",
    "sys.exit(4)": "SystemExit: 4",
    "os._exit(7)": "its process ended with exit code 7",
    "return None": "returned NoneType",
    "return {'distance': 1}": "no number for 'min_distance_m' (its measures: distance)",
    "return {'min_distance_m': 'far'}": "no number for 'min_distance_m'",
    "return {'min_distance_m': float('nan')}": "NaN for 'min_distance_m'",
    "return {'min_distance_m': 1, 'duration_s': -5}": "not a length of time",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_spoilt_run_is_an_error_of_that_test_alone(tmp_path, fault):
    options = rig(tmp_path, f"if s['cars'] == 1: {fault}\n{TIMED}")
    results = run("random", tests=25, retries=0, report=False, **options)
    tests = results.tests
    assert len(tests) == 25
    assert (tests["cars"] == 1).any()
    assert ((tests["status"] == "error") == (tests["cars"] == 1)).all()
    assert (
        results.sessions["violations"].item()
        == ((tests["gap_m"] - 20 <= tests["cars"]) & (tests["cars"] != 1)).sum()
    )
    assert FAULTS[fault] in results.record.details["error"].dropna().iloc[0]


def test_an_error_is_charged_time_on_the_simulated_clock(tmp_path):
    counting = f"drive.calls = getattr(drive, 'calls', 0) + 1\nassert drive.calls % 2\n{TIMED}"
    results = run("random", budget="10m", retries=0, report=False, **rig(tmp_path, counting))
    assert results.tests["status"].eq("error").tolist() == [False, True] * 5


def test_a_retry_mends_a_passing_fault(tmp_path):
    flaky = f"drive.calls = getattr(drive, 'calls', 0) + 1\nassert drive.calls % 3 == 0\n{TIMED}"
    assert run("random", tests=4, report=False, **rig(tmp_path, flaky)).sessions["errors"].item() == 0
    assert (
        run("random", tests=1, retries=1, report=False, **rig(tmp_path, flaky)).sessions["errors"].item() == 1
    )


def test_a_function_that_hangs_is_timed_out(tmp_path):
    hanging = f"if not os.path.exists('hung'): open('hung', 'w'); time.sleep(600)\n{UNTIMED}"
    results = run("random", tests=2, timeout="2s", retries=0, report=False, **rig(tmp_path, hanging))
    assert results.tests["status"].eq("error").tolist() == [True, False]
    assert results.tests["duration_s"][0] >= 2


def test_errors_in_a_row_stop_the_session_until_it_is_resumed(tmp_path):
    options = rig(tmp_path, f"assert os.path.exists('mended'), 'no server'\n{TIMED}")
    stopped = cli("run", generator="random", tests=10, max_errors=3, out="out", **options)
    assert stopped.exit_code == 3
    assert "3 errors in a row" in stopped.stderr
    assert "no server" in stopped.stderr
    assert "hairpin resume out" in stopped.stderr
    write(tmp_path / "mended", "")
    result = cli_json("resume", "out")
    assert (result["tests"], result["errors"], result["finished"]) == (10, 3, True)


def test_errors_in_a_worker_stop_a_comparison(tmp_path):
    options = rig(tmp_path, "raise OSError('gone')")
    assert (
        cli(
            "compare", generators="random,art", repetitions=3, tests=9, workers=2, out="out", **options
        ).exit_code
        == 3
    )
    with pytest.raises(BackendUnusableError, match="gone"):
        resume("out", report=False)
    assert resume("out", max_errors=0, report=False).sessions["errors"].tolist() == [9] * 6


def test_what_the_user_prints_stays_off_stdout(tmp_path):
    noisy = f"print('rubbish'); os.write(1, b'more rubbish')\n{TIMED}"
    stdout, stderr = start("run", "--json", generator="random", tests=3, **rig(tmp_path, noisy)).communicate()
    assert json.loads(stdout)["tests"] == 3
    assert "more rubbish" in stderr


def plug_in(tmp_path, ask):
    source = f"""class Mine:
    def __init__(self, space, **rest): self.space = space
    def tell(self, outcome): pass
    def ask(self, n): {ask}
"""
    return f"python:{write(tmp_path / 'mine.py', source)}:Mine"


def test_a_generator_that_repeats_itself_runs_its_scenario_once(tmp_path):
    same = plug_in(tmp_path, "return [self.space.scenario(self.space.low)]")
    results = run(same, tests=5, report=False, **rig(tmp_path))
    assert len(results.tests) == 1
    assert results.record.sessions["ending"].item() == "generator"


@pytest.mark.parametrize(
    ("ask", "expected"),
    [
        ("return 1 / 0", r"ZeroDivisionError.*mine.py, line 4"),
        ("return {}", "Return a list of dicts"),
        (
            "return [self.space.scenario(self.space.low) | {'cars': 99}]",
            "cars is 99. It must be a whole number from 0 to 6",
        ),
    ],
)
def test_a_broken_generator_is_explained(tmp_path, ask, expected):
    with pytest.raises(InputError, match=expected):
        run(plug_in(tmp_path, ask), tests=5, report=False, **rig(tmp_path))
