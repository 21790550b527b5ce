"""Failures are joined into groups for as long as one region explains them better than two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...scenarios.variables import Floats
from .evidence import Evidence, Group, log_sum

# Logarithms of odds. A system is expected to have a few regions, so a join starts at a disadvantage.
_ODDS_OF_ANOTHER_REGION = 2.5
_CLEAR_GAIN = 1.0
_ODDS_AGAINST_A_BEND = 1.5
_FEWEST_FOR_A_SLOPE = 5
_FEWEST_FOR_A_BULGE = 3
_WIDEST_SEAM, _LONGEST_BULGE = 0.05, 0.15  # in shares of a range
_NEAREST_TRIED = 2
_MOST_ENDS = 150
_BRIDGES_TRIED = 3
# A pass lies between two failures if it sees them under an angle whose cosine is below this.
_BETWEEN = -0.5

Join = tuple[float, Group]


def join_neighbours(evidence: Evidence, singles: Sequence[Group]) -> list[Group]:
    """The clear cases, such as a search's variations of one failure. This spares comparing every pair."""
    unit = evidence.unit[[single.rows[0] for single in singles]]
    distances = evidence.gaps(unit, unit).sum(axis=2) + np.diag(np.full(len(unit), np.inf))
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : min(_NEAREST_TRIED, len(unit) - 1)]
    edges = {(distances[a, b], min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in row}
    groups, homes = dict(enumerate(singles)), np.arange(len(singles))
    for _, a, b in sorted(edges):
        if homes[a] != homes[b]:
            gain, joined = as_one_box(evidence, groups[homes[a]], groups[homes[b]])
            if gain > _CLEAR_GAIN:
                del groups[homes[b]]
                groups[homes[a]] = joined
                homes[homes == homes[b]] = homes[a]
    return list(groups.values())


def join_best_first(
    evidence: Evidence, groups: Sequence[Group], join: Callable[[Evidence, Group, Group], Join]
) -> list[Group]:
    left = dict(enumerate(groups))
    joins = {(a, b): join(evidence, left[a], left[b]) for a, b in combinations(left, 2)}
    while joins:
        (a, b), (gain, joined) = max(joins.items(), key=lambda item: item[1][0])
        if gain <= 0:
            break
        del left[a], left[b]
        joins = {pair: known for pair, known in joins.items() if a not in pair and b not in pair}
        joins |= {(a, other): join(evidence, joined, group) for other, group in left.items()}
        left[a] = joined
    return list(left.values())


def as_one_box(evidence: Evidence, first: Group, second: Group) -> Join:
    rows = first.rows + second.rows
    by_verdicts, by_margins = evidence.of_box(rows), first.by_margins + second.by_margins
    gain = float(log_sum(by_verdicts + by_margins)) - first.total - second.total - _ODDS_OF_ANOTHER_REGION
    return gain, Group(rows, by_verdicts, evidence.bounded(by_margins))


def as_one_bend(evidence: Evidence, first: Group, second: Group) -> Join:
    """A curved or slanted region is several boxes, in the same variables and with no pass between them."""
    by_verdicts = first.by_verdicts + second.by_verdicts - evidence.log_prior
    by_margins = first.by_margins + second.by_margins
    logs = by_verdicts + by_margins
    gain = float(log_sum(logs)) - first.total - second.total - _ODDS_AGAINST_A_BEND
    if gain > 0 and not _touch(evidence, first, second, list(evidence.subsets[int(logs.argmax())])):
        gain = -math.inf
    return gain, Group(first.rows + second.rows, by_verdicts, evidence.bounded(by_margins))


def as_one_slope(evidence: Evidence, first: Group, second: Group) -> Join:
    """Where many variables each add a little, as speed, grip and distance do, the region is all beyond one plane."""
    larger, smaller = sorted((first, second), key=lambda group: -len(group.rows))
    joined = Group(larger.rows + smaller.rows, larger.by_verdicts, larger.by_margins)
    if len(larger.rows) < _FEWEST_FOR_A_SLOPE:
        return -math.inf, joined
    apart = sum(np.logaddexp(group.total, evidence.of_slope(group.rows)) for group in (first, second))
    together = evidence.of_slope(joined.rows)
    # The subsets keep their odds, and the whole gets the plane's evidence.
    joined = replace(joined, by_verdicts=joined.by_verdicts - joined.total + together)
    return together - apart - _ODDS_OF_ANOTHER_REGION, joined


def as_one_bulge(evidence: Evidence, first: Group, second: Group) -> Join:
    """A region reaches a little further where one more variable helps: a lower speed will do on a wet road."""
    main, bulge = sorted(
        (first, second), key=lambda group: (len(evidence.subsets[group.best]), -len(group.rows))
    )
    columns, more = (list(evidence.subsets[group.best]) for group in (main, bulge))
    joined = replace(main, rows=main.rows + bulge.rows)
    if not columns or not {*columns} <= {*more} or min(len(main.rows), len(bulge.rows)) < _FEWEST_FOR_A_BULGE:
        return -math.inf, joined
    gaps = evidence.gaps(_ends(evidence, bulge), _ends(evidence, main))[..., columns].max(axis=2).min(axis=1)
    is_beside = gaps.min() < _WIDEST_SEAM and _touch(evidence, main, bulge, more)
    return (_LONGEST_BULGE - float(np.median(gaps)) if is_beside else -math.inf), joined


def _ends(evidence: Evidence, group: Group) -> Floats:
    return evidence.unit[list(group.rows[:: 1 + len(group.rows) // _MOST_ENDS])]


def _touch(evidence: Evidence, first: Group, second: Group, columns: list[int]) -> bool:
    ends = _ends(evidence, first), _ends(evidence, second)
    gaps = evidence.gaps(*ends)[..., columns]
    lengths = np.where(gaps[..., ~evidence.ordered[columns]].any(axis=2), np.inf, (gaps**2).sum(axis=2))
    _, different = np.unique(lengths, return_index=True)
    for a, b in zip(*np.unravel_index(different[:_BRIDGES_TRIED], lengths.shape), strict=True):
        if np.isfinite(lengths[a, b]):
            squares: Floats = evidence.gaps(np.array([ends[0][a], ends[1][b]]), evidence.passes) ** 2
            to_a, to_b = squares[..., columns].sum(axis=2)
            if not (to_a + to_b - lengths[a, b] < 2 * _BETWEEN * np.sqrt(to_a * to_b)).any():
                return True
    return False
