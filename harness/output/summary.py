"""What a reader should learn first: what was found, which generator won, and how sure that is."""

import math

from ..budget import counted, format_duration
from ..results.estimate import Estimate
from ..results.results import METRICS, Results
from ..results.statistics import fewest_repetitions
from ..results.vacuity import never_tested
from .coverage_text import coverage_lines, last_mode_lines
from .rate_text import estimate_answers, estimate_opening, percent, plain_rate_sentence
from .regression_text import regression_answers, regression_opening
from .text import Answer, Opening, cell_noun, listed, names_cells, number, p_equals, title, ways

_MORE = {
    "modes": "finds significantly more ways to fail than",
    "violations": "finds significantly more violations than",
    "distinct": "finds significantly more {cell}s than",
    "closeness": "comes significantly closer to violations than",
    "diameter": "has significantly more diverse tests than",
}


def opening(results: Results) -> Opening:
    """What a reader should learn first."""
    if results.record.findings is not None:
        found = regression_opening(results.record.findings)
    elif isinstance(results, Estimate):
        found = estimate_opening(results)
    else:
        lines = [line for metric in METRICS for line in _verdict(results, metric)]
        lines += _plain_rate(results)
        found = Opening(_headline(results), lines + _too_few_repetitions(results) + _shares(results), [])
    lines = [*found.lines, *last_mode_lines(results), *coverage_lines(results)]
    return found._replace(headline=_dominant_errors(results) + found.headline, lines=lines)


def answers(results: Results) -> list[Answer]:
    if results.record.findings is not None:
        cards = regression_answers(results.record.findings)
        return [c._replace(tone="") if c.tone == "good" and not results.gate.is_green else c for c in cards]
    if isinstance(results, Estimate):
        return estimate_answers(results)
    return [_found(results), _winner(results), _sureness(results)]


def errors_lead(results: Results) -> bool:
    """They do where they are most of what happened."""
    return bool(2 * (results.tests["status"] == "error").sum() > len(results.tests))


def _dominant_errors(results: Results) -> str:
    errors, tests = int((results.tests["status"] == "error").sum()), len(results.tests)
    share = "Every test" if errors == tests else f"{errors:,} of {tests:,} tests"
    return f"{share} ended in an error. " * errors_lead(results)


def _headline(results: Results) -> str:
    found = f"{ways(len(results.seen_modes))}. " * bool(results.seen_modes)
    if len(results.sessions) == 1:
        session = results.sessions.iloc[0]
        took = "" if math.isnan(session["elapsed_s"]) else f" in {format_duration(session['elapsed_s'])}"
        clock = f" on the {results.record.clock} clock" if took and results.record.clock else ""
        cells = f"{counted(session['distinct'], 'distinct failure')}, " * names_cells(results.record.space)
        return (
            f"{found}{session['generator']} ran {counted(session['tests'], 'test')}{took}{clock}: "
            f"{counted(session['violations'], 'violation')}, {cells}{counted(session['errors'], 'error')}."
        )
    means = results.summary["modes"].dropna()
    if not means.any():
        scope = " in the counts" * bool(results.gate.violations)
        return (
            f"No test{scope} broke a targeted requirement."
            if results.gate.verdicts
            else "No test gave a verdict."
        )
    best = means.index[means == means.max()].tolist()
    if len(best) == len(means):
        return f"{found}{listed(best)} found {means.max():.2f} of them a session."
    doubt = " That could be chance." * (not results.mode_duels["significant"].all())
    return f"{found}{listed(best)} found the most, {means.max():.2f} a session.{doubt}"


