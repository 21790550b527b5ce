import pytest
from support import CUT_IN, cli, cli_json, rig, write

from hairpin.harness import run
from hairpin.scenarios import InputError

CASES = {
    "run --generator rbts": "Did you mean 'rbst'",
    "run --generator python:missing.py:Mine": "missing.py: no such file",
    "run --generator python:rig.py:drive": "has no method 'ask'",
    "run --backend simm": "Did you mean 'sim'",
    "run --backend recorded:": "names no table",
    "run --backend recorded:nothing.csv": "nothing.csv: no such file",
    "run --backend python:rig.py": "python:FILE:FUNCTION",
    "run --backend python:rig.py:driv": "Did you mean 'drive'",
    "run --backend python:no_such_module:f": "no module 'no_such_module'",
    "run --backend python:broken.py:f": "SyntaxError",
    "run --backend python:other.py:two": "one dict of variables",
    "run --backend python:rig.py:drive --driver careful": "has no driver",
    "run --space drivng": "Did you mean 'driving'",
    "run --space spaec.toml": "Did you mean 'space.toml'",
    "run --space space.toml": "side",
    "run --target no_colision": "Did you mean 'no_collision'",
    "run --budget 120": "Write 90s, 120m",
    "run --budget 5m --tests 5": "Give only one",
    "run --tests 0": "1 or more",
    "run --tests many": "--tests",
    "run --test 5": "--tests",
    "run --seed -1": "0 or more",
    "run --workers 0": "--workers",
    "run --retries -1": "--retries",
    "run --timeout soon": "--timeout",
    "run --prior -3": "--prior",
    "run --prior nothing.csv": "no such file",
    "run --prior .": "holds no Hairpin results",
    "run --config c.toml --generator wide": "[generators.wide]: unknown key 'candidate'. Did you mean 'candidates'",
    "run --config c.toml --generator none": "[generators.none]: candidates = 0",
    "run --config c.toml --generator vague": 'use = "NAME"',
    "run --config c.toml --generator wdie": "Did you mean 'wide'",
    "run --config space.toml": "unknown key 'name'",
    "run --generator random --out rig.py": "is a file",
    "run --generator random --out rig.py/inside": "cannot be written",
    "compare": "names no generator",
    "compare --generators art,art": "twice",
    "compare --generators art,randm": "Did you mean 'random'",
    "compare --generators art --repetitions 0": "--repetitions",
    "resume nowhere": "no such folder",
    "report nowhere": "no such file",
    "report rig.py": "--space",
    "replay nowhere 1": "no such folder",
    "replay rig.py": "not valid JSON",
    "export nowhere --out x.csv": "no such file",
    "export . --format cvs --out x.csv": "Did you mean 'csv'",
    "evaluate nothing.csv --out x.csv": "no such file",
    "import . --out x.csv": "holds no session",
}
CONFIG = """
[generators.wide]
use = "art"
candidate = 5
[generators.none]
use = "art"
candidates = 0
[generators.vague]
candidates = 5
"""


@pytest.mark.parametrize("command", CASES)
def test_bad_input_gets_its_message_before_any_test_runs(tmp_path, command):
    rig(tmp_path)
    write(tmp_path / "broken.py", "def f(:")
    write(tmp_path / "other.py", "def two(a, b): pass")
    write(tmp_path / "c.toml", CONFIG)
    result = cli(*command.split(), "--json")
    assert result.exit_code == 2
    assert CASES[command] in result.stderr
    assert not result.stdout
    assert not list(tmp_path.rglob("results.sqlite"))


def test_a_python_call_refuses_an_unknown_option():
    with pytest.raises(InputError, match="Did you mean 'budget'"):
        run("random", budgte="5m")


def test_fail_on_violation(tmp_path):
    for distance, code in ((0, 1), (1, 0)):
        options = rig(tmp_path, f'return {{"min_distance_m": {distance}}}')
        assert cli("run", "--fail-on-violation", generator="random", tests=2, **options).exit_code == code


def test_variants_from_the_config_are_stored_with_the_results(tmp_path):
    options = rig(tmp_path, space=CUT_IN)
    config = f'[generators.one]\nuse = "art"\ncandidates = 1\n[backends.lab]\nuse = "{options["backend"]}"'
    options |= {"backend": "lab", "config": write(tmp_path / "c.toml", config), "tests": 20, "out": "out"}
    cli_json("compare", generators="one,random,art", repetitions=1, **options)
    (tmp_path / "c.toml").unlink()
    found = cli_json("compare", repetitions=2, out="out")["generators"]
    # With one candidate there is nothing to choose, so it draws what `random` draws.
    assert found["one"]["closeness"] == found["random"]["closeness"] != found["art"]["closeness"]
    assert len(found["one"]["closeness"]) == 2


def test_list_names_what_can_be_used():
    listed = cli_json("list")
    assert {"random", "art", "rbst", "rbst-paper", "surrogate-ga"} <= set(listed["generators"])
    assert "774,144 scenarios" in listed["spaces"]["driving"]
    assert "recorded:TABLE" in cli("list").stdout
