"""What a reader should learn first: what was found, which generator won, and how sure that is."""

import math

import numpy as np

from ..budget import counted, format_duration
from ..results.counts import cell_numbers
from ..results.results import METRICS, Results
from ..results.statistics import fewest_repetitions
from .regression_text import regression_answers, regression_opening
from .text import TITLES, Answer, Opening, listed, number, p_equals

_MORE = {
    "violations": "finds significantly more violations than",
    "distinct": "finds significantly more distinct failures than",
    "closeness": "comes significantly closer to violations than",
    "diameter": "has significantly more diverse tests than",
}


def opening(results: Results) -> Opening:
    """What a reader should learn first."""
    if results.record.findings is not None:
        found = regression_opening(results.record.findings)
    else:
        lines = [line for metric in METRICS for line in _verdict(results, metric)]
        found = Opening(_headline(results), lines + _too_few_repetitions(results) + _shares(results), [])
    return found._replace(headline=_dominant_errors(results) + found.headline)


def answers(results: Results) -> list[Answer]:
    if results.record.findings is not None:
        cards = regression_answers(results.record.findings)
        return [c._replace(tone="") if c.tone == "good" and not results.gate.is_green else c for c in cards]
    return [_found(results), _winner(results), _sureness(results)]


def _dominant_errors(results: Results) -> str:
    """Errors lead where they are most of what happened."""
    errors, tests = int((results.tests["status"] == "error").sum()), len(results.tests)
    share = "Every test" if errors == tests else f"{errors:,} of {tests:,} tests"
    return f"{share} ended in an error. " * (2 * errors > tests)


def _headline(results: Results) -> str:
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
        scope = " in the counts" * bool(results.gate.violations)
        return (
            f"No test{scope} broke a targeted requirement."
            if results.gate.verdicts
            else "No test gave a verdict."
        )
    (widest, distinct), (busiest, violations) = (
        (listed(own.index[own == own.max()].tolist()), own.max()) for _, own in means.items()
    )
    doubt = " That could be chance." * (len(means) > 1 and not _leads_significantly(results))
    if (means == means.max()).all(axis=None):
        return f"{widest} found {distinct:.2f} distinct failures and {violations:.2f} violations a session."
    also = "and" if busiest == widest else f"and {busiest}"
    return (
        f"{widest} found the most distinct failures, {distinct:.2f} a session, "
        f"{also} the most violations, {violations:.2f}.{doubt}"
    )


def _leads_significantly(results: Results) -> bool:
    """Whether the best generator beats the next best in either count."""
    return any(
        results.comparison(name).pairs["significant"].head(1).any() for name in ("distinct", "violations")
    )


def _verdict(results: Results, metric: str) -> list[str]:
    """Whether the generators differ in this metric. Nothing where there is only one."""
    comparison = results.comparison(metric)
    pairs, significant = comparison.pairs, comparison.pairs[comparison.pairs["significant"]]
    if pairs.empty:
        return []
    if comparison.pair_test is None:
        return [f"{TITLES[metric]}: one repetition cannot tell a difference from chance. Run more."]
    if significant.empty:
        evidence = f"{comparison.pair_test}, the smallest {p_equals(pairs['p'].min())}"
        return [f"{TITLES[metric]}: no difference is significant ({evidence})."]
    wins = [
        f"{a} {_MORE[metric]} {listed(own['b'].tolist())}" for a, own in significant.groupby("a", sort=False)
    ]
    evidence = f"{comparison.pair_test}, {'the largest ' * (len(significant) > 1)}"
    rest = " No other difference is significant." * (len(significant) < len(pairs))
    return [f"{TITLES[metric]}: {'; '.join(wins)} ({evidence}{p_equals(significant['p'].max())}).{rest}"]


def _too_few_repetitions(results: Results) -> list[str]:
    comparison = results.comparison("distinct")
    if comparison.pair_test != "Wilcoxon" or comparison.pairs["significant"].any():
        return []
    fewest = fewest_repetitions(len(comparison.pairs))
    if comparison.paired_repetitions >= fewest:
        return []
    return [f"No difference, however large, can be significant in fewer than {fewest} repetitions."]


def tests_of_papers(results: Results) -> str:
    """Of all generators at once, in their violations."""
    comparison = results.comparison("violations")
    tests = {"Friedman": comparison.friedman_p, "Kruskal–Wallis": comparison.kruskal_p}
    made = [f"{name} {p_equals(p)}" for name, p in tests.items() if p is not None]
    return (
        f"To compare with papers, on violations, uncorrected and deciding nothing: {'; '.join(made)}."
        * bool(made)
    )


def _shares(results: Results) -> list[str]:
    census = results.record.census
    if census is None or not results.findable:
        return []
    extent = "all" if census["exhaustive"] else "a sample of"
    each = ", ".join(f"{name} {share:.0%}" for name, share in results.summary["share"].dropna().items())
    return [
        f"Of {counted(results.findable, 'distinct failure')} known to exist, a session finds: {each}. "
        f"In a census of {extent} {census['scenarios']:,} scenarios, {census['failure_rate']:.1%} fail."
    ]


