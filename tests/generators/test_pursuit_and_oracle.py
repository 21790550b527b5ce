import numpy as np
import pytest
from support import ROOT, drive, make_space

from hairpin.causal.modes import find_modes
from hairpin.harness.plugins.user_code import load_object
from hairpin.scenarios import InputError, Outcome
from hairpin.scenarios.history import History
from hairpin.selectors.genetic.failure_pursuit import FailurePursuit
from hairpin.selectors.oracle import Oracle

UNIT = {"min": 0.0, "max": 1.0}
SPACE = make_space(
    {f"x{i}": UNIT for i in range(10)}
    | {"n": {"min": 0, "max": 9, "integer": True}, "c": {"values": list("abcd")}},
    {kind: {"measure": kind, "below": 1} for kind in ("common", "rare", "strip")},
)


def kinds(s):
    rare, strip = s["c"] == "b" and s["n"] == 3 and s["x1"] > 0.8, abs(s["x2"] - s["x3"]) < 0.02
    return {
        "rare": float(rare),
        "strip": float(strip and not rare),
        "common": float(s["x0"] < 0.15 and not strip and not rare),
    }


def tally(outcomes):
    return np.sum([list(outcome.measures.values()) for outcome in outcomes], axis=0)


@pytest.fixture(scope="module")
def balanced():
    return drive(FailurePursuit(SPACE, 0), kinds, 2500)


def test_the_breadth_and_depth_rule_balances_the_kinds(balanced):
    plain = tally(drive(FailurePursuit(SPACE, 0, options={"breadth_and_depth": False}), kinds, 2500))
    assert tally(balanced).min() > 0.6 * tally(balanced).max()
    assert plain.min() < 0.2 * plain.max()
    rare = SPACE.encode(outcome.scenario for outcome in balanced if outcome.measures["rare"])
    assert len(np.unique(SPACE.cells(rare), axis=0)) > 0.9 * len(rare) > 150


def test_near_misses_lead_to_a_kind_that_chance_would_not_find():
    space = make_space({f"x{i}": UNIT for i in range(5)})
    outcomes = drive(
        FailurePursuit(space, 0), lambda s: {"gap": max(abs(v - 0.7) for v in s.values()) - 0.05}, 1500
    )
    assert sum(outcome.measures["gap"] <= 0 for outcome in outcomes) > 10  # chance would give 0.015


def test_the_oracle_names_the_broken_requirement_and_knows_its_own_accuracy(balanced):
    oracle = Oracle(History(SPACE, balanced[:1500]))
    others = drive(FailurePursuit(SPACE, 1), kinds, 1500)
    truth = np.array([[outcome.measures[name] for name in SPACE.target] for outcome in others]) > 0
    right = ((oracle.predict(outcome.scenario for outcome in others) > 0.5) == truth).all(axis=1)
    assert right.mean() > 0.9
    assert right[truth.any(axis=1)].mean() > 0.85
    assert oracle.accuracy == pytest.approx(right.mean(), abs=0.06)


def test_an_oracle_of_noise_does_not_claim_to_be_right():
    rng = np.random.default_rng(0)
    space = make_space({f"x{i}": UNIT for i in range(4)})
    noise = [Outcome(scenario, {"gap": rng.normal()}) for scenario in space.decode(space.sample(rng, 500))]
    assert Oracle(History(space, noise)).accuracy < 0.65
    with pytest.raises(InputError, match="too few to train"):
        Oracle(History(space, noise[:12]))


def test_modes_recover_two_planted_regions_and_none_in_noise():
    rng = np.random.default_rng(0)
    points = SPACE.sample(rng, 3000)
    first, second = (
        (points[:, 0] > 0.8) & (points[:, -1] == 2),
        (abs(points[:, 4] - 0.5) < 0.1) & (points[:, -2] <= 1),
    )
    modes = find_modes(SPACE, points, first | second)
    assert {frozenset(mode.to_json(SPACE)["variables"]) for mode in modes} == {
        frozenset({"x0", "c"}),
        frozenset({"x4", "n"}),
    }
    assert all(mode.hits == mode.tests for mode in modes)
    assert sorted(mode.hits for mode in modes) == pytest.approx(sorted([first.sum(), second.sum()]), rel=0.03)
    assert sum(bool(find_modes(SPACE, points[:120], rng.random(120) < 0.2)) for _ in range(20)) <= 3


def test_the_benchmarks_subject_covers_the_published_shares():
    codes = load_object(f"{ROOT}/benchmarks/subjects/exceptions.py:codes", "function")
    space = codes.__globals__["SPACE"]
    rng = np.random.default_rng(0)
    counts = np.bincount(np.concatenate([codes(space.sample(rng, 5000)) for _ in range(60)]))[1:]
    expected = 3000 * np.array([1.19, 2.38, 0.22, 1.63, 0.05, 2.20, 2.00, 0.06, 0.08, 0.15])
    assert len(space.variables) == 53
    assert np.all(abs(counts - expected) < 3.5 * np.sqrt(expected))
