"""What functions and commands answer: nothing odd is a pass, and nothing erases a violation."""

import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_space, write

from hairpin.harness.backends.answers import fields_of_answer, fields_of_output
from hairpin.harness.backends.command import CommandBackend
from hairpin.harness.backends.function import FunctionBackend
from hairpin.harness.backends.recorded import RecordedBackend
from hairpin.harness.engine.attempt import checked
from hairpin.scenarios import BackendSetup, Run
from hairpin.scenarios.outcome import judge

SPACE = make_space(
    {"x": {"min": 0.0, "max": 9.0}},
    {"clear": {"measure": "gap", "above": 0.0}, "smooth": {"measure": "jerk", "below": 9.0}},
    target=["clear"],
)
HIT, FINE = '{"gap": -1}', '{"gap": 5}'


def status(run):
    run = checked(run, SPACE)
    return judge(bool(SPACE.broken(run.measures)), run.error is not None, run.invalid)


def of_function(answer):
    return Run(**fields_of_answer(answer, SPACE.measures))


def of_command(answer):
    return printed(json.dumps(answer))


def printed(text):
    return Run(**fields_of_output(text, SPACE))


@pytest.mark.parametrize("read", [of_function, of_command])
@pytest.mark.parametrize(
    ("beside", "said"),
    [
        ({"status": "error", "error": "lost the ego car"}, "lost the ego car"),
        ({"status": "ok", "error": "lost the ego car"}, "lost the ego car"),
        ({"Error": "lost the ego car"}, "lost the ego car"),
        ({"error": True}, "error = True"),
        ({"error": 3}, "error = 3"),
        ({"errors": ["no map"]}, "no map"),
        ({"status": "error"}, "status 'error'"),
        ({"status": "FAILED"}, "status 'FAILED'"),
        ({"status": "timeout"}, "status 'timeout'"),
        ({"status": "diverged"}, 'has "ok" or no status'),
        ({"status": 500}, "status 500"),
        ({"status": False}, "status False"),
        ({"success": False}, "success = false"),
        ({"timed_out": True}, "timed_out = true"),
        ({"duration_s": "soon"}, "'duration_s', but 'soon'"),
        ({"jerk": "n/a"}, "'jerk', but 'n/a'"),
        ({"jerk": [1, 2]}, "'jerk', but [1, 2]"),
        ({f"m{n}": n for n in range(10_001)}, "more than 10,000 measures"),
    ],
)
def test_what_is_wrong_beside_the_measure_is_an_error_unless_that_is_broken(read, beside, said):
    fine, hit = (read(beside | {"gap": gap}) for gap in (5, -1))
    assert (status(fine), status(hit)) == ("error", "violation")
    assert said in fine.error
    assert hit.measures["gap"] == -1


@pytest.mark.parametrize("read", [of_function, of_command])
@pytest.mark.parametrize(
    "beside",
    [
        {"status": "ok", "error": None},
        {"status": " Completed", "error": ""},
        {"status": 0, "error": False, "errors": []},
        {"status": True, "success": True, "timeout": 60, "failed": False},
        {"error": 0.25, "note": "a float of that name is a measure", "duration_s": None, "jerk": None},
    ],
)
def test_a_rig_may_say_that_all_is_well(read, beside):
    assert status(read(beside | {"gap": 5})) == "pass"


@pytest.mark.parametrize("read", [of_function, of_command])
def test_a_scenario_may_be_invalid(read):
    run = read({"status": "invalid", "error": "the cars overlap"})
    assert (status(run), run.error) == ("invalid", "the cars overlap")


@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        (None, "error"),
        ("5", "error"),
        ("-1", "violation"),
        (-(10**400), "violation"),
        (np.ones(2), "error"),
        (1j, "error"),
    ],
    ids=["none", "text", "broken text", "huge", "array", "complex"],
)
def test_what_is_no_float_is_no_pass(gap, expected):
    assert status(of_function({"gap": gap})) == expected


def test_a_signature_is_handed_on():
    assert of_command({"gap": -1, "signature": "cyclist"}) == Run({"gap": -1.0}, signature="cyclist")


