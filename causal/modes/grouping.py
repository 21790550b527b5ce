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
_FEWEST_FOR_A_SLOPE = 3
_LARGEST_FRINGE, _FEWEST_WITH_A_FRINGE = 3, 10
_FEWEST_FOR_A_BULGE = 3
_WIDEST_SEAM, _LONGEST_BULGE = 0.05, 0.15  # in shares of a range
_NEAREST_JOINED, _NEAREST_VISITED = 2, 4
_LARGEST_LEFT = 12  # a larger group is no coincidence
_FINEST_GAP = 0.002
_PASSES_IN_A_CLEAN_BOX = 0.3  # for each failure
_MOST_ENDS = 150
_BRIDGES_TRIED = 3
# A pass lies between two failures if it sees them under an angle whose cosine is below this.
_BETWEEN = -0.7

Join = tuple[float, Group]


def join_neighbours(evidence: Evidence, seeds: Sequence[Sequence[int]]) -> list[Group]:
    """The clear cases, such as a search's variations of one failure. This spares comparing every pair."""
    groups = [evidence.group(rows) for rows in seeds]
    homes = {row: home for home, rows in enumerate(seeds) for row in rows}
    for a, b in _neighbours(evidence, list(homes), _NEAREST_JOINED):
        if homes[a] != homes[b]:
            gain, joined = as_one_clean_box(evidence, groups[homes[a]], groups[homes[b]])
            if gain > _CLEAR_GAIN:
                groups[homes[a]] = joined
                homes |= dict.fromkeys(joined.rows, homes[a])
    return [groups[home] for home in sorted(set(homes.values()))]


def with_strays_moved(evidence: Evidence, groups: Sequence[Group]) -> list[Group]:
    """An early join may have been a coincidence, so each failure may move to a neighbour's group."""
    moved = dict(enumerate(groups))
    homes = {row: home for home, group in moved.items() for row in group.rows}
    pairs = _neighbours(evidence, list(homes), _NEAREST_VISITED)
    for row, neighbour in [*pairs, *(pair[::-1] for pair in pairs)]:
        old, new = moved[homes[row]], moved[homes[neighbour]]
        if old is not new and 1 < len(old.rows) <= _LARGEST_LEFT:
            left, joined = evidence.group(set(old.rows) - {row}), evidence.group((*new.rows, row))
            if left.score + joined.score > old.score + new.score:
                moved[homes[row]], moved[homes[neighbour]] = left, joined
                homes[row] = homes[neighbour]
    return list(moved.values())


def _neighbours(evidence: Evidence, rows: list[int], each: int) -> list[tuple[int, int]]:
    """The closest pairs first. To agree closely in a few variables says more than to agree roughly in all."""
    unit = evidence.unit[rows]
    distances = np.log(evidence.gaps(unit, unit) + np.maximum(0.5 / evidence.sizes, _FINEST_GAP)).sum(axis=2)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : min(each, len(unit) - 1)]
    pairs = {(distances[a, b], min(a, b), max(a, b)) for a, own in enumerate(nearest.tolist()) for b in own}
    return [(rows[a], rows[b]) for _, a, b in sorted(pairs)]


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
    joined = evidence.group(first.rows + second.rows)
    return joined.score - first.score - second.score - _ODDS_OF_ANOTHER_REGION, joined


def as_one_clean_box(evidence: Evidence, first: Group, second: Group) -> Join:
    """These joins come first. Else a loose box gathers failures one by one, before they can find their own kind."""
    gain, joined = as_one_box(evidence, first, second)
    is_clean = gain > 0 and evidence.passes_in(joined) <= _PASSES_IN_A_CLEAN_BOX * len(joined.rows)
    return (gain if is_clean else -math.inf), joined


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


def as_one_fringe(evidence: Evidence, first: Group, second: Group) -> Join:
    """A few failures, each as near to a large region as its own are to each other, share other values by chance."""
    fringe, main = sorted((first, second), key=lambda group: len(group.rows))
    joined, columns = replace(main, rows=main.rows + fringe.rows), list(evidence.subsets[main.best])
    if len(fringe.rows) > _LARGEST_FRINGE or len(main.rows) < _FEWEST_WITH_A_FRINGE or not columns:
        return -math.inf, joined
    own = _ends(evidence, main)
    spacing = np.sort(np.linalg.norm(evidence.gaps(own, own)[..., columns], axis=2))[:, 1]
    gaps = np.linalg.norm(evidence.gaps(_ends(evidence, fringe), own)[..., columns], axis=2).min(axis=1)
    touches = all(_touch(evidence, main, replace(fringe, rows=(row,)), columns) for row in fringe.rows)
    return (float(np.quantile(spacing, 0.9) - gaps.max()) if touches else -math.inf), joined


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