def _found(results: Results) -> Answer:
    question, status = "What was found", results.tests["status"]
    violated, errors = (status == "violation").to_numpy(), int((status == "error").sum())
    tests = counted(len(status), "test")
    sessions = f" over {len(results.sessions):,} sessions" if len(results.sessions) > 1 else ""
    spoilt = f" {errors:,} ended in an error, and count as neither pass nor violation." if errors else ""
    if not violated.any():
        return Answer(question, *_without_violations(results, f"{tests}{sessions}"))
    distinct = counted(len(np.unique(cell_numbers(results.record)[violated])), "distinct failure")
    broken = (results.record.margins()[violated] <= 0).any(axis=0)
    names = [r.name for r, is_broken in zip(results.record.space.targets, broken, strict=True) if is_broken]
    reason = f"{violated.sum():,} of {tests}{sessions} broke {' or '.join(names)}.{spoilt}"
    return Answer(question, distinct, reason, "alarm")


def _without_violations(results: Results, tests: str) -> tuple[str, str, str]:
    """The answer, its reason and its tone, which is good only where a gate would be green."""
    gate, status = results.gate, results.tests["status"]
    if gate.violations:
        runs = counted(gate.violations, "run")
        return (
            "The gate fails",
            f"{runs} broke a requirement, though none counts as a violation of the {tests}.",
            "alarm",
        )
    if not len(status):
        return "Nothing yet", "No test has ended within the budget.", ""
    if not gate.verdicts:
        cause = "Every test ended in an error" if (status == "error").all() else "No test could be judged"
        return "No verdict", f"{cause} ({len(status):,}). Mend the rig.", "alarm"
    if gate.errors:
        reason = f"No violation in {counted(gate.verdicts, 'verdict')}, but an error may hide one."
        return counted(gate.errors, "error"), reason, "alarm" if gate.errors > gate.verdicts else "doubt"
    if gate.doubt:
        return "No violation so far", f"In {tests}, but {gate.doubt}", "doubt"
    invalid = int((status == "invalid").sum())
    return (
        "No violation",
        f"In {tests}{f', of which {invalid:,} could not be set up' * bool(invalid)}.",
        "good",
    )


def _winner(results: Results) -> Answer:
    question, means = "Which generator won", results.summary["distinct"].dropna()
    if len(results.generators) == 1:
        first = results.sessions["first_violation"].iloc[0]
        found = ""
        if len(results.sessions) == 1 and not math.isnan(first):
            found = f" Its test number {first:,.0f} was the first violation."
        return Answer("Which generator", results.generators[0], f"It had no rival here.{found}")
    if len(means) < 2:
        return Answer(question, "Still open", "Fewer than two generators have a session to compare.")
    if not means.any():
        return Answer(question, "None", "No generator found a violation.")
    best, others = means.index[means == means.max()].tolist(), means[means < means.max()]
    each = f"{means.max():.2f} distinct failures a session"
    if len(best) > 1:
        return Answer(question, "A tie", f"{listed(best)} each found {each}.")
    rival = f"{means.max() / others.max():.2f} times as many as" if others.max() else "against none for"
    lead = f"{each}, {rival} the next best, {others.idxmax()}."
    if results.duels["significant"].all():
        return Answer(question, best[0], lead)
    return Answer(question, "No clear winner", f"{best[0]} leads with {lead}")


def _sureness(results: Results) -> Answer:
    question, summary = "How sure", results.summary.dropna(subset="distinct")
    judged = int(results.record.judged.sum())
    if not judged:
        return Answer(question, "Not at all", "No test gave a verdict.")
    if not summary["distinct"].any():
        return Answer(
            question, "Only for what ran", f"{counted(judged, 'test')} cannot show that no scenario fails."
        )
    if summary["repetitions"].min() < 2:
        advice = "Another seed would give other counts. A comparison with more repetitions shows by how much."
        return Answer(question, "One repetition", advice)
    leader = summary["distinct"].idxmax()
    if len(summary) == 1:
        row = summary.iloc[0]
        interval = f"{number(row['distinct_low'])} to {number(row['distinct_high'])}"
        reason = (
            f"The 95% interval of the distinct failures a session, over {row['repetitions']:.0f} repetitions."
        )
        return Answer(question, interval, reason)
    duels = results.duels
    close = duels[~duels["significant"]]
    weakest = (
        (duels if close.empty else close).sort_values(["p", "difference"], ascending=[False, True]).iloc[0]
    )
    evidence = f"{p_equals(weakest['p'])}, over {summary['repetitions'].min():.0f} repetitions"
    chance = f"A session of {leader} beats one of {weakest['b']} {weakest['a12']:.0%} of the time."
    if close.empty:
        reason = f"It beats every rival head to head (the closest: {evidence}). {chance}"
        return Answer(question, "Significant", reason)
    reason = f"Head to head, chance could explain the difference from {weakest['b']} ({evidence}). {chance}"
    return Answer(
        question, "Could be chance" if len(close) == len(duels) else "Not against every rival", reason
    )
