"""A function's or command's plain trace, from the answer to the verdict, the report and the viewer."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from support import cli, cli_json, make_space, rig, write

from hairpin import harness
from hairpin.harness.backends.command import CommandBackend
from hairpin.harness.backends.traces import folder_of_run
from hairpin.harness.output.troubles import troubles
from hairpin.harness.output.viewer.film import film_of
from hairpin.scenarios import BackendSetup, InputError, Run, Trace
from hairpin.scenarios.traces.plain import read_trace

SPACE = """
[variables]
delay_s = { values = [0.5, 1.5, 9.0] }
start_s = { values = [1.0, 9.0] }
[requirements]
brakes = { formula = "always((cut_in > 0.5) implies eventually[0:1s](acceleration < -1.0))" }
"""
CUT_IN = """
t = [n / 10 for n in range(STEPS)]
trace = {
    "time_s": t,
    "cut_in": [now >= s["start_s"] for now in t],
    "acceleration": [-3.0 * (now >= s["start_s"] + s["delay_s"]) for now in t],
    "actors": {
        "other": {"x": [30 + 10 * now for now in t], "y": 0, "length": 4, "width": 2},
        "ego": {"x": [12 * now for now in t], "y": 0, "length": 4, "width": 2},
    },
    "road": [[-20, 0], [200, 0]],
}
""".replace("STEPS", "51")
SCENARIO = {"delay_s": 1.5, "start_s": 1.0}


def test_verdicts_vacuity_and_films_of_a_function(tmp_path):
    options = rig(tmp_path, CUT_IN + "open('calls', 'a').write('x')\nreturn {'trace': trace}", SPACE)
    results = harness.run("random", tests=6, out="out", **options)
    assert "3 tests passed brakes vacuously" in troubles(results)[0].text
    cli_json("export", "out", format="csv", out="tests.csv")
    tests = pd.read_csv(tmp_path / "tests.csv")
    fired = tests[tests["start_s"] == 1].sort_values("delay_s")
    assert fired[["status", "brakes", "brakes_vacuous"]].to_numpy().tolist() == [
        ["pass", 2, 0],
        ["violation", -1, 0],
        ["violation", -1, 0],
    ]
    assert results.to_json()["vacuous"] == {"brakes": tests["test"][tests["start_s"] == 9].tolist()}
    cli_json("export", "out", format="junit", out="tests.xml")
    assert (tmp_path / "tests.xml").read_text().count("vacuous pass of brakes") == 3

    page = (tmp_path / "out" / "report.html").read_text()
    clips = json.loads(re.search('id="viewer-data">(.*?)</script>', page)[1])["clips"]
    assert (tmp_path / "calls").read_text() == "x" * 6
    assert len(clips) == 6
    assert sum("vacuously" in clip["note"] for clip in clips) == 3
    assert [(m["time_s"], m["violation"]) for m in clips[0]["film"]["moments"]] == [(1, False), (2, True)]
    assert [strip["name"] for strip in clips[0]["film"]["strips"]] == [
        "cut_in",
        "acceleration",
        "Speed",
        "Distance",
    ]


def test_a_later_run_that_went_otherwise_does_not_play_for_the_stored_one(tmp_path):
    keeper = CommandBackend(BackendSetup(make_space({"a": {"values": [1]}}), "true", folder=tmp_path))
    for gap in (-1.0, 3.0):
        keeper.keep_trace({"a": 1}, 7, Run({"gap": gap}, trace=Trace([0], signals={"gap": np.array([gap])})))
    assert keeper.kept_trace(folder_of_run(tmp_path, {"a": 1}, 7, {"gap": -1})).signals["gap"].tolist() == [
        -1
    ]
    assert folder_of_run(tmp_path, {"a": 1}, 7, {"gap": 2}) is None


def test_a_command_may_print_a_trace_of_megabytes(tmp_path):
    body = CUT_IN.replace("range(51)", "range(30_000)")
    program = write(
        tmp_path / "rig.py",
        f"import json\ns = json.loads(input())\n{body}\nprint(json.dumps({{'trace': trace}}))",
    )
    options = {
        "backend": f"command:{sys.executable} -S {program}",
        "space": write(tmp_path / "s.toml", SPACE),
    }
    result = harness.replay(SCENARIO, **options)
    assert (result.status, result.error, len(result.trace.time_s)) == ("violation", None, 30_000)


def test_whatever_keeps_a_formula_from_being_judged_is_an_error(tmp_path):
    flaws = {
        "answer = {'brakes': 5.0}": "the run gave no trace",
        "del trace['cut_in']; trace['cutin'] = 0": "no signal 'cut_in'. Did you mean 'cutin'?",
        "trace['cut_in'].pop()": "trace.cut_in: has 50 values for 51 steps",
        "trace['acceleration'][20:] = [float('nan')] * 31": "acceleration has no value",
        "trace['time_s'][7] = 0.6": "step 7 is 0.6 after 0.6",
        "answer['trace'] = 'gone.json'": "gone.json: no such file",
    }
    body = (
        CUT_IN
        + f"answer = {{'trace': trace}}\nexec({list(flaws)}[s['flaw']], scope := locals())\nreturn scope['answer']"
    )
    options = rig(
        tmp_path,
        body,
        SPACE.replace("[variables]", "[variables]\nflaw = { min = 0, max = 5, integer = true }"),
    )
    scenarios = pd.DataFrame([SCENARIO | {"flaw": number} for number in range(len(flaws))])
    scenarios.to_csv(tmp_path / "s.csv", index=False)
    assert cli("evaluate", "s.csv", out="r.csv", retries=0, max_errors=0, **options).exit_code == 3
    assert set(pd.read_csv(tmp_path / "r.csv")["status"]) == {"error"}
    for number, words in enumerate(flaws.values()):
        assert words in harness.replay(SCENARIO | {"flaw": number}, retries=0, **options).error


def test_doctor_names_all_that_is_of_no_use(tmp_path):
    answer = "{'trace': trace | {'road': 'gone.xodr', 'mode': ['a'] * 51}, 'speeds': [1, 2], 'who': 'me', 'start_s': 1}"
    checks = cli_json("doctor", **rig(tmp_path, f"{CUT_IN}return {answer}", SPACE))["checks"]
    unused = [check["found"].partition(":")[0] for check in checks if check["name"] == "not used"]
    assert sorted(unused) == ["speeds", "start_s", "trace.mode", "trace.road", "who"]
    assert "51 steps over 5 s, the ego 'ego' and 1 other, no road" in checks[0]["found"]


def test_a_function_may_return_a_trace_of_the_public_types(tmp_path):
    body = """
    from hairpin.scenarios import Event, Lane, Road, Segment, Trace, Track
    ego, other = (Track(str(x), "car", 4, 2, [0, x], [y, y], [0, 0], [x, x]) for x, y in ((1, 0), (2, 5)))
    road = Road((Segment(0, 0, 0, 50),), (Lane(0, 3.5),))
    return {"trace": Trace([0, 1], road, ego, (other,), events=(Event(1, "arrived"),))}
    """
    space = SPACE.partition("brakes")[0] + 'clear = { formula = "always(distance_m > 1)" }'
    result = harness.replay(SCENARIO, **rig(tmp_path, body, space))
    assert (result.measures, result.trace.events[0].kind) == ({"clear": 2}, "arrived")


def test_formulas_on_sim_agree_with_its_own_measures():
    results = harness.run(
        "random", space="lead-braking", tests=80, report=False, require=["always(distance_m > 0)"]
    )
    own, formula = results.tests["min_distance_m"], results.tests["always(distance_m > 0)"]
    assert 0 < (own <= 0).sum() < 80
    assert ((formula <= 0) == (own <= 0)).all()
    assert np.maximum(formula, 0).tolist() == pytest.approx(np.maximum(own, 0).tolist(), abs=0.02)


def test_a_breach_is_marked_with_its_signals_value():
    below = make_space({"a": {"values": [1]}}, {"slow": {"formula": "always(v < 2.5)"}}).targets
    film = film_of(Trace([0, 1, 2], signals={"v": [1, 3, 9]}), below, [below[0].formula])
    assert (film.violation[:3], film.strips[0].levels) == ((1, "v is 3: breaks slow", True), (2.5,))


def moving(**changes):
    ego = {"x": [0, -10, -20], "y": [0, 0, 0], "heading": [np.pi] * 3, "length": 4, "width": 2}
    return {"time_s": [0, 1, 2], "actors": {"ego": ego | changes}}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (moving(heading=[180] * 3), "degrees"),
        (moving(length=None, lenght=12), "Did you mean 'length'"),
        (moving(width=-1), "above 0"),
        (moving(x=[0, 1]), "2 values for 3 steps"),
        (moving(x=["0", "1", "2"]), "no number"),
        (moving(heading=[0, None, 0]), "no value"),
        (moving() | {"ego": "me"}, "one of `actors`"),
        (moving() | {"actors": [{}]}, "by name"),
        ({"time": [0]}, "needs `time_s`"),
    ],
)
def test_what_could_change_a_verdict_refuses_the_trace(given, words, tmp_path):
    with pytest.raises(InputError, match=words):
        read_trace(given, tmp_path)


def test_films_of_map_coordinates_clock_times_and_signals_alone(tmp_path):
    far = moving(x=[5e5, 5e5 - 10, None], y=5.4e6) | {"time_s": [1.7e9, 1.7e9 + 1, 1.7e9 + 2]}
    film = film_of(read_trace(far | {"road": [[5e5, 5.4e6], [4.999e5, 5.4e6]]}, tmp_path)[0], [])
    assert film.time_s.tolist() == [0, 1, 2]
    assert np.abs(film.camera[:, :2]).max() < 20
    assert max(np.abs(polygon).max() for shape in film.scenery for polygon in shape.polygons) < 101
    bare = film_of(Trace([0, 1], signals={"drift": [1e-4, 2.5e-4]}), []).to_json()
    assert (bare["sprites"], bare["strips"][0]["values"]) == ([], [1e-4, 2.5e-4])
