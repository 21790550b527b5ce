import math

import numpy as np
import pytest
from support import TIMED, cli, cli_json, rig

from hairpin.harness import compare
from hairpin.harness.results.reliability import reliability


def sessions(rng, count, tests, rate):
    fails = rng.random((count, tests)) < rate
    first = np.where(fails.any(axis=1), fails.argmax(axis=1) + 1.0, np.nan)
    return reliability(first, np.full(count, tests), fails.sum(axis=1))


@pytest.mark.parametrize("tests", [10, 50, 1000], ids=["mostly censored", "partly censored", "not censored"])
def test_the_measures_agree_with_the_closed_forms(tests):
    rate = 0.02
    measures = sessions(np.random.default_rng(0), 20_000, tests, rate)
    assert measures.p == pytest.approx(1 - (1 - rate) ** tests, rel=0.04)
    assert measures.e == pytest.approx(rate * tests, rel=0.04)
    assert measures.f == pytest.approx(1 / rate, rel=0.04)
    assert measures.s == pytest.approx(math.sqrt(1 - rate) / rate, rel=0.04)


def test_the_interval_of_f_covers_the_truth_under_censoring():
    rng = np.random.default_rng(0)
    assert (
        np.mean([m.f_low <= 12.5 <= m.f_high for m in (sessions(rng, 20, 16, 0.08) for _ in range(300))])
        > 0.9
    )


def test_without_censoring_f_and_s_are_the_plain_mean_and_deviation():
    first = np.array([3.0, 1, 8, 4])
    measures = reliability(first, np.full(4, 10), np.ones(4))
    assert (measures.f, measures.s) == pytest.approx((4, first.std(ddof=1)))


def test_a_session_that_found_nothing_is_neither_dropped_nor_a_find():
    measures = reliability(np.array([2.0, 4, np.nan]), np.full(3, 10), np.array([1, 2, 0]))
    assert (measures.f, measures.censored, measures.p) == (8, 1, pytest.approx(2 / 3))
    nothing = reliability(np.full(20, np.nan), np.full(20, 16), np.zeros(20))
    assert math.isnan(nothing.f)
    assert (1 - 1 / nothing.f_low) ** 320 == pytest.approx(0.025, rel=0.05)


def test_random_in_a_real_comparison(tmp_path):
    rate, options = 0.1, rig(tmp_path, TIMED.replace('20 - s["cars"]', "10.5"))
    measures = compare("random", 150, tests=10, report=False, **options).reliability.loc["random"]
    assert measures["f_low"] < 1 / rate < measures["f_high"]
    assert measures["p_low"] < 1 - (1 - rate) ** 10 < measures["p_high"]
    assert measures["e"] == pytest.approx(10 * rate, abs=0.2)


def test_a_comparison_on_sim_states_shares_of_a_census():
    census = cli_json("census", space="lead-braking", sample=20_000, out="census")
    options = {"generators": "random,art", "repetitions": 2, "space": "lead-braking", "workers": 1}
    result = cli_json("compare", census="census", out="out", **options)
    assert census["distinct"] <= result["findable"] <= census["distinct"] + 3
    art = result["generators"]["art"]
    assert art["share"] == [distinct / result["findable"] for distinct in art["distinct"]]
    assert "known to exist" in cli("report", "out").stdout
    assert "another space" in cli("compare", census="census", **options | {"space": "cut-in"}).stderr
