import numpy as np
import pytest
from scipy.stats import truncnorm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel
from support import drive, make_space

from hairpin.causal.gaussian_process import AT_MOST, GaussianProcess, Hyperprior, Kernel, Observations
from hairpin.scenarios import Outcome
from hairpin.selectors.scout.forecast import Switches, absences, training_rows
from hairpin.selectors.scout.generator import Scout

DIALS = {name: {"min": 0.0, "max": 1.0} for name in "abcdef"}
SPACE = make_space(DIALS, distinct_by=["a", "b", "c"])
CELLS_ONLY = {"cell_share": 1.0}


def corner(s):
    """Fails on 2% of the space, in 15 cells."""
    return {"gap": 1.8 - s["a"] - s["b"]}


def failing_cells(space, outcomes):
    failed = [outcome.scenario for outcome in outcomes if space.status(outcome) == "violation"]
    return {tuple(cell) for cell in space.cells(space.encode(failed))}


def rehearsing(measure, calls=None):
    def rehearse(scenarios):
        if calls is not None:
            calls.append(len(scenarios))
        return [Outcome(scenario, measure(scenario)) for scenario in scenarios]

    return rehearse


def fitted(inputs, values, sides=None, fits=1):
    process = GaussianProcess(
        np.arange(inputs.shape[1]), Hyperprior(0.0, -1.0, -3.0), np.random.default_rng(0)
    )
    seen = Observations(np.arange(len(values)), inputs, values, 0 * values if sides is None else sides)
    for _ in range(fits):
        process.fit(seen, np.zeros(inputs.shape[1]))
    return process


def reference_process(relevance, curved, straight, noise, inputs, values):
    kernel = ConstantKernel(curved) * Matern(nu=2.5) + ConstantKernel(straight) * DotProduct(0)
    kernel += ConstantKernel(1.0) + WhiteKernel(noise + 1e-4)
    with np.errstate(divide="ignore"):
        return GaussianProcessRegressor(kernel, optimizer=None).fit(inputs * np.sqrt(relevance), values)


def test_the_process_predicts_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    inputs, others = rng.random((30, 3)), rng.random((20, 3))
    values = np.sin(4 * inputs[:, 0]) + inputs[:, 1]
    process = fitted(inputs, values)
    kernel = process._posterior.kernel
    settings = kernel.relevance[1], kernel.curved[1, 0], kernel.straight[1, 0], kernel.noise[1, 0]
    expected = reference_process(*settings, inputs, values).predict(others * np.sqrt(settings[0]), True)
    np.testing.assert_allclose(np.array(process.predict(others))[:, 1], expected, atol=2e-3)


def test_its_gradient_is_that_of_scikit_learns_likelihood():
    rng = np.random.default_rng(1)
    inputs, values, logs = rng.random((15, 3)), rng.normal(size=15), rng.normal(0, 0.5, 6)

    def likelihood(logs):
        settings = np.exp(logs)
        return reference_process(settings[:3], *settings[3:], inputs, values).log_marginal_likelihood_value_

    kernel = Kernel(np.exp(logs)[np.newaxis], np.arange(3), inputs)
    inverse = kernel.whitener.mT @ kernel.whitener
    gradient = kernel.gradient(inverse, inverse @ values[:, np.newaxis])[0]
    expected = [(likelihood(logs + step) - likelihood(logs - step)) / 2e-5 for step in 1e-5 * np.eye(6)]
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


def test_one_bound_gives_the_mean_of_a_truncated_normal():
    process = fitted(np.zeros((1, 1)), np.array([-0.5]), np.array([AT_MOST]), fits=30)
    signal = process._posterior.kernel.curved[0, 0] + 1
    total = signal + process._posterior.kernel.noise[0, 0]
    expected = signal / total * truncnorm.mean(-np.inf, -0.5 / np.sqrt(total), scale=np.sqrt(total))
    assert process.predict(np.zeros((1, 1)))[0][0, 0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("margins", "absent"),
    [
        ([0, 3, 1000, 1000, 998.8], [2, 3, 4]),
        ([0, np.inf, -1], [1]),
        ([0.1, 2, 9, 30], []),
        ([1000, 1000], []),
        ([-5, -0.1, 0], []),
    ],
)
def test_a_huge_margin_means_that_nothing_was_there(margins, absent):
    assert np.flatnonzero(absences(np.array(margins, dtype=float))).tolist() == absent


def test_a_dozen_runs_show_which_flag_switches_a_measure_off():
    space = make_space({f"flag{i}": {"values": [0, 1]} for i in range(10)})
    points, others = np.split(space.sample(np.random.default_rng(0), 62), [12])
    switches = Switches(space)
    switches.fit(points, points[:, 3] == 0)
    np.testing.assert_allclose(switches.chance_on(others), others[:, 3] == 0, atol=0.1)
    switches.fit(others, others[:, 3] != others[:, 4])
    assert switches.doubt > 0.99


def test_a_long_history_keeps_its_rare_failures_and_latest_runs():
    margins = np.random.default_rng(0).random((5000, 2)) + 0.1
    margins[[7, 2000], 0], margins[31, 1], margins[100:900, 1] = 0.0, -1.0, np.nan
    rows = training_rows(margins, 90)
    assert len(set(rows)) == 90
    assert {7, 31, 2000, *range(4970, 5000)} <= set(rows)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_cells_of_a_rare_failure_and_hardly_one_twice(seed):
    outcomes = drive(Scout(SPACE, seed), corner, 30)
    # Thirty random tests would find 0.6 of them. Ten of the fifteen touch the region at one point only.
    assert len(failing_cells(SPACE, outcomes)) >= 5
    assert len(failing_cells(SPACE, [o for o in outcomes if o.measures["gap"] <= 0][:5])) == 5