def _verdict(results: Results, metric: str) -> list[str]:
    """Whether the generators differ in this metric. Nothing where there is only one."""
    comparison, space = results.comparison(metric), results.record.space
    subject, more = title(metric, space), _MORE[metric].format(cell=cell_noun(space))
    pairs, significant = comparison.pairs, comparison.pairs[comparison.pairs["significant"]]
    if pairs.empty:
        return []
    if comparison.pair_test is None and len(results.scores(metric)) > 1:
        return [f"{subject}: too few sessions have a value to compare."]
    if comparison.pair_test is None:
        return [f"{subject}: one repetition cannot tell a difference from chance. Run more."]
    if significant.empty:
        evidence = f"{comparison.pair_test}, the smallest {p_equals(pairs['p'].min())}"
        return [f"{subject}: no difference is significant ({evidence})."]
    wins = [f"{a} {more} {listed(own['b'].tolist())}" for a, own in significant.groupby("a", sort=False)]
    evidence = f"{comparison.pair_test}, {'the largest ' * (len(significant) > 1)}"
    rest = " No other difference is significant." * (len(significant) < len(pairs))
    return [f"{subject}: {'; '.join(wins)} ({evidence}{p_equals(significant['p'].max())}).{rest}"]


def _too_few_repetitions(results: Results) -> list[str]:
    comparison = results.comparison("modes")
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


def _plain_rate(results: Results) -> list[str]:
    if not (rate := results.plain_rate) or not (plan := results.record.plan):
        return []
    has_conditions = results.record.space.distributions or results.record.space.road_sample
    other = " For that under the operating conditions, run `hairpin estimate`."
    return [
        plain_rate_sentence(rate, plan.independent) + other * bool(has_conditions and not plan.independent)
    ]


def _shares(results: Results) -> list[str]:
    census = results.record.census
    if census is None or not results.findable:
        return []
    extent = "all" if census["exhaustive"] else "a sample of"
    each = ", ".join(f"{name} {share:.0%}" for name, share in results.summary["share"].dropna().items())
    return [
        f"Of {counted(results.findable, cell_noun(results.record.space))} known to exist, a session finds: {each}. "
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
    broken = (results.record.margins()[violated] <= 0).any(axis=0)
    names = [r.name for r, is_broken in zip(results.record.space.targets, broken, strict=True) if is_broken]
    reason = f"{violated.sum():,} of {tests}{sessions} broke {' or '.join(names)}.{spoilt}"
    return Answer(question, ways(len(results.seen_modes)), reason, "alarm")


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
    if untested := never_tested(results.record):
        return (
            "No violation, but vacuous",
            f"In {tests}, {listed(untested)} was never put to the test.",
            "doubt",
        )
    invalid = int((status == "invalid").sum())
    return (
        "No violation",
        f"In {tests}{f', of which {invalid:,} could not be set up' * bool(invalid)}.",
        "good",
    )


def _winner(results: Results) -> Answer:
    question, means = "Which generator won", results.summary["modes"].dropna()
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
    each = f"{means.max():.2f} ways to fail a session"
    if len(best) > 1:
        return Answer(question, "A tie", f"{listed(best)} each found {each}.")
    rival = f"{means.max() / others.max():.2f} times as many as" if others.max() else "against none for"
    lead = f"{each}, {rival} the next best, {others.idxmax()}."
    if results.mode_duels["significant"].all():
        return Answer(question, best[0], lead)
    return Answer(question, "No clear winner", f"{best[0]} leads with {lead}")


def _sureness(results: Results) -> Answer:
    question, summary = "How sure", results.summary.dropna(subset="modes")
    judged = int(results.record.judged.sum())
    if not judged:
        return Answer(question, "Not at all", "No test gave a verdict.")
    if not summary["modes"].any() and (rate := results.plain_rate):
        return Answer(question, f"A rate below {percent(rate.high)}", _plain_rate(results)[0])
    if not summary["modes"].any():
        return Answer(
            question, "Only for what ran", f"{counted(judged, 'test')} cannot show that no scenario fails."
        )
    if summary["repetitions"].min() < 2:
        advice = "Another seed would give other counts. A comparison with more repetitions shows by how much."
        return Answer(question, "One repetition", advice)
    leader = summary["modes"].idxmax()
    if len(summary) == 1:
        row = summary.iloc[0]
        interval = f"{number(row['modes_low'])} to {number(row['modes_high'])}"
        reason = f"The 95% interval of the ways to fail a session, over {row['repetitions']:.0f} repetitions."
        return Answer(question, interval, reason)
    duels = results.mode_duels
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
