"""How well a trace satisfies a formula: above 0 it holds. Also whether that says anything, and when it broke.

Three things differ from the textbook's robustness. A window that the trace's end cuts off is undecided, not false.
A yes-or-no condition beside another counts as plainly true or false, so that the other's margin shows. And an
exact tie takes the sign of its comparison.
"""

import ast
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..expressions import Expression
from ..formula import FUTURE, Formula, Operator, Term, terms_in
from ..trace import Trace
from ..variables import Flags, Floats
from .signals import Signals
from .windows import Timeline

#: Plainly true. Only what is undecided lies beyond, at infinity.
_SURE, _TIE = 1e200, 1e-12
#: What is stored where there is no margin to speak of.
NO_MARGIN_PASS, NO_MARGIN_VIOLATION = 1e6, -1.0


class Satisfaction(NamedTuple):
    robustness: float
    #: It passed, but a trigger never fired, or the trace ended before anything was decided.
    vacuous: bool


class Breach(NamedTuple):
    """The step at which a violation is certain, and the one whose trigger called for what did not come."""

    step: int
    trigger: int | None = None


def satisfaction(formula: Formula, signals: Signals, cut_short: bool = False) -> Satisfaction:
    """A run that was `cut_short` has no true end. Raises `InputError` where the trace cannot tell."""
    series = {name: signals[name] for name in formula.signals}
    timeline = Timeline(signals.trace.time_s)
    reading = _Reading(series, timeline, cut_short)
    value = reading.of(formula.root)[0]
    if value > 0 and reading.gap is not None:
        gap, reading = reading.gap, _Reading(series, timeline, cut_short, trusts_gaps=False)
        if (value := reading.of(formula.root)[0]) <= 0:
            raise InputError(_undecidable(*gap, series, signals.trace))
    if value <= 0:
        return Satisfaction(
            NO_MARGIN_VIOLATION if value <= -_SURE else 0.0 if value == -_TIE else value, False
        )
    triggered = [
        term for term in terms_in(formula.root) if isinstance(term, Operator) and term.word == "implies"
    ]
    vacuous = math.isinf(value) or any(
        reading.holds_whatever_follows(formula.root, term) for term in triggered
    )
    return Satisfaction(NO_MARGIN_PASS if value >= _SURE else float(value), bool(vacuous))


def breach(formula: Formula, signals: Signals, cut_short: bool = False) -> Breach | None:
    """The first. None where the formula holds."""
    series = {name: signals[name] for name in formula.signals}
    reading = _Reading(series, Timeline(signals.trace.time_s), cut_short)
    return reading.first_breach(formula.root, 0, True) if reading.of(formula.root)[0] <= 0 else None


def _undecidable(comparison: Expression, step: int, series: Mapping[str, Floats], trace: Trace) -> str:
    name = next((name for name in comparison.names if np.isnan(series[name][step])), comparison.text)
    return (
        f"{name} has no value at some steps, first at {trace.time_s[step]:g} s, and the verdict depends on them. "
        f"To leave such steps out, write known({name}) implies ..."
    )


