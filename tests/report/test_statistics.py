import bz2
import gc
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hairpin.harness.results.counts import diameter
from hairpin.harness.results.results import METRICS
from hairpin.harness.results.statistics import (
    a12,
    compare_generators,
    duels,
    fewest_repetitions,
    friedman,
    mean_interval,
    pair_p_values,
)

COUNTS = st.lists(st.integers(0, 6), min_size=1, max_size=12).map(
    lambda values: np.array(values, dtype=float)
)


def scores(seed=0, **means):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.poisson(mean, 20) for name, mean in means.items()}, dtype=float)


@given(COUNTS, COUNTS)
def test_a12_is_the_share_of_pairs_won(first, second):
    estimate, low, high = a12(first, second)
    assert estimate == pytest.approx(np.mean([(x > y) + (x == y) / 2 for x in first for y in second]))
    assert 0 <= low <= estimate <= high <= 1
    assert low < high


def test_the_a12_interval_covers_the_true_value():
    rng, truth = np.random.default_rng(0), stats.norm.cdf(1 / math.sqrt(2))
    intervals = [a12(rng.normal(1, 1, 20), rng.normal(0, 1, 20)) for _ in range(400)]
    assert 0.93 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= 0.99


def test_each_pair_gets_wilcoxon_corrected_for_all_pairs_and_metrics():
    table = scores(a=14, b=4, c=5).head(10)
    result = compare_generators(table, shared_seeds=True)
    exact = stats.PermutationMethod()
    raw = [stats.wilcoxon(table[p.a], table[p.b], method=exact).pvalue for p in result.pairs.itertuples()]
    stepped = np.maximum.accumulate(np.sort(raw) * [3, 2, 1])[np.argsort(np.argsort(raw))]
    assert result.pairs["p"].tolist() == pytest.approx(np.minimum(stepped * len(METRICS), 1))
    assert result.pairs["significant"].tolist() == (result.pairs["p"] < 0.05).tolist()
    assert 0 < result.pairs["significant"].sum() < 3
    assert duels(table, True).equals(result.pairs.query("a == 'a'"))
    for pair in result.pairs.itertuples():
        interval = stats.ttest_rel(table[pair.a], table[pair.b]).confidence_interval()
        assert (pair.low, pair.high) == pytest.approx(interval)
    assert result.friedman_p == pytest.approx(stats.friedmanchisquare(*table.to_numpy().T).pvalue)
    assert result.kruskal_p is None
    assert friedman(np.array([[1, 0]] * 8 + [[0, 1]] * 2 + [[1, 1]])) == pytest.approx(stats.chi2.sf(3.6, 1))


@pytest.mark.parametrize("repetitions", [30, 300])
def test_many_repetitions_get_scipys_p(repetitions):
    table = pd.DataFrame(np.random.default_rng(1).normal([5 / repetitions**0.5, 0], 1, (repetitions, 2)))
    expected = stats.wilcoxon(table[0], table[1]).pvalue * len(METRICS)
    assert compare_generators(table, True).pairs["p"].item() == pytest.approx(expected) != 1


def test_a_lead_from_one_lucky_session_is_no_win():
    table = pd.DataFrame({"lucky": [100.0] + [1.0] * 29, "steady": 2.0})
    assert not compare_generators(table, True).pairs["significant"].any()


@pytest.mark.parametrize("generators", [2, 3, 5])
def test_the_fewest_repetitions_that_can_show_a_winner(generators):
    fewest = fewest_repetitions(math.comb(generators, 2))
    table = pd.DataFrame(np.tile(np.arange(generators, dtype=float), (fewest, 1)))
    assert duels(table, True)["significant"].tolist() == [True] * (generators - 1)
    assert not duels(table[1:], True)["significant"].any()


@pytest.mark.parametrize("generators", [2, 3, 4, 5])
def test_twins_seldom_differ_in_any_pair_or_metric(generators, monkeypatch):
    """The four metrics are independent here, which is the worst case."""
    monkeypatch.setattr(gc, "collect", lambda: 0)  # which statsmodels calls in each correction
    rng, seeds = np.random.default_rng(0), 800 // generators

    def differ(mean):
        return min(pair_p_values(pd.DataFrame(rng.poisson(mean, (20, generators))), True).values()) < 0.05

    assert np.mean([any(map(differ, (1, 4, 30, 1000))) for _ in range(seeds)]) <= 0.05


def test_sessions_that_cannot_be_paired_are_compared_unpaired():
    table = pd.DataFrame({"a": pd.Series(range(10, 18), range(8)), "b": pd.Series(range(6), range(8, 14))})
    result = compare_generators(table, shared_seeds=False)
    assert result.friedman_p is None
    assert result.kruskal_p == pytest.approx(stats.kruskal(range(10, 18), range(6)).pvalue)
    assert result.pairs["significant"].item()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shared_seeds", [True, False])
@pytest.mark.parametrize(("repetitions", "expected"), [(5, 1.0), (1, None)])
def test_nothing_to_tell_apart(shared_seeds, repetitions, expected):
    result = compare_generators(pd.DataFrame(0.0, range(repetitions), list("abc")), shared_seeds)
    assert result.friedman_p == expected
    assert not result.pairs["significant"].any()


def test_the_interval_of_a_mean_is_students():
    values = np.array([3.0, 5, 4, 9, 1])
    assert mean_interval(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_diameter_of_two_rows_is_their_compression_distance():
    first, second = "0,1,left,12.5,rain", "3,0,right,48.25,fog and snow"
    sizes = [
        len(bz2.compress(text.encode())) for text in (f"{first}\n", f"{second}\n", f"{first}\n{second}\n")
    ]
    assert diameter([first, second]) == (sizes[2] - min(sizes[:2])) / max(sizes[:2])
    assert math.isnan(diameter([first]))


def test_a_varied_set_has_the_larger_diameter():
    rng = np.random.default_rng(0)
    varied = [",".join(map(str, rng.integers(7, size=16))) for _ in range(16)]
    assert diameter(varied) > diameter([varied[0][:-1] + str(i % 7) for i in range(16)]) + 0.1
