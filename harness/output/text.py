"""Results in plain words and tables of text, the same for the terminal and the page."""

import math
from typing import NamedTuple

import pandas as pd

from ..budget import counted, format_duration
from ..results.results import METRICS, Results
from ..results.statistics import LEVEL

TITLES = {
    "violations": "Violations",
    "distinct": "Distinct failures",
    "closeness": "Closeness to violation",
    "diameter": "Test set diameter",
}
_MORE = {
    "violations": "finds significantly more violations than",
    "distinct": "finds significantly more distinct failures than",
    "closeness": "comes significantly closer to violations than",
    "diameter": "has significantly more diverse tests than",
}
_ENDINGS = {
    "exhausted": "ended early because every scenario had been tried",
    "generator": "ended early because the generator had nothing new to propose",
}
_FEW_REPETITIONS = 10


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Opening(NamedTuple):
    headline: str
    lines: list[str]
    tables: list[TextTable]


def number(value: float, decimals: int = 2) -> str:
    return "–" if math.isnan(value) else f"{round(value, decimals) + 0.0:,.{decimals}f}"


def with_interval(value: float, low: float, high: float, decimals: int = 2) -> str:
    interval = "" if math.isnan(low) else f" [{number(low, decimals)}, {number(high, decimals)}]"
    return number(value, decimals) + interval


def p_value(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.3g}"


def p_equals(p: float) -> str:
    return f"p {p_value(p)}" if p < 1e-4 else f"p = {p_value(p)}"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def headline(results: Results) -> str:
    if len(results.sessions) == 1:
        session = results.sessions.iloc[0]
        took = "" if math.isnan(session["elapsed_s"]) else f" in {format_duration(session['elapsed_s'])}"
        clock = f" on the {results.record.clock} clock" if took and results.record.clock else ""
        return (
            f"{session['generator']} ran {counted(session['tests'], 'test')}{took}{clock}: "
            f"{counted(session['violations'], 'violation')}, {counted(session['distinct'], 'distinct failure')}, "
            f"{counted(session['errors'], 'error')}."
        )
    means = results.summary[["distinct", "violations"]].dropna()
    if not means.any(axis=None):
        statuses = set(results.tests["status"])
        return (
            "Every test ended in an error."
            if statuses == {"error"}
            else "No test broke a targeted requirement."
        )
    (widest, distinct), (busiest, violations) = (
        (listed(own.index[own == own.max()].tolist()), own.max()) for _, own in means.items()
    )
    if (means == means.max()).all(axis=None):
        return f"{widest} found {distinct:.2f} distinct failures and {violations:.2f} violations a session."
    also = "and" if busiest == widest else f"and {busiest}"
    return (
        f"{widest} found the most distinct failures, {distinct:.2f} a session, "
        f"{also} the most violations, {violations:.2f}."
    )


def verdict(results: Results, metric: str) -> list[str]:
    """Whether the generators differ in this metric. Nothing where there is only one."""
    comparison = results.comparison(metric)
    if comparison.pairs.empty:
        return []
    if comparison.pair_test is None:
        return [f"{TITLES[metric]}: one repetition cannot tell a difference from chance. Run more."]
    tests = []
    if comparison.pair_test == "Wilcoxon":
        tests.append(f"Wilcoxon {p_equals(comparison.pairs['p'].iloc[0])}")
    elif comparison.friedman_p is not None:
        tests.append(f"Friedman {p_equals(comparison.friedman_p)}")
    if comparison.kruskal_p is not None:
        tests.append(f"Kruskal–Wallis, which pairs no sessions, {p_equals(comparison.kruskal_p)}")
    evidence = "; ".join(tests)

    significant = comparison.pairs[comparison.pairs["significant"]]
    if not significant.empty:
        wins = [
            f"{a} {_MORE[metric]} {listed(own['b'].tolist())}"
            for a, own in significant.groupby("a", sort=False)
        ]
        rest = " No other difference is significant." if len(significant) < len(comparison.pairs) else ""
        return [f"{TITLES[metric]}: {'; '.join(wins)} ({evidence}).{rest}"]
    if comparison.pair_test == "Dunn" and (comparison.friedman_p or 0) < LEVEL:
        return [f"{TITLES[metric]}: the generators differ significantly, but no one pair does ({evidence})."]
    if comparison.kruskal_p is not None and comparison.kruskal_p < LEVEL:
        return [
            f"{TITLES[metric]}: no pair differs significantly, but taken unpaired the generators do ({evidence})."
        ]
    few = ""
    if comparison.paired_repetitions < _FEW_REPETITIONS:
        few = f" With only {counted(comparison.paired_repetitions, 'repetition')}, even a large one may not show."
    return [f"{TITLES[metric]}: no difference is significant ({evidence}).{few}"]


def head_to_head(results: Results) -> list[str]:
    """Only where that shows more than the test of all generators at once."""
    won, pairs = (
        results.duels[results.duels["significant"].astype(bool)],
        results.comparison("distinct").pairs,
    )
    known = pairs[pairs["significant"].astype(bool)][["a", "b"]].merge(won)
    if len(known) == len(won):
        return []
    return [
        f"Head to head, {won['a'].iloc[0]} {_MORE['distinct']} "
        f"{listed(won['b'].tolist())} (allowing for every pair; the closest: {p_equals(won['p'].max())})."
    ]


