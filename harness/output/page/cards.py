"""A card for each way to fail: the terminal's words for it, its fix, and how to learn what is not known yet."""

from typing import NamedTuple

from ...results.record import Record
from ...results.regression import FAILS, IN_DOUBT, worse
from ...results.results import Results
from ...store.store import Store
from ..modes_text import ModeText, mode_texts
from ..provenance import command
from ..viewer.stored_traces import Fix, verified_fixes
from .listing import reference

_RERUNS = 5


class Card(NamedTuple):
    text: ModeText
    has_rule: bool
    example: dict[str, str]
    fixed_test: int | None
    fix: str
    explain_line: str  # that looks for a fix
    novelty: str  # in a regression check


def mode_cards(results: Results, most: int) -> list[Card]:
    record, fixes, cards = results.record, dict[int, Fix](), []
    if record.plan and record.space.target == record.plan.load_space().target:
        with Store(record.source, writing=False) as store:
            fixes = verified_fixes(store)
    for mode, text in zip(results.seen_modes, mode_texts(results, most), strict=False):
        tests = record.tests["test"].iloc[[mode.example, *mode.failure.members]].tolist()
        fixed = next((test for test in tests if test in fixes), None)
        cards.append(
            Card(
                text,
                bool(mode.failure.mode.clauses) and not mode.failure.mode.is_scattered,
                reference(record, mode.example),
                fixed,
                "" if fixed is None else fix_words(record, fixes[fixed]),
                command("explain", record.source, test=text.example) if record.plan else "",
                _novelty(record, set(tests)),
            )
        )
    return cards


def fix_words(record: Record, fix: Fix) -> str:
    variables = {variable.name: variable for variable in record.space.variables}
    words = ", ".join(f"{name} = {variables[name].label(value)}" for name, value in fix.changes.items())
    return words + " (by a narrow margin)" * fix.is_narrow


def open_questions(record: Record, cards: list[Card]) -> dict[str, str]:
    """What the cards cannot say yet, with the command or the flag that finds it out."""
    questions = {}
    if record.plan and not all(card.text.recurrence for card in cards):
        questions["whether they recur, run"] = command(
            "replay", record.source, "--violations", repeat=_RERUNS
        )
    if record.plan and cards and not record.plan.reference and record.plan.command in ("run", "compare"):
        questions["whether they are avoidable, search with"] = "--reference"
    return questions


def _novelty(record: Record, tests: set[int]) -> str:
    if record.findings is None:
        return ""
    new, doubted = (
        len(tests & {row["test"] for row in worse(record.findings, levels)}) for levels in (FAILS, IN_DOUBT)
    )
    parts = [f"{new:,} of {len(tests):,} count against the new version"] * bool(new)
    parts += [f"{doubted:,} of {len(tests):,} may be new"] * bool(doubted)
    return "; ".join(parts) or ("none so far" if record.unfinished else "none of them")
