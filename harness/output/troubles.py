"""What the counts leave out, in sentences: late tests, breaches of the gate alone, errors, retries and edits."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...causal.modes import Clause, extent_of, find_modes
from ...scenarios.requirements import VACUOUS
from ...scenarios.variables import Flags
from ..budget import counted
from ..results.modes import written_points
from ..results.record import Record
from ..results.results import Results
from ..results.vacuity import never_tested, vacuous_passes
from .text import listed

_ENDINGS = {
    "exhausted": "ended early because every scenario had been tried",
    "generator": "ended early because the generator had nothing new to propose",
}
_MOST_TESTS_NAMED = 10
_MOST_REGIONS = 3
_FEW_VARIABLES = 3
_LONGEST_MESSAGE = 300


class Trouble(NamedTuple):
    """With a test to `replay`, the text ends where its command belongs."""

    text: str
    replay: int | None = None
    is_routine: bool = False  # it changes nothing of what the first screen says


def troubles(results: Results) -> list[Trouble]:
    """The gravest first."""
    record = results.record
    sentences = chain(_errors(record), _retries(record), _invalid(record), _conditions(results))
    return [*_late(results), *_beside_the_targets(record), *_vacuous(record), *map(Trouble, sentences)]


def _late(results: Results) -> Iterator[Trouble]:
    if (late := results.record.late) is None:
        return
    status, count = late.tests["status"], len(late.tests)
    failing = (status == "violation").to_numpy() | late.breaks_gate
    # In a comparison on a budget of time, nearly every session has one.
    routine = len(results.sessions) > 1 and bool(results.sessions["violations"].any() or not failing.any())
    ended = f"{counted(count, 'more test')} ended past the budget"
    if failing.any():
        how = "violated" if (status[failing] == "violation").all() else "broke a requirement"
        which = how if failing.all() else f"{failing.sum():,} of them {how}"
        named = f" ({_numbers(late, failing)})" * (count > 1)
        yield Trouble(f"{ended}, and {which}{named}:", int(late.tests["test"][failing].iloc[0]), routine)
    elif (status == "pass").all():
        yield Trouble(f"{ended}, and passed. Such tests are in no count.", None, routine)
    if (spoilt := ~late.judged).any():
        yield Trouble(_named(late, spoilt, "ended past the budget without a verdict", late.details["error"]))


def _beside_the_targets(record: Record) -> Iterator[Trouble]:
    """A regression check has its own account of these."""
    if record.findings is not None:
        return
    if (breaking := record.breaks_gate).any():
        passes = record.tests[breaking]
        held = (r for r in record.space.requirements if r.name in record.space.gate and r.measure in passes)
        names = [r.name for r in held if (r.margin(passes[r.measure].to_numpy(float)) <= 0).any()]
        how = f"broke no target but {' or '.join(names)}, which a gate holds too"
        yield Trouble(_named(record, breaking, how) + _region(record, breaking, record.judged))
    if (aside := record.aside) is not None:
        status = aside.tests["status"]
        failing = (status == "violation") | aside.breaks_gate
        for marked, how in ((failing, "broke a requirement"), (status == "error", "ended in an error")):
            if marked.any():
                roles = listed(aside.tests["generator"][marked].unique().tolist())
                runs = f"{counted(marked.sum(), 'run')} outside the counts ({roles})"
                yield Trouble(f"{runs} {how}.", None, bool((record.tests["status"] == "violation").any()))


def _vacuous(record: Record) -> Iterator[Trouble]:
    untested = never_tested(record)
    for name, vacuous in vacuous_passes(record).items():
        if name in untested:
            yield Trouble(f"No test put {name} to the test. Every pass is vacuous: {VACUOUS}.")
        elif vacuous.any():
            yield Trouble(_named(record, vacuous, f"passed {name} vacuously ({VACUOUS})"))


def _errors(record: Record) -> Iterator[str]:
    if (spoilt := (record.tests["status"] == "error").to_numpy()).any():
        ran = (record.tests["status"] != "invalid").to_numpy()
        yield _named(record, spoilt, "ended in an error", record.details["error"]) + _region(
            record, spoilt, ran
        )


def _retries(record: Record) -> Iterator[str]:
    messages, retried = record.details["troubles"], (record.details["tries"] > 1).to_numpy()
    if (recovered := retried & record.judged).any():
        words = _named(record, recovered, "needed more than one try", messages)
        yield words + _region(record, recovered, record.judged)
    if (flawed := record.judged & ~retried & messages.astype(bool).to_numpy()).any():
        yield _named(record, flawed, "violated in a run that also went wrong", messages)


def _invalid(record: Record) -> Iterator[str]:
    if (invalid := (record.tests["status"] == "invalid").to_numpy()).any():
        words = _named(record, invalid, "could not be set up, so counted as invalid", record.details["error"])
        yield words + _region(record, invalid, np.ones_like(invalid))


def _conditions(results: Results) -> Iterator[str]:
    record, sessions = results.record, results.sessions
    single = len(sessions) == 1
    if unfinished := int((~sessions["finished"]).sum()):
        left_out = " and left out" * (len(results.compared) < len(sessions))
        yield (
            "The session is unfinished."
            if single
            else f"{unfinished} of {len(sessions)} sessions are unfinished{left_out}."
        )
    for ending, words in _ENDINGS.items():
        if (count := int((record.sessions["ending"] == ending).sum())) and not record.findings:
            yield f"{'The session' if single else counted(count, 'session')} {words}."
    if fixed := [f"{name} = {value}" for name, value in record.fixed.items()]:
        yield f"The backend cannot vary everything, so every test had {listed(fixed)}."
    # An estimate draws a scenario as often as it comes up, and counts each run.
    if not record.sampling and (repeated := int((sessions["violating_runs"] - sessions["violations"]).sum())):
        means = results.compared.groupby("generator", sort=False)["violating_runs"].mean()
        yield (
            f"Not counted: {counted(repeated, 'violating run')} of a scenario that had violated in the same session. "
            f"With them, violating runs a session are: {', '.join(f'{n} {m:.2f}' for n, m in means.items())}."
        )
    for edit in record.edits:
        yield (
            f"{listed(edit['files'])} changed after {counted(edit['after_tests'], 'test')}, "
            "so earlier and later results may not be comparable."
        )


def _named(record: Record, marked: Flags, what: str, messages: Iterable[object] = ()) -> str:
    """How many tests did `what`, with their commonest message and their numbers. A test may have several messages."""
    own = (given for given, chosen in zip(messages, marked, strict=False) if chosen)
    said = Counter(
        text
        for given in own
        for text in (given if isinstance(given, tuple) else [given])
        if isinstance(text, str)
    )
    cause = ""
    if said:
        text = " ".join(said.most_common(1)[0][0].split())
        cause = f" ({'most often: ' * (len(said) > 1)}{text[:_LONGEST_MESSAGE]}{'…' * (len(text) > _LONGEST_MESSAGE)})"
    return f"{counted(int(marked.sum()), 'test')} {what}{cause}: {_numbers(record, marked)}."


def _numbers(record: Record, marked: Flags) -> str:
    numbers = record.tests["test"][marked]
    return ", ".join(map(str, numbers.head(_MOST_TESTS_NAMED))) + " and more" * (
        len(numbers) > _MOST_TESTS_NAMED
    )


def _region(record: Record, marked: Flags, among: Flags) -> str:
    """Where in the space the marked tests lie. Nothing where they lie anywhere."""
    space, points, marked = record.space, written_points(record)[among], marked[among]
    if marked.all() or marked.sum() < 2:
        return ""
    if modes := [mode for mode in find_modes(space, points, marked) if mode.clauses]:
        return "".join(
            f" It {'always ' * (mode.hits == mode.tests)}happens where {mode.describe(space, record.labelled)} "
            f"({mode.hits:,} of {mode.tests:,} tests)."
            for mode in modes[:_MOST_REGIONS]
        )
    extent = extent_of(space, points[marked], points)
    if extent.hits < extent.tests / 2 or np.isnan(points[marked]).any():
        return ""
    clauses: Iterable[Clause] = extent.clauses
    if len(space.names) <= _FEW_VARIABLES:  # so few tests cannot tell which variable matters
        clauses = [
            Clause(column, own.min(), own.max())
            if space.ordered[column]
            else Clause(column, codes=tuple(np.unique(own)))
            for column, own in enumerate(points[marked].T)
        ]
    return f" Too few for a rule, they lie in the region {' and '.join(clause.describe(space) for clause in clauses)}."
