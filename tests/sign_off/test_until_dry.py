"""`--until-dry`, on systems whose modes are planted at known tests."""

import numpy as np
import pytest
from support import at_test, cli, interrupted, make_space, rig

from hairpin import harness
from hairpin.causal.modes import dry_spell
from hairpin.harness.output.summary import opening
from hairpin.scenarios import Outcome
from hairpin.scenarios.errors import InputError

SPACE = """
[variables]
x = { min = 0.0, max = 1.0 }
y = { min = 0.0, max = 1.0 }
[requirements]
clear = { measure = "gap", above = 0.0 }
"""
TWO_BUGS = """
if 0.45 < s["y"] < 0.55:
    return {"status": "invalid"}
return {"gap": min(s["x"] - 0.15, 0.95 - s["x"]), "duration_s": 1 + 50 * s["y"]}
"""


def test_a_search_ends_n_verdicts_after_its_last_planted_bug_with_workers_and_after_a_stop(
    tmp_path, monkeypatch
):
    options = rig(tmp_path, TWO_BUGS, SPACE) | {"until_dry": 40, "tests": 500, "report": False}
    plain = harness.run("random", out=tmp_path / "plain", **options)
    tests = plain.tests[plain.tests["status"] != "invalid"]
    last = max(tests["test"][tests["x"] <= 0.15].min(), tests["test"][tests["x"] >= 0.95].min())
    assert (tests["test"] > last).sum() == 40 < len(plain.tests) - last
    found = plain.to_json()
    assert (found["modes"], found["last_new_mode"], found["ending"]) == (2, last, "dry")
    assert f"The last new mode came at test {last}, and 40 tests with a verdict after it found no other." in (
        opening(plain).lines
    )
    assert "--until-dry 40" in plain.record.plan.command_line
    assert plain.plain_rate.tests == (tests["test"] <= 40).sum()

    parallel = harness.run("random", out=tmp_path / "workers", workers=2, **options)
    assert parallel.tests.drop(columns="duration_s").equals(plain.tests.drop(columns="duration_s"))
    with interrupted(monkeypatch, at_test(len(plain.tests) - 1)):
        harness.run("random", out=tmp_path / "stopped", **options)
    assert harness.resume(tmp_path / "stopped", report=False).tests.equals(plain.tests)


def test_the_budget_still_ends_a_search_and_only_a_search_takes_the_flag(tmp_path):
    short = harness.run(
        "random", until_dry=50, tests=3, out=tmp_path / "short", report=False, **rig(tmp_path)
    )
    assert "The search ended before --until-dry 50 was met." in opening(short).lines
    assert cli("run", until_dry=0, out=tmp_path / "none").exit_code == 2
    with pytest.raises(InputError, match="ends a search"):
        harness.estimate(until_dry=5, out=tmp_path / "estimate")


def spell_of(signatures, tests):
    """How many tests run, if those with a signature violate."""
    spell, count = dry_spell.DrySpell(make_space({"x": {"min": 0.0, "max": 1.0}}), tests), 0
    while count < spell.most_tests:
        count += 1
        signature = signatures.get(count)
        spell.hear(count, Outcome({"x": 1 / count}, {"gap": -1.0 if signature else 1.0}, signature=signature))
    assert spell.is_met
    return count


@pytest.mark.parametrize(
    ("signatures", "tests"), [({}, 5), ({1: "a"}, 6), ({5: "a", 10: "b"}, 15), ({5: "a", 11: "b"}, 10)]
)
def test_the_spell_is_exact(signatures, tests):
    assert spell_of(signatures, 5) == tests


def test_modes_that_keep_coming_cost_work_in_proportion_to_the_tests(monkeypatch):
    looks = []

    def modes(space, points, margins, judged, signatures):
        looks.append(len(points))
        return [type("Mode", (), {"members": np.flatnonzero(signatures != "")[-1:]})]

    monkeypatch.setattr(dry_spell, "failure_modes", modes)
    count = spell_of({test: str(test) for test in range(1, 3000)}, 2)
    assert 3001 <= count < 3200
    assert sum(looks) <= 21 * count