class _Reading:
    """Each term's robustness at every step. With `wanted` False it stands under a negation."""

    def __init__(
        self, series: Mapping[str, Floats], timeline: Timeline, cut_short: bool, trusts_gaps: bool = True
    ) -> None:
        self._series, self._timeline, self._cut_short, self._trusts_gaps = (
            series,
            timeline,
            cut_short,
            trusts_gaps,
        )
        self._known: dict[tuple[int, bool], Floats] = {}
        self._emptied: Operator | None = None
        #: The first comparison that lacked a value, and its step.
        self.gap: tuple[Expression, int] | None = None

    def of(self, term: Term, wanted: bool = True, joined: bool = False) -> Floats:
        """`joined`: it stands beside another term. Whatever is undecided counts for the formula."""
        if (key := (id(term), wanted)) not in self._known:
            self._known[key] = (
                self._compared(term, wanted, joined)
                if isinstance(term, Expression)
                else self._operated(term, wanted, joined or len(term.operands) > 1)
            )
        return self._known[key]

    def holds_whatever_follows(self, root: Term, implication: Operator) -> bool:
        """Whether the formula would hold even if the implication's demand failed wherever it is decided."""
        if (id(implication), True) not in self._known:  # it is a trigger itself
            return False
        known, above = (
            self._known,
            {id(t) for t in terms_in(root) if any(u is implication for u in terms_in(t))},
        )
        self._known = {key: values for key, values in known.items() if key[0] not in above}
        self._emptied = implication
        holds = self.of(root)[0] > 0
        self._known, self._emptied = known, None
        return bool(holds)

    def _lacking(self, names: Sequence[str]) -> Flags:
        return np.logical_or.reduce([np.isnan(self._series[name]) for name in names])

    def _compared(self, comparison: Expression, wanted: bool, joined: bool) -> Floats:
        lacking = self._lacking(comparison.names)
        holds = comparison.holds(self._series, len(lacking))
        size = np.full(len(lacking), _SURE)
        match comparison.tree:
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
                one, other = (Expression(comparison.text, side).value(self._series) for side in (left, right))
                lacking = np.isnan(one) | np.isnan(other)
                if not (joined and _is_switch(left, one, right, other)):
                    with np.errstate(invalid="ignore", over="ignore"):
                        size = np.clip(np.nan_to_num(np.abs(one - other), nan=0.0), _TIE, _SURE)
        if lacking.any():
            self.gap = self.gap or (comparison, int(lacking.argmax()))
            return np.where(
                lacking, _SURE if wanted == self._trusts_gaps else -_SURE, np.where(holds, size, -size)
            )
        return np.where(holds, size, -size)

    def _operated(self, term: Operator, wanted: bool, joined: bool) -> Floats:
        def operand(number: int, negated: bool = False) -> Floats:
            values = self.of(term.operands[number], wanted != negated, joined)
            return -values if negated else values

        match term.word:
            case "not":
                return operand(0, negated=True)
            case "and":
                return np.minimum(operand(0), operand(1))
            case "or":
                return np.maximum(operand(0), operand(1))
            case "implies":
                demand = operand(1)
                if term is self._emptied:
                    demand = np.where(demand == np.inf, np.inf, -_SURE)
                return np.maximum(operand(0, negated=True), demand)
            case "rise" | "fall":
                falls = term.word == "fall"
                return np.minimum(operand(0, falls), np.append(_SURE, operand(0, not falls)[:-1]))
            case "known":
                names = [name for t in terms_in(term) if isinstance(t, Expression) for name in t.names]
                return np.where(self._lacking(names), -_SURE, _SURE)
            case "eventually" | "once":
                return self._awaited(term, None, operand(0), wanted)
            case "always" | "historically":
                return -self._awaited(term, None, -operand(0), not wanted)
            case _:
                return self._awaited(term, operand(0), operand(1), wanted)

    def _awaited(self, term: Operator, kept: Floats | None, awaited: Floats, wanted: bool) -> Floats:
        timeline, ahead, (first_s, last_s) = self._timeline, term.word in FUTURE, term.window_s
        if kept is None:
            seen = timeline.greatest(awaited, first_s, last_s, ahead)
        else:
            seen = timeline.until(kept, awaited, first_s, last_s, ahead)
        if not (ahead and wanted):
            return seen
        # Without a window, it has until the run's end.
        may_yet_come = timeline.ends_within(last_s if self._cut_short or math.isfinite(last_s) else first_s)
        if kept is not None:
            may_yet_come &= timeline.greatest(-kept, 0.0, math.inf, ahead) < 0
        return np.where(may_yet_come & (seen <= 0), np.inf, seen)

    def first_breach(self, term: Term, step: int, wanted: bool) -> Breach:
        """Of a term that is not as `wanted` at this step."""
        if isinstance(term, Expression) or term.word in (
            "rise",
            "fall",
            "known",
            "historically",
            "once",
            "since",
        ):
            return Breach(step)
        if term.word == "not":
            return self.first_breach(term.operands[0], step, not wanted)
        if term.word in ("and", "or", "implies"):
            sides = zip(term.operands, (wanted != (term.word == "implies"), wanted), strict=True)
            found = [self.first_breach(t, step, w) for t, w in sides if (self.of(t, w)[step] > 0) != w]
            chosen = (min if (term.word == "and") == wanted else max)(found, key=lambda breach: breach.step)
            return Breach(chosen.step, step) if term.word == "implies" and wanted else chosen
        first, last = (int(self._timeline.step_at(bound, True)[step]) for bound in term.window_s)
        if term.word == "until" and wanted:
            first = step
        elif (term.word == "always") != wanted and term.word != "until":
            return Breach(last)
        culprit = term.operands[0 if wanted else -1]
        failing = np.flatnonzero((self.of(culprit, wanted)[first : last + 1] > 0) != wanted)
        return self.first_breach(culprit, first + int(failing[0]), wanted) if len(failing) else Breach(last)


def _is_switch(left: ast.expr, one: Floats, right: ast.expr, other: Floats) -> bool:
    """Whether a signal of nothing but 0 and 1 is held against a number between them."""
    if isinstance(left, ast.Constant):
        left, one, right, other = right, other, left, one
    if not (isinstance(left, ast.Name) and isinstance(right, ast.Constant) and 0 <= other <= 1):
        return False
    return bool(((one == 0) | (one == 1) | np.isnan(one)).all())
