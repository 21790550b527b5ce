"""Whether generators differ by more than chance, and by how much.

One test decides it: each two generators meet in Wilcoxon's, and each p allows for every pair and every metric.
So among generators that are alike, any claim at all is made in at most one comparison of twenty.
"""

import math
import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, stats

from ...scenarios.variables import Floats

LEVEL = 0.05
#: Generators are compared in this many metrics, which share the level equally.
METRIC_COUNT = 5
PAIR_COLUMNS = ["a", "b", "difference", "low", "high", "a12", "a12_low", "a12_high", "p", "significant"]
_MOST_COUNTED_EXACTLY = 200


@dataclass(frozen=True)
class Comparison:
    """`pairs` has one row per two generators, with the higher mean as `a`. A test that cannot be made is None.

    Friedman's and Kruskal–Wallis's p are for comparing with papers. They are uncorrected, and decide nothing.
    """

    friedman_p: float | None
    kruskal_p: float | None
    pair_test: str | None
    paired_repetitions: int
    pairs: pd.DataFrame


def compare_generators(scores: pd.DataFrame, shared_seeds: bool) -> Comparison:
    """`scores` has a column per generator and a row per repetition, NaN where a session is missing.

    Sessions from elsewhere share no seed. They pair only if all have the same numbers, and else meet in
    Wilcoxon's test for unpaired samples, which is Mann and Whitney's.
    """
    scores = scores.dropna(axis=1, how="all").dropna(how="all")
    samples = {name: column.dropna().to_numpy(float) for name, column in scores.items()}
    complete = scores.dropna()
    paired = shared_seeds or len(complete) == len(scores)
    p_values, rows = pair_p_values(scores, paired), []
    for (a, b), p in p_values.items():
        differences = (scores[a] - scores[b]).dropna().to_numpy(float)
        if shared_seeds and len(differences):
            difference = mean_interval(differences)
        else:
            difference = _welch_interval(samples[a], samples[b])
        rows.append((a, b, *difference, *a12(samples[a], samples[b]), p, p < LEVEL))
    pairs = pd.DataFrame(rows, columns=PAIR_COLUMNS).astype({"p": float, "significant": bool})

    enough = len(samples) > 1 and min(map(len, samples.values())) > 1
    friedman_p = friedman(complete.to_numpy(float)) if enough and len(complete) > 1 else None
    kruskal_p = (
        _kruskal(list(samples.values())) if enough and not (shared_seeds and friedman_p is not None) else None
    )
    pair_test = ("Wilcoxon" if paired else "Mann–Whitney") if pairs["p"].notna().any() else None
    return Comparison(friedman_p, kruskal_p, pair_test, len(complete), pairs)


def pair_p_values(scores: pd.DataFrame, paired: bool) -> dict[tuple[str, str], float]:
    """Corrected, and NaN where sessions are too few. The pairs are in the order of the means, the best first."""
    columns = dict(zip(scores.columns, scores.to_numpy(float).T, strict=True))
    pairs = list(combinations(sorted(columns, key=lambda name: -np.nanmean(columns[name])), 2))
    test = _signed_rank_p if paired else _rank_sum_p
    p_values = np.array([test(columns[a], columns[b]) for a, b in pairs])
    tested = ~np.isnan(p_values)
    p_values[tested] = np.minimum(holm(p_values[tested]) * METRIC_COUNT, 1)
    return dict(zip(pairs, p_values.tolist(), strict=True))


def duels(scores: pd.DataFrame, shared_seeds: bool) -> pd.DataFrame:
    """The pairs of the best generator. Any could have come first, so their p allows for the other pairs too."""
    pairs = compare_generators(scores, shared_seeds).pairs
    return pairs.head(max(int(scores.notna().any().sum()) - 1, 0))


def fewest_repetitions(pairs: int) -> int:
    """With fewer, not even a generator that wins every one of them wins significantly."""
    return math.floor(math.log2(2 * pairs * METRIC_COUNT / LEVEL)) + 1


