"""One page to hand over: what was tested, what is claimed, and where that claim ends."""

import math
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ....scenarios.operating_conditions import OperatingConditions
from ....scenarios.variables import Categorical, Variable
from ...budget import counted
from ...results.estimate import Estimate
from ...results.plain_rate import drawn_statuses, rate_of
from ...results.record import Record
from ...results.results import Results
from .. import coverage_text, rate_text
from ..figures import Chart, colour, shortened, styled
from ..provenance import origin, public
from ..text import listed
from ..troubles import Trouble

# So much fits on one sheet, however large the session. What is left out is counted.
_MOST_REQUIREMENTS, _MOST_VARIABLES, _MOST_CONDITIONS = 6, 16, 5
_MOST_MODES, _MOST_REGIONS, _MOST_TROUBLES, _MOST_FILES = 6, 3, 3, 3
_LONGEST_NAME, _LONGEST_TEXT = 48, 130
_MARKS = 40
_FACTS = ("Backend", "Table", "Driver", "Budget", "Seed")


def sign_off(results: Results, troubles: Sequence[Trouble]) -> dict[str, Any]:
    """For assets/sign_off.html."""
    coverage = results.coverage
    notes = [trouble.text + f" test {trouble.replay}." * (trouble.replay is not None) for trouble in troubles]
    return {
        "title": _cut(results.record.space.name, _LONGEST_NAME),
        "version": {name: _cut(fact) for name, fact in _version(results.record).items()},
        "requirements": _requirements(results),
        "variables": _variables(results.record),
        "conditions": _some(_conditions(results), _MOST_CONDITIONS),
        "rate": _rate(results),
        "modes": _modes(results),
        "coverage": _cut(coverage_text.coverage_sentence(results), 2 * _LONGEST_TEXT).removeprefix(
            "Coverage: "
        ),
        "last_mode": _cut(" ".join(coverage_text.last_mode_lines(results)), 2 * _LONGEST_TEXT),
        "weighed_by": coverage_text.weighed_by(coverage),
        "regions": [
            (coverage_text.weight_text(region), _cut(coverage_text.rule_text(region)))
            for region in coverage.regions[:_MOST_REGIONS]
        ],
        "outcomes": _outcomes(results.record),
        "troubles": _some(notes, _MOST_TROUBLES),
        "limits": [_cut(limit, 2 * _LONGEST_TEXT) for limit in _limits(results)],
    }


