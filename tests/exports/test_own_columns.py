"""`mode`, `avoidable` and `signature` come back from our exports, and take nothing of the user's away."""

from pathlib import Path

import pytest
from support import write

from hairpin.harness import evaluate, export, make_report, run

SPACE = """
[variables]
x = {{ min = 0.0, max = 1.0 }}
{} = {{ values = ["eco", "sport"] }}
[requirements]
safe = {{ measure = "{}", above = 0.0 }}
"""
RIG = """
from hairpin.scenarios import Backend, Run
class Rig(Backend):
    clock = "simulated"
    def run(self, s, seed):
        hit = None if s["x"] > 0.6 else "=kerb" if int(s["x"] * 1e6) % 2 else "car"
        return Run({self.space.targets[0].measure: s["x"] - 0.6}, 1.0, signature=hit)
class Reference(Rig):
    def run(self, s, seed):
        return Run({self.space.targets[0].measure: s["x"] - 0.3}, 1.0)
"""


def searched(variable="style", measure="room"):
    rig, space = write(Path("rig.py"), RIG), write(Path("s.toml"), SPACE.format(variable, measure))
    options = {"backend": f"python:{rig}:Rig", "space": space}
    return run(
        "random", tests=30, out="a", report=False, reference=f"python:{rig}:Reference", **options
    ), options


@pytest.mark.parametrize(
    ("variable", "measure"),
    [("style", "room"), ("mode", "signature"), ("Signature", "avoidable"), ("avoidable", "Mode")],
)
def test_every_format_loads_back_with_its_modes(variable, measure):
    results, options = searched(variable, measure)
    tests = results.tests
    assert set(tests[variable]) == {"eco", "sport"}
    assert tests[measure].equals(tests["x"] - 0.6)
    assert tests.iloc[:, -2].dropna().tolist() == (tests["x"][tests["x"] <= 0.6] > 0.3).tolist()
    assert set(results.modes["signature"]) == {"=kerb", "car"}
    for ending in ("csv", "parquet", "json"):
        export("a", f"a.{ending}")
        loaded = make_report(f"a.{ending}", space=options["space"], report=False)
        assert repr(loaded.tests.to_dict("list")) == repr(tests.to_dict("list"))
    pool = run("random", backend="recorded:a.csv", space=options["space"], tests=30, report=False)
    assert set(pool.modes["signature"]) == {"=kerb", "car"}


def test_evaluate_gives_todays_signatures_beside_the_given_ones():
    results, options = searched()
    results.tests.assign(signature="stale").to_csv("old.csv", index=False)
    rows = evaluate("old.csv", "new.csv", **options)
    assert (set(rows["given_signature"]), rows["avoidable"].count()) == ({"stale"}, 0)
    assert (
        make_report("new.csv", space=options["space"], report=False)
        .tests["signature"]
        .equals(results.tests["signature"])
    )