def holm(p_values: ArrayLike) -> Floats:
    """Each p, corrected for the others, so that the chance of any false claim among them stays at its level."""
    from statsmodels.stats.multitest import multipletests  # only comparisons need it

    given = np.asarray(p_values, dtype=float)
    return np.asarray(multipletests(given, method="holm")[1]) if len(given) > 1 else given


def mean_interval(values: Floats) -> tuple[float, float, float]:
    """The mean, and Student's 95% interval for it."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return float(values[0]) if len(values) else math.nan, math.nan, math.nan
    mean = float(values.mean())
    half = float(stats.t.ppf(1 - LEVEL / 2, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values)))
    return mean, mean - half, mean + half


def a12(first: Floats, second: Floats) -> tuple[float, float, float]:
    """Vargha and Delaney's chance that a session of `first` beats one of `second`, ties counting half.

    The 95% interval is Newcombe's (2006, method 5), which keeps its width where one side always wins.
    """
    pairs = len(first) * len(second)
    estimate = float(stats.mannwhitneyu(first, second, method="asymptotic").statistic) / pairs
    others = (len(first) + len(second)) / 2 - 1
    z = stats.norm.ppf(1 - LEVEL / 2)

    def beyond(a: float) -> float:
        variance = a * (1 - a) * (1 + others * ((1 - a) / (2 - a) + a / (1 + a))) / pairs
        return float(abs(a - estimate) - z * math.sqrt(variance))

    inner = min(max(estimate, 1e-12), 1 - 1e-12)
    low = optimize.brentq(beyond, 0, inner) if estimate > 0 else 0.0
    high = optimize.brentq(beyond, inner, 1) if estimate < 1 else 1.0
    return estimate, float(low), float(high)


def friedman(scores: Floats) -> float:
    if not np.ptp(scores, axis=1).any():
        return 1.0
    if scores.shape[1] > 2:
        return float(stats.friedmanchisquare(*scores.T).pvalue)
    # scipy wants three columns. With two, the statistic is that of a sign test.
    signs = np.sign(scores[:, 0] - scores[:, 1])
    return float(stats.chi2.sf(signs.sum() ** 2 / np.count_nonzero(signs), 1))


def _kruskal(samples: list[Floats]) -> float:
    return float(stats.kruskal(*samples).pvalue) if np.ptp(np.concatenate(samples)) else 1.0


def _signed_rank_p(first: Floats, second: Floats) -> float:
    """Two-sided, and 1 where the ranks lean against the lead in the mean.

    Counts often tie, and for ties scipy takes seconds, or an approximation that is too bold for few pairs.
    """
    differences = (first - second)[~np.isnan(first - second)]
    if len(differences) < 2:
        return math.nan
    differences = differences[differences != 0]
    if len(differences) > _MOST_COUNTED_EXACTLY:
        return min(2 * float(stats.wilcoxon(differences, alternative="greater").pvalue), 1.0)
    ranks = (2 * stats.rankdata(np.abs(differences))).astype(int)  # doubled, as ties give halves
    chances = np.ones(1)  # of each sum of the ranks that are won
    for rank in ranks:
        chances = (np.append(chances, np.zeros(rank)) + np.append(np.zeros(rank), chances)) / 2
    return min(2 * float(chances[ranks[differences > 0].sum() :].sum()), 1.0)


def _rank_sum_p(first: Floats, second: Floats) -> float:
    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    if min(len(first), len(second)) < 2:
        return math.nan
    return float(np.fmin(2 * stats.mannwhitneyu(first, second, alternative="greater").pvalue, 1))


def _welch_interval(first: Floats, second: Floats) -> tuple[float, float, float]:
    difference = float(first.mean() - second.mean())
    if min(len(first), len(second)) < 2:
        return difference, math.nan, math.nan
    with warnings.catch_warnings(action="ignore"):  # about lost precision, where a sample is constant
        interval = stats.ttest_ind(first, second, equal_var=False).confidence_interval(1 - LEVEL)
    return difference, float(interval.low), float(interval.high)