def cautions(results: Results) -> list[str]:
    sessions, notes = results.sessions, []
    single = len(sessions) == 1
    if unfinished := int((~sessions["finished"]).sum()):
        left_out = " and left out" if len(results.compared) < len(sessions) else ""
        notes.append(
            "The session is unfinished."
            if single
            else f"{unfinished} of {len(sessions)} sessions are unfinished{left_out}."
        )
    for ending, words in _ENDINGS.items():
        if (
            count := int((results.record.sessions["ending"] == ending).sum())
        ) and not results.record.findings:
            notes.append(f"{'The session' if single else counted(count, 'session')} {words}.")
    if fixed := [f"{name} = {value}" for name, value in results.record.fixed.items()]:
        notes.append(f"The backend cannot vary everything, so every test had {listed(fixed)}.")
    for edit in results.record.edits:
        notes.append(
            f"{listed(edit['files'])} changed after {counted(edit['after_tests'], 'test')}, "
            "so earlier and later results may not be comparable."
        )
    if len(errors := error_counts(results)):
        message, _ = next(iter(errors.items()))
        notes.append(f"{counted(errors.sum(), 'test')} ended in an error, most often: {message}")
    return notes


def error_counts(results: Results) -> pd.Series:
    return results.record.details["error"].dropna().value_counts()


def summary_table(results: Results) -> TextTable:
    rows = [
        [
            str(row.Index),
            str(row.repetitions),
            number(row.tests, 1),
            with_interval(row.violations, row.violations_low, row.violations_high),
            with_interval(row.distinct, row.distinct_low, row.distinct_high),
            number(row.errors, 1),
        ]
        for row in results.summary.itertuples()
    ]
    return TextTable(["Generator", "Sessions", "Tests", "Violations", "Distinct", "Errors"], rows)


def character_table(results: Results) -> TextTable:
    rows = [
        [str(row.Index), number(row.closeness), number(row.diameter), number(row.generation_s_per_test, 4)]
        for row in results.summary.itertuples()
    ]
    return TextTable(["Generator", "Closeness (1 violates)", "Diameter", "Seconds to choose a test"], rows)


def reliability_table(results: Results) -> TextTable:
    rows = [
        [
            str(row.Index),
            with_interval(row.p, row.p_low, row.p_high),
            number(row.e),
            f"over {number(row.f_low, 1)}"
            if math.isnan(row.f)
            else with_interval(row.f, row.f_low, row.f_high, 1),
            number(row.s, 1),
            str(row.censored),
        ]
        for row in results.reliability.itertuples()
    ]
    header = [
        "Reliability",
        "P: finds any",
        "E",
        "F: first find",
        "S",
        "Censored",
    ]
    return TextTable(header, rows)


def shares(results: Results) -> list[str]:
    census = results.record.census
    if census is None or not results.findable:
        return []
    extent = "all" if census["exhaustive"] else "a sample of"
    each = ", ".join(f"{name} {share:.0%}" for name, share in results.summary["share"].dropna().items())
    return [
        f"Of {counted(results.findable, 'distinct failure')} known to exist, a session finds: {each}. "
        f"In a census of {extent} {census['scenarios']:,} scenarios, {census['failure_rate']:.1%} fail."
    ]


def opening(results: Results) -> Opening:
    """What a reader should learn first."""
    if results.record.findings is not None:
        from .regression_text import regression_opening

        return regression_opening(results.record.findings)
    return Opening(
        headline(results),
        [line for metric in METRICS for line in verdict(results, metric)]
        + head_to_head(results)
        + shares(results),
        [],
    )


def overview(results: Results) -> list[TextTable]:
    return [
        summary_table(results),
        character_table(results),
        reliability_table(results),
        over_time_table(results),
    ]


def pairs_table(results: Results, metric: str) -> TextTable:
    comparison = results.comparison(metric)
    rows = [
        [
            f"{pair.a} over {pair.b}",
            with_interval(pair.difference, pair.low, pair.high),
            with_interval(pair.a12, pair.a12_low, pair.a12_high),
            p_value(pair.p),
            "yes" if pair.significant else "no",
        ]
        for pair in comparison.pairs.itertuples()
    ]
    return TextTable(
        [TITLES[metric], "Difference", "A12", f"{comparison.pair_test or ''} p".strip(), "Significant"], rows
    )


def over_time_table(results: Results) -> TextTable:
    unit = results.over_time.columns[2]
    means = results.over_time.pivot_table("violations", "generator", unit, sort=False).iloc[:, 1:]
    means = means.iloc[:, ::-1].iloc[:, :: math.ceil(means.shape[1] / 10) or 1].iloc[:, ::-1]
    rows = [[str(name), *map(number, row)] for name, row in zip(means.index, means.to_numpy(), strict=True)]
    return TextTable(
        [f"Violations by {unit}", *(f"{mark:.4g}" if unit == "minutes" else f"{mark:,}" for mark in means)],
        rows,
    )
