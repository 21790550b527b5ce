import numpy as np
import pytest
from subjects.planted_bugs import PlantedSystem
from support import drive, make_space

from hairpin.scenarios import Outcome
from hairpin.selectors.scout.basins import Basins
from hairpin.selectors.scout.blind_spots import BlindSpots
from hairpin.selectors.scout.generator import Scout

DIALS = {name: {"min": 0.0, "max": 1.0} for name in "abcde"}
SPACE = make_space(DIALS)


def pits(points):
    """The margins of a common bug in a and b, and of a rare one, 0.4% of the space, in c and d."""
    common = np.hypot(points[:, 0] - 0.3, points[:, 1] - 0.7) - 0.15
    return np.array([common, np.abs(points[:, 2:4] - [0.6, 0.2]).max(axis=1) - 0.03])


def least(scenario):
    return {"gap": pits(SPACE.encode([scenario])).min()}


def fitted(space, points, margins, kinds=None):
    basins = Basins(space, np.random.default_rng(0))
    for _ in range(5):
        basins.fit(points, margins, np.zeros(len(points), dtype=np.int64) if kinds is None else kinds, 0)
    return basins


def session(scout, run, tests, in_flight=1):
    outcomes = []
    while len(outcomes) < tests:
        for scenario in scout.ask(in_flight):
            outcomes.append(run(scenario))
            scout.tell(outcomes[-1])
    return outcomes


def points_of(outcomes, space=SPACE):
    return space.encode(outcome.scenario for outcome in outcomes)


def test_basins_show_a_modes_variables_and_reach_and_a_bug_that_no_run_hit():
    points, others = np.split(SPACE.sample(np.random.default_rng(0), 5150), [150])
    points = points[pits(points)[1] > 0.02]
    basins, (common, rare) = fitted(SPACE, points, pits(points).min(axis=0)), pits(others)
    assert [sorted(mode.variables) for mode in basins.modes] == [[0, 1]]
    assert basins.novelty(others[common <= 0]).mean() < 0.05
    assert basins.novelty(others[common > 0.2]).mean() > 0.8
    assert rare[basins.promise(others, others[:0]).argmax()] <= 0


def test_a_flaky_region_is_one_mode():
    rng = np.random.default_rng(0)
    points = SPACE.sample(rng, 300)
    failed = (points[:, 0] > 0.6) & (points[:, 3] < 0.4) & (rng.random(300) < 0.5)
    assert [sorted(mode.variables) for mode in fitted(SPACE, points, 1.0 - failed).modes] == [[0, 3]]


def test_two_signatures_in_one_region_are_two_modes():
    points = SPACE.sample(np.random.default_rng(0), 120)
    kinds = 1 + (points[:, 1] > 0.5)
    modes = fitted(SPACE, points, 0.8 - points[:, 0], kinds).modes
    assert sorted({*kinds[mode.failures]} == {kind} for mode in modes for kind in (1, 2)) == [0, 0, 1, 1]


def test_a_tested_place_is_no_blind_spot():
    rng = np.random.default_rng(0)
    spots, (tested, other) = BlindSpots(SPACE, rng), SPACE.sample(rng, 2)
    spots.cover(tested)
    shares = spots.shares(np.array([tested, np.append(tested[:4], other[4]), other]))
    assert 0 == shares[0] < shares[1] < shares[2]


def test_it_finds_most_planted_bugs():
    found = 0
    for system in (PlantedSystem("slanted", 0), PlantedSystem("categories", 0)):
        found += system.found(o.scenario for o in session(Scout(system.space, 0), system.outcome, 130))
    assert found >= 9  # at random, 5.2


@pytest.mark.parametrize("in_flight", [1, 5])
def test_it_leaves_a_common_bug_and_varies_what_does_not_matter_to_each(in_flight):
    points = points_of(session(Scout(SPACE, 0), lambda s: Outcome(s, least(s)), 80, in_flight))
    for inside in pits(points) <= 0:
        assert 3 <= inside.sum() <= 20
        assert np.ptp(points[inside, 4]) > 0.5