def test_a_space_may_require_a_measure_called_success_or_error():
    run = Run(**fields_of_answer({"success": False, "error": 2}, ["success", "error"]))
    assert run == Run({"success": 0.0, "error": 2.0})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{FINE}\nsimulator shut down\n", "pass"),
        (f"{FINE}bye", "pass"),
        (f'{FINE}\n{{"level": "info", "status": "closing"}}\n{{sim}} done', "pass"),
        (f"{HIT}\n{FINE}\nINFO result was {FINE}", "pass"),
        (f"\x1b[32m{FINE}\x1b[0m", "pass"),
        (json.dumps({"gap": 5, "steps": [{"gap": -1}]}, indent=1) + "\nbye", "pass"),
        (f'{FINE}\n{{"status": "error", "error": "lost"}}', "error"),
        (f'{FINE}\n{{"ga', "error"),
        (f"{FINE}\nRESULT {{'gap': 4}}", "error"),
        ('{"steps": [\n{"gap": 5},\n{"gap": 5}', "error"),
        ('{"gap": 5, "jerk": nan}', "error"),
        ('{"gap": -1, "jerk": nan}', "violation"),
        ('{"gap": -1, "note": "cut sho', "violation"),
        (f"{FINE}\n...{HIT}", "violation"),
        (f"{HIT}\nthe last run had {FINE}", "violation"),
        (f'{HIT}\n{{"jerk": 1}}', "violation"),
        (f'{HIT}\n{{"gap": null, "status": "error"}}', "violation"),
        (f'{HIT}\n{{"status": "invalid"}}', "violation"),
    ],
)
def test_the_answer_is_found_among_what_else_is_printed(text, expected):
    assert status(printed(text)) == expected


NOISE = st.lists(st.text(st.characters(exclude_characters="{g\x1b", codec="utf-8"), max_size=30), max_size=4)


@given(NOISE, st.floats(allow_nan=False), NOISE, st.sampled_from([None, 0, 2]))
def test_lines_of_text_around_an_answer_change_nothing(before, gap, after, indent):
    answer = json.dumps({"gap": gap, "duration_s": 2}, indent=indent)
    assert printed("\n".join([*before, answer, *after])) == Run({"gap": gap}, 2.0)


@pytest.mark.parametrize(
    ("then", "said"),
    [
        ("exit 3", "exit code 3"),
        ("kill -SEGV $$", "SIGSEGV"),
        ("touch printed; sleep 600", "was stopped"),
        ("yes", "more than the limit"),
    ],
)
def test_a_collision_that_a_command_printed_outlasts_its_end(tmp_path, then, said):
    write(tmp_path / "rig.sh", f"echo '{HIT}'; {then}")
    backend = CommandBackend(BackendSetup(SPACE, "sh rig.sh", {"max_output_mb": 4}))
    watch = backend.watch(60)
    backend._closed.is_set = (tmp_path / "printed").exists
    run = backend.run_once({"x": 1}, 0, watch)
    assert (status(run), said in run.error) == ("violation", True)


def test_an_answer_is_kept_through_megabytes_of_farewell(tmp_path):
    write(tmp_path / "rig.sh", f"echo '{FINE}'; seq 600000")
    assert CommandBackend(BackendSetup(SPACE, "sh rig.sh")).run({"x": 1}, 0) == Run({"gap": 5.0})


def test_a_process_that_a_function_forks_never_answers_for_it(tmp_path):
    source = """import os, sys
def fork(then):
    if (child := os.fork()) == 0:
        return then()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
fork(lambda: None)
def drive(s):
    code = fork([sys.exit, lambda: sys.exit(4), lambda: 1 / 0, lambda: -1][s["x"]])
    return {"gap": code}
"""
    with closing(
        FunctionBackend(BackendSetup(SPACE, f"{write(tmp_path / 'rig.py', source)}:drive"))
    ) as backend:
        assert [backend.run({"x": x % 4}, 0) for x in range(5)] == [
            Run({"gap": code}) for code in (0, 4, 1, 0, 0)
        ]


def test_a_recorded_violation_needs_no_duration(tmp_path):
    table = write(tmp_path / "runs.csv", "x,gap,duration_s\n1,5,60\n2,-1,\n3,5,\n4,,60\n")
    backend = RecordedBackend(BackendSetup(SPACE, str(table)))
    assert backend.space.pool.ravel().tolist() == [1, 2]
    assert backend.run({"x": 2.0}, 0) == Run({"gap": -1.0})
    assert not backend.needs_rig
