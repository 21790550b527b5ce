"""The package's shape, and its Python calls as the manual describes them."""

import inspect
import json
import re
import subprocess
import sys
import tomllib
import typing

import numpy as np
import pytest
from support import ROOT, TIMED, rig, write
from typer.main import get_command

from hairpin import harness, scenarios
from hairpin.harness.cli.app import app

PYTHON_PAGE = (ROOT / "docs" / "reference" / "python.md").read_text()
CALLS = {
    **{name: name for name in ("run", "compare", "resume", "regress", "replay", "explain", "evaluate")},
    **{name: name for name in ("export", "census", "calibrate", "doctor")},
    "report": "make_report",
    "import": "import_sessions",
    "images select": "select_images",
    "images report": "report_selection",
    "images faults": "find_faults",
    "images compare": "compare_selectors",
    "images retrain": "retrain",
}
# These shape a command's output or exit code, or have a call of their own.
NO_KEYWORDS = {"--json", "--fail-on-violation", "--allow-errors", "--remedies", "--dry-run", "--recording"}
NO_KEYWORDS_OF = {"replay": {"--violations"}}
HEAVY = {
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
    "numba",
    "dowhy",
    "causallearn",
    "pymoo",
    "matplotlib",
    "torch",
}


def test_selectors_folder_does_not_shadow_the_standard_module():
    assert not (ROOT / "selectors" / "__init__.py").exists()
    code = "import selectors; print(selectors.DefaultSelector.__name__)"
    assert "Selector" in subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)


def test_help_imports_no_heavy_library():
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from hairpin.harness.cli.app import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True)
    assert "compare" in done.stdout
    assert "typer" in done.stderr.split()
    assert not HEAVY & set(done.stderr.split())


def test_every_source_folder_is_packaged():
    packaged = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        ".".join(("hairpin", *path.parent.relative_to(ROOT).parts))
        for top in ("scenarios", "causal", "selectors", "harness")
        for path in (ROOT / top).rglob("*.py")
    }
    assert folders == set(packaged)


def test_every_public_name_loads_and_is_documented():
    documented = set(re.findall(r"`(\w+)", PYTHON_PAGE))
    for package in (harness, scenarios):
        assert not [name for name in package.__all__ if not callable(getattr(package, name))]
        assert not set(package.__all__) - documented


def test_the_python_example_in_the_docs_runs():
    example = re.search(r"```python\n(.*?)```", PYTHON_PAGE, re.DOTALL)[1]
    smaller = "repetitions=1, workers=1, census=small.out, report=False"
    *setup, last = example.replace("repetitions=10", smaller).splitlines()
    names = {"small": harness.census(sample=100, out="census")}
    exec("\n".join(setup), names)
    assert eval(last, names) is True


def documented_calls():
    """From the manual's table: for each call, the name of its result's type and that result's members."""
    calls, above = {}, []
    for names, returns, described in re.findall(r"^\| (`.*?) \| (.*?) \|(.*)\|$", PYTHON_PAGE, re.MULTILINE):
        members = re.findall(r"`(\w+)", described) + (above if "the same" in described else [])
        kind = re.fullmatch(r"`(\w+)`", returns)
        calls |= dict.fromkeys(re.findall(r"`(\w+)`", names), (kind and kind[1], members))
        above = members
    return calls


def as_documented(call, *arguments, **options):
    """Make the call, and hold its result to the manual."""
    result = getattr(harness, call)(*arguments, **options)
    kind, members = documented_calls()[call]
    assert kind in (None, type(result).__name__)
    assert not [member for member in members if not hasattr(result, member)]
    if "to_json" in members:
        assert json.loads(json.dumps(result.to_json()))
    return result


def test_the_manual_lists_every_call():
    functions = {name for name in harness.__all__ if not inspect.isclass(getattr(harness, name))}
    assert set(documented_calls()) == functions


def keywords_of(function):
    """With those that it takes as `**options: Unpack[...]`, or hands on to `ImageInputs`."""
    keywords = set()
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if name in ("inputs", "stated"):
            keywords |= keywords_of(harness.ImageInputs)
        elif parameter.kind is parameter.VAR_KEYWORD:
            keywords |= set(typing.get_args(parameter.annotation)[0].__annotations__)
        else:
            keywords.add(name)
    return keywords


@pytest.mark.parametrize("words", CALLS)
def test_a_call_takes_the_flags_of_its_command(words):
    command = get_command(app)
    for word in words.split():
        command = command.get_command(None, word)
    flags = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
    flags -= NO_KEYWORDS | NO_KEYWORDS_OF.get(words, set())
    wanted = {"changes" if flag == "--set" else flag[2:].replace("-", "_") for flag in flags}
    assert not wanted - keywords_of(getattr(harness, CALLS[words]))


def crashes(tests, limit=20):
    """The planted truth of the rig in support.py."""
    return tests["gap_m"] - tests["cars"] <= limit


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    return as_documented("run", "random", tests=60, out=folder / "out", report=False, **rig(folder))