def _cut(text: str, most: int = _LONGEST_TEXT) -> str:
    text = " ".join(public(text).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _some(lines: Sequence[str], most: int) -> list[str]:
    shown = lines if len(lines) <= most + 1 else [*lines[:most], f"And {len(lines) - most:,} more."]
    return [_cut(line) for line in shown]


def _version(record: Record) -> dict[str, str]:
    known = origin(record)
    facts = {"Label": known.get("Label", "none given")} if record.plan else {}
    facts |= {name: known[name] for name in _FACTS if name in known}
    if files := [
        f"{shortened(PurePath(name).name, 28)} {digest[:10]}" for name, digest in record.files.items()
    ]:
        more = f", and {len(files) - _MOST_FILES:,} more" * (len(files) > _MOST_FILES)
        facts["SHA-256"] = ", ".join(files[:_MOST_FILES]) + more
    return facts | ({"Hairpin": record.versions["hairpin"]} if "hairpin" in record.versions else {})


def _requirements(results: Results) -> dict[str, Any]:
    """Those that a gate holds, the most often broken first, with the tests that broke each."""
    space, tests = results.record.space, results.record.tests[results.record.judged]
    rows: list[dict[str, Any]] = []
    for requirement in space.requirements:
        if requirement.name in (*space.target, *space.gate):
            margins = requirement.margin(tests[requirement.measure].to_numpy(float))
            broken, measured = int((margins <= 0).sum()), int((~np.isnan(margins)).sum())
            name = _cut(requirement.name, _LONGEST_NAME) + " (gate only)" * (
                requirement.name not in space.target
            )
            found = f"{broken:,} of {measured:,}" if measured else "not measured"
            rows.append(
                {"name": name, "holds": _cut(requirement.describe(), 90), "found": found, "broken": broken}
            )
    rows.sort(key=lambda row: -row["broken"])
    rest = rows[_MOST_REQUIREMENTS:]
    idle = [r.name for r in space.requirements if r.name not in (*space.target, *space.gate)]
    notes = [f"And {len(rest):,} more, of which {sum(bool(row['broken']) for row in rest):,} broke."] * bool(
        rest
    )
    notes += [_cut(f"Not held: {listed(idle)}.")] if idle else []
    is_drawn = results.weighted.is_plain if isinstance(results, Estimate) else results.plain_rate
    if any(row["broken"] for row in rows) and not (is_drawn and len(results.generators) == 1):
        notes.append("These tests were chosen, so their counts are no rate.")
    return {"rows": rows[:_MOST_REQUIREMENTS], "note": " ".join(notes)}


def _variables(record: Record) -> list[tuple[str, str]]:
    def extent(variable: Variable) -> str:
        if variable.name in record.fixed:
            return f"fixed at {record.fixed[variable.name]}"
        if isinstance(variable, Categorical) and variable.step is None:
            values = ", ".join(map(variable.label, variable.values[:_LONGEST_NAME]))
            return values if len(values) <= _LONGEST_NAME / 2 else counted(len(variable.values), "value")
        return " to ".join(variable.label(variable.value(end)) for end in (variable.low, variable.high))

    variables = record.space.variables
    shown = [(shortened(v.name, _LONGEST_NAME), _cut(extent(v), 32)) for v in variables[:_MOST_VARIABLES]]
    shown = shown[: np.searchsorted(np.cumsum([len("".join(pair)) for pair in shown]), 4 * _LONGEST_TEXT)]
    return shown + [("", f"and {len(variables) - len(shown):,} more")] * (len(variables) > len(shown))


def _conditions(results: Results) -> list[str]:
    """Those that the rate holds under. Without a rate, those that the space states."""
    record, plan = results.record, results.record.plan
    if isinstance(results, Estimate):
        return rate_text.conditions(results)
    if plan and plan.independent:
        return [f"The rows of {plan.table}, which were said to be drawn at random."]
    limits = ["Only the scenarios that the backend has."] * (record.pool is not None)
    limits += [f"Only where {constraint.text}." for constraint in record.space.constraints]
    if not (record.space.distributions or record.space.road_sample):
        return ["The space gives no operating conditions, so all values count alike.", *limits]
    if results.plain_rate:
        return ["Drawn evenly. The space's operating conditions play no part in this rate.", *limits]
    return OperatingConditions(record.space).describe()


def _rate(results: Results) -> dict[str, Any] | None:
    if isinstance(results, Estimate) and results.gate.verdicts:
        found, accrual, limit = results.interval[:3], results.accrual, results.sampling.max_rate
    elif results.gate.verdicts and (plain := results.plain_rate):
        found, accrual, limit = plain[:3], _plain_accrual(results.record), None
    else:
        return None
    rate, low, high = found
    return {
        "figure": rate_text.one_in(rate) if rate else f"Below {rate_text.one_in(high)}",
        "interval": f"95% interval: {rate_text.percent(low)} to {rate_text.percent(high)}",
        "tests": counted(int(accrual["tests"].iloc[-1]), "test"),
        "chart": _chart(accrual, limit),
        "limit": limit and rate_text.percent(limit),
    }


def _plain_accrual(record: Record) -> pd.DataFrame:
    statuses = [status for status in drawn_statuses(record) if status != "invalid"]
    marks = sorted({math.ceil(len(statuses) * mark / _MARKS) for mark in range(1, _MARKS + 1)})
    return pd.DataFrame(filter(None, (rate_of(statuses[:mark]) for mark in marks)))


def _chart(accrual: pd.DataFrame, limit: float | None) -> str:
    """On a logarithmic scale, where a bound of zero runs off the bottom."""
    tests, rate, low, high = (accrual[name].to_numpy(float) for name in ("tests", "rate", "low", "high"))
    final = [value for value in (low[-1], rate[-1], high[-1], limit) if value and value > 0]
    bottom = max(min(final), min(high[-1], limit or 1) / 300) / 4
    with styled(on_page=True):
        axes = (chart := Chart(on_page=True)).axes
        axes.fill_between(tests, low.clip(bottom / 2), high, color=colour(0), alpha=0.2, linewidth=0)
        axes.plot(tests, high, color=colour(0), linewidth=0.8)
        axes.plot(
            tests, np.where(rate > 0, rate, np.nan), "o-", color=colour(0), linewidth=2.2, markevery=[-1]
        )
        if limit:
            axes.axhline(limit, color="black", linestyle="--", linewidth=1.2)
        top = 1.2 * max(high.max(), limit or 0)
        axes.set(yscale="log", ylim=(bottom, top), xlim=(0, 1.02 * tests[-1]), xlabel="Tests so far")
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if top > 200 * bottom else (1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: rate_text.percent(max(share, 0.0))))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.grid(axis="y")
        return chart.inline("accrual")["svg"]