def test_it_finds_the_causes_and_keeps_varying_the_rest():
    scout = Scout(SPACE, 0)
    points = SPACE.encode(outcome.scenario for outcome in drive(scout, corner, 40))
    assert not scout._pursuit.forecast.idle[:2].any()
    assert points[20:, 3:].std(axis=0).min() > 0.2


def test_it_prefers_short_runs_only_where_time_is_the_budget():
    space = make_space({"road": {"values": ["short", "long"]}, **DIALS}, distinct_by=["a", "b", "c"])

    def short_share(per_second):
        scout, roads = Scout(space, 0, options={"per_second": per_second}), []
        for _ in range(30):
            (s,) = scout.ask(1)
            scout.tell(Outcome(s, {"gap": 0.5 - s["a"]}, 100 if s["road"] == "short" else 500))
            roads.append(s["road"] == "short")
        return np.mean(roads[10:])

    assert short_share(True) >= 0.9
    assert short_share(False) < 0.85


def test_an_easy_requirement_does_not_crowd_out_a_hard_one():
    requirements = {name: {"measure": name, "above": 0.0} for name in ("easy", "hard")}
    space = make_space(DIALS, requirements, distinct_by=list("abcde"))
    outcomes = drive(
        Scout(space, 0, options=CELLS_ONLY),
        lambda s: {"easy": s["a"] - 0.4, "hard": 1.75 - s["a"] - s["b"]},
        40,
    )
    assert min(sum(outcome.measures[name] <= 0 for outcome in outcomes) for name in requirements) >= 10


def test_a_batch_goes_to_different_cells():
    scout = Scout(SPACE, 0, options=CELLS_ONLY)
    drive(scout, lambda s: {"gap": 0.6 - s["a"]}, 15)
    batch = SPACE.encode(scout.ask(12))
    assert len(np.unique(SPACE.cells(batch), axis=0)) == 12
    assert (batch[:, 0] >= 0.6).all()


def test_it_leaves_a_region_where_the_rig_only_crashes():
    scout, errors = Scout(SPACE, 0), []
    for _ in range(40):
        (s,) = scout.ask(1)
        errors.append(s["a"] > 0.8)
        scout.tell(Outcome(s, error="crashed") if errors[-1] else Outcome(s, {"gap": 0.5 - s["a"]}))
    assert sum(errors[20:]) <= 8


def needle(s):
    """Fails on 0.8% of the space, and gives no sign of it nearby."""
    return {"gap": float(abs(s["d"] - 0.3) > 0.045 or abs(s["e"] - 0.6) > 0.045)}


def test_a_good_rehearsal_finds_what_few_real_tests_cannot():
    calls = []
    scout = Scout(SPACE, 0, options={"rehearsals": 2000}, rehearse=rehearsing(needle, calls))
    assert len(failing_cells(SPACE, drive(scout, needle, 12))) == 12
    assert 1500 < sum(calls) < 3000


def test_durations_change_no_choice_unless_time_is_the_budget():
    def chosen(per_second, seconds):
        def run(s):
            return Outcome(s, needle(s), seconds(s))

        options = {"rehearsals": 400, "per_second": per_second}
        scout, scenarios = Scout(SPACE, 0, options=options, rehearse=lambda batch: [*map(run, batch)]), []
        for _ in range(6):
            scenarios += scout.ask(1)
            scout.tell(run(scenarios[-1]))
        return scenarios

    for per_second in (False, True):
        differ = chosen(per_second, lambda s: 10 + 500 * s["f"]) != chosen(per_second, lambda s: 60)
        assert differ == per_second


def test_it_learns_where_a_rehearsal_is_wrong():
    def real(s):
        return needle(s) if s["a"] < 0.6 else {"gap": 1.0}

    scout = Scout(SPACE, 0, options={"rehearsals": 2000, **CELLS_ONLY}, rehearse=rehearsing(needle))
    assert len(failing_cells(SPACE, drive(scout, real, 34)[14:])) >= 17  # the hint alone would give 12


def found_by(rehearse):
    scout = Scout(SPACE, 0, options={"rehearsals": 200, **CELLS_ONLY}, rehearse=rehearse)
    return len(failing_cells(SPACE, drive(scout, lambda s: {"gap": 0.8 - s["a"]}, 25)))


@pytest.fixture(scope="module")
def found_unrehearsed():
    return found_by(None)


@pytest.mark.parametrize(
    "rehearse",
    [
        rehearsing(lambda s: {"gap": s["a"] - 0.3}),
        rehearsing(lambda s: {"gap": -1.0}),
        rehearsing(lambda s: {"other": 1.0}),
        lambda scenarios: [Outcome(scenario, error="refused") for scenario in scenarios],
    ],
    ids=["opposite", "always fails", "lacks the measure", "only errors"],
)
def test_a_useless_rehearsal_costs_little(rehearse, found_unrehearsed):
    assert found_by(rehearse) >= 0.75 * found_unrehearsed >= 12
