import bz2
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hairpin.harness.results.counts import diameter
from hairpin.harness.results.statistics import a12, compare_generators, friedman, mean_interval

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


def test_friedman_and_dunn_equal_the_textbook():
    table = scores(a=9, b=4, c=4.5)
    result = compare_generators(table, shared_seeds=True)
    assert result.friedman_p == pytest.approx(stats.friedmanchisquare(*table.to_numpy().T).pvalue)
    ranks = table.rank(axis=1).mean()
    for pair in result.pairs.itertuples():
        z = abs(ranks[pair.a] - ranks[pair.b]) / math.sqrt(3 * 4 / (6 * 20))
        assert pair.p == pytest.approx(min(1, 3 * 2 * stats.norm.sf(z)))
        assert (pair.low, pair.high) == pytest.approx(
            stats.ttest_rel(table[pair.a], table[pair.b]).confidence_interval()
        )
    assert result.pairs["significant"].tolist() == [True, True, False]
    assert result.kruskal_p is None


def test_equal_generators_are_seldom_called_different():
    alarms = [
        compare_generators(scores(seed, a=4, b=4, c=4), True).pairs["significant"].any()
        for seed in range(100)
    ]
    assert np.mean(alarms) <= 0.07


def test_two_generators_get_wilcoxon():
    table = scores(a=6, b=4)
    result = compare_generators(table, shared_seeds=True)
    assert result.pairs["p"].item() == pytest.approx(stats.wilcoxon(table["a"], table["b"]).pvalue)
    assert friedman(np.array([[1, 0]] * 8 + [[0, 1]] * 2 + [[1, 1]])) == pytest.approx(stats.chi2.sf(3.6, 1))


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
