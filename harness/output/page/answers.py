"""The first screen: what was found, which generator won, and how sure that is."""

import math
from typing import NamedTuple

import numpy as np

from ...budget import counted
from ...results.counts import cell_numbers
from ...results.results import Results
from ..charts import colour
from ..text import listed, number, p_equals, with_interval


class Answer(NamedTuple):
    question: str
    answer: str
    reason: str
    tone: str = ""  # "alarm" or "good"


class Bar(NamedTuple):
    """An estimate with its interval, as percentages of the bar's room."""

    text: str
    start: float
    end: float
    low: float | None
    high: float | None


def bar(value: float, low: float, high: float, least: float, most: float, text: str | None = None) -> Bar:
    def place(at: float) -> float:
        return round(float(np.clip((np.nan_to_num(at) - least) / ((most - least) or 1), 0, 1)) * 100, 2)

    interval = (None, None) if math.isnan(low) else (place(low), place(high))
    start, end = sorted((place(0), place(value)))
    return Bar(with_interval(value, low, high) if text is None else text, start, end, *interval)


def answers(results: Results) -> list[Answer]:
    if results.record.findings is not None:
        from ..regression_text import regression_answers

        return regression_answers(results.record.findings)
    return [_found(results), _winner(results), _sureness(results)]


def ranking(results: Results) -> list[dict[str, object]]:
    """A row per generator, the best first."""
    summary = results.summary.sort_values(["distinct", "violations"], ascending=False, kind="stable")
    most = {name: summary[[name, f"{name}_high"]].max(axis=None) for name in ("distinct", "violations")}
    return [
        {
            "name": name,
            "colour": colour(results.generators.index(name)),
            "sessions": int(row["repetitions"]),
            "tests": number(row["tests"], 1),
            **{key: bar(row[key], row[f"{key}_low"], row[f"{key}_high"], 0, most[key]) for key in most},
        }
        for name, row in summary.iterrows()
    ]


def _found(results: Results) -> Answer:
    question, status = "What was found", results.tests["status"]
    violated, errors = (status == "violation").to_numpy(), int((status == "error").sum())
    tests = counted(len(status), "test")
    sessions = f" over {len(results.sessions):,} sessions" if len(results.sessions) > 1 else ""
    spoilt = f" {errors:,} ended in an error, and count as neither pass nor violation." if errors else ""
    if not len(status):
        return Answer(question, "Nothing yet", "No test has ended within the budget.")
    if errors == len(status):
        return Answer(
            question, "No verdict", f"Every test ended in an error ({errors:,}). Mend the rig.", "alarm"
        )
    if not violated.any():
        return Answer(question, "No violation", f"In {tests}{sessions}.{spoilt}", "good")
    distinct = counted(len(np.unique(cell_numbers(results.record)[violated])), "distinct failure")
    broken = (results.record.margins()[violated] <= 0).any(axis=0)
    names = [r.name for r, is_broken in zip(results.record.space.targets, broken, strict=True) if is_broken]
    reason = f"{violated.sum():,} of {tests}{sessions} broke {' or '.join(names)}.{spoilt}"
    return Answer(question, distinct, reason, "alarm")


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
    return Answer(question, best[0], f"{each}, {rival} the next best, {others.idxmax()}.")


def _sureness(results: Results) -> Answer:
    question, summary = "How sure", results.summary.dropna(subset="distinct")
    judged = int((results.tests["status"] != "error").sum())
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
        return Answer(question, "Significant", reason, "good")
    reason = f"Head to head, chance could explain the difference from {weakest['b']} ({evidence}). {chance}"
    return Answer(
        question, "Could be chance" if len(close) == len(duels) else "Not against every rival", reason
    )
