"""A regression check's findings in plain words."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..budget import counted
from ..results.regression import BLAMED, DIRECTIONS, breaking_more
from ..results.statistics import LEVEL
from .text import Answer, Opening, TextTable, p_value

_MOST_TESTS_NAMED = 15
_EVIDENCE = {
    "observed": "Observed on both versions",
    "inferred": "New version run, old verdict predicted",
    "suspected": "Oracle alone, with no change observed (not counted)",
    "flaky": "Verdict varies between runs (not counted)",
    "unconfirmed": "Not repeated within the budget (not counted)",
}
_CHANGES = {
    "newly_failing": "Newly failing",
    "newly_passing": "Newly passing",
    "failing_differently": "Failing differently",
}


def regression_opening(findings: Mapping[str, Any]) -> Opening:
    counts = Counter((change["evidence"], change["change"]) for change in findings["changes"])
    parts = [
        f"{counted(total, 'scenario')} {_CHANGES[change].lower()} ({seen:,} observed on both versions)"
        for change in DIRECTIONS
        if (total := (seen := counts["observed", change]) + counts["inferred", change])
    ]
    if more := len(breaking_more(findings)):
        parts.append(f"{counted(more, 'old failure')} now breaking more requirements")
    headline = f"{'; '.join(parts)}." if parts else "No new failure or pass was observed."
    if findings["rerun"] < findings["old_tests"]:
        errors = f"; {findings['now_errors']:,} ended in an error" if findings["now_errors"] else ""
        passes = "" if findings["passes_rerun"] else ", and none that passed before"
        share = f"{findings['rerun']:,} of {counted(findings['old_tests'], 'old test')}"
        headline += f" Only {share} gave a verdict{passes}{errors}."
    if suspected := counts["suspected", "newly_failing"]:
        headline += (
            f" The old suite did not foresee {counted(suspected, 'failure')}: run those on the old version."
        )
    levels = [
        [words, *(f"{counts[level, change]:,}" for change in _CHANGES)]
        for level, words in _EVIDENCE.items()
        if level == "observed" or any(counts[level, change] for change in _CHANGES)
    ]
    regions = [
        [
            f"{_CHANGES[r['change']]}, {r['requirement']}: {r['rule']}",
            f"{r['hits']:,} of {r['tests']:,}",
            f"{r['observed']:,}",
        ]
        for r in findings["regions"]
    ]
    tables = [
        TextTable(["Evidence", *_CHANGES.values()], levels),
        TextTable(["Changed region", "Changed", "Observed"], regions),
    ]
    return Opening(headline, _lines(findings), [table for table in tables if table.rows])


def regression_answers(findings: Mapping[str, Any]) -> list[Answer]:
    counts = Counter((change["evidence"], change["change"]) for change in findings["changes"])
    cards = []
    for change, tone in zip(DIRECTIONS, ("alarm", "good"), strict=True):
        seen, inferred = counts["observed", change], counts["inferred", change]
        reason = (
            f"{seen:,} observed on both versions."
            + f" For {inferred:,}, the old verdict is predicted." * bool(inferred)
        )
        if seen + inferred:
            cards.append(Answer(_CHANGES[change], counted(seen + inferred, "scenario"), reason, tone))
        else:
            cards.append(Answer(_CHANGES[change], "None", "Among the tests that ran."))
    doubtful = sum(count for (level, _), count in counts.items() if level not in BLAMED)
    reason = f"{counted(findings['repeats'], 'repeat')} checked the changes."
    reason += f" Not counted, as they lack evidence: {doubtful:,}." * bool(doubtful)
    rerun = f"{findings['rerun']:,} of {counted(findings['old_tests'], 'old test')} rerun"
    return [*cards, Answer("How sure", rerun, reason)]


def change_rows(findings: Mapping[str, Any]) -> list[dict[str, str]]:
    """The changes that are blamed on the release, new failures first."""
    blamed = [change for change in findings["changes"] if change["evidence"] in BLAMED]
    blamed.sort(key=lambda change: list(_CHANGES).index(change["change"]))
    return [
        {"test": str(c["test"]), "change": _CHANGES[c["change"]], "evidence": _EVIDENCE[c["evidence"]]}
        | {
            "before": ", ".join(c["broke_before"]) or "nothing",
            "now": ", ".join(c["breaks_now"]) or "nothing",
        }
        for c in blamed
    ]


def _lines(findings: Mapping[str, Any]) -> list[str]:
    lines = [
        f"Ran {findings['rerun']:,} of {counted(findings['old_tests'], 'old test')} again, "
        f"{counted(findings['new_tests'], 'new test')} and {counted(findings['repeats'], 'repeat')}."
    ]
    changes = findings["changes"]
    if new := [str(c["test"]) for c in changes if c["change"] == "newly_failing" and c["evidence"] in BLAMED]:
        lines.append(
            f"Newly failing tests: {', '.join(new[:_MOST_TESTS_NAMED])}{', …' * (len(new) > _MOST_TESTS_NAMED)}"
        )
    if oracle := findings["oracle"]:
        lines.append(
            f"On {counted(oracle['held_out'], 'held-out test')} of the old suite, the oracle was right about "
            f"{oracle['accuracy']:.0%}, and about {oracle['recall']:.0%} of the failures."
        )
    if findings["no_search_because"]:
        lines.append(f"No new tests were searched for. {findings['no_search_because']}")
    if any(change["evidence"] == "flaky" for change in changes) and findings["drift_p"] is not None:
        failing, passing = (findings["flips"][direction] for direction in DIRECTIONS)
        meaning = "a significant drift" if findings["drift_p"] < LEVEL else "as chance would have it"
        lines.append(
            f"The backend is flaky. At first, {failing:,} old passes failed and {passing:,} old failures passed: "
            f"{meaning} (McNemar's p: {p_value(findings['drift_p'])})."
        )
    return lines