def _modes(results: Results) -> dict[str, Any]:
    modes = {mode.number: mode.failure for mode in results.seen_modes}
    is_rate = isinstance(results, Estimate) and results.rate is not None
    if isinstance(results, Estimate) and is_rate:
        shares = [(mode["mode"], mode["share"]) for mode in results.by_mode]
    else:
        total = sum(len(mode.members) for mode in modes.values())
        shares = sorted(
            ((n, len(mode.members) / total) for n, mode in modes.items()), key=lambda own: -own[1]
        )
    rows = []
    for number, share in shares[:_MOST_MODES]:
        row = {"number": "", "rule": "Past the budget, under no rule", "breaks": "", "violations": ""}
        if mode := modes.get(number):
            guess = " (a guess)" * (not mode.mode.is_firm and bool(mode.mode.clauses))
            row = {
                "number": number,
                "rule": "In no clear region" if mode.mode.is_scattered else _cut(mode.rule) + guess,
                "breaks": _cut(
                    mode.requirement + f" ({mode.signature})" * bool(mode.signature), _LONGEST_NAME
                ),
                "violations": f"{len(mode.members):,}",
            }
        rows.append(row | {"share": rate_text.percent(share), "width": round(100 * share, 1)})
    rest = [share for _, share in shares[_MOST_MODES:]]
    return {
        "rows": rows,
        "of": "the rate" if is_rate else "the violations",
        "more": f"And {len(rest):,} more, with {rate_text.percent(sum(rest))}." if rest else "",
    }


def _outcomes(record: Record) -> str:
    count = (
        record.tests["status"].value_counts().reindex(["pass", "violation", "error", "invalid"], fill_value=0)
    )
    return (
        f"Of {counted(len(record.tests), 'test')}, {count['pass']:,} passed, {count['violation']:,} violated, "
        f"{count['error']:,} ended in an error and {count['invalid']:,} could not be set up."
    )


def _limits(results: Results) -> list[str]:
    record, plan, plain = results.record, results.record.plan, results.plain_rate
    if isinstance(results, Estimate):
        limits = rate_text.limits(results)
    else:
        limits = ["All of this holds for this backend and this space, and says nothing beyond them."]
        if record.findings is not None:
            limits.append("The gate only compares with the old version. What failed there may still fail.")
        if plain:
            which = " Only the tests that random drew are in it." * (len(results.generators) > 1)
            if plan and plan.until_dry:
                first = counted(plan.until_dry, "test")
                which += f" It rests on a session's first {first}, which ran whatever was found."
            errors = " Its upper bound counts errors as failures." * bool(plain.errors)
            limits.append(f"The rate is per scenario, and its interval is exact.{which}{errors}")
        if not plain or len(results.generators) > 1:
            limits.append(
                "Chosen tests cannot show that no scenario fails, and their shares do not say how often one would."
            )
        limits += ["The backend changed on the way, so the results mix its versions."] * bool(record.edits)
        limits += ["The tests have not all run."] * record.unfinished
    if plan and plan.rig.declared.is_self_contained:
        limits.append("The tests ran in a built-in simulator, not on your rig or on a road.")
    return [
        *limits,
        "A failure that needs three variables, or a narrow part of a bin, can hide behind full coverage.",
    ]
