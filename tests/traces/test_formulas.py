"""Robustness against the textbook's definition, written out in loops."""

import math

import numpy as np
import pytest

from hairpin.scenarios import InputError, Trace
from hairpin.scenarios.formula import Formula
from hairpin.scenarios.traces.robustness import NO_MARGIN_PASS, breach, satisfaction
from hairpin.scenarios.traces.signals import Signals

BRAKES = "always((cut_in > 0.5) implies eventually[0:1s](acceleration < -1.0))"


def judged(text, time_s, cut_short=False, **signals):
    trace = Signals(Trace(time_s, signals=signals))
    return satisfaction(Formula.parse(text, "test"), trace, cut_short)


def window(time_s, step, first, last, ahead):
    """The steps whose values hold at some time within it."""
    low, high = (first, last) if ahead else (-last, -first)
    ends = [*time_s[1:], time_s[-1] + 2e-9]
    now = time_s[step] + 1e-9
    return [k for k in range(len(time_s)) if time_s[k] <= now + high and ends[k] > now + low]


def random_formula(rng, time_s, series, depth):
    """Its text, and its robustness at each step given whether it is wanted true."""
    steps = range(len(time_s))
    if not depth:
        name, limit, sign = rng.choice(list(series)), round(rng.normal(), 2), rng.choice([1, -1])
        return f"{name} {'>' if sign > 0 else '<'} {limit}", lambda _: sign * (series[name] - limit)
    word = rng.choice("not and or implies always eventually once historically until since".split())  # noqa: SIM905
    (left, one), (right, other) = (random_formula(rng, time_s, series, rng.integers(depth)) for _ in "ab")
    if word == "not":
        return f"not ({left})", lambda wanted: -one(not wanted)
    if word in ("and", "or"):
        return f"({left}) {word} ({right})", lambda w: {"and": np.minimum, "or": np.maximum}[word](
            one(w), other(w)
        )
    if word == "implies":
        return f"({left}) implies ({right})", lambda w: np.maximum(-one(not w), other(w))
    first = rng.choice([0, 0, 0.1, 0.35, 1.0])
    last = first + rng.choice([0, 0.2, 0.75, 2.0, math.inf])
    ahead, dual = word in ("always", "eventually", "until"), word in ("always", "historically")

    def robustness(wanted):
        kept = one(wanted) if word in ("until", "since") else np.full(len(time_s), np.inf)
        awaited, values = -other(wanted) if dual else other(wanted), []
        for i in steps:
            # What holds only from the window's start on does not excuse `kept` before it.
            lead = window(time_s, i, 0, first - 1e-8, ahead) if first else []
            seen = max(
                (
                    min([awaited[j], *kept[lead], *(kept[i:j] if ahead else kept[j + 1 : i + 1])])
                    for j in window(time_s, i, first, last, ahead)
                ),
                default=-np.inf,
            )
            is_cut = time_s[i] + (last if last < math.inf else first) > time_s[-1] + 1e-9
            is_open = ahead and wanted != dual and is_cut and seen <= 0 < min(kept[i:])
            values.append(np.inf if is_open else seen)
        return -np.array(values) if dual else np.array(values)

    return f"{f'({left}) ' * (word in ('until', 'since'))}{word}[{first}:{last}]({right})", robustness


@pytest.mark.parametrize("even", [True, False])
def test_random_formulas_equal_the_definition(even):
    rng, signs = np.random.default_rng(even), set()
    for _ in range(120):
        count = rng.integers(1, 25)
        time_s = np.cumsum(np.full(count, 0.05) if even else rng.integers(1, 40, count) * 0.0101)
        series = {name: rng.normal(size=count) for name in "ab"}
        text, robustness = random_formula(rng, time_s, series, 3)
        step = rng.integers(count)
        away = round(time_s[step] - time_s[0], 6)
        expected = robustness(True)[step]
        found = judged(f"always[{away}:{away}]({text})" if even else f"always({text})", time_s, **series)
        expected = expected if even else robustness(True).min()
        signs.add(expected > 0)
        assert found.robustness == pytest.approx(np.nan_to_num(expected, posinf=1e6, neginf=-1)), text
    assert signs == {True, False}


def test_long_windows_on_long_traces_stay_exact():
    rng, time_s = np.random.default_rng(0), np.arange(3000) / 30
    for _ in range(3):
        values = rng.normal(size=3000)
        best = np.lib.stride_tricks.sliding_window_view(values, 1201).max(axis=1)
        found = judged("always[0:59.9](eventually[0:40](a > 0))", 1.7e9 + time_s, a=values)
        assert found.robustness == best[:1798].min()


TIME = np.arange(51) / 10


def cut_in_at(start, braking_from=math.inf, braking=-3.0):
    return {
        "cut_in": start <= TIME + 1e-9,
        "acceleration": np.where(braking_from <= TIME + 1e-9, braking, 0.0),
    }


@pytest.mark.parametrize("braking", [-5.0, -2.0, -1.2, -0.9, -0.3, 2.0])
def test_a_yes_or_no_trigger_leaves_the_demands_own_margin(braking):
    assert judged(BRAKES, TIME, **cut_in_at(1.0, 0.0, braking)) == (pytest.approx(-1 - braking), False)


