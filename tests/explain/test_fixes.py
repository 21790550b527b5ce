import numpy as np
import pytest
from support import make_space

from hairpin.causal.fixes.find import find_fixes
from hairpin.scenarios import Outcome

SPACE = make_space(
    {
        "gap": {"min": 0.0, "max": 100.0},
        "lead": {"values": [0, 1]},
        "weather": {"values": ["dry", "rain", "fog"]},
        "cars": {"min": 0, "max": 6, "integer": True},
        "road": {"values": ["straight", "junction"]},
        "exit": {"values": [0, 1, 2], "when": {"road": ["junction"]}},
    },
    {"clear": {"measure": "distance", "above": 0.0}},
)
TEST = {"gap": 20.0, "lead": 1, "weather": "fog", "cars": 4, "road": "junction", "exit": 2}


def too_close(s):
    return s["gap"] - 40 if s["lead"] else 1000.0


def fixes_of(distance, runs=500, earlier=30, space=SPACE, flaky=lambda s, rng: False, test=TEST, **options):
    calls, rng = [], np.random.default_rng(0)

    def verify(scenario, repeat):
        calls.append(scenario)
        measured = 1.0 if flaky(scenario, rng) else distance(scenario)
        return (
            Outcome(scenario, error="crash")
            if measured is None
            else Outcome(scenario, {"distance": measured})
        )

    points = np.vstack([SPACE.sample(rng, earlier), SPACE.point(test)])
    margins = np.array([[distance(s) or 0.0] for s in SPACE.decode(points)], dtype=float)
    found = find_fixes(
        space, points, margins, points[-1], ["clear"], verify, lambda: runs - len(calls), **options
    )
    assert len(calls) <= runs
    for fix in found.fixes:
        assert fix.scenario == SPACE.scenario(SPACE.point(test | fix.set))
        assert fix.runs <= calls.count(fix.scenario) + len(options.get("checked", ()))
        assert not fix.verified or (distance(fix.scenario) > 0 and fix.passes == fix.runs > 0)
    return found


def verified(found):
    return [fix.set for fix in found.fixes if fix.verified]


def test_the_fixes_are_the_smallest_and_the_simplest_failure_keeps_only_the_causes():
    found = fixes_of(too_close)
    assert verified(found) == [{"gap": pytest.approx(43.5, abs=2)}, {"lead": 0}]
    assert found.fixes[0].margins == {"clear": pytest.approx(found.fixes[0].set["gap"] - 40)}
    assert found.simplest.verified
    assert found.simplest.scenario == SPACE.scenario(SPACE.low) | {"gap": 20.0, "lead": 1}
    assert found.needs == ("gap", "lead")


def test_a_narrow_fix_is_marked_and_comes_after_a_larger_sturdy_one():
    found = fixes_of(lambda s: 0.026 if s["cars"] == 3 else s["gap"] - 80)
    sturdy, narrow = [fix for fix in found.fixes if fix.verified]
    assert (list(sturdy.set), sturdy.narrow) == (["gap"], ())
    assert (narrow.set, narrow.margins, narrow.narrow) == ({"cars": 3}, {"clear": 0.026}, ("clear",))


@pytest.mark.parametrize("options", [{"runs": 2}, {"runs": 3}, {"runs": 7}, {"runs": 30, "repeats": 1}])
def test_one_run_verifies_nothing_on_a_noisy_rig(options):
    noise = np.random.default_rng(1)
    found = fixes_of(lambda s: too_close(s) + noise.uniform(0, 0.1), **options)
    assert bool(verified(found)) == (options["runs"] > 2)
    assert all(fix.passes > 1 for fix in found.fixes if fix.verified)


def test_one_new_failure_refutes_an_earlier_fix():
    checked = [Outcome(TEST, {"distance": -20.0})] * 6 + [Outcome(TEST | {"cars": 0}, {"distance": 9.0})] * 5
    assert verified(fixes_of(too_close, runs=2, checked=checked)) == []
    kept = fixes_of(lambda s: too_close(s) if s["cars"] else 9.0, runs=2, checked=checked)
    assert (kept.fixes[0].set, kept.fixes[0].passes, kept.original.runs) == ({"cars": 0}, 6, 7)


