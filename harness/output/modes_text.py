"""Each way to fail in words, the same for the terminal and the page."""

from typing import NamedTuple

import numpy as np

from ..budget import counted
from ..results.modes import SeenMode
from ..results.results import Results
from .provenance import public
from .text import listed, ways

_LONGEST_SIGNATURE = 80


class ModeText(NamedTuple):
    number: int
    rule: str
    support: str  # what the rule gives when it is applied to the tests
    broken: str  # the requirement, with the signature
    violations: str
    first: str
    avoidability: str  # these three are empty where there is nothing to say
    recurrence: str
    doubt: str
    facts: str  # all of that in a line
    reach: dict[str, str]  # by generator, in a comparison: the sessions that found it
    example: object  # a test's number


def mode_texts(results: Results, most: int) -> list[ModeText]:
    return [_text(results, mode) for mode in results.seen_modes[:most]]


def footnotes(results: Results, shown: int, where: str) -> list[str]:
    """`where` tells the reader how to see the modes after the first `shown`."""
    notes, rest = [], results.seen_modes[shown:]
    if rest:
        violations = counted(sum(len(mode.failure.members) for mode in rest), "violation")
        notes.append(f"And {ways(len(rest)).replace(' ', ' more ', 1)}, with {violations}: {where}.")
    plan = results.record.plan
    if plan and plan.reference and any(mode.avoidable or mode.unavoidable for mode in results.seen_modes):
        name = public(plan.reference.driver or plan.reference.backend.name)
        paid = " Its runs count against the budget." * plan.reference.declared.needs_rig
        notes.append(f"A violation is avoidable if the reference, {name}, passed the same test.{paid}")
    if results.seen_modes and not results.record.judged.all():
        notes.append("A rule's counts leave out the tests without a verdict.")
    return notes


def _text(results: Results, mode: SeenMode) -> ModeText:
    failure, numbers = mode.failure, results.record.tests["test"]
    signature = " ".join(public(failure.signature or "", results.record.plan).split())[:_LONGEST_SIGNATURE]
    broken = failure.requirement + f" ({signature})" * bool(signature)
    rule, support = failure.rule, f"{failure.hits:,} of {failure.tests:,} break {broken}{failure.legend}"
    if failure.mode.is_scattered:
        rule, support = "In no clear region", f"{len(failure.members):,} break {broken}"
    count, avoidability = counted(len(failure.members), "violation"), _avoidability(mode)
    first = (
        f"first at test {numbers.iloc[mode.first]}"
        if len(results.sessions) == 1
        else f"first after {counted(mode.tests_to_first, 'test')} of a session"
    )
    recurrence, doubt = _recurrence(mode), "Too few to be sure of the rule." * failure.is_a_guess
    again = f"recurs in {recurrence}" if recurrence else "each " * (len(failure.members) > 1) + "seen once"
    facts = f"{count}{', ' * bool(avoidability)}{avoidability}; {first}; {again}. {doubt}".rstrip()
    words = rule, support, broken, count, first, avoidability, recurrence, doubt, facts
    return ModeText(mode.number, *words, _reach(results, mode), numbers.iloc[mode.example])


def _avoidability(mode: SeenMode) -> str:
    held, total = mode.avoidable + mode.unavoidable, len(mode.failure.members)
    if not held:
        return ""
    if total == 1:
        return "avoidable" if mode.avoidable else "not avoidable"
    share = "all" if mode.avoidable == total else f"{mode.avoidable:,}" if mode.avoidable else "none"
    return f"{share} avoidable" + f" of the {held:,} checked" * (held < total)


def _recurrence(mode: SeenMode) -> str:
    if (again := mode.recurrence) is None:
        return ""
    interval = f"{again.violations / again.runs:.0%} [{again.low:.0%}, {again.high:.0%}]"
    return f"{again.violations:,} of {counted(again.runs, 'rerun')}, {interval}"


def _reach(results: Results, mode: SeenMode) -> dict[str, str]:
    if len(results.sessions) == 1:
        return {}
    keys = ["generator", "repetition"]
    found = (
        results.record.tests[keys].iloc[mode.failure.members].drop_duplicates().merge(results.compared[keys])
    )
    return {
        name: f"{np.sum(found['generator'] == name)}/{sessions}"
        for name, sessions in results.compared.groupby("generator", sort=False).size().items()
    }


def reach_sentence(mode: ModeText) -> str:
    return f"Sessions that found it: {listed([f'{name} {share}' for name, share in mode.reach.items()])}."
