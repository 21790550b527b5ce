"""A failure rate in words, with what it holds for. The same for the terminal and the page."""

from ..budget import counted
from ..results.estimate import Estimate
from ..results.gate import GREEN
from ..results.plain_rate import PlainRate
from .provenance import backend_name, public
from .text import Answer, Opening, listed

_MOST_MODES, _MOST_VARIABLES = 6, 5


def percent(share: float) -> str:
    """Two digits, however small."""
    return (
        f"{float(f'{100 * share:.2g}'):.10f}".rstrip("0").rstrip(".") + "%"
        if share >= 1e-8 or not share
        else f"{share:.1e}"
    )


def one_in(rate: float) -> str:
    return f"{percent(rate)} (1 in {float(f'{1 / rate:.2g}'):,.0f})" if 1e-12 < rate < 0.02 else percent(rate)


def plain_rate_sentence(found: PlainRate, independent: bool) -> str:
    drawn = "drawn at random" if independent else "that random drew evenly"
    interval = f"95% interval: {_span(found.low, found.high)}"
    claim = (
        f"{one_in(found.rate)} ({interval})"
        if found.rate
        else f"below {one_in(found.high)}, by the 95% interval"
    )
    errors = " The upper bound counts errors as failures." * bool(found.errors)
    return f"By {counted(found.tests, 'test')} {drawn}, the failure rate is {claim}.{errors}"


def estimate_opening(found: Estimate) -> Opening:
    lines = [
        f"{_counts(found)} Tests are steered towards failures, so that share is no rate."
        if not found.weighted.is_plain
        else _counts(found)
    ]
    lines += [*_makeup(found), "Operating conditions:", *(f"  {line}" for line in conditions(found))]
    lines += limits(found)
    if (limit := found.sampling.max_rate) is not None and found.decide_rate()[0] == GREEN:
        lines.append(f"The gate passes: the upper bound is below {percent(limit)}.")
    return Opening(_headline(found), lines, [])


def estimate_answers(found: Estimate) -> list[Answer]:
    code, reason = found.decide_rate()
    tone = "" if found.sampling.max_rate is None else "good" if code == GREEN else "alarm"
    answer = f"Below {percent(found.high)}" if found.rate is None else one_in(found.rate)
    interval = _span(found.low, found.high)
    return [
        Answer("How likely a failure is", answer, reason or "Under the operating conditions.", tone),
        Answer("How sure", interval, f"The 95% interval. {_basis(found)}"),
    ]


def conditions(found: Estimate) -> list[str]:
    return [public(line) for line in found.sampling.conditions]


def limits(found: Estimate) -> list[str]:
    """Of the claim."""
    record, sampling, statuses = found.record, found.sampling, found.weighted.statuses
    assert record.plan is not None
    lines = [
        f"The rate is per scenario, and holds for this backend, {backend_name(record.plan.rig)}, and these conditions.",
        _basis(found),
    ]
    if errors := int((statuses == "error").sum()):
        lines.append(f"The upper bound counts {counted(errors, 'error')} as failures.")
    if (statuses == "invalid").any():
        lines.append(
            f"It leaves out the scenarios that cannot be set up, about {percent(found.share_with('invalid'))} of all."
        )
    if sampling.rows:
        lines.append(f"The interval allows for the sample's having only {counted(sampling.rows, 'row')}.")
    if sampling.extensions:
        lines.append(
            f"The interval is wider for the {counted(sampling.extensions, 'earlier look')} at the result."
        )
    if record.late:
        lines.append(
            f"Unlike the counts, the rate includes {counted(len(record.late.tests), 'test')} past the budget."
        )
    if record.edits:
        lines.append("The backend changed on the way, so the rate mixes its versions.")
    if record.unfinished:
        lines.append("The session is unfinished.")
    return lines


def _span(low: float, high: float) -> str:
    return f"{percent(low)} to {percent(high)}"


def _headline(found: Estimate) -> str:
    if not found.gate.verdicts:
        return "No test gave a verdict, so there is no rate."
    if found.rate is not None:
        return f"The failure rate is {one_in(found.rate)}, with a 95% interval of {_span(found.low, found.high)}."
    seen = (
        "The failures seen are too few to give a rate" if found.interval.effective else "No failure was seen"
    )
    return f"{seen}. By the 95% interval, the rate is below {one_in(found.high)}."


def _counts(found: Estimate) -> str:
    statuses = found.weighted.statuses
    return f"Of {counted(len(statuses), 'test')}, {int((statuses == 'violation').sum()):,} violated."


def _basis(found: Estimate) -> str:
    match found.interval.basis:
        case "exact":
            return "Every test was drawn straight from the conditions, so the interval assumes nothing else."
        case "steered":
            return (
                "The upper bound relies on margins that shrink before a failure. A region that gives no such warning, "
                f"and that no test met, could add up to {percent(found.interval.unwarned)}; --plain allows for one."
            )
    cause = (
        f", since no near miss warns of breaking {listed(names)}"
        if (names := found.unwarning) and found.rate
        else ""
    )
    return f"The upper bound allows for any region that the tests could have missed{cause}."


def _makeup(found: Estimate) -> list[str]:
    if found.rate is None:
        return []
    lines = ["Ways to fail, by their share of the rate:"]
    for mode in found.by_mode[:_MOST_MODES]:
        name = "past the budget" if mode["mode"] is None else f"{mode['mode']}. {mode['rule']}"
        lines.append(f"  {percent(mode['share']):>5}  {name}")
    if rest := found.by_mode[_MOST_MODES:]:
        lines.append(f"  {percent(sum(mode['share'] for mode in rest)):>5}  {len(rest):,} more")
    if part := found.avoidable:
        bounds = _span(part.low, part.high)
        lines.append(
            f"Avoidable: {percent(part.share)} of the rate, which is {percent(part.rate or 0.0)} ({bounds})."
        )
    if weights := list(found.variable_weights.items())[:_MOST_VARIABLES]:
        lines.append(
            f"Most weight in the rate: {', '.join(f'{name} {share:.0%}' for name, share in weights)}."
        )
    return lines
