"""How much was tried, and when the search last learnt something. The same for the terminal and the page."""

import math

from ..budget import counted
from ..results.coverage import Coverage
from ..results.results import Results
from ..results.untried_regions import UntriedRegion
from .rate_text import percent

_MOST_REGIONS = 3


def share_text(share: float) -> str:
    """Rounded down, so that only all is 100%."""
    return f"{math.floor(round(100 * share, 9))}%" if share >= 0.01 else percent(share)


def coverage_lines(results: Results) -> list[str]:
    if not results.record.judged.any():
        return []
    coverage, lines = results.coverage, [coverage_sentence(results)]
    if regions := coverage.regions[:_MOST_REGIONS]:
        lines.append(f"Largest untried regions, by their share of {weighed_by(coverage)}:")
        lines += [f"  {weight_text(region):>5}  {rule_text(region)}" for region in regions]
    return lines


def coverage_sentence(results: Results) -> str:
    coverage, record = results.coverage, results.record
    share, noun = coverage.whole.share, "pairs of variable bins" if coverage.has_pairs else "bins"
    scope = " that the backend can run" * (record.pool is not None or bool(record.fixed))
    counts = f" ({coverage.whole.tried:,} of {coverage.whole.allowed:,})" * coverage.is_exact
    found = f"{'about ' * (not coverage.is_exact)}{share_text(share)} of the allowed {noun}{scope}{counts}"
    if len(results.sessions) == 1:
        return f"Coverage: {found}."
    means = results.scores("coverage").mean().dropna()
    each = ", ".join(f"{name} {share_text(mean)}" for name, mean in means.items())
    return f"Coverage: {found}, by all sessions together. By one session: {each}."


def weighed_by(coverage: Coverage) -> str:
    has_conditions = coverage.space.distributions or coverage.space.road_sample
    return "the operating conditions" if has_conditions else "evenly drawn scenarios"


def weight_text(region: UntriedRegion) -> str:
    return percent(region.weight) if region.weight >= 0.001 else "<0.1%"


def rule_text(region: UntriedRegion) -> str:
    return region.rule + f", and {counted(region.more_values, 'more value')}" * bool(region.more_values)


def last_mode_lines(results: Results) -> list[str]:
    """A regression check begins with old tests, whose order says nothing."""
    record, lines = results.record, []
    if record.findings is None and results.seen_modes and len(results.sessions) > 1:
        means = results.scores("last_new_mode").mean().dropna()
        each = ", ".join(f"{name} {mean:,.0f}" for name, mean in means.items())
        lines.append(f"A session's last new mode came, on average, at test: {each}.")
    elif record.findings is None and results.seen_modes:
        last = int(results.extents["last_new_mode"].iloc[0])
        after = int(record.judged[last:].sum())
        since = (
            f"{counted(after, 'test')} with a verdict after it found no other"
            if after
            else "no verdict came after it"
        )
        lines.append(f"The last new mode came at test {record.tests['test'].iloc[last - 1]}, and {since}.")
    if record.plan and (tests := record.plan.until_dry):
        dry, flag = int((record.sessions["ending"] == "dry").sum()), f"--until-dry {tests}"
        if len(results.sessions) > 1:
            lines.append(f"{flag} ended {dry:,} of {counted(len(results.sessions), 'session')}.")
        elif dry:
            lines.append(f"{flag} ended the search. A rarer mode may remain.")
        elif not record.unfinished:
            lines.append(f"The search ended before {flag} was met.")
    return lines
