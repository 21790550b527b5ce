"""A regression check's findings in plain words."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..budget import counted
from ..results.regression import BLAMED, DIRECTIONS, FAILS, IN_DOUBT, changes_in, gate_of, worse
from ..results.statistics import LEVEL
from .text import Answer, Opening, TextTable, listed, p_equals

_MOST_TESTS_NAMED = 15
_FEWEST_IN_A_REGION = 2
_EVIDENCE = {
    "observed": "Observed on both versions",
    "probable": "Probable: the suite is worse, but this may be noise",
    "unconfirmed": "Unconfirmed: too few repeats",
    "unsettled": "Unsettled: the old verdict is not known",
    "unchecked": "Unchecked: the check has not weighed it yet",
    "inferred": "Inferred: the old verdict is the oracle's",
    "flaky": "Flaky: within the rig's noise",
}
_CHANGES = {
    "newly_failing": "Newly failing",
    "newly_passing": "Newly passing",
    "failing_differently": "Failing differently",
}
_TITLES = {
    "observed": "Newly failing",
    "probable": "Probably new",
    "unconfirmed": "Unconfirmed",
    "unsettled": "Unsettled",
    "unchecked": "Unchecked",
}
_VERDICTS = ["Now fails", "Now passes", "Fails differently"]


def crashes(findings: Mapping[str, Any]) -> list[str]:
    """A sentence on the old passes that have no verdict now, if there are any."""
    count = len(findings.get("now_crashing", ()))
    verb = "crashes or gives" if count == 1 else "crash or give"
    every = len(findings.get("without_verdict", ()))
    others = f" In all, {every:,} tests have none." * (every > count)
    return [f"{counted(count, 'test')} that passed before now {verb} no verdict.{others}"] * bool(count)


def regression_opening(findings: Mapping[str, Any]) -> Opening:
    counts = Counter((row["evidence"], row["change"]) for row in changes_in(findings))
    levels = [
        [words, *(f"{counts[level, change]:,}" for change in _CHANGES)]
        for level, words in _EVIDENCE.items()
        if any(counts[level, change] for change in _CHANGES)
    ]
    regions = [
        [
            f"{_region_title(r)}, {r['requirement']}: {r['rule']}",
            f"{r['hits']:,} of {r['tests']:,}",
            f"{r['observed']:,}",
        ]
        for r in findings["regions"]
        if r["hits"] >= _FEWEST_IN_A_REGION
    ]
    crashing = [[line] for line in _named("Tests", findings.get("now_crashing", ()))]
    tables = [
        TextTable(["Passed before, and now crash or give no verdict"], crashing),
        TextTable(["Evidence", *_VERDICTS], levels),
        TextTable(["Region", "Tests", "Observed"], regions),
    ]
    return Opening(_headline(findings), _lines(findings), [table for table in tables if table.rows])


def regression_answers(findings: Mapping[str, Any]) -> list[Answer]:
    new, probable, unconfirmed, doubted, unchecked = (
        len(worse(findings, (level,))) for level in (*FAILS, *IN_DOUBT)
    )
    mended, gate = _observed(findings, "newly_passing"), gate_of(findings)
    undecided = probable + unconfirmed + doubted + unchecked
    more = f" {undecided:,} more may be new." * bool(undecided)
    if new:
        failing = counted(new, "scenario"), f"Each observed on both versions.{more}", "alarm"
    elif probable:
        failing = (
            f"Some of {probable:,}",
            "The suite is worse than noise explains, but no single test shows it.",
            "alarm",
        )
    elif unconfirmed:
        failing = (
            f"{unconfirmed:,} unconfirmed",
            "They did better before, and too few repeats could run.",
            "alarm",
        )
    elif doubted:
        failing = (
            f"{doubted:,} unsettled",
            "They violate, and the old version is not known to fail there.",
            "alarm",
        )
    elif unchecked:
        failing = (
            f"{unchecked:,} so far",
            "They did better before. The check has not weighed them yet.",
            "doubt",
        )
    else:
        failing = "None" if gate.is_green else "None seen", "Among the tests that gave a verdict.", ""
    passing = (
        (counted(mended, "scenario"), "Each observed on both versions.", "good")
        if mended
        else ("None", "Among the tests that gave a verdict.", "")
    )
    cards = [Answer("Newly failing", *failing), Answer("Newly passing", *passing)]
    if crashing := len(findings.get("now_crashing", ())):
        reason = "They gave a verdict on the old version, and give none now."
        cards = [Answer("Passed before, now crash", counted(crashing, "test"), reason, "alarm"), cards[0]]
    rerun = f"{findings['rerun']:,} of {counted(findings['old_tests'], 'old test')} rerun"
    reason = (
        f"No proof: {gate.doubt}"
        if gate.doubt and not gate.violations
        else f"{counted(findings['repeats'], 'repeat')} checked the changes."
    )
    return [*cards, Answer("How sure", rerun, reason)]


def change_rows(findings: Mapping[str, Any]) -> list[dict[str, str]]:
    """What is new or may be, and what has no verdict, the gravest first."""
    rows = [
        r
        for r in changes_in(findings)
        if r["evidence"] in BLAMED or (r["is_worse"] and r["evidence"] != "flaky")
    ]
    rows.sort(key=lambda row: (not row["is_worse"], list(_EVIDENCE).index(row["evidence"])))
    changed = [
        {
            "test": str(row["test"]),
            "change": _CHANGES[row["change"]] if row["evidence"] in BLAMED else "May be new",
            "evidence": _EVIDENCE[row["evidence"]],
            "before": _broken(
                _ways(row, "broke_before", "signatures_before"), row.get("old_failures"), row.get("old_runs")
            ),
            "now": _broken(_ways(row, "breaks_now", "signatures_now"), row.get("failures"), row["runs"]),
        }
        for row in rows
    ]
    for_the_worse = sum(row["is_worse"] for row in rows)
    return [*changed[:for_the_worse], *_rows_without_verdict(findings), *changed[for_the_worse:]]


def _rows_without_verdict(findings: Mapping[str, Any]) -> list[dict[str, str]]:
    crashing = set(findings.get("now_crashing", ()))
    return [
        {
            "test": str(test),
            "change": "Newly crashing" if test in crashing else "No verdict",
            "evidence": "It passed before" if test in crashing else "It is not known to have passed before",
            "before": "nothing" if test in crashing else "–",
            "now": "no verdict",
        }
        for test in sorted(findings.get("without_verdict", ()), key=lambda test: test not in crashing)
    ]


def _ways(row: Mapping[str, Any], requirements: str, signatures: str) -> str:
    names, given = ", ".join(row[requirements]), ", ".join(row.get(signatures, ()))
    return f"{names}: {given}" if names and given else names


def _broken(ways: str, failures: int | None, runs: int | None) -> str:
    if runs == 0:
        return "not run"
    tally = f" ({failures} of {runs} runs failed)" if failures is not None and runs != 1 else ""
    return (ways or "nothing") + tally


def _observed(findings: Mapping[str, Any], change: str) -> int:
    return sum(row["change"] == change and row["evidence"] in BLAMED for row in changes_in(findings))


def _region_title(region: Mapping[str, Any]) -> str:
    return _CHANGES[region["change"]] if region["observed"] else "May be new"


def _headline(findings: Mapping[str, Any]) -> str:
    parts = [
        f"{counted(count, 'scenario')} {_CHANGES[change].lower()}"
        for change in DIRECTIONS
        if (count := _observed(findings, change))
    ]
    if more := sum(bool(row["broke_before"]) for row in worse(findings, BLAMED)):
        parts.append(f"{counted(more, 'old failure')} now failing in a new way")
    sentences = [*crashes(findings)]
    if not findings.get("concluded", True):
        sentences.append("The check is unfinished.")
    if parts:
        sentences.append(f"{listed(parts)}, observed on both versions.")
    if probable := len(worse(findings, ("probable",))):
        sentences.append(
            f"The old suite does worse than noise explains: {counted(probable, 'failure')} probably new."
        )
    if unconfirmed := len(worse(findings, ("unconfirmed",))):
        sentences.append(
            f"{counted(unconfirmed, 'test')} did worse than before, with too few repeats to confirm it."
        )
    sentences += [
        f"The new version no longer gives {measure} in {counted(len(tests), 'test')}."
        for measure, tests in findings.get("unmeasured", {}).items()
    ]
    if unchecked := len(worse(findings, ("unchecked",))):
        sentences.append(f"So far, {counted(unchecked, 'test')} did worse than before.")
    if doubted := len(worse(findings, ("unsettled",))):
        sentences.append(f"{counted(doubted, 'violation')} unsettled, which may be new.")
    if findings.get("concluded", True) and findings["rerun"] < findings["old_tests"]:
        passes = "" if findings["passes_rerun"] else ", and none that passed before"
        sentences.append(
            f"Only {findings['rerun']:,} of {counted(findings['old_tests'], 'old test')} gave a verdict{passes}."
        )
    return " ".join(sentences) or "No new failure or pass was observed."


def _named(title: str, tests: Iterable[int]) -> list[str]:
    numbers = [str(test) for test in tests]
    return [
        f"{title}: {', '.join(numbers[:_MOST_TESTS_NAMED])}{', …' * (len(numbers) > _MOST_TESTS_NAMED)}"
    ] * bool(numbers)


def _lines(findings: Mapping[str, Any]) -> list[str]:
    ran = [f"{findings['rerun']:,} of {counted(findings['old_tests'], 'old test')} again"]
    ran += [f"{counted(count, 'test')} from a prior" for count in [findings.get("borrowed")] if count]
    ran += [counted(findings["new_tests"], "new test"), counted(findings["repeats"], "repeat")]
    lines = [f"Ran {listed(ran)}."] * bool(findings.get("concluded", True) or findings["rerun"])
    if runs := findings.get("old_backend_runs"):
        lines.append(f"The old backend made {counted(runs, 'run')}.")
    for level, title in _TITLES.items():
        lines += _named(f"{title} tests", (row["test"] for row in worse(findings, (level,))))
    for measure, tests in findings.get("unmeasured", {}).items():
        lines += _named(f"Tests without {measure}", tests)
    if made_up := len(findings.get("made_up", ())):
        lines.append(f"{counted(made_up, 'old test')} ended in an error, and gave a verdict when run again.")
    lines += _named(
        "Of the changes, past the budget", (row["test"] for row in findings.get("late_changes", ()))
    )
    if disputed := findings.get("disputed"):
        lines.append(f"The old backend fails {counted(disputed, 'test')} that the old folders passed.")
    elif worse(findings, ("probable", "unsettled")) and not runs:
        lines.append("--old-backend or --old-driver settles them, by running them on the old version.")
    if known := findings.get("known_failures"):
        lines.append(f"Not new: {counted(known, 'violation')} where the old version failed in the same way.")
    if oracle := findings["oracle"]:
        lines.append(
            f"On {counted(oracle['held_out'], 'held-out test')} of the old suite, the oracle was right about "
            f"{oracle['accuracy']:.0%}, and about {oracle['recall']:.0%} of the failures."
        )
    if findings["no_search_because"]:
        lines.append(f"No new tests were searched for. {findings['no_search_because']}")
    if any(row["evidence"] in ("flaky", "probable") for row in changes_in(findings)) and findings["drift_p"]:
        failing, passing = (findings["flips"][direction] for direction in DIRECTIONS)
        fall = findings.get("margins_p")
        meaning = (
            "more one way than chance would have it"
            if findings["drift_p"] < LEVEL
            else "which chance can explain"
        )
        lines.append(
            f"The backend is noisy. At first, {failing:,} old passes failed and {passing:,} old failures passed, "
            f"{meaning} (McNemar, {p_equals(findings['drift_p'])})."
            + (
                f" The margins have shrunk ({p_equals(fall)})."
                if fall and worse(findings, FAILS) and fall < LEVEL
                else ""
            )
        )
    return lines