def test_results_hold_the_planted_failures(searched):
    tests = searched.tests
    assert 0 < crashes(tests).sum() < len(tests) == 60
    assert list(tests["status"] == "violation") == list(crashes(tests))
    for call in ("resume", "make_report"):
        again = as_documented(call, searched.out, report=False)
        assert again.summary.loc["random", "violations"] == crashes(tests).sum()
    exported = as_documented("export", searched.out, "failures.csv", violations=True)
    assert list(exported["test"]) == list(tests["test"][crashes(tests)])


def test_a_comparison_pairs_its_sessions(tmp_path):
    options = {"repetitions": 2, "tests": 3, **rig(tmp_path)}
    assert as_documented("dry_run", "compare", ["random", "art"], **options)["repetitions"] == 2
    results = as_documented("compare", ["random", "art"], report=False, **options)
    assert (len(results.tests), len(results.sessions), len(results.pairs)) == (12, 4, 1)


def test_a_changed_replay_and_a_table_give_the_rigs_measures(searched, tmp_path):
    changed = as_documented("replay", searched.out, 1, changes={"gap_m": 30.0, "cars": 2})
    assert (changed.measures["min_distance_m"], changed.status) == (8, "pass")
    table = write(tmp_path / "table.csv", "side,gap_m,cars,road,exit\nleft,10,1,0,0\nleft,50,0,0,0\n")
    assert list(as_documented("evaluate", table, **rig(tmp_path))["min_distance_m"]) == [-11, 30]


def test_a_steady_rigs_violations_all_recur(tmp_path):
    searched = harness.run("random", tests=12, report=False, **rig(tmp_path))
    again = as_documented("replay_violations", searched.out, repeat=2).tests
    assert list(again["test"]) == list(searched.tests["test"][crashes(searched.tests)]) != []
    assert set(again["runs"]) == set(again["violations"]) == {2}


def test_the_explanation_and_the_oracle_find_the_planted_cause(searched):
    assert as_documented("explain", searched.out, write=False).causes.iloc[0]["variable"] == "gap_m"
    rest = {"side": "left", "cars": 3, "road": 0, "exit": 0}
    chances = as_documented("train_oracle", searched.out).predict([rest | {"gap_m": 6}, rest | {"gap_m": 59}])
    near, far = np.ravel(chances)
    assert near > 0.5 > far


def test_regress_finds_the_planted_change(searched, tmp_path):
    worse = rig(tmp_path, TIMED.replace("20", "25"))["backend"]
    found = as_documented("regress", searched.out, backend=worse, tests=0, report=False)
    old = searched.tests
    expected = old["gap_m"][crashes(old, 25) & ~crashes(old)]
    assert sorted(found.newly_failing["gap_m"]) == sorted(expected) != []
    assert found.newly_passing.empty


def test_doctor_tells_a_sound_rig_from_a_broken_one(tmp_path):
    assert as_documented("doctor", **rig(tmp_path)).healthy
    assert not as_documented("doctor", **rig(tmp_path, "raise OSError", name="broken")).healthy


def test_a_census_reads_back_and_a_fitted_profile_runs():
    taken = as_documented("census", sample=40, out="census")
    assert as_documented("read_census", "census").distinct == len(taken.failures) > 0
    harness.run("random", tests=12, out="runs", report=False)
    harness.export("runs", "runs.csv")
    fitted = as_documented("calibrate", ["runs.csv"], "lab.toml", folds=0, effort=0.01)
    assert harness.doctor(f"sim:{fitted.profile}").healthy


def test_the_image_calls_find_the_planted_mistakes():
    np.save("images.npy", np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8))
    labels = np.arange(30) % 2
    right = np.where(np.arange(30) < 4, 0.45, 0.9)
    np.save("labels.npy", labels)
    np.save("probabilities.npy", np.where(labels[:, None] == [0, 1], right[:, None], 1 - right[:, None]))
    inputs = harness.ImageInputs("images.npy", probabilities="probabilities.npy", features="pixels")

    picks = as_documented("select_images", inputs, 4, method="gini", out="picks.csv").table
    assert set(picks["id"]) == {0, 1, 2, 3}
    picks.assign(label=labels[picks["id"]]).to_csv("picks.csv", index=False)
    assert as_documented("report_selection", "picks.csv").to_json()["mispredictions"] == 4
    assert as_documented("find_faults", inputs, "labels.npy").to_json()["faults"] == 2
    compared = as_documented("compare_selectors", inputs, "labels.npy", 4, methods=["gini", "maxp"])
    assert set(compared.runs["mispredictions"]) == {4}


def test_bad_input_raises_the_documented_error():
    with pytest.raises(scenarios.InputError, match="cut-in") as raised:
        harness.run(space="cut-inn")
    assert isinstance(raised.value, scenarios.HairpinError)
