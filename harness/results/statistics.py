"""Whether generators differ by more than chance, and by how much."""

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
PAIR_COLUMNS = ["a", "b", "difference", "low", "high", "a12", "a12_low", "a12_high", "p", "significant"]


@dataclass(frozen=True)
class Comparison:
    """`pairs` has one row per two generators, with the higher mean as `a`. A test that cannot be made is None."""

    friedman_p: float | None
    kruskal_p: float | None
    pair_test: str | None
    paired_repetitions: int
    pairs: pd.DataFrame


def compare_generators(scores: pd.DataFrame, shared_seeds: bool) -> Comparison:
    """`scores` has a column per generator and a row per repetition, NaN where a session is missing.

    Repetitions from elsewhere share no seed, so pairing them is arbitrary: they get Kruskal–Wallis too.
    """
    scores = scores.dropna(axis=1, how="all")
    samples = {name: column.dropna().to_numpy(float) for name, column in scores.items()}
    paired = scores.dropna()
    enough = len(samples) > 1 and min(map(len, samples.values())) > 1
    friedman_p = friedman(paired.to_numpy(float)) if enough and len(paired) > 1 else None
    kruskal_p = (
        _kruskal(list(samples.values())) if enough and not (shared_seeds and friedman_p is not None) else None
    )

    pair_test, p_values, differ = None, None, False
    if friedman_p is not None and len(samples) == 2:
        pair_test, p_values, differ = "Wilcoxon", _wilcoxon(paired), True
    elif friedman_p is not None:
        pair_test, p_values, differ = "Dunn", _dunn(paired), friedman_p < LEVEL
    elif kruskal_p is not None:
        pair_test, p_values, differ = "Mann–Whitney", _mann_whitney(samples), kruskal_p < LEVEL

    rows = []
    for a, b in combinations(sorted(samples, key=lambda name: -samples[name].mean()), 2):
        both = scores[[a, b]].dropna().to_numpy(float)
        if shared_seeds and len(both):
            difference = mean_interval(both[:, 0] - both[:, 1])
        else:
            difference = _welch_interval(samples[a], samples[b])
        p = math.nan if p_values is None else float(p_values.loc[a, b])
        rows.append((a, b, *difference, *a12(samples[a], samples[b]), p, bool(differ and p < LEVEL)))
    return Comparison(friedman_p, kruskal_p, pair_test, len(paired), pd.DataFrame(rows, columns=PAIR_COLUMNS))


def duels(scores: pd.DataFrame, shared_seeds: bool) -> pd.DataFrame:
    """The best generator against each other one. Any could have come first, so p allows for every pair.

    Dunn's test ranks all generators at once: among five, it cannot part first from second in 20 repetitions,
    even where they always finish in that order.
    """
    ranked = scores.mean().dropna().sort_values(ascending=False, kind="stable").index
    found = [compare_generators(scores[[ranked[0], rival]], shared_seeds).pairs for rival in ranked[1:]]
    if not found:
        return pd.DataFrame(columns=PAIR_COLUMNS)
    pairs = pd.concat(found, ignore_index=True)
    p = (pairs["p"] * math.comb(len(ranked), 2)).clip(upper=1)
    return pairs.assign(p=p, significant=pairs["significant"] & (p < LEVEL))


def holm(p_values: ArrayLike) -> Floats:
    """Each p, corrected for the others, so that the chance of any false claim among them stays at its level."""
    from statsmodels.stats.multitest import multipletests

    given = np.asarray(p_values, dtype=float)
    return np.asarray(multipletests(given, method="holm")[1]) if len(given) else given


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


def _dunn(paired: pd.DataFrame) -> pd.DataFrame:
    """Dunn's test on the ranks within repetitions, with Bonferroni's correction."""
    from scikit_posthocs import posthoc_siegel_friedman  # takes a second to import

    p_values = posthoc_siegel_friedman(paired.to_numpy(float), p_adjust="bonferroni")
    return pd.DataFrame(np.asarray(p_values), paired.columns, paired.columns)


def _wilcoxon(paired: pd.DataFrame) -> pd.DataFrame:
    differences = (paired.iloc[:, 0] - paired.iloc[:, 1]).to_numpy(float)
    p = float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0
    return pd.DataFrame(p, paired.columns, paired.columns)


def _mann_whitney(samples: dict[str, Floats]) -> pd.DataFrame:
    p_values = [[stats.mannwhitneyu(a, b).pvalue for b in samples.values()] for a in samples.values()]
    return pd.DataFrame(
        np.minimum(np.array(p_values) * math.comb(len(samples), 2), 1), list(samples), list(samples)
    )


def _welch_interval(first: Floats, second: Floats) -> tuple[float, float, float]:
    difference = float(first.mean() - second.mean())
    if min(len(first), len(second)) < 2:
        return difference, math.nan, math.nan
    with warnings.catch_warnings(action="ignore"):  # about lost precision, where a sample is constant
        interval = stats.ttest_ind(first, second, equal_var=False).confidence_interval(1 - LEVEL)
    return difference, float(interval.low), float(interval.high)
