"""The sampler and the interval, without a session, against rates that are known in closed form."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import make_space

from hairpin.harness.results.rate import WeightedTests, binomial_rate
from hairpin.scenarios import Outcome
from hairpin.scenarios.distributions import RoadSample
from hairpin.scenarios.operating_conditions import OperatingConditions
from hairpin.selectors.importance.sampler import ImportanceSampler

NORMAL = {"min": -9, "max": 9, "distribution": "normal", "mean": 0, "sd": 1}
PLANE = make_space({"a": NORMAL, "b": NORMAL})
beyond = stats.norm.sf


def outcome_of(margin, scenario):
    found = margin(**scenario)
    if isinstance(found, str):
        return Outcome(scenario, error=found, invalid=found == "invalid")
    return Outcome(scenario, {"gap": float(found)})


def sampled(space, margin, tests=350, **options):
    sampler, rows = ImportanceSampler(OperatingConditions(space), 0, **options), []
    while len(rows) < tests:
        for scenario, draw in sampler.ask(10):
            sampler.tell(outcome := outcome_of(margin, scenario))
            rows.append((*draw, outcome.measures.get("gap", np.nan), outcome.error or space.status(outcome)))
    *draws, margins, statuses = map(np.array, zip(*rows, strict=True))
    return WeightedTests(*draws, statuses, margins[:, np.newaxis])


def assert_finds(found, truth, within=0.25):
    assert found.low <= truth <= found.high
    assert found.rate == pytest.approx(truth, rel=within)


def test_four_regions_are_all_counted():
    tests = sampled(PLANE, lambda a, b: 4 - max(abs(a), abs(b)))
    assert_finds(found := tests.rate(), 4 * beyond(4))
    assert found.basis == "steered" and found.high < 2 * found.rate
    assert (tests.weights * tests.plain_shares).max() < 1.15


def test_categories_conditions_and_constraints_are_respected():
    variables = {
        "road": {"values": ["dry", "ice", "lava"], "weights": [0.99, 0.01, 0]},
        "slip": NORMAL | {"when": {"road": ["ice"]}},
        "a": NORMAL,
    }

    def margin(road, slip, a):
        assert road != "lava" and a > 0 and (road == "ice" or slip == -9)
        return min(4 - a, 2.5 - slip)

    space = make_space(variables, constraints=["a > 0"])
    assert_finds(sampled(space, margin).rate(), 2 * beyond(4) + 0.01 * beyond(2.5))


def test_the_rate_is_among_scenarios_that_can_be_set_up():
    found = sampled(PLANE, lambda a, b: "invalid" if b > 0 else 3.5 - a).rate()
    assert_finds(found, beyond(3.5), within=0.35)


def test_errors_raise_only_the_upper_bound():
    found = sampled(PLANE, lambda a, b: "error" if b > 2.5 else 3.5 - a).rate()
    assert found.rate == pytest.approx(beyond(3.5), rel=0.35)
    assert found.high > beyond(2.5) + beyond(3.5)


def test_a_rig_that_says_only_pass_or_fail_gets_a_rate_but_no_narrow_bound():
    found = sampled(PLANE, lambda a, b: 1 if a < 3.5 else -1, 500).rate()
    assert_finds(found, beyond(3.5), within=0.4)
    assert found.basis == "plain" and found.high > 3 / 500


def test_a_margin_that_jumps_is_no_warning():
    assert sampled(PLANE, lambda a, b: 20 + b if a < 3 else -1, 250).rate().basis == "plain"


def test_without_a_failure_there_is_only_the_bound_of_the_plain_tests():
    tests = sampled(PLANE, lambda a, b: 50 - a, 200)
    found = tests.rate()
    assert (found.rate, found.low) == (None, 0)
    assert (1 - found.high) ** tests.plain_shares.sum() == pytest.approx(0.025)


def test_misleading_hints_cost_no_truth():
    def wrong(a, b):
        return 3 + a

    prior = [outcome_of(wrong, s) for s in PLANE.decode(PLANE.sample(np.random.default_rng(0), 80))]
    assert_finds(sampled(PLANE, lambda a, b: 3.7 - a, prior=prior).rate(), beyond(3.7))


def test_a_rehearsal_finds_what_nothing_else_leads_to():
    even = {"min": 0, "max": 1}

    def distance(a, b):
        return np.hypot(a - 0.3, b - 0.6) - 0.01

    tests = sampled(
        make_space({"a": even, "b": even}),
        lambda a, b: 1 if distance(a, b) > 0 else -1,
        150,
        rehearse=lambda scenarios: [outcome_of(distance, scenario) for scenario in scenarios],
    )
    assert_finds(tests.rate(), np.pi * 0.01**2, within=0.4)


def test_a_sample_keeps_its_correlation():
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 20_000)
    ranges = {name: {"min": -9, "max": 9} for name in "ab"}
    space = replace(make_space(ranges), road_sample=RoadSample.of("drives.csv", ("a", "b"), rows))
    truth = np.mean(rows[:, 0] - rows[:, 1] >= 1.3)
    assert_finds(found := sampled(space, lambda a, b: 1.3 - a + b).rate(), truth)
    assert found.from_rows(100).high > 3 / 100


def test_a_pool_is_weighted_by_the_distributions():
    space = make_space(
        {"road": {"values": [0, 1], "weights": [0.9, 0.1]}, "a": {"min": 0, "max": 99, "integer": True}}
    )
    pool = np.array([(0, a) for a in range(50)] + [(1, a) for a in range(100)], dtype=float)

    def margin(road, a):
        assert road or a < 50
        return 97.5 - a

    assert_finds(sampled(space.with_pool(pool), margin, 200).rate(), 0.1 * 2 / 100)


def test_an_early_failure_that_is_never_met_again_keeps_the_bound_up():
    weights, margins = np.tile([2e-4, 2.0], 500), np.tile([-1.0, 1.0], 500) * np.geomspace(1e-3, 1, 1000)
    weights[3] = 4.0

    def high(margins):
        statuses = np.where(margins <= 0, "violation", "pass")
        tests = WeightedTests(weights, np.full(1000, 0.2), np.zeros(1000), statuses, margins[:, np.newaxis])
        return tests.rate().high

    assert high(margins) < 2e-4
    assert high(np.where(np.arange(1000) == 3, -1.0, margins)) > 4 / 1000


def test_the_interval_holds_under_weights_with_a_heavy_tail():
    """The tests are drawn too far out, so that the failures which matter most are rare among them."""
    rng, held = np.random.default_rng(0), 0
    for _ in range(200):
        a = rng.standard_normal(400) + np.where(rng.random(400) < 0.2, 0, 5)
        weights = 1 / (0.2 + 0.8 * np.exp(5 * a - 12.5))
        statuses = np.where(a >= 3.5, "violation", "pass")
        found = WeightedTests(
            weights, np.full(400, 0.2), np.zeros(400), statuses, 3.5 - a[:, np.newaxis]
        ).rate()
        held += found.low <= beyond(3.5) <= found.high
    assert held >= 188


@pytest.mark.parametrize(("violations", "errors", "tests"), [(0, 0, 1000), (3, 0, 50), (3, 2, 50), (7, 0, 7)])
def test_plain_tests_get_the_exact_interval(violations, errors, tests):
    found = binomial_rate(violations, errors, tests)
    assert found.low == pytest.approx(stats.binomtest(violations, tests).proportion_ci().low)
    assert found.high == pytest.approx(stats.binomtest(violations + errors, tests).proportion_ci().high)


@pytest.mark.parametrize(("violations", "limit"), [(0, 1e-3), (2, 5e-3), (8, 5e-3)])
def test_the_tests_that_are_said_to_settle_it_just_do(violations, limit):
    def is_settled(times):
        found = binomial_rate(violations * times, 0, 1000 * times)
        return found.high < limit or found.low >= limit

    times = binomial_rate(violations, 0, 1000).times_the_tests(limit, 0.025, 0.025)
    assert is_settled(1.1 * times) and not is_settled(0.8 * times)


ODD_SPACES = {
    "one value": {"a": {"values": [1]}},
    "two values": {"a": {"values": [0, 1], "weights": [1, 1e-9]}},
    "words only": {"a": {"values": list(range(200))}, "b": {"values": ["x", "y"]}},
    "huge and tiny": {"a": {"min": 0, "max": 1e200}, "b": {"min": 1e-9, "max": 1, "log": True}},
    "steps": {"a": {"min": 0, "max": 1, "step": 0.1, "distribution": "beta", "alpha": 0.5, "beta": 3}},
    "counts": {"a": {"min": 0, "max": 1e9, "integer": True, "distribution": "poisson", "mean": 0.5}},
}


@pytest.mark.parametrize("name", ODD_SPACES)
@pytest.mark.parametrize(
    "margin",
    [
        lambda a, **_: -1,
        lambda a, **_: 0.5 - a,
        lambda a, **_: np.inf if a else 1e-300,
        lambda a, **_: "error",
    ],
)
def test_any_space_and_rig_get_bounds_in_order(name, margin):
    tests = sampled(make_space(ODD_SPACES[name]), margin, 40)
    found = tests.rate()
    assert np.isfinite(tests.weights).all()
    assert 0 <= found.low <= (found.low if found.rate is None else found.rate) <= found.high <= 1
    if (tests.statuses != "pass").all():
        assert found.high > 0.99