def test_a_bug_that_only_the_prior_hit_is_found_again():
    scenarios = SPACE.decode(SPACE.sample(np.random.default_rng(1), 150))
    scout = Scout(SPACE, 0, [Outcome(scenario, least(scenario)) for scenario in scenarios])
    assert (pits(points_of(drive(scout, least, 15))) <= 0).any(axis=1).all()


def test_it_hunts_on_a_pool():
    pool = SPACE.with_pool(SPACE.sample(np.random.default_rng(0), 3000))
    common, rare = (pits(points_of(drive(Scout(pool, 0), least, 90))) <= 0)[:, 50:].sum(axis=1)
    assert rare >= 2
    assert common <= 12


def test_it_hunts_each_requirement_where_runs_lack_the_others_measure():
    space = make_space(DIALS, {name: {"measure": name, "above": 0.0} for name in ("common", "rare")})

    def measure(scenario):
        common, rare = pits(space.encode([scenario]))[:, 0]
        return {"common": common} if scenario["e"] < 0.3 else {"common": common, "rare": rare}

    broken = {
        name for outcome in drive(Scout(space, 0), measure, 80) for name in space.broken(outcome.measures)
    }
    assert broken == {"common", "rare"}


def test_it_meets_fewer_errors_than_chance_would_where_the_margin_leads_into_them():
    def run(s):
        return Outcome(s, error="diverged") if s["a"] > 0.8 else Outcome(s, {"gap": 0.7 + s["b"] - s["a"]})

    assert sum(outcome.error is not None for outcome in session(Scout(SPACE, 0), run, 70)) < 0.2 * 70 * 0.75


def test_it_seeks_the_failures_that_the_reference_avoids():
    def run(s):
        gap = 1.4 - s["a"] - s["b"]
        return Outcome(s, {"gap": max(gap, 0)}, avoidable=gap > -0.15 if gap <= 0 else None)

    outcomes = session(Scout(make_space(DIALS, distinct_by=["a", "b", "c"]), 0), run, 50)
    verdicts = [outcome.avoidable for outcome in outcomes if outcome.avoidable is not None]
    assert sum(verdicts) >= max(0.7 * len(verdicts), 10)  # at random, 44% of 9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "gap",
    [
        lambda s: 1e308 if s["c"] > 0.5 else (s["a"] - 0.2) * 1e-3,
        lambda s: -1e308 if s["a"] < 0.2 else (s["a"] - 0.2) * 1e-3,
        lambda s: (s["a"] - 0.2) * 1.7e308,
    ],
)
def test_measures_of_any_size_overflow_nothing(gap):
    outcomes = drive(Scout(SPACE, 0), lambda s: {"gap": gap(s)}, 20)
    assert any(outcome.measures["gap"] <= 0 for outcome in outcomes)


def test_basins_tell_a_condition_at_an_end_of_its_range_from_one_in_the_middle():
    points = SPACE.sample(np.random.default_rng(0), 150)
    basins = fitted(SPACE, points, np.maximum(0.75 - points[:, 0], np.abs(points[:, 1] - 0.5) - 0.15))
    assert dict(zip(basins.modes[0].variables, basins.at_an_end(points), strict=True)) == {0: True, 1: False}


def test_it_finds_bugs_that_give_no_warning_at_the_extremes():
    def bugs(points):
        a, b, c, d, e = points.T
        return np.array(
            [(a > 0.8) & (b < 0.2), (c > 0.96) & (d > 0.96), (b > 0.88) & (c < 0.12) & (e < 0.12)]
        )

    sessions = (
        drive(Scout(SPACE, seed), lambda s: {"gap": 1.0 - bugs(SPACE.encode([s])).any()}, 100)
        for seed in (0, 1)
    )
    assert (
        sum(bugs(points_of(outcomes))[1:].any(axis=1).sum() for outcomes in sessions) >= 3
    )  # at random, 0.6