def test_a_verified_fix_stands_when_the_rig_turns_out_flaky_elsewhere_and_no_run_is_left():
    fix, wavering = TEST | {"lead": 0}, [Outcome(TEST | {"gap": 40.0}, {"distance": d}) for d in (1.0, -1.0)]
    checked = [*[Outcome(TEST, {"distance": -20.0})] * 6, *[Outcome(fix, {"distance": 9.0})] * 2, *wavering]
    assert verified(fixes_of(too_close, runs=0, checked=checked, verified=[fix])) == [{"lead": 0}]
    assert verified(fixes_of(too_close, runs=0, checked=checked, verified=[fix], repeats=3)) == []


def test_the_nearer_side_of_a_failing_band_is_taken():
    (fix,) = verified(fixes_of(lambda s: abs(s["gap"] - 45) - 30))
    assert 12.5 < fix["gap"] < 14.5


@pytest.mark.parametrize("earlier", [0, 60])
def test_three_reasons_to_fail_need_three_changes_even_with_no_model(earlier):
    found = fixes_of(lambda s: 0.5 - (s["lead"] or s["weather"] == "fog" or s["cars"] > 2), earlier=earlier)
    assert [set(fix) for fix in verified(found)] == [{"lead", "weather", "cars"}]
    assert verified(found)[0]["cars"] == 2


def test_a_variable_that_a_change_puts_to_sleep_or_wakes():
    found = fixes_of(lambda s: 0.5 - (s["exit"] == 2))
    assert sorted(map(list, verified(found))) == [["exit"], ["road"]]
    assert found.needs == ("road", "exit")
    woken = fixes_of(lambda s: (s["exit"] == 1) - 0.5, test=TEST | {"road": "straight", "exit": 0})
    assert verified(woken) == [{"road": "junction", "exit": 1}]


def test_luck_on_a_flaky_rig_is_no_fix():
    found = fixes_of(too_close, flaky=lambda s, rng: rng.random() < 0.4)
    assert found.flaky
    assert {"lead": 0} in verified(found)
    assert all(fix.runs >= 8 for fix in found.fixes if fix.verified)
    assert found.needs == ("gap", "lead")


@pytest.mark.parametrize("runs", range(0, 26, 3))
def test_any_budget_is_kept_and_what_it_did_not_reach_is_unverified(runs):
    found = fixes_of(too_close, runs=runs)
    assert bool(verified(found)) == (runs > 0)
    assert found.fixes
    assert all((fix.predicted is None) == fix.verified for fix in found.fixes)
    assert found.simplest is None or not found.simplest.verified or too_close(found.simplest.scenario) <= 0


def test_a_failure_that_does_not_come_back_verifies_nothing():
    found = fixes_of(too_close, flaky=lambda s, rng: True)
    assert not verified(found)
    assert not found.original.verified
    assert "passed all" in found.notes[0]


def test_an_error_is_no_pass_and_a_frozen_variable_stays():
    assert verified(fixes_of(lambda s: too_close(s) if s["lead"] else None, frozen=[0])) == []


def test_a_pool_verifies_only_its_own_rows():
    rows = [
        TEST,
        TEST | {"lead": 0, "cars": 1},
        TEST | {"cars": 0},
        TEST | {"gap": 90.0, "cars": 1, "exit": 0},
    ]
    found = fixes_of(too_close, space=SPACE.with_pool(SPACE.encode(rows)))
    assert verified(found) == [{"lead": 0, "cars": 1}, {"gap": 90.0, "cars": 1, "exit": 0}]
    assert {"lead": 0} in [fix.set for fix in found.fixes if not fix.verified]
    assert (found.simplest.set, found.simplest.verified) == ({"cars": 0}, True)