def test_a_window_includes_its_end_and_nothing_later():
    assert judged(BRAKES, TIME, **cut_in_at(1.0, 2.0)) == (2.0, False)
    assert judged(BRAKES, TIME, **cut_in_at(1.0, 2.1)) == (-1.0, False)


def test_a_window_that_the_end_cuts_off_is_no_violation_and_no_evidence():
    assert judged(BRAKES, TIME, **cut_in_at(4.1)) == (NO_MARGIN_PASS, True)
    assert judged(BRAKES, TIME, **cut_in_at(4.0)) == (-1.0, False)
    assert judged(BRAKES, TIME, **cut_in_at(4.5, 4.8)) == (2.0, False)
    assert judged("eventually[0:30](a > 1)", TIME, a=0 * TIME) == (NO_MARGIN_PASS, True)
    assert judged("always[10:30](a > 1)", TIME, a=0 * TIME).vacuous
    assert judged("always[0:30](a < 1)", TIME, a=TIME) == (-4.0, False)
    assert judged("always[0:30](a < 6)", TIME, a=TIME) == (1.0, False)


def test_without_a_window_it_has_until_the_end_of_a_whole_run():
    assert judged("eventually(a > 6)", TIME, a=TIME).robustness == -1.0
    assert judged("eventually(a > 6)", TIME, cut_short=True, a=TIME).robustness > 0


def test_a_trigger_that_never_fired_is_vacuous():
    assert judged(BRAKES, TIME, **cut_in_at(9.0, 0.0)).vacuous
    assert judged("always(a > 7 implies a < 0)", TIME, a=TIME) == (2.0, True)
    assert judged("always((a > 1 implies a > 0.5) and (a > 7 implies a > 8))", TIME, a=TIME).vacuous
    assert not judged("always((a > 1 implies a > 0.5) and (a > 4 implies a > 3))", TIME, a=TIME).vacuous


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("always(a >= 0)", True),
        ("always(a > 0)", False),
        ("always(not a > 5)", True),
        ("always(not a >= 5)", False),
        ("always(0 <= a <= 5)", True),
        ("eventually(a == 2)", True),
        ("always(a != 2)", False),
        ("always(gear in [0, 1, 2, 3, 4, 5])", True),
        ("G(rise(on) -> F[0,500ms] (gear >= 3 && !(a > 4)))", False),
        ("G(rise(on) -> F[0,1s] (gear >= 3 && !(a > 4)))", True),
        ("always(fall(on) implies a > 100)", False),
        ("always(far > 1e9)", True),
        ("always((a + 1) * 2 > abs(a))", True),
    ],
)
def test_ties_equalities_and_spellings(text, holds):
    found = judged(text, TIME, a=TIME, gear=np.floor(TIME), on=TIME >= 2, far=TIME + np.inf)
    assert (found.robustness > 0) == holds


def test_a_gap_in_a_signal_is_never_a_pass_by_itself():
    gap = np.where(TIME > 3, np.nan, 10 - TIME)
    with pytest.raises(InputError, match=r"gap has no value at some steps, first at 3\.1 s"):
        judged("always(gap > 2)", TIME, gap=gap)
    with pytest.raises(InputError, match="no value"):
        judged("always(gap < 1 implies a > 99)", TIME, gap=gap, a=TIME)
    with pytest.raises(InputError, match="no value at any step"):
        judged("always(known(gap) implies gap > 2)", TIME, gap=TIME * np.nan)
    assert judged("always(gap > 8)", TIME, gap=gap).robustness == -1.0
    assert judged("always(known(gap) implies gap > 2)", TIME, gap=gap) == (5.0, False)


@pytest.mark.parametrize(
    ("text", "step", "trigger"),
    [
        (BRAKES, 20, 10),
        ("always(a < 2.55)", 26, None),
        ("not eventually(a > 2.55)", 26, None),
        ("eventually(a > 9)", 50, None),
        ("always(a < 3.05) and eventually[0:2](a > 9)", 20, None),
        ("(a < 1.25) until (a > 4)", 13, None),
        ("always(cut_in implies always[0:2](a < 1.75))", 18, 10),
    ],
)
def test_the_moment_of_the_breach(text, step, trigger):
    trace = Trace(TIME, signals={"a": TIME, **cut_in_at(1.0)})
    assert breach(Formula.parse(text, "test"), Signals(trace)) == (step, trigger)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a > 1", "first step alone"),
        ("cut_in implies eventually[0:1](a > 1)", "first step alone"),
        ("always(a > 1) and b > 1", "first step alone"),
        ("always a > 1 implies always(b > 1)", "reaches past"),
        ("always(a > 1", "does not close"),
        ("always(a > 1))", "too many"),
        ("always()", "lacks a comparison"),
        ("always[2:1](a > 1)", "earlier time first"),
        ("always[0:1h](a > 1)", "window"),
        ("always(a = 1)", "Compare with =="),
        ("always(a > 1,5)", "decimal point"),
        ("always(a + 1)", "with nothing"),
        ("always(1 > 0)", "names no signal"),
        ("alwys(a > 1)", "no function 'alwys'"),
        ("always(a == 'left')", "signals are numbers"),
        ("always(__import__('os').getcwd() > 1)", "cannot be read"),
        ("always" + "(" * 400 + "a > 1" + ")" * 400, "too deeply"),
    ],
)
def test_what_is_wrong_with_a_formula_is_named(text, words):
    with pytest.raises(InputError, match=words):
        Formula.parse(text, "test")
