"""From marked tests to modes: regions are found on a sample, then stated and counted on every test."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from .evidence import MOST_VARIABLES, Evidence, Group, log_sum
from .grouping import (
    as_one_bend,
    as_one_box,
    as_one_bulge,
    as_one_clean_box,
    as_one_fringe,
    as_one_slope,
    join_best_first,
    join_neighbours,
    with_strays_moved,
)
from .rules import Clause, Mode, Rows, blanked, core_of, covered, span, stated

_MOST_PASSES = 511
_MOST_MARGINS = 400
_FAILURES_PER_ROUND = 120
_NEW_GROUPS_PER_ROUND = 30
_MOST_ROUNDS = 8
_LEAST_PROGRESS, _MOST_IDLE_ROUNDS = (
    0.01,
    3,
)  # a round is idle if it places a smaller share of the waiting failures
_FEWEST_FOR_A_REGION = 4
_HOME_ADVANTAGE = 2.0
# More groups than this that could be flukes are taken for flukes; on a rig seen to be noisy, fewer are.
_MOST_LONE_GROUPS = 7
_MOST_LONE_GROUPS_IF_NOISY = 2
_ODDS_AGAINST_FLUKES = 3.0  # as a logarithm
# Where more failures than this lie in no clear box, a box must beat their rate by these odds for each variable.
_MOST_STRAYS, _ODDS_PER_VARIABLE = 20, 5.0
_FEWEST_FOR_A_FIRM_RULE = 3
_ENOUGH_FOR_A_FIRM_RULE = 10
_LIKELY = 0.75  # that its variables all matter, for a rule on fewer to be firm
# A box with this share of passes, or less, has its region's shape. A failure far outside it does not belong.
_SHARP_EDGE, _FARTHEST_FROM_A_SHARP_EDGE = 0.05, 0.15
_SCREENING_BINS = 6
_MOST_CLAUSES_OF_AN_EXTENT = 6


class _Region(NamedTuple):
    rows: Rows
    box: list[Clause]
    is_firm: bool


def split_into_modes(
    space: Space,
    points: Floats,
    marked: Flags,
    margins: Floats | None = None,
    columns: Sequence[int] | None = None,
) -> list[Mode]:
    """Each marked test is a member of exactly one mode. The largest comes first, and scattered tests last.

    A point may lie outside the space, or lack codes. `columns` are the variables worth trying, where they are known.
    """
    if not marked.any():
        return []
    blank = blanked(space, points)
    # A scenario that was run again is no more evidence of a region. It counts once for each verdict that it gave.
    scenarios = _scenario_numbers(blank)
    failing, passing = (
        np.sort(rows[np.unique(scenarios[rows], return_index=True)[1]])
        for rows in (np.flatnonzero(marked), np.flatnonzero(~marked))
    )
    is_noisy = bool(np.isin(scenarios[failing], scenarios[passing]).any())
    passes = np.asfortranarray(blank[passing])
    regions = _Search(space, blank, failing, passing, margins, columns).regions(is_noisy)

    modes, left = [], marked.copy()
    for region in regions:
        members = np.flatnonzero(marked & np.isin(scenarios, scenarios[region.rows]))
        clauses = stated(space, region.box, blank[region.rows], passes)
        inside = covered(clauses, points)
        modes.append(Mode(clauses, int((inside & marked).sum()), int(inside.sum()), members, region.is_firm))
        left[members] = False
    modes.sort(key=lambda mode: (-len(mode.members), mode.members[0]))
    if left.any():
        modes.append(Mode((), int(marked.sum()), len(marked), np.flatnonzero(left), False, is_scattered=True))
    return modes


def find_modes(
    space: Space, points: Floats, marked: Flags, columns: Sequence[int] | None = None
) -> list[Mode]:
    """The modes whose rules the tests bear out."""
    return [mode for mode in split_into_modes(space, points, marked, columns=columns) if mode.is_firm]


def extent_of(space: Space, marked: Floats, points: Floats) -> Mode:
    """For too few marked points to give a rule: what they span, in the variables that narrow `points` most."""
    own, blank = blanked(space, marked), blanked(space, points)
    spans = [span(space, int(column), own) for column in np.flatnonzero(~np.isnan(own).any(axis=0))]
    chosen: list[Clause] = []
    while spans and len(chosen) < _MOST_CLAUSES_OF_AN_EXTENT:
        narrowest = min(spans, key=lambda clause: covered([*chosen, clause], blank).sum())
        if covered([*chosen, narrowest], blank).sum() == covered(chosen, blank).sum():
            break
        chosen.append(narrowest)
    clauses = stated(space, chosen, own, blank[~covered(chosen, blank)])
    return Mode(clauses, len(marked), int(covered(clauses, points).sum()), is_firm=False)


def _scenario_numbers(blank: Floats) -> Rows:
    rows = np.ascontiguousarray(np.nan_to_num(blank, nan=np.inf) + 0.0)
    return np.unique(rows.view(np.dtype((np.void, rows.strides[0])))[:, 0], return_inverse=True)[1]


class _Search:
    """In each round, some failures that no region holds yet are grouped, with each other and with the regions."""

    def __init__(
        self,
        space: Space,
        blank: Floats,
        failing: Rows,
        passing: Rows,
        margins: Floats | None,
        columns: Sequence[int] | None,
    ) -> None:
        self._space, self._blank, self._rng = space, blank, np.random.default_rng(0)
        self._failing, self._failures, self._passes = (
            failing,
            blank[failing],
            np.asfortranarray(blank[passing]),
        )
        unit = np.clip(space.to_unit(blank), 0.0, 1.0)
        self._columns = _worth_trying(space, unit, failing, passing, columns)
        unit = unit[:, self._columns]
        sizes = np.array([space.variables[column].size for column in self._columns])
        passes = unit[self._some(passing, _MOST_PASSES)]
        self._margins = margins if margins is not None and len(np.unique(margins[passing])) > 2 else None
        rows = self._some(np.concatenate([failing, passing]), _MOST_MARGINS)
        has_witnesses = self._margins is not None and len(self._columns)
        witnesses = (
            (unit[rows], np.maximum(margins[rows], 0.0)) if margins is not None and has_witnesses else None
        )
        self._evidence = Evidence(unit, space.ordered[self._columns], sizes, passes, witnesses)

    def regions(self, is_noisy: bool) -> list[_Region]:
        """They leave out only what is taken for flukes."""
        boxes, homes = self._boxes()
        wholes = [group for group in boxes if not self._lies_anywhere(group)]
        if not wholes:
            return []
        for join in (as_one_bend, as_one_slope, as_one_bulge, as_one_fringe):
            wholes = join_best_first(self._evidence, wholes, join)
        place_of = {row: place for place, whole in enumerate(wholes) for row in whole.rows}
        homes = np.array([*(place_of.get(box.rows[0], -1) for box in boxes), -1])[homes]
        if len(wholes) < len(boxes):
            homes = self._homes(wholes, homes)
        held = [(whole, self._failing[homes == place]) for place, whole in enumerate(wholes)]
        found = [(whole, self._region(whole, rows)) for whole, rows in held if len(rows)]
        counts = np.array([len(region.rows) for _, region in found])
        wholes = [whole for whole, _ in found]
        if (kept := self._above_the_noise(wholes)) is None:
            kept = self._beyond_flukes(wholes, counts)
        lone = (~kept).sum() + len(self._failing) - counts.sum()
        if not self._are_carved_from_noise(list(compress(wholes, ~kept))):
            kept |= lone <= (_MOST_LONE_GROUPS_IF_NOISY if is_noisy else _MOST_LONE_GROUPS)
        return [region for _, region in compress(found, kept) if region.box or not len(self._passes)]

    def _boxes(self) -> tuple[list[Group], Rows]:
        """The groups that one box each explains, and each failure's home among them."""
        evidence, waiting, idle = self._evidence, self._failing, 0
        groups: list[Group] = []
        for _ in range(_MOST_ROUNDS):
            new = join_neighbours(evidence, self._seeds(self._some(waiting, _FAILURES_PER_ROUND)))
            new = sorted(with_strays_moved(evidence, new), key=lambda group: -len(group.rows))
            if len(groups) > _NEW_GROUPS_PER_ROUND:
                groups = [group for group in groups if len(group.rows) >= _FEWEST_FOR_A_REGION]
            groups = join_best_first(evidence, groups + new[:_NEW_GROUPS_PER_ROUND], as_one_clean_box)
            groups = join_best_first(evidence, with_strays_moved(evidence, groups), as_one_box)
            if (is_real := self._above_the_noise(groups)) is not None:
                groups = list(compress(groups, is_real))
            homes = np.full(len(self._failing), -1)
            for home, group in enumerate(groups):
                homes[np.searchsorted(self._failing, group.rows)] = home
            homes = self._homes(groups, homes)
            idle = idle + 1 if (homes < 0).sum() > (1 - _LEAST_PROGRESS) * len(waiting) else 0
            if not len(waiting := self._failing[homes < 0]) or idle == _MOST_IDLE_ROUNDS:
                break
        return groups, homes

    def _above_the_noise(self, groups: Sequence[Group]) -> Flags | None:
        """Among a sample of the passes, flukes seem to fill clean boxes. All the tests show which boxes are real.

        None where the sample is all there is, or the flukes are few.
        """
        clear = np.zeros(len(groups), dtype=bool)
        if len(self._passes) <= _MOST_PASSES or not groups:
            return None
        boxes = [*map(self._core, groups)]
        failures, passes = (
            np.array([covered(box, own) for box in boxes]) for own in (self._failures, self._passes)
        )
        needed, misses = _ODDS_PER_VARIABLE * np.array([*map(len, boxes)]), passes.sum(axis=1)
        while (strays := ~failures[clear].any(axis=0)).sum() > _MOST_STRAYS:
            rate = strays.sum() / (strays.sum() + (~passes[clear].any(axis=0)).sum() + 1)
            hits = failures[:, strays].sum(axis=1)
            own = np.clip(hits / np.maximum(hits + misses, 1), rate, 1 - 1e-9)
            odds = hits * np.log(own / rate) + misses * np.log((1 - own) / (1 - rate))
            # One at a time, for a box may owe its failures to a better one that it overlaps.
            if (lead := np.where(clear, -np.inf, odds - needed)).max() <= _ODDS_AGAINST_FLUKES:
                return clear
            clear[lead.argmax()] = True
        return None

    def _core(self, group: Group) -> list[Clause]:
        """Of all the failures that its own span."""
        own, columns = self._blank[list(group.rows)], self._columns_of(group)
        spanned = covered([span(self._space, column, own) for column in columns], self._failures)
        return core_of(self._space, self._failures[spanned] if spanned.any() else own, self._passes, columns)

    def _lies_anywhere(self, group: Group) -> bool:
        """Whether its many failures are hardly better explained by a box than by no box at all."""
        unboxed = group.by_verdicts[0] - self._evidence.log_prior[0]
        is_sparse = _ENOUGH_FOR_A_FIRM_RULE <= len(group.rows) < len(self._evidence.passes)
        return is_sparse and bool(group.total < unboxed + _ODDS_AGAINST_FLUKES)

    def _beyond_flukes(self, groups: Sequence[Group], counts: Rows) -> Flags:
        """Which groups are far likelier a region than flukes, at the rate that all the other failures suggest."""
        totals, sampled = np.array([(group.score, len(group.rows)) for group in groups]).T
        clear, before = counts >= _FEWEST_FOR_A_FIRM_RULE, None
        while (lone := min(len(self._failing) - counts[clear].sum(), _FAILURES_PER_ROUND)) != before:
            rate = (lone + 1) / (lone + len(self._evidence.passes) + 2)
            clear, before = clear & (totals - sampled * math.log(rate) > _ODDS_AGAINST_FLUKES), lone
        return clear

    def _are_carved_from_noise(self, unclear: Sequence[Group]) -> bool:
        """Many flukes can always be shared out among a few boxes, which then explain them worse than one rate does."""
        failures, passes = sum(len(group.rows) for group in unclear), len(self._evidence.passes)
        if not 2 * _MOST_LONE_GROUPS < failures < passes:
            return False
        at_one_rate = math.lgamma(failures + 1) + math.lgamma(passes + 1) - math.lgamma(failures + passes + 2)
        as_boxes = sum(group.score for group in unclear) + math.lgamma(len(unclear) + 1)
        return as_boxes < at_one_rate - _ODDS_AGAINST_FLUKES

    def _some(self, rows: Rows, most: int) -> Rows:
        return rows if len(rows) <= most else np.sort(self._rng.choice(rows, most, replace=False))

    def _seeds(self, rows: Rows) -> list[list[int]]:
        """Failures with the very same margin, and a continuous value in common, differ only in what is idle."""
        evidence, margins = self._evidence, self._margins
        if margins is None:
            return [[row] for row in rows.tolist()]
        floor, seeds = margins[self._failing].min(), list[list[int]]()
        inner = np.where(
            (evidence.unit[rows] % 1 > 0) & np.isinf(evidence.sizes), evidence.unit[rows], np.nan
        )
        for row, own in zip(rows.tolist(), inner, strict=True):
            # Many a measure stops at a floor, such as a distance of zero.
            ties = (seed for seed in seeds if floor < margins[row] == margins[seed[0]] < 0)
            if seed := next((seed for seed in ties if (evidence.unit[seed[0]] == own).any()), None):
                seed.append(row)
            else:
                seeds.append([row])
        return seeds

    def _homes(self, groups: Sequence[Group], before: Rows) -> Rows:
        """Each failure goes to the group that explains it best, of those whose core holds it. -1 is no group."""
        homes, best = before.copy(), np.zeros(len(before))
        for home, group in enumerate(groups):
            if len(group.rows) < _FEWEST_FOR_A_REGION:
                continue
            own, columns = self._blank[list(group.rows)], self._columns_of(group)
            # Its rows are a sample of the failures in their box.
            spanned = covered([span(self._space, column, own) for column in columns], self._failures)
            held = self._failures[(before == home) | (spanned & (homes < 0))]
            if not len(held):
                continue
            box = core_of(self._space, held, self._passes, columns)
            inside = covered(box, self._failures)
            purity = inside.sum() / (inside.sum() + covered(box, self._passes).sum() + 1)
            strength = min(purity, math.exp(group.total / len(group.rows)))
            claims = inside * strength * np.where(before == home, _HOME_ADVANTAGE, 1)
            homes[claims > best], best = home, np.maximum(claims, best)
        return homes

    def _columns_of(self, group: Group) -> list[int]:
        return [int(self._columns[place]) for place in self._evidence.subsets[group.best]]

    def _region(self, group: Group, rows: Rows) -> _Region:
        evidence = self._evidence
        with_these = evidence.uses[:, list(evidence.subsets[group.best])].all(axis=1)
        is_likely = log_sum(group.logs[with_these]) - group.total > math.log(_LIKELY)
        is_firm = len(rows) >= (_FEWEST_FOR_A_FIRM_RULE if is_likely else _ENOUGH_FOR_A_FIRM_RULE)
        box = core_of(self._space, self._blank[rows], self._passes, self._columns_of(group), may_add=True)
        hits, misses = (covered(box, points).sum() for points in (self._blank[rows], self._passes))
        if hits >= _ENOUGH_FOR_A_FIRM_RULE and misses < _SHARP_EDGE * hits:
            reach = _FARTHEST_FROM_A_SHARP_EDGE * (self._space.high - self._space.low)
            near = [replace(c, low=c.low - reach[c.column], high=c.high + reach[c.column]) for c in box]
            rows = rows[covered(near, self._blank[rows])]
        return _Region(rows, box, is_firm)


def _worth_trying(
    space: Space, unit: Floats, failing: Rows, passing: Rows, columns: Sequence[int] | None
) -> Rows:
    """The variables that varied. First come those along which failures and passes differ most."""
    varied = np.flatnonzero(np.fmax.reduce(unit, axis=0) > np.fmin.reduce(unit, axis=0))
    varied = varied if columns is None else np.intersect1d(varied, columns)

    def contrast(column: int) -> float:
        bins = _SCREENING_BINS if space.ordered[column] else space.variables[column].size
        levels = np.nan_to_num(unit[:, column] * bins, nan=bins + 1).astype(int)
        hits, misses = (np.bincount(levels[rows], minlength=int(bins) + 2) for rows in (failing, passing))
        expected = (hits + misses) * len(failing) / (len(failing) + len(passing))
        seen = expected > 0
        return float((((hits - expected)[seen] ** 2 / expected[seen]).sum() - seen.sum()) / seen.sum() ** 0.5)

    return np.array(sorted(varied.tolist(), key=contrast, reverse=True)[:MOST_VARIABLES], dtype=np.intp)
